"""SQL for spot price records."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, fetch_int, register
from storage.db.tables import loads, totals
from storage.db.tables.sorter import TIME_BITS, by_pool_and_time
from storage.domain.times import DAY, Interval

_BATCH_ROWS = 500_000
# More than any pool's id, so that one number can hold both a time and a pool.
_POOL_ID_LIMIT = 2**28
# From this many on, pools are picked by a string of bits. A join takes twice as long, and shuffles the records.
_MANY_POOLS = 5000


class Selection(NamedTuple):
    """Which records to read."""

    since: int
    until: int
    pool_ids: Sequence[int] | None = None  # None is every pool


def in_storage_order(records: pl.DataFrame) -> pl.DataFrame:
    """The `pool_id`, `time` and `usd_per_hour` of records, sorted by time and without duplicates, ready to `add`."""
    key = pl.col("time").cast(pl.Int64) * _POOL_ID_LIMIT + pl.col("pool_id")
    ordered = records.select(key.alias("key"), "usd_per_hour").sort("key")
    if (ordered["key"].diff() == 0).any():
        ordered = ordered.unique(maintain_order=True)
    return ordered.select(
        pool_id=(pl.col("key") % _POOL_ID_LIMIT).cast(pl.Int32),
        time=pl.col("key") // _POOL_ID_LIMIT,
        usd_per_hour="usd_per_hour",
    )


def add(connection: DuckDBPyConnection, records: pl.DataFrame, load_id: int, since: int | None = None) -> int:
    """Appends the records that are not stored yet, and counts them. `since` is where most of them begin."""
    if records.is_empty():
        return 0
    times = records["time"]
    first_recent = int(times[0]) if since is None else since - 2 * DAY
    visible = f"SELECT pool_id, time, usd_per_hour FROM {loads.visible_records(connection, load_id)}"
    stored = f"{visible} WHERE time BETWEEN {first_recent} AND {int(times[-1])}"
    # A listing includes each pool's last record before `since`, which is months old for a withdrawn pool.
    # Looking those times up one by one saves searching all the months between for duplicates.
    old_times = times.filter(times < first_recent).unique().to_list()
    if old_times:
        stored += f" UNION ALL {visible} WHERE time IN ({', '.join(map(str, old_times))})"

    new = "SELECT pool_id, time, usd_per_hour::DECIMAL(12, 6) AS usd_per_hour FROM batch"
    if connection.execute(f"{stored} LIMIT 1").fetchall():
        new = f"FROM ({new}) ANTI JOIN ({stored}) USING (pool_id, time, usd_per_hour) ORDER BY time, pool_id"
    register(connection, batch=records)
    return fetch_int(connection, f"INSERT INTO records SELECT *, ? FROM ({new})", [load_id])


def newest_times(connection: DuckDBPyConnection, until: int) -> dict[str, int]:
    """The time of each provider's newest record, up to `until`."""
    query = "SELECT provider, max(last_at) FROM {} JOIN pools USING (pool_id) GROUP BY ALL"
    newest = dict(connection.execute(query.format("pool_totals")).fetchall())
    if all(time <= until for time in newest.values()):
        return newest
    totals_then = "(SELECT pool_id, max(time) AS last_at FROM complete_records WHERE time <= ? GROUP BY ALL)"
    return dict(connection.execute(query.format(totals_then), [until]).fetchall())


def time_span(connection: DuckDBPyConnection, pool_ids: Sequence[int], since: int, until: int) -> Interval | None:
    """The times of those pools' first and last records between `since` and `until`, if they have any."""
    query = """
        SELECT min(time), max(time) FROM complete_records
        WHERE time BETWEEN ? AND ? AND pool_id IN (SELECT unnest(?::INTEGER[]))
    """
    first, last = connection.execute(query, [since, until, list(pool_ids)]).fetchall()[0]
    if first is None:
        return None
    return first, last


def count_by_pool(connection: DuckDBPyConnection, pool_ids: Sequence[int], since: int, until: int) -> pl.DataFrame:
    """The `pool_id` and the number of `records` of each of those pools that has any between `since` and `until`."""
    wanted = _among(connection, pl.Series(pool_ids, dtype=pl.Int32), "wanted")
    records = _keyed_records(connection, since, until, wanted)
    return fetch(connection, f"SELECT pool_id, count(*) AS records FROM ({records}) GROUP BY ALL")


def read(connection: DuckDBPyConnection, selections: Sequence[Selection]) -> pl.DataFrame:
    """The selected records, and each pool's last one before them, sorted by pool and time.

    Where a pool has two prices for one second, the higher counts.
    """
    all_pools = totals.by_pool(connection)
    earlier: list[pl.DataFrame] = []
    queries = []
    for number, (since, until, pool_ids) in enumerate(selections):
        pools, wanted = all_pools, "true"
        if pool_ids is not None:
            pools = all_pools.filter(pl.col("pool_id").is_in(pool_ids))
            wanted = _among(connection, pools["pool_id"], f"wanted_{number}")
        earlier += _last_records_before(connection, pools, since)
        queries.append(_keyed_records(connection, since, until, wanted))
    query = " UNION ALL ".join(queries)
    openings = pl.concat(earlier)

    counts = [
        openings.select(pool_id=pl.col("key") // 2**TIME_BITS, records=pl.lit(1, pl.Int64)),
        fetch(connection, f"SELECT pool_id::BIGINT AS pool_id, count(*) AS records FROM ({query}) GROUP BY ALL"),
    ]
    batches = connection.sql(f"SELECT key, usd_per_hour FROM ({query})").to_arrow_reader(_BATCH_ROWS)
    return by_pool_and_time(pl.concat(counts), chain([openings], map(pl.DataFrame, batches)))


def _among(connection: DuckDBPyConnection, pool_ids: pl.Series, table: str) -> str:
    """A condition that holds for those pools' records. It may need a table, which then gets that name."""
    if len(pool_ids) < _MANY_POOLS:
        register(connection, **{table: pool_ids.to_frame("pool_id")})
        return f"pool_id IN (FROM {table})"
    ids = pool_ids.to_numpy()
    first, last = int(ids.min()), int(ids.max())
    bits = np.full(last + 2, b"0")
    bits[ids] = b"1"
    in_range = f"pool_id BETWEEN {first} AND {last}"
    if b"0" not in bits[first:last]:
        return in_range
    return f"{in_range} AND get_bit('{bits.tobytes().decode()}'::BIT, least(pool_id, {last + 1})) = 1"


def _keyed_records(connection: DuckDBPyConnection, since: int, until: int, wanted: str) -> str:
    """A query for records with the key that `ordering` sorts by. `wanted` is a condition on their pools."""
    return f"""
        SELECT pool_id, (pool_id::BIGINT << {TIME_BITS}) + time AS key, usd_per_hour::DOUBLE AS usd_per_hour
        FROM {loads.visible_records(connection)}
        WHERE time BETWEEN {since} AND {until} AND {wanted}
    """


def _last_records_before(connection: DuckDBPyConnection, pools: pl.DataFrame, since: int) -> Iterator[pl.DataFrame]:
    """The key and price of each pool's last record before `since`. `pools` has their totals."""
    key = pl.col("pool_id").cast(pl.Int64) * 2**TIME_BITS + pl.col("last_at")
    yield pools.filter(pl.col("last_at") < since).select(key.alias("key"), "usd_per_hour")

    # Most pools have a record every day, so the search widens only for the few that don't.
    missing = pools.filter(pl.col("first_at") < since, pl.col("last_at") >= since)
    end = since
    for start in (since - 2 * DAY, since - 40 * DAY, 0):
        if missing.is_empty():
            return
        wanted = _among(connection, missing["pool_id"], "missing")
        found = fetch(connection, _keyed_records(connection, start, end - 1, wanted))
        yield found.filter(pl.col("key") == pl.col("key").max().over("pool_id")).drop("pool_id")
        missing = missing.join(found, "pool_id", "anti")
        end = start
