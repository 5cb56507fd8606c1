"""Reads a whole database back, to learn whether it can be trusted."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from storage.db.engine import schema
from storage.db.engine.failures import Damaged
from storage.db.engine.sql import fetch_int
from storage.db.tables import loads
from storage.domain.errors import plural, some_of

_POOLS_IN_DISAGREEMENT = """
    WITH counted AS (
        SELECT pool_id, count(*) AS records, min(time) AS first_at, max(time) AS last_at
        FROM complete_records GROUP BY ALL
    )
    SELECT count(*) FROM counted FULL JOIN pool_totals noted USING (pool_id)
    WHERE (counted.records, counted.first_at, counted.last_at)
              IS DISTINCT FROM (noted.records, noted.first_at, noted.last_at)
       OR pool_id NOT IN (SELECT pool_id FROM pools)
"""


@dataclass(frozen=True)
class Contents:
    """What a sound database holds."""

    records: int
    pools: int
    last_record_at: int | None
    simulated: bool


def verify(connection: DuckDBPyConnection, name: object) -> Contents:
    """Reads every value, and checks the records against their totals. `name` is what errors call the database."""
    listed = connection.execute("SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()")
    tables = {table for (table,) in listed.fetchall()}
    expected = schema.tables_of(schema.stored_version(connection) or 1)
    if missing := expected - tables:
        raise Damaged(name, f"it lacks these tables: {some_of(missing)}")

    # DuckDB checks a block's checksum when it reads the block, and hashing every row makes it read them all.
    for table in sorted(expected):
        connection.execute(f"SELECT bit_xor(hash(row)) FROM {table} row").fetchall()

    if wrong := fetch_int(connection, _POOLS_IN_DISAGREEMENT):
        raise Damaged(name, f"the records of {plural(wrong, 'pool')} disagree with its own totals")
    totals = "SELECT coalesce(sum(records), 0), count(*), max(last_at) FROM pool_totals"
    records, pools, last_record_at = connection.execute(totals).fetchall()[0]
    return Contents(records, pools, last_record_at, loads.is_simulated(connection))
