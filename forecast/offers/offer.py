"""An offer: one way to buy one instance type in one place.

These are named tuples because a ranking of all of AWS makes 60,000 of each, and frozen dataclasses are slower to make.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import polars as pl

from forecast.availability.evidence import Seen
from storage.domain.blocks import Block
from storage.domain.clouds.provider import Spec
from storage.domain.regions import zone_label


class Purchase(StrEnum):
    """How an offer is bought."""

    SPOT = "spot"
    ON_DEMAND = "on_demand"
    FIXED = "fixed"  # from a rate card
    CAPACITY_BLOCK = "capacity_block"
    RESERVED = "reserved"


class Place(NamedTuple):
    """What is sold and where, in the order of POOL_FIELDS."""

    provider: str
    instance_type: str
    product: str | None = None
    region: str | None = None  # on a rate card it can be an area, or None for anywhere
    availability_zone: str | None = None
    availability_zone_id: str | None = None

    @property
    def label(self) -> str:
        """The zone, or else the region, as a sentence names it."""
        return zone_label(self.region or "", self.availability_zone, self.availability_zone_id)


class Quota(NamedTuple):
    """The account's limit on vCPUs for one series of types, in one region and for one way to buy."""

    vcpus: int
    checked_at: int
    series: str
    used_vcpus: int | None = None

    def is_exceeded_by(self, nodes: int, vcpus_each: int | None) -> bool | None:
        """Whether that many nodes need more vCPUs than are left. None if that is unknown."""
        left = self.vcpus - (self.used_vcpus or 0)
        if left <= 0:
            return True
        return None if vcpus_each is None else nodes * vcpus_each > left


class Grade(IntEnum):
    """How well a pool's band and score speak for its capacity. Lower is better."""

    GOOD = 0
    UNKNOWN = 1
    POOR = 2


class Capacity(NamedTuple):
    """What a cloud says of a pool's capacity."""

    interruption_low_ratio: float | None = None
    interruption_high_ratio: float | None = None
    interruption_basis: str | None = None
    interruption_dated_at: int | None = None
    placement_score: int | None = None
    placement_score_nodes: int | None = None
    placement_scored_at: int | None = None
    low_score: bool | None = None
    often_interrupted: bool | None = None
    grade: int = Grade.UNKNOWN


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The outlook's rows for some pools. Forecasts stay in a frame, since they are added up for many pools at once."""

    pools: pl.DataFrame
    seen: Seen  # of capacity

    @cached_property
    def types_seen(self) -> set[tuple[str, str]]:
        """The providers and types that have evidence of capacity."""
        return set(self.seen.sightings.select("provider", "instance_type").iter_rows())


class Pool(NamedTuple):
    """What is particular to a spot offer."""

    forecasts: Forecasts
    row: int  # in `forecasts`
    capacity: Capacity
    on_demand_quota: Quota | None
    pool_id: int
    on_demand_usd_per_hour: float | None  # in its own region
    spike_probability: float | None
    cap: float
    thin: bool  # too little history to forecast from
    last_record_at: int
    name_is_foreign: bool  # its zone's name is another account's
    quota_unlisted: bool  # quotas are being read, and none covers it


class Term(NamedTuple):
    """What a Reserved rate commits to."""

    years: int
    payment: str


class Offer(NamedTuple):
    """One way to buy one instance type in one place."""

    purchase: Purchase
    place: Place
    spec: Spec
    usd_per_hour: float  # for one node, today
    priced_at: int | None = None  # when the price was last known to hold
    quota: Quota | None = None
    pool: Pool | None = None
    block: Block | None = None
    term: Term | None = None
    is_old: bool = False  # its price is too old to act on without checking it
    runs_in: tuple[str, str] | None = None  # the cloud and region, where the place names a seller or an area instead
    stands_in_for: tuple[str, str] | None = None  # the provider and type whose hardware it has, if not its own

    @property
    def pool_id(self) -> int | None:
        """None unless it is a spot pool's."""
        return self.pool.pool_id if self.pool else None

    @property
    def site(self) -> tuple[str, str]:
        """The cloud and the region that a job's data must reach."""
        return self.runs_in or (self.place.provider, self.place.region or "")


def forecasts_of(pools: Sequence[Pool]) -> pl.DataFrame:
    """The outlook's rows for one or more pools, in their order."""
    runs = groupby(pools, key=lambda pool: pool.forecasts)
    parts: list[pl.DataFrame] = [forecasts.pools[[pool.row for pool in run]] for forecasts, run in runs]
    return pl.concat(parts)
