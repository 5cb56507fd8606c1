"""Prepares some pools' prices for the models: long history to learn from, or recent history to forecast from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.prices.history.liveness import steps
from forecast.prices.history.series import Floats, Ints, Series, of_pools
from forecast.prices.model import bounds, jumps
from forecast.prices.model.cycles import forecast_profiles
from forecast.prices.model.examples import Examples, build_examples
from forecast.prices.model.panel import Panel
from storage.domain.frames import MARKET, Prices
from storage.domain.times import DAY_HOURS, WEEK_HOURS

LONG_HOURS = 13 * WEEK_HOURS
# The models' inputs look no further back. What a forecast needs of earlier weeks is in a `Memory`.
RECENT_HOURS = 4 * WEEK_HOURS


@dataclass(frozen=True)
class Memory:
    """What pools' long histories say, which changes too slowly to be worked out again at each new price."""

    pool_ids: Ints
    extremes: Floats  # a row per pool, and a column for each field of `Extremes`
    cyclic_pool_ids: Ints
    profiles: Floats  # for each of those, its cycles by hour of the week

    @classmethod
    def joined(cls, parts: list["Memory"]) -> "Memory":
        """One memory of all the pools of several."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def of(self, pools: pl.DataFrame) -> tuple[Floats, Floats]:
        """Those pools' extremes and profiles. A pool that is newer than this memory has no extremes and no cycle."""
        ids = pools["pool_id"].to_numpy()
        return _look_up(ids, self.pool_ids, self.extremes, np.nan), _look_up(
            ids, self.cyclic_pool_ids, self.profiles, 0
        )


NO_MEMORY = Memory(
    np.empty(0, np.int64), np.empty((0, len(bounds.Extremes._fields))), np.empty(0, np.int64), np.empty((0, WEEK_HOURS))
)


def _look_up(wanted: Ints, ids: Ints, rows: Floats, default: float) -> Floats:
    found = np.full((len(wanted), rows.shape[1]), default, float)
    _, places, sources = np.intersect1d(wanted, ids, assume_unique=True, return_indices=True)
    found[places] = rows[sources]
    return found


class Present(NamedTuple):
    """Each pool as it stands now."""

    now: Examples
    profiles: Floats
    last_day: Floats  # the log change, without cycles and jumps
    jump: Floats  # the log change that recent jumps add up to, or 0
    span: Floats  # from its lowest log price to its highest


def hourly_panel(prices: Prices, pools: pl.DataFrame, hours: int) -> Panel:
    """That many hours of the pools' prices, up to each one's `forecast_from`."""
    coverage = prices.coverage.join(pools, MARKET, "semi")
    series = Series(steps(pools, of_pools(prices.records, pools), coverage))
    return Panel(pools, series.hourly_logs(pools, hours))


def remember(panel: Panel, finds_cycles: bool = True) -> Memory:
    """What to keep of a panel of LONG_HOURS."""
    ids = panel.pools["pool_id"].to_numpy()
    profiles = forecast_profiles(panel) if finds_cycles else np.zeros((len(ids), WEEK_HOURS))
    extremes = np.hstack(bounds.extremes_so_far(panel, np.array([LONG_HOURS])))
    is_cyclic = profiles.any(axis=1)
    return Memory(ids, extremes, ids[is_cyclic], profiles[is_cyclic])


def _adjusted(panel: Panel, profiles: Floats, jumped: Ints, jumps_so_far: Floats) -> Panel:
    """The panel with each pool's cycles and jumps taken out of its prices."""
    cyclic = profiles.any(axis=1)
    if not (cyclic.any() or len(jumped)):
        return panel
    hours_of_week = (panel.last_hour[cyclic, None] + np.arange(1 - panel.logs.shape[1], 1)) % WEEK_HOURS
    logs = panel.logs.copy()
    logs[cyclic] -= np.take_along_axis(profiles[cyclic], hours_of_week, axis=1)
    # Earlier prices move to today's level. Rounding keeps a price that only jumped exactly flat.
    logs[jumped] = (logs[jumped] + jumps_so_far[:, -1:] - jumps_so_far).round(9)
    return Panel(panel.pools, logs)


def past_examples(panel: Panel, memory: Memory, at: Ints, smallest_jump: float) -> tuple[Examples, float]:
    """Each pool as it stood at those columns. Also gives the floor's share of on-demand at the last of them."""
    adjusted = _adjusted(panel, memory.of(panel.pools)[1], *jumps.find(panel, smallest_jump))
    extremes = bounds.extremes_so_far(panel, at)
    floor_shares = bounds.floor_shares(panel, extremes)
    limits = bounds.learn_bounds(panel, at, extremes, floor_shares)
    return build_examples(panel, adjusted, at, limits), float(floor_shares[-1])


def present(panel: Panel, memory: Memory, floor_share: float, smallest_jump: float) -> Present:
    """Each pool as it stands at the end of a panel of RECENT_HOURS."""
    at = np.array([RECENT_HOURS])
    earlier, profiles = memory.of(panel.pools)
    adjusted = _adjusted(panel, profiles, *jumps.find(panel, smallest_jump))
    extremes = bounds.extremes_so_far(panel, at).with_earlier(earlier)
    now = build_examples(panel, adjusted, at, bounds.learn_bounds(panel, at, extremes, np.array([floor_share])))
    jump = jumps.recent(panel, smallest_jump)
    last_day = adjusted.filled[:, -1] - adjusted.filled[:, -1 - DAY_HOURS]
    return Present(now, profiles, last_day, jump, (extremes.highest - extremes.lowest)[:, 0])
