"""Puts records in order of pool and time as they stream in. Sorting 22 million at once would take over 2 GB."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

# Times fit in this many bits, so one number, the key, holds both the pool and the time.
TIME_BITS = 34
_POOLS_AT_ONCE = 2000


def by_pool_and_time(counts: pl.DataFrame, batches: Iterable[pa.RecordBatch]) -> pl.DataFrame:
    """`counts` has each pool's number of records. A batch has keys and prices. Of two prices for a key, the higher."""
    sizes = np.zeros(counts["pool_id"].to_numpy().max(initial=0) + 1, np.int64)
    sizes[counts["pool_id"].to_numpy()] = counts["records"].to_numpy()
    starts = sizes.cumsum() - sizes
    keys, prices, free = np.empty(sizes.sum(), np.int64), np.empty(sizes.sum()), starts.copy()
    for batch in batches:
        some_keys, some_prices = (column.to_numpy() for column in batch.columns)
        pools = some_keys >> TIME_BITS
        # NumPy sorts 16 bits in one pass.
        order = np.argsort(pools.astype(np.uint16) if len(sizes) <= 2**16 else pools, kind="stable")
        added = np.bincount(pools, minlength=len(sizes))
        places = np.arange(len(pools)) + np.repeat(free - (added.cumsum() - added), added)
        keys[places], prices[places] = some_keys[order], some_prices[order]
        free += added

    # Records are stored mostly in time order, so this has little left to do.
    filled = 0
    for first, last in pairwise([*starts[::_POOLS_AT_ONCE], len(keys)]):
        own_keys, own_prices = keys[first:last], prices[first:last]
        if (np.diff(own_keys) <= 0).any():
            order = np.argsort(own_keys, kind="stable")
            firsts = np.flatnonzero(np.diff(own_keys[order], prepend=-1))
            own_keys, own_prices = own_keys[order[firsts]], np.maximum.reduceat(own_prices[order], firsts)
        keys[filled : filled + len(own_keys)], prices[filled : filled + len(own_keys)] = own_keys, own_prices
        filled += len(own_keys)
    pool_ids = np.right_shift(keys[:filled], TIME_BITS, out=np.empty(filled, np.int32), casting="unsafe")
    keys &= 2**TIME_BITS - 1
    return pl.DataFrame({"pool_id": pool_ids, "time": keys[:filled], "usd_per_hour": prices[:filled]})
