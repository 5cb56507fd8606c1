"""Answers `forecast import`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo

import polars as pl

from collector.files.columns.values import FIRST_SPOT_PRICE
from collector.files.context import Hints
from collector.files.importer import Outcome, import_all
from spotcast.commands.import_ import _COLUMNS, Request
from spotcast.render.answer import IN_PART, Answer
from spotcast.render.hints import explain
from spotcast.render.numbers import UNKNOWN, clock, rate
from spotcast.render.tables import PROVIDER_AND_REGION, TYPE, Column, grid, text_column, time_column
from spotcast.render.text import Prose, Row
from spotcast.service.service import Service
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, plural, some_of
from storage.domain.instance_types import normalise_patterns

_COUNTS = ["records", "new_records", "bad_rows", "pools", "regions", "first_record_at", "last_record_at"]
# A folder of a thousand files has the same to say of each.
_MOST_ALIKE = 3
_MOST_REFUSALS = 20


def run(request: Request, service: Service) -> Answer:
    """Imports each file, and gives a row for it. One that is refused doesn't stop the others."""
    if service.demo:
        raise BadInput("Demo mode is on, and real prices don't go into the simulated market. Turn `demo` off.")
    at = request.time("at")
    if at is not None and not FIRST_SPOT_PRICE <= at <= times.now():
        raise BadInput(
            f"--at: {request.at!r} is in the future, or before there were spot prices. Say when it was saved."
        )
    hints = Hints(
        request.type,
        request.region,
        request.product,
        request.account,
        dict(request.column),
        request.date_order,
        request.file_tz,
        normalise_patterns(request.only)[0],
        request.skip_bad_rows,
        at,
        request.table,
        request.dry_run,
    )
    outcomes, missing = import_all(service.store, request.files, hints, service.bar)
    if all(outcome.error for outcome in outcomes):
        raise BadInput(_refusals(outcomes))

    listed = [outcome for outcome in outcomes if not outcome.passed_over]
    notices = _condensed([notice for outcome in listed for notice in outcome.notices] + missing)
    if others := [outcome.file for outcome in outcomes if outcome.passed_over]:
        message = f"Passed over {plural(len(others), 'file')} with no data: {some_of(others)}. Name one to see why."
        notices.append(Notice(Code.NOT_PRICE_FILES, message))
    rows = _rows(listed)
    paragraphs = list(_paragraphs(listed, request))
    answer = Answer(times.now(), False, rows, notices, "\n".join(paragraphs), paragraphs)
    if refusals := _refusals(listed):
        return replace(answer, exit_status=IN_PART, error=Notice(Code.FILE_REFUSED, refusals))
    return answer


def _rows(outcomes: Sequence[Outcome]) -> pl.DataFrame:
    schema = {"file": pl.String, **dict.fromkeys(_COUNTS, pl.Int64), "error": pl.String}
    schema |= dict.fromkeys(["probes", "new_probes"], pl.Int64)
    rows = [[*(getattr(outcome, name) for name in schema), _columns_used(outcome) or None] for outcome in outcomes]
    return pl.DataFrame(rows, {**schema, "columns": pl.String}, orient="row")


def _columns_used(outcome: Outcome) -> str:
    """As --column would name them: time=Timestamp, price=SpotPrice."""
    fields = dict.fromkeys(["sheet", "date", *_COLUMNS, *outcome.sources])
    return ", ".join(f"{field}={outcome.sources[field]}" for field in fields if field in outcome.sources)


def _refusals(outcomes: Sequence[Outcome]) -> str:
    lines = [outcome.error for outcome in outcomes if outcome.error]
    if len(lines) > _MOST_REFUSALS:
        lines[_MOST_REFUSALS:] = [f"And {plural(len(lines) - _MOST_REFUSALS, 'more file')}."]
    return "\n".join(lines)


def _condensed(notices: Sequence[Notice]) -> list[Notice]:
    """One warning for many that are alike. Bad rows are lost data, so each file's are told."""
    kept = []
    for code in dict.fromkeys(notice.code for notice in notices):
        alike = [notice for notice in notices if notice.code == code]
        if len(alike) > _MOST_ALIKE and code != Code.BAD_ROWS:
            alike = [Notice(code, f"{explain(alike[0])} The same goes for {plural(len(alike) - 1, 'other file')}.")]
        kept += alike
    return kept


def _paragraphs(outcomes: Sequence[Outcome], request: Request) -> Iterator[str]:
    read, tz = [outcome for outcome in outcomes if not outcome.error], request.tz
    last_used = ""
    for one in read:
        if one.records:
            where = _where_and_when(one.pools, one.regions, one.first_record_at, one.last_record_at, tz)
            yield Prose(f"{one.file}: {_counted(one.records, one.new_records, 'record', request)}, {where}.")
        if one.evidence:
            sites = one.evidence.sites
            where = _where_and_when(sites.height, sites["region"].n_unique(), *one.evidence.span, tz)
            yield Prose(f"{one.file}: {' and '.join(_evidence_counts([one], request))}, {where}.")
        if one.first_rows.is_empty():
            continue
        # A folder of like files says this once.
        if (used := _columns_used(one)) != last_used or request.dry_run:
            yield Prose(f"Columns used: {used}.")
            last_used = used
        if request.dry_run:
            yield _first_rows(one.first_rows, tz)
    if len(read) > 1:
        records, new = sum(one.records or 0 for one in read), sum(one.new_records or 0 for one in read)
        counts = _evidence_counts(read, request)
        if records or not counts:
            counts.insert(0, _counted(records, new, "record", request))
        yield Prose(f"In all, {' and '.join(counts)} from {plural(len(read), 'file')}.")
    if request.dry_run:
        yield Prose("This was a dry run, so nothing was stored.")


def _first_rows(rows: pl.DataFrame, tz: tzinfo) -> str:
    def zone(row: Row) -> str:
        return " ".join(filter(None, [row["availability_zone"], row["availability_zone_id"]])) or UNKNOWN

    def count(field: str) -> Column[Row]:
        return Column(field.title(), lambda row: UNKNOWN if row[field] is None else f"{row[field]:,}")

    pool = [time_column("Time", "time", tz), TYPE, PROVIDER_AND_REGION, Column("Zone", zone, is_number=False)]
    by_field: dict[str, list[Column[Row]]] = {
        "price": [text_column("Product", "product"), Column("$/h", lambda row: rate(row["price"]))],
        "on_demand": [Column("On-demand", lambda row: rate(row["on_demand"]))],
        "available": [count("requested"), count("available")],
    }
    return grid(rows, pool + [column for field, some in by_field.items() if field in rows.columns for column in some])


def _evidence_counts(outcomes: Sequence[Outcome], request: Request) -> list[str]:
    counts = []
    if probes := sum(one.probes or 0 for one in outcomes):
        counts.append(_counted(probes, sum(one.new_probes or 0 for one in outcomes), "availability probe", request))
    if runs := sum(one.evidence.runs for one in outcomes if one.evidence):
        counts.append(_counted(runs, sum(one.new_runs for one in outcomes), "instance run", request))
    return counts


def _counted(count: int, new: int | None, noun: str, request: Request) -> str:
    if request.dry_run:
        return plural(count, noun)
    return f"{plural(count, noun)} ({new:,} new)"


def _where_and_when(pools: int | None, regions: int | None, first: int | None, last: int | None, tz: tzinfo) -> str:
    return (
        f"{plural(pools or 0, 'pool')} in {plural(regions or 0, 'region')}, "
        f"from {clock(first or 0, tz)} to {clock(last or 0, tz, '%Y-%m-%d %H:%M %Z')}"
    )
