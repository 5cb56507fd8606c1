"""Where and when to start a job: the rows of each type's ranking, and their order across types."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice
from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.order import Order, obstacles
from forecast.advice.ranking import Ranking, rank
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import TypeOffers, find_market
from forecast.offers.offer import Purchase
from storage.domain.instance_types import family

# A larger size is worth a mention if it saves this share.
_NOTABLE_SAVING = 0.02


_ADVICE_FOR = {
    Purchase.ON_DEMAND: Advice.ON_DEMAND,
    Purchase.CAPACITY_BLOCK: Advice.CAPACITY_BLOCK,
    Purchase.FIXED: Advice.RATE_CARD,
}


class Placements(NamedTuple):
    """The advice for some types."""

    by_type: list[list[Choice]]  # for the types that have a row
    overall: list[Choice]
    unmet: list[Ranking]  # the types with nothing within the job's limits


def where_to_start(types: Sequence[TypeOffers], job: Job, now: int) -> Placements:
    """Ranks each type, and then sets them against each other."""
    rankings = list(rank(types, job, now))
    by_type = [choices(ranking) for ranking in rankings if ranking.estimates]
    return Placements(by_type, _across_types(by_type, now), [each for each in rankings if not each.estimates])


def where_to_launch(types: Sequence[TypeOffers], job: Job, now: int) -> Placements:
    """The candidates for a launcher's document.

    A budget is for the document as a whole, which can keep to one that none of its regions would alone. So here it
    rules out only what would break it even if never interrupted.
    """
    if not job.budget:
        return where_to_start(types, job, now)

    def affordable(rows: Sequence[Choice]) -> list[Choice]:
        within = [row for row in rows if row.to_buy.cost.highest <= (job.budget or 0)]
        return [row._replace(estimate=row.estimate.with_budget(job.budget)) for row in within]

    by_type, overall, unmet = where_to_start(types, replace(job, budget=None), now)
    if not (overall := affordable(overall)):
        return where_to_start(types, job, now)
    return Placements(list(filter(None, map(affordable, by_type))), overall, unmet)


def choices(ranking: Ranking) -> list[Choice]:
    """A row for each pool, and one for the best of each other seller and way to buy.

    On-demand has no row of its own where the best pool's row already points to it.
    """
    found: list[Choice] = []
    listed = set()
    for estimate in ranking.estimates:
        offer = estimate.offer
        if estimate.is_spot:
            advice = Advice.WAIT if estimate.start > ranking.now else Advice.START_NOW
            advice = Advice.ON_DEMAND if ranking.is_no_better_than_on_demand(estimate) else advice
        elif (kind := (offer.purchase, *offer.place[:2])) in listed:
            continue
        else:
            listed.add(kind)
            advice = _ADVICE_FOR[offer.purchase]
            if advice is Advice.ON_DEMAND and ranking.pools and not _needs_own_row(estimate, ranking):
                continue
        found.append(Choice(estimate, advice, len(found) + 1, ranking))
    return found


def _needs_own_row(on_demand: Estimate, ranking: Ranking) -> bool:
    """Whether on-demand is better than the best pool in a way that the pool's row can't say."""
    pool = ranking.pools[0]
    before_pool = list(takewhile(lambda each: each is not pool, ranking.estimates))
    after_it = list(dropwhile(lambda each: each is not on_demand, before_pool))
    if not after_it:
        return False
    has_rival_between = any(each.offer.purchase is not Purchase.ON_DEMAND for each in after_it)
    return has_rival_between or not ranking.is_no_better_than_on_demand(pool)


def _across_types(rows: Sequence[list[Choice]], now: int) -> list[Choice]:
    """Several types' rows in one order. An offer that stands in for more than one type is listed once."""
    if len(rows) == 1:
        return rows[0]
    rivals = [each for own in rows for each in own[0].ranking.estimates]
    merged = Order(rivals, now).merge(rows, lambda choice: choice.to_buy)
    distinct: dict[object, Choice] = {}
    for position, choice in enumerate(merged):
        offer = choice.estimate.offer
        distinct.setdefault(offer.place if offer.stands_in_for else position, choice)
    return list(distinct.values())


def cheaper_larger_size(inquiry: Inquiry, best: Estimate) -> Estimate | None:
    """A larger size of the same family that costs less on spot, starting now."""
    names = list(_larger_sizes(inquiry, best))
    if not names:  # as for most families, which so need no second ranking
        return None
    market = find_market(Inquiry(inquiry.outlook, inquiry.scope.of_types(*names), inquiry.now))
    job = replace(best.job, memory_gb=None)
    leaders = [ranking.start_now[0] for ranking in rank(market.types, job, inquiry.now) if ranking.start_now]
    cheaper = [
        each
        for each in leaders
        if each.is_spot
        and not any(obstacles(each))
        and each.cost.expected < (1 - _NOTABLE_SAVING) * best.cost.expected
        and each.total.expected < best.total.expected
    ]
    return min(cheaper, key=lambda each: each.total.expected, default=None)


def _larger_sizes(inquiry: Inquiry, best: Estimate) -> Iterator[str]:
    """The sizes with more vCPUs, no fewer accelerators, and a lower price somewhere."""
    place, spec, pools = best.offer.place, best.offer.spec, inquiry.outlook.pools
    if not best.is_spot or not spec.vcpus:
        return
    is_larger = (pools["vcpus"] > spec.vcpus) & (
        pools["accelerator_count"].fill_null(0) >= (spec.accelerator_count or 0)
    )
    is_cheaper = (pools["usd_per_hour"] < (1 - _NOTABLE_SAVING) * best.usd_per_hour) & ~pools["withdrawn"]
    for name in pools["instance_type"].filter(is_larger & is_cheaper & (pools["provider"] == place.provider)).unique():
        if family(name) == family(place.instance_type):
            yield name.lower()
