"""SQL for values that seldom change: interruption rates, quotas and reserved rates.

Their tables have one row for each period in which a value held, from `since` to `confirmed_at`.
"""

from typing import Literal

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, register
from storage.db.tables.accounts import OURS
from storage.domain.frames import MARKET

Table = Literal["interruption_rates", "quotas", "reserved_rates"]
_KEYS: dict[Table, list[str]] = {
    "interruption_rates": MARKET,
    "quotas": ["provider", "region", "series"],
    "reserved_rates": [*MARKET, "years", "payment"],
}
_BY_ACCOUNT = ("quotas",)


def add(connection: DuckDBPyConnection, table: Table, seen: pl.DataFrame) -> None:
    """Confirms each value that is unchanged, and starts a new period for each that changed."""
    key = ", ".join(_KEYS[table])
    value_columns = [name for name in seen.columns if name not in (*_KEYS[table], "since", "confirmed_at")]
    is_unchanged = " AND ".join(f"latest.{name} = batch.{name}" for name in value_columns)
    register(connection, batch=seen.unique(_KEYS[table], keep="last"))
    compare = f"""
        SELECT batch.*, if({is_unchanged}, row, NULL) AS confirms
        FROM batch LEFT JOIN ({_latest_rows(table)}) latest USING ({key})
    """
    compared = fetch(connection, compare)
    register(connection, compared=compared)
    if compared["confirms"].is_not_null().any():
        connection.execute(f"""
            UPDATE {table} SET confirmed_at = compared.confirmed_at, since = least({table}.since, compared.since)
            FROM compared WHERE {table}.rowid = confirms AND {table}.confirmed_at <> compared.confirmed_at
        """)
    owner = f", {OURS} AS owner" if table in _BY_ACCOUNT else ""
    connection.execute(f"""
        INSERT INTO {table} BY NAME
        SELECT * EXCLUDE (confirms){owner} FROM compared WHERE confirms IS NULL ORDER BY {key}
    """)


def in_force(connection: DuckDBPyConnection, table: Table, until: int) -> pl.DataFrame:
    """The values that held at `until`."""
    latest = _latest_rows(table, "since <= $until")
    query = f"SELECT * EXCLUDE (row) REPLACE (least(confirmed_at, $until) AS confirmed_at) FROM ({latest})"
    return fetch(connection, query, {"until": until})


def _latest_rows(table: Table, where: str = "true") -> str:
    """A query for each key's latest row. That is the one stored last, whatever its dates say."""
    newest_first = f"PARTITION BY {', '.join(_KEYS[table])} ORDER BY rowid DESC"
    columns = "*"
    if table in _BY_ACCOUNT:
        columns, where = "* EXCLUDE (owner)", f"{where} AND owner = {OURS}"
    return f"SELECT rowid AS row, {columns} FROM {table} WHERE {where} QUALIFY row_number() OVER ({newest_first}) = 1"
