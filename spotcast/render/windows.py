"""The table of `best-window`, and the footnote under it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice, Saving
from forecast.advice.estimate import Estimate
from forecast.advice.order import cost_of_waiting
from forecast.offers.offer import Place, Purchase
from spotcast.render import costs, evidence
from spotcast.render.hardware import hardware
from spotcast.render.numbers import UNKNOWN, chance, clock, count, dollars, percent, rate
from spotcast.render.tables import Column, Use, age_of_prices
from spotcast.render.text import sentences

SEE_HELP = "See --help for the columns."
_SLOW_POOLS = "A pool ranks lower where waiting for capacity makes the job take longer (--wait-cost)."
_NOTABLE_WAIT = 0.1
_BOUGHT = {Purchase.ON_DEMAND: "on-demand", Purchase.CAPACITY_BLOCK: "block", Purchase.FIXED: "rate card"}


class Line(NamedTuple):
    """One line of the table. A region whose pools share an all-in cost has one, with the figures of its first."""

    number: int
    choice: Choice
    zones: list[Estimate]  # in the order to try them

    @property
    def estimate(self) -> Estimate:
        """That of its first zone."""
        return self.choice.estimate


def lines_of(choices: Iterable[Choice], most: int) -> list[Line]:
    """The first lines, and a running job's own pool. On-demand gets a line above the first pool that it beats."""
    lines: dict[object, Line] = {}
    for choice in choices:
        if choice.to_buy is not choice.estimate:
            lines.setdefault(id(choice.to_buy), Line(len(lines) + 1, choice._replace(estimate=choice.to_buy), []))
        estimate = choice.estimate
        is_shared = estimate.counts_interruptions and estimate is not choice.staying
        key = estimate.offer.place[:4] if is_shared else id(estimate)
        lines.setdefault(key, Line(len(lines) + 1, choice, [])).zones.append(estimate)
    return [line for line in lines.values() if line.number <= most or line.estimate is line.choice.staying]


def _of(heading: str, cell: Callable[[Estimate], str], use: Use = Use.USUAL, is_number: bool = True) -> Column[Line]:
    return Column(heading, lambda line: cell(line.estimate), is_number, use)


def _of_saving(heading: str, cell: Callable[[Saving], str], use: Use) -> Column[Line]:
    """A move that ends too late saves nothing, however little it costs."""

    def shown(line: Line) -> str:
        saving = line.choice.saving
        return cell(saving) if saving and not line.estimate.ends_too_late else UNKNOWN

    return Column(heading, shown, use=use)


def columns(lines: Sequence[Line], now: int, tz: tzinfo, *, across_types: bool) -> list[Column[Line]]:
    """Those that have something to show. `across_types` is for one table of all types."""
    estimates, is_running = [line.estimate for line in lines], lines[0].choice.staying is not None
    is_all_in = any(each.counts_interruptions for each in estimates)
    shown = [Column[Line]("#", lambda line: str(line.number), use=Use.NEEDED)]
    if across_types:
        shown.append(_of("Type", lambda each: each.offer.place.instance_type, Use.NEEDED, is_number=False))
        shown.append(_of("Hardware", lambda each: hardware(each.offer.spec), Use.LOW, is_number=False))
    if len({each.job.nodes for each in estimates}) > 1:
        shown.append(_of("Nodes", lambda each: count(each.job.nodes), Use.HIGH))
    if is_all_in:
        shown.append(_of("Region", _region, Use.NEEDED, is_number=False))
        shown.append(Column("Zones", _zones, is_number=False, use=Use.NEEDED))
    else:
        shown.append(_of("Zone", where, Use.NEEDED, is_number=False))
    if is_running:
        shown.append(Column("", _move, is_number=False, use=Use.NEEDED))
    elif any(each.start > now for each in estimates):
        shown.append(
            _of(
                "Start",
                lambda each: "now" if each.start == now else clock(each.start, tz, "%a %d %H:%M"),
                Use.HIGH,
                False,
            )
        )
    shown += _cost_columns(estimates, is_all_in)
    if is_running:
        shown.append(_of_saving("Saving", lambda saving: dollars(saving.usd), Use.NEEDED))
        shown.append(_of_saving("Chance", lambda saving: chance(saving.probability), Use.HIGH))
    else:
        shown.append(_of("Saving", lambda each: costs.saving(each) if each.is_spot else UNKNOWN, Use.LOW))
    shown.append(_of("Spike", lambda each: chance(each.offer.pool.spike_probability if each.offer.pool else None)))
    return [*shown, *evidence.columns(lines, lambda line: evidence.of_estimate(line.estimate))]


def _cost_columns(estimates: Sequence[Estimate], is_all_in: bool) -> list[Column[Line]]:
    shown = [_of("$/hour", lambda each: rate(each.usd_per_hour))]
    if any(each.transfer_usd for each in estimates):
        shown.append(_of("Transfer", lambda each: dollars(each.transfer_usd), Use.LOW))
    shown.append(_of("Cost", lambda each: dollars(each.cost.expected), Use.USUAL if is_all_in else Use.NEEDED))
    if is_all_in:
        shown.append(_of("All in", costs.marked_total, Use.NEEDED))
    if any(costs.cost_range(each.total) for each in estimates):
        shown.append(_of("80% range", lambda each: costs.cost_range(each.total), Use.HIGH))
    if any(each.all_in and each.all_in.evidence_at for each in estimates):  # otherwise all are alike
        shown.append(Column("Available", _available, use=Use.HIGH))
    if any(map(_is_slow, estimates)):
        shown.append(_of("Takes", lambda each: costs.time_taken(each).removeprefix("about "), Use.HIGH))
    return shown


def _is_slow(estimate: Estimate) -> bool:
    """Whether the time that it takes matters to its place."""
    return estimate.is_late or cost_of_waiting(estimate) > _NOTABLE_WAIT * estimate.total.expected


def where(estimate: Estimate) -> str:
    """An offer's place, and how it is bought if not on spot."""
    offer = estimate.offer
    if estimate.is_spot:
        return offer.place.label
    place = _region(estimate) if offer.purchase is Purchase.FIXED else offer.place.label
    return f"{place}, {_BOUGHT[offer.purchase]}"


def _region(estimate: Estimate) -> str:
    place = estimate.offer.place
    seller = place.provider if estimate.offer.purchase is Purchase.FIXED else None
    return " ".join(filter(None, [seller, place.region]))


def _zones(line: Line) -> str:
    if not line.estimate.is_spot:
        return _BOUGHT[line.estimate.offer.purchase]
    return " ".join(_short_name(each.offer.place) for each in line.zones)


def _short_name(place: Place) -> str:
    """A zone within its region: c for us-east-1c, or az4 for use1-az4."""
    if place.availability_zone:
        return place.availability_zone.removeprefix(place.region or "").lstrip("-")
    return place.availability_zone_id.partition("-")[2] if place.availability_zone_id else "any"


def _available(line: Line) -> str:
    """The share of time for which the line's most available zone has capacity."""
    return percent(max(filter(None, (each.available_ratio for each in line.zones)), default=None))


def _move(line: Line) -> str:
    if line.choice.saving is None:
        return "here"
    if line.choice.advice is not Advice.STAY:
        return "move"
    return "late" if line.estimate.ends_too_late else ""


def footnote(shown: Sequence[Estimate], now: int, tz: tzinfo) -> str:
    """What is particular to an answer. The help explains the columns."""
    priced = [each for each in shown if each.is_spot] or shown
    return sentences(
        age_of_prices([each.offer.priced_at or now for each in priced], now, tz),
        evidence.dates(list(map(evidence.of_estimate, shown)), tz),
        evidence.all_in_terms(shown),
        _SLOW_POOLS if any(map(_is_slow, shown)) else "",
    )
