"""What a model gives for each pool, and the outlook stores."""

import numpy as np
import polars as pl

from storage.domain.times import HOUR

# Hours after a pool's `forecast_from`. Its log change in price is linear between them, and flat beyond.
# The models forecast those in AHEAD. At those in BEYOND the median stays where it was, and only the band goes on.
AHEAD = np.array([2, 6, 12, 24, 48, 72, 120, 168, 240, 336])
BEYOND = np.array([720, 1440, 2160, 4392, 8784])
KNOTS = np.concatenate([[0], AHEAD, BEYOND])
REACH = int(AHEAD[-1]) * HOUR
QUANTILES = np.array([0.1, 0.5, 0.9], np.float32)
# The share of outcomes that should lie between `low` and `high`.
COVERAGE = 0.8
# A spike is a rise of this much or more, within this many hours.
SPIKE_RISE = 0.10
SPIKE_HOURS = 72
# The log rises whose chances are forecast. The smaller ones are common enough to learn from, and the larger ones give
# a spike's size.
RISES = np.log([1.03, 1.06, 1 + SPIKE_RISE, 1.2, 1.4, 2, 4]) - 1e-9
SPIKE = 2  # its place in RISES
# A log change in one hour that is no part of a ramp. AWS's steps are under half of it.
SMALLEST_JUMP = 0.2
# The models that are mixed, from the simplest on.
MODEL_NAMES = ("last_price", "regression", "shipped_network", "network")

_AT_KNOTS = pl.Array(pl.Float64, len(KNOTS))
FORECAST_COLUMNS = pl.Schema(
    {
        "low": _AT_KNOTS,
        "median": _AT_KNOTS,
        "high": _AT_KNOTS,
        "season": pl.List(pl.Float64),  # log price for each hour since 1970 modulo a week; null for no cycle
        "floor": pl.Float64(),  # 0 where none is known
        "cap": pl.Float64(),  # infinite where none is known
        "change_in_a_day": pl.Float64(),
        "range_in_a_week": pl.Float64(),
        "spike_probability": pl.Float64(),
        "likely_rise_ratio": pl.Float64(),
        "jump_ratio": pl.Float64(),  # by how much the price has just jumped; null if it hasn't
        "thin": pl.Boolean(),  # too little history, so the forecast is the last price
    }
)


def model_columns(model: str) -> tuple[str, str]:
    """The columns in which a backtest's outlook has one model's median at KNOTS, and its weight."""
    return f"median_of_{model}", f"weight_of_{model}"
