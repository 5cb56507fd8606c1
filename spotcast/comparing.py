"""`forecast compare`."""

import math
from collections.abc import Iterator
from datetime import tzinfo

import polars as pl

from forecast import paths
from forecast.comparison import COMPARISON_FIELDS, FITS, Workload, compare
from forecast.selection import current_pools, usable_pools
from forecast.windows import Job
from spotcast import evidence
from spotcast.advice import Row, place, winner_caveats
from spotcast.answer import Answer
from spotcast.asking import Query, answer_with, ask
from spotcast.display import UNKNOWN, accelerators, chance, count, dollar_range, dollars, figure, rate
from spotcast.layout import TYPE, Column, Prose, age_of_prices, number_column, table
from spotcast.service import Service, View
from storage import times
from storage.problems import BadInput, NoAnswer, Notice, plural
from storage.times import HOUR, iso, spell_duration


def _check_deadline(workload: Workload, now: int) -> None:
    if workload.deadline is not None and workload.deadline <= now:
        raise BadInput(f"The deadline of {iso(workload.deadline)} has passed. Give a later --deadline.")
    if not workload.tokens:
        Job(workload.duration, deadline=workload.deadline).latest_start(now)


def _misses(rows: pl.DataFrame, workload: Workload, now: int) -> Iterator[str]:
    for row in rows.filter(~FITS).iter_rows(named=True):
        faults = []
        if workload.deadline and row["meets_deadline"] is False:
            nodes = math.ceil(row["nodes"] * row["hours"] * HOUR / (workload.deadline - now))
            faults.append(f"takes {_run_time(row)}, and needs {plural(nodes, 'node')} to meet the deadline")
        if row["meets_budget"] is False:
            faults.append(f"can cost {dollars(row['cost_high_usd'] or row['cost_usd'])}, which is over the budget")
        yield f"{row['instance_type']} {'. It '.join(faults)}."


def answer(service: Service, query: Query, workload: Workload) -> Answer:
    if query.as_of is None:
        _check_deadline(workload, times.now())

    def work(view: View) -> Answer:
        _check_deadline(workload, view.now)
        selection = usable_pools(current_pools(view.outlook, query.scope, view.now), query.scope)
        found = compare(selection.pools, query.scope.patterns, workload, view.now)
        notices = selection.narrowed(found.rows, found.notices).notices
        if misses := " ".join(_misses(found.rows, workload, view.now)):
            if found.rows.filter(FITS).is_empty():
                raise NoAnswer("over_limit", f"No type meets the limits. {misses}", notices)
            notices.append(Notice("over_limit", misses))
        longest = found.rows.select(pl.col("hours").max().fill_null(0)).item() * HOUR
        winners = pl.concat(ranking.windows.head(1) for ranking, _ in found.placed)
        notices += paths.caveats(winners, view.now, view.now + round(longest))
        # These warnings quote totals, which a type with no run time lacks.
        timed = [placed for placed, hours in zip(found.placed, found.rows["hours"], strict=True) if hours]
        for ranking, nodes in timed:
            notices += evidence.capacity_warnings([ranking], Job(nodes=nodes))
        notices += winner_caveats([ranking for ranking, _ in timed], Job(budget=workload.budget)) if timed else []
        return answer_with(view, found.rows, notices)

    return ask(service, query, work, COMPARISON_FIELDS, fitted=True)


def _run_time(row: Row) -> str:
    return UNKNOWN if row["hours"] is None else spell_duration(row["hours"] * HOUR)


def _where(row: Row) -> str:
    return place(row) if row["purchase"] == "spot" else f"{row['region']}, {row['purchase'].replace('_', '-')}"


def _marks(row: Row) -> str:
    marks = {"cheapest": row["cheapest"], "fastest": row["fastest"]}
    marks |= {"too late": row["meets_deadline"] is False, "over budget": row["meets_budget"] is False}
    return ", ".join(mark for mark, applies in marks.items() if applies)


def _verdict(rows: pl.DataFrame) -> str:
    def least(field: str) -> Row | None:
        return next(rows.drop_nulls(field).sort(field, maintain_order=True).iter_rows(named=True), None)

    if (cheapest := next(rows.filter("cheapest").iter_rows(named=True), None)) is not None:
        fastest = rows.filter("fastest").row(0, named=True)
        total = f"{dollars(cheapest['cost_usd'])} in {_run_time(cheapest)}, " if cheapest["usd_per_epoch"] else ""
        price = f"{total}{dollars(cheapest['usd_per_million_tokens'])} per million tokens"
        if rows["tokens_per_second"].count() == 1:
            return f"{cheapest['instance_type']}, the only type with a throughput, comes to {price}."
        among = " of those with a throughput" if rows["tokens_per_second"].has_nulls() else ""
        among += " that meets your limits" if rows.filter(~FITS).height else ""
        return (
            f"{cheapest['instance_type']} is the cheapest{among}: {price}. {fastest['instance_type']} is the fastest."
        )
    if rows["tokens_per_second"].count():
        return "No type with a throughput meets your limits. Measure the others, or add nodes."
    words = [
        f"{row['instance_type']} is the cheapest per {unit}, at ${rate(row[field])}."
        for field, unit in (("usd_per_accelerator_hour", "accelerator-hour"), ("usd_per_gib_hour", "GB-hour"))
        if (row := least(field)) and rows.height > 1
    ]
    return " ".join([*words, "What the work costs depends on speed: measure it, and give --throughput."])


def _break_evens(rows: pl.DataFrame) -> Iterator[str]:
    for row in (
        rows.filter(pl.col("tokens_per_second").is_null()).drop_nulls("break_even_speedup").iter_rows(named=True)
    ):
        cluster = f"{row['nodes']} x " if row["nodes"] > 1 else ""
        speed = row["break_even_tokens_per_second"]
        each = f" ({speed:,.0f} tokens/s a node)" if speed else ""
        ratio = row["break_even_speedup"]
        times_as_fast = format(ratio, ",.1f" if ratio >= 1.95 else ".2f" if ratio >= 0.1 else ".2g") + "\u00d7"
        yield f"{cluster}{row['instance_type']} is cheaper if it is over {times_as_fast} as fast{each}."


def layout(answer: Answer, zone: tzinfo) -> Iterator[str]:
    rows = answer.rows
    yield Prose(_verdict(rows))
    prices = [
        TYPE,
        Column("Accelerators", accelerators, is_number=False),
        Column("Best placement", _where, is_number=False),
        number_column("$/hour", "usd_per_hour", rate),
        number_column("Per accel.", "usd_per_accelerator_hour", rate),
        number_column("Per GB", "usd_per_gib_hour", rate),
    ]
    yield table(rows, prices)
    optional = {
        "tokens_per_second": number_column("Tokens/s", "tokens_per_second", figure),
        "hours": Column("Time", _run_time),
        "cost_usd": number_column("Cost", "cost_usd", dollars),
        "cost_high_usd": Column("80% range", lambda row: dollar_range(row["cost_low_usd"], row["cost_high_usd"])),
        "usd_per_million_tokens": number_column("Per 1M", "usd_per_million_tokens", dollars),
        "usd_per_epoch": number_column("Per epoch", "usd_per_epoch", dollars),
        "spike_probability": number_column("Spike", "spike_probability", chance),
    }
    costs = [column for field, column in optional.items() if rows[field].count()]
    marks = [Column("", _marks, is_number=False)] if any(map(_marks, rows.iter_rows(named=True))) else []
    yield table(rows, [TYPE, number_column("Nodes", "nodes", count), *costs, *evidence.columns(rows), *marks])
    if break_evens := list(_break_evens(rows)):
        reference = rows.filter(pl.col("break_even_against").is_null()).row(0, named=True)
        yield Prose("\n".join([f"Against {reference['nodes']} x {reference['instance_type']}:", *break_evens]))
    yield Prose(
        f"{age_of_prices(rows, answer.as_of, zone)} Prices are a node's expected mean for a start now, per hour, and "
        f"memory is the accelerators'. {evidence.legend(rows, zone)} Costs leave out interruptions."
    )
