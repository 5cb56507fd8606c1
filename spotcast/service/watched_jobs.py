"""The watched jobs and their prices, for `forecast jobs` and for the daemon's metrics."""

from dataclasses import replace

import polars as pl

from forecast.advice.job import Risk
from forecast.advice.move import Move
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from forecast.outlook.runs import LONGEST_MONTH, recent_runs
from forecast.prices.model.output import FORECAST_COLUMNS
from forecast.spend.costs import MonthsSpend
from forecast.spend.month import Month, cost_jobs, pools_of, runs_needed_since
from forecast.spend.past_prices import PastPrices
from forecast.spend.seen_jobs import seen_types
from forecast.spend.watched import WatchedJob, this_month
from spotcast.config.settings import Settings
from spotcast.request.shared import PriceQuery
from spotcast.service.freshness import has_current_pools
from spotcast.service.public_prices import opt_in_regions
from spotcast.service.service import MAX_SERVED_POOLS, Service
from spotcast.service.view import View
from storage.domain.clouds import EVERY_PROVIDER, max_age_of
from storage.domain.frames import MARKET
from storage.domain.limits import Limits
from storage.domain.times import MINUTE, Interval

NO_JOBS = (
    "The config file lists no jobs, and no instances were seen lately. Add a [[job]] with a name, a type and a zone, "
    "give --config, or have your account's instances read with `forecast collect --own-usage`."
)
# For how long a month's spend is answered again, unless there is a new outlook.
KEPT_SECONDS = 5 * MINUTE


def watched_jobs(settings: Settings) -> list[WatchedJob]:
    """The config file's, each with its own move time, or else the setting's."""
    jobs = []
    for entry in settings.jobs:
        move_time = settings.move_time if entry.move_time is None else entry.move_time
        move = Move(move_time, entry.data_gb, settings.transfer_rate)
        jobs.append(
            WatchedJob(
                entry.name,
                entry.pattern,
                entry.zone,
                entry.nodes,
                entry.start,
                entry.end,
                move,
                entry.areas,
                entry.work,
                entry.deadline,
            )
        )
    return jobs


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


def months_spend(
    service: Service,
    view: View,
    settings: Settings,
    scope: Scope,
    risk: Risk,
    past_month: Interval | None,
    max_age: int = KEPT_SECONDS,
) -> MonthsSpend:
    """Each job of this month or of a past one. The store is read once for each outlook."""
    jobs, month = tuple(watched_jobs(settings)), past_month or this_month(view.now)
    move, cache = Move(settings.move_time), service.spend_cache

    def work_out() -> MonthsSpend:
        key = month, jobs, scope.product
        runs, prices = cache.get(view.outlook, key, lambda: _read_month(service, view, jobs, scope.product, month))
        inquiry = Inquiry(view.outlook, scope, view.now)
        return cost_jobs(jobs, Month(month, inquiry, runs, prices, move, risk, opt_in_regions(view.outlook, scope)))

    # A daemon and its callers have other names for the same limits.
    layers = tuple(replace(layer, origin="") for layer in scope.limits.layers if str(layer))
    limits = replace(scope.of_types(), limits=replace(scope.limits, layers=layers))
    return cache.get(
        view.outlook, (month, jobs, limits, move, risk), work_out, lambda kept: 0 <= view.now - kept.now <= max_age
    )


def _read_month(
    service: Service, view: View, jobs: tuple[WatchedJob, ...], product: str, month: Interval
) -> tuple[pl.DataFrame, PastPrices]:
    """All the runs that the month needs, and the prices of their types."""
    outlook, now, runs = view.outlook, view.now, view.outlook.runs
    since = runs_needed_since(jobs, month)
    if since < now - LONGEST_MONTH or month[1] <= now:  # the outlook has only the last month's runs
        runs = recent_runs(service.store.account_usage().runs, since)
    described = (pools_of(job, outlook, product).select(MARKET) for job in jobs)
    in_use = pl.concat([runs.select(MARKET).with_columns(pl.col("product").fill_null(product)).unique(), *described])
    # Other regions are only for hindsight.
    pools = outlook.pools.join(in_use, ["provider", "instance_type", "product"], "semi")
    if pools.height > MAX_SERVED_POOLS:
        pools = pools.join(in_use, MARKET, "semi")
    batches = list(pools.iter_slices(MAX_SERVED_POOLS)) or [pools]
    read = (known_steps(service, view, some, now - month[0]) for some in batches)
    return runs, PastPrices(outlook, pools, pl.concat(read), service.store.on_demand_history(now))


def known_steps(service: Service, view: View, pools: pl.DataFrame, period: int) -> pl.DataFrame:
    """The pools' past steps, in which a last price holds for just as long as it counts as current."""
    expiry = pools.select("pool_id", expires=pl.col("price_checked_at") + max_age_of(None))
    steps = service.past_steps(view, pools, period).join(expiry, "pool_id", maintain_order="left")
    runs_on = pl.col("pool_id").is_last_distinct() & (pl.col("until") == view.now)
    until = pl.when(~runs_on).then("until")
    steps = steps.with_columns(until=pl.min_horizontal(until, "expires")).drop("expires")
    return steps.filter(pl.col("time") <= pl.col("until"))
