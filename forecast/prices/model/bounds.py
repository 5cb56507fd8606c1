"""Floors and caps, learnt from where prices come to rest.

A price that stays exactly the same for two days is nearly always at a limit, and AWS has moved its limits before.
"""

from typing import NamedTuple

import numpy as np

from forecast.prices.history.series import Flags, Floats, Ints
from forecast.prices.model.output import SMALLEST_JUMP
from forecast.prices.model.panel import Panel
from storage.domain.instance_types import relative_size

_REST_HOURS = 48
_ROUNDING = 0.002
# Floor and cap lie far apart. A rest at the top of a narrow range is no cap, and one near on-demand is no floor.
_LEAST_SPAN = 0.4


class Bounds(NamedTuple):
    """Log prices, a row per pool and a column per time. Infinite where no limit is known."""

    floor: Floats
    cap: Floats
    lowest: Floats  # so far, in any zone of the pool's region
    highest: Floats


class Extremes(NamedTuple):
    """The furthest that each pool's log price has gone, with a column per time. NaN where there is none yet."""

    lowest: Floats
    lowest_rest: Floats
    highest: Floats
    highest_rest: Floats
    largest_move: Floats

    def with_earlier(self, earlier: Floats) -> "Extremes":
        """Takes in the extremes of an earlier time, which have a column for each field."""
        picks = (np.fmin, np.fmin, np.fmax, np.fmax, np.fmax)
        return Extremes(*(pick(self[n], earlier[:, n : n + 1]) for n, pick in enumerate(picks)))


def _is_resting(panel: Panel) -> Flags:
    since = np.maximum(panel.last_move, panel.known.argmax(axis=1).astype(np.int16)[:, None])
    return np.asarray(since <= np.arange(panel.logs.shape[1], dtype=np.int16) - _REST_HOURS)


def extremes_so_far(panel: Panel, at: Ints) -> Extremes:
    """Each pool's extremes up to the columns `at`."""
    is_resting = _is_resting(panel)
    lowest_rest, highest_rest = np.full((2, len(panel.logs), len(at)), np.nan)
    if (rows := is_resting.any(axis=1)).any():
        resting = np.where(is_resting[rows], panel.logs[rows], np.nan)
        lowest_rest[rows], highest_rest[rows] = _so_far(np.fmin, resting, at), _so_far(np.fmax, resting, at)
    lowest, highest = _so_far(np.fmin, panel.logs, at), _so_far(np.fmax, panel.logs, at)
    largest_move = np.fmax(_so_far(np.fmax, panel.moves, at), -_so_far(np.fmin, panel.moves, at))
    return Extremes(lowest, lowest_rest, highest, highest_rest, largest_move)


def _on_demand(panel: Panel) -> Floats:
    return np.asarray(np.log(panel.pools["on_demand_usd_per_hour"].to_numpy())[:, None])


def _so_far(reduce: np.ufunc, values: Floats, at: Ints) -> Floats:
    """`reduce` over all columns up to each of `at`, which is sorted."""
    if len(at) == 1:
        return np.asarray(reduce.reduce(values[:, : at[0] + 1], axis=1, keepdims=True))
    return np.asarray(reduce.accumulate(reduce.reduceat(values[:, : at[-1] + 1], [0, *at[:-1] + 1], axis=1), axis=1))


def floor_shares(panel: Panel, extremes: Extremes) -> Floats:
    """For each time, the log of the lowest share of on-demand at which any pool has rested. NaN for none."""
    shares = np.fmin.reduce(extremes.lowest_rest - _on_demand(panel), axis=0)
    return np.where(shares < -_LEAST_SPAN, shares, np.nan)


def learn_bounds(panel: Panel, at: Ints, extremes: Extremes, floor_share: Floats) -> Bounds:
    """Each pool's floor and cap as they were known at the columns `at`, from the extremes and share at each."""
    zones = panel.groups("instance_type", "region")
    on_demand = _on_demand(panel)
    lowest, lowest_rest = zones.over(np.fmin, extremes.lowest), zones.over(np.fmin, extremes.lowest_rest)
    highest, highest_rest = zones.over(np.fmax, extremes.highest), zones.over(np.fmax, extremes.highest_rest)

    # A price at which a pool rested is no floor if prices have since gone below it.
    own_floor = np.where((lowest_rest <= lowest + _ROUNDING) & ~(lowest > on_demand - _ROUNDING), lowest, -np.inf)
    shared_floor = np.where(on_demand + floor_share <= lowest + _ROUNDING, on_demand + floor_share, -np.inf)

    # A ramp that stops dead has met a cap. A price that jumps and stays has only been set anew.
    only_ramps = zones.over(np.fmax, extremes.largest_move) < SMALLEST_JUMP
    topped_out = (highest_rest >= highest - _ROUNDING) & (highest - lowest > _LEAST_SPAN) & only_ramps
    own_cap = np.where(topped_out, highest, np.inf)
    family_cap = _family_cap(panel, own_cap)
    own_cap = np.where(highest <= family_cap + _ROUNDING, np.minimum(own_cap, family_cap), own_cap)

    now = panel.filled[:, at]
    # On-demand is the cap, except where prices went far above it, as in the auction market.
    # A past price that is only a little above it means that on-demand has been cut since.
    on_demand_is_cap = (highest <= on_demand + 2 * _LEAST_SPAN) & (now <= on_demand + _ROUNDING)
    cap = np.where(on_demand_is_cap, on_demand, own_cap)
    return Bounds(np.minimum(np.maximum(own_floor, shared_floor), now), np.maximum(cap, now), lowest, highest)


def _family_cap(panel: Panel, caps: Floats) -> Floats:
    """Within a family, on-demand prices are in proportion to size, so one size's cap gives the others'."""
    size = np.log(np.array([relative_size(name) for name in panel.pools["instance_type"].to_list()], float))[:, None]
    per_unit = np.where(np.isfinite(caps), caps - size, np.nan)
    return np.asarray(panel.groups("family", "region").over(np.fmax, per_unit) + size)
