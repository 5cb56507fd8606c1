"""The one order of estimates. Nothing else decides which of two ways to run a job is the better."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from forecast.advice.compatibility import lacks_fast_network
from forecast.advice.cost import job_cost
from forecast.advice.estimate import Estimate
from forecast.advice.job import node_hours
from forecast.advice.starts import ROUNDING, cost_of_delay
from forecast.availability.rule import LEAST_SPOT_SAVING, PRICE_OF_WAITING, paid_hours_per_hour
from storage.domain.times import DAY

T = TypeVar("T")

# Pools whose costs differ by no more than this share count as equal.
TIE = 0.001


class Obstacles(NamedTuple):
    """What puts an estimate after those without it, whatever it costs. The gravest is first."""

    over_quota: bool = False
    seconds_late: int = 0
    old_price: bool = False
    slow_network: bool = False  # one model's memory is spread over many nodes that lack fast networking


class Merit(NamedTuple):
    """An estimate's place in the order. Lower is better."""

    obstacles: Obstacles
    usd: float  # its total, with what its delay and its being spot are held to cost


_NONE = Obstacles()


def obstacles(estimate: Estimate) -> Obstacles:
    """What stands against an estimate besides its cost."""
    job = estimate.job
    if not (job.deadline or job.memory_gb or estimate.offer.quota or estimate.offer.is_old):
        return _NONE  # as for most of the pools of a wide query
    return Obstacles(
        bool(estimate.exceeds_quota),
        max(0, estimate.expected_end - job.deadline) if job.deadline else 0,
        estimate.offer.is_old,
        bool(job.memory_gb) and lacks_fast_network(estimate.offer.spec, job.nodes),
    )


def cost_of_waiting(estimate: Estimate) -> float:
    """What it is held to cost that a job waits for capacity. Without a price on that, the scarcest pool would win."""
    job, course = estimate.job, estimate.all_in.course if estimate.all_in else None
    if course is None:
        return 0
    # A job of under a day is not held to be more urgent than one of a day.
    usd_per_second = PRICE_OF_WAITING * (estimate.cost.expected - estimate.transfer_usd) / max(estimate.seconds, DAY)
    by_user = (job.wait_cost or 0) * course.delay / DAY
    if course.has_fallback:  # it ends in time, and what that takes is in its cost
        return by_user
    if job.wait_cost is None:
        return usd_per_second * course.delay
    return by_user + usd_per_second * max(course.delay - estimate.longest_wait, 0)


class Order:
    """Weighs a set of rival estimates against each other."""

    def __init__(self, rivals: Sequence[Estimate], now: int) -> None:
        self._now = now
        steady = [each for each in rivals if not each.is_spot]
        self._best_steady = min(steady, key=lambda each: (obstacles(each), each.cost.expected), default=None)

    def merit(self, estimate: Estimate) -> Merit:
        """Where one of the rivals stands."""
        usd = estimate.total.expected
        if estimate.start > self._now:
            usd += cost_of_delay(estimate.job, usd, estimate.start - self._now)
        return Merit(obstacles(estimate), usd + cost_of_waiting(estimate) + self._handicap(estimate))

    def _handicap(self, estimate: Estimate) -> float:
        """What spot must save against the best offer that is never interrupted. Transfer doesn't raise it."""
        rival = self._best_steady
        if rival is None or not estimate.is_spot:
            return 0
        least = (LEAST_SPOT_SAVING + ROUNDING) * (rival.cost.expected - rival.transfer_usd)
        if not estimate.counts_interruptions:
            return least
        # All in, spot has paid for its first start, as the rival would have to.
        return least - job_cost(rival.usd_per_hour, node_hours(rival.job.nodes, rival.job.risk.restart_time))

    def sort(self, estimates: Iterable[Estimate]) -> list[Estimate]:
        """One type's estimates, best first."""
        weighed = [(self.merit(each), position, each) for position, each in enumerate(estimates)]
        weighed.sort()
        steady = [entry for entry in weighed if not entry[2].is_spot]
        pools = _with_ties_settled([entry for entry in weighed if entry[2].is_spot])
        return [each for _, _, each in heapq.merge(steady, pools)]

    def merge(self, orders: Iterable[Iterable[T]], estimate_of: Callable[[T], Estimate]) -> list[T]:
        """Several types' orders as one, which keeps each. So a type's best is the same whatever it is set against."""
        return list(heapq.merge(*orders, key=lambda item: self.merit(estimate_of(item))))


_Weighed = tuple[Merit, int, Estimate]


def _with_ties_settled(pools: Sequence[_Weighed]) -> list[_Weighed]:
    """Pools that tie with the best one left keep their original order, in which better evidence comes first.

    A region's pools share an all-in cost, so they stand together, in the order in which the rule tries them.
    """
    groups: list[list[_Weighed]] = []
    ceiling = None
    for entry in pools:
        merit, _, estimate = entry
        if ceiling is None or merit > ceiling:
            groups.append([])
            ceiling = Merit(merit.obstacles, merit.usd + (TIE + ROUNDING) * estimate.total.expected)
        groups[-1].append(entry)
    return [entry for group in groups for entry in (group if len(group) == 1 else _settle(group))]


def _settle(tied: Sequence[_Weighed]) -> list[_Weighed]:
    by_launch: dict[object, list[_Weighed]] = {}
    for entry in sorted(tied, key=lambda entry: entry[1]):
        _, position, estimate = entry
        launch = (estimate.offer.place.region, estimate.start) if estimate.all_in else position
        by_launch.setdefault(launch, []).append(entry)
    return [entry for zones in by_launch.values() for entry in sorted(zones, key=_cost_with_restarts)]


def _cost_with_restarts(entry: _Weighed) -> float:
    """What the rule goes by when it chooses a zone."""
    pool, work = entry[2], entry[2].job.work()
    return pool.cost.expected * paid_hours_per_hour(pool.hours_between_losses, work.restart, work.checkpoint)
