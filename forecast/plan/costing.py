"""A plan under every way to buy: the totals, which of them to choose, and when another would break even."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from forecast.advice.cost import hourly_cost
from forecast.advice.estimate import Estimate
from forecast.advice.order import Order, obstacles
from forecast.offers.inquiry import Inquiry
from forecast.plan.blocks import CAPACITY_BLOCK, Stretch, block_option, find_stretches
from forecast.plan.items import Total, itemise
from forecast.plan.options import ON_DEMAND, SPOT, Option, options
from forecast.plan.phases import phase_markets
from forecast.plan.plan import Plan
from forecast.plan.rate_card import card_options
from storage.domain.blocks import FindBlocks
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, some_of
from storage.domain.times import HOUR, YEAR


class Terms(NamedTuple):
    """What a commitment binds the user to, and the months of full use at which another way to buy costs as much."""

    months: float
    usd: float
    months_to_beat_on_demand: float | None
    months_to_beat_spot: float | None


class Costing(NamedTuple):
    """A plan's totals, by the name of their way to buy."""

    plan: Plan
    totals: dict[str, Total]
    stretches: Sequence[Stretch]  # where Capacity Blocks were asked for
    notices: list[Notice]
    now: int

    @property
    def lowest(self) -> Total:
        """The lowest total, even if it is only a share of a commitment, or can't be had."""
        return min(self.totals.values(), key=lambda total: total.cost.expected)

    @property
    def best(self) -> Total:
        """What to buy. A commitment leads only if it pays with the rest of its term unused."""
        totals = [total for total in self.totals.values() if not total.option.is_other_shape] or self.totals.values()
        finalists = [total for total in totals if total.option.years]
        if uncommitted := [total for total in totals if not total.option.years]:
            order = Order(list(map(as_one_job, uncommitted)), self.now)
            finalists.insert(0, min(uncommitted, key=lambda total: order.merit(as_one_job(total))))
        return min(finalists, key=lambda total: (obstacles(as_one_job(total)), self.cost_alone(total)))

    def cost_alone(self, total: Total) -> float:
        """What it costs someone with no other work, who pays for a commitment to the end of its term."""
        terms = self.terms(total)
        return total.cost.expected + (max(0, terms.usd - total.compute_usd) if terms else 0)

    def terms(self, total: Total) -> Terms | None:
        """None for a way to buy that commits to nothing. A job that outlasts the term renews it."""
        if not total.option.years:
            return None
        years = total.option.years * max(1, math.ceil(self.plan.hours * HOUR / (total.option.years * YEAR) - 1e-9))
        hourly = self._hourly_cost_of_capacity(total)
        rivals = (self.totals.get(name) for name in (ON_DEMAND, SPOT))
        to_beat = (12 * years * hourly / self._hourly_cost_of_capacity(each) if each else None for each in rivals)
        return Terms(12 * years, hourly * years * YEAR / HOUR, *to_beat)

    def _hourly_cost_of_capacity(self, total: Total) -> float:
        """What it costs to hold enough nodes of each type for its largest phase."""
        by_type: dict[str, float] = {}
        for quote in total.option.quotes:
            estimate, name = quote.estimate, quote.estimate.offer.place.instance_type
            hourly = (
                hourly_cost(estimate.usd_per_hour, quote.phase.nodes) * estimate.total.expected / estimate.cost.expected
            )
            if estimate.is_spot:
                hourly *= 1 + (self.plan.interruption_overhead or 0)
            by_type[name] = max(by_type.get(name, 0), hourly)
        return sum(by_type.values())

    @property
    def break_even_overhead(self) -> float | None:
        """How much longer interruptions must make the job for spot to cost as much as on-demand."""
        if SPOT not in self.totals or ON_DEMAND not in self.totals:
            return None
        spot = self.totals[SPOT].option
        quotes = [quote._replace(estimate=quote.estimate._replace(all_in=None)) for quote in spot.quotes]
        uninterrupted, doubled = (
            itemise(replace(self.plan, interruption_overhead=overhead), spot._replace(quotes=quotes)).cost.expected
            for overhead in (0, 1)
        )
        return max(0, (self.totals[ON_DEMAND].cost.expected - uninterrupted) / (doubled - uninterrupted))


def as_one_job(total: Total) -> Estimate:
    """A total in the form that the order weighs: its phase with the most against it, at the cost of the whole."""
    estimates = [quote.estimate for quote in total.option.quotes]
    worst = max(estimates, key=lambda each: (obstacles(each), each.is_spot))
    cost = total.cost
    all_in = worst.all_in._replace(cost=cost) if worst.all_in else None
    start, others = estimates[0].start, total.cost.expected - total.compute_usd
    return worst._replace(start=start, cost=cost, all_in=all_in, transfer_usd=others)


def cost_plan(plan: Plan, inquiry: Inquiry, find_blocks: FindBlocks | None) -> Costing:
    """Raises NoAnswer if no way to buy has a rate for every phase."""
    markets = phase_markets(plan, inquiry)
    found = [*options(plan, markets), *card_options(markets, inquiry)]
    priced = {each.name: each for each in found if isinstance(each, Option)}
    stretches = find_stretches(markets, inquiry, find_blocks) if find_blocks else []
    if with_blocks := block_option(stretches, priced.get(ON_DEMAND)):
        priced[CAPACITY_BLOCK] = with_blocks

    warnings = [each for each in found if isinstance(each, Notice)]
    if not priced:
        raise NoAnswer.from_notices([why for each in markets if (why := each.market.why_no_spot)] or warnings[:1])
    notices = [*(notice for each in markets for notice in each.market.notices), *warnings, *_several_regions(priced)]
    return Costing(
        plan, {name: itemise(plan, option) for name, option in priced.items()}, stretches, notices, inquiry.now
    )


def _several_regions(priced: dict[str, Option]) -> Iterator[Notice]:
    """A warning for each way to buy whose phases would have to move their data."""
    for name in filter(priced.__contains__, (SPOT, ON_DEMAND, CAPACITY_BLOCK)):
        regions = {region for quote in priced[name].quotes if (region := quote.estimate.offer.place.region)}
        if len(regions) > 1:
            message = (
                f"Under {name}, the phases run in {some_of(regions)}. Add the transfer between them to the plan, or "
                "set its `region`."
            )
            yield Notice(Code.SEVERAL_REGIONS, message)
