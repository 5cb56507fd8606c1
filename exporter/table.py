"""Every metric that spotcast exports, in the order of a scrape.

Names and labels are a public contract: see docs/reference/metrics.md. A source is one of the frames that the
other modules make, and each of its rows is a series. A metric whose source is absent is left out of the scrape.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import polars as pl

from storage.domain.frames import MARKET, POOL_FIELDS

PREFIX = "spotcast_"


class Source(Enum):
    """What a frame's rows are."""

    PROCESS = auto()  # one row
    STEPS = auto()  # the daemon's
    FEEDS = auto()  # each kind of thing that is fetched from a provider
    COLLECTED_PROVIDERS = auto()
    COLLECTIONS = auto()  # the regions that were collected
    OUTLOOK = auto()  # one row
    ERRORS = auto()  # the regions, with their failures since the daemon started
    BUDGET = auto()  # one row
    JOBS = auto()  # the names of this month's watched jobs
    PLACED_JOBS = auto()  # the running jobs whose pool is known
    MOVES = auto()  # the running jobs that should move, with the pool to move to
    FALLBACKS = auto()  # the jobs that run on demand, and are described or ran on spot before
    NEXT_STEPS = auto()  # the jobs that have work left, with the first step that `next` gives
    MONTH = auto()  # one row, for all watched jobs
    PURCHASES = auto()  # the ways of buying, with their part of that
    GAPS = auto()  # the causes for which spend can be left out
    PLACEMENTS = auto()  # each type's best pool to start in now
    REQUIREMENTS = auto()  # the same for each named requirement, among all types
    RANKED_JOB = auto()  # one row: the job in the settings
    WINDOWS = auto()  # each type's best pool and start
    ALL_IN_COSTS = auto()  # those windows, by bound
    FORECASTS = auto()  # each type's best few pools, by horizon and bound
    LEFT_OUT = auto()  # one row
    POOLS = auto()  # as many current pools as max_series allows
    INTERRUPTION_BANDS = auto()  # those pools, by bound
    PROVIDERS = auto()


Sources = dict[Source, pl.DataFrame]


class Definition(NamedTuple):
    """One metric."""

    name: str  # without PREFIX
    help: str
    labels: Sequence[str]
    source: Source
    column: str | None  # of the source, holding the value; None for an info metric, whose value is 1
    is_counter: bool = False


_TYPE = ["provider", "instance_type", "product"]
_REGION = ["provider", "region"]
_JOB = ["job_name"]  # Prometheus keeps `job` for itself
_ESTIMATE = "An estimate from list prices:"

METRICS = [
    # The daemon's health
    Definition("build_info", "The version of spotcast.", ["version"], Source.PROCESS, None),
    Definition(
        "memory_bytes", "The daemon's resident memory on Linux, without its refits.", [], Source.PROCESS, "memory_bytes"
    ),
    Definition("database_bytes", "The size of the database and its log.", [], Source.PROCESS, "database_bytes"),
    Definition("backup_interval_seconds", "How often a backup is due.", [], Source.PROCESS, "backup_every"),
    Definition(
        "backup_last_success_timestamp_seconds",
        "When the newest good backup was made.",
        [],
        Source.PROCESS,
        "last_backup_at",
    ),
    Definition("step_duration_seconds", "How long the step's last run took.", ["step"], Source.STEPS, "seconds"),
    Definition("step_failing", "1 if the step's last run failed.", ["step"], Source.STEPS, "is_failing"),
    Definition(
        "source_failing",
        "1 if the last try at that source failed or was denied in any region.",
        ["provider", "source"],
        Source.FEEDS,
        "is_failing",
    ),
    Definition(
        "provider_last_success_timestamp_seconds",
        "When any of the provider's regions was last collected, or 0 if none ever was.",
        ["provider"],
        Source.COLLECTED_PROVIDERS,
        "succeeded_at",
    ),
    Definition("step_failures", "How often the step failed.", ["step"], Source.STEPS, "failures", is_counter=True),
    Definition(
        "collect_last_success_timestamp_seconds",
        "When the region's spot prices were last collected in full.",
        _REGION,
        Source.COLLECTIONS,
        "succeeded_at",
    ),
    Definition("outlook_timestamp_seconds", "When the forecasts were made.", [], Source.OUTLOOK, "built_at"),
    Definition("simulated", "1 if these prices are simulated.", [], Source.OUTLOOK, "simulated"),
    Definition(
        "collect_errors", "Collections that failed in the region.", _REGION, Source.ERRORS, "count", is_counter=True
    ),
    # Watched jobs
    Definition("month_budget_usd", "The monthly budget in the settings.", [], Source.BUDGET, "usd"),
    Definition("job_info", "The pool that a watched job runs in.", [*_JOB, *POOL_FIELDS], Source.PLACED_JOBS, None),
    Definition("job_priced", "0 if the job's cost is left out, or rests on an old price.", _JOB, Source.JOBS, "priced"),
    Definition(
        "job_estimated_usd_per_hour",
        f"{_ESTIMATE} what all of the job's nodes cost now.",
        _JOB,
        Source.JOBS,
        "estimated_usd_per_hour",
    ),
    Definition(
        "job_spike_probability",
        "Its pool's chance of a rise of 10% or more within 72 hours.",
        _JOB,
        Source.JOBS,
        "spike_probability",
    ),
    Definition(
        "job_estimated_move_saving_usd",
        f"{_ESTIMATE} what the advised move saves, or 0 if the advice is to stay.",
        _JOB,
        Source.JOBS,
        "estimated_move_saving_usd",
    ),
    Definition("job_move_info", "The pool that it should move to.", [*_JOB, *POOL_FIELDS], Source.MOVES, None),
    Definition(
        "job_running",
        "0 if a described job should be running and was seen not to be, or has work and lacks some nodes.",
        _JOB,
        Source.JOBS,
        "running",
    ),
    Definition(
        "job_on_demand_info",
        "A job on demand that is described, or ran on spot earlier in the month.",
        [*_JOB, *POOL_FIELDS],
        Source.FALLBACKS,
        None,
    ),
    Definition("job_remaining_seconds", "The work that it has left.", _JOB, Source.JOBS, "remaining"),
    Definition(
        "job_finish_probability",
        "Its chance of meeting its deadline, if it follows the advice.",
        _JOB,
        Source.JOBS,
        "finish_probability",
    ),
    Definition(
        "job_must_go_on_demand",
        "1 if its deadline leaves no more time to wait for spot.",
        _JOB,
        Source.JOBS,
        "must_go_on_demand",
    ),
    Definition(
        "job_next_action_info",
        "What it should try first, and where.",
        [*_JOB, "action", "purchase", *POOL_FIELDS],
        Source.NEXT_STEPS,
        None,
    ),
    Definition(
        "month_estimated_spend_usd", f"{_ESTIMATE} this UTC month so far.", [], Source.MONTH, "month_estimated_usd"
    ),
    Definition(
        "month_projected_spend_usd", f"{_ESTIMATE} this whole UTC month.", [], Source.MONTH, "month_projected_usd"
    ),
    Definition(
        "month_purchase_spend_usd",
        f"{_ESTIMATE} this month so far, by way of buying.",
        ["purchase"],
        Source.PURCHASES,
        "usd",
    ),
    Definition(
        "month_spend_incomplete",
        "1 if spend is left out for that cause, so that the month's figures are lower bounds.",
        ["cause"],
        Source.GAPS,
        "applies",
    ),
    # Advice
    Definition(
        "best_placement_info",
        "The place to start in now: rank 1 of `best-window --within 0h`.",
        POOL_FIELDS,
        Source.PLACEMENTS,
        None,
    ),
    Definition("best_placement_usd_per_hour", "Its current price.", _TYPE, Source.PLACEMENTS, "current_usd_per_hour"),
    Definition("best_window_job_info", "The configured job.", ["nodes", "duration"], Source.RANKED_JOB, None),
    Definition("best_window_info", "The best place for the configured job.", POOL_FIELDS, Source.WINDOWS, None),
    Definition(
        "best_window_purchase_info",
        "How to buy it there, and from whom.",
        [*_TYPE, "purchase", "seller"],
        Source.WINDOWS,
        None,
    ),
    Definition(
        "best_window_usd_per_hour", "One node's expected mean price for it.", _TYPE, Source.WINDOWS, "usd_per_hour"
    ),
    Definition("best_window_start_timestamp_seconds", "When to start it.", _TYPE, Source.WINDOWS, "start"),
    Definition("best_window_cost_usd", "Its expected cost if never interrupted.", _TYPE, Source.WINDOWS, "cost_usd"),
    Definition(
        "best_window_all_in_usd",
        "The job's expected cost there with interruptions, and its 80% range. Only where the advice is spot.",
        [*_TYPE, "bound"],
        Source.ALL_IN_COSTS,
        "usd",
    ),
    Definition(
        "best_window_available_ratio",
        "The share of time for which that pool is expected to have capacity.",
        _TYPE,
        Source.WINDOWS,
        "available_ratio",
    ),
    Definition(
        "forecast_usd_per_hour",
        "The median forecast and its 80% band, for each type's three best pools.",
        [*POOL_FIELDS, "horizon", "bound"],
        Source.FORECASTS,
        "usd",
    ),
    Definition(
        "requirement_best_placement_info",
        "The best type and pool to start in now, among those that meet the named requirement.",
        ["requirement", *POOL_FIELDS],
        Source.REQUIREMENTS,
        None,
    ),
    Definition(
        "requirement_best_placement_usd_per_hour",
        "That pool's current price.",
        ["requirement"],
        Source.REQUIREMENTS,
        "current_usd_per_hour",
    ),
    # Prices and capacity
    Definition(
        "pools_left_out", "Pools that have no series of their own, because of max_series.", [], Source.LEFT_OUT, "count"
    ),
    Definition("price_usd_per_hour", "The current spot price.", POOL_FIELDS, Source.POOLS, "usd_per_hour"),
    Definition(
        "spike_probability",
        "The chance of a rise of 10% or more within 72 hours.",
        POOL_FIELDS,
        Source.POOLS,
        "spike_probability",
    ),
    Definition(
        "price_jump_ratio",
        "By how much the price has jumped in the last three days, unlike the market's other moves. Check it.",
        POOL_FIELDS,
        Source.POOLS,
        "jump_ratio",
    ),
    Definition("on_demand_usd_per_hour", "The on-demand list price.", MARKET, Source.POOLS, "on_demand_usd_per_hour"),
    Definition("placement_score", "AWS's placement score, from 1 to 10.", POOL_FIELDS, Source.POOLS, "placement_score"),
    Definition("quota_vcpus", "The account's spot quota that the type is under.", MARKET, Source.POOLS, "quota_vcpus"),
    Definition(
        "interruption_ratio",
        "The provider's band of interruption rates.",
        [*MARKET, "bound"],
        Source.INTERRUPTION_BANDS,
        "ratio",
    ),
    Definition(
        "interruption_timestamp_seconds",
        "The date of the newest interruption band.",
        ["provider"],
        Source.PROVIDERS,
        "interruption_dated_at",
    ),
]
