"""The account's own instances, as the outlook keeps them for quotas and for the month's spend."""

import heapq
from collections import defaultdict

import polars as pl

from storage.domain.clouds import providers_where
from storage.domain.evidence import INTERRUPTED, REPLACED, RUNNING
from storage.domain.frames import POOL_FIELDS
from storage.domain.products import LINUX
from storage.domain.times import DAY, HOUR, MINUTE

# An instance counts as running for this long after it was last seen, since its end may never be heard of.
SIGHTING_LIFETIME = 6 * HOUR
LONGEST_MONTH = 31 * DAY
# A launcher may start a job's next instances this long before it ends the last ones.
HANDOVER = 15 * MINUTE
# The instances of one launch start at most this far apart.
_SAME_LAUNCH = MINUTE
# A launch of the same type, size and region is a relaunch if it comes this soon after an interruption, or another end.
_RELAUNCH_AFTER_LOSS, _RELAUNCH_AFTER_STOP = DAY, HOUR
_LAUNCH = [*POOL_FIELDS, "purchase", "launched_at"]
ZONE = pl.coalesce("availability_zone_id", "availability_zone", "region")


def recent_runs(runs: pl.DataFrame, since: int) -> pl.DataFrame:
    """The runs of `AccountUsage` that lasted until `since`. Instances that ran alike share a row, with their `nodes`.

    Those of one launch share `launched_at` and `launch_nodes`. Those of a launch and its relaunches share
    `first_launched_at` and `first_zone`. `is_free` marks what AWS interrupted in its first hour.
    """
    start = pl.col("start")
    begins_launch = (start.diff() > _SAME_LAUNCH).fill_null(True)
    alike = (
        runs.sort("start")
        .with_columns(launched_at=pl.when(begins_launch).then(start).forward_fill().over(*POOL_FIELDS, "purchase"))
        .group_by(*_LAUNCH, "start", "until", "outcome", "metered_usd_per_hour")
        .agg(nodes=pl.len().cast(pl.Int64))
    )
    recent = alike.filter(pl.col("until") >= since).join(_launches(alike), _LAUNCH, nulls_equal=True)
    is_lost_early = (pl.col("outcome") == INTERRUPTED) & (pl.col("until") - start < HOUR)
    forgives = pl.col("provider").is_in(providers_where(lambda provider: provider.forgives_first_hour))
    is_free = is_lost_early & forgives & (pl.col("product").fill_null(LINUX) == LINUX)
    return recent.with_columns(is_free=is_free).sort("start", "until", *_LAUNCH, "outcome")


def _launches(runs: pl.DataFrame) -> pl.DataFrame:
    """Each launch, with the first of those that it carries on from."""
    launches = runs.group_by(_LAUNCH).agg(
        pl.col("until").max(),
        launch_nodes=pl.col("nodes").sum(),
        goes_on=(pl.col("outcome") == RUNNING).any(),
        was_lost=pl.col("outcome").is_in([INTERRUPTED, REPLACED]).any(),
    )
    launches = launches.sort("launched_at", *POOL_FIELDS, "purchase")
    kind = pl.struct("provider", "instance_type", "product", "region", "launch_nodes").rank("dense")
    wait = pl.when("was_lost").then(_RELAUNCH_AFTER_LOSS).otherwise(_RELAUNCH_AFTER_STOP)
    facts = launches.select(kind, "launched_at", "until", "goes_on", expires=pl.col("until") + wait)

    # By kind, the end of each series of launches, when it can no longer be carried on, and its first launch.
    ending: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    ended: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    firsts = []
    for index, (key, launched_at, until, goes_on, expires) in enumerate(facts.iter_rows()):
        while ending[key] and ending[key][0][0] <= launched_at + HANDOVER:
            ended[key].append(heapq.heappop(ending[key]))
        while ended[key] and ended[key][-1][1] < launched_at:
            ended[key].pop()
        firsts.append(ended[key].pop()[2] if ended[key] else index)
        if not goes_on:
            heapq.heappush(ending[key], (until, expires, firsts[-1]))
    first = pl.Series(firsts, dtype=pl.UInt32)
    return launches.select(
        *_LAUNCH, "launch_nodes", first_launched_at=pl.col("launched_at").gather(first), first_zone=ZONE.gather(first)
    )


def is_running(now: int) -> pl.Expr:
    """Whether a run had not ended when it was last seen, and that was recently enough to go by."""
    return (pl.col("outcome") == RUNNING) & (pl.col("until") >= now - SIGHTING_LIFETIME) & (pl.col("start") <= now)
