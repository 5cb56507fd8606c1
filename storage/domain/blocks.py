"""Capacity Blocks and training plans: instances that are reserved for set days, and paid for up front."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from storage.domain.clouds import providers_where, traits
from storage.domain.instance_types import ec2_pattern
from storage.domain.times import DAY, HOUR, MINUTE, WEEK

# The rules below are one cloud's. A second seller would need its own, so it fails here.
(SELLER,) = providers_where(lambda provider: provider.sells_blocks)
MOST_NODES = 64
LONGEST = 182 * DAY
# A block ends at 11:30 UTC, and its instances are terminated from 11:00.
LOST_AT_END = 30 * MINUTE
# How far ahead a block can start.
SOONEST, FURTHEST = 30 * MINUTE, 8 * WEEK


def may_be_sold(instance_type: str) -> bool:
    """Blocks are of the seller's types with accelerators. Which of those have any changes, so only it can tell."""
    return re.match(traits(SELLER).accelerator_shape or "", ec2_pattern(instance_type.lower())) is not None


def is_usually_sold(pattern: str) -> bool:
    """Whether a type or family is of the series that blocks are known for, so that suggesting one makes sense."""
    return re.match(r"(p|trn)\d", ec2_pattern(pattern.lower())) is not None


def sold_length(seconds: int) -> int:
    """The shortest block that has room for so much work. They come in days up to two weeks, and then in weeks."""
    needed = seconds + LOST_AT_END
    step = DAY if needed <= 2 * WEEK else WEEK
    return math.ceil(needed / step) * step


class Need(NamedTuple):
    """The work that a block is wanted for."""

    instance_type: str
    nodes: int
    seconds: int
    earliest_start: int
    latest_start: int
    regions: tuple[str, ...]  # the likeliest to be cheap first

    def latest_end(self, now: int) -> int | None:
        """When a block for it ends at the latest, unless that is further ahead than any is sold.

        It may well be after the job's end, and a block that starts today can be up to a day longer.
        """
        end = max(self.latest_start, now + DAY) + sold_length(self.seconds)
        return end if end < now + FURTHEST else None


class Block(NamedTuple):
    """One that is on offer."""

    instance_type: str
    nodes: int
    region: str
    zone: str  # its name in the account that asked
    start: int
    end: int
    fee: float  # for all of it
    currency: str
    zone_id: str | None = None

    @property
    def hours(self) -> float:
        """How long it is paid for."""
        return (self.end - self.start) / HOUR

    @property
    def usd_per_hour(self) -> float:
        """For one node."""
        return self.fee / (self.nodes * self.hours)


@dataclass
class Search:
    """What came of asking for a need. Each of its regions is in one of the last three."""

    blocks: list[Block] = field(default_factory=list)  # in zones that the limits allow
    answered: list[str] = field(default_factory=list)
    not_sold: list[str] = field(default_factory=list)
    unknown: dict[str, str] = field(default_factory=dict)  # each with the cause


FindBlocks = Callable[[Need], Search]
