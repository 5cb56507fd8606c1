"""Plays a job through many futures of each region, and gives the hours that it pays for and waits in each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, tee

import numpy as np

from forecast.advice.job import Job
from forecast.advice.policy import IDLE, Played, Work, paid_hours_per_hour, play
from forecast.model.spells import Array, Futures, Region
from storage.domain.times import HOUR

FUTURES = 512
_LONGEST_STEP_HOURS = 0.25
_SHORTEST_STEP_HOURS = 1 / 60
# A short job still gets the fewest of these steps. One that would take over the most is played in miniature.
_FEWEST_STEPS_OF_WORK, _MOST_STEPS_OF_WORK = 48, 192
# What is not done by then is worked out by formula.
_MOST_STEPS = 320
_FEWEST_CHECKPOINTS = 6
_REGIONS_AT_ONCE = 24


@dataclass(frozen=True)
class Launch:
    """A job's start in one region. Equal launches have equal outcomes, so each is played once."""

    region: Region
    hours_between_losses: tuple[float, ...]  # by zone
    due_hours: float | None = None
    can_use_on_demand: bool = False
    running_in: int = IDLE


@dataclass(frozen=True)
class Outcome:
    """For one node, in each future."""

    spot_hours: Array  # by zone first
    on_demand_hours: Array
    interruptions: Array
    elapsed_hours: Array
    spot_finish_probability: float | None
    on_spot_alone: "Outcome | None" = None  # where this one may run on demand: that of a job which only waits


def simulate(launches: Sequence[Launch], job: Job) -> dict[Launch, Outcome]:
    """The outcome of each launch. The same launch and job always give the same."""
    distinct = list(dict.fromkeys(launches))
    outcomes: dict[Launch, Outcome] = {}
    for first in range(0, len(distinct), _REGIONS_AT_ONCE):
        batch = distinct[first : first + _REGIONS_AT_ONCE]
        outcomes.update(zip(batch, _simulate_batch(batch, job), strict=True))
    return outcomes


def _miniature(job: Job) -> tuple[Work, float, float]:
    """The work to play, its step, and how many times as long the real job is."""
    hours = job.duration / HOUR
    restart, checkpoint = job.risk.restart_time / HOUR, min(job.risk.checkpoint_every / HOUR, hours)
    step = min(_LONGEST_STEP_HOURS, hours / _FEWEST_STEPS_OF_WORK)
    if job.risk.assumed:  # a step must be short beside the time between losses
        step = min(step, max(job.risk.assumed.interrupt_every / HOUR / 8, _SHORTEST_STEP_HOURS))
    if checkpoint:  # and beside the time between checkpoints, where much work can be lost
        step = min(step, max(checkpoint / 16, _LONGEST_STEP_HOURS / 2))
    played = min(hours, max(_MOST_STEPS_OF_WORK * step, _FEWEST_CHECKPOINTS * checkpoint, 20 * restart))
    speed_up = hours / played
    # The first start happens once, however many times the miniature is counted.
    head_start = restart if job.first_start_is_paid else restart * (1 - 1 / speed_up)
    work = Work(played, restart, checkpoint, head_start=head_start, spare_restarts=1 / speed_up)
    return work, max(step, played / _MOST_STEPS_OF_WORK), speed_up


def _simulate_batch(launches: Sequence[Launch], job: Job) -> Iterator[Outcome]:
    work, step, speed_up = _miniature(job)
    running_in = np.array([[launch.running_in] for launch in launches])
    if (running_in != IDLE).any():
        work = replace(work, running_in=running_in, head_start=0)
    futures = Futures([launch.region for launch in launches], FUTURES)
    shares = futures.usual_shares()
    for_waiting, for_the_rule = tee(islice(futures.steps(step, speed_up), _MOST_STEPS))

    waiting = by_the_rule = play(for_waiting, step, work)
    if any(launch.due_hours and launch.can_use_on_demand for launch in launches):
        due = np.array([[(launch.due_hours or 1) / speed_up] for launch in launches], np.float32)
        by_the_rule = play(for_the_rule, step, replace(work, due=due))

    for number, launch in enumerate(launches):
        outcome = _finished(waiting, number, launch, work, shares, speed_up)
        if launch.due_hours is not None:
            probability = float(np.mean(outcome.elapsed_hours <= launch.due_hours))
            if launch.can_use_on_demand:
                outcome = replace(_finished(by_the_rule, number, launch, work, shares, speed_up), on_spot_alone=outcome)
            outcome = replace(outcome, spot_finish_probability=probability)
        yield outcome


def _finished(played: Played, number: int, launch: Launch, work: Work, shares: Array, speed_up: float) -> Outcome:
    """One launch's outcome at full size. Work that the steps didn't reach is done in the most available zone."""
    zone_count = len(launch.region.zones)
    shares = shares[:zone_count, number]
    zone = int(shares.mean(axis=1).argmax())
    lifetime = launch.hours_between_losses[zone]
    still_to_pay = played.work_left[number] * paid_hours_per_hour(lifetime, work.restart, work.checkpoint)
    spot_hours = played.spot_hours[:zone_count, number].astype(float)
    spot_hours[zone] += still_to_pay
    return Outcome(
        spot_hours * speed_up,
        played.on_demand_hours[number].astype(float) * speed_up,
        (played.interruptions[number] + still_to_pay / lifetime) * speed_up,
        (played.elapsed[number] + still_to_pay / shares.max(axis=0).clip(1e-6)) * speed_up,
        spot_finish_probability=None,
    )
