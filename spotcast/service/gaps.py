"""The holes in the stored history, for `status`."""

from datetime import tzinfo

import polars as pl

from collector.report import RETENTION
from forecast.outlook.listings import LISTED_PROVIDERS
from spotcast.render.numbers import moment
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.times import DAY, HOUR, spell_duration

_REGION = ["provider", "region"]
_MOST_NAMED = 3


def find(closed: pl.DataFrame, regions: pl.DataFrame, now: int) -> pl.DataFrame:
    """Each region's gaps, with their `since`, `until` and `types`. The overlapping gaps of its types count as one.

    `closed` has those between stored intervals. A region that was collected, and then not for so long that its cloud
    has forgotten some of the time since, has one more, of no type in particular.
    """
    forgotten_until = now - RETENTION
    lapsed = regions.filter(
        pl.col("provider").is_in(list(LISTED_PROVIDERS)),
        pl.col("last_success_at").is_not_null(),
        pl.col("price_checked_at") < forgotten_until - HOUR,
    )
    still_open = lapsed.select(*_REGION, since="price_checked_at", until=pl.lit(forgotten_until, pl.Int64))
    every_gap = pl.concat([closed, still_open], how="diagonal").sort(*_REGION, "since")
    reached = pl.col("until").cum_max().shift().over(_REGION)
    numbered = every_gap.with_columns(gap=(pl.col("since") > reached).fill_null(True).cum_sum())
    return numbered.group_by(*_REGION, "gap", maintain_order=True).agg(
        pl.col("since").min(), pl.col("until").max(), types=pl.col("instance_type").drop_nulls().unique()
    )


def by_region(gaps: pl.DataFrame) -> pl.DataFrame:
    """The number of `gaps` in each region that has any, and their `gap_hours` in all."""
    hours = (pl.col("until") - pl.col("since")).sum() / HOUR
    return gaps.group_by(_REGION).agg(gaps=pl.len(), gap_hours=hours.round(2))


def notices(gaps: pl.DataFrame, now: int, tz: tzinfo) -> list[Notice]:
    """One warning that names the latest gaps, if there are any."""
    if gaps.is_empty():
        return []
    # One outage begins and ends a little apart in each region.
    day = [(pl.col(edge) // DAY).alias(f"{edge}_day") for edge in ("since", "until")]
    outages = gaps.group_by("provider", *day).agg(
        pl.col("since").min(), pl.col("until").max(), "region", pl.col("types").explode().drop_nulls()
    )
    outages = outages.sort("until", "since", "provider", descending=True)
    sentences = []
    for outage in outages.head(_MOST_NAMED).iter_rows(named=True):
        since, until = outage["since"], outage["until"]
        types = f" for {some_of(outage['types'], 3)}" if outage["types"] else ""
        sentences.append(
            f"Prices are missing{types} in {some_of(outage['region'])} from {moment(since, tz)} to {moment(until, tz)} "
            f"({spell_duration(until - since)})."
        )
    if outages.height > _MOST_NAMED:
        sentences.append(f"Before that, the history has {plural(outages.height - _MOST_NAMED, 'more gap')}.")
    can_be_listed = pl.col("provider").is_in(list(LISTED_PROVIDERS)) & (pl.col("until") > now - RETENTION + HOUR)
    if gaps.filter(can_be_listed).is_empty():
        sentences.append("Only `forecast import` of a file from that time can fill a gap like this.")
    else:
        sentences.append(f"`forecast collect` fills the last {RETENTION // DAY} days, and `forecast import` the rest.")
    return [Notice(Code.COVERAGE_GAP, " ".join(sentences))]
