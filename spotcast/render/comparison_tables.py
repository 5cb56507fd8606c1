"""The two tables of `compare`: what each type's cluster costs, and its hardware and unit prices."""

from collections.abc import Callable, Iterator, Sequence

from forecast.advice.compare import Entry
from forecast.advice.compatibility import Catch
from forecast.advice.estimate import Estimate
from forecast.advice.workload import Workload
from forecast.offers.offer import Purchase
from spotcast.render import costs, evidence
from spotcast.render.comparison import PURCHASES, Wording
from spotcast.render.hardware import accelerators_of
from spotcast.render.numbers import UNKNOWN, chance, count, dollars, figure, rate, run_time
from spotcast.render.tables import Column, Table, Use, grid
from storage.domain.clouds import DEFAULT_PROVIDER
from storage.domain.times import HOUR, iso_date

_MOST_ON_SCREEN = 12
_CATCHES = {
    Catch.ARM: "Arm",
    Catch.AMD: "AMD",
    Catch.NOT_A_GPU: "not a GPU",
    Catch.FRACTION: "part GPU",
    Catch.SLOW_NETWORK: "slow network",
    Catch.UNKNOWN_NETWORK: "network unknown",
}


def tables(wording: Wording, workload: Workload) -> Iterator[Table[Entry]]:
    """With the best first. A terminal gets the first few, those with a throughput, and the best with no catch."""
    entries, names, safe = wording.entries, _names(wording), wording.first_without_catch(wording.entries)
    on_screen = [entry for n, entry in enumerate(entries) if n < _MOST_ON_SCREEN or entry.speed or entry is safe]
    totals = grid(entries, [*names, *_totals(wording, workload)])
    has_more_than_price = any(entry.estimate.all_in or entry.estimate.transfer_usd for entry in entries)
    prices = grid(entries, [*names, *_PLACES, *([_ALL_IN_HOUR] if has_more_than_price else []), *_UNIT_PRICES])
    if len(on_screen) < len(entries):
        # Only a terminal has a table laid out again, so a pipe still gets every row.
        totals.rows = prices.rows = on_screen
        totals.caption = f"{len(on_screen)} of {len(entries):,}, the best first. A pipe or --format csv gets all."
    yield from (totals, prices)


def _text(heading: str, cell: Callable[[Entry], str], use: Use = Use.NEEDED) -> Column[Entry]:
    return Column(heading, cell, is_number=False, use=use)


def _timed(heading: str, cell: Callable[[Estimate], str], use: Use) -> Column[Entry]:
    """A column that needs the run time."""
    return Column(heading, lambda entry: cell(entry.estimate) if entry.is_timed else UNKNOWN, use=use)


def _names(wording: Wording) -> list[Column[Entry]]:
    names = [_text("Type", lambda entry: entry.ranking.instance_type)]
    if any(entry.ranking.provider != DEFAULT_PROVIDER for entry in wording.entries):
        names.insert(0, _text("Provider", lambda entry: entry.ranking.provider))
    if any(map(wording.needs_purchase, wording.entries)):
        names.append(_text("Bought", lambda entry: PURCHASES[entry.estimate.offer.purchase]))
    return names


def _totals(wording: Wording, workload: Workload) -> Sequence[Column[Entry]]:
    entries = wording.entries
    is_all_in = any(entry.is_timed and entry.estimate.all_in for entry in entries)
    has_plain_only = not is_all_in or any(entry.estimate.is_spot and not entry.estimate.all_in for entry in entries)
    columns: list[Column[Entry]] = [
        Column(
            "Nodes", lambda entry: count(entry.nodes), use=Use.NEEDED if any(e.nodes > 1 for e in entries) else Use.LOW
        ),
        Column("Tokens/s", lambda entry: figure(entry.speed), use=Use.LOW),
        _timed("Time", lambda each: run_time(each.seconds / HOUR), Use.HIGH if workload.tokens else Use.LOW),
        _timed("Transfer", lambda each: dollars(each.transfer_usd) if workload.job.transfer else "", Use.LOW),
        _timed("Cost", lambda each: dollars(each.cost.expected), Use.NEEDED if has_plain_only else Use.USUAL),
        _timed("All in", lambda each: costs.marked_total(each) if is_all_in else "", Use.NEEDED),
        _timed("80% range", lambda each: costs.cost_range(each.total), Use.USUAL),
        Column("Per 1M", lambda entry: dollars(entry.usd_per_million_tokens), use=Use.HIGH),
        _timed(
            "Per epoch", lambda each: dollars(each.total.expected / workload.epochs) if workload.tokens else "", Use.LOW
        ),
        Column("Spike", _spike, use=Use.LOW),
        *evidence.columns(entries, lambda entry: evidence.of_estimate(entry.estimate)),
        _text("Catch", lambda entry: ", ".join(_CATCHES[catch] for catch in wording.catches(entry)), Use.HIGH),
        _text("", lambda entry: _marks(entry, wording)),
    ]
    return [column for column in columns if any(column.cell(entry) not in ("", UNKNOWN) for entry in entries)]


def _spike(entry: Entry) -> str:
    pool = entry.estimate.offer.pool
    return chance(pool.spike_probability if pool else None)


def _where(entry: Entry) -> str:
    offer = entry.estimate.offer
    if offer.purchase is Purchase.SPOT:
        return offer.place.label
    how = "on-demand" if offer.purchase is Purchase.ON_DEMAND else f"fixed, {iso_date(offer.priced_at or 0)}"
    return ", ".join(filter(None, [offer.place.region, how]))


def _marks(entry: Entry, wording: Wording) -> str:
    marks = {
        "cheapest": entry in wording.comparison.cheapest,
        "fastest": entry in wording.comparison.fastest,
        "too late": entry.meets_deadline is False,
        "over budget": entry.meets_budget is False,
    }
    return ", ".join(mark for mark, applies in marks.items() if applies)


_PLACES: list[Column[Entry]] = [
    _text("Accelerators", lambda entry: accelerators_of(entry.ranking.spec), Use.USUAL),
    _text("Best placement", _where),
    Column("$/hour", lambda entry: rate(entry.estimate.usd_per_hour), use=Use.HIGH),
]
_ALL_IN_HOUR: Column[Entry] = Column("All in/hour", lambda entry: rate(entry.total_usd_per_hour))
_UNIT_PRICES: list[Column[Entry]] = [
    Column("Per accel.", lambda entry: rate(entry.per_accelerator(entry.total_usd_per_hour)), use=Use.LOW),
    Column("Per GB", lambda entry: rate(entry.per_gib(entry.total_usd_per_hour)), use=Use.LOW),
]
