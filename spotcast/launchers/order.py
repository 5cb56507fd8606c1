"""What a launcher is to try, and in what order, whatever its format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice
from forecast.advice.estimate import Estimate
from forecast.offers.offer import Purchase
from spotcast.render.numbers import dollars
from storage.domain.clouds import PROVIDERS
from storage.domain.errors import BadInput, some_of

# An imported file can hold any text. A launcher would read a slash or a star in a name as its own syntax.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
SIMULATED = "SIMULATED: made from made-up prices. Don't launch this."


class Target(NamedTuple):
    """One place to try. With neither a name nor an id, any zone of the region will do."""

    provider: str
    instance_type: str
    region: str
    zone_name: str | None  # only ever as the user's own account calls it
    zone_id: str | None
    is_spot: bool


@dataclass(frozen=True)
class Order:
    """The advised target, then its fallbacks: spot from best to worst, and on-demand last."""

    targets: Sequence[Target]
    nodes: int
    max_price: float | None
    zones_are_limited: bool  # by the user, so that a target without a zone breaks a limit
    simulated: bool
    notes: Sequence[str]  # on what was left out


@dataclass(frozen=True)
class Document:
    """A launcher's input, and notes on what it could not express."""

    text: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rules:
    """What bears on an order besides the ranking."""

    most_pools: int
    one_region: bool
    trusts_zone_names: bool  # false where the store is not the user's own, as with a daemon or the demo
    zones_are_limited: bool
    simulated: bool
    opt_in_regions: frozenset[str] = frozenset()  # which the account may not have
    takes_zone_ids: bool = True


def launch_order(choices: Sequence[Choice], rules: Rules) -> Order:
    """From the choices that the launcher can buy, in order. The first is what it is to try first."""
    best, job = choices[0].to_buy, choices[0].ranking.job
    if rules.one_region:
        choices = [choices[0], *(choice for choice in choices[1:] if choice.estimate.offer.site == best.offer.site)]
    notes: list[str] = []
    if best.is_spot:
        targets, notes = _spot_and_then_on_demand(choices, rules)
    else:
        targets = list(_on_demand(best.offer.place.instance_type, best.offer.site, choices, rules))
    _check_names(targets)
    return Order(
        list(dict.fromkeys(targets)), job.nodes, job.max_price, rules.zones_are_limited, rules.simulated, notes
    )


def _spot_and_then_on_demand(choices: Sequence[Choice], rules: Rules) -> tuple[list[Target], list[str]]:
    best = choices[0].estimate
    fallbacks, notes = _fallbacks(choices[0], choices[1:], rules)
    # Pools that a document can't tell apart count once, or a region's zones would crowd out the other regions.
    by_target: dict[Target, Choice] = {}
    for choice in [choices[0], *fallbacks]:
        by_target.setdefault(_in_zone_of(choice.estimate, rules), choice)
    listed = list(by_target.items())[: rules.most_pools]

    on_demand = _on_demand_estimates(best, [choice for _, choice in listed], rules)
    within_quota = [each for each in on_demand if not each.exceeds_quota]
    # The type that is cheapest on spot is often a large size, and far from the cheapest on demand.
    last_resort = min(within_quota, key=choices[0].ranking.order.merit, default=None)
    ceiling = last_resort.cost.expected if last_resort else float("inf")
    targets = [
        target for target, choice in listed if choice.estimate is best or choice.estimate.total.expected < ceiling
    ]
    if reason := _why_not_on_demand(best, last_resort, bool(on_demand)):
        return targets, [*notes, f"There is no fallback to on-demand, since {reason}."]
    offer = (last_resort or best).offer
    return [*targets, *_on_demand(offer.place.instance_type, offer.site, choices, rules)], notes


def _fallbacks(first: Choice, others: Sequence[Choice], rules: Rules) -> tuple[list[Choice], list[str]]:
    """The pools that could stand in for the first, and notes on any near the top that can't."""
    best, worth_trying = first.estimate, list(filter(_is_worth_trying, others))
    closed = rules.opt_in_regions - {best.offer.place.region}
    near_top, notes = [choice.estimate for choice in worth_trying[: rules.most_pools - 1]], []
    if unlike := [each.offer.place.instance_type for each in near_top if not _runs_the_same(each, best)]:
        notes.append(f"Left out, as needing another machine image or number of nodes: {some_of(unlike)}.")
    if regions := closed.intersection(each.offer.place.region for each in near_top):
        notes.append(
            f"Left out {some_of(regions)}, which an account must enable first. To use those, list yours in --region."
        )
    usable = [each for each in worth_trying if _runs_the_same(each.estimate, best)]
    return [each for each in usable if each.estimate.offer.place.region not in closed], notes


def _is_worth_trying(choice: Choice) -> bool:
    """A pool that is no cheaper than on-demand would come after it, and on-demand ends the list."""
    pool = choice.estimate
    return pool.is_spot and not (pool.exceeds_quota or pool.is_stalled or choice.advice is Advice.ON_DEMAND)


def _runs_the_same(one: Estimate, other: Estimate) -> bool:
    ours, theirs = (
        (each.offer.spec.architecture, each.offer.spec.accelerator_vendor, each.job.nodes) for each in (one, other)
    )
    return ours == theirs


def _in_zone_of(pool: Estimate, rules: Rules) -> Target:
    place = pool.offer.place
    is_ours = rules.trusts_zone_names and pool.offer.pool and not pool.offer.pool.name_is_foreign
    name = place.availability_zone if is_ours else None
    zone_id = place.availability_zone_id if rules.takes_zone_ids else None
    return Target(place.provider, place.instance_type, place.region or "", name, zone_id, is_spot=True)


def _on_demand_estimates(best: Estimate, listed: Sequence[Choice], rules: Rules) -> list[Estimate]:
    """The listed types on demand, wherever the launcher may go."""
    rankings = {id(choice.ranking): choice.ranking for choice in listed}.values()
    every = [each for ranking in rankings for each in ranking.all_earliest if each.offer.purchase is Purchase.ON_DEMAND]
    return [
        each
        for each in every
        if each.offer.site == best.offer.site
        or not (rules.one_region or each.offer.place.region in rules.opt_in_regions)
    ]


def _on_demand(instance_type: str, site: tuple[str, str], choices: Sequence[Choice], rules: Rules) -> Iterator[Target]:
    pools = [choice.estimate for choice in choices if choice.estimate.is_spot]
    there = [each for each in pools if (each.offer.place.instance_type, each.offer.site) == (instance_type, site)]
    if rules.zones_are_limited and there:
        yield from (_in_zone_of(each, rules)._replace(is_spot=False) for each in there)
    else:
        yield Target(site[0], instance_type, site[1], None, None, is_spot=False)


def _why_not_on_demand(best: Estimate, last_resort: Estimate | None, is_priced: bool) -> str:
    """A fallback must keep to the job's limits too."""
    job = best.job
    if last_resort is None and is_priced:
        return "the job exceeds your on-demand quota"
    if last_resort is None:
        return "its price is unknown, and might break your limit" if job.max_price or job.budget else ""
    if last_resort.fits:
        return ""
    if job.max_price and last_resort.usd_per_hour > job.max_price:
        return f"its ${last_resort.usd_per_hour:,.2f} an hour is over --max-price"
    return f"its {dollars(last_resort.cost.expected)} is over --budget"


def _check_names(targets: Sequence[Target]) -> None:
    for target in targets:
        for name in (target.instance_type, target.region, target.zone_name, target.zone_id):
            if name is not None and not _PLAIN_NAME.fullmatch(name):
                raise BadInput(
                    f"No launcher would know the name {name!r}. Narrow the types or regions to leave it out."
                )


def by_zone_id_or_name(order: Order) -> Order:
    """For a format that takes either: each zone's id, or else its name, and no target twice."""
    targets = [target._replace(zone_name=None) if target.zone_id else target for target in order.targets]
    return replace(order, targets=list(dict.fromkeys(targets)))


def about_unnamed_zones(order: Order) -> list[str]:
    """A note, if some target had to be widened to its region."""
    unnamed = [target for target in order.targets if not (target.zone_name or target.zone_id)]
    # The clouds that are polled price whole regions, so there was no zone to lose.
    widened = [target for target in unnamed if target.is_spot and not PROVIDERS[target.provider].is_polled]
    if not (widened or (unnamed and order.zones_are_limited)):
        return []
    limit = ", whatever --zone says" if order.zones_are_limited else ""
    return [
        f"The launcher will choose the zone in {some_of(target.region for target in widened or unnamed)}{limit}: "
        "zone names differ between accounts, and yours are not known here. A `forecast collect` on this machine, "
        "with your AWS credentials, learns them."
    ]
