"""The frames that the metrics of collections and prices are read from."""

from collections.abc import Mapping, Sequence

import polars as pl

from exporter.advice import advice_sources
from exporter.table import Source, Sources
from forecast.advice.job import Job
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from storage.domain.frames import MARKET, SPOT_PRICES

Ids = Sequence[int]
# Failed collections since the daemon started, by provider and region.
ErrorCounts = Mapping[tuple[str, str], int]

# Its price and its chance of a spike. A placement score makes a third.
_SERIES_PER_POOL = 2


def collection_sources(attempts: pl.DataFrame | None, scope: Scope, errors: ErrorCounts) -> Sources:
    """How collecting each region is going. Before anything is stored, only errors are known."""
    sources = {}
    counts = dict(errors)
    if attempts is not None:
        attempts = attempts.filter(part=SPOT_PRICES)
        attempts = attempts.filter(pl.Series(map(scope.limits.allows_region, attempts["region"]), dtype=pl.Boolean))
        sources[Source.COLLECTIONS] = attempts
        # A counter must be seen at 0 first, or Prometheus misses its first rise.
        counts = dict.fromkeys(attempts.select("provider", "region").iter_rows(), 0) | counts
    rows = [(provider, region, count) for (provider, region), count in sorted(counts.items())]
    schema = {"provider": pl.String, "region": pl.String, "count": pl.Int64}
    sources[Source.ERRORS] = pl.DataFrame(rows, schema, orient="row")
    return sources


def market_sources(inquiry: Inquiry, job: Job, max_series: int) -> Sources:
    """Prices and advice. A type with no current price has no series, and one with nothing to buy has no advice."""
    advice, placements, windows = advice_sources(inquiry, job)
    outlook = inquiry.outlook
    advice[Source.OUTLOOK] = pl.DataFrame({"built_at": outlook.built_at, "simulated": int(outlook.simulated)})
    if inquiry.pools.is_empty():
        return advice
    return advice | _price_sources(inquiry.pools, max_series, placements, windows)


def _price_sources(pools: pl.DataFrame, max_series: int, placement_ids: Ids, window_ids: Ids) -> Sources:
    kept = _within_series_limit(pools, max_series, placement_ids, window_ids)
    bands = pl.concat(
        kept.select(*MARKET, bound=pl.lit(bound), ratio=f"interruption_{bound}_ratio") for bound in ("low", "high")
    )
    return {
        Source.LEFT_OUT: pl.DataFrame({"count": pools.height - kept.height}),
        Source.POOLS: kept,
        Source.INTERRUPTION_BANDS: bands,
        Source.PROVIDERS: pools.group_by("provider").agg(pl.col("interruption_dated_at").max()).sort("provider"),
    }


def _within_series_limit(pools: pl.DataFrame, max_series: int, placement_ids: Ids, window_ids: Ids) -> pl.DataFrame:
    """Every type's best placement goes first, because alerts join on it.

    Then comes the pool of its best window, whose risks the dashboard shows, and then its cheapest left, and so on.
    """
    is_placement, is_window = pl.col("pool_id").is_in(placement_ids), pl.col("pool_id").is_in(window_ids)
    priority = pl.when(is_placement).then(-2).when(is_window).then(-1).otherwise("usd_per_hour")
    rank_in_type = priority.rank("ordinal").over("provider", "instance_type", "product")
    series = _SERIES_PER_POOL + pl.col("placement_score").is_not_null()
    return pools.sort(rank_in_type, maintain_order=True).filter(series.cum_sum() <= max_series)
