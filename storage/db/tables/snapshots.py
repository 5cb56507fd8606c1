"""Puts a Snapshot together from the tables, as they stand or as they stood."""

from collections.abc import Callable

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.tables import (
    accounts,
    capacity,
    catalogue,
    coverage,
    dated_values,
    evidence,
    loads,
    on_demand,
    pools,
    prices,
    usage,
)
from storage.db.tables import attempts as attempt_log
from storage.db.tables.prices import Selection
from storage.domain.evidence import Evidence
from storage.domain.frames import Prices, Snapshot

END_OF_TIME = 2**62


def read_prices(connection: DuckDBPyConnection, as_of: int | None, record_span: Callable[[str], int]) -> Prices:
    """Each provider's newest `record_span` seconds of records, and what it takes to read them."""
    until = END_OF_TIME if as_of is None else as_of
    newest_records = prices.newest_times(connection, until)
    all_pools = pools.read(connection)
    intervals = coverage.read_by_type(connection)
    on_demand_prices = on_demand.in_force(connection, until)
    if as_of is not None:
        # Cut where prices were known, not at `as_of`: that coverage went on is itself news from the future.
        by_provider = coverage.known_until(intervals, newest_records, as_of)
        known_until = pl.col("provider").replace_strict(by_provider, default=0, return_dtype=pl.Int64)
        intervals = coverage.cut_at(intervals, known_until)
        on_demand_prices = on_demand_prices.with_columns(pl.col("confirmed_at").clip(upper_bound=known_until))
    records = prices.read(connection, _select_newest(all_pools, newest_records, record_span))
    return Prices(all_pools, records, intervals, on_demand_prices, as_of)


def read(
    connection: DuckDBPyConnection, span: int, as_of: int | None, record_span: Callable[[str], int], fingerprint: str
) -> Snapshot:
    """See `Store.snapshot`."""
    until = END_OF_TIME if as_of is None else as_of
    used = usage.read(connection, until)
    return Snapshot(
        **vars(read_prices(connection, as_of, record_span)),
        specs=catalogue.specs(connection),
        offerings=catalogue.offerings(connection),
        attempts=attempt_log.read(connection),
        interruption_rates=capacity.interruption_rates(connection, until),
        quotas=dated_values.in_force(connection, "quotas", until),
        scores=capacity.latest_scores(connection, until),
        regions=catalogue.enabled_regions(connection),
        simulated=loads.is_simulated(connection),
        fingerprint=fingerprint,
        evidence=Evidence(evidence.probes(connection, span, until), used.spot_runs),
        zones=pools.own_zones(connection),
        account=accounts.current(connection),
        usage=used,
    )


def _select_newest(
    all_pools: pl.DataFrame, newest_records: dict[str, int], span_of: Callable[[str], int]
) -> list[Selection]:
    """Each provider's newest seconds."""
    if not newest_records:
        return [Selection(0, 0)]
    selections = []
    for provider, newest in newest_records.items():
        pool_ids = None  # which is quicker than a list of every pool
        if all_pools["provider"].n_unique() > 1:
            pool_ids = all_pools.filter(provider=provider)["pool_id"].to_list()
        selections.append(Selection(newest - span_of(provider), newest, pool_ids))
    return selections
