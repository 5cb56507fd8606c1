"""SQL for the catalogue, as last seen: each type's specs, where it is offered, and the account's regions."""

from collections.abc import Mapping, Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, register
from storage.db.tables.accounts import OURS


def specs(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The hardware of each instance type."""
    return fetch(connection, "SELECT * FROM specs")


def replace_specs(connection: DuckDBPyConnection, new_specs: pl.DataFrame) -> None:
    """Stores the specs that are new or have changed."""
    register(connection, batch=new_specs.unique(["provider", "instance_type"]))
    connection.execute("""
        DELETE FROM specs WHERE (provider, instance_type) IN (
            SELECT (provider, instance_type) FROM (SELECT * FROM batch EXCEPT SELECT * FROM specs)
        );
        INSERT INTO specs SELECT * FROM batch EXCEPT SELECT * FROM specs;
    """)


def offerings(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The types that each region lists, with their accelerators."""
    query = "SELECT offerings.*, accelerator FROM offerings LEFT JOIN specs USING (provider, instance_type)"
    return fetch(connection, query)


def replace_offerings(connection: DuckDBPyConnection, offered: Mapping[tuple[str, str], Sequence[str]]) -> None:
    """Replaces some regions' lists of types. `offered` is keyed by provider and region."""
    columns = {"provider": pl.String(), "region": pl.String(), "names": pl.List(pl.String)}
    rows = [(provider, region, list(names)) for (provider, region), names in offered.items()]
    register(connection, batch=pl.DataFrame(rows, columns, orient="row"))
    connection.execute("""
        DELETE FROM offerings WHERE (provider, region) IN (SELECT (provider, region) FROM batch);
        INSERT INTO offerings SELECT DISTINCT provider, region, unnest(names) FROM batch;
    """)


def sold_in(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The regions that either list a type, or have an on-demand price for it."""
    query = """
        FROM (
            SELECT provider, region, instance_type FROM offerings
            UNION SELECT provider, region, instance_type FROM on_demand_prices
        ) WHERE region <> ''
    """
    return fetch(connection, query)


def enabled_regions(connection: DuckDBPyConnection) -> list[str]:
    """The regions that the account can use."""
    rows = connection.execute(f"SELECT region FROM enabled_regions WHERE owner = {OURS} ORDER BY region").fetchall()
    return [region for (region,) in rows]


def replace_enabled_regions(connection: DuckDBPyConnection, provider: str, regions: Sequence[str]) -> None:
    """Replaces the list of regions that the account can use."""
    connection.execute(f"DELETE FROM enabled_regions WHERE owner = {OURS} AND provider = ?", [provider])
    connection.execute(f"INSERT INTO enabled_regions SELECT ?, unnest(?::TEXT[]), {OURS}", [provider, list(regions)])
