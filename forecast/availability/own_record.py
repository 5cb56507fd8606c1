"""Corrects for what an account's own record leaves out. Unlike a prober, a launcher looks only when it needs to."""

from collections.abc import Iterator

import polars as pl

from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.evidence import GONE, INTERRUPTED, REPLACED, STOPPED, Evidence
from storage.domain.times import HOUR, MINUTE, WEEK

_MARKET = ["provider", "instance_type", "region"]
UNCLEAR_ENDS = pl.Schema(dict.fromkeys(_MARKET, pl.String()) | {"runs": pl.Int64()})
# A launch this close to a refusal or a stop belongs with it.
_AT_ONCE = 5 * MINUTE
# A week's lifetimes can't be told if this share of its ends is unknown, or if losses are under this share of the
# ends that may hide one.
_TOO_MANY = 0.1
# Fewer relaunches than this in a week are no sign of a launcher that heeds warnings.
_FEWEST_RELAUNCHES = 3
_LONGEST_OUTAGE = 24 * HOUR


def without_bias(evidence: Evidence) -> Evidence:
    """For evidence with `zone`. Where lifetimes can't be told, a run shows only that its launch succeeded."""
    if evidence.runs.is_empty():
        return evidence
    probes = _without_failovers(evidence.probes, evidence.runs)
    runs, is_unclear = _marked(evidence.runs), pl.col("is_unclear")
    runs = runs.with_columns(
        until=pl.when(is_unclear).then(pl.max_horizontal("start", "oldest")).otherwise("until"),
        outcome=pl.when(is_unclear).then(pl.lit(STOPPED)).otherwise("outcome"),
    )
    return Evidence(pl.concat([probes, _outages(probes, evidence.runs)]), runs.select(evidence.runs.columns))


def count_unclear_ends(runs: pl.DataFrame) -> pl.DataFrame:
    """UNCLEAR_ENDS: how many runs of each type and region tell nothing of lifetimes."""
    counts = _marked(runs).filter("is_unclear").group_by(_MARKET).agg(runs=pl.len())
    return counts.cast(UNCLEAR_ENDS).sort(_MARKET)


def about_unclear_ends(unclear: pl.DataFrame) -> Iterator[Notice]:
    """A warning for some rows of UNCLEAR_ENDS."""
    if unclear.height:
        runs, types = plural(int(unclear["runs"].sum()), "run"), some_of(unclear["instance_type"], 3)
        message = (
            f"For {runs} of {types}, only the launch counts. "
            "Too many of their ends were not seen, or came from a launcher that may have been warned of a loss."
        )
        yield Notice(Code.ENDS_UNCLEAR, message)


def _near(
    rows: pl.DataFrame, time: str, others: pl.DataFrame, other_time: str, within: int, strategy: str
) -> pl.DataFrame:
    """Adds `near`: the time of one of the others of the same type and region, if it is that close."""
    return rows.sort(time).join_asof(
        others.select(*_MARKET, near=other_time).sort("near"),
        left_on=time,
        right_on="near",
        by=_MARKET,
        strategy=strategy,  # type: ignore[arg-type]
        tolerance=within,
        check_sortedness=False,
    )


def _marked(runs: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_unclear` for the runs of a type, region and week whose known ends are no fair sample."""
    outcome, week = pl.col("outcome"), [*_MARKET, pl.col("start") // WEEK]
    is_relaunched = (outcome == STOPPED) & (pl.col("near") > pl.col("start"))
    # A launch's nodes end together, and so count once.
    may_hide_loss = pl.col("start").filter((outcome == REPLACED) | is_relaunched).n_unique().over(week)
    losses = pl.col("start").filter(outcome == INTERRUPTED).n_unique().over(week)
    is_doubted = (may_hide_loss >= _FEWEST_RELAUNCHES) | (outcome == REPLACED).any().over(week)
    hides_losses = is_doubted & (losses < _TOO_MANY * may_hide_loss)
    is_unclear = hides_losses | ((outcome == GONE).mean().over(week) > _TOO_MANY)
    return _near(runs, "until", runs, "start", _AT_ONCE, "nearest").with_columns(is_unclear=is_unclear)


def _without_failovers(probes: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """A refusal with no zone is not the whole region's if a launch there succeeded at once."""
    is_unplaced = (pl.col("zone") == "") & (pl.col("available").fill_null(0) == 0)
    unplaced = _near(probes.filter(is_unplaced), "time", runs, "start", _AT_ONCE, "forward")
    return pl.concat([probes.filter(~is_unplaced), unplaced.filter(pl.col("near").is_null()).drop("near")])


def _outages(probes: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Hourly repeats of the last refusal after a loss, for half of the time until the next look.

    A job that falls back to on-demand stops looking, and spot may have come back at any time before it looks again.
    """
    looks = pl.concat([probes.select(*_MARKET, "time"), runs.select(*_MARKET, time="start")])
    refusals = probes.filter(pl.col("available").fill_null(0) == 0)
    after_loss = _near(refusals, "time", runs.filter(outcome=INTERRUPTED), "until", HOUR, "backward")
    after_loss = after_loss.drop_nulls("near").drop("near").with_columns(after=pl.col("time") + _AT_ONCE)
    unwatched = (pl.col("near") - pl.col("time")).clip(upper_bound=2 * _LONGEST_OUTAGE)
    repeats = pl.int_ranges(pl.col("time") + HOUR, pl.col("time") + unwatched // 2, HOUR)
    followed = _near(after_loss, "after", looks, "time", 2**40, "forward").drop_nulls("near")
    # Capacity that was back at once is no outage.
    was_back = _near(followed.drop("near"), "time", runs, "start", _AT_ONCE, "forward").drop_nulls("near")
    lasting = followed.join(was_back, [*_MARKET, "time"], "anti")
    return lasting.with_columns(time=repeats).explode("time").drop_nulls("time").select(probes.columns)
