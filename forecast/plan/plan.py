"""A job as its owner describes it: phases, storage, transfer, and rates of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from forecast.advice.job import Risk
from storage.domain.times import HOUR


class RateSource(StrEnum):
    """Where a rate came from."""

    FORECAST = "forecast"
    LIST = "list"
    RESERVED = "reserved"
    RATE_CARD = "rate_card"
    CAPACITY_BLOCK = "capacity_block"
    PLAN = "plan"
    DEFAULT = "default"


class Rate(NamedTuple):
    """A price per unit, and where it came from."""

    usd: float
    source: RateSource


@dataclass(frozen=True)
class Phase:
    """A stretch of work on one instance type. The user's own rates replace the stored ones."""

    name: str
    pattern: str
    nodes: int
    hours: float  # from its start to its end, without interruptions
    utilisation: float = 1  # the share of those hours for which the nodes are up
    on_demand: float | None = None
    spot: float | None = None
    spot_discount: float | None = None  # off the on-demand rate
    throughput: float | None = None  # a node's tokens per second

    @property
    def tokens(self) -> float | None:
        """How many it gets through."""
        return self.throughput and self.throughput * self.nodes * self.hours * self.utilisation * HOUR

    @property
    def needs_forecast(self) -> bool:
        """Whether the plan leaves its spot rate to us."""
        return not self.spot and self.spot_discount is None


@dataclass(frozen=True)
class Storage:
    """Data that is kept, and paid for by the month."""

    name: str
    gb: float | None  # None where the rate is for all of it
    monthly: Rate
    hours: float | None = None  # by default, as long as the job takes


@dataclass(frozen=True)
class DataOut:
    """Data that is sent somewhere, and paid for by the GB."""

    name: str
    gb: float
    rate: Rate


@dataclass(frozen=True)
class OtherCost:
    """Any other line of the total, such as labour or support."""

    name: str
    usd: float
    is_monthly: bool
    months: float | None = None  # by default, as long as the job takes


@dataclass(frozen=True)
class Commitment:
    """The user's own way to buy, such as a Savings Plan: a discount off on-demand, or a rate for each type."""

    name: str
    years: float | None  # None for a negotiated rate, which binds to nothing
    discount: float | None = None
    rates: Mapping[str, float] = field(default_factory=dict)  # by the phases' patterns


@dataclass(frozen=True)
class Plan:
    """A whole job to be costed. Its phases run one after another."""

    phases: Sequence[Phase]
    storage: Sequence[Storage] = ()
    transfers: Sequence[DataOut] = ()
    commitments: Sequence[Commitment] = ()
    regions: tuple[str, ...] = ()
    interruption_overhead: float | None = None  # the share by which interruptions make a job on spot longer
    hours_per_month: float = 720
    risk: Risk = Risk()  # for all-in costs, which `interruption_overhead` overrides
    other_costs: Sequence[OtherCost] = ()

    @property
    def hours(self) -> float:
        """How long it takes without interruptions."""
        return sum(phase.hours for phase in self.phases)

    @property
    def tokens(self) -> float | None:
        """Those of the phases that have a throughput, or None if none has."""
        return sum(phase.tokens or 0 for phase in self.phases) or None

    def usd_per_million_tokens(self, usd: float) -> float | None:
        """A total, spread over those tokens."""
        return self.tokens and usd / self.tokens * 1e6
