"""SQL for what has been seen of spot capacity: probes and runs."""

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, fetch_int, register
from storage.db.tables.accounts import OURS
from storage.domain.clouds.aws import AWS
from storage.domain.evidence import OUTCOMES, PROBES, RUNNING, RUNS, Evidence
from storage.domain.frames import OWN_ACCOUNT, pool_account

_ACCOUNT = pool_account(pl.col("account"))
# The rows that the account sees: its own, and those that all share.
PROBES_SEEN = f"(SELECT * EXCLUDE (owner) FROM probes WHERE owner IN ('', {OURS}))"
RUNS_SEEN = f"(SELECT * EXCLUDE (owner) FROM runs WHERE owner IN ('', {OURS}))"

# Our own zone names get their ids, which is how collected pools are known.
WITH_OWN_IDS = f"""
    SELECT seen.* REPLACE (
        coalesce(seen.availability_zone_id, own.zone_id) AS availability_zone_id,
        if(own.zone_id IS NULL, seen.account, '') AS account
    )
    FROM ({{}}) seen LEFT JOIN (
        SELECT provider, name, min(zone_id) AS zone_id FROM zones WHERE account = {OURS}
        GROUP BY ALL HAVING count(DISTINCT zone_id) = 1
    ) own ON seen.account = '{OWN_ACCOUNT}' AND own.provider = seen.provider AND own.name = seen.availability_zone
"""


def needs_account(evidence: Evidence) -> bool:
    """Whether a file's evidence has rows that belong to an account: runs on AWS, or probes by its zone names."""
    return AWS in evidence.runs["provider"] or OWN_ACCOUNT in evidence.probes.select(_ACCOUNT)["account"]


def add(connection: DuckDBPyConnection, evidence: Evidence, is_own_usage: bool = False) -> int:
    """Stores what is not stored yet, and counts it. A file's probes are shared, unless they have our zone names."""
    added = 0
    if evidence.probes.height:
        added += _add_probes(connection, evidence.probes, is_own_usage)
    if evidence.runs.height:
        added += _add_runs(connection, evidence.runs)
    return added


def _add_probes(connection: DuckDBPyConnection, probes: pl.DataFrame, is_own_usage: bool) -> int:
    register(connection, batch=probes.with_columns(_ACCOUNT).select(PROBES.names()))
    stored = f"FROM {PROBES_SEEN} WHERE time BETWEEN $1 AND $2"
    # An export gives our own zones their ids, and must add nothing when it comes back.
    identified = WITH_OWN_IDS.format(f"{stored} AND account = '{OWN_ACCOUNT}'")
    insert = f"""
        INSERT INTO probes SELECT *, if($3 OR account = '{OWN_ACCOUNT}', {OURS}, '')
        FROM (FROM batch EXCEPT {stored} EXCEPT {identified}) ORDER BY time
    """
    return fetch_int(connection, insert, [probes["time"].min(), probes["time"].max(), is_own_usage])


def _add_runs(connection: DuckDBPyConnection, runs: pl.DataFrame) -> int:
    """Of two reports of one run, one that saw it end counts, and else the later."""
    register(connection, batch=runs.with_columns(_ACCOUNT).select(RUNS.names()))
    before = fetch_int(connection, "SELECT count(*) FROM runs")
    merged = fetch(
        connection,
        f"""
        FROM (FROM {RUNS_SEEN} SEMI JOIN batch USING (run_id) UNION ALL FROM batch)
        QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY list_position(?, outcome), until DESC, start) = 1
        """,
        [OUTCOMES],
    )
    register(connection, merged=merged)
    connection.execute(f"""
        DELETE FROM runs WHERE owner IN ('', {OURS}) AND run_id IN (SELECT run_id FROM merged);
        INSERT INTO runs SELECT *, if(provider = '{AWS}', {OURS}, '') FROM merged;
    """)
    return fetch_int(connection, "SELECT count(*) FROM runs") - before


def remove(connection: DuckDBPyConnection, evidence: Evidence) -> None:
    """Deletes the account's rows that are stored just as given."""
    for table, rows in (("probes", evidence.probes), ("runs", evidence.runs)):
        if rows.height:
            register(connection, batch=rows.with_columns(_ACCOUNT))
            same = " AND ".join(f"{table}.{name} IS NOT DISTINCT FROM batch.{name}" for name in rows.columns)
            connection.execute(f"DELETE FROM {table} USING batch WHERE owner = {OURS} AND {same}")


def probes(connection: DuckDBPyConnection, span: int, until: int) -> pl.DataFrame:
    """Each type's newest `span` seconds of probes, up to `until`."""
    if not span:
        return PROBES.to_frame()
    newest = f"""
        FROM {PROBES_SEEN} WHERE time <= $until
        QUALIFY time >= max(time) OVER (PARTITION BY provider, instance_type) - $span
    """
    return fetch(connection, WITH_OWN_IDS.format(newest), {"span": span, "until": until})


def runs(connection: DuckDBPyConnection, until: int, table: str = RUNS_SEEN) -> pl.DataFrame:
    """Every run as it stood at `until`, when one that ended later was still running."""
    as_it_stood = f"""
        SELECT * REPLACE (least(until, $until) AS until, if(until > $until, $running, outcome) AS outcome)
        FROM {table} WHERE start <= $until
    """
    return fetch(connection, WITH_OWN_IDS.format(as_it_stood), {"until": until, "running": RUNNING})


def counts(connection: DuckDBPyConnection) -> tuple[int, int]:
    """How many probes and runs the account sees."""
    count = "SELECT count(*) FROM {}"
    return fetch_int(connection, count.format(PROBES_SEEN)), fetch_int(connection, count.format(RUNS_SEEN))
