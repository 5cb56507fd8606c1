"""What a file vouches for, beyond its records."""

import polars as pl

from storage.frames import COVERAGE, IS_PRICE, MARKET, ON_DEMAND, POOL_FIELDS, SILENCE_LIMIT, pool_account
from storage.times import DAY, HOUR

# AWS repeats an unchanged price daily, give or take.
_DAILY = (20 * HOUR, 30 * HOUR)


def repeats_since(records: pl.DataFrame) -> int | None:
    """When the file first shows that it keeps repeated prices, or None if it drops them.

    Archives that drop repeats still hold a few stray ones. So the days on which an unchanged price was kept up
    must outnumber the long silences after which a pool spoke again.
    """
    steps = records.sort(*POOL_FIELDS, "time").select(
        "time",
        gap=pl.col("time").diff().over(POOL_FIELDS),
        same=pl.col("usd_per_hour").diff().over(POOL_FIELDS) == 0,
    )
    kept_up = (pl.col("same") & (pl.col("gap") <= _DAILY[1])).fill_null(False)
    run_start = pl.when(~kept_up).then("time").forward_fill()
    daily = steps.filter(pl.col("time") - run_start >= _DAILY[0])
    days = daily.select((pl.col("gap") / DAY).sum().ceil()).item()
    if days <= (steps["gap"] > SILENCE_LIMIT).sum():
        return None
    return int(daily.select(pl.col("time").min()).item())


def file_coverage(records: pl.DataFrame, account: str) -> pl.DataFrame:
    """The file's own time span, for each region, type and product in it."""
    markets = records.select(*MARKET, pool_account(account)).unique()
    return markets.with_columns(
        since=pl.lit(records["time"].min()),
        until=pl.lit(records["time"].max()),
        repeats_since=pl.lit(repeats_since(records)),
    ).cast(COVERAGE)


def on_demand_changes(records: pl.DataFrame) -> pl.DataFrame:
    """Each run of one price, from its first sighting to its last."""
    price = pl.col("usd_per_hour")
    seen = records.select(*MARKET, "time", usd_per_hour="on_demand").filter(IS_PRICE)
    seen = seen.group_by(*MARKET, "time").agg(price.max()).sort(*MARKET, "time")
    runs = seen.group_by(*MARKET, price, price.rle_id().alias("run"))
    return runs.agg(since=pl.col("time").min(), confirmed_at=pl.col("time").max()).select(ON_DEMAND.names())
