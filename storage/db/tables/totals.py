"""SQL for each pool's running totals, which spare routine queries from reading years of records."""

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch


def add(connection: DuckDBPyConnection, records_query: str) -> None:
    """Counts the records of a query into their pools' totals. Each record must be counted only once."""
    connection.execute(f"""
        MERGE INTO pool_totals USING (
            SELECT spans.*, max(usd_per_hour) AS price FROM (
                SELECT pool_id, count(*) AS added, min(time) AS first, max(time) AS last
                FROM ({records_query}) GROUP BY ALL
            ) spans JOIN ({records_query}) own ON own.pool_id = spans.pool_id AND time = last GROUP BY ALL
        ) new USING (pool_id)
        WHEN MATCHED THEN UPDATE SET
            records = records + added, first_at = least(first_at, first), last_at = greatest(last_at, last),
            last_usd_per_hour = if((last, price) > (last_at, last_usd_per_hour), price, last_usd_per_hour)
        WHEN NOT MATCHED THEN INSERT VALUES (new.pool_id, added, first, last, price)
    """)


def by_pool(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The times of each pool's first and last records, and its last price."""
    query = "SELECT pool_id, first_at, last_at, last_usd_per_hour::DOUBLE AS usd_per_hour FROM pool_totals"
    return fetch(connection, query)


def by_region(connection: DuckDBPyConnection) -> pl.DataFrame:
    """How much each region holds, and when its prices were last checked."""
    query = """
        WITH stored AS (
            SELECT provider, region, count(DISTINCT instance_type) AS instance_types, count(*) AS pools,
                   sum(records)::BIGINT AS records, min(first_at) AS first_record_at, max(last_at) AS last_record_at
            FROM pool_totals JOIN pools USING (pool_id) GROUP BY ALL
        ), checked AS (SELECT provider, region, max(until) AS price_checked_at FROM coverage GROUP BY ALL)
        SELECT * FROM stored FULL JOIN checked USING (provider, region)
    """
    return fetch(connection, query)


def last_regional_prices(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The last record of each pool that has no zone, and when its provider was last polled for it."""
    query = """
        SELECT pool_id, provider, region, instance_type, product, checked_at,
               last_at, last_usd_per_hour::DOUBLE AS usd_per_hour
        FROM pools JOIN pool_totals USING (pool_id) LEFT JOIN (
            SELECT provider, region, instance_type, product, max(until) AS checked_at
            FROM coverage WHERE source = provider GROUP BY ALL
        ) USING (provider, region, instance_type, product)
        WHERE zone_id IS NULL AND zone_name IS NULL
    """
    return fetch(connection, query)
