"""Step series as hourly grids, and as time-weighted summaries."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from storage.times import HOUR

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Times fit in this many bits, so one sorted number holds both the pool and the time.
_TIME_BITS = 34


class Series:
    """Looks up the price in force. `steps` is sorted by pool and time."""

    def __init__(self, steps: pl.DataFrame) -> None:
        self._pools = steps["pool_id"].cast(pl.Int64).to_numpy()
        self._keys = (self._pools << _TIME_BITS) + steps["time"].to_numpy()
        self._until = steps["until"].to_numpy()
        self._log_prices = np.log(steps["usd_per_hour"].to_numpy())

    def hourly_logs(self, pools: pl.DataFrame, hours: int) -> Floats:
        """A row of log prices per pool, ending when it was last checked. NaN where the price is unknown."""
        ids = pools["pool_id"].cast(pl.Int64).to_numpy()[:, None]
        times = pools["price_checked_at"].to_numpy()[:, None] + HOUR * np.arange(-hours, 1)
        at = np.searchsorted(self._keys, (ids << _TIME_BITS) + times, side="right") - 1
        known = (at >= 0) & (self._pools[at] == ids) & (times < self._until[at])
        return np.where(known, self._log_prices[at], np.nan)


def in_window(steps: pl.DataFrame, since: int, until: int) -> pl.DataFrame:
    """The steps that were in force at some moment from `since` to `until`, cut to fit."""
    return steps.filter(pl.col("until") > since, pl.col("time") <= until).with_columns(
        pl.col("time").clip(lower_bound=since), pl.col("until").clip(upper_bound=until)
    )


def summarise(steps: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Each price counts for as long as it held: $10 for 23 hours and $20 for one average $10.42."""
    price, held = pl.col("usd_per_hour"), pl.col("until") - pl.col("time")
    mean = pl.when(held.sum() > 0).then((price * held).sum() / held.sum()).otherwise(price.mean())
    return steps.group_by(by).agg(mean_usd_per_hour=mean, min_usd_per_hour=price.min(), max_usd_per_hour=price.max())
