"""The watched jobs and their prices, for `forecast jobs` and for the daemon's metrics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from forecast.advice.job import Risk
from forecast.advice.move import Move
from forecast.model.output import FORECAST_COLUMNS
from forecast.offers.inquiry import Inquiry
from forecast.outlook.runs import recent_runs
from forecast.placement.scope import Scope
from forecast.spend.hindsight import Hindsight
from forecast.spend.month import JobCost, Month, cost_jobs, pools_of
from forecast.spend.seen_jobs import months_runs, seen_types
from forecast.spend.watched import WatchedJob, this_month
from spotcast.config.settings import Settings
from spotcast.request.shared import PriceQuery
from spotcast.service.freshness import has_current_pools
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.clouds import EVERY_PROVIDER, max_age_of
from storage.domain.errors import Notice
from storage.domain.limits import Limits
from storage.domain.times import Interval

NO_JOBS = (
    "The config file lists no jobs, and no instances were seen lately. Add a [[job]] with a name, a type and a zone, "
    "give --config, or have your account's instances read with `forecast collect --own-usage`."
)
_END_OF_TIME = 2**62


def watched_jobs(settings: Settings) -> list[WatchedJob]:
    """The config file's, each with its own move time, or else the setting's."""
    jobs = []
    for entry in settings.jobs:
        move_time = settings.move_time if entry.move_time is None else entry.move_time
        move = Move(move_time, entry.data_gb, settings.transfer_rate)
        jobs.append(
            WatchedJob(entry.name, entry.pattern, entry.zone, entry.nodes, entry.start, entry.end, move, entry.areas)
        )
    return jobs


def usual_move(settings: Settings) -> Move:
    """What it takes to move a job that was only seen, whose data is not known."""
    return Move(settings.move_time)


def with_jobs_types(scope: Scope, request: PriceQuery, service: Service) -> Scope:
    """The scope, with the types of the jobs that are described or were seen, whose prices are needed too."""
    patterns = [*scope.patterns, *(job.pattern for job in request.settings.jobs)]
    if request.moment is None:
        stored = service.view(scope, offline=True, fitted=False)
        patterns += seen_types(stored.outlook, stored.now, [EVERY_PROVIDER])
    return scope.of_types(*patterns)


def with_forecasts(service: Service, view: View, scope: Scope) -> View:
    """The view, fitted if any pool is current. A job runs where it does, even if the query's scope leaves nothing."""
    for product in view.outlook.pools["product"].unique():
        if set(FORECAST_COLUMNS).issubset(view.outlook.pools.columns):
            break
        anywhere = Scope(
            (), Limits(local_zones=True, restricted_regions=True), product, scope.max_age, providers=(EVERY_PROVIDER,)
        )
        if has_current_pools(view.outlook, anywhere, view.now):
            view = replace(view, outlook=service.view(anywhere, offline=True, fitted=True).outlook)
    return view


def months_prices(service: Service, view: View, jobs: Sequence[WatchedJob], product: str) -> pl.DataFrame:
    """This month's prices in the jobs' pools. The last runs on, so that they stay good until there is a new outlook."""
    month = this_month(view.now)
    steps = service.past_steps(view, _pools_in_use(view, jobs, product, month), view.now - month[0])
    return steps.with_columns(pl.col("until").replace(view.now, _END_OF_TIME))


def months_spend(
    service: Service, view: View, settings: Settings, scope: Scope, risk: Risk, past_month: Interval | None
) -> tuple[list[JobCost], list[Notice]]:
    """Each job of this month or of a past one, with what its hours would have cost in other ways."""
    jobs, month = watched_jobs(settings), past_month or this_month(view.now)
    steps_of = partial(known_steps, service, view, period=view.now - month[0])
    if past_month:
        # The outlook has only the last month's runs.
        runs = recent_runs(service.store.snapshot(0, view.now), past_month[1])
        view = replace(view, outlook=replace(view.outlook, runs=runs))
        prices = steps_of(_pools_in_use(view, jobs, scope.product, month))
    else:
        prices = months_prices(service, view, jobs, scope.product)
    hindsight = Hindsight(view.outlook, steps_of, service.store.on_demand_history(view.now), view.now)
    inquiry = Inquiry(view.outlook, scope, view.now)
    return cost_jobs(jobs, Month(month, inquiry, prices, usual_move(settings), risk, hindsight))


def known_steps(service: Service, view: View, pools: pl.DataFrame, period: int) -> pl.DataFrame:
    """The pools' past steps, in which a last price holds only for as long as it counted as current."""
    expiry = pools.select("pool_id", expires=pl.col("price_checked_at") + max_age_of(None))
    steps = service.past_steps(view, pools, period).join(expiry, "pool_id", maintain_order="left")
    steps = steps.with_columns(until=pl.min_horizontal("until", "expires")).drop("expires")
    return steps.filter(pl.col("time") <= pl.col("until"))


def _pools_in_use(view: View, jobs: Sequence[WatchedJob], product: str, month: Interval) -> pl.DataFrame:
    seen = view.outlook.pools.join(months_runs(view.outlook, view.now, month), "pool_id", "semi")
    return pl.concat([seen, *(pools_of(job, view.outlook, product) for job in jobs)]).unique("pool_id")
