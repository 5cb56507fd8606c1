"""Rolling origins: moments in the past, each with the answers given then and what happened next."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from forecast.advice.cost import actual_costs
from forecast.advice.job import Job
from forecast.advice.ranking import Ranking, rank
from forecast.backtest.measures import HORIZONS, Trial
from forecast.offers.market import on_spot
from forecast.offers.offer import forecasts_of
from forecast.offers.scope import Scope
from forecast.offers.selection import current_pools
from forecast.outlook.paths import prices_at, whole_hours
from forecast.outlook.state import Outlook
from forecast.prices.history.liveness import steps
from forecast.prices.history.series import Floats, Ints, Series
from forecast.prices.model.output import MODEL_NAMES, SPIKE_HOURS, SPIKE_RISE, model_columns
from storage.domain.codes import Code
from storage.domain.errors import Hint, NoAnswer, Remedy
from storage.domain.frames import ZONE_FIELDS
from storage.domain.times import DAY, HOUR, WEEK, Interval, spell_duration

# The history that the first origin gets to learn from.
_WARM_UP = 3 * WEEK
# A pool counts as moving if its price changed within this long before the origin.
_RECENT = 2 * WEEK
# As many of each type's windows as a user sees by default.
_WINDOWS_SCORED = 5
_ROUNDING = 1e-6


def stretch_needed(origin: int, job: Job) -> Interval:
    """The prices that it takes to score one origin."""
    return origin - _RECENT, origin + max(WEEK, job.within + job.duration)


def choose_origins(span: Interval | None, job: Job, count: int) -> list[int]:
    """Up to `count` whole hours within the span of stored prices, spread evenly and at least a day apart."""
    ahead = stretch_needed(0, job)[1]
    if span is None or span[1] - span[0] < _WARM_UP + ahead + HOUR:
        stored = "none" if span is None else spell_duration(span[1] - span[0])
        message = f"A backtest needs {spell_duration(_WARM_UP + ahead)} of prices, and the period tested has {stored}."
        raise NoAnswer(Code.SHORT_HISTORY, message, hint=Hint(Remedy.GET_MORE_HISTORY))
    first, last = span[0] + _WARM_UP, span[1] - ahead - 1
    count = min(count, (last - first) // DAY + 1)
    return sorted(int(time) // HOUR * HOUR for time in np.linspace(last, first, count))


def true_series(pools: pl.DataFrame, records: pl.DataFrame, coverage: pl.DataFrame) -> Series:
    """The prices that really came. Nothing is known of a pool after it was last checked."""
    known = steps(pools, records, coverage).join(
        pools.select("pool_id", "price_checked_at"), "pool_id", maintain_order="left"
    )
    return Series(known.with_columns(until=pl.min_horizontal("until", pl.col("price_checked_at") + 1)))


def try_origin(outlook: Outlook, scope: Scope, job: Job, origin: int, truth: Series) -> Trial | None:
    """The answers at one origin beside their outcomes. None if there was no answer then."""
    try:
        pools = current_pools(outlook, scope, origin).pools
    except NoAnswer:
        return None
    recent = truth.prices(pools, origin - HOUR * np.arange(_RECENT // HOUR))
    pools = pools.with_columns(moving=np.fmax.reduce(recent, axis=1) > np.fmin.reduce(recent, axis=1))
    parts = (
        _price_outcomes(pools, origin, truth),
        _spike_outcomes(pools, origin, truth),
        _window_outcomes(rank(on_spot(pools, outlook, origin), job.never_interrupted(), origin), job, origin, truth),
    )
    return Trial(*(part.fill_nan(None) for part in parts))


def _price_outcomes(pools: pl.DataFrame, origin: int, truth: Series) -> pl.DataFrame:
    times = origin + np.array(HORIZONS)
    columns = prices_at(pools, times)._asdict()
    columns |= {"real": truth.prices(pools, times), "week_before": truth.prices(pools, times - WEEK)}
    for model in MODEL_NAMES:
        columns |= zip(model_columns(model), _of_model(pools, model, times), strict=True)
    return pl.concat(
        pools.select("moving", last="usd_per_hour", horizon=pl.lit(horizon, pl.Int64)).hstack(
            [pl.Series(name, values[:, n]) for name, values in columns.items()]
        )
        for n, horizon in enumerate(HORIZONS)
    )


def _of_model(pools: pl.DataFrame, model: str, times: Ints) -> tuple[Floats, Floats]:
    """The prices that one model forecast on its own, and its weight in the mix. NaN where there was no mix."""
    median, weight = model_columns(model)
    prices, weights = np.full((2, pools.height, len(times)), np.nan)
    if median in pools.columns:
        rows = pools[median].is_not_null().to_numpy()
        mixed = pools.filter(rows)
        prices[rows] = prices_at(mixed.with_columns(median=median), times).median
        weights[rows] = mixed[weight].to_numpy()[:, None]
    return prices, weights


def _spike_outcomes(pools: pl.DataFrame, origin: int, truth: Series) -> pl.DataFrame:
    later = truth.prices(pools, origin + HOUR * np.arange(1, SPIKE_HOURS + 1))
    above = later >= (1 + SPIKE_RISE - _ROUNDING) * pools["usd_per_hour"].to_numpy()[:, None]
    outcomes = pools.select(chance="spike_probability").with_columns(
        spiked=above.any(axis=1), after_hours=above.argmax(axis=1) + 1
    )
    return outcomes.filter(np.isfinite(later[:, -1])).drop_nulls()


def _window_outcomes(rankings: Iterable[Ranking], job: Job, origin: int, truth: Series) -> pl.DataFrame:
    starts = np.append(origin, whole_hours(origin, job.latest_start(origin)))
    parts = []
    for ranking in rankings:
        every_pool = forecasts_of([pool for each in ranking.all_earliest if (pool := each.offer.pool)])
        by_price = every_pool.sort("usd_per_hour", "region", *ZONE_FIELDS)
        every_window = actual_costs(truth, by_price, starts, job.nodes, job.duration)
        best = ranking.pools[:_WINDOWS_SCORED]
        rows = forecasts_of([each.offer.pool for each in best if each.offer.pool])
        parts.append(
            rows.select("moving", rank=pl.int_range(1, len(best) + 1)).with_columns(
                low=pl.Series([each.cost.low for each in best], dtype=pl.Float64),
                high=pl.Series([each.cost.high for each in best], dtype=pl.Float64),
                real=actual_costs(truth, rows, np.array([[each.start] for each in best]), job.nodes, job.duration)[
                    :, 0
                ],
                cheapest_now=every_window[0, 0],
                median_pool=every_window[(len(every_window) - 1) // 2, 0],
                hindsight=np.fmin.reduce(every_window, axis=None),
            )
        )
    return pl.concat(parts)
