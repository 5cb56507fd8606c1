"""Answers `forecast availability`."""

from collections.abc import Iterator
from datetime import tzinfo

import polars as pl

from forecast.availability.evidence import HISTORY_NEEDED, recent
from forecast.availability.own_record import about_unclear_ends, count_unclear_ends
from forecast.offers.scope import Scope
from forecast.outlook.availability_table import AVAILABILITY_FIELDS, availability_table
from spotcast.commands.availability import Request
from spotcast.render.answer import Answer
from spotcast.render.numbers import UNKNOWN, clock, count, percent, run_time
from spotcast.render.tables import TYPE, ZONE, Column, Use, grid, number_column
from spotcast.render.text import Prose, Row, place
from spotcast.service.service import Service
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, plural, some_of
from storage.domain.evidence import Evidence
from storage.domain.instance_types import by_family, matching_types

_HOW_TO_GET_SOME = (
    "`forecast collect --own-usage` reads your account's own, and `forecast import` an availability file."
)


def run(request: Request, service: Service) -> Answer:
    """Sums up the stored evidence. It needs no prices, and collects nothing."""
    service.keep_demo_current()
    as_of = request.moment if isinstance(request.moment, int) else None
    stored = service.store.evidence(HISTORY_NEEDED, as_of)
    simulated = service.store.inventory().simulated
    types, notices = _chosen_types(
        {*stored.probes["instance_type"].unique(), *stored.runs["instance_type"]}, request.scope
    )
    is_chosen = pl.col("instance_type").is_in(types)

    rows, now = pl.DataFrame(schema=AVAILABILITY_FIELDS), as_of or times.now()
    if types:
        # The limits come last, since a zone's estimate draws on its type's other zones.
        chosen = Evidence(stored.probes.filter(is_chosen), stored.runs.filter(is_chosen))
        if request.moment == "latest":
            now = max([*chosen.probes["time"].top_k(1), *chosen.runs["until"].top_k(1)])
        rows = availability_table(chosen, request.nodes, now)
        notices += about_unclear_ends(count_unclear_ends(recent(chosen).runs))
        allowed = rows.filter([_is_allowed(row, request.scope) for row in rows.iter_rows(named=True)])
        if allowed.is_empty():
            message = (
                f"There is no evidence from where {request.scope.limits} allow, only from {some_of(rows['region'])}."
            )
            notices.append(Notice(Code.NO_ALLOWED_POOL, message))
        rows = allowed
    if rows.is_empty():
        reason = (
            notices.pop()
            if notices
            else Notice(Code.NO_EVIDENCE, f"No evidence of availability is stored. {_HOW_TO_GET_SOME}")
        )
        return Answer(
            now, simulated, rows, [*request.notices, *notices], exit_status=NoAnswer.exit_status, error=reason
        )
    lines = _summary(rows)
    table = _table(rows, lines, request.tz)
    return Answer(now, simulated, rows, [*request.notices, *notices], "\n".join(lines), table)


def _chosen_types(stored: set[str], scope: Scope) -> tuple[list[str], list[Notice]]:
    if not scope.patterns:
        return sorted(stored), []
    types, notices = [], []
    for pattern in scope.patterns:
        matches = matching_types(pattern, by_family(stored))
        types += matches
        if stored and not matches:
            message = f"No evidence of {pattern!r} is stored, only of {some_of(stored)}. {_HOW_TO_GET_SOME}"
            notices.append(Notice(Code.NO_EVIDENCE, message))
    return types, notices


def _is_allowed(row: Row, scope: Scope) -> bool:
    if scope.providers and row["provider"] not in scope.providers:
        return False
    return scope.limits.allows_zone(row["region"], row["availability_zone"], row["availability_zone_id"], False)


def _summary(rows: pl.DataFrame) -> list[str]:
    lines = []
    for of_type in rows.partition_by("provider", "instance_type", maintain_order=True):
        best, worst = of_type.row(0, named=True), of_type.row(-1, named=True)
        line = (
            f"{best['instance_type']}: expect capacity {percent(best['available_ratio'])} of the time in {place(best)}"
        )
        if of_type.height > 1:
            line += f", the best of {of_type.height} pools, and {percent(worst['available_ratio'])} in {place(worst)}"
        lines.append(f"{line}.")
    return lines


def _table(rows: pl.DataFrame, summary: list[str], tz: tzinfo) -> Iterator[str]:
    columns = [
        TYPE,
        ZONE,
        number_column("Available", "available_ratio", percent),
        number_column("Lost every", "hours_between_losses", run_time),
        number_column("Seen", "observed_ratio", percent, Use.LOW),
        number_column("Probes", "probes", count),
        number_column("Runs", "runs", count),
        Column(
            "Losses", lambda row: f"{row['losses']:,.0f} in {row['hours_up']:,.0f} h" if row["hours_up"] else UNKNOWN
        ),
        Column("Last seen", lambda row: clock(row["last_seen_at"], tz, "%Y-%m-%d"), is_number=False),
    ]
    yield Prose(*summary)
    yield grid(rows, columns)
    yield Prose(f"For {plural(rows['nodes'][0], 'node')}. See --help for the columns.")
