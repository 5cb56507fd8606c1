"""SQL for coverage: the intervals in which we know every price of a region, type and product.

Inside such an interval, no record means no change. Outside, it means that nobody looked.
"""

from collections.abc import Iterable, Iterator

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import MARKET_COLUMNS, fetch, register
from storage.domain.frames import COVERAGE, Origin, PriceBatch
from storage.domain.instance_types import EVERY_TYPE
from storage.domain.times import DAY, HOUR


def read(connection: DuckDBPyConnection) -> pl.DataFrame:
    """Every interval as it is stored, where one row can stand for every type."""
    return fetch(connection, "SELECT * FROM coverage")


def read_by_type(connection: DuckDBPyConnection) -> pl.DataFrame:
    """Every interval, with a row for every type replaced by a row for each type that its provider has."""
    query = """
        SELECT * FROM coverage WHERE instance_type <> $every
        UNION ALL BY NAME
        SELECT coverage.* REPLACE (types.instance_type AS instance_type)
        FROM coverage JOIN (SELECT DISTINCT provider, instance_type FROM pools) types USING (provider)
        WHERE coverage.instance_type = $every
    """
    return fetch(connection, query, {"every": EVERY_TYPE})


def gaps(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The intervals in which a type's prices in a region are unknown, though they are known before and after."""
    query = f"""
        WITH intervals AS (
            SELECT markets.*, since, until, source
            FROM (SELECT DISTINCT {MARKET_COLUMNS} FROM pools SEMI JOIN pool_totals USING (pool_id)) markets
            JOIN coverage USING (provider, region, product)
            WHERE coverage.instance_type IN (markets.instance_type, $every)
        ), reach AS (
            SELECT *, max(until) OVER (
                PARTITION BY {MARKET_COLUMNS} ORDER BY since, until ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS reached
            FROM intervals
        )
        SELECT DISTINCT provider, region, instance_type, reached AS since, reach.since AS until FROM reach
        -- Files that are a day apart count as unbroken.
        WHERE reach.since - reached > if(source = 'import', {DAY}, {HOUR})
    """
    return fetch(connection, query, {"every": EVERY_TYPE})


def add(connection: DuckDBPyConnection, intervals: pl.DataFrame) -> None:
    """Stores intervals as they are. They have the columns of COVERAGE, and `source`."""
    register(connection, batch=intervals.select(*COVERAGE, "source"))
    connection.execute("INSERT INTO coverage FROM batch EXCEPT FROM coverage")


def add_collected(connection: DuckDBPyConnection, batches: Iterable[PriceBatch], origin: Origin, now: int) -> None:
    """Stores what the batches cover, merged with the intervals that they touch so that the table stays small."""
    rows = [row for batch in batches for row in _intervals_of(batch)]
    register(connection, batch=pl.DataFrame(rows, COVERAGE, orient="row"))
    same_markets = f"source = ? AND ({MARKET_COLUMNS}) IN (SELECT ({MARKET_COLUMNS}) FROM batch)"
    # An interval that starts after all earlier ones have ended begins a new run. Each run becomes one interval.
    merge = f"""
        WITH intervals AS (
            SELECT * EXCLUDE (source) FROM coverage WHERE {same_markets} UNION FROM batch
        ), reach AS (
            SELECT *, max(until) OVER (
                PARTITION BY {MARKET_COLUMNS} ORDER BY since, until ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS reached
            FROM intervals
        ), runs AS (
            SELECT *, count(*) FILTER (since > reached) OVER (PARTITION BY {MARKET_COLUMNS} ORDER BY since, until) run
            FROM reach
        )
        SELECT {MARKET_COLUMNS}, account, min(since) AS since, max(until) AS until, min(repeats_since) AS repeats_since
        FROM runs GROUP BY {MARKET_COLUMNS}, account, run
    """
    merged = fetch(connection, merge, [origin])
    connection.execute(f"DELETE FROM coverage WHERE {same_markets}", [origin])
    # A clock that ran ahead may have covered the future. With no records there, every pool would look withdrawn.
    until = pl.when(pl.col("until") > now + HOUR).then(now).otherwise("until")
    add(connection, merged.with_columns(until=until, source=pl.lit(origin)).filter(pl.col("since") <= until))


def _intervals_of(batch: PriceBatch) -> Iterator[tuple[object, ...]]:
    """Rows of COVERAGE."""
    spans = batch.spans
    if not spans:
        spans = [(instance_type, batch.since, batch.until) for instance_type in batch.instance_types]
    # Only a provider that doesn't repeat unchanged prices gives spans. The others have always repeated them.
    repeats_since = 0 if batch.spans is None else None
    for instance_type, since, until in spans:
        yield batch.provider, batch.region, instance_type, batch.product, "", since, until, repeats_since


def known_until(intervals: pl.DataFrame, newest_records: dict[str, int], until: int) -> dict[str, int]:
    """The time up to which each provider's prices were known at `until`.

    That is its newest record. A polled provider's records are months apart, so for it the last poll counts too.
    """
    is_poll = (pl.col("source") != "import") & pl.col("repeats_since").is_null()
    polls = intervals.filter(is_poll, pl.col("since") <= until)
    last_polls = dict(polls.group_by("provider").agg(pl.col("until").max()).iter_rows())
    known = {}
    for provider, newest_record in newest_records.items():
        last_poll = min(last_polls.get(provider, 0), until)
        known[provider] = max(newest_record, last_poll)
    return known


def cut_at(intervals: pl.DataFrame, time: pl.Expr) -> pl.DataFrame:
    """The intervals as they stood at an earlier time."""
    return intervals.filter(pl.col("since") <= time).with_columns(
        pl.col("until").clip(upper_bound=time),
        pl.when(pl.col("repeats_since") <= time).then("repeats_since"),
    )
