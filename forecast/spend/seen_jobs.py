"""Makes jobs of the instances that were seen in the account, leaving out those that the user has described."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from forecast.advice.move import Move
from forecast.offers.offer import Place
from forecast.offers.running import in_zone
from forecast.outlook.runs import is_running
from forecast.outlook.state import Outlook
from forecast.spend.watched import WatchedJob, this_month
from storage.domain.clouds import DEFAULT_PROVIDER, EVERY_PROVIDER
from storage.domain.frames import POOL_FIELDS
from storage.domain.instance_types import matching_types
from storage.domain.products import LINUX
from storage.domain.times import Interval

# So many running launches, and so many ended ones, are each a job. The rest make one job for each pool.
MOST_NAMED = 20
_ZONE = pl.coalesce("availability_zone_id", "availability_zone", "region")
_KIND = ["provider", "instance_type", "product"]


@dataclass(frozen=True)
class SeenJob:
    """The instances of one launch, or a pool's other launches together."""

    job: WatchedJob
    place: Place
    pool_id: int | None  # None where no price is stored
    runs: pl.DataFrame  # `start`, `until` and `nodes`


def seen_types(outlook: Outlook, now: int, providers: Sequence[str]) -> list[str]:
    """The types that ran this month at those clouds, whose prices are needed. No clouds means the default one."""
    runs = outlook.runs.filter(is_running(now) | (pl.col("until") > this_month(now)[0]))
    if EVERY_PROVIDER not in providers:
        runs = runs.filter(pl.col("provider").is_in(providers or [DEFAULT_PROVIDER]))
    return sorted(runs["instance_type"].str.to_lowercase().unique())


def months_runs(outlook: Outlook, now: int, month: Interval) -> pl.DataFrame:
    """A month's runs, with their `pool_id` if any. The `until` of one that is running lies just after `now`."""
    runs = outlook.runs.with_columns(
        until=pl.when(is_running(now)).then(now + 1).otherwise(pl.col("until").clip(0, now))
    )
    runs = runs.filter(pl.col("until") > month[0], pl.col("start") < month[1], pl.col("start") < pl.col("until"))
    candidates = outlook.pools.select("pool_id", *POOL_FIELDS, "withdrawn", "name_is_foreign", "price_checked_at").join(
        runs, [*_KIND, "region"], "semi"
    )
    placed = [runs.clear().with_columns(pool_id=pl.lit(None, candidates.schema["pool_id"]))]
    for there in runs.partition_by(POOL_FIELDS):
        pool = in_zone(candidates.join(there.head(1), _KIND, "semi"), there.select(_ZONE).item(0, 0))
        if pool.height:
            there = there.update(pool.select(POOL_FIELDS)[[0] * there.height], include_nulls=True)
            there = there.with_columns(pool_id=pool["pool_id"][[0] * there.height])
        placed.append(there)
    return pl.concat(placed, how="diagonal")


def seen_jobs(
    runs: pl.DataFrame, described: Sequence[tuple[WatchedJob, int | None]], move: Move, now: int
) -> list[SeenJob]:
    """The jobs that `months_runs` make, running ones first. `described` has the user's own, each with its pool's id."""
    left = [runs.clear()]
    for there in runs.partition_by(POOL_FIELDS):
        place, its_pool = Place(*there.select(POOL_FIELDS).row(0)), there["pool_id"][0]
        covering = [
            job for job, pool_id in described if (_is_in(job, place) if its_pool is None else pool_id == its_pool)
        ]
        left.append(_not_covered(there, covering) if covering else there)
    named = _with_names(pl.concat(left), now)
    return [_job(some, move, now) for some in named.partition_by("job_name", "provider", "region")]


def _is_in(job: WatchedJob, place: Place) -> bool:
    """Whether a job names a place for which no pool is stored."""
    is_in_zone = job.zone in (place.availability_zone, place.availability_zone_id)
    return is_in_zone and bool(matching_types(job.pattern, {place.instance_type: None}))


def _not_covered(runs: pl.DataFrame, jobs: Sequence[WatchedJob]) -> pl.DataFrame:
    """What is left of one pool's runs when, at every moment, each job takes the place of as many as it has nodes."""
    first, last = int(runs["start"].to_numpy().min()), int(runs["until"].to_numpy().max())
    spans = np.clip([(job.start or first, job.end or last) for job in jobs], first, last)
    edges = np.unique(np.concatenate([runs["start"], runs["until"], spans.ravel()]))
    free_places = np.zeros(len(edges), np.int64)  # from each edge to the next
    for job, (since, until) in zip(jobs, np.searchsorted(edges, spans), strict=True):
        free_places[since:until] += job.nodes

    # A launch of a job's own size is the likeliest to be that job.
    is_same_size = pl.col("nodes").sum().over("launched_at").is_in([job.nodes for job in jobs])
    pieces = []
    for run in runs.sort(~is_same_size, "start", -pl.col("until")).iter_rows(named=True):
        since, until = np.searchsorted(edges, [run["start"], run["until"]])
        covered = np.minimum(free_places[since:until], run["nodes"])
        free_places[since:until] -= covered
        changes = [0, *(np.flatnonzero(np.diff(covered)) + 1), len(covered)]
        for begin, end in pairwise(changes):
            if nodes := run["nodes"] - covered[begin]:
                pieces.append(run | {"start": edges[since + begin], "until": edges[since + end], "nodes": nodes})
    return pl.DataFrame(pieces, runs.schema)


def _with_names(runs: pl.DataFrame, now: int) -> pl.DataFrame:
    """Adds `job_name`, as in p4d.24xlarge/use1-az1/1225-0930 for a launch at that time in UTC."""
    product = pl.when(pl.col("product") != LINUX).then("product")
    pool = pl.concat_str("instance_type", product, _ZONE, separator="/", ignore_nulls=True)
    launches = runs.group_by(*POOL_FIELDS, "launched_at").agg(goes_on=pl.col("until").max() > now)
    # The oldest of those running, so that a new launch never takes the name of one that is being watched.
    priority = pl.when("goes_on").then("launched_at").otherwise(-pl.col("launched_at"))
    launches = launches.sort(~pl.col("goes_on"), priority, pool).with_row_index("order")
    has_own_name = pl.int_range(pl.len()).over("goes_on") < MOST_NAMED
    launch = pl.when(has_own_name).then(pl.from_epoch("launched_at").dt.strftime("%m%d-%H%M"))
    launches = launches.with_columns(job_name=pool + "/" + launch.fill_null("others"))
    return runs.join(launches, [*POOL_FIELDS, "launched_at"], nulls_equal=True).sort("order")


def _job(runs: pl.DataFrame, move: Move, now: int) -> SeenJob:
    first = runs.with_columns(zone=_ZONE).row(0, named=True)
    start, last = runs.select(pl.col("start").min(), pl.col("until").max()).row(0)
    if last > now:
        nodes, end = int(runs.filter(pl.col("until") > now)["nodes"].sum()), None
    else:
        nodes, end = _most_at_once(runs), last
    job = WatchedJob(first["job_name"], first["instance_type"], first["zone"], nodes, start, end, move)
    return SeenJob(job, Place(*runs.select(POOL_FIELDS).row(0)), first["pool_id"], runs)


def _most_at_once(runs: pl.DataFrame) -> int:
    starts, ends = runs.select(time="start", change="nodes"), runs.select(time="until", change=-pl.col("nodes"))
    return int(pl.concat([starts, ends]).sort("time", "change").select(pl.col("change").cum_sum().max()).item())
