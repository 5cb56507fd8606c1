"""Plays a job through many futures of capacity, and gives the hours that it pays for and waits in each."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from forecast.availability.futures import Array, Sites, draw
from forecast.availability.play import Played, Player, play
from forecast.availability.rule import Work, paid_hours_per_hour

FUTURES = 400
_LONGEST_STEP_HOURS = 0.25
_SHORTEST_STEP_HOURS = 1 / 60
# A short job still gets the fewest of these steps. One that would take over the most is played in miniature.
_FEWEST_STEPS_OF_WORK, _MOST_STEPS_OF_WORK = 32, 192
# What is not done by then is worked out by formula.
_STEPS_PER_STEP_OF_WORK, _MOST_STEPS = 3, 320
_FEWEST_CHECKPOINTS = 6
_ZONES_AT_ONCE = 100


class Launch(NamedTuple):
    """A job, as far as its future goes. Equal launches have equal outcomes, so each is played once."""

    sites: Sites
    player: Player


class Outcome(NamedTuple):
    """In each future."""

    hours: Array  # paid for each node, by option first
    moves: Array  # of the data to another region
    interruptions: Array
    elapsed_hours: Array


class _Scale(NamedTuple):
    """How a job is played: a long one in miniature, with capacity that changes that much faster."""

    work: Work
    step: float
    speed_up: float
    head_start: float


class Simulator:
    """Plays one job, and remembers the outcomes, since most regions of a wide query look alike."""

    def __init__(self, work: Work, first_start_is_paid: bool, lifetime: float) -> None:
        """Steps are kept short beside `lifetime`."""
        self._scale = _scale(work, first_start_is_paid, lifetime)
        self._outcomes: dict[Launch, Outcome] = {}

    def outcomes(self, launches: Iterable[Launch]) -> Mapping[Launch, Outcome]:
        """They include those launches'. A launch's outcome is always the same."""
        # Many at once take little longer than one, if they are of one size.
        missing = [launch for launch in dict.fromkeys(launches) if launch not in self._outcomes]
        missing.sort(key=lambda launch: -launch.player.zones)
        while missing:
            count = max(1, _ZONES_AT_ONCE // missing[0].player.zones)
            batch, missing = missing[:count], missing[count:]
            self._outcomes.update(zip(batch, _simulate_batch(batch, self._scale), strict=True))
        return self._outcomes


def _scale(work: Work, first_start_is_paid: bool, lifetime: float) -> _Scale:
    checkpoint = min(work.checkpoint, work.hours)
    step = min(_LONGEST_STEP_HOURS, work.hours / _FEWEST_STEPS_OF_WORK, max(lifetime / 8, _SHORTEST_STEP_HOURS))
    if checkpoint:  # a step must be short beside the time between checkpoints, where much work can be lost
        step = min(step, max(checkpoint / 16, _LONGEST_STEP_HOURS / 2))
    played = min(work.hours, max(_MOST_STEPS_OF_WORK * step, _FEWEST_CHECKPOINTS * checkpoint, 20 * work.restart))
    speed_up = work.hours / played
    # The first start happens once, however many times the miniature is counted.
    head_start = work.restart if first_start_is_paid else work.restart * (1 - 1 / speed_up)
    step = max(step, played / _MOST_STEPS_OF_WORK)
    return _Scale(work._replace(hours=played, checkpoint=checkpoint), step, speed_up, head_start)


def _simulate_batch(launches: Sequence[Launch], scale: _Scale) -> list[Outcome]:
    work, step, speed_up, head_start = scale
    most_steps = min(round(_STEPS_PER_STEP_OF_WORK * (work.hours + work.restart) / step), _MOST_STEPS)
    steps = islice(draw([launch.sites for launch in launches], FUTURES, step, speed_up), most_steps)
    players = [launch.player._replace(due=launch.player.due / speed_up) for launch in launches]
    reserve = work.reserve / speed_up
    played = play(players, steps, step, work, reserve, head_start)
    return [_finished(each, launch, scale) for each, launch in zip(played, launches, strict=True)]


def _finished(played: Played, launch: Launch, scale: _Scale) -> Outcome:
    """One launch's outcome at full size. Work that the steps didn't reach is done in its most available zone."""
    (work, _, speed_up, _), zones, stopped = scale, launch.sites.zones, launch.player.menus[-1]
    best = max((option for option, _ in stopped.usual if option < len(zones)), key=lambda n: zones[n].share, default=0)
    lifetime = zones[best].hours_between_losses
    paid_per_hour = paid_hours_per_hour(lifetime, work.restart, work.checkpoint)
    hours, elapsed = played.hours.astype(float), played.elapsed.astype(float)
    # The rest goes at a pace between that of this future so far and the zone's usual one.
    hours_per_hour = paid_per_hour / ((hours.sum(axis=0) / elapsed + zones[best].share) / 2)

    on_spot, due = played.work_left, launch.player.due / speed_up
    on_demand = next((option for option, _ in stopped.last_resort if option >= len(zones)), None)
    if on_demand is not None:  # as much of it as the spare time allows
        spare = np.maximum(due - elapsed - played.work_left, 0)
        on_spot = np.minimum(on_spot, spare / np.maximum(hours_per_hour - 1, 1e-6))
        hours[on_demand] += played.work_left - on_spot
    hours[best] += on_spot * paid_per_hour
    elapsed += on_spot * hours_per_hour + played.work_left - on_spot
    if on_demand is not None:  # a miniature's smaller reserve must not make it look late
        elapsed = np.minimum(elapsed, max(due, work.hours + work.restart / speed_up))
    interruptions = played.interruptions + on_spot * paid_per_hour / lifetime
    # The first move is often to the region in which the job then stays.
    moves = np.minimum(played.moves, 1) + np.maximum(played.moves - 1, 0) * speed_up
    return Outcome(hours * speed_up, moves, interruptions * speed_up, elapsed * speed_up)
