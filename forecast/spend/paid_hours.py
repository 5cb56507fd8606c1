"""What some hours cost at prices that changed. `runs` say how many `nodes` ran from each `start` to its `until`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.cost import job_cost
from forecast.history.series import in_window
from forecast.offers.offer import Place
from storage.domain.times import HOUR, Interval

# With prices for less than this share of a job's hours, its cost is in doubt.
ENOUGH_HISTORY = 0.9


class Paid(NamedTuple):
    """The cost of some runs, and the share of their hours that had a price."""

    usd: float | None
    priced_ratio: float


class StoredPool(NamedTuple):
    """A pool that jobs ran in, with its last prices, however old."""

    place: Place
    pool_id: int
    usd_per_hour: float
    on_demand_usd_per_hour: float | None
    is_edge: bool


def stored_pools(pools: pl.DataFrame) -> list[StoredPool]:
    """From rows of the outlook."""
    places, facts = pools.select(Place._fields).iter_rows(), pools.select(StoredPool._fields[1:]).iter_rows()
    return [StoredPool(Place(*place), *rest) for place, rest in zip(places, facts, strict=True)]


def runs_within(runs: pl.DataFrame, period: Interval) -> pl.DataFrame:
    """The runs, cut to fit."""
    return runs.with_columns(pl.col("start", "until").clip(*period)).filter(pl.col("start") < pl.col("until"))


def cost_of_runs(runs: pl.DataFrame, steps: pl.DataFrame, fallback_price: float | None = None) -> Paid:
    """At one pool's prices. Hours with none count at the mean of the others, or else at `fallback_price`."""
    if runs.is_empty():
        return Paid(0.0, 1.0)
    seconds = (pl.col("nodes") * (pl.col("until") - pl.col("start"))).sum()
    first, last, node_seconds = runs.select(pl.col("start").min(), pl.col("until").max(), seconds).row(0)
    known = in_window(steps, first, last)
    priced_seconds = _sum_over(runs, known, pl.lit(1.0))
    price = fallback_price
    if priced_seconds:
        price = _sum_over(runs, known, pl.col("usd_per_hour")) / priced_seconds
    if price is None:
        return Paid(None, 0.0)
    return Paid(job_cost(price, node_seconds / HOUR), priced_seconds / node_seconds)


def _sum_over(runs: pl.DataFrame, steps: pl.DataFrame, value: pl.Expr) -> float:
    """The sum of one pool's steps' `value`, over every second of every node that ran while a step held."""
    if steps.is_empty():
        return 0.0
    # The running total at each step's two ends, so that each run is one subtraction.
    total = (value * (pl.col("until") - pl.col("time"))).cum_sum()
    times = steps.select("time", "until").to_numpy().ravel()
    totals = steps.select(before=total.shift(fill_value=0), after=total).to_numpy().ravel()
    by_run = np.interp(runs["until"], times, totals) - np.interp(runs["start"], times, totals)
    return float(by_run @ runs["nodes"].to_numpy())
