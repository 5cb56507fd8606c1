"""What some hours cost at prices that changed. `runs` say how many `nodes` ran from each `start` to its `until`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.cost import job_cost
from storage.domain.times import HOUR, Interval

# With prices for less than this share of a job's hours, its cost is in doubt.
ENOUGH_HISTORY = 0.9


class Paid(NamedTuple):
    """The cost of some runs, and the share of their hours that had a price."""

    usd: float | None
    priced_ratio: float


def runs_within(runs: pl.DataFrame, period: Interval) -> pl.DataFrame:
    """The runs, cut to fit."""
    return runs.with_columns(pl.col("start", "until").clip(*period)).filter(pl.col("start") < pl.col("until"))


def node_seconds(runs: pl.DataFrame) -> int:
    """How long all their nodes ran together."""
    return int(runs["nodes"].to_numpy() @ (runs["until"].to_numpy() - runs["start"].to_numpy()))


def cost_of_runs(runs: pl.DataFrame, steps: pl.DataFrame | None, fallback_price: float | None = None) -> Paid:
    """At the prices of `steps`. Hours with none count at the mean of the others, or else at `fallback_price`."""
    if not (seconds := node_seconds(runs)):
        return Paid(0.0, 1.0)
    price, priced_seconds = fallback_price, 0.0
    if steps is not None and steps.height and (priced_seconds := _sum_over(runs, steps, 1.0)):
        price = _sum_over(runs, steps, steps["usd_per_hour"].to_numpy()) / priced_seconds
    if price is None:
        return Paid(None, 0.0)
    return Paid(job_cost(price, seconds / HOUR), priced_seconds / seconds)


def _sum_over(runs: pl.DataFrame, steps: pl.DataFrame, value: float | np.ndarray) -> float:
    """The sum of each step's `value`, over every second of every node that ran while the step held."""
    since, until = steps["time"].to_numpy(), steps["until"].to_numpy()
    # The running total at each step's two ends, so that each run is one subtraction.
    after = np.cumsum(value * (until - since))
    times, totals = np.column_stack([since, until]).ravel(), np.column_stack([np.append(0, after[:-1]), after]).ravel()
    by_run = np.interp(runs["until"].to_numpy(), times, totals) - np.interp(runs["start"].to_numpy(), times, totals)
    return float(by_run @ runs["nodes"].to_numpy())
