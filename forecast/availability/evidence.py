"""Sums up probes and runs: how often each request was met at each site, and how often instances were lost.

Evidence is weighed by its age, with weights that fade exponentially. So a sum can be aged to any later time.
"""

from typing import NamedTuple

import polars as pl

from forecast.availability.cycles import CYCLES, fit_cycles
from forecast.availability.own_record import UNCLEAR_ENDS, count_unclear_ends, without_bias
from storage.domain.evidence import INTERRUPTED, Evidence
from storage.domain.times import DAY, HOUR, MINUTE, WEEK

HISTORY_NEEDED = 13 * WEEK
# `zone` is a site's id, or else its name within its account. It is empty for evidence about a whole region.
SITE_KEY = ["provider", "instance_type", "region", "zone"]
# Each sighting is weighed at three scales of time. After that many seconds, it keeps 1/e of its weight.
MEMORY, SPELL_MEMORY, SHORT_MEMORY = 18 * DAY, 5 * DAY, DAY
_MEMORIES = {"weight": MEMORY, "spell_weight": SPELL_MEMORY, "recent_weight": SHORT_MEMORY}

_SITE = dict.fromkeys(SITE_KEY, pl.String())
# `available` is null for a refusal of all or none. Weights are as of `seen_at`.
SIGHTINGS = pl.Schema(
    _SITE
    | {"requested": pl.Int64(), "available": pl.Int64(), "is_probe": pl.Boolean(), "seen_at": pl.Int64()}
    | dict.fromkeys(_MEMORIES, pl.Float64())
)
# For jobs of `nodes`: the hours in which a loss would have been seen, and the losses that were.
LOSSES = pl.Schema(
    _SITE | {"nodes": pl.Int64(), "seen_at": pl.Int64()} | dict.fromkeys(["hours", "losses"], pl.Float64())
)

# Evidence is weighed in periods of this length, since probes minutes apart mostly repeat each other.
_PERIOD = 6 * HOUR
# Between probes that are further apart, capacity could have been lost and come back unseen.
_LONGEST_GAP = HOUR
# The nodes of one launch that end this close together end as one.
_SAME_END = 5 * MINUTE
_LAUNCH = [*SITE_KEY, "start"]


class Seen(NamedTuple):
    """All that the model needs of the evidence."""

    sightings: pl.DataFrame = SIGHTINGS.to_frame()
    losses: pl.DataFrame = LOSSES.to_frame()
    cycles: pl.DataFrame = CYCLES.to_frame()  # those that held
    unclear_ends: pl.DataFrame = UNCLEAR_ENDS.to_frame()


def site_zone() -> pl.Expr:
    """The `zone` of SITE_KEY, for a row of evidence or a pool."""
    by_name = pl.concat_str("availability_zone", "account", separator=" ")
    return pl.coalesce("availability_zone_id", by_name, pl.lit("")).alias("zone")


def recent(evidence: Evidence) -> Evidence:
    """Each type's newest HISTORY_NEEDED of evidence, with `zone`."""
    oldest = pl.col("until").max().over("provider", "instance_type") - HISTORY_NEEDED
    runs = evidence.runs.with_columns(site_zone(), oldest=oldest).filter(pl.col("until") >= pl.col("oldest"))
    return Evidence(evidence.probes.with_columns(site_zone()), runs)


def sum_up(evidence: Evidence) -> Seen:
    """For evidence from `recent`."""
    if evidence.probes.is_empty() and evidence.runs.is_empty():
        return Seen()
    unclear_ends = count_unclear_ends(evidence.runs)
    evidence = without_bias(evidence)
    seen = observations(evidence)
    sizes = [2**exponent for exponent in range(max(seen["requested"].unique()).bit_length())]
    losses = pl.concat(_weighed_losses(spells(evidence, nodes), nodes) for nodes in sizes)
    return Seen(_weighed(seen), losses, fit_cycles(evidence.probes).drop_nulls("cycle"), unclear_ends)


def observations(evidence: Evidence) -> pl.DataFrame:
    """SITE_KEY, `time`, `requested`, `available` and `is_probe`.

    A launch is seen once in each of its hours, with the nodes that it still has, and once more when it loses some.
    """
    ends = evidence.runs.group_by(*_LAUNCH, end=pl.col("until") // _SAME_END).agg(
        pl.col("until").max(),
        pl.col("oldest").first(),
        nodes=pl.len().cast(pl.Int64),
        lost=(pl.col("outcome") == INTERRUPTED).sum().cast(pl.Int64),
    )
    stretches = ends.sort("until").with_columns(
        requested=pl.col("nodes").cum_sum(reverse=True).over(_LAUNCH),
        since=pl.max_horizontal(pl.col("until").shift().over(_LAUNCH), "start", "oldest"),
    )
    each_hour = pl.int_ranges("since", "until", HOUR).list.concat((pl.col("until") - 1).clip(pl.col("since")))
    held = stretches.select(*SITE_KEY, "requested", time=each_hour, available="requested").explode("time")
    lost = stretches.filter(pl.col("lost") > 0).select(
        *SITE_KEY, "requested", time="until", available=pl.col("requested") - pl.col("lost")
    )
    probes = evidence.probes.select(held.columns).with_columns(is_probe=True)
    return pl.concat([probes, pl.concat([held, lost]).with_columns(is_probe=False)])


def for_nodes(seen: pl.DataFrame, nodes: int) -> pl.DataFrame:
    """The observations that show for sure whether that many nodes could be had, in order and with `is_up`."""
    # A refusal of all or none shows only that there were fewer than were asked for.
    is_telling = pl.col("available").is_not_null() | (pl.col("requested") == nodes)
    telling = seen.filter(pl.col("requested") >= nodes, is_telling)
    return telling.select(*SITE_KEY, "time", is_up=pl.col("available").fill_null(0) >= nodes).sort("time", "is_up")


def _weighed(seen: pl.DataFrame) -> pl.DataFrame:
    """SIGHTINGS. A launcher that retries each minute counts once an hour, and a whole period for under 1."""
    request, hour = [*SITE_KEY, "requested"], pl.col("hour")
    outcome = [*request, "available", "is_probe"]
    hourly = seen.group_by(*outcome, hour=pl.col("time") // HOUR).agg(pl.col("time").max(), count=pl.len())
    hourly = hourly.with_columns(period=hour // (_PERIOD // HOUR), seen_at=pl.col("time").max().over(outcome))
    # One look at a period tells about two thirds as much as watching all of it.
    weight = (
        pl.col("count") / pl.col("count").sum().over(*request, hour) / (hour.n_unique().over(*request, "period") + 0.5)
    )
    age = pl.col("seen_at") - hour * HOUR
    weighed = hourly.with_columns(**{name: weight * (-age / memory).exp() for name, memory in _MEMORIES.items()})
    # Rounded, since the order of a parallel sum would otherwise show in the last digits.
    sums = weighed.group_by(*outcome, "seen_at").agg(pl.col(*_MEMORIES).sum().round(6))
    return sums.select(SIGHTINGS.names()).sort(outcome)


def spells(evidence: Evidence, nodes: int) -> pl.DataFrame:
    """SITE_KEY, and stretches that end at `time`: their `hours` in which a loss would have been seen, and `losses`.

    A run that is still going, or that its owner stopped, adds its hours and no loss.
    """
    steps = for_nodes(evidence.probes, nodes).with_columns(
        gap=pl.col("time").diff(-1).neg().over(SITE_KEY), is_next_up=pl.col("is_up").shift(-1).over(SITE_KEY)
    )
    watched = steps.filter("is_up", pl.col("gap").is_between(1, _LONGEST_GAP)).select(
        *SITE_KEY, "time", hours=pl.col("gap") / HOUR, losses=(~pl.col("is_next_up")).cast(pl.Float64)
    )
    held, weight = (pl.col("until") - pl.col("start")) / HOUR, pl.col("weight")
    ran = _clusters(evidence.runs, nodes).select(
        *SITE_KEY, time="until", hours=held * weight, losses=pl.col("is_lost") * weight
    )
    return pl.concat([watched, ran])


def _clusters(runs: pl.DataFrame, nodes: int) -> pl.DataFrame:
    """Each launch, divided into clusters of that many nodes. A cluster ends when its first node does."""
    numbered = runs.sort("run_id").with_columns(cluster=pl.int_range(pl.len()).over(_LAUNCH) // nodes)
    is_first_to_end = pl.col("until") == pl.col("until").min().over(*_LAUNCH, "cluster")
    marked = numbered.with_columns(is_lost=is_first_to_end & (pl.col("outcome") == INTERRUPTED))
    clusters = marked.group_by(*_LAUNCH, "cluster").agg(
        pl.col("until").min(), pl.col("oldest").first(), pl.col("is_lost").any(), size=pl.len()
    )
    # The clusters of one launch share their fate, so together they count as one.
    return clusters.filter(size=nodes).with_columns(
        start=pl.max_horizontal("start", "oldest"), weight=1 / pl.len().over(_LAUNCH)
    )


def _weighed_losses(stretches: pl.DataFrame, nodes: int) -> pl.DataFrame:
    fading = ((pl.col("time") - pl.col("time").max().over(SITE_KEY)) / MEMORY).exp()
    weighed = stretches.with_columns(pl.col("hours", "losses") * fading)
    sums = weighed.group_by(SITE_KEY).agg(pl.col("hours", "losses").sum().round(6), seen_at=pl.col("time").max())
    return sums.with_columns(nodes=pl.lit(nodes, pl.Int64)).select(LOSSES.names()).sort(SITE_KEY)
