"""Capacity Blocks as a way to buy a plan's compute."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.ranking import rank
from forecast.offers.blocks import BlockSearch, Status, regions_selling, search
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import TypeOffers
from forecast.plan.options import Option, Quote
from forecast.plan.phases import PhaseMarket
from forecast.plan.plan import RateSource
from storage.domain.blocks import FURTHEST, SELLER, FindBlocks, Need
from storage.domain.clouds import traits
from storage.domain.errors import BadInput, some_of
from storage.domain.instance_types import by_family, matching_types
from storage.domain.times import HOUR

CAPACITY_BLOCK = "capacity block"


class Stretch(NamedTuple):
    """Phases that follow one another on one type, and so share a block."""

    markets: Sequence[PhaseMarket]
    search: BlockSearch
    estimate: Estimate | None  # on the best block

    @property
    def start(self) -> int:
        """When its work can begin."""
        return self.estimate.start if self.estimate else self.search.need.earliest_start

    @property
    def is_settled(self) -> bool:
        """Whether it has a block, or is of a type that has none and so runs on demand."""
        return self.estimate is not None or self.search.why_none is Status.NOT_SOLD


def find_stretches(markets: Sequence[PhaseMarket], inquiry: Inquiry, find: FindBlocks) -> list[Stretch]:
    """Each stretch in turn, up to the first that is not settled. The first block decides the region."""
    stretches: list[Stretch] = []
    now, start, region = inquiry.now, inquiry.now, None
    for pattern, same in groupby(markets, lambda market: market.ranking.instance_type):
        own, name = list(same), _full_name(pattern, inquiry)
        job = Job(round(sum(each.phase.hours for each in own) * HOUR), max(each.phase.nodes for each in own))
        regions = (region,) if region else regions_selling(name, inquiry)
        found = search(Need(name, job.nodes, job.duration, start, now + FURTHEST, regions), find, now)
        spec = own[0].ranking.spec
        (ranking,) = rank([TypeOffers(SELLER, name, spec, list(found.offers(spec)))], job, now)
        stretch = Stretch(own, found, ranking.estimates[0] if ranking.estimates else None)
        stretches.append(stretch)
        if not stretch.is_settled:
            break
        start = stretch.start + job.duration
        region = stretch.estimate.offer.place.region if stretch.estimate else region
    return stretches


def _full_name(pattern: str, inquiry: Inquiry) -> str:
    """A phase whose type has no stored price has not been matched to one, and may name it like p5e."""
    stored = inquiry.outlook.pools.filter(provider=SELLER)["instance_type"].unique()
    names = matching_types(pattern.lower(), by_family([*stored, *traits(SELLER).known_types]))
    if len(names) > 1:
        raise BadInput(f"The type {pattern!r} matches {some_of(names)}. For a Capacity Block, name one of them.")
    return names[0] if names else pattern


def block_option(stretches: Sequence[Stretch], on_demand: Option | None) -> Option | None:
    """None if there is no block, or some phase would be left without a price."""
    if not all(stretch.is_settled for stretch in stretches) or not any(stretch.estimate for stretch in stretches):
        return None
    quotes: list[Quote] = []
    done = 0
    for stretch in stretches:
        phases = [market.phase for market in stretch.markets]
        if stretch.estimate and (block := stretch.estimate.offer.block):
            name = phases[0].name if len(phases) == 1 else f"{phases[0].name} to {phases[-1].name}"
            whole = replace(phases[0], name=name, nodes=block.nodes, hours=block.hours, utilisation=1)
            quotes.append(Quote(whole, stretch.estimate, RateSource.CAPACITY_BLOCK))
        elif on_demand:
            quotes += on_demand.quotes[done : done + len(phases)]
        else:
            return None
        done += len(phases)
    # From the start of the work to its end, with any waits between blocks.
    seconds = stretches[-1].start + stretches[-1].search.need.seconds - stretches[0].start
    return Option(CAPACITY_BLOCK, quotes, hours=seconds / HOUR)
