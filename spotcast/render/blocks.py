"""Sentences and warnings about Capacity Blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from forecast.advice.estimate import Estimate
from forecast.advice.ranking import Ranking
from forecast.offers.blocks import BlockSearch, Obstacle, Status
from spotcast.render.numbers import clock, dollars, moment, rate, run_time
from storage.domain import blocks
from storage.domain.blocks import Block
from storage.domain.clouds import traits
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.hardware import SAGEMAKER_PREFIX
from storage.domain.times import DAY, spell_duration

PAID_UP_FRONT = "It is paid for up front, and can't be cancelled."
_OBSTACLES = {
    Obstacle.TOO_MANY_NODES: f"a block holds at most {blocks.MOST_NODES} instances",
    Obstacle.TOO_LONG: f"the longest is {blocks.LONGEST // DAY} days, with its last half hour lost",
    Obstacle.TOO_SOON: f"none starts in under {spell_duration(blocks.SOONEST)}, and the job can't wait that long",
    Obstacle.TOO_FAR_AHEAD: f"none is sold more than {blocks.FURTHEST // DAY} days ahead",
}


def _noun(instance_type: str) -> str:
    return "training plan" if instance_type.startswith(SAGEMAKER_PREFIX) else "Capacity Block"


def what_and_when(block: Block, tz: tzinfo) -> str:
    """A block's size, place and times."""
    start, end = clock(block.start, tz, "%a %Y-%m-%d %H:%M"), moment(block.end - blocks.LOST_AT_END, tz)
    return (
        f"a {_noun(block.instance_type)} of {block.nodes} x {block.instance_type} in {block.zone} for "
        f"{run_time(block.hours)}, usable from {start} to {end}"
    )


def _cost(estimate: Estimate) -> str:
    transfer = f" with {dollars(estimate.transfer_usd)} of transfer" if estimate.transfer_usd else ""
    return dollars(estimate.cost.expected) + transfer


def about_blocks(ranking: Ranking, search: BlockSearch, tz: tzinfo) -> str:
    """The best block, if it is not the advice. Or why there is none."""
    found = ranking.best_block
    if found and found.offer.block:
        if found is ranking.best:
            return ""
        known = " that is known" if search.replies.unknown or search.in_other_currencies else ""
        return (
            f"The best{known} to reserve costs {_cost(found)}: {what_and_when(found.offer.block, tz)}. {PAID_UP_FRONT}"
        )
    if not traits(ranking.provider).sells_blocks:
        return f"Only {traits(blocks.SELLER).title} sells Capacity Blocks, so there is none of {ranking.instance_type}."
    closest = next((each for each in ranking.misses if each.offer.block), None)
    if closest and search.why_none is Status.NONE_FITS:
        return (
            f"No {_noun(ranking.instance_type)} of {ranking.instance_type} fits your limits on price. The closest "
            f"costs {_cost(closest)}, at ${rate(closest.offer.usd_per_hour)}/hour."
        )
    return why_no_block(search, tz)


def why_no_block(search: BlockSearch, tz: tzinfo) -> str:
    """Tells apart a type that has none, none that fits, and not knowing."""
    need, replies = search.need, search.replies
    name, noun = need.instance_type, _noun(need.instance_type)
    if search.why_none is Status.UNKNOWN:
        return f"Whether a {noun} of {name} fits is unknown."
    if search.why_none is Status.NOT_SOLD:
        where = f" in {some_of(replies.not_sold, 3)}" if replies.not_sold else ""
        return f"No {noun}s of {name} are sold{where}."
    if search.obstacle:
        return f"No {noun} of {name} fits: {_OBSTACLES[search.obstacle]}."
    return (
        f"No {noun} of {name} fits: none on offer in the allowed zones of {some_of(replies.answered, 3)} has "
        f"{plural(need.nodes, 'node')} for {spell_duration(need.seconds)} "
        f"and starts by {moment(need.latest_start, tz)}."
    )


def block_warnings(searches: Sequence[BlockSearch]) -> Iterator[Notice]:
    """What could hide a cheaper block, with each cause once."""
    regions_by_cause = defaultdict(list)
    for search in searches:
        for region, cause in search.replies.unknown.items():
            regions_by_cause[_noun(search.need.instance_type), cause].append(region)
    for (noun, cause), regions in regions_by_cause.items():
        message = f"{noun[0].upper()}{noun[1:]}s in {some_of(regions, 3)} are unknown, which is not sold out: {cause}."
        yield Notice(Code.BLOCKS_UNKNOWN, message)
    if unasked := [
        each.need.instance_type for each in searches if each.why_none is Status.UNKNOWN and not each.need.regions
    ]:
        message = (
            f"No Capacity Blocks of {some_of(unasked, 3)} were asked for: no allowed region of your account is known "
            "to have the type. `forecast types` shows where it is offered."
        )
        yield Notice(Code.BLOCKS_NOT_ASKED, message)
    if foreign := [block for search in searches for block in search.in_other_currencies]:
        where, currencies = some_of(block.region for block in foreign), some_of(block.currency for block in foreign)
        yield Notice(
            Code.BLOCKS_NOT_IN_USD, f"Capacity Blocks in {where} are priced in {currencies}, so they are not compared."
        )
