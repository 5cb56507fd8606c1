"""SQL for attempts: how the latest try at each part of a collection went."""

from collections.abc import Sequence
from dataclasses import asdict

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, register
from storage.db.tables.accounts import OURS
from storage.domain.clouds.aws import AWS
from storage.domain.frames import POLL, PUBLIC_CATALOGUE, PUBLIC_DATE, Attempt

_KEY = "provider, region, part, subject"
_NEED_NO_ACCOUNT = (POLL, PUBLIC_CATALOGUE, PUBLIC_DATE)


def read(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The account's latest attempt at each provider, region, part and subject, and when any account last succeeded."""
    query = f"""
        SELECT * EXCLUDE (owner), max(succeeded_at) OVER (PARTITION BY {_KEY}) AS any_succeeded_at FROM attempts
        QUALIFY owner IN ('', {OURS}) ORDER BY provider, region, part
    """
    return fetch(connection, query)


def read_any_accounts(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The latest attempt at each provider, region, part and subject, whichever account made it."""
    query = f"""
        SELECT * EXCLUDE (owner) FROM attempts
        QUALIFY row_number() OVER (PARTITION BY {_KEY} ORDER BY attempted_at DESC) = 1 ORDER BY provider, region, part
    """
    return fetch(connection, query)


def add(connection: DuckDBPyConnection, attempts: Sequence[Attempt]) -> None:
    """Stores attempts in place of the earlier ones, keeping the time of the last success."""
    register(connection, tried=pl.DataFrame(map(asdict, attempts), schema_overrides={"error": pl.String}))
    owned = f"(SELECT *, if(provider = '{AWS}' AND part NOT IN {_NEED_NO_ACCOUNT}, {OURS}, '') AS owner FROM tried)"
    connection.execute(f"""
        -- A later attempt at a part supersedes its errors, even those about another subject.
        UPDATE attempts SET error = NULL
        WHERE error IS NOT NULL
          AND (provider, region, part, owner) IN (SELECT (provider, region, part, owner) FROM {owned});

        MERGE INTO attempts USING {owned} batch USING ({_KEY}, owner)
        WHEN MATCHED THEN UPDATE SET
            attempted_at = time, error = batch.error, succeeded_at = if(batch.error IS NULL, time, succeeded_at),
            failures_in_a_row = if(batch.error IS NULL, 0, failures_in_a_row + 1)
        WHEN NOT MATCHED THEN INSERT VALUES (
            batch.provider, batch.region, batch.part, batch.subject,
            time, if(batch.error IS NULL, time, NULL), batch.error, if(batch.error IS NULL, 0, 1), batch.owner
        );
    """)


def keep_only_regions(connection: DuckDBPyConnection, provider: str, regions: Sequence[str]) -> None:
    """Forgets the provider's other regions. They are no longer tried, so nothing else would clear their errors."""
    forget = f"DELETE FROM attempts WHERE owner = {OURS} AND provider = ? AND region NOT IN ?"
    connection.execute(forget, [provider, ["", *regions]])
