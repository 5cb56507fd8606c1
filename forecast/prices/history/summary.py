"""Past prices as rows: a summary for each pool or region, or every change."""

import polars as pl

from forecast.prices.history.series import percentiles, summarise
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.frames import EVIDENCE_FIELDS, MARKET, POOL_FIELDS, ZONE_FIELDS

PRICE_FIELDS = [
    *POOL_FIELDS,
    "usd_per_hour",
    "mean_usd_per_hour",
    "min_usd_per_hour",
    "max_usd_per_hour",
    "on_demand_usd_per_hour",
    "saving_ratio",
    "price_checked_at",
    *EVIDENCE_FIELDS,
    "p50_usd_per_hour",
    "p95_usd_per_hour",
]
HISTORY_FIELDS = [*POOL_FIELDS, "time", "usd_per_hour"]


def price_table(pools: pl.DataFrame, former: pl.DataFrame, steps: pl.DataFrame, by_region: bool) -> pl.DataFrame:
    """PRICE_FIELDS for each pool, or for each region.

    A region's current price and score are its cheapest zone's. Its other figures cover all zones, including
    the `former` pools, which are withdrawn or stale by now, for as long as they were seen.
    """
    key = MARKET if by_region else ["pool_id"]
    seen = pl.concat(
        [pools.select("pool_id", *MARKET), former.select("pool_id", *MARKET, "price_checked_at")], how="diagonal"
    )
    steps = steps.join(seen, "pool_id").with_columns(until=pl.min_horizontal("until", "price_checked_at"))
    steps = steps.filter(pl.col("time") <= pl.col("until"))
    past = summarise(steps, key).join(percentiles(steps, key), key)
    if by_region:
        no_zone = pl.lit(None, pl.String)
        pools = pools.sort("usd_per_hour", maintain_order=True).unique(MARKET, keep="first", maintain_order=True)
        pools = pools.with_columns(availability_zone=no_zone, availability_zone_id=no_zone)
    return (
        pools.join(past, key, "left")
        .with_columns(saving_ratio=1 - pl.col("usd_per_hour") / pl.col("on_demand_usd_per_hour"))
        .sort("instance_type", "usd_per_hour", "region", *ZONE_FIELDS, nulls_last=True)
        .select(PRICE_FIELDS)
    )


def price_history(pools: pl.DataFrame, steps: pl.DataFrame, since: int) -> pl.DataFrame:
    """Each pool's steps. The first is the price in force at `since`, if the pool was offered and watched then."""
    seen_last = pl.when("withdrawn").then("last_record_at").otherwise("price_checked_at")
    present = pools.filter(seen_last >= since).select("pool_id", *POOL_FIELDS, "price_checked_at")
    return present.join(steps, "pool_id", maintain_order="left_right").with_columns(
        until=pl.min_horizontal("until", pl.col("price_checked_at") + SILENCE_LIMIT)
    )
