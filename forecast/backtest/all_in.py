"""What jobs really cost with interruptions, by playing them against the probes that came after each origin."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.all_in import Basis
from forecast.advice.cost import actual_costs, job_cost
from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.policy import Work, play
from forecast.advice.ranking import Ranking, rank
from forecast.history import availability
from forecast.history.series import Flags, Ints, Series
from forecast.model.spells import Step
from forecast.offers.market import on_spot
from forecast.offers.offer import forecasts_of
from forecast.outlook.availability import for_job
from forecast.outlook.state import Outlook
from forecast.placement.scope import Scope
from forecast.placement.selection import current_pools
from storage.domain.errors import NoAnswer
from storage.domain.evidence import Evidence
from storage.domain.times import HOUR, MINUTE

# A row for each type and region at an origin. `plain` is the cost if never interrupted.
TRIAL = pl.Schema(
    dict.fromkeys(["expected", "low", "high", "plain", "real"], pl.Float64())
    | dict.fromkeys(["is_advised", "is_lowest_price"], pl.Boolean())
)
_SHORTEST_STEP, _MOST_STEPS = 5 * MINUTE, 2000
# A probe stands for this long. A zone with a longer silence during the job can't say what really happened.
_PROBE_LIFETIME = HOUR


def with_deadline(job: Job, start: int) -> Job:
    """The job that is tested. It starts at once, and has a quarter of its duration to spare."""
    return job.starting_at(start, start + job.duration * 5 // 4)


def try_all_in(outlook: Outlook, scope: Scope, job: Job, origin: int, prices: Series, later: Evidence) -> pl.DataFrame:
    """TRIAL, for the regions that had evidence at the origin and were probed all through the job."""
    rows: list[tuple[object, ...]] = []
    try:
        pools = current_pools(outlook, scope, origin).pools.filter(pl.col("availability").is_not_null())
    except NoAnswer:
        return TRIAL.to_frame()
    if pools.is_empty() or later.probes.is_empty():
        return TRIAL.to_frame()
    job = with_deadline(job, origin)
    seen = availability.observations(availability.recent(later), job.nodes)
    for ranking in rank(on_spot(pools, outlook.quotas, origin), job, origin):
        trials = list(_regions(ranking, prices, seen))
        cheapest = min(trials, key=lambda trial: trial.plain, default=None)
        rows += [(*trial, trial is trials[0], trial is cheapest) for trial in trials]
    return pl.DataFrame(rows, TRIAL, orient="row")


class _Trial(NamedTuple):
    expected: float
    low: float | None
    high: float | None
    plain: float
    real: float


def _regions(ranking: Ranking, prices: Series, seen: pl.DataFrame) -> Iterator[_Trial]:
    """In the ranking's order."""
    by_region: dict[str | None, list[Estimate]] = {}
    for each in ranking.pools:
        if each.all_in and each.all_in.basis is Basis.OBSERVED and each.on_demand_usd:
            by_region.setdefault(each.offer.place.region, []).append(each)
    for zones in by_region.values():
        pools = forecasts_of([each.offer.pool for each in zones if each.offer.pool])
        real = _real_cost(pools, ranking.job, ranking.now, prices, seen)
        if real is not None:
            yield _Trial(*zones[0].total, zones[0].cost.expected, real)


def _real_cost(pools: pl.DataFrame, job: Job, origin: int, prices: Series, seen: pl.DataFrame) -> float | None:
    """For one region's pools, cheapest first. An hour on spot costs the pool's real mean price over the job."""
    assert job.deadline is not None
    step = max(_SHORTEST_STEP, (job.deadline - origin) // _MOST_STEPS)
    times = np.arange(origin, job.deadline + 2 * (job.risk.restart_time + step) + job.risk.checkpoint_every, step)
    uninterrupted = actual_costs(prices, pools, np.array([origin]), job.nodes, job.duration)[:, 0]
    is_up, costs = [], []
    for pool, cost in zip(pools.iter_rows(named=True), uninterrupted, strict=True):
        for entry in for_job(pool["availability"], job.nodes):
            own = seen.filter(provider=pool["provider"], instance_type=pool["instance_type"], region=pool["region"])
            probed = _probed(own.filter(pl.col("zone") == pl.lit(entry["zone"], pl.String)), times)
            if probed is None or np.isnan(cost):
                return None
            is_up.append(probed)
            costs.append(cost)

    by_step = np.array(is_up).T[:, :, None, None]
    due = np.array([[(job.deadline - origin) / HOUR]])
    work = Work(job.duration / HOUR, job.risk.restart_time / HOUR, job.risk.checkpoint_every / HOUR, due)
    played = play((Step(up, up) for up in by_step), step / HOUR, work)
    on_spot = np.array(costs) @ played.spot_hours.ravel() / work.hours
    return float(on_spot + job_cost(pools["on_demand_usd_per_hour"][0], job.nodes * played.on_demand_hours.item()))


def _probed(seen: pl.DataFrame, times: Ints) -> Flags | None:
    """Whether a zone had capacity at each time. None if it was not watched throughout."""
    probe_times = seen["time"].to_numpy()
    latest = np.searchsorted(probe_times, times, side="right") - 1
    if latest[0] < 0 or (times - probe_times[latest]).max() > _PROBE_LIFETIME:
        return None
    return np.asarray(seen["is_up"].to_numpy()[latest])
