"""The frames that the metrics of advice are read from: each type's best offer, and each named requirement's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from exporter.table import Source, Sources
from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.ranking import Ranking, rank
from forecast.advice.start import where_to_start
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import find_market
from forecast.offers.offer import Pool, forecasts_of
from forecast.outlook.paths import prices_at
from storage.domain.frames import POOL_FIELDS
from storage.domain.requirements import Requirement
from storage.domain.times import DAY, spell_duration

_FORECAST_POOLS = 3
_HORIZONS = {"1d": DAY, "3d": 3 * DAY, "7d": 7 * DAY}
_FIGURES = ["current_usd_per_hour", "usd_per_hour", "cost_usd", "available_ratio", "low", "expected", "high"]
_LEADERS = pl.Schema(
    dict.fromkeys([*POOL_FIELDS, "purchase", "seller"], pl.String())
    | dict.fromkeys(["pool_id", "start"], pl.Int64())
    | dict.fromkeys(_FIGURES, pl.Float64())
)


def advice_sources(inquiry: Inquiry, job: Job) -> tuple[Sources, list[int], list[int]]:
    """With the ids of the pools that are best now, and of those that are best for the job."""
    best_now, best, forecast_pools = [], [], []
    # Each ranking is let go at once, since those of all of AWS would take much memory.
    for ranking in rank(find_market(inquiry).types, job, inquiry.now):
        best_now.append(_leader(ranking, ranking.start_now[0], inquiry))
        best.append(_leader(ranking, ranking.best, inquiry))
        forecast_pools += [pool for each in ranking.start_now if (pool := each.offer.pool)][:_FORECAST_POOLS]
    if not best:
        return {}, [], []
    placements, windows = (pl.DataFrame(rows, _LEADERS, orient="row") for rows in (best_now, best))
    sources = {
        Source.RANKED_JOB: pl.DataFrame({"nodes": str(job.nodes), "duration": spell_duration(job.duration)}),
        Source.PLACEMENTS: placements,
        Source.WINDOWS: windows,
        Source.ALL_IN_COSTS: pl.concat(windows.with_columns(bound=pl.lit(bound), usd=bound) for bound in _FIGURES[-3:]),
    }
    if forecast_pools:
        sources[Source.FORECASTS] = _forecasts(forecast_pools, inquiry.now)
    return sources, placements["pool_id"].drop_nulls().to_list(), windows["pool_id"].drop_nulls().to_list()


def _leader(ranking: Ranking, best: Estimate, inquiry: Inquiry) -> tuple[object, ...]:
    """A row of _LEADERS. A card's offer goes under the type whose hardware it has, which dashboards choose by."""
    offer, all_in = best.offer, best.all_in
    return (
        *(ranking.provider, ranking.instance_type, inquiry.scope.product, *offer.place[3:]),
        *(offer.purchase, offer.place.provider, offer.pool_id, best.start),
        *(offer.usd_per_hour, best.usd_per_hour, best.cost.expected),
        *((best.available_ratio, all_in.cost.low, all_in.cost.expected, all_in.cost.high) if all_in else [None] * 4),
    )


def _forecasts(pools: Sequence[Pool], now: int) -> pl.DataFrame:
    rows = forecasts_of(pools)
    band = prices_at(rows, now + np.array(list(_HORIZONS.values())))
    return pl.concat(
        rows.select(
            *POOL_FIELDS, horizon=pl.lit(horizon), bound=pl.lit(bound), usd=pl.Series(prices[:, n], nan_to_null=True)
        )
        for n, horizon in enumerate(_HORIZONS)
        for bound, prices in band._asdict().items()
    )


def requirement_sources(inquiry: Inquiry, requirements: Mapping[str, Requirement], job: Job) -> Sources:
    """Each one's best offer to start on now, among all stored types. One that nothing meets has no series."""
    rows = []
    for name, requirement in requirements.items():
        market = find_market(replace(inquiry, scope=replace(inquiry.scope.of_types(), requirement=requirement)))
        if overall := where_to_start(market.types, replace(job, within=0), inquiry.now).overall:
            rows.append((*_leader(overall[0].ranking, overall[0].to_buy, inquiry), name))
    schema = _LEADERS | {"requirement": pl.String()}
    return {Source.REQUIREMENTS: pl.DataFrame(rows, schema, orient="row")} if rows else {}
