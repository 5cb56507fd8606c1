"""A month's spend, job by job. None is unknown."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from forecast.advice.choice import Choice
from forecast.offers.offer import Offer, Place
from forecast.spend.progress import Progress
from forecast.spend.watched import WatchedJob
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.frames import ON_DEMAND_PURCHASE, SPOT


class Origin(StrEnum):
    """Where a job is known from."""

    CONFIG = "config"
    OBSERVED = "observed"


class OtherWays(NamedTuple):
    """What a job's hours would have cost on demand, and in the allowed pool that turned out cheapest."""

    on_demand_usd: float | None = None
    best_pool_usd: float | None = None
    best_pool: Place | None = None


class JobCost(NamedTuple):
    """One job's month, under one way of buying."""

    job: WatchedJob
    origin: Origin
    purchase: str
    is_running: bool
    place: Place | None = None  # where it ran last
    is_priced: bool = False  # wholly, and from current prices
    lacks_price: bool = False  # so that some of its hours are left out
    spent_usd: float | None = None
    projected_usd: float | None = None
    other_ways: OtherWays = OtherWays()
    usd_per_hour: float | None = None  # of all the nodes that are running
    offer: Offer | None = None  # its pool today, while it runs on spot; likewise the advice
    advice: Choice | None = None
    # These two are the job's, and the same in each of its rows. `is_up` is for a described job that should be running.
    is_up: bool | None = None
    progress: Progress | None = None

    @property
    def spike_probability(self) -> float | None:
        """That of the pool that it runs in."""
        return self.offer.pool.spike_probability if self.offer and self.offer.pool else None

    @property
    def move_to(self) -> Place | None:
        """Where it should move, if it should."""
        return self.advice.estimate.offer.place if self.advice and self.advice.saving else None

    @property
    def move_saving_usd(self) -> float | None:
        """What the advised move saves, or 0 if the advice is to stay."""
        return self.advice and (self.advice.saving.usd if self.advice.saving else 0.0)


def rows_by_name(jobs: Sequence[JobCost]) -> dict[str, list[JobCost]]:
    """A job has a row for each way of buying, and each entry in the config file."""
    by_name: dict[str, list[JobCost]] = {}
    for each in jobs:
        by_name.setdefault(each.job.name, []).append(each)
    return by_name


def fallback_of(rows: Sequence[JobCost]) -> JobCost | None:
    """Of one job's rows, that which runs on demand instead of spot."""
    # An instance that nobody described, and that never ran on spot, is on demand by choice.
    if rows[0].origin is Origin.OBSERVED and (rows[0].job.is_mixed or all(each.purchase != SPOT for each in rows)):
        return None
    return next((each for each in rows if each.is_running and each.purchase == ON_DEMAND_PURCHASE), None)


class MonthsSpend(NamedTuple):
    """Every job's rows, as of one moment."""

    jobs: Sequence[JobCost]
    notices: Sequence[Notice]
    gaps: Sequence[Code]  # with any, the sums are lower bounds
    now: int

    @property
    def is_known(self) -> bool:
        """False where there are jobs and none has a price, since the sum is then unknown and not 0."""
        return not self.jobs or any(each.spent_usd is not None for each in self.jobs)

    @property
    def spent_usd(self) -> float:
        """So far."""
        return sum(each.spent_usd or 0 for each in self.jobs)

    @property
    def projected_usd(self) -> float:
        """By the month's end."""
        return sum(each.projected_usd or 0 for each in self.jobs)

    @property
    def by_purchase(self) -> dict[str, float]:
        """What was spent so far under each way of buying that was used, the most first."""
        sums: dict[str, float] = {}
        for each in self.jobs:
            if each.spent_usd:
                sums[each.purchase] = sums.get(each.purchase, 0) + each.spent_usd
        return dict(sorted(sums.items(), key=lambda item: -item[1]))
