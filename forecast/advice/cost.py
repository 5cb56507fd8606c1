"""The arithmetic of costs.

`job_cost` is for one known price. `price_windows` adds up the forecast, and `actual_costs` the prices that came.
`costs_of_hours` prices the hours that an interrupted job pays for.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.job import Job
from forecast.availability.futures import normal_quantiles
from forecast.outlook.paths import prices_at, whole_hours
from forecast.prices.history.series import Floats, Ints, Series
from forecast.prices.model.output import REACH
from storage.domain.times import HOUR, WEEK


class Cost(NamedTuple):
    """An amount in USD and its 80% range, whose ends are None where history can't tell."""

    expected: float
    low: float | None
    high: float | None

    @classmethod
    def fixed(cls, usd: float) -> "Cost":
        """An amount that is certain."""
        return cls(usd, usd, usd)

    @property
    def highest(self) -> float:
        """What a budget must cover."""
        return self.expected if self.high is None else self.high

    def scaled(self, factor: float, fixed_usd: float = 0) -> "Cost":
        """The cost of that many times the compute. `fixed_usd` is the part that doesn't grow with it."""
        low, high = (None if usd is None else (usd - fixed_usd) * factor + fixed_usd for usd in (self.low, self.high))
        return Cost((self.expected - fixed_usd) * factor + fixed_usd, low, high)


def job_cost(usd_per_hour: float, node_hours: float, transfer_usd: float = 0.0) -> float:
    """The cost of some compute at a fixed or a mean price, and of bringing its data there."""
    return usd_per_hour * node_hours + transfer_usd


def hourly_cost(usd_per_hour: float, nodes: int) -> float:
    """What a cluster costs for each hour that it is up."""
    return job_cost(usd_per_hour, node_hours=nodes)


def actual_costs(truth: Series, pools: pl.DataFrame, starts: Ints, nodes: int, seconds: int) -> Floats:
    """What the compute really cost, with a row per pool and a column per start. NaN where a price is unknown."""
    return truth.integrate(pools, starts, seconds) / HOUR * nodes


class WindowCosts(NamedTuple):
    """A job's forecast cost, for all nodes and with transfer. A row per pool, and a column per start."""

    starts: Ints  # the first is now
    cost: Floats
    low: Floats
    high: Floats
    peak: Floats  # one node's highest hourly median; 0 unless the job limits it


def last_useful_start(job: Job, now: int) -> int:
    """A week after the forecast goes flat, even a weekly cycle has nothing new to offer."""
    return min(job.latest_start(now), now + REACH + WEEK)


def price_windows(pools: pl.DataFrame, job: Job, now: int) -> WindowCosts:
    """The job's cost in each pool at each possible start. An hour is charged at the forecast for its beginning."""
    starts = np.append(now, whole_hours(now, last_useful_start(job, now)))
    ends = starts + job.duration
    hour_edges = np.append(now, whole_hours(now, int(ends[-1]) + HOUR))
    last_hours = np.searchsorted(hour_edges, ends) - 1
    band = prices_at(pools, hour_edges[:-1])
    transfer = np.array([[job.transfer_usd(*site)] for site in pools.select("provider", "region").iter_rows()])

    def cost(prices: Floats) -> Floats:
        # Running totals of price times seconds, so that each window is one subtraction.
        by_edge = np.pad(np.cumsum(prices * np.diff(hour_edges), axis=1), ((0, 0), (1, 0)))
        by_start = by_edge[:, : len(starts)]
        by_end = by_edge[:, last_hours] + prices[:, last_hours] * (ends - hour_edges[last_hours])
        return np.asarray(np.round((by_end - by_start) * job.nodes / HOUR + transfer, 8))

    peak = np.zeros((pools.height, len(starts)))
    if job.max_price:
        for first, last in enumerate(last_hours):
            peak[:, first] = band.median[:, first : last + 1].max(axis=1)
    return WindowCosts(starts, cost(band.median), cost(band.low), cost(band.high), peak)


def costs_of_hours(band: Sequence[Floats], spot_hours: Floats, certain_usd: Floats) -> list[Cost]:
    """Each job's expected total and its 80% range, for jobs that pay for the same hours in each of many futures.

    `band` has the median, low and high cost of an hour, by job and zone. `spot_hours` is by zone and future.
    `certain_usd`, by job and future, is what doesn't depend on spot prices.
    """
    on_spot = band[0] @ spot_hours
    expected = (on_spot + certain_usd).mean(axis=1)

    # Each future also gets its own place in the band of prices, where 1 is the band's edge.
    usual_hours = spot_hours.mean(axis=1) + 1e-9
    usual_usd = band[0] @ usual_hours + 1e-12
    low, high = (np.nan_to_num(np.log((edge @ usual_hours + 1e-12) / usual_usd))[:, None] for edge in band[1:])
    place = _places_in_a_band(spot_hours.shape[1])
    totals = np.sort(on_spot * np.exp(np.where(place < 0, low, high) * np.abs(place)) + certain_usd, axis=1)
    tenth = len(place) // 10
    figures = expected, np.minimum(totals[:, tenth], expected), np.maximum(totals[:, -tenth - 1], expected)
    return [Cost(*usd) for usd in np.round(np.transpose(figures), 4).tolist()]


@cache
def _places_in_a_band(count: int) -> Floats:
    deviates = normal_quantiles(count)
    return np.asarray(np.random.default_rng(0).permutation(deviates / deviates[-(count // 10) - 1]))
