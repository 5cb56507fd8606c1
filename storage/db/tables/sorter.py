"""Sorts records by pool and time as they stream in. Sorting 22 million at once would take over 2 GB.

Each pool's records are counted first, so every record can be written straight into its pool's part of one array.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from storage.domain.prefetch import one_ahead

# A record's key is one number: its time in this many low bits, and its pool above them.
TIME_BITS = 34
_POOLS_AT_ONCE = 2000


def by_pool_and_time(counts: pl.DataFrame, batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The `pool_id`, `time` and `usd_per_hour` of all records. Of two prices for one key, the higher is kept.

    A batch has keys and prices. The `records` of `counts` add up to the number that each `pool_id` has in all batches.
    """
    sizes = np.bincount(counts["pool_id"].to_numpy(), counts["records"].to_numpy(), minlength=1).astype(np.int64)
    starts = sizes.cumsum() - sizes
    keys = np.empty(sizes.sum(), np.int64)
    prices = np.empty(sizes.sum())
    next_free = starts.copy()
    for batch_keys, batch_prices, added in one_ahead(_group_by_pool(batch, len(sizes)) for batch in batches):
        starts_in_batch = added.cumsum() - added
        places = np.arange(len(batch_keys)) + np.repeat(next_free - starts_in_batch, added)
        keys[places] = batch_keys
        prices[places] = batch_prices
        next_free += added

    kept = 0
    for first, last in pairwise([*starts[::_POOLS_AT_ONCE], len(keys)]):
        sorted_keys, sorted_prices = _sort_and_deduplicate(keys[first:last], prices[first:last])
        end = kept + len(sorted_keys)
        keys[kept:end] = sorted_keys
        prices[kept:end] = sorted_prices
        kept = end

    # The keys become times in place, to save a copy.
    pool_ids = np.right_shift(keys[:kept], TIME_BITS, out=np.empty(kept, np.int32), casting="unsafe")
    keys &= 2**TIME_BITS - 1
    return pl.DataFrame({"pool_id": pool_ids, "time": keys[:kept], "usd_per_hour": prices[:kept]})


def _group_by_pool(batch: pl.DataFrame, pool_count: int) -> tuple[NDArray[Any], ...]:
    """The batch's keys and prices in order of pool, and how many of them each pool has."""
    keys, prices = (column.to_numpy() for column in batch)
    pools = keys >> TIME_BITS
    # NumPy sorts 16 bits in one pass.
    order = np.argsort(pools.astype(np.uint16) if pool_count <= 2**16 else pools, kind="stable")
    return keys.take(order), prices.take(order), np.bincount(pools, minlength=pool_count)


def _sort_and_deduplicate(keys: NDArray[Any], prices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    # Records are stored mostly in order of time, so there is often nothing to do.
    if (np.diff(keys) > 0).all():
        return keys, prices
    order = np.argsort(keys, kind="stable")
    first_of_each_key = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return keys[order[first_of_each_key]], np.maximum.reduceat(prices[order], first_of_each_key)
