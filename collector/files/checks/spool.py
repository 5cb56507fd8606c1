"""Holds a file's checked rows in private DuckDB tables, until the whole file is known to be good."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import polars as pl

from storage.db.engine.connection import in_memory
from storage.db.engine.drafts import scratch_folder
from storage.db.engine.files import StoreFiles
from storage.domain.errors import SpotcastError

# Storing this many keeps the daemon waiting for under a second.
_BATCH_ROWS = 1_000_000
# Probes are stored with the names of their sites, which takes longer.
_EVIDENCE_BATCH_ROWS = 250_000
_MEMORY_LIMIT = "1GB"
_TABLES = """
    CREATE OR REPLACE TABLE records (pool UINTEGER, time UINTEGER, price INT8, on_demand INT8);
    CREATE OR REPLACE TABLE evidence (
        pool UINTEGER, time INT8, requested INT8, available INT8, run_id TEXT, until INT8, outcome TEXT
    )
"""


@contextmanager
def scratch_database(files: StoreFiles) -> Iterator[duckdb.DuckDBPyConnection]:
    """A DuckDB that spills beside the store, because the system's own place for temporary files is often memory."""
    folder = files.database.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch, in_memory(scratch) as connection:
            # Each thread needs its own share of that memory.
            connection.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'; SET threads = {min(os.cpu_count() or 1, 4)}")
            # Lets it group by pool with an array, for up to MOST_POOLS of them.
            connection.execute("SET perfect_ht_threshold = 20")
            yield connection
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        message = f"Can't write a temporary file in {folder}: {cause}. Free some space, or change --db."
        raise SpotcastError(message) from error


class Spool:
    """The tables `records` and `evidence`. Prices are in millionths of a dollar, and `pool` is a row of the pools."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._is_in_order, self._last_time = True, 0
        connection.execute(_TABLES)

    def add(self, records: pl.DataFrame) -> None:
        """Takes `pool`, `time`, and in dollars `price` and perhaps `on_demand`."""
        if records.is_empty():
            return
        times = records["time"]
        self._is_in_order &= times[0] >= self._last_time and times.is_sorted()
        self._last_time = times[-1]
        in_millionths = records.with_columns((pl.col(pl.Float64) * 1e6).round().cast(pl.Int64, strict=False))
        self.insert("records", in_millionths)

    def insert(self, table: str, rows: pl.DataFrame) -> None:
        """Adds rows as they are, by the names of their columns."""
        self._connection.register("chunk", rows.to_arrow())
        self._connection.execute(f"INSERT INTO {table} BY NAME FROM chunk")
        self._connection.unregister("chunk")

    def evidence_batches(self) -> Iterator[pl.DataFrame]:
        """The probes and runs, in time order."""
        yield from _in_batches(self._connection.sql("FROM evidence ORDER BY time"), _EVIDENCE_BATCH_ROWS)

    def query(self, sql: str, pools: pl.DataFrame) -> pl.DataFrame:
        """Runs SQL over its tables and `pools`."""
        self._connection.register("pools", pools.to_arrow())
        return pl.DataFrame(self._connection.sql(sql).to_arrow_table())

    def batches(self) -> Iterator[pl.DataFrame]:
        """`pool`, `time` and `usd_per_hour`, in time order."""
        records = self._connection.sql("SELECT pool, time, price / 1e6 AS usd_per_hour FROM records")
        # Exports and archives come in time order already, and DuckDB keeps the order of insertion.
        if not self._is_in_order:
            records = records.order("time")
        yield from _in_batches(records, _BATCH_ROWS)


def _in_batches(rows: duckdb.DuckDBPyRelation, size: int) -> Iterator[pl.DataFrame]:
    """DuckDB ends a batch with each row group. Those are joined, because every batch costs the store a transaction."""
    batch = pl.DataFrame()
    for part in rows.to_arrow_reader(size):
        batch = batch.vstack(pl.DataFrame(part))
        if batch.height >= size:
            yield batch
            batch = pl.DataFrame()
    if batch.height:
        yield batch
