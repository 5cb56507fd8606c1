"""Reads the stored forecasts: from knots to a price at any time."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forecast.prices.history.series import Floats, Ints
from forecast.prices.model.output import KNOTS, REACH
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.frames import LOWEST_PRICE, POOL_FIELDS
from storage.domain.times import HOUR, WEEK, WEEK_HOURS

_JUMPS_NAMED = 3


class Band(NamedTuple):
    """The 10th, 50th and 90th percentiles. The outer two are NaN where history can't tell."""

    low: Floats
    median: Floats
    high: Floats


def prices_at(pools: pl.DataFrame, times: Ints) -> Band:
    """The forecast prices, with a row per pool and a column per time."""
    origin = pools["forecast_from"].to_numpy()[:, None]
    # Pools that were collected together share an origin, so each time's place among the knots is found once for all.
    origins = pools["forecast_from"].unique().sort().to_numpy()
    origin_of_pool = np.searchsorted(origins, origin.ravel())
    position = np.interp((times - origins[:, None]) / HOUR, KNOTS, np.arange(len(KNOTS)))
    knot_before = np.minimum(position.astype(np.int64), len(KNOTS) - 2)
    share_of_gap = (position - knot_before)[origin_of_pool]
    cells = knot_before[origin_of_pool] + len(KNOTS) * np.arange(pools.height)[:, None]
    current, floor, cap = (pools[name].to_numpy()[:, None] for name in ("usd_per_hour", "floor", "cap"))
    floor = np.maximum(floor, LOWEST_PRICE)  # a lower price would be rounded to nothing
    season = _season_at(pools["season"], times) - _season_at(pools["season"], origin)
    floor_holds = (times <= origins[:, None] + REACH)[origin_of_pool]

    def path(column: str) -> Floats:
        knots = pools[column].to_numpy()
        values: Floats = np.diff(knots, append=0).take(cells)
        # In place, since ranking all of AWS comes to 30 million of them.
        values *= share_of_gap
        values += knots.take(cells)
        values += season
        np.exp(values, out=values)
        values *= current
        # Past the forecast's reach the floor may have moved, so the band goes below it.
        np.maximum(values, floor, out=values, where=floor_holds if column == "low" else True)
        np.minimum(values, cap, out=values)
        return values.round(6, out=values)

    return Band(*map(path, Band._fields))


def _season_at(profiles: pl.Series, times: Ints) -> Floats:
    """Weekly profiles at `times`, which are the same for all pools or a row for each. 0 for no profile."""
    times = np.broadcast_to(times, (profiles.len(), times.shape[-1]))
    values = np.zeros(times.shape)
    rows = profiles.is_not_null().to_numpy()
    if rows.any():
        weeks = profiles.drop_nulls().list.to_array(WEEK_HOURS).to_numpy()
        values[rows] = np.take_along_axis(weeks, times[rows] % WEEK // HOUR, axis=1)
    return values


def whole_hours(after: int, until: int) -> Ints:
    """The times on the hour that come after `after`, up to and including `until`."""
    return np.arange(after - after % HOUR + HOUR, until + 1, HOUR)


def predict(pools: pl.DataFrame, now: int, horizon: int) -> pl.DataFrame:
    """A row for each pool and whole hour up to the horizon, with its forecast and range."""
    times = whole_hours(now, now + horizon)
    band = prices_at(pools, times)
    return pools.select(POOL_FIELDS)[np.repeat(np.arange(pools.height), len(times))].with_columns(
        time=np.tile(times, pools.height),
        usd_per_hour=band.median.ravel(),
        low_usd_per_hour=pl.Series(band.low.ravel(), nan_to_null=True),
        high_usd_per_hour=pl.Series(band.high.ravel(), nan_to_null=True),
    )


def caveats(pools: pl.DataFrame, now: int, until: int) -> list[Notice]:
    """The warnings that go with these pools' forecasts up to `until`."""
    notices = []
    thin = pools.filter("thin")
    if not thin.is_empty():
        message = (
            f"{thin.height} of {pools.height} pools ({some_of(thin['instance_type'], 3)}) have too few past "
            f"moves to learn from, so their forecast is the last price."
        )
        if np.isnan(thin["high"].to_numpy()).any():
            message += " Some have too little for a range."
        notices.append(Notice(Code.THIN_HISTORY, message))
    notices += jump_warnings(pools)
    if until - now > REACH:
        message = "Forecasts reach 14 days. Beyond that the price is held flat, and only its range goes on widening."
        notices.append(Notice(Code.BEYOND_HORIZON, message))
    return notices


def jump_warnings(pools: pl.DataFrame) -> list[Notice]:
    """One warning for those of the pools whose price has just jumped, if any has. It names the first few."""
    jumped = pools.drop_nulls("jump_ratio").unique("pool_id", keep="first", maintain_order=True)
    if jumped.is_empty():
        return []
    moves = " and ".join(map(_describe_jump, jumped.head(_JUMPS_NAMED).iter_rows(named=True)))
    unnamed = jumped.height - _JUMPS_NAMED
    others = f", and {plural(unnamed, 'other pool')} jumped too" if unnamed > 0 else ""
    message = (
        f"{moves} at a stroke in the last three days{others}. That is unlike this market's other moves, so check the "
        "price before you rely on it."
    )
    if jumped["is_unconfirmed"].any():
        message += " A fall that only one record shows is costed at the old price, until a later record bears it out."
    elif not np.isnan(jumped["high"].to_numpy()).any():
        message += " The range reaches back to the old one."
    return [Notice(Code.IMPLAUSIBLE_PRICE, message)]


def _describe_jump(pool: dict[str, Any]) -> str:
    place = pool["availability_zone"] or pool["availability_zone_id"] or pool["region"]
    direction = "rose" if pool["jump_ratio"] > 0 else "fell"
    return f"{pool['instance_type']} in {place} {direction} {abs(pool['jump_ratio']):.0%}"
