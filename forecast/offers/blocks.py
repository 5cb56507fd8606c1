"""Capacity Blocks, and SageMaker's training plans: an offer for each one that has room for the job in time.

A block fits if it has the nodes, lies in an allowed zone, keeps to the budget and the price cap, and starts in time.
Slack before a deadline counts only if the user gave it. Blocks come in days up to 14, and then in weeks up to 26.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, StrEnum, auto
from math import inf
from typing import NamedTuple

from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Place, Purchase
from forecast.offers.scope import types_among
from forecast.outlook.specs import specs_of
from storage.domain import blocks
from storage.domain.blocks import SELLER, Block, FindBlocks, Need, Search
from storage.domain.clouds.provider import Spec
from storage.domain.codes import Code
from storage.domain.errors import Notice, some_of
from storage.domain.products import LINUX
from storage.domain.requirements import specs_by_type

# AWS allows few calls, so each further type takes seconds.
_MOST_TYPES = 6


class Status(StrEnum):
    """What is known of blocks for a job."""

    FOUND = "found"
    NONE_FITS = "none_fits"
    NOT_SOLD = "not_sold"
    UNKNOWN = "unknown"


class Obstacle(Enum):
    """Why no block can fit, whatever is on offer."""

    TOO_MANY_NODES = auto()
    TOO_LONG = auto()
    TOO_SOON = auto()
    TOO_FAR_AHEAD = auto()


class BlockSearch(NamedTuple):
    """What came of asking for one type's blocks."""

    need: Need
    replies: Search
    obstacle: Obstacle | None = None

    @property
    def fitting(self) -> list[Block]:
        """Those that fit by their own times, since a block that starts today can be shorter than was asked for."""
        need = self.need
        return [
            block
            for block in self.replies.blocks
            if block.instance_type == need.instance_type
            and block.nodes >= need.nodes
            and need.earliest_start <= block.start <= need.latest_start
            and block.start + need.seconds <= block.end - blocks.LOST_AT_END
        ]

    @property
    def in_other_currencies(self) -> list[Block]:
        """Those that would fit, and can't be compared."""
        return [block for block in self.fitting if block.currency != "USD"]

    @property
    def why_none(self) -> Status:
        """The status, if no block is within the job's limits."""
        if not blocks.may_be_sold(self.need.instance_type):
            return Status.NOT_SOLD
        if self.obstacle:
            return Status.NONE_FITS
        if self.replies.unknown or self.in_other_currencies or not self.need.regions:
            return Status.UNKNOWN
        return Status.NONE_FITS if self.replies.answered else Status.NOT_SOLD

    def offers(self, spec: Spec) -> Iterator[Offer]:
        """An offer for each block that fits, the earliest first."""
        for block in sorted(self.fitting, key=lambda block: (block.start, block.zone)):
            if block.currency == "USD":
                place = Place(SELLER, block.instance_type, LINUX, block.region, block.zone, block.zone_id)
                yield Offer(Purchase.CAPACITY_BLOCK, place, spec, block.usd_per_hour, block=block)


def offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer | BlockSearch | Notice]:
    """Asks about the types that have other offers, and about those that are sold in no other way."""
    if inquiry.blocks is None:
        return
    asked, left_out = 0, []
    for name, spec in _types_to_ask_about(inquiry, found).items():
        need = inquiry.blocks.need_of(name, spec)
        if need is None:
            continue
        if asked == _MOST_TYPES and blocks.may_be_sold(name):
            left_out.append(name)
            continue
        asked += blocks.may_be_sold(name)
        result = search(need._replace(regions=regions_selling(name, inquiry)), inquiry.blocks.find, inquiry.now)
        yield result
        yield from result.offers(spec)
    if left_out:
        message = f"Capacity Blocks of {some_of(left_out, 3)} were not asked for: one answer asks about {asked} types."
        yield Notice(Code.BLOCKS_NOT_ASKED, message)


def _types_to_ask_about(inquiry: Inquiry, found: Sequence[Offer]) -> dict[str, Spec]:
    """Those that have no other offer, and then the others, cheapest first."""
    priced: dict[str, Spec] = {}
    for offer in sorted(found, key=lambda offer: offer.usd_per_hour):
        if offer.purchase is not Purchase.FIXED:
            priced.setdefault(offer.place.instance_type, offer.spec)
    if not inquiry.scope.asks_for_pools:
        return priced
    offered = specs_of(inquiry.outlook.offerings.filter(provider=SELLER), inquiry.outlook.specs)
    names = [name for name in types_among(offered, inquiry.scope) if name not in priced and blocks.may_be_sold(name)]
    specs = specs_by_type(offered)
    return {name: specs[name] for name in names if regions_selling(name, inquiry)} | priced


def search(need: Need, find: FindBlocks, now: int) -> BlockSearch:
    """Asks for blocks, unless none could fit."""
    if not blocks.may_be_sold(need.instance_type):
        return BlockSearch(need, Search())
    if obstacle := _obstacle(need, now):
        return BlockSearch(need, Search(), obstacle)
    return BlockSearch(need, find(need))


def _obstacle(need: Need, now: int) -> Obstacle | None:
    if need.nodes > blocks.MOST_NODES:
        return Obstacle.TOO_MANY_NODES
    if blocks.sold_length(need.seconds) > blocks.LONGEST:
        return Obstacle.TOO_LONG
    if need.latest_start < now + blocks.SOONEST:
        return Obstacle.TOO_SOON
    if need.earliest_start > now + blocks.FURTHEST:
        return Obstacle.TOO_FAR_AHEAD
    return None


def regions_selling(instance_type: str, inquiry: Inquiry) -> tuple[str, ...]:
    """The allowed regions that have the type, the likeliest to be cheap first, since time may run out."""
    outlook, kind = inquiry.outlook, {"provider": SELLER, "instance_type": instance_type}
    spot, on_demand = (
        dict(frame.filter(**kind).sort("usd_per_hour", descending=True).select("region", "usd_per_hour").iter_rows())
        for frame in (outlook.pools, outlook.on_demand)
    )
    names = {*spot, *outlook.offerings.filter(**kind)["region"]} - {""} or set(on_demand)
    if outlook.regions:  # the account's own, where they are known
        names &= set(outlook.regions)
    allowed = [name for name in names if inquiry.allows_region(name) and inquiry.scope.limits.may_have_zone(name)]

    def likely_cost(name: str) -> tuple[bool, float, float, str]:
        return name != inquiry.data_region, on_demand.get(name, inf), spot.get(name, inf), name

    return tuple(sorted(allowed, key=likely_cost))
