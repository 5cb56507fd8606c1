"""What the market offers each of a plan's phases, and the region that is best for all of them together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.order import Obstacles
from forecast.advice.ranking import Ranking, rank_from
from forecast.offers import rate_card
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import WAYS_TO_BUY, Market, TypeOffers, find_market
from forecast.offers.offer import Offer, Purchase
from forecast.plan.plan import Phase, Plan
from storage.domain.errors import BadInput, some_of
from storage.domain.hardware import decide_spec
from storage.domain.times import HOUR

# A card's provider must be able to run every phase, so rate_card.py chooses among its offers.
_WAYS_TO_BUY = [way for way in WAYS_TO_BUY if way is not rate_card.offers]


class PhaseMarket(NamedTuple):
    """A phase, and its type's offers in order for the time at which it will run."""

    phase: Phase
    market: Market
    ranking: Ranking

    def estimates(self, purchase: Purchase) -> list[Estimate]:
        """Those of one way to buy, best first. A pool in which the work would never finish is none."""
        return [each for each in self.ranking.estimates if each.offer.purchase is purchase and not each.is_stalled]

    def estimate_on(self, offer: Offer, nodes: int | None = None) -> Estimate:
        """The phase on an offer from outside the market, such as a rate of the plan's own."""
        ranking = self.ranking
        of_type = TypeOffers(ranking.provider, ranking.instance_type, offer.spec, [offer])
        job = replace(ranking.job, nodes=nodes or self.phase.nodes)
        return rank_from(ranking.now, of_type, job, job.duration).best


def phase_markets(plan: Plan, inquiry: Inquiry) -> list[PhaseMarket]:
    """For a plan that starts now. The inquiry's scope has the types of the phases that need stored prices."""

    @cache
    def market_of(pattern: str) -> Market:
        if pattern not in inquiry.scope.names:
            return Market([], [], {}, None)
        return find_market(
            replace(inquiry, scope=inquiry.scope.of_types(pattern), takes_any_list_price=True), _WAYS_TO_BUY
        )

    # The plan's own figure for interruptions is for every pool, whatever was seen there.
    risk = plan.risk._replace(is_counted=plan.interruption_overhead is None)
    found, start = [], inquiry.now
    for phase in plan.phases:
        market = market_of(phase.pattern)
        seconds = phase.hours * (1 + (plan.interruption_overhead or 0)) * HOUR
        ranking = rank_from(start, _type_of(phase, market), Job(nodes=phase.nodes, risk=risk), seconds)
        found.append(PhaseMarket(phase, market, ranking))
        start += round(seconds)
    return found


def _type_of(phase: Phase, market: Market) -> TypeOffers:
    """The one type that a phase names. One with spot prices goes before any that has only a list price."""
    types = [each for each in market.types if each.offers[0].pool] or market.types
    if len(types) > 1:
        names = some_of(each.instance_type for each in types)
        raise BadInput(f"The type {phase.pattern!r} of {phase.name} matches {names}. Name one of them.")
    return types[0] if types else TypeOffers("", phase.pattern, decide_spec(phase.pattern))


def in_one_region(markets: Sequence[PhaseMarket], purchase: Purchase) -> list[Estimate | None]:
    """Each phase's best estimate of a way to buy. Phases share their data, so they share a region if any has all."""
    by_region: list[dict[str | None, Estimate]] = [{} for _ in markets]
    for market, best in zip(markets, by_region, strict=True):
        for estimate in market.estimates(purchase):
            best.setdefault(estimate.offer.place.region, estimate)
    priced = [(market, best) for market, best in zip(markets, by_region, strict=True) if best]
    shared = [region for region in priced[0][1] if all(region in best for _, best in priced)] if priced else []
    if len(priced) == 1 or not shared:  # one phase keeps its ranking's order, in which evidence breaks ties
        return [next(iter(best.values()), None) for best in by_region]

    def merit(region: str | None) -> tuple[Obstacles, float]:
        merits = [(market.ranking.order.merit(best[region]), market.phase.utilisation) for market, best in priced]
        return max(each.obstacles for each, _ in merits), sum(each.usd * share for each, share in merits)

    chosen = min(shared, key=merit)
    return [best.get(chosen) for best in by_region]
