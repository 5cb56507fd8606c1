"""SQL for the evidence on whether spot capacity can be had and kept: interruption rates and placement scores."""

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import MARKET_COLUMNS, fetch, register
from storage.db.tables import dated_values
from storage.db.tables.accounts import OURS
from storage.domain.frames import MARKET
from storage.domain.times import HOUR, WEEK

_OUR_SCORES = f"(SELECT * EXCLUDE (owner) FROM placement_scores WHERE owner = {OURS})"


def add_preemptions(connection: DuckDBPyConnection, days: pl.DataFrame) -> None:
    """Stores daily preemption rates. A day that is already stored keeps its rate."""
    register(connection, batch=days.unique([*MARKET, "since"]))
    connection.execute(f"INSERT INTO preemptions FROM batch ANTI JOIN preemptions USING ({MARKET_COLUMNS}, since)")


def interruption_rates(connection: DuckDBPyConnection, until: int) -> pl.DataFrame:
    """The published bands in force at `until`, and the mean of the last week wherever rates are daily."""
    weekly_means = f"""
        SELECT {MARKET_COLUMNS}, min(since) AS since, max(until) AS confirmed_at,
               avg(ratio) AS low_ratio, avg(ratio) AS high_ratio
        FROM (
            FROM preemptions WHERE until <= ?
            QUALIFY until > max(until) OVER (PARTITION BY {MARKET_COLUMNS}) - {WEEK}
        ) GROUP BY ALL
    """
    bands = dated_values.in_force(connection, "interruption_rates", until)
    return pl.concat([bands, fetch(connection, weekly_means, [until])])


def add_scores(connection: DuckDBPyConnection, scores: pl.DataFrame, now: int) -> None:
    """Stores placement scores."""
    # Scores dated by a clock that ran ahead would hide all others.
    connection.execute("DELETE FROM placement_scores WHERE time > ?", [now + HOUR])
    register(connection, batch=scores)
    connection.execute(
        f"""
        INSERT INTO placement_scores
        SELECT *, {OURS} FROM (FROM batch EXCEPT FROM {_OUR_SCORES} WHERE time >= ?) ORDER BY time
        """,
        [scores["time"].min()],
    )


def latest_scores(connection: DuckDBPyConnection, until: int) -> pl.DataFrame:
    """The scores in each region's last reply. A zone that it left out has no score, whatever it had before."""
    query = f"""
        SELECT * FROM {_OUR_SCORES} WHERE (provider, region, instance_type, time) IN (
            SELECT (provider, region, instance_type, max(time)) FROM {_OUR_SCORES} WHERE time <= ?
            GROUP BY provider, region, instance_type
        ) AND score IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY provider, instance_type, zone_id ORDER BY nodes DESC, score) = 1
    """
    return fetch(connection, query, [until])


def score_history(connection: DuckDBPyConnection, since: int, until: int) -> pl.DataFrame:
    """Every placement score between two times."""
    return fetch(connection, f"SELECT * FROM {_OUR_SCORES} WHERE time BETWEEN ? AND ?", [since, until])
