"""SQL for on-demand prices. Each has the time from which it held, and the time when it was last confirmed."""

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import MARKET_COLUMNS, fetch, register
from storage.domain.frames import MARKET
from storage.domain.times import HOUR


def read_history(connection: DuckDBPyConnection) -> pl.DataFrame:
    """Every price that was ever stored."""
    return fetch(connection, "SELECT * REPLACE (usd_per_hour::DOUBLE AS usd_per_hour) FROM on_demand_prices")


def in_force(connection: DuckDBPyConnection, until: int) -> pl.DataFrame:
    """The price in force at `until`, for each region, type and product."""
    query = f"""
        SELECT * REPLACE (usd_per_hour::DOUBLE AS usd_per_hour)
        FROM on_demand_prices WHERE since <= $until
        QUALIFY row_number() OVER (
            PARTITION BY {MARKET_COLUMNS}
            ORDER BY least(on_demand_prices.confirmed_at, $until) DESC, since DESC, usd_per_hour DESC
        ) = 1
    """
    return fetch(connection, query, {"until": until})


def add_history(connection: DuckDBPyConnection, prices: pl.DataFrame) -> None:
    """Stores prices from a file, with the dates that they come with."""
    if prices.is_empty():
        return
    register(connection, batch=prices)
    connection.execute("""
        INSERT INTO on_demand_prices
        SELECT * REPLACE (usd_per_hour::DECIMAL(12, 6) AS usd_per_hour) FROM batch EXCEPT FROM on_demand_prices
    """)


def add_current(connection: DuckDBPyConnection, prices: pl.DataFrame, now: int) -> None:
    """Stores the prices that a provider lists now.

    An unchanged price is confirmed. A new one starts on its listed date, or now if we saw the old one after that date.
    """
    # A price confirmed by a clock that ran ahead would hide all others.
    reset = "UPDATE on_demand_prices SET since = least(since, $1), confirmed_at = $1 WHERE confirmed_at > $2"
    connection.execute(reset, [now - 1, now + HOUR])

    register(connection, batch=prices.unique(MARKET, keep="last"))
    beside_last_seen = f"""
        SELECT {MARKET_COLUMNS}, confirmed_at AS seen_at, usd_per_hour AS seen, batch.since, listed_at, listed
        FROM (
            SELECT {MARKET_COLUMNS}, since, confirmed_at AS listed_at, usd_per_hour::DECIMAL(12, 6) AS listed FROM batch
        ) batch LEFT JOIN on_demand_prices USING ({MARKET_COLUMNS})
        QUALIFY row_number() OVER (
            PARTITION BY {MARKET_COLUMNS} ORDER BY confirmed_at DESC, on_demand_prices.since DESC
        ) = 1
    """
    register(connection, latest=fetch(connection, beside_last_seen))
    same_market = " AND ".join(f"on_demand_prices.{column} = latest.{column}" for column in MARKET)
    connection.execute(f"""
        MERGE INTO on_demand_prices USING latest
        ON {same_market} AND confirmed_at = seen_at AND usd_per_hour = seen AND seen = listed
        WHEN MATCHED THEN UPDATE SET confirmed_at = greatest(confirmed_at, listed_at)
        WHEN NOT MATCHED THEN INSERT VALUES (
            latest.provider, latest.region, latest.instance_type, latest.product,
            if(latest.since <= seen_at, listed_at, latest.since), listed_at, listed
        )
    """)
