"""The series that remote read offers: each pool's stored prices, and its forecast at the times that it is for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
import polars as pl

from exporter.matchers import Matcher, matching
from exporter.sample_times import Sampling
from exporter.table import PREFIX
from forecast.offers.scope import Scope
from forecast.offers.selection import allowed_pools
from forecast.outlook.paths import Band, prices_at
from forecast.outlook.state import Outlook
from forecast.prices.history.liveness import steps
from forecast.prices.history.series import Floats, Ints, Series
from forecast.prices.model.output import REACH
from storage.domain.clouds import EVERY_PROVIDER, max_age_of
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.errors import NoAnswer
from storage.domain.frames import POOL_FIELDS

HISTORY = f"{PREFIX}history_usd_per_hour"
PREDICTED = f"{PREFIX}predicted_usd_per_hour"
# Prometheus's "now" may be this many seconds from ours, and both the history and the forecast should have it.
_CLOCK_SKEW = 5
# The database is locked while it is read, so the collector gets a turn after each batch.
_POOLS_AT_ONCE = 200
_KINDS = pl.DataFrame(
    {"__name__": [HISTORY, PREDICTED, PREDICTED, PREDICTED], "source": "store", "bound": [None, *Band._fields]}
)
LABELS = sorted([*_KINDS.columns, *POOL_FIELDS])

# Gives some pools' records between two times, and each one's last record before them.
RecordsOf = Callable[[Sequence[int], int, int], pl.DataFrame]


class Samples(NamedTuple):
    """Of one series."""

    times: Ints  # in milliseconds
    prices: Floats  # NaN where there is none


class Wanted(NamedTuple):
    """Series of one metric and bound, and when to sample them."""

    pools: pl.DataFrame  # the outlook's columns, LABELS, and `current_until`
    sampling: Sampling

    @property
    def is_history(self) -> bool:
        return bool(self.pools["__name__"][0] == HISTORY)

    @property
    def milliseconds(self) -> int:
        """How long the series last, added up."""
        return self.pools.height * (self.sampling.last - self.sampling.first)


@dataclass(frozen=True)
class StoredSeries:
    """Finds series in the outlook alone, so that a request can be sized up before any price is read."""

    outlook: Outlook
    scope: Scope
    records_of: RecordsOf
    now: int

    def find(self, matchers: Sequence[Matcher], sampling: Sampling) -> Iterator[Wanted]:
        """The series that match, and can have a price in that time."""
        # Prometheus adds its external labels as equalities, and they look just like a query's own.
        ours = [one for one in matchers if one.name in LABELS or not one.is_equality]
        kinds = matching(_KINDS, [one for one in ours if one.name not in POOL_FIELDS])
        pools = self._allowed(matching(self.outlook.pools, [one for one in ours if one.name in POOL_FIELDS]))
        if pools.is_empty():
            return
        current = pools.filter(~pl.col("withdrawn"), pl.col("current_until") >= self.now)
        oldest = self.outlook.coverage.select(pl.col("since").min()).item() or 0
        past = sampling.between(oldest - SILENCE_LIMIT, self.now + _CLOCK_SKEW)
        future = sampling.between(self.now - _CLOCK_SKEW, self.now + REACH)
        for kind in kinds.iter_slices(1):
            its_pools, its_sampling = (pools, past) if kind["__name__"][0] == HISTORY else (current, future)
            if its_pools.height and its_sampling.steps:
                yield Wanted(its_pools.join(kind, how="cross", maintain_order="left"), its_sampling)

    def _allowed(self, pools: pl.DataFrame) -> pl.DataFrame:
        """Of any stored type, as in the HTTP API. Only the limits on place bind."""
        allowed = [pools.clear()]
        for product in pools["product"].unique():
            scope = Scope(limits=self.scope.limits, product=product, providers=(EVERY_PROVIDER,))
            with suppress(NoAnswer):
                allowed.append(allowed_pools(replace(self.outlook, pools=pools), scope).pools)
        # Two accounts' files can each hold a zone of one name, and Prometheus refuses a repeated series.
        distinct = pl.concat(allowed).sort("withdrawn", "usd_per_hour").unique(POOL_FIELDS, keep="first")
        return distinct.with_columns(current_until=pl.col("price_checked_at") + max_age_of(self.scope.max_age))

    def samples(self, wanted: Wanted, repeat_every: int | None) -> Iterator[Samples]:
        """Those of each series in turn."""
        times = wanted.sampling.times(repeat_every)
        for pools in wanted.pools.iter_slices(_POOLS_AT_ONCE):
            if wanted.is_history:
                yield from self._history(pools, wanted.sampling, times)
            else:
                yield from _forecast(pools, wanted.sampling, times)

    def _history(self, pools: pl.DataFrame, sampling: Sampling, times: Ints) -> Iterator[Samples]:
        since, until = sampling.first // 1000, sampling.last // 1000
        records = self.records_of(pools["pool_id"].to_list(), since, until)
        if records.is_empty():
            yield from repeat(Samples(times[:0], np.empty(0)), pools.height)
            return
        # Without a later record, a silence that runs past `until` would not be seen to be a long one.
        later = pools.filter(pl.col("last_record_at") > until).select("pool_id", "usd_per_hour", time="last_record_at")
        records = pl.concat([records, later], how="diagonal_relaxed").sort("pool_id", "time")
        held = steps(pools, records, self.outlook.coverage)
        series, ids, edges = Series(held), held["pool_id"].to_numpy(), held.select("time", "until").to_numpy()
        ends = pools["current_until"].clip(upper_bound=self.now + _CLOCK_SKEW) + 1
        for pool, end in zip(pools.select("pool_id").iter_slices(1), ends, strict=True):
            its_edges = edges[slice(*np.searchsorted(ids, [pool.item(), pool.item() + 1]))]
            its_times = sampling.with_changes(times, np.append(its_edges, end))
            seconds = its_times // 1000
            yield Samples(its_times, np.where(seconds < end, series.prices(pool, seconds)[0], np.nan))


def _forecast(pools: pl.DataFrame, sampling: Sampling, times: Ints) -> Iterator[Samples]:
    ends = pools["forecast_from"].to_numpy() + REACH + 1
    times = sampling.with_changes(times, ends)
    seconds = times // 1000
    prices = getattr(prices_at(pools, seconds), pools["bound"][0])
    return (Samples(times, row) for row in np.where(seconds < ends[:, None], prices, np.nan))
