"""Shares out the instances that were seen: first to the jobs that the user has described, then by launch.

Instances of one type that start in one zone, each within a minute of the last, are one launch. A later launch of that
type and size in the region, however bought, carries on the job if it comes within a day of an interruption, or an hour
of any other end.

A described job takes instances in its zone, then launches no larger than it in its region, and then launches of just
its size anywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.move import Move
from forecast.offers.offer import Place
from forecast.offers.running import in_zone
from forecast.outlook.runs import HANDOVER, ZONE, is_running
from forecast.outlook.state import Outlook
from forecast.spend.watched import WatchedJob, this_month
from storage.domain.clouds import DEFAULT_PROVIDER, EVERY_PROVIDER
from storage.domain.frames import POOL_FIELDS, ZONE_FIELDS
from storage.domain.instance_types import matching_types
from storage.domain.products import LINUX
from storage.domain.times import Interval

# So many running jobs, and so many ended ones, have a name each. The rest make one job for each pool.
MOST_NAMED = 20
_KIND = ["provider", "instance_type", "product"]
_OTHERS = "/others"
_END_OF_TIME = 2**62


class SeenJob(NamedTuple):
    """A launch and its relaunches, or a pool's other launches together."""

    job: WatchedJob
    runs: pl.DataFrame


def seen_types(outlook: Outlook, now: int, providers: Sequence[str]) -> list[str]:
    """The types that ran this month at those clouds, whose prices are needed. No clouds means the default one."""
    runs = outlook.runs.filter(is_running(now) | (pl.col("until") > this_month(now)[0]))
    if EVERY_PROVIDER not in providers:
        runs = runs.filter(pl.col("provider").is_in(providers or [DEFAULT_PROVIDER]))
    return sorted(runs["instance_type"].unique().str.to_lowercase())


def placed_runs(outlook: Outlook, now: int, period: Interval) -> pl.DataFrame:
    """A period's runs, with their `pool_id` if any.

    The `until` of one that is running lies just after `now`, and `seen_at` keeps when it was last seen.
    """
    until = pl.when(is_running(now)).then(now + 1).otherwise(pl.col("until").clip(0, now))
    runs = outlook.runs.with_columns(pl.col("product").fill_null(LINUX), until=until, seen_at="until")
    runs = runs.filter(pl.col("until") > period[0], pl.col("start") < period[1], pl.col("start") < pl.col("until"))
    candidates = outlook.pools.select("pool_id", *POOL_FIELDS, "withdrawn", "name_is_foreign", "price_checked_at")
    by_market = candidates.join(runs, [*_KIND, "region"], "semi").partition_by(*_KIND, "region", as_dict=True)
    rows = []
    for *place, zone in runs.select(*POOL_FIELDS, zone=ZONE).unique().iter_rows():
        pool = in_zone(by_market.get(tuple(place[:4]), candidates.clear()), zone)
        rows.append((*place, *(pool.select("pool_id", *ZONE_FIELDS).row(0) if pool.height else (None, *place[4:]))))
    columns = dict.fromkeys(POOL_FIELDS, pl.String()) | {"pool_id": candidates.schema["pool_id"]}
    pools = pl.DataFrame(rows, columns | {"pool_zone": pl.String, "pool_zone_id": pl.String}, orient="row")
    placed = runs.join(pools, POOL_FIELDS, nulls_equal=True, maintain_order="left").drop(ZONE_FIELDS)
    zone_ids = dict(pools.select("availability_zone", "pool_zone_id").drop_nulls().iter_rows())
    placed = placed.with_columns(pl.col("first_zone").replace(zone_ids))
    return placed.rename(dict(zip(["pool_zone", "pool_zone_id"], ZONE_FIELDS, strict=True)))


def share_out(
    runs: pl.DataFrame, described: Sequence[tuple[WatchedJob, Place | None]], now: int
) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """The runs of each described job, and those that are left. A job has the place of its pool, if that is known.

    Every job first takes what ran in its own zone. Then its gaps are filled from its region, and last from elsewhere.
    """
    taken = [runs.clear()] * len(described)
    for reach in range(3):
        for index, (job, place) in enumerate(described):
            is_candidate = _candidates(job, place, runs, taken[index])[reach]
            is_in_time = (pl.col("until") > (job.start or 0)) & (pl.col("start") < (job.end or _END_OF_TIME))
            is_wanted = (is_candidate & is_in_time).fill_null(False)
            if (wanted := runs.filter(is_wanted)).height:
                mine, rest = _take(job, wanted, taken[index], now)
                taken[index], runs = pl.concat([taken[index], mine]), pl.concat([runs.filter(~is_wanted), rest])
    return taken, runs


def _candidates(job: WatchedJob, place: Place | None, runs: pl.DataFrame, held: pl.DataFrame) -> list[pl.Expr]:
    """The further from its zone, the more a launch must look like the job."""
    if place is None:
        types = matching_types(job.pattern, dict.fromkeys(runs["instance_type"].unique()))
        is_here = pl.any_horizontal(pl.col(ZONE_FIELDS) == job.zone)
        return [pl.col("instance_type").is_in(types) & is_here, pl.lit(False), pl.lit(False)]
    is_type = (pl.col("provider") == place.provider) & (pl.col("instance_type") == place.instance_type)
    in_region = is_type & (pl.col("region") == place.region)
    is_here = ZONE.eq(place.availability_zone_id or place.availability_zone or place.region)
    size = pl.col("launch_nodes")
    # What ran elsewhere before the job began is someone else's.
    began = job.start or (held["start"].to_numpy().min() if held.height else None)
    is_new = pl.col("first_launched_at") >= (began or 0) - HANDOVER
    is_elsewhere = is_type & is_new & (size == job.nodes) & (began is not None)
    return [in_region & is_here, in_region & is_new & (size <= job.nodes), is_elsewhere]


def _take(job: WatchedJob, runs: pl.DataFrame, held: pl.DataFrame, now: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The nodes for which the job has room from their start to their end, beside those it holds, and the rest."""
    span = job.start or 0, job.end or _END_OF_TIME
    # A launch of the job's own size is the likeliest to be that job, and spot likelier than on-demand.
    runs = runs.sort(
        pl.col("launch_nodes") != job.nodes, "purchase", "start", "until", descending=[False, True, False, True]
    )
    both = pl.concat([held, runs])
    since, until = both["start"].clip(*span).to_numpy(), both["until"].clip(*span).to_numpy()
    # One that has ended gives up its place a little early, for a successor that overlaps it.
    until = np.where(until > now, until, np.maximum(until - HANDOVER, since + 1))
    edges = np.unique(np.concatenate([since, until]))
    room, counts = np.full(len(edges), job.nodes), []
    stretches = zip(np.searchsorted(edges, since).tolist(), np.searchsorted(edges, until).tolist(), strict=True)
    for (first, last), nodes in zip(stretches, both["nodes"], strict=True):
        counts.append(count := min(nodes, room[first:last].min()) if room[first] else 0)
        if count:
            room[first:last] -= count

    count = pl.Series(counts[held.height :], dtype=pl.Int64)
    mine = runs.with_columns(nodes=count).filter(pl.col("nodes") > 0)
    rest = [
        runs.with_columns(nodes=pl.col("nodes") - count),
        mine.with_columns(pl.col("until").clip(upper_bound=span[0])),
        mine.with_columns(pl.col("start").clip(lower_bound=span[1])),
    ]
    is_something = (pl.col("nodes") > 0) & (pl.col("start") < pl.col("until"))
    return mine.with_columns(pl.col("start", "until").clip(*span)), pl.concat(rest).filter(is_something)


def seen_jobs(runs: pl.DataFrame, move: Move, now: int) -> list[SeenJob]:
    """The jobs that the runs make, running ones first. A name is like p4d.24xlarge/use1-az1/1225-0930, in UTC."""
    kind = pl.concat_str(
        "instance_type", pl.when(pl.col("product") != LINUX).then("product"), separator="/", ignore_nulls=True
    )
    key = [*_KIND, "first_zone", "first_launched_at"]
    series = runs.group_by(key).agg(goes_on=pl.col("until").max() > now, last=pl.col("until").max())
    # The oldest of those running, so that a new launch never takes the name of one that is being watched.
    priority = pl.when("goes_on").then("first_launched_at").otherwise(-pl.col("last"))
    series = series.sort(~pl.col("goes_on"), priority, *key).with_row_index("order")
    launch = pl.from_epoch("first_launched_at").dt.strftime("%m%d-%H%M")
    name = pl.when(pl.int_range(pl.len()).over("goes_on") < MOST_NAMED).then(
        kind + "/" + pl.col("first_zone") + "/" + launch
    )
    named = runs.join(series.select(*key, "order", job_name=name), key).sort("order")
    named = named.with_columns(pl.col("job_name").fill_null(kind + "/" + ZONE + _OTHERS))
    return [_job(some, move, now) for some in named.partition_by("job_name", "provider")]


def _job(runs: pl.DataFrame, move: Move, now: int) -> SeenJob:
    name, instance_type, zone, last = runs.select("job_name", "instance_type", ZONE, "until").sort("until").row(-1)
    is_mixed = name.endswith(_OTHERS)
    if last > now:
        nodes, end = int(runs.filter(pl.col("until") > now)["nodes"].sum()), None
    elif is_mixed:
        nodes, end = int(nodes_over_time(runs)["nodes"].to_numpy().max()), last
    else:
        nodes, end = int(runs.group_by("launched_at").agg(pl.col("nodes").sum())["nodes"].to_numpy().max()), last
    return SeenJob(
        WatchedJob(name, instance_type, zone, nodes, int(runs["start"].to_numpy().min()), end, move, is_mixed=is_mixed),
        runs,
    )


def nodes_over_time(runs: pl.DataFrame) -> pl.DataFrame:
    """How many `nodes` ran from each `time` to the next."""
    starts, ends = runs.select(time="start", nodes="nodes"), runs.select(time="until", nodes=-pl.col("nodes"))
    return pl.concat([starts, ends]).group_by("time").sum().sort("time").with_columns(pl.col("nodes").cum_sum())
