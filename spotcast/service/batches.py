"""Takes pools a few at a time, so that a reply about all of them never has to fit in memory."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from forecast.prices.history.liveness import steps
from forecast.prices.history.series import StepsOf, in_window, of_pools
from spotcast.service.view import View

if TYPE_CHECKING:
    from storage.db.store import Store

ROWS_AT_ONCE = 30_000
# Records are stored by time, so every read goes through the whole period. Reads must therefore be few.
RECORDS_PER_READ = 1_500_000


def can_stream(format_name: str, picture: Path | None) -> bool:
    """Whether rows can be written as they are made. A table or a picture needs them all at once."""
    return format_name != "table" and picture is None


def by_rows(pools: pl.DataFrame, rows_per_pool: int) -> Iterator[pl.DataFrame]:
    """The pools in order, in batches that each make about ROWS_AT_ONCE rows."""
    return pools.iter_slices(max(1, ROWS_AT_ONCE // rows_per_pool))


def read_steps(store: Store, view: View, pools: pl.DataFrame, period: int) -> StepsOf:
    """Reads the pools' last `period` seconds at once, and gives a way to get the steps of any of them."""
    start = view.now - period
    records = store.records(pools["pool_id"].to_list(), start, view.now)
    return lambda some: in_window(steps(some, of_pools(records, some), view.outlook.coverage), start, view.now)


def with_steps(
    store: Store, view: View, pools: pl.DataFrame, period: int
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """The pools in order, in batches, each with its steps. The database is free while a batch is in use."""
    counts = store.record_counts(pools["pool_id"].to_list(), view.now - period, view.now)
    records = pl.col("pool_id").replace_strict(counts["pool_id"], counts["records"], default=0, return_dtype=pl.Int64)
    # A pool also has the price that was in force at the start.
    pools = pools.with_columns(records=records + 1)
    for many in _by_records(pools, RECORDS_PER_READ):
        steps_of = read_steps(store, view, many, period)
        for some in _by_records(many, ROWS_AT_ONCE):
            yield some, steps_of(some)
        del steps_of  # or its records would stay in memory during the next read


def _by_records(pools: pl.DataFrame, size: int) -> list[pl.DataFrame]:
    """Slices with about `size` records each. They copy nothing."""
    firsts = (pools["records"].cum_sum() // size).arg_unique()
    return [pools[first:end] for first, end in pairwise([*firsts, pools.height])]
