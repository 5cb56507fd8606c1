"""Scores a backtest's trials, each measure beside the baseline that it should beat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from forecast.advice.job import Job
from forecast.outlook.spikes import AT_RISK
from forecast.prices.model.output import COVERAGE, MODEL_NAMES, SPIKE_HOURS, model_columns
from storage.domain.codes import Code
from storage.domain.errors import Hint, NoAnswer, Remedy
from storage.domain.times import DAY, HOUR, WEEK, spell_duration

_SCHEMA = pl.Schema(
    {"measure": pl.String, "horizon": pl.String, "value": pl.Float64, "baseline": pl.Float64, "samples": pl.Int64}
)
MEASURE_FIELDS = _SCHEMA.names()
HORIZONS = (DAY, 3 * DAY, WEEK)
_ROUNDING = 1e-6
_STEP_ROUNDING = 0.002

# A row of MEASURE_FIELDS.
Measure = tuple[str, str, float | None, float | None, int]


class Trial(NamedTuple):
    """One origin's forecasts beside their outcomes. An unknown outcome is null."""

    prices: pl.DataFrame  # a row per pool and horizon
    spikes: pl.DataFrame  # a row per pool
    windows: pl.DataFrame  # a row for each of a type's best few windows


def measures(
    trials: Sequence[Trial | None], job: Job, moved: Sequence[pl.DataFrame] = (), all_in: Sequence[pl.DataFrame] = ()
) -> pl.DataFrame:
    """MEASURE_FIELDS over all origins. `moved` and `all_in` hold any results of `try_moving` and `try_all_in`."""
    answered = [trial for trial in trials if trial]
    if not answered:
        message = "No origin had current prices: the history has long gaps."
        raise NoAnswer(Code.STALE_PRICES, message, hint=Hint(Remedy.SHORTEN_HISTORY))
    prices, spikes, windows = (pl.concat(parts) for parts in zip(*answered, strict=True))
    rows = [*_price_measures(prices), *_spike_measures(spikes), *_window_measures(windows, job)]
    if moved:
        rows += _move_measures(pl.concat(moved), job)
    if any(trial.height for trial in all_in):
        rows += _all_in_measures(pl.concat(all_in), job)
    rows += _model_measures(prices)
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _measure(name: str, horizon: int, samples: pl.DataFrame, value: pl.Expr, baseline: pl.Expr) -> Measure:
    figures = samples.select(value=value, baseline=baseline).row(0) if samples.height else (None, None)
    return name, spell_duration(horizon), figures[0], figures[1], samples.height


def _coverage(name: str, horizon: int, forecasts: pl.DataFrame) -> Measure:
    """How often the outcome lay within the range. Pools at rest are left out, since any range covers them."""
    inside = pl.col("real").is_between(pl.col("low") * (1 - _ROUNDING), pl.col("high") * (1 + _ROUNDING))
    samples = forecasts.filter("moving").drop_nulls(["real", "low", "high"])
    return _measure(name, horizon, samples, inside.mean(), pl.lit(COVERAGE))


def _error(forecast: str) -> pl.Expr:
    return (pl.col(forecast) / pl.col("real")).log().abs().mean()


def _price_measures(prices: pl.DataFrame) -> Iterator[Measure]:
    for name, rival in (("error_vs_last_price", "last"), ("error_vs_seasonal_naive", "week_before")):
        for horizon in HORIZONS:
            samples = prices.filter(horizon=horizon).drop_nulls(["real", rival])
            yield _measure(name, horizon, samples, _error("median"), _error(rival))
    for horizon in HORIZONS:
        yield _coverage("band_coverage", horizon, prices.filter(horizon=horizon))


def _model_measures(prices: pl.DataFrame) -> Iterator[Measure]:
    """Each model's error beside that of the mix, and its mean weight. Nothing where no origin had a mix."""
    for model in MODEL_NAMES:
        median, weight = model_columns(model)
        if (mixed := prices.drop_nulls(["real", median])).is_empty():
            return
        for horizon in HORIZONS:
            yield _measure(
                f"error_of_{model}", horizon, mixed.filter(horizon=horizon), _error(median), _error("median")
            )
        for horizon in HORIZONS:
            yield _measure(weight, horizon, mixed.filter(horizon=horizon), pl.mean(weight), pl.lit(None))


def _spike_measures(spikes: pl.DataFrame) -> Iterator[Measure]:
    horizon = SPIKE_HOURS * HOUR
    spiked, warned = pl.col("spiked"), pl.col("chance") >= AT_RISK
    base_rate, warning_rate = (pl.lit(spikes.select(flag.mean()).item()) for flag in (spiked, warned))
    yield _measure("spike_precision", horizon, spikes.filter(warned), spiked.mean(), base_rate)
    yield _measure("spike_recall", horizon, spikes.filter(spiked), warned.mean(), warning_rate)
    caught = spikes.filter(spiked, warned)
    yield _measure("spike_warning_hours", horizon, caught, pl.col("after_hours").median(), pl.lit(None))
    brier = (pl.col("chance") - spiked.cast(pl.Float64)).pow(2).mean()
    yield _measure("spike_brier", horizon, spikes, brier, base_rate * (1 - base_rate))


def _window_measures(windows: pl.DataFrame, job: Job) -> Iterator[Measure]:
    yield _coverage("cost_range_coverage", job.duration, windows)
    for rival in ("cheapest_now", "median_pool", "hindsight"):
        samples = windows.filter(rank=1).drop_nulls(["real", rival])
        yield _measure(f"cost_vs_{rival}", job.duration, samples, pl.col("real").sum(), pl.col(rival).sum())


def _all_in_measures(jobs: pl.DataFrame, job: Job) -> Iterator[Measure]:
    real = pl.col("real")
    yield _measure("error_of_all_in_cost", job.duration, jobs, _error("expected"), _error("plain"))
    # The replay has finer steps than the forecast, which shows in the cost of a job that never got spot.
    inside = real.is_between(pl.col("low") * (1 - _STEP_ROUNDING), pl.col("high") * (1 + _STEP_ROUNDING))
    yield _measure("all_in_range_coverage", job.duration, jobs, inside.mean(), pl.lit(COVERAGE))
    at_lowest_price = pl.lit(jobs.filter("is_lowest_price")["real"].sum())
    yield _measure("cost_vs_lowest_price", job.duration, jobs.filter("is_advised"), real.sum(), at_lowest_price)
    followed = jobs.drop_nulls("following")
    yield _measure("cost_vs_one_region", job.duration, followed, pl.col("following").sum(), real.sum())
    yield _measure("late_following_next", job.duration, followed, pl.col("was_late").mean(), pl.lit(None))


def _move_measures(jobs: pl.DataFrame, job: Job) -> Iterator[Measure]:
    ours = pl.col("advice")
    for name, rival in (("staying", "staying"), ("always_moving", "greedy")):
        yield _measure(f"cost_vs_{name}", job.duration, jobs, ours.sum(), pl.col(rival).sum())
    savings = ((1 - pl.col(policy) / pl.col("staying")).mean() for policy in ("advice", "greedy"))
    yield _measure("saving_per_job", job.duration, jobs, *savings)
    yield _measure("moves_per_job", job.duration, jobs, pl.col("advice_moves").mean(), pl.col("greedy_moves").mean())
