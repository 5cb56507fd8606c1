"""Builds the outlook: forecasts every pool from its recent prices, with models that are already trained."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from forecast.availability.evidence import recent, sum_up
from forecast.outlook.batches import forecast_origin, in_families, offered_pools
from forecast.outlook.state import Outlook, describe
from forecast.outlook.training import Models, Trained, untrained
from forecast.prices.model import batch, forecaster, repricing
from forecast.prices.model.output import FORECAST_COLUMNS, SMALLEST_JUMP
from storage.domain.clouds import traits
from storage.domain.frames import Snapshot
from storage.domain.times import DAY, HOUR

_THREADS = 2


def history_needed(provider: str) -> int:
    """How far back from its newest a provider's records should go."""
    if traits(provider).is_stepwise:
        return repricing.HISTORY_NEEDED
    # Some pools were last checked a little earlier than others.
    return batch.RECENT_HOURS * HOUR + DAY


def build_outlook(snapshot: Snapshot, now: int, models: Models, shows_models: bool = False) -> Outlook:
    """An outlook with forecasts. `shows_models` adds each model's own median and its weight, for a backtest."""
    outlook = describe(snapshot, now)
    offered = offered_pools(outlook.pools, snapshot.as_of)
    forecasts = [offered.select("pool_id").clear().hstack(FORECAST_COLUMNS.to_frame())]
    for (provider, product), pools in offered.partition_by("provider", "product", as_dict=True).items():
        if traits(provider).is_stepwise:
            forecasts.append(forecaster.forecast_steps(snapshot, pools))
        else:
            trained = models.get(provider, {}).get(product) or untrained(pools["price_checked_at"].to_numpy().max())
            forecasts += _forecast_ramps(snapshot, pools, trained, shows_models)
    pools = outlook.pools.with_columns(forecast_from=forecast_origin(snapshot.as_of))
    forecast = pl.concat(forecasts, how="diagonal")
    pools = pools.join(forecast, "pool_id", "left", maintain_order="left")
    seen = sum_up(recent(snapshot.evidence))
    pools = _with_unconfirmed_falls(pools, snapshot.records)
    return replace(outlook, pools=pools, **seen._asdict())


def _with_unconfirmed_falls(pools: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Marks the pools whose price has just collapsed, with no later record to bear that out."""
    has_fallen = pl.col("jump_ratio") < 0
    of_fallen = records.join(pools.filter(has_fallen), "pool_id", "semi", maintain_order="left")
    last_moves = of_fallen.group_by("pool_id").agg(move=pl.col("usd_per_hour").log().diff().last())
    unconfirmed = last_moves.filter(pl.col("move") < -SMALLEST_JUMP)["pool_id"].to_list()
    return pools.with_columns(is_unconfirmed=pl.col("pool_id").is_in(unconfirmed))


def _forecast_ramps(
    snapshot: Snapshot, pools: pl.DataFrame, trained: Trained, shows_models: bool
) -> list[pl.DataFrame]:
    def forecast(some: pl.DataFrame) -> pl.DataFrame:
        panel = batch.hourly_panel(snapshot, some, batch.RECENT_HOURS)
        return forecaster.forecast_ramps(trained.fit, trained.memory, panel, shows_models)

    with ThreadPoolExecutor(_THREADS) as threads:
        return list(threads.map(forecast, in_families(pools)))
