"""What the model sees of a pool at one time. Nothing here reads a later column."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forecast.prices.history.groups import Groups
from forecast.prices.history.series import Flags, Floats, Ints
from forecast.prices.history.windows import trailing_extreme
from forecast.prices.model.bounds import Bounds
from forecast.prices.model.panel import Panel
from storage.domain.times import DAY_HOURS, WEEK_HOURS

# Keeps the pace of a flat pool above 0.
_LEAST_PACE = 0.002
_USUAL_PACE = 0.01
_FAR = 2.0  # a log distance that stands for "no limit in sight"


class Inputs(NamedTuple):
    """The model's inputs, with a row per pool and a column per time."""

    values: NDArray[np.float32]  # and a layer per input
    terms: NDArray[np.float32]  # the same for a linear model, which takes fewer and can't combine them; the first is 1
    pace: Floats  # how far its log price travels in a day; most inputs, and the forecast, are in this unit
    moving: Flags  # it changed in the last two days
    usable: Flags  # it has a price now, and a week of them in the last two


class _Past:
    """Looks back from the columns `at`. Each method gives a row per pool and a column per time."""

    def __init__(self, panel: Panel, at: Ints) -> None:
        self.panel, self.at = panel, at
        self.now = panel.filled[:, at]
        # The columns of the last 13 changes, latest first.
        self.changed = [panel.last_move[:, at].astype(np.int64)]
        for _ in range(12):
            self.changed.append(self._take(panel.last_move, np.maximum(self.changed[-1] - 1, 0)).astype(np.int64))
        self.age = np.minimum(at - self.changed[0], 4 * WEEK_HOURS)

    @staticmethod
    def _take(values: NDArray[Any], columns: Ints) -> NDArray[Any]:
        return np.take_along_axis(values, columns, axis=1)

    def last_hours(self, hours: int) -> slice:
        """The columns needed to look back that far from any of `at`."""
        return slice(max(0, int(self.at[0]) - hours), None)

    def total(self, values: NDArray[Any], *spans: int) -> list[Floats]:
        """The sums over the last few hours, for each span. `values` are the last columns, as many as that needs."""
        at = self.at - (self.panel.logs.shape[1] - values.shape[1])
        if len(at) == 1:
            recent = (values[:, max(at[0] - hours, 0) + 1 : at[0] + 1] for hours in spans)
            return [columns.sum(axis=1, dtype=float, keepdims=True) for columns in recent]
        running = np.cumsum(values, axis=1)
        return [np.asarray(running[:, at] - running[:, np.maximum(at - hours, 0)], float) for hours in spans]

    def change(self, hours: int) -> Floats:
        """The log change over that many hours."""
        return self.now - self.panel.filled[:, np.maximum(self.at - hours, 0)]

    def step(self, back: int) -> Floats:
        """The size of one of the last changes, or 0 if it is long past. 0 is the latest."""
        recent = self.at - self.changed[back] < DAY_HOURS * (back + 1)
        return np.where(recent, self._take(self.panel.moves, self.changed[back]), 0.0)

    def slope(self, steps: int) -> Floats:
        """The change per day over the last few steps. Unlike `change`, it doesn't jump with their timing."""
        rise = self.now - self._take(self.panel.filled, self.changed[steps])
        hours = np.clip(self.changed[0] - self.changed[steps], 3 * steps, 12 * steps)
        return np.where(self.age < DAY_HOURS, DAY_HOURS * rise / hours, 0.0)

    def extreme(self, pick: np.ufunc, values: Floats, hours: int) -> Floats:
        """The highest or lowest of `values` over that many hours."""
        first = max(0, int(self.at[0]) - hours)
        if len(self.at) == 1:
            return np.asarray(pick.reduce(values[:, first : self.at[0] + 1], axis=1, keepdims=True))
        return trailing_extreme(pick, values[:, first:], hours)[:, self.at - first]


def _mean_of_others(values: Floats, present: Flags, groups: Groups) -> Floats:
    """For each pool, the mean over the rest of its group, or 0 if it is alone."""
    own = np.where(present, values, 0)
    others = groups.over(np.add, present.astype(float)) - present
    return np.where(others > 0, (groups.over(np.add, own) - own) / np.maximum(others, 1), 0)


def _in_paces(values: Floats, pace: Floats) -> Floats:
    """Cut off, since a straight line would follow an odd value too far."""
    return np.asarray(np.clip(values / pace, -4, 4))


def _as_layers(columns: Iterable[NDArray[Any]]) -> NDArray[np.float32]:
    layers = np.stack([column.astype(np.float32, copy=False) for column in columns])
    return np.ascontiguousarray(np.nan_to_num(layers, copy=False).transpose(1, 2, 0))


def build_inputs(panel: Panel, at: Ints, bounds: Bounds, prices: Floats) -> Inputs:
    """The inputs at the columns `at`.

    `panel` has its seasons taken out. `prices` are the log prices at `at` with them, which `bounds` apply to.
    """
    past = _Past(panel, at)
    logs, moves = panel.filled, panel.moves
    now, present = past.now, panel.known[:, at]

    # How far the price has travelled per day, up or down.
    spans = (DAY_HOURS, 3 * DAY_HOURS, WEEK_HOURS, 2 * WEEK_HOURS, 4 * WEEK_HOURS)
    distances = past.total(np.abs(moves[:, past.last_hours(4 * WEEK_HOURS)]), *spans)
    travel = {hours: distance * DAY_HOURS / hours for hours, distance in zip(spans, distances, strict=True)}
    pace = (travel[DAY_HOURS] + travel[WEEK_HOURS]) / 2 + _LEAST_PACE
    # How much each step differs from the one before. A ramp that AWS is driving is smooth, and goes on.
    week = past.last_hours(WEEK_HOURS + 1)
    previous_step = np.pad(np.take_along_axis(moves, panel.last_move[:, week], axis=1), ((0, 0), (1, 0)))[:, :-1]
    step_differences = past.total(
        np.where(moves[:, week] != 0, np.abs(moves[:, week] - previous_step), 0), 36, WEEK_HOURS
    )
    roughness = [step_differences[0] * DAY_HOURS / 36, step_differences[1] * DAY_HOURS / WEEK_HOURS]

    # Where it has been heading, and how much room it has.
    change = {
        hours: past.change(hours)
        for hours in (12, DAY_HOURS, 2 * DAY_HOURS, 3 * DAY_HOURS, 4 * DAY_HOURS, WEEK_HOURS, 2 * WEEK_HOURS)
    }
    steps = [past.step(back) for back in range(4)]
    slope = past.slope(2)
    totals = past.total(logs[:, past.last_hours(4 * WEEK_HOURS)], WEEK_HOURS, 4 * WEEK_HOURS)
    above_mean = [
        now - total / np.minimum(at, hours) for total, hours in zip(totals, (WEEK_HOURS, 4 * WEEK_HOURS), strict=True)
    ]
    to_extremes = [
        now - past.extreme(pick, logs, hours)
        for pick in (np.minimum, np.maximum)
        for hours in (WEEK_HOURS, 4 * WEEK_HOURS)
    ]
    room = [np.minimum(prices - bounds.floor, _FAR), np.minimum(bounds.cap - prices, _FAR), prices - bounds.lowest]

    rises = np.zeros(logs.shape)
    lately = past.last_hours(4 * WEEK_HOURS).start
    np.subtract(logs[:, lately + DAY_HOURS :], logs[:, lately:-DAY_HOURS], out=rises[:, lately + DAY_HOURS :])
    fastest_rise = past.extreme(np.maximum, rises, 4 * WEEK_HOURS - DAY_HOURS)

    # Sizes of one family share hardware within a zone, and zones share demand.
    zones, sizes = panel.groups("instance_type", "region"), panel.groups("family", "region", "zone")
    relatives = (zones, sizes, panel.groups("family", "region"))
    their_slopes = [_mean_of_others(slope, present, group) for group in relatives]
    their_changes = [
        _mean_of_others(values, present, group)
        for group in relatives
        for values in (change[2 * DAY_HOURS], change[WEEK_HOURS], travel[DAY_HOURS])
    ]
    other_zones = _mean_of_others(now, present, zones)
    gaps = [np.where(other_zones != 0, other_zones - now, 0), _mean_of_others(room[2], present, sizes) - room[2]]

    slopes = [slope, *(past.slope(count) for count in (1, 3, 4, 8, 12))]
    # These are divided by the pool's pace, so that calm and wild pools teach each other.
    relative = [*slopes, *steps, *change.values(), *travel.values(), *roughness, *above_mean, *to_extremes, *room]
    relative += [bounds.highest - prices, *their_slopes, *their_changes, *gaps]
    # AWS limits the size of a step, so plain sizes matter too.
    plain = [slope, *steps[:3], change[DAY_HOURS], change[4 * DAY_HOURS], *their_slopes[:2]]
    time_of_day = 2 * np.pi * (panel.hours(at) % DAY_HOURS) / DAY_HOURS
    # One at a time, so that only one is ever held in double precision.
    columns = chain(
        (np.arcsinh(values / pace, dtype=np.float32) for values in relative),
        (np.arcsinh(100 * values, dtype=np.float32) for values in plain),
        (
            np.log(values + _LEAST_PACE / 2)
            for values in (pace, travel[DAY_HOURS], travel[4 * WEEK_HOURS], roughness[1])
        ),
        [np.log(np.maximum(fastest_rise, 0) + _LEAST_PACE / 2)],
        (
            change[hours] / (travel[hours] * hours / DAY_HOURS + 1e-4)
            for hours in (DAY_HOURS, 3 * DAY_HOURS, WEEK_HOURS)
        ),
        (np.sqrt(np.abs(values)) for values in room),
        [np.log1p(past.age)],
        (np.log1p(np.minimum(past.changed[n] - past.changed[n + 1], 4 * DAY_HOURS)) for n in (0, 1)),
        past.total(moves[:, week] != 0, 3 * DAY_HOURS),
        (wave(time_of_day) for wave in (np.sin, np.cos)),
    )
    usable = present & (past.total(panel.known[:, past.last_hours(2 * WEEK_HOURS)], 2 * WEEK_HOURS)[0] >= WEEK_HOURS)

    # A ramp goes on the further, the smoother, straighter and quicker it has been.
    heading, smoothness = _in_paces(slope, pace), np.exp(-roughness[0] / pace)
    straightness = np.abs(change[3 * DAY_HOURS]) / (3 * travel[3 * DAY_HOURS] + 1e-4)
    quickness = np.log(pace / _USUAL_PACE)
    momentum = [slope, slopes[1], slopes[4], change[DAY_HOURS], change[WEEK_HOURS], *their_slopes[:2]]
    terms = chain(
        [np.ones(pace.shape), smoothness, quickness, np.abs(heading)],
        (heading * values for values in (smoothness, straightness, quickness)),
        (_in_paces(values, pace) for values in momentum),
        (np.arcsinh(values / pace) for values in (*steps[:2], *above_mean, gaps[0], travel[WEEK_HOURS])),
        (wave(time_of_day) for wave in (np.sin, np.cos)),
    )
    return Inputs(_as_layers(columns), _as_layers(terms), pace, past.age < 2 * DAY_HOURS, usable)
