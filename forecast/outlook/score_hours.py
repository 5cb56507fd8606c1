"""The hour of the day at which placement scores are best."""

from typing import Any

import numpy as np
import polars as pl

from forecast.prices.history.series import Floats
from storage.domain.frames import MARKET
from storage.domain.times import DAY, DAY_HOURS, HOUR

DAYS_NEEDED = 14
# A cycle is reliable if it spans this many points of score, and its t-statistic on unseen days is this high.
_LEAST_SWING = 0.5
_LEAST_T = 3
# A day with fewer scored hours has no shape to speak of.
_FEWEST_HOURS = 4

CAPACITY_COLUMNS: dict[str, Any] = {
    "best_capacity_hour_utc": pl.Int64,
    "capacity_swing_points": pl.Float64,
    "capacity_reliable": pl.Boolean,
}


def best_hours(pools: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """MARKET, `scored_days` and CAPACITY_COLUMNS, for the markets that have scores."""
    zones = pools.select(*MARKET, zone_id="availability_zone_id")
    scored = zones.join(scores, ["provider", "region", "instance_type", "zone_id"])
    # Each zone against its own day, so that neither a trend nor a zone that comes and goes looks like a cycle.
    own_day = [*MARKET, "zone_id", "nodes", "day"]
    shapes = (
        scored.with_columns(day=pl.col("time") // DAY, hour=pl.col("time") % DAY // HOUR)
        .filter(pl.col("hour").n_unique().over(own_day) >= _FEWEST_HOURS)
        .with_columns(above=pl.col("score") - pl.col("score").mean().over(own_day))
        .group_by(*MARKET, "day", "hour")
        .agg(pl.col("above").mean())
    )
    rows = [dict(zip(MARKET, market, strict=True)) | _find_cycle(shape) for market, shape in shapes.group_by(MARKET)]
    return pl.DataFrame(rows, dict.fromkeys(MARKET, pl.String) | {"scored_days": pl.Int64} | CAPACITY_COLUMNS)


def _find_cycle(shape: pl.DataFrame) -> dict[str, Any]:
    """`shape` gives, for each day and hour, how far one market's scores were above that day's mean."""
    days = shape["day"].rank("dense").to_numpy() - 1
    count = int(days.max()) + 1
    if count < DAYS_NEEDED:
        return {"scored_days": count}
    above, seen = np.zeros((2, count, DAY_HOURS))
    hours = shape["hour"].to_numpy()
    above[days, hours] = shape["above"].to_numpy()
    seen[days, hours] = 1
    # Each day is predicted from the days before it.
    predicted = (above.cumsum(axis=0) / np.maximum(seen.cumsum(axis=0), 1))[:-1]
    agreement = (predicted * above[1:]).sum(axis=1)
    holds = agreement.mean() > _LEAST_T * agreement.std(ddof=1) / np.sqrt(len(agreement))

    weight = _smoothed(seen.sum(axis=0))
    profile = np.where(seen.any(axis=0), _smoothed(above.sum(axis=0)) / np.maximum(weight, 1), np.nan)
    swing = float(np.nanmax(profile) - np.nanmin(profile))
    return {
        "scored_days": count,
        "best_capacity_hour_utc": int(np.nanargmax(profile)) if round(swing, 6) else None,
        "capacity_swing_points": swing,
        "capacity_reliable": bool(holds and swing >= _LEAST_SWING),
    }


def _smoothed(by_hour: Floats) -> Floats:
    return np.roll(by_hour, 1) + 2 * by_hour + np.roll(by_hour, -1)
