"""Prices as steps, each of which holds from its `time` to its `until`: look-ups, hourly grids and summaries."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from storage.domain.times import HOUR

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
# Gives the past steps of some pools.
StepsOf = Callable[[pl.DataFrame], pl.DataFrame]

# Times fit in this many bits, so one sorted number holds both the pool and the time.
_TIME_BITS = 34


def _ranges(first: Ints, last: Ints) -> Ints:
    """The numbers from each of `first` up to each of `last`, end to end."""
    sizes = last - first
    return np.asarray(np.arange(sizes.sum()) + np.repeat(first - (sizes.cumsum() - sizes), sizes))


def of_pools(records: pl.DataFrame, pools: pl.DataFrame) -> pl.DataFrame:
    """The records of some pools. `records` must be sorted by pool."""
    stored, ids = records["pool_id"].to_numpy(), pools["pool_id"].sort().to_numpy()
    return records[_ranges(np.searchsorted(stored, ids), np.searchsorted(stored, ids, "right"))]


def in_batches(pools: pl.DataFrame, together: list[str], size: int) -> list[pl.DataFrame]:
    """Splits pools into batches of about `size`. Pools that agree in the `together` columns share one."""
    batch = pl.col("position").min().over(together) // size
    return pools.with_row_index("position").with_columns(batch).partition_by("position", include_key=False)


class Series:
    """Looks up the price that was in force at any time. `steps` must be sorted by pool and time."""

    def __init__(self, steps: pl.DataFrame) -> None:
        self._pools = steps["pool_id"].cast(pl.Int64).to_numpy()
        self._times, self._until, self._prices = (steps[name].to_numpy() for name in ("time", "until", "usd_per_hour"))
        self._keys = (self._pools << _TIME_BITS) + self._times

    def _find(self, pools: pl.DataFrame, times: Ints) -> tuple[Ints, Flags]:
        """The index of the step in force for each pool and time, and whether there is one."""
        ids = pools["pool_id"].cast(pl.Int64).to_numpy()[:, None]
        at = np.searchsorted(self._keys, (ids << _TIME_BITS) + times, side="right") - 1
        return at, (at >= 0) & (self._pools[at] == ids) & (times < self._until[at])

    def prices(self, pools: pl.DataFrame, times: Ints) -> Floats:
        """Prices with a row per pool, NaN where unknown. `times` is one row for all pools, or a row for each."""
        at, known = self._find(pools, times)
        return np.where(known, self._prices[at], np.nan)

    def hourly_logs(self, pools: pl.DataFrame, hours: int) -> Floats:
        """Log prices with a row per pool and a column per hour, ending at each pool's `forecast_from`."""
        ids = pools["pool_id"].to_numpy()
        width = hours + 1
        first, last = (np.searchsorted(self._pools, ids, side) for side in ("left", "right"))
        steps = _ranges(first, last)
        rows = np.repeat(np.arange(len(ids)), last - first)
        origins = (pools["forecast_from"].to_numpy() - hours * HOUR)[rows]
        # Laying the steps out is quicker than looking up each hour. In the flattened grid, each step fills the
        # cells from its start to its end, and NaN those from there to the next step.
        cells = np.empty(2 * len(steps) + 2, np.int64)
        cells[0], cells[-1] = 0, len(ids) * width
        row_starts = rows * width
        for first_cell, edges in ((1, self._times), (2, self._until)):
            columns = edges[steps] - origins
            columns += HOUR - 1
            columns //= HOUR
            cells[first_cell:-1:2] = np.clip(columns, 0, width, out=columns) + row_starts
        values = np.full(2 * len(steps) + 1, np.nan)
        values[1::2] = np.log(self._prices[steps])
        return np.repeat(values, np.diff(cells)).reshape(-1, width)

    def integrate(self, pools: pl.DataFrame, starts: Ints, duration: int) -> Floats:
        """Price times seconds, summed from each start for the duration. NaN if either end's price is unknown."""
        held = np.where(np.diff(self._pools) == 0, np.diff(self._times), 0)
        running_total = np.append(0, np.cumsum(self._prices[:-1] * held))

        def total_by(times: Ints) -> Floats:
            at, known = self._find(pools, times)
            return np.where(known, running_total[at] + self._prices[at] * (times - self._times[at]), np.nan)

        return total_by(starts + duration) - total_by(starts)


def in_window(steps: pl.DataFrame, since: int, until: int) -> pl.DataFrame:
    """The steps that were in force at some moment from `since` to `until`, cut to fit."""
    return steps.filter(pl.col("until") > since, pl.col("time") <= until).with_columns(
        pl.col("time").clip(lower_bound=since), pl.col("until").clip(upper_bound=until)
    )


def summarise(steps: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Each group's mean, lowest and highest price. The mean is by time: $10 for 23 hours and $20 for one is $10.42."""
    price, held = pl.col("usd_per_hour"), pl.col("until") - pl.col("time")
    mean = pl.when(held.sum() > 0).then((price * held).sum() / held.sum()).otherwise(price.mean())
    return steps.group_by(by).agg(mean_usd_per_hour=mean, min_usd_per_hour=price.min(), max_usd_per_hour=price.max())


def percentiles(steps: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Each group's p50 and p95: the lowest prices that were not exceeded for half of the time, and for 95% of it."""
    # Counted in whole numbers, so that exactly half is half. A price that has only just begun counts for a second.
    held = pl.col("until") - pl.col("time")
    held = pl.when(held.sum().over(by) > 0).then(held).otherwise(1)
    ordered = steps.select(*by, "usd_per_hour", held=held).sort("usd_per_hour")

    def percentile(percent: int) -> pl.Expr:
        is_reached = 100 * pl.col("held").cum_sum() >= percent * pl.col("held").sum()
        return pl.col("usd_per_hour").filter(is_reached).first()

    return ordered.group_by(by).agg(p50_usd_per_hour=percentile(50), p95_usd_per_hour=percentile(95))
