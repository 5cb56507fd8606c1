"""Draws futures of spot capacity: which zones have it, step by step.

A zone's *level* is its chance of having capacity, as a normal deviate. It wanders about its usual value over hours and
days, partly in step with other zones. At any level, capacity comes and goes as a two-state Markov chain. Mixing that
chain over levels gives what real traces show: many short spells, and a few that last for days.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from storage.domain.times import WEEK_HOURS

# After this many hours, a level keeps 1/e of its distance from the usual one.
MEMORY_HOURS = 24.0
_STEPS_PER_LEVEL = 8
_NORMAL = NormalDist()
_SUREST = 0.9999
# Now and then a region's zones lose or gain capacity at the same moment.
_CHANCE_OF_ACTING_AS_ONE = 0.25

Array = NDArray[Any]


@cache
def normal_quantiles(count: int) -> Array:
    """Evenly spaced draws from the standard normal distribution."""
    return np.array([_NORMAL.inv_cdf((n + 0.5) / count) for n in range(count)], np.float32)


def chance_at(level: Any) -> Any:
    """The normal distribution function, by Bowling's approximation. SciPy's would be slow to import."""
    level = np.clip(level, -6, 6)
    return 1 / (1 + np.exp(-level * (1.5976 + 0.070566 * level * level)))


def level_for(share: float, spread: float) -> float:
    """The level at which a zone has capacity for `share` of the time, if it varies with that standard deviation."""
    return float(_NORMAL.inv_cdf(min(max(share, 1 - _SUREST), _SUREST)) * (1 + spread**2) ** 0.5)


@lru_cache(maxsize=1000)
def shortage_while_up(share: float, spread: float) -> float:
    """A zone's mean chance of having no capacity, over the hours in which it has some. Losses grow with it."""
    chances = chance_at(level_for(share, spread) + spread * normal_quantiles(201).astype(float))
    return float((chances * (1 - chances)).sum() / chances.sum())


class Zone(NamedTuple):
    """How one zone's capacity is expected to behave, for a job of one size and from its start."""

    share: float  # of the time for which it has capacity
    hours_between_losses: float
    wander: float = 0  # the standard deviation of its level over time
    doubt: float = 0  # that of the usual level itself, for lack of evidence and because pools drift
    rate_doubt: float = 0  # that of the log of its rate of losses
    lean: float = 0  # how far from the usual level it starts, going by the last hours
    together: float = 0  # its level's correlation with the region's other zones
    across: float = 0  # and with other regions
    cycle: tuple[float, ...] = ()  # added to its level in each hour of a week, from the job's start on
    is_certain: bool = False  # the user says that it is never lost, and nothing has been seen of it

    @property
    def spread(self) -> float:
        """The standard deviation of its level, in all."""
        return float((self.wander**2 + self.doubt**2) ** 0.5)

    @property
    def level(self) -> float:
        """Its usual level."""
        return level_for(self.share, self.spread)

    @property
    def switch_rate(self) -> float:
        """An instance is lost this often an hour, times the chance of having no capacity."""
        return 1 / (self.hours_between_losses * shortage_while_up(self.share, self.spread))


class Sites(NamedTuple):
    """The zones that one job may use, and the number of each one's region."""

    zones: tuple[Zone, ...]
    regions: tuple[int, ...]
    held: int | None = None  # the zone in which the job is running, which so has capacity now


class Step(NamedTuple):
    """One step of time. Each array is by zone, job and future."""

    has_capacity: Array
    kept: Array  # whether an instance that ran there in the step before still does


def draw(jobs: Sequence[Sites], count: int, step_hours: float, speed_up: float = 1) -> Iterator[Step]:
    """`count` futures of each job's zones, without end.

    Levels move `speed_up` times as fast, so that a short job can stand for a long one.
    """
    luck = _Luck(jobs, count)
    exists, wander, rate_doubt = (_field(jobs, name) for name in ("share", "wander", "rate_doubt"))
    exists = exists > 0
    usual_level = _field(jobs, "level") + _field(jobs, "doubt") * luck.normal()
    switches = step_hours * _field(jobs, "switch_rate") * np.exp(rate_doubt * luck.normal() - rate_doubt**2 / 2)
    settled = -np.expm1(-switches)  # the chance that a zone has forgotten its state after one step
    offset = _field(jobs, "lean") + wander * luck.normal()
    cycles = _cycles(jobs)
    hours_per_level = _STEPS_PER_LEVEL * step_hours * speed_up
    memory = np.float32(np.exp(-hours_per_level / MEMORY_HOURS))

    def chance(hour: float) -> Array:
        return np.asarray(chance_at(usual_level + offset + cycles[int(hour) % len(cycles)]) * exists)

    has_capacity = luck.uniform(1)[0] < chance(0)
    for number, job in enumerate(jobs):
        if job.held is not None:
            has_capacity[job.held, number] = True
    yield Step(has_capacity, has_capacity)
    hour = 0.0
    while True:
        now = chance(hour)
        comes_back = now * settled
        is_still_up = comes_back + 1 - settled
        # This is less than `is_still_up`: an instance can be lost, and capacity be back, within one step.
        is_kept = np.minimum(1 - switches * (1 - now), is_still_up)
        for draws in luck.uniform(_STEPS_PER_LEVEL):
            kept = has_capacity & (draws < is_kept)
            has_capacity = (draws < comes_back) | (has_capacity & (draws < is_still_up))
            yield Step(has_capacity, kept)
        offset = memory * offset + np.sqrt(1 - memory**2) * wander * luck.normal()
        hour += hours_per_level


def _field(jobs: Sequence[Sites], name: str) -> Array:
    """A field of `Zone`, by zone and job. It is 0 where a job has fewer zones than the others."""
    values = np.zeros((max(len(job.zones) for job in jobs), len(jobs), 1), np.float32)
    for number, job in enumerate(jobs):
        values[: len(job.zones), number, 0] = [getattr(zone, name) for zone in job.zones]
    return values


def _cycles(jobs: Sequence[Sites]) -> Array:
    """By hour, zone and job."""
    has_any = any(zone.cycle for job in jobs for zone in job.zones)
    values = np.zeros((WEEK_HOURS if has_any else 1, *_field(jobs, "share").shape), np.float32)
    for number, job in enumerate(jobs):
        for row, zone in enumerate(job.zones):
            values[:, row, number, 0] = zone.cycle or 0
    return values


class _Luck:
    """Every job gets the same seeded numbers, so that luck doesn't choose between regions and an answer repeats."""

    def __init__(self, jobs: Sequence[Sites], count: int) -> None:
        self._count = count
        together, across = _field(jobs, "together"), _field(jobs, "across")
        self._weights = np.sqrt([across, together - across, 1 - together])
        self._regions = np.zeros(together.shape[:2], int)
        for number, job in enumerate(jobs):
            self._regions[: len(job.regions), number] = job.regions
        # A stream each, so that a zone's numbers don't depend on how many other zones there are.
        self._of_all = [np.random.default_rng([0])]
        self._of_regions = [np.random.default_rng([1, n]) for n in range(self._regions.max() + 1)]
        self._of_zones = [np.random.default_rng([2, n]) for n in range(len(together))]

    def normal(self) -> Array:
        """Correlated standard normal draws. Each stream's are evenly spread over the futures, which steadies a mean."""
        of_all, of_regions, of_zones = (
            np.array([stream.permutation(normal_quantiles(self._count)) for stream in streams])
            for streams in (self._of_all, self._of_regions, self._of_zones)
        )
        across, shared, own = self._weights
        return np.asarray(across * of_all + shared * of_regions[self._regions] + own * of_zones[:, None])

    def uniform(self, steps: int) -> Array:
        """Draws by step, zone, job and future."""
        of_all, of_regions, of_zones = (
            np.stack([stream.random((steps, self._count), np.float32) for stream in streams], axis=1)
            for streams in (self._of_all, self._of_regions, self._of_zones)
        )
        shared = of_regions[:, self._regions] if len(self._of_regions) > 1 else of_regions[:, None]
        return np.where(of_all[:, None] < _CHANCE_OF_ACTING_AS_ONE, shared, of_zones[:, :, None])
