"""SQL for pools and the names of their zones.

A zone's id means the same to every account, and its name does not. So a pool is known by its zone's id if we have
one, else by its zone's name within one account, else by its region alone.
"""

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import MARKET_COLUMNS, fetch, register
from storage.db.tables import totals
from storage.db.tables.accounts import IS_ANOTHERS, OURS, stored_name
from storage.domain.clouds.aws import EDGE_ZONE_SHAPE, ORDINARY_ZONE
from storage.domain.frames import MARKET, OWN_ACCOUNT, pool_account

_SAME_POOL = " AND ".join(
    f"pools.{column} IS NOT DISTINCT FROM batch.{column}" for column in [*MARKET, "zone_id", "zone_name", "account"]
)
# What another account sees the first one as, since OWN_ACCOUNT is then itself.
_FIRST_ACCOUNT = f"{OWN_ACCOUNT}-first"


def read(connection: DuckDBPyConnection) -> pl.DataFrame:
    """Every pool. One that only another account's name is known for counts as ours, but with a foreign name."""
    return read_by_account(connection).with_columns(pl.col("account").str.replace(f"^{OWN_ACCOUNT}-.*", OWN_ACCOUNT))


def read_by_account(connection: DuckDBPyConnection) -> pl.DataFrame:
    """Every pool. A zone id gets our own account's name for it, or else the name that all imported files agree on."""
    query = f"""
        WITH names AS (
            SELECT provider, zone_id, max(kind) AS kind, max(name) FILTER (account = {OURS}) AS own_name,
                   list(DISTINCT name) FILTER (NOT {IS_ANOTHERS}) AS known_names
            FROM zones GROUP BY ALL
        )
        SELECT pool_id, provider, instance_type, product, region,
               coalesce(own_name, if(len(known_names) = 1, known_names[1], NULL), zone_name) AS availability_zone,
               zone_id AS availability_zone_id,
               CASE pools.account WHEN {OURS} THEN $own WHEN $own THEN '{_FIRST_ACCOUNT}' ELSE pools.account END
                   AS account,
               coalesce(kind <> $ordinary, regexp_matches(coalesce(zone_id, zone_name), $edge), false) AS is_edge,
               availability_zone IS NOT NULL AND own_name IS NULL AND pools.account <> {OURS} AS name_is_foreign
        FROM pools LEFT JOIN names USING (provider, zone_id)
        ORDER BY provider, instance_type, product, region, availability_zone NULLS LAST, zone_id, pools.account
    """
    return fetch(connection, query, {"own": OWN_ACCOUNT, "ordinary": ORDINARY_ZONE, "edge": EDGE_ZONE_SHAPE})


def find_or_create(connection: DuckDBPyConnection, pools: pl.DataFrame) -> pl.Series:
    """The `pool_id` of each row of POOL_FIELDS and `account`."""
    batch = pools.with_row_index("position").select(
        "position",
        *MARKET,
        pool_account(pl.col("account").replace(OWN_ACCOUNT, stored_name(connection))),
        zone_id="availability_zone_id",
        zone_name=pl.when(pl.col("availability_zone_id").is_null()).then("availability_zone"),
    )
    register(connection, batch=batch)
    connection.execute(f"""
        INSERT INTO pools BY NAME
        SELECT (SELECT coalesce(max(pool_id), 0) FROM pools)
                   + row_number() OVER (ORDER BY {MARKET_COLUMNS}, zone_id, zone_name) AS pool_id, *
        FROM (SELECT DISTINCT {MARKET_COLUMNS}, zone_id, zone_name, account FROM batch) batch
        ANTI JOIN pools ON {_SAME_POOL}
    """)
    return fetch(connection, f"SELECT pool_id FROM batch JOIN pools ON {_SAME_POOL} ORDER BY position")["pool_id"]


def own_zones(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The zones as our own account names them."""
    return fetch(connection, f"SELECT * EXCLUDE (account) FROM zones WHERE account = {OURS}")


def store_label(connection: DuckDBPyConnection) -> str:
    """What tells this store, and its copies, from others. Its exports call the first account so."""
    return str(fetch(connection, "SELECT own_label FROM identity").item())


def own_label(connection: DuckDBPyConnection) -> str:
    """What this store's exports call our own account."""
    return _label(connection, stored_name(connection))


def other_labels(connection: DuckDBPyConnection) -> dict[str, str]:
    """What exports call the other accounts, by their names in `read_by_account`. No import takes these for its own."""
    names = fetch(connection, f"SELECT DISTINCT account FROM pools WHERE {IS_ANOTHERS}")["account"]
    return {_FIRST_ACCOUNT if name == OWN_ACCOUNT else name: f"not-{_label(connection, name)}" for name in names}


def _label(connection: DuckDBPyConnection, account: str) -> str:
    # Only the start of a digest, which is too little to work out an account's id from.
    return store_label(connection) + account.removeprefix(OWN_ACCOUNT)[:7]


def add_zones(connection: DuckDBPyConnection, zones: pl.DataFrame, account: str) -> None:
    """Stores one account's names for zones. Ours replace those that we had. Those from files add up."""
    register(connection, batch=zones)
    if account == OWN_ACCOUNT:
        account = stored_name(connection)
        delete_outdated = """
            DELETE FROM zones USING batch
            WHERE account = ? AND (zones.provider, zones.zone_id) = (batch.provider, batch.zone_id)
              AND (zones.name <> batch.name OR (batch.kind IS NOT NULL AND zones.kind IS DISTINCT FROM batch.kind))
        """
        connection.execute(delete_outdated, [account])
    insert_new = """
        INSERT INTO zones SELECT DISTINCT provider, region, name, zone_id, kind, $1 FROM batch
        ANTI JOIN (SELECT * FROM zones WHERE account = $1) USING (provider, zone_id, name)
    """
    connection.execute(insert_new, [account])


def add_zones_of(connection: DuckDBPyConnection, pools: pl.DataFrame) -> None:
    """Stores the zone names of the pools that come with both a name and an id."""
    named = pools.select("provider", "region", "account", name="availability_zone", zone_id="availability_zone_id")
    for (account,), zones in named.drop_nulls().unique().group_by("account"):
        add_zones(connection, zones.drop("account").with_columns(kind=pl.lit(None, pl.String)), str(account))


def merge_identified(connection: DuckDBPyConnection) -> None:
    """Moves the records of pools known by one of our own zone names to the pool of that zone's id, once we have it."""
    query = f"""
        SELECT pool_id AS old_id, provider, instance_type, product, region, name AS availability_zone,
               zones.zone_id AS availability_zone_id, account
        FROM pools JOIN zones USING (provider, region, account) WHERE account = {OURS} AND zone_name = name
        QUALIFY count(*) OVER (PARTITION BY pool_id) = 1
    """
    identified = fetch(connection, query)
    if identified.is_empty():
        return
    register(connection, moves=identified.select("old_id", find_or_create(connection, identified)))
    connection.execute("""
        INSERT INTO records
        SELECT moves.pool_id, time, usd_per_hour, load_id FROM records JOIN moves ON records.pool_id = old_id
        WHERE (moves.pool_id, time, usd_per_hour) NOT IN (
            SELECT (pool_id, time, usd_per_hour) FROM complete_records SEMI JOIN moves USING (pool_id)
        ) ORDER BY time;
        DELETE FROM records WHERE pool_id IN (SELECT old_id FROM moves);
        -- The old pools stay while an import is running, since it may still add to them.
        DELETE FROM pools WHERE pool_id IN (SELECT old_id FROM moves) AND NOT EXISTS (FROM loads WHERE NOT complete);
        DELETE FROM pool_totals WHERE pool_id IN (SELECT old_id FROM moves UNION SELECT pool_id FROM moves);
    """)
    totals.add(connection, "SELECT * FROM complete_records SEMI JOIN moves USING (pool_id)")
