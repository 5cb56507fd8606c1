"""Cheap hours and weekdays, for each instance type in each region."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from forecast.availability.cycles import TYPE_IN_REGION, fit_cycles
from forecast.outlook import score_hours
from forecast.prices.history import seasons
from forecast.prices.history.groups import Groups
from forecast.prices.history.series import Floats, Series, StepsOf, in_batches
from storage.domain.frames import MARKET, POOL_FIELDS
from storage.domain.regions import PLACES
from storage.domain.times import DAY, DAY_HOURS, HOUR, WEEK, WEEK_HOURS, WEEKDAYS

HISTORY_NEEDED = 13 * WEEK
FEWEST_WEEKS = seasons.FEWEST_WEEKS
_POOLS_AT_ONCE = 900
_THREADS = 2
# 1970 began on a Thursday.
_HOURS_FROM_MONDAY = 3 * DAY_HOURS

_CYCLE_FIELDS = [
    "cheapest_hour_utc",
    "cheapest_hour_local",
    "time_zone",
    "swing_ratio",
    "reliable",
    "cheapest_weekday_utc",
    "weekly_swing_ratio",
    "weekly_reliable",
]
_AVAILABILITY_COLUMNS: dict[str, Any] = {
    "best_availability_hour_utc": pl.Int64,
    "availability_swing_points": pl.Float64,
    "availability_reliable": pl.Boolean,
    "best_availability_weekday_utc": pl.String,
    "availability_weekly_swing_points": pl.Float64,
    "availability_weekly_reliable": pl.Boolean,
}
HOUR_FIELDS = [*POOL_FIELDS, *_CYCLE_FIELDS, *score_hours.CAPACITY_COLUMNS, *_AVAILABILITY_COLUMNS]


def profiles(pools: pl.DataFrame, steps_of: StepsOf, scores: pl.DataFrame, now: int) -> pl.DataFrame:
    """The HOUR_FIELDS of prices and scores, and the daily and weekly profiles, for each type and region.

    `daily` is by UTC hour and `weekly` by weekday from Monday, each as the share above the cheapest.
    Zones are averaged in log price and nothing is clipped, so frequent peaks count: a job pays for them.
    """
    # Mid-hour prices stand for their hours.
    last = (now - HOUR // 2 - 1) // HOUR * HOUR + HOUR // 2
    batches = in_batches(pools.with_columns(forecast_from=pl.lit(last, pl.Int64)), MARKET, _POOLS_AT_ONCE)
    no_zone = pl.lit(None, pl.String)
    with ThreadPoolExecutor(_THREADS) as threads:
        cycles = pl.concat(threads.map(lambda some: _cycles(some, Series(steps_of(some)), last), batches))
    cycles = _with_local_hours(cycles, today=last - last % DAY)
    cycles = cycles.with_columns(availability_zone=no_zone, availability_zone_id=no_zone)
    return cycles.join(score_hours.best_hours(pools, scores), MARKET, "left", maintain_order="left")


def with_availability(markets: pl.DataFrame, probes: pl.DataFrame) -> pl.DataFrame:
    """Adds the HOUR_FIELDS of availability, and `probed_weeks`. All are null for a market with no probes."""
    cycles = fit_cycles(probes.join(markets, TYPE_IN_REGION, "semi"))
    found = pl.DataFrame([_describe_availability(cycle) for cycle in cycles.rows(named=True)], _AVAILABILITY_COLUMNS)
    found = cycles.select(*TYPE_IN_REGION, probed_weeks="weeks").hstack(found)
    return markets.join(found, TYPE_IN_REGION, "left", maintain_order="left")


def _describe_availability(cycle: dict[str, Any]) -> dict[str, Any]:
    found = {"availability_reliable": cycle["daily_holds"], "availability_weekly_reliable": cycle["weekly_holds"]}
    if cycle["shares"] is None:
        return found
    points = 100 * np.roll(cycle["shares"], _HOURS_FROM_MONDAY).reshape(len(WEEKDAYS), DAY_HOURS)
    if cycle["daily_holds"]:
        by_hour = points.mean(axis=0)
        found["best_availability_hour_utc"] = int(by_hour.argmax())
        found["availability_swing_points"] = float(np.ptp(by_hour))
    if cycle["weekly_holds"]:
        by_day = points.mean(axis=1)
        found["best_availability_weekday_utc"] = WEEKDAYS[by_day.argmax()]
        found["availability_weekly_swing_points"] = float(np.ptp(by_day))
    return found


def _cycles(pools: pl.DataFrame, series: Series, last: int) -> pl.DataFrame:
    """A row for each market of the pools, with the columns of `_describe_daily` and `_describe_weekly`, and `weeks`."""
    logs = series.hourly_logs(pools, HISTORY_NEEDED // HOUR - 1)
    markets = pools.select(MARKET).unique(maintain_order=True)
    known = np.isfinite(logs)
    market_of_pool = pools.select(MARKET).rows()
    # Zones that are known at the same hours can be averaged first, which gives the same for a third of the work.
    keys = list(zip(market_of_pool, map(bytes, np.packbits(known, axis=1)), strict=True))
    zone_counts = Counter(keys)
    weights = np.array(list(zone_counts.values()), float)[:, None]
    logs = Groups(keys).totals(logs) / weights
    known = np.isfinite(logs)
    parts = [*seasons.residuals(logs), np.diff(logs, prepend=np.nan)]
    if len(zone_counts) > markets.height:
        of_market = Groups([market for market, _ in zone_counts])
        parts = [_weighted_means(of_market, part, weights) for part in parts]
        known = of_market.totals(known.astype(float)) > 0
    within_day, within_week, moves = parts
    daily, weekly = seasons.fit_seasons(within_day, within_week, moves, np.full(markets.height, last // HOUR))
    weeks = known.sum(axis=1) / WEEK_HOURS
    return markets.with_columns(**_describe_daily(daily), **_describe_weekly(weekly), weeks=weeks)


def _weighted_means(groups: Groups, values: Floats, weights: Floats) -> Floats:
    """Each group's mean of the known values. NaN where none is known."""
    return groups.means(values * weights) / groups.means(np.where(np.isfinite(values), weights, np.nan))


def _describe_daily(season: seasons.Season) -> dict[str, pl.Series]:
    cheapest, swing, shares = _cheapest_and_swing(season.profile[:, :DAY_HOURS], season)
    return {
        "cheapest_hour_utc": cheapest,
        "swing_ratio": swing,
        "reliable": pl.Series(season.reliable),
        "daily": shares,
    }


def _describe_weekly(season: seasons.Season) -> dict[str, pl.Series]:
    by_hour = np.roll(season.profile, _HOURS_FROM_MONDAY, axis=1)
    cheapest, swing, shares = _cheapest_and_swing(by_hour.reshape(-1, len(WEEKDAYS), DAY_HOURS).mean(axis=2), season)
    return {
        "cheapest_weekday_utc": pl.Series(WEEKDAYS).gather(cheapest),
        "weekly_swing_ratio": swing,
        "weekly_reliable": pl.Series(season.reliable) & (swing.fill_null(0) >= seasons.LEAST_SWING),
        "weekly": shares,
    }


def _cheapest_and_swing(logs: Floats, season: seasons.Season) -> tuple[pl.Series, pl.Series, pl.Series]:
    """For each row of a season's profile: its cheapest column, its swing, and each column's share above the cheapest.

    All are null where no week was fitted, and the first also where the profile is flat.
    """
    swing = seasons.swing(logs)
    shares = pl.Series(np.expm1(logs - logs.min(axis=1, keepdims=True))).arr.to_list()
    is_fitted = pl.Series(season.weeks > 0)
    found = pl.select(
        cheapest=pl.when(is_fitted & pl.Series(swing.round(6) > 0)).then(pl.Series(logs.argmin(axis=1))),
        swing=pl.when(is_fitted).then(pl.Series(swing)),
        shares=pl.when(is_fitted).then(shares),
    )
    return found["cheapest"], found["swing"], found["shares"]


def _with_local_hours(cycles: pl.DataFrame, today: int) -> pl.DataFrame:
    """Adds each region's `time_zone`, and `cheapest_hour_local` on its clock."""
    rows = []
    for region in PLACES.keys() & set(cycles["region"]):
        name = PLACES[region].time_zone
        hours = [datetime.fromtimestamp(today + hour * HOUR, ZoneInfo(name)).hour for hour in range(DAY_HOURS)]
        rows.append((region, name, hours))
    clocks = pl.DataFrame(rows, {"region": pl.String, "time_zone": pl.String, "hours": pl.List(pl.Int64)}, orient="row")
    cycles = cycles.join(clocks, "region", "left", maintain_order="left")
    return cycles.with_columns(cheapest_hour_local=pl.col("hours").list.get("cheapest_hour_utc")).drop("hours")
