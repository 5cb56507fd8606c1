"""Plays a job against capacity that comes and goes, by the rule that all-in costs assume.

The rule is Uniform Progress (Wu et al., "Can't Be Late", NSDI 2024), extended to a region's zones:

1. On spot, stay until interrupted.
2. Otherwise, if the time left only just covers the work left and two restarts, run on demand to the end.
3. Otherwise, if on demand and not yet two restarts ahead of an even pace to the deadline, stay.
4. Otherwise take the cheapest zone that has spot.
5. If none has, run on demand when behind that pace or already on demand, and else wait.

With no deadline, a job only waits. Times here are in hours, and arrays are by region and future.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from forecast.model.spells import Array, Step

# A job's state is one of these, or else the number of its zone.
IDLE, ON_DEMAND = -2, -1
_ROUNDING = 1e-4
_STEPS_BETWEEN_CHECKS = 8


@dataclass(frozen=True)
class Work:
    """A job as the rule sees it."""

    hours: float
    restart: float  # paid without progress at each start
    checkpoint: float = 0  # the work between saves; 0 if it is saved at the warning
    due: Array | None = None  # by region
    head_start: float = 0  # counted as done, to make up for a first start that is paid for elsewhere
    spare_restarts: float = 1  # kept in hand before the deadline, besides the one that going on demand takes
    running_in: Array | None = None  # by region: the zone that it is in already, or IDLE


@dataclass(frozen=True)
class Played:
    """What one node of the job did in each future, until it finished or the steps ran out."""

    spot_hours: Array  # paid, by zone first
    on_demand_hours: Array
    interruptions: Array
    elapsed: Array
    work_left: Array


def play(steps: Iterable[Step], step_hours: float, work: Work) -> Played:
    """Runs the job in every region and future at once."""
    steps = iter(steps)
    first = next(steps)
    zone_count, *shape = first.has_capacity.shape
    zones = np.arange(zone_count, dtype=np.int8)[:, None, None]
    preference = zone_count - zones

    state = np.full(shape, IDLE if work.running_in is None else work.running_in, np.int8)
    is_in_zone = state == zones
    is_last_resort = np.zeros(shape, bool)
    done = np.full(shape, work.head_start, np.float32)
    since_start, restarting, on_demand_hours, interruptions, elapsed = np.zeros((5, *shape), np.float32)
    spot_hours = np.zeros(first.has_capacity.shape, np.float32)

    for number, (has_capacity, kept) in enumerate(chain([first], steps)):
        is_unfinished = done < work.hours - _ROUNDING
        if number % _STEPS_BETWEEN_CHECKS == 0 and not is_unfinished.any():
            break
        holds = (is_in_zone & kept).any(axis=0)
        is_interrupted = (state >= 0) & ~holds & is_unfinished
        interruptions += is_interrupted
        if work.checkpoint:
            done -= is_interrupted * (since_start % work.checkpoint)
            since_start *= holds

        best = (has_capacity * preference).max(axis=0)
        was_on_demand = state == ON_DEMAND
        goes_on_demand = np.zeros(shape, bool)
        if work.due is not None:
            hour, pace = number * step_hours, work.hours / work.due
            # A job that finds no spot can't decide again until the next step.
            reserve = (1 + work.spare_restarts) * work.restart + (best == 0) * np.float32(step_hours)
            is_last_resort |= ~holds & (done < work.hours + reserve + hour - work.due)
            is_catching_up = was_on_demand & (done < (hour + 2 * work.restart) * pace)
            must_not_wait = (best == 0) & (was_on_demand | (done < hour * pace))
            goes_on_demand = ~holds & (is_last_resort | is_catching_up | must_not_wait)
        choice = np.where(best > 0, zone_count - best, np.int8(IDLE))
        choice[goes_on_demand] = ON_DEMAND
        state = np.where(holds, state, choice)
        is_in_zone = state == zones

        restarting[~(holds | (was_on_demand & goes_on_demand))] = work.restart
        is_paying = is_unfinished & (state != IDLE)
        lost = np.minimum(restarting, step_hours) * is_paying
        progress = np.minimum(step_hours - lost, work.hours - done) * is_paying
        paid = lost + progress
        restarting -= lost
        done += progress
        since_start += progress
        spot_hours += paid * is_in_zone
        on_demand_hours += paid * goes_on_demand
        elapsed += np.where(is_paying, paid, is_unfinished * np.float32(step_hours))

    work_left = np.where(done < work.hours - _ROUNDING, work.hours - done, 0)
    return Played(spot_hours, on_demand_hours, interruptions, elapsed, work_left)


def paid_hours_per_hour(hours_between_losses: float, restart: float, checkpoint: float) -> float:
    """What an hour of work takes on average where losses come at random, with restarts and redone work (Daly, 2006)."""
    most = 15  # beyond this a job never finishes anyway, and the figure would overflow
    for_restarts = np.exp(min(restart / hours_between_losses, most))
    if not checkpoint:
        return float(for_restarts)
    losses_per_checkpoint = min(checkpoint / hours_between_losses, most)
    return float(for_restarts * np.expm1(losses_per_checkpoint) / losses_per_checkpoint)
