"""What to put in a launcher's document, and what the job costs if the launcher is left alone with it.

At the start and after each loss, a launcher takes the first entry that has capacity, and keeps whatever it gets. So
once it is on demand it stays there, and with only spot it goes on trying, whatever the deadline.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from math import inf
from typing import NamedTuple

from forecast.advice.all_in import AllIn
from forecast.advice.estimate import Estimate
from forecast.advice.order import cost_of_waiting
from forecast.advice.roaming import Places, Position
from forecast.availability.rule import LEAST_SPOT_SAVING, Menu, Situation, Try

ON_TIME = 0.9
MOST_REGIONS = 5
# A longer document must save this share of the cost.
_WORTH_MORE_ENTRIES = 0.001

# The pools that one entry of a document can land in: a zone, or a region's zones where the launcher chooses.
Entry = Sequence[Estimate]


class Fallback(StrEnum):
    """Whether a document has on-demand."""

    AUTO = "auto"
    NEVER = "never"
    AT_ONCE = "at-once"


class Sketch(NamedTuple):
    """A document's contents."""

    entries: Sequence[Entry]
    on_demand: Estimate | None = None  # after them

    @property
    def estimates(self) -> list[Estimate]:
        """In the order in which they are tried."""
        return [*(each for entry in self.entries for each in entry), *filter(None, [self.on_demand])]


class Quoted(NamedTuple):
    """A document, and the estimate of its first place with the all-in cost of the whole."""

    sketch: Sketch
    estimate: Estimate

    @property
    def estimates(self) -> list[Estimate]:
        """Those of all its places, each with that all-in cost."""
        assert self.estimate.all_in
        return [_with_quote(each, self.estimate.all_in) for each in self.sketch.estimates]


def best_document(
    entries: Sequence[Entry], on_demand: Sequence[Estimate], fallback: Fallback, can_fall_back: bool
) -> Quoted:
    """The cheapest that keeps to the budget and is on time nine times in ten, or else the one that comes closest.

    The entries are in the ranking's order, and `on_demand` is best first.
    """
    first = entries[0][0]
    is_needed = fallback is Fallback.AT_ONCE or (fallback is Fallback.AUTO and first.job.deadline is not None)
    quoted = quote(list(_sketches(entries, on_demand if is_needed else [], fallback, can_fall_back)))
    if not any(each.estimate.fits for each in quoted):  # the budget comes first, before on-demand or the best region
        alone = [Sketch([entry for entry in entries if entry[0].offer.site == site]) for site in _regions(entries)]
        quoted += quote([*_sketches(entries, [], fallback, can_fall_back), *alone])
    merits = [_merit(each) for each in quoted]
    *faults, least = min(merits)
    return next(
        each
        for each, merit in zip(quoted, merits, strict=True)
        if merit <= (*faults, least * (1 + _WORTH_MORE_ENTRIES))
    )


def _regions(entries: Sequence[Entry]) -> list[tuple[str, str]]:
    return list(dict.fromkeys(entry[0].offer.site for entry in entries))[:MOST_REGIONS]


def _sketches(
    entries: Sequence[Entry], on_demand: Sequence[Estimate], fallback: Fallback, can_fall_back: bool
) -> Iterator[Sketch]:
    """The best region, the best two, and so on, in the ranking's order and by price, with and without on-demand."""
    regions = _regions(entries)
    last_resort = on_demand[0] if on_demand and can_fall_back else None
    for count in range(1, len(regions) + 1):
        ranked = [entry for entry in entries if entry[0].offer.site in regions[:count]]
        by_price = sorted(ranked, key=lambda entry: entry[0].cost.expected)
        for order in (ranked, by_price) if by_price != ranked else (ranked,):
            if fallback is not Fallback.AT_ONCE or not last_resort:
                yield Sketch(order)
            if last_resort:
                yield Sketch(order, last_resort)
    if on_demand and fallback is Fallback.AUTO:
        yield Sketch([], on_demand[0])


def quote(sketches: Sequence[Sketch]) -> list[Quoted]:
    """Each document with its all-in cost, for a job that starts when its first place's estimate does."""
    listed = [sketch.estimates for sketch in sketches]
    first = listed[0][0]
    job = replace(first.job, running_in=None)
    places = Places(
        list({id(each): each for own in listed for each in own}.values()), job, Position.before_start(job), first.start
    )

    def as_launcher(estimates: Sequence[Estimate], situation: Situation) -> Menu:
        tries = (Try(n) for each in estimates for n, other in enumerate(places.estimates) if other is each)
        return Menu(tuple(tries) if situation.running is None else (), (), least_slack=-inf)

    quotes = places.quotes([partial(as_launcher, estimates) for estimates in listed])
    return [
        Quoted(sketch, _with_quote(own[0], all_in))
        for sketch, own, all_in in zip(sketches, listed, quotes, strict=True)
    ]


def _with_quote(estimate: Estimate, all_in: AllIn) -> Estimate:
    return estimate._replace(all_in=all_in._replace(zone=estimate.all_in.zone if estimate.all_in else None))


def _merit(document: Quoted) -> tuple[bool, float, float]:
    estimate = document.estimate
    chance = 1 if estimate.finish_probability is None else estimate.finish_probability
    usd = estimate.total.expected + (cost_of_waiting(estimate) if estimate.job.deadline is None else 0)
    return not estimate.fits, max(ON_TIME - chance, 0), usd / (1 - LEAST_SPOT_SAVING) if estimate.is_spot else usd
