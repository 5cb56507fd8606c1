"""`forecast import`: loads price and availability files into the store."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import TYPE_CHECKING

from spotcast.config import kinds
from spotcast.config.kinds import Kind
from spotcast.config.settings import column_list
from spotcast.render.answer import IN_PART, Answer
from spotcast.render.hints import explain
from spotcast.render.numbers import UNKNOWN, clock, rate
from spotcast.render.tables import PROVIDER_AND_REGION, TYPE, Column, grid, text_column, time_column
from spotcast.render.text import Prose, Row
from spotcast.request import shared
from spotcast.request.options import option
from storage.domain import times
from storage.domain.errors import BadInput, Notice, did_you_mean, plural, some_of
from storage.domain.instance_types import normalise_patterns
from storage.domain.products import EC2_NAMES, product_name

if TYPE_CHECKING:
    import polars as pl

    from collector.files.importing import Outcome
    from spotcast.service.service import Service


_COLUMNS = ("time", "price", "type", "zone", "zone-id", "region", "product", "on-demand", "requested", "available")
_COUNTS = ["records", "new_records", "bad_rows", "pools", "regions", "first_record_at", "last_record_at"]
# A folder of a thousand files has the same to say of each.
_MOST_ALIKE = 3
_MOST_REFUSALS = 20


def _parse_type(text: str) -> str:
    if not re.fullmatch(r"[\w-]+[._-][\w.-]+", text.strip()):
        raise ValueError(f"{text!r} is not a whole instance type, such as p4d.24xlarge. To filter, use --only.")
    return text.strip()


def _parse_product(text: str) -> str:
    if product_name(text) not in EC2_NAMES:
        raise ValueError(f"{text!r} is not one of {', '.join(EC2_NAMES)}.{did_you_mean(text, EC2_NAMES)}")
    return product_name(text)


@shared.request
class Request(shared.Request):
    """Load price history or availability from files, folders, globs, URLs, or - for stdin.

    The format is found from the content: AWS CLI output, CSV, TSV, JSON, JSON Lines, Parquet or .xlsx, packed or
    not. An import can't be undone, so try a new kind of file with --dry-run first.
    An availability file has the columns Timestamp, InstanceType, a zone or region, Requested and Available.
    """

    examples = ("import history.parquet", "import saved/ 'logs/*.json.gz' --only p4d")

    files: tuple[str, ...] = option(
        kinds.list_of(Kind("FILE", str, is_path=True)), "What to load.", "", positional="FILE_OR_URL...", required=True
    )
    only: tuple[str, ...] = option(
        kinds.list_of(kinds.TYPE, lambda text: text.split(",")), "Keep only these types.", ""
    )
    skip_bad_rows: bool = option(kinds.SWITCH, "Count and leave out bad rows, instead of refusing the file.", "false")
    account: str | None = option(kinds.TEXT, "Whose zone names these are: any label, or `own` for your account.")
    type: str | None = option(Kind("TYPE", _parse_type), "For rows that name no type.")
    region: str | None = option(kinds.REGION, "For rows that name no zone or region.")
    product: str | None = option(replace(kinds.PRODUCT, parse=_parse_product), "For rows that name no product.")
    column: tuple[tuple[str, str], ...] = option(column_list(_COLUMNS), "Names a column.", "")
    date_order: str | None = option(kinds.one_of("dmy", "mdy", "ymd"), "How to read 03/04/2024.")
    file_tz: tzinfo | None = option(kinds.TIME_ZONE, "The time zone of times with no offset. By default UTC.")
    at: str | None = option(kinds.TIME, "The time of a snapshot that has no time column.")
    table: str | None = option(replace(kinds.TEXT, metavar="NAME"), "Which sheet of a workbook, or which list in JSON.")
    dry_run: bool = option(kinds.SWITCH, "Show how each file would be read, and store nothing.", "false")


def run(request: Request, service: Service) -> Answer:
    """Imports each file, and gives a row for it. One that is refused doesn't stop the others."""
    from collector.files.importing import import_all
    from collector.files.reading import Hints
    from collector.files.values import FIRST_SPOT_PRICE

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
        notices.append(Notice("not_price_files", message))
    rows = _rows(listed)
    paragraphs = list(_paragraphs(listed, request))
    answer = Answer(times.now(), False, rows, notices, "\n".join(paragraphs), paragraphs)
    if refusals := _refusals(listed):
        return replace(answer, exit_status=IN_PART, error=Notice("file_refused", refusals))
    return answer


def _rows(outcomes: Sequence[Outcome]) -> pl.DataFrame:
    import polars as pl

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
        if len(alike) > _MOST_ALIKE and code != "bad_rows":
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

    def count(field: str) -> Column:
        return Column(field.title(), lambda row: UNKNOWN if row[field] is None else f"{row[field]:,}")

    pool = [time_column("Time", "time", tz), TYPE, PROVIDER_AND_REGION, Column("Zone", zone, is_number=False)]
    by_field = {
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
