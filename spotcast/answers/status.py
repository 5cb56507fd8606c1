"""Answers `forecast status`."""

from collections.abc import Iterator
from datetime import tzinfo

import polars as pl

from spotcast.commands.status import Request
from spotcast.render.answer import Answer
from spotcast.render.numbers import count, evidence_counts
from spotcast.render.tables import PROVIDER_AND_REGION, Column, Use, grid, number_column, time_column
from spotcast.render.text import Prose, Row
from spotcast.service import gaps
from spotcast.service.public_prices import source_note
from spotcast.service.service import Service
from storage.domain import times
from storage.domain.clouds import max_age_of
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, source_unavailable
from storage.domain.frames import POLL, SPOT_PRICES
from storage.domain.times import spell_duration


def run(request: Request, service: Service) -> Answer:
    """Gives a row for each region that has prices or was tried."""
    service.keep_demo_current()
    inventory, now = service.store.inventory(), times.now()
    tried = inventory.attempts.filter(part=SPOT_PRICES)
    tried = tried.select("provider", "region", "error", last_success_at="succeeded_at")
    rows = inventory.regions.join(tried, ["provider", "region"], "full", coalesce=True).sort("provider", "region")
    holes = gaps.find(service.store.gaps(), rows, now)
    rows = rows.join(gaps.by_region(holes), ["provider", "region"], "left", maintain_order="left")
    sells_none = pl.all_horizontal(pl.col("price_checked_at", "error").is_null())
    is_fresh = (pl.col("price_checked_at") >= now - max_age_of(request.max_age)).fill_null(False)
    rows = rows.select(
        "provider",
        "region",
        pl.col("instance_types", "pools", "records").fill_null(0),
        "first_record_at",
        "last_record_at",
        "price_checked_at",
        pl.when(~sells_none).then(is_fresh).alias("fresh"),
        "last_success_at",
        "error",
        pl.col("gaps", "gap_hours").fill_null(0),
    )

    failed_extras = inventory.attempts.filter(~pl.col("part").is_in([SPOT_PRICES, POLL])).drop_nulls("error")
    by_cause = failed_extras.group_by("part", "error", maintain_order=True).agg("region")
    notices = [source_unavailable(part, regions, cause) for part, cause, regions in by_cause.iter_rows()]
    notices += gaps.notices(holes, now, request.tz)
    notices += source_note(inventory.coverage, inventory.attempts, now)
    records, pools = int(rows["records"].sum()), int(rows["pools"].sum())
    if not records:
        message = (
            "No prices are stored yet. Run `forecast collect`, with --public if you have no account, "
            "or `forecast import FILE`, or try --demo."
        )
        notices.append(Notice(Code.NO_PRICES, message))
    summary = f"{service.files.database}: {plural(records, 'record')} of {plural(pools, 'pool')}."
    if inventory.probes or inventory.runs:
        summary += f" It also holds {evidence_counts(inventory.probes, inventory.runs)}."
    return Answer(now, inventory.simulated, rows, notices, summary, _table(rows, summary, now, request.tz))


def _table(rows: pl.DataFrame, summary: str, now: int, tz: tzinfo) -> Iterator[str]:
    def age(row: Row) -> str:
        if row["price_checked_at"] is None:
            return "never"
        return f"{spell_duration(max(0, now - row['price_checked_at']))} ago"

    columns = [
        PROVIDER_AND_REGION,
        number_column("Types", "instance_types", count, Use.HIGH),
        number_column("Pools", "pools", count),
        number_column("Records", "records", count),
        time_column("First record", "first_record_at", tz),
        time_column("Last record", "last_record_at", tz, Use.LOW),
        Column("Checked", age, use=Use.NEEDED),
        Column("State", _state, is_number=False, use=Use.NEEDED),
    ]
    if rows["gaps"].sum():
        columns.insert(-1, Column("Gaps", _gaps, use=Use.HIGH))
    yield Prose(summary)
    if rows.height:
        yield grid(rows, columns)
    for cause, regions in rows.drop_nulls("error").group_by("error", maintain_order=True).agg("region").iter_rows():
        yield Prose(f"{', '.join(regions)}: {cause}.")


def _gaps(row: Row) -> str:
    if not row["gaps"]:
        return "none"
    missing = spell_duration(row["gap_hours"] * times.HOUR)
    return missing if row["gaps"] == 1 else f"{missing} in {row['gaps']:,}"


def _state(row: Row) -> str:
    if row["error"]:
        return "failed"
    return {True: "fresh", False: "stale", None: "none sold"}[row["fresh"]]
