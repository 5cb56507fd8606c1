"""Puts the parts together: learns from a long history, and forecasts from a recent one."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forecast.prices.history.liveness import steps
from forecast.prices.history.series import Floats, Series, of_pools
from forecast.prices.model import batch, fallback, jumps, long_range, repricing
from forecast.prices.model.batch import LONG_HOURS, Memory, Present
from forecast.prices.model.columns import Setting, forecast_columns
from forecast.prices.model.mix import Mix
from forecast.prices.model.output import AHEAD, BEYOND, MODEL_NAMES, QUANTILES, RISES, SMALLEST_JUMP, model_columns
from forecast.prices.model.panel import Panel
from forecast.prices.model.prediction import HIGH, MEDIAN, Prediction
from forecast.prices.model.shipped import Edition
from storage.domain.frames import Snapshot
from storage.domain.times import DAY_HOURS, HOUR, WEEK_HOURS

_TRAINING_HOURS = 60 * DAY_HOURS
# Shares no factor with a day, so examples fall on every hour of it.
_HOURS_BETWEEN_EXAMPLES = 7
_EXAMPLES_AT = np.arange(LONG_HOURS, LONG_HOURS - _TRAINING_HOURS, -_HOURS_BETWEEN_EXAMPLES)[::-1]


@dataclass(frozen=True)
class Fit:
    """What was learnt about the pools of one provider and product as a whole."""

    mix: Mix
    usual: Prediction  # for pools that the models can't forecast
    floor_share: float  # the log of the floor's share of on-demand, or NaN
    smallest_jump: float

    @classmethod
    def untrained(cls, shipped: Edition) -> "Fit":
        """For pools whose prices all came after the last training."""
        unknown = Prediction(np.full((1, len(AHEAD), len(QUANTILES)), np.nan), np.full((1, len(RISES)), np.nan))
        return cls(Mix.of(shipped), unknown, np.nan, SMALLEST_JUMP)


def fit(panel: Panel, memory: Memory, shipped: Edition) -> Fit:
    """Adapts the shipped models to a panel of LONG_HOURS."""
    smallest_jump = jumps.smallest_jump(panel)
    examples, floor_share = batch.past_examples(panel, memory, _EXAMPLES_AT, smallest_jump)
    examples = examples[examples.hours_ago <= _TRAINING_HOURS]
    mix = Mix.fit(examples[examples.usable], shipped)
    return Fit(mix, fallback.usual_outcome(examples), floor_share, smallest_jump)


def forecast_ramps(fit: Fit, memory: Memory, panel: Panel, shows_models: bool = False) -> pl.DataFrame:
    """`pool_id` and FORECAST_COLUMNS for a panel of RECENT_HOURS. `shows_models` adds each model's own columns."""
    present = batch.present(panel, memory, fit.floor_share, fit.smallest_jump)
    now = present.now
    changes, chances = jumps.allow_for(_predict_ramps(fit, present), present.jump)
    # The floor holds only for the days that are forecast: over months, AWS has lowered its floors.
    changes = np.clip(changes, -now.room_down[:, None, None], now.room_up[:, None, None])
    prediction = Prediction(long_range.extend(changes, present.span), chances)
    setting = Setting(now.room_down, now.room_up, present.profiles, present.jump, thin=~now.usable)
    forecasts = forecast_columns(panel, prediction, setting)
    return forecasts.with_columns(_of_each_model(fit.mix, present)) if shows_models else forecasts


def _predict_ramps(fit: Fit, present: Present) -> Prediction:
    """By the mix, or by the store's usual outcome for a pool with too little history."""
    now = present.now
    usual = (np.repeat(values, len(now), axis=0) for values in (fallback.extend(fit.usual.changes), fit.usual.chances))
    changes, chances = fallback.allow_for_ramps(Prediction(*usual), present.last_day)
    changes[now.usable], chances[now.usable] = fit.mix.predict(now[now.usable])
    return Prediction(changes, chances)


def _of_each_model(mix: Mix, present: Present) -> list[pl.Series]:
    """Each model's own median, and its weight. Like the mix, a model leaves a thin pool's price as it is."""
    now, columns = present.now, []
    for name, prediction, weight in zip(MODEL_NAMES, mix.predict_each(now), mix.weights.of_medians, strict=True):
        median = np.where(now.usable[:, None], prediction.changes[..., MEDIAN], 0)
        median = np.pad(np.pad(median, ((0, 0), (1, 0))), ((0, 0), (0, len(BEYOND))), mode="edge")
        median_column, weight_column = model_columns(name)
        columns += [pl.Series(median_column, median), pl.Series(weight_column, np.full(len(now), weight))]
    return columns


def forecast_steps(snapshot: Snapshot, pools: pl.DataFrame) -> pl.DataFrame:
    """`pool_id` and FORECAST_COLUMNS for all pools of one stepwise provider and product."""
    history = steps(pools, of_pools(snapshot.records, pools), snapshot.coverage)
    panel = Panel(pools, Series(history).hourly_logs(pools, WEEK_HOURS))
    jump = jumps.recent(panel, jumps.FOURFOLD)
    past = repricing.find(*_before_jumps(history, pools, jump))
    changes, chances = repricing.predict(past, int(pools["forecast_from"].to_numpy().max()))
    # A stepwise price rests wherever it was last set, so a rest is no sign of a floor or a cap.
    to_on_demand = (pools["on_demand_usd_per_hour"] / pools["usd_per_hour"]).log().to_numpy()
    room_down, room_up = np.full(pools.height, np.inf), np.where(to_on_demand >= 0, to_on_demand, np.inf)
    no_cycles: Floats = np.zeros((pools.height, WEEK_HOURS))
    setting = Setting(room_down, room_up, no_cycles, jump, thin=np.isnan(changes[:, 0, HIGH]))
    return forecast_columns(panel, jumps.allow_for(Prediction(changes, chances), jump), setting)


def _before_jumps(history: pl.DataFrame, pools: pl.DataFrame, jump: Floats) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The steps and the pools without the prices that are in doubt, one of which could pass for a repricing."""
    doubted = pools.filter(jump != 0).select("pool_id", doubted_from=pl.col("forecast_from") - jumps.DOUBT_HOURS * HOUR)
    history = history.join(doubted, "pool_id", "left", maintain_order="left")
    trusted = history.filter((pl.col("time") <= pl.col("doubted_from")).fill_null(True))
    return trusted, pools.with_columns(pl.col("usd_per_hour") / np.exp(jump))
