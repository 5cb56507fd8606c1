"""Passes frames and values between Polars and a DuckDB connection."""

import polars as pl
from duckdb import DuckDBPyConnection

from storage.domain.frames import MARKET

MARKET_COLUMNS = ", ".join(MARKET)


def fetch(connection: DuckDBPyConnection, query: str, parameters: object = ()) -> pl.DataFrame:
    """Runs a query, and returns all its rows."""
    return pl.DataFrame(connection.sql(query, params=parameters).to_arrow_table())


def fetch_int(connection: DuckDBPyConnection, query: str, parameters: object = ()) -> int:
    """Runs a statement that yields one number, such as a count."""
    return int(connection.execute(query, parameters).fetchall()[0][0])


def register(connection: DuckDBPyConnection, **frames: pl.DataFrame) -> None:
    """Lets the statements that follow read each frame as a table of that name."""
    for name, frame in frames.items():
        connection.register(name, frame.to_arrow())
