"""From a prediction to FORECAST_COLUMNS: a band, and spike chances that agree with it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.prices.history.seasons import swing
from forecast.prices.history.series import Flags, Floats
from forecast.prices.model.output import FORECAST_COLUMNS, KNOTS, QUANTILES, RISES, SPIKE, SPIKE_HOURS
from forecast.prices.model.panel import Panel
from forecast.prices.model.prediction import HIGH, LOW, MEDIAN, Prediction
from storage.domain.times import DAY_HOURS, WEEK_HOURS

# A pool that was flat for weeks can still start a ramp, and a capped one can see its cap raised.
_LEAST_CHANCE = 0.001
_LEAST_CHANCE_AT_CAP = 0.0001


class Setting(NamedTuple):
    """What goes with each pool's prediction."""

    room_down: Floats  # the log distance to the floor
    room_up: Floats  # to the cap
    profiles: Floats  # its cycles, by hour of the week
    jump: Floats
    thin: Flags


def forecast_columns(panel: Panel, prediction: Prediction, setting: Setting) -> pl.DataFrame:
    """`pool_id` and FORECAST_COLUMNS, from a prediction at every knot after the first."""
    price, logs = panel.pools["usd_per_hour"].to_numpy(), panel.logs
    band = _band(prediction.changes, setting.room_up)
    implied = _chances_implied(band, setting.profiles, panel)
    chances = np.where(implied > 0, np.fmax(prediction.chances, implied), prediction.chances)
    columns = {
        **dict(zip(("low", "median", "high"), band, strict=True)),
        **_spike_risk(chances, setting.room_up),
        "season": _seasons(setting.profiles),
        "floor": price * np.exp(-setting.room_down),
        "cap": price * np.exp(setting.room_up),
        "change_in_a_day": np.expm1(logs[:, -1] - logs[:, -1 - DAY_HOURS]),
        "range_in_a_week": swing(panel.filled[:, -1 - WEEK_HOURS :]),
        "jump_ratio": np.where(setting.jump != 0, np.expm1(setting.jump), np.nan),
        "thin": setting.thin,
    }
    forecasts = pl.DataFrame({name: columns[name] for name in FORECAST_COLUMNS}, FORECAST_COLUMNS)
    return panel.pools.select("pool_id").hstack(forecasts.with_columns(pl.col(pl.Float64).fill_nan(None)))


def _seasons(profiles: Floats) -> list[list[float] | None]:
    seasons: list[list[float] | None] = [None] * len(profiles)
    for row in np.flatnonzero(profiles.any(axis=1)):
        seasons[row] = profiles[row].tolist()
    return seasons


def _band(changes: Floats, room_up: Floats) -> Floats:
    """The low, median and high paths at KNOTS, which start at no change and stay under the cap."""
    changes = np.minimum(changes, room_up[:, None, None])
    low, median, high = np.pad(changes, ((0, 0), (1, 0), (0, 0))).transpose(2, 0, 1)
    has_no_range = np.isnan(high[:, 1])
    low[has_no_range, 0] = high[has_no_range, 0] = np.nan
    return np.stack([np.minimum(low, median), median, np.maximum(high, median)])


def _chances_implied(band: Floats, profiles: Floats, panel: Panel) -> Floats:
    """The least chance of each of RISES that the band allows. A median that rises that far makes it even odds."""
    peaks = band[..., KNOTS <= SPIKE_HOURS].max(axis=2)
    if (cyclic := profiles.any(axis=1)).any():
        hours = np.arange(SPIKE_HOURS + 1)
        shares_of_knots = np.array([np.interp(hours, KNOTS, one_knot) for one_knot in np.eye(len(KNOTS))])
        cycle = np.take_along_axis(profiles[cyclic], (panel.last_hour[cyclic, None] + hours) % WEEK_HOURS, axis=1)
        peaks[:, cyclic] = (band[:, cyclic] @ shares_of_knots + cycle - cycle[:, :1]).max(axis=2)
    chances = np.zeros((band.shape[1], len(RISES)))
    for path in (HIGH, MEDIAN, LOW):
        chances[peaks[path, :, None] >= RISES] = round(1 - float(QUANTILES[path]), 6)
    return chances


def _spike_risk(chances: Floats, room_up: Floats) -> dict[str, Floats]:
    has_room = room_up >= RISES[SPIKE]
    probability = np.clip(chances[:, SPIKE], _LEAST_CHANCE, 0.999)
    # The median spike is the rise whose chance is half that of any spike. It lies between two of RISES.
    chances = np.maximum(chances, 1e-12)
    halvings = np.log2(chances[:, SPIKE : SPIKE + 1] / chances[:, SPIKE:])
    share_of_each_gap = np.clip((1 - halvings[:, :-1]) / np.maximum(np.diff(halvings, axis=1), 1e-9), 0, 1)
    median_rise = RISES[SPIKE] + share_of_each_gap @ np.diff(RISES[SPIKE:])
    return {
        "spike_probability": np.where(has_room, probability, _LEAST_CHANCE_AT_CAP),
        "likely_rise_ratio": np.where(has_room, np.expm1(np.minimum(median_rise, room_up)), np.nan),
    }
