"""When a job should start: now, unless waiting saves enough to be worth the delay."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forecast.advice.cost import WindowCosts
from forecast.advice.job import Job
from forecast.prices.history.series import Flags, Floats, Ints
from storage.domain.times import DAY

# A smaller share of the cost than this is no sure saving, whatever a delay is worth.
LEAST_SAVING = 0.01
# Unless the user says what a delay is worth, a wait must save this much, and this share of the cost for each day.
LEAST_SAVING_USD = 5.0
SAVING_PER_DAY = 0.01
# The advice is the earliest start that gets this share of the best saving.
MOST_OF_THE_SAVING = 0.8
ROUNDING = 1e-9


def in_cheapest_zones(windows: WindowCosts, launches: Sequence[list[int]], job: Job) -> WindowCosts:
    """Gives each pool the costs of its launch's cheapest zone at each start, since a dearer zone's fall saves nothing.

    `launches` has the rows among which a job can choose. So those get one start.
    """
    widest = max(map(len, launches))
    zones = np.array([rows + rows[:1] * (widest - len(rows)) for rows in launches])
    # A zone that is over the limit on price comes after all that are not.
    usd = windows.cost + windows.cost.max() * (windows.peak > (job.max_price or np.inf))
    cheapest = np.take_along_axis(zones, usd[zones].argmin(axis=1), axis=1)
    chosen = np.empty(usd.shape, int)
    chosen[zones] = cheapest[:, None]
    return WindowCosts(windows.starts, *(np.take_along_axis(figures, chosen, axis=0) for figures in windows[1:]))


def worth_considering(windows: WindowCosts, job: Job) -> tuple[list[int], list[int]]:
    """For each pool, the columns of its best start and of its best if delay cost nothing. 0 is now.

    Where no start keeps to the job's limits, the first is the one that comes closest.
    """
    high = np.where(np.isnan(windows.high), windows.cost, windows.high)
    share_of_limits = np.maximum(windows.peak / (job.max_price or np.inf), high / (job.budget or np.inf))
    share_of_limits[~_is_sensible(windows)] = np.inf
    fits, delays = share_of_limits <= 1 + ROUNDING, windows.starts - windows.starts[0]
    best = np.where(fits.any(axis=1), _choose(windows.cost, fits, delays, job), share_of_limits.argmin(axis=1))
    return best.tolist(), _choose(windows.cost, fits, delays, replace(job, wait_cost=0)).tolist()


def _is_sensible(windows: WindowCosts) -> Flags:
    """Mask of the starts worth considering. Starting now is always included.

    A later start must be likely to save something in its pool, and must not lose on average.
    """
    # Where prices can jump, a wait that usually saves a little can still lose on average. This is Swanson's mean.
    mean_cost = 0.3 * windows.low + 0.4 * windows.cost + 0.3 * windows.high
    sensible = (_saving(windows.cost) >= LEAST_SAVING - ROUNDING) & ~(_saving(mean_cost) < 0)
    sensible[:, 0] = True
    return np.asarray(sensible)


def _saving(cost: Floats) -> Floats:
    """As a share of the cost of starting now in the same pool."""
    return np.asarray((cost[:, :1] - cost) / np.maximum(cost[:, :1], ROUNDING))


def cost_of_delay(job: Job, cost: float, seconds: float) -> float:
    """What it is worth to the user not to wait that long."""
    if job.wait_cost is not None:
        return job.wait_cost * seconds / DAY
    return max(SAVING_PER_DAY * cost * seconds / DAY, LEAST_SAVING_USD) if seconds > 0 else 0.0


def is_worth_waiting(job: Job, cost_now: float, cost_then: float, seconds: float) -> bool:
    """Whether the saving makes up for a wait of that long."""
    least = max(LEAST_SAVING * cost_now, cost_of_delay(job, cost_now, seconds))
    return cost_now - cost_then >= least - ROUNDING * cost_now


def _choose(cost: Floats, fits: Flags, delays: Ints, job: Job) -> Ints:
    """For each pool, the earliest start that gets most of what waiting can save beyond the cost of the delay."""
    cost_now = cost[:, :1]
    delay = (SAVING_PER_DAY * cost_now if job.wait_cost is None else job.wait_cost) * delays / DAY
    least = np.maximum(delay, LEAST_SAVING_USD if job.wait_cost is None else 0)
    # A pool that breaks the job's limits today has to wait, whatever that saves.
    allowed = fits & ((cost_now - cost >= least - ROUNDING * cost_now) | ~fits[:, :1])
    gain = np.maximum(cost_now - cost - delay, 0) / np.maximum(cost_now, ROUNDING)
    best_gain = np.where(allowed, gain, 0).max(axis=1, keepdims=True)
    return np.asarray((allowed & (gain >= MOST_OF_THE_SAVING * best_gain - ROUNDING)).argmax(axis=1))
