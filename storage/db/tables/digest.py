"""Tells whether a provider's stored past has changed, without reading it."""

import hashlib

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch
from storage.db.tables import coverage, loads, pools
from storage.domain.times import DAY


def of_prices(connection: DuckDBPyConnection, provider: str, until: int) -> str:
    """Changes with the provider's records, pools and coverage up to `until`, and with nothing that came later.

    Records are only ever added, so counting them is enough. The last day's prices tell one store from another.
    """
    query = f"""
        SELECT pool_id, records - coalesce(later, 0) AS records, last_day FROM pool_totals LEFT JOIN (
            SELECT pool_id, count(*) FILTER (time > $until) AS later,
                   bit_xor(hash(time, usd_per_hour)) FILTER (time <= $until) AS last_day
            FROM {loads.visible_records(connection)} WHERE time > $until - {DAY} GROUP BY ALL
        ) USING (pool_id)
    """
    counts = fetch(connection, query, {"until": until}).filter(pl.col("records") > 0)
    # Without zone names, so that all accounts share the models.
    held = pools.read(connection).filter(provider=provider).join(counts, "pool_id")
    held = held.drop("availability_zone", "name_is_foreign")
    watched = coverage.cut_at(coverage.read_by_type(connection).filter(provider=provider), pl.lit(until))
    return of_frames(held, watched)


def of_frames(*frames: pl.DataFrame) -> str:
    """The same for the same rows in any order, with one version of Polars."""
    return hashlib.sha256(b"".join(frame.hash_rows().sort().to_numpy().tobytes() for frame in frames)).hexdigest()
