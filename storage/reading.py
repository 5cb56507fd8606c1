"""The queries that read the store."""

from collections.abc import Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from storage.frames import OWN_ACCOUNT
from storage.instance_types import EVERY_TYPE
from storage.places import EDGE_ZONE_SHAPE, ORDINARY_ZONE
from storage.times import DAY, Interval


def fetch(connection: DuckDBPyConnection, sql: str, parameters: object = ()) -> pl.DataFrame:
    return pl.DataFrame(connection.sql(sql, params=parameters).to_arrow_table())


def newest_record_time(connection: DuckDBPyConnection, until: int) -> int | None:
    newest = connection.execute("SELECT max(time) FROM complete_records WHERE time <= ?", [until]).fetchall()[0][0]
    return None if newest is None else int(newest)


def pools(connection: DuckDBPyConnection) -> pl.DataFrame:
    """A zone id gets our own account's name for it, or else a file's name where the files agree on one."""
    return fetch(
        connection,
        """
        WITH names AS (
            SELECT provider, zone_id, max(kind) AS kind,
                   max(name) FILTER (account = $own) AS own_name,
                   if(count(DISTINCT name) = 1, max(name), NULL) AS agreed_name
            FROM zones GROUP BY ALL
        )
        SELECT pool_id, provider, instance_type, product, region,
               coalesce(own_name, agreed_name, zone_name) AS availability_zone, zone_id AS availability_zone_id,
               account,
               coalesce(kind <> $ordinary, regexp_matches(coalesce(zone_id, zone_name), $edge), false) AS is_edge,
               availability_zone IS NOT NULL AND own_name IS NULL AND account <> $own AS name_is_foreign
        FROM pools LEFT JOIN names USING (provider, zone_id)
        ORDER BY provider, instance_type, product, region, availability_zone NULLS LAST, zone_id, account
        """,
        {"own": OWN_ACCOUNT, "ordinary": ORDINARY_ZONE, "edge": EDGE_ZONE_SHAPE},
    )


def records(
    connection: DuckDBPyConnection, since: int, until: int, pool_ids: Sequence[int] | None = None
) -> pl.DataFrame:
    """The records in the window, and each pool's last one before it. Of two prices for one second, the higher."""
    wanted = "pools" if pool_ids is None else "(SELECT unnest($pools::INTEGER[]) AS pool_id)"
    frame = fetch(
        connection,
        f"""
        WITH wanted AS (SELECT pool_id FROM {wanted}),
        last_days AS (
            SELECT pool_id, max((time, usd_per_hour)) AS last FROM complete_records SEMI JOIN wanted USING (pool_id)
            WHERE time < $since AND time >= $since - {2 * DAY} GROUP BY ALL
        ),
        -- Most pools are found above, without reading years of history.
        earlier AS (
            SELECT pool_id, max((time, usd_per_hour)) AS last
            FROM complete_records SEMI JOIN (FROM wanted ANTI JOIN last_days USING (pool_id)) USING (pool_id)
            WHERE time < $since - {2 * DAY} GROUP BY ALL
        )
        SELECT pool_id, time, usd_per_hour::DOUBLE AS usd_per_hour
        FROM complete_records SEMI JOIN wanted USING (pool_id) WHERE time BETWEEN $since AND $until
        UNION ALL SELECT pool_id, last[1], last[2]::DOUBLE FROM (FROM last_days UNION ALL FROM earlier)
        """,
        {"since": since, "until": until} | ({} if pool_ids is None else {"pools": list(pool_ids)}),
    )
    last_of_its_second = (pl.col("pool_id").diff(-1) != 0) | (pl.col("time").diff(-1) != 0)
    return frame.sort("pool_id", "time", "usd_per_hour").filter(last_of_its_second.fill_null(True))


def coverage(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(connection, "SELECT * FROM coverage")


def coverage_by_type(connection: DuckDBPyConnection) -> pl.DataFrame:
    """With a listing of every type spelt out as the types that it found."""
    return fetch(
        connection,
        """
        SELECT * FROM coverage WHERE instance_type <> $every
        UNION ALL BY NAME
        SELECT coverage.* REPLACE (types.instance_type AS instance_type)
        FROM coverage JOIN (SELECT DISTINCT provider, instance_type FROM pools) types USING (provider)
        WHERE coverage.instance_type = $every
        """,
        {"every": EVERY_TYPE},
    )


def on_demand(connection: DuckDBPyConnection, until: int, confirmed_by: int) -> pl.DataFrame:
    """The price in force at `until`, for each region, type and product."""
    return fetch(
        connection,
        """
        SELECT * REPLACE (least(confirmed_at, $by) AS confirmed_at, usd_per_hour::DOUBLE AS usd_per_hour)
        FROM on_demand_prices WHERE since <= $until
        QUALIFY row_number() OVER (
            PARTITION BY provider, region, instance_type, product
            ORDER BY least(on_demand_prices.confirmed_at, $until) DESC, since DESC, usd_per_hour DESC
        ) = 1
        """,
        {"until": until, "by": confirmed_by},
    )


def own_zones(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(connection, "SELECT * EXCLUDE (account) FROM zones WHERE account = ?", [OWN_ACCOUNT])


def specs(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(connection, "SELECT * FROM specs")


def offerings(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(
        connection, "SELECT offerings.*, accelerator FROM offerings LEFT JOIN specs USING (provider, instance_type)"
    )


def sold_in(connection: DuckDBPyConnection) -> pl.DataFrame:
    """Each type's regions, by any evidence."""
    sources = (f"SELECT provider, region, instance_type FROM {table}" for table in ("offerings", "on_demand_prices"))
    return fetch(connection, f"FROM ({' UNION '.join(sources)}) WHERE region <> ''")


def attempts(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(connection, "SELECT * FROM attempts ORDER BY provider, region, part")


def enabled_regions(connection: DuckDBPyConnection) -> list[str]:
    return fetch(connection, "SELECT region FROM enabled_regions ORDER BY region")["region"].to_list()


def is_simulated(connection: DuckDBPyConnection) -> bool:
    return bool(connection.execute("SELECT 1 FROM loads WHERE source = 'demo' LIMIT 1").fetchall())


def region_totals(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(
        connection,
        """
        WITH per_pool AS (
            SELECT pool_id, count(*) AS records, min(time) AS first, max(time) AS last
            FROM complete_records GROUP BY ALL
        ), stored AS (
            SELECT provider, region, count(DISTINCT instance_type) AS instance_types, count(*) AS pools,
                   sum(records)::BIGINT AS records, min(first) AS first_record_at, max(last) AS last_record_at
            FROM per_pool JOIN pools USING (pool_id) GROUP BY ALL
        ), checked AS (SELECT provider, region, max(until) AS price_checked_at FROM coverage GROUP BY ALL)
        SELECT * FROM stored FULL JOIN checked USING (provider, region)
    """,
    )


def records_per_region(connection: DuckDBPyConnection, load_id: int) -> dict[str, int]:
    query = "SELECT region, count(*) FROM records JOIN pools USING (pool_id) WHERE load_id = ? GROUP BY ALL"
    return dict(connection.execute(query, [load_id]).fetchall())


def records_of_load(connection: DuckDBPyConnection, load_id: int) -> int:
    return int(fetch(connection, "SELECT count(*) FROM records WHERE load_id = ?", [load_id]).item())


def own_label(connection: DuckDBPyConnection) -> str:
    return str(fetch(connection, "SELECT own_label FROM identity").item())


def time_span(connection: DuckDBPyConnection, pool_ids: Sequence[int], since: int, until: int) -> Interval | None:
    """The times of those pools' first and last records in the window."""
    query = """
        SELECT min(time), max(time) FROM complete_records
        WHERE time BETWEEN ? AND ? AND pool_id IN (SELECT unnest(?::INTEGER[]))
    """
    first, last = connection.execute(query, [since, until, list(pool_ids)]).fetchall()[0]
    return None if first is None else (first, last)
