"""Plays jobs against capacity that comes and goes, each by its menus, in many futures at once.

Times are in hours. Arrays are by job and future, after the option where they have one.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from forecast.availability.futures import Array, Step
from forecast.availability.rule import Menu, Option, Situation, Try, Work, slack

_ROUNDING = 1e-4
_STEPS_BETWEEN_CHECKS = 4


class Player(NamedTuple):
    """A job's options, and what it does in each situation. It has no prices, so jobs that act alike are equal."""

    zones: int  # the first options are these zones, in the order of the steps. The others are on demand.
    regions: tuple[int, ...]  # of each option
    menus: tuple[Menu, ...]  # for each of `situations`
    start: Situation
    due: float = np.inf


class Played(NamedTuple):
    """What a job did in each future, until it finished or the steps ran out."""

    hours: Array  # that it paid for, by option first
    moves: Array  # of its data to another region
    interruptions: Array
    elapsed: Array
    work_left: Array


def situations(regions: Sequence[int], start: Situation) -> list[Situation]:
    """Running in each option, stopped in each region, and stopped where the job starts."""
    running = [Situation(option, region) for option, region in enumerate(regions)]
    stopped = [Situation(None, region) for region in range(max(regions) + 1)]
    return [*running, *stopped, start._replace(running=None)]


def player(
    options: Sequence[Option], menu_for: Callable[[Situation], Menu], start: Situation, due: float = np.inf
) -> Player:
    """For options that have the zones first."""
    regions = tuple(option.region for option in options)
    menus = tuple(map(menu_for, situations(regions, start)))
    if due == np.inf:  # the slack never runs out, so jobs that differ only in what they would do then are alike
        menus = tuple(Menu(tuple(map(Try, each.at(np.inf))), ()) for each in menus)
    return Player(sum(option.is_spot for option in options), regions, menus, start, due)


class _Tables:
    """The players' menus as arrays, by situation. The situations of all players are numbered in one sequence."""

    def __init__(self, players: Sequence[Player]) -> None:
        self.zones = max(each.zones for each in players)
        self.options = self.zones + max(len(each.regions) - each.zones for each in players)
        self.count = sum(len(each.menus) for each in players)
        # By option and column: its place in the menu, or 0 if it has none, and the slack at which it is tried.
        # A situation has two columns, of which the second is for its last resort.
        self.preference = np.zeros((self.options, 2 * self.count), np.int16)
        self.patience = np.zeros((self.options, 2 * self.count), np.float32)
        # By column and preference: the situation that a launch leads to. With preference 0, nothing is launched.
        self.by_preference = np.tile(np.arange(self.count)[:, None], (2, self.options + 1))
        # By situation: the option that is running and the data's region, or -1, and the situation after a loss.
        self.option, self.region, self.after_loss = np.full((3, self.count), -1)
        self.least_slack = np.zeros(self.count, np.float32)
        self.starts = np.zeros((len(players), 1), int)
        first = 0
        for number, each in enumerate(players):
            self._add(each, first)
            self.starts[number] = first + (len(each.menus) - 1 if each.start.running is None else each.start.running)
            first += len(each.menus)

    def row(self, each: Player, option: int) -> int:
        """An option's row in the arrays, where every player has as many zones as the one with the most."""
        return option if option < each.zones else option - each.zones + self.zones

    def _add(self, each: Player, first: int) -> None:
        for n, (situation, menu) in enumerate(
            zip(situations(each.regions, each.start), each.menus, strict=True), first
        ):
            self.after_loss[n], self.least_slack[n] = n, menu.least_slack
            if situation.region is not None:
                self.region[n] = situation.region
            if situation.running is not None:
                self.option[n] = self.row(each, situation.running)
                self.after_loss[n] = first + len(each.regions) + each.regions[situation.running]
            for column, tries in ((n, menu.usual), (n + self.count, menu.last_resort)):
                for preference, (option, patience) in enumerate(reversed(tries), 1):
                    self.preference[self.row(each, option), column] = preference
                    self.patience[self.row(each, option), column] = patience
                    self.by_preference[column, preference] = first + option


def play(
    players: Sequence[Player],
    steps: Iterable[Step],
    step_hours: float,
    work: Work,
    reserve: float,
    head_start: float = 0,
) -> list[Played]:
    """`reserve` is the rule's, for such steps. `head_start` makes up for a first start that is paid elsewhere."""
    tables, steps = _Tables(players), iter(steps)
    first = next(steps)
    shape = first.has_capacity.shape[1:]
    rows = np.arange(tables.options, dtype=np.int16)[:, None, None]
    due = np.array([[each.due] for each in players], np.float32)
    has_deadline = np.isfinite(due).any()
    usual_preference = tables.preference * np.isinf(tables.patience)
    option_of = tables.option.astype(np.int16)

    state = np.broadcast_to(tables.starts, shape)
    is_in = option_of[state] == rows
    can_launch = np.ones((tables.options, *shape), bool)
    left = (work.hours - head_start * (option_of[state] < 0)).astype(np.float32)
    unsaved, restarting, moves, interruptions, elapsed = np.zeros((5, *shape), np.float32)
    hours = np.zeros((tables.options, *shape), np.float32)

    for number, (has_capacity, kept) in enumerate(chain([first], steps)):
        is_unfinished = left > _ROUNDING
        if number % _STEPS_BETWEEN_CHECKS == 0 and not is_unfinished.any():
            break
        # First the losses, with any work that was not saved.
        is_lost = (is_in[: tables.zones] & ~kept).any(axis=0) & is_unfinished
        interruptions += is_lost
        if work.checkpoint:
            left += is_lost * (unsaved % work.checkpoint)
        before = np.where(is_lost, tables.after_loss[state], state)

        # Then the launches: each job takes the first option on its menu that has capacity.
        can_launch[: tables.zones] = has_capacity
        if has_deadline:
            spare = slack(due - number * step_hours, np.maximum(left, _ROUNDING), reserve)
            column = before + tables.count * (spare < tables.least_slack[before])
            wanted = tables.preference.take(column, axis=1) * (
                can_launch & (spare <= tables.patience.take(column, axis=1))
            )
        else:
            column = before
            wanted = usual_preference.take(column, axis=1) * can_launch
        state = tables.by_preference[column, wanted.max(axis=0) * is_unfinished]
        has_launched = state != before
        option = option_of[state]
        is_in = option == rows
        if work.transfer_usd:
            moves += (tables.region[before] >= 0) & (tables.region[state] != tables.region[before])

        # Last, the step passes. A restart is paid for, and does no work.
        restarting[has_launched] = work.restart
        is_paying = is_unfinished & (option >= 0)
        lost = np.minimum(restarting, step_hours) * is_paying
        progress = np.minimum(step_hours - lost, left) * is_paying
        paid = lost + progress
        restarting -= lost
        left -= progress
        if work.checkpoint:
            unsaved = unsaved * ~has_launched + progress
        hours += paid * is_in
        elapsed += np.where(is_paying, paid, is_unfinished * np.float32(step_hours))

    left *= left > _ROUNDING
    return [
        Played(
            hours[[tables.row(each, option) for option in range(len(each.regions))], n],
            moves[n],
            interruptions[n],
            elapsed[n],
            left[n],
        )
        for n, each in enumerate(players)
    ]
