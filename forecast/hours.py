"""Cheap hours and weekdays, for each instance type in each region."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from forecast import capacity_hours
from forecast.model import seasons
from forecast.series import Floats, Series
from storage.frames import MARKET, POOL_FIELDS
from storage.places import PLACES
from storage.times import DAY, HOUR, WEEK, WEEKDAYS

HISTORY_NEEDED = 13 * WEEK
FEWEST_WEEKS = seasons.FEWEST_WEEKS
# 1970 began on a Thursday.
_HOURS_FROM_MONDAY = 3 * 24

_FOUND: dict[str, Any] = {
    "cheapest_hour_utc": pl.Int64,
    "cheapest_hour_local": pl.Int64,
    "time_zone": pl.String,
    "swing_ratio": pl.Float64,
    "reliable": pl.Boolean,
    "cheapest_weekday_utc": pl.String,
    "weekly_swing_ratio": pl.Float64,
    "weekly_reliable": pl.Boolean,
}
HOUR_FIELDS = [*POOL_FIELDS, *_FOUND, *capacity_hours.FOUND]
# By UTC hour and by weekday from Monday, as the share above the cheapest.
_PROFILES: dict[str, Any] = {"daily": pl.List(pl.Float64), "weekly": pl.List(pl.Float64), "weeks": pl.Float64}


def profiles(pools: pl.DataFrame, series: Series, scores: pl.DataFrame, now: int) -> pl.DataFrame:
    """Zones are averaged in log price, so frequent peaks count: a job pays for them."""
    # Mid-hour prices stand for their hours.
    times = (now - HOUR // 2 - 1) // HOUR * HOUR + HOUR // 2 - HOUR * np.arange(HISTORY_NEEDED // HOUR)[::-1]
    markets = pools.partition_by(MARKET)
    found = [_describe(np.log(series.prices(zones, times)), int(times[-1]), zones["region"][0]) for zones in markets]
    names = pl.concat(zones.select(MARKET).head(1) for zones in markets)
    no_zone = pl.lit(None, pl.String)
    names = names.with_columns(availability_zone=no_zone, availability_zone_id=no_zone)
    cycles = names.hstack(pl.DataFrame(found, _FOUND | _PROFILES))
    return cycles.join(capacity_hours.best_hours(pools, scores), MARKET, "left", maintain_order="left")


def _mean_over_zones(residual: Floats) -> Floats:
    counts = np.isfinite(residual).sum(axis=0, keepdims=True)
    return np.where(counts > 0, np.nansum(residual, axis=0, keepdims=True) / np.maximum(counts, 1), np.nan)


def _describe(logs: Floats, last: int, region: str) -> dict[str, Any]:
    within_day, within_week = map(_mean_over_zones, seasons.residuals(logs))
    moves = _mean_over_zones(np.diff(logs, prepend=np.nan))
    daily, weekly = seasons.fit_seasons(within_day, within_week, moves, np.array([last // HOUR]))
    zone = PLACES[region].time_zone if region in PLACES else None
    found: dict[str, Any] = {
        "time_zone": zone,
        "reliable": bool(daily.reliable[0]),
        "weekly_reliable": bool(weekly.reliable[0]),
        "weeks": np.isfinite(logs).any(axis=0).sum() / seasons.WEEK,
    }
    if daily.weeks[0]:
        by_hour = daily.profile[0, : seasons.DAY]
        found |= {"daily": np.expm1(by_hour - by_hour.min()).tolist(), "swing_ratio": seasons.swing(by_hour).item()}
        if round(found["swing_ratio"], 6):
            hour = found["cheapest_hour_utc"] = int(by_hour.argmin())
            today = last - last % DAY + hour * HOUR
            found["cheapest_hour_local"] = zone and datetime.fromtimestamp(today, ZoneInfo(zone)).hour
    if weekly.weeks[0]:
        by_day = np.roll(weekly.profile[0], _HOURS_FROM_MONDAY).reshape(7, -1).mean(axis=1)
        found["weekly"] = np.expm1(by_day - by_day.min()).tolist()
        found["weekly_swing_ratio"] = seasons.swing(by_day).item()
        found["weekly_reliable"] &= found["weekly_swing_ratio"] >= seasons.LEAST_SWING
        if round(found["weekly_swing_ratio"], 6):
            found["cheapest_weekday_utc"] = WEEKDAYS[by_day.argmin()]
    return found
