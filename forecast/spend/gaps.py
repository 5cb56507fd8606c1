"""What is missing from the account's record of a month, so that its spend is only a lower bound."""

from collections.abc import Iterator

import polars as pl

from forecast.outlook.runs import SIGHTING_LIFETIME, is_running
from forecast.outlook.state import Outlook
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.evidence import GONE, RUNNING
from storage.domain.times import DAY, MINUTE, Interval, gaps, iso, spell_duration
from storage.domain.usage import EVENT_NAMES, METERS, MISSED, RETENTION, TRAIL

# The two counts of a month's hours are reported to differ if they do by this share, and by this many hours.
_LARGE_SHARE, _LARGE_HOURS = 0.1, 10
# The reasons for which some spend is left out.
GAPS = (Code.USAGE_INCOMPLETE, Code.LAUNCH_MISSED, Code.END_NOT_SEEN, Code.JOB_UNPRICED)


def missing(outlook: Outlook, month: Interval, now: int) -> list[Notice]:
    """A warning for each kind of gap but the lack of a price."""
    metered = _metered_since_start(outlook.usage_read, month)
    return [
        *_unread(outlook, month, metered, now),
        *_missed_launches(outlook, (metered, month[1])),
        *_ends_not_seen(outlook.runs, month, now),
    ]


def is_read(outlook: Outlook, region: str | None, month: Interval) -> bool:
    """Whether anything of a region's usage has been read for a month."""
    return region in _read_in(outlook.usage_read, month)["region"]


def _read_in(read: pl.DataFrame, month: Interval) -> pl.DataFrame:
    return read.filter(pl.col("until") >= month[0], pl.col("since") < month[1], ~pl.col("part").is_in(METERS))


def _covered(read: pl.DataFrame, **which: str) -> list[Interval]:
    return read.filter(**which).select("since", "until").rows()


def _metered_since_start(read: pl.DataFrame, month: Interval) -> int:
    """Until when Capacity Manager has every hour of the month."""
    return min([month[1], *(since for part in METERS for since, _ in gaps(month, _covered(read, part=part)))])


def _unread(outlook: Outlook, month: Interval, metered: int, now: int) -> Iterator[Notice]:
    tried = outlook.attempts.filter(pl.col("attempted_at") >= month[0], part=TRAIL)["region"]
    # An instance that ran in the month may have been launched long before it.
    first = metered if metered > month[0] else min(month[0], now - RETENTION + DAY)
    wanted = first, min(month[1], now - SIGHTING_LIFETIME)
    unread = {}
    for region in {*tried, *_read_in(outlook.usage_read, month)["region"]}:
        holes = (gaps(wanted, _covered(outlook.usage_read, region=region, part=name)) for name in EVENT_NAMES)
        if seconds := max(sum(until - since for since, until in each) for each in holes):
            unread[region] = seconds
    if unread:
        message = (
            f"Up to {spell_duration(max(unread.values()))} of CloudTrail's events have not been read in "
            f"{some_of(unread)}, so what ran then may be left out."
        )
        yield Notice(Code.USAGE_INCOMPLETE, message)


def _missed_launches(outlook: Outlook, period: Interval) -> Iterator[Notice]:
    missed = outlook.usage_read.filter(pl.col("since").is_between(*period, "left"), part=MISSED)
    # A listing may have found its instances.
    starts = outlook.runs.select("region", "start").sort("start")
    found = missed.sort("since").join_asof(
        starts,
        left_on="since",
        right_on="start",
        by="region",
        strategy="nearest",
        tolerance=MINUTE,
        check_sortedness=False,
    )
    if regions := found.filter(pl.col("start").is_null())["region"].to_list():
        message = (
            f"CloudTrail doesn't say what was launched by {plural(len(regions), 'call')} in {some_of(regions)}, as "
            "when a reply is too large to record. Those instances are left out."
        )
        yield Notice(Code.LAUNCH_MISSED, message)


def _ends_not_seen(runs: pl.DataFrame, month: Interval, now: int) -> Iterator[Notice]:
    is_in_month = pl.col("until").is_between(month[0], min(now, month[1]))
    lost = runs.filter(~is_running(now), is_in_month, pl.col("outcome").is_in([RUNNING, GONE]))
    if lost.height:
        nodes, last_seen = lost.select(pl.col("nodes").sum(), pl.col("until").max()).row(0)
        message = (
            f"The end of {plural(nodes, 'instance')} was not seen. Each counts only until it was last seen running, "
            f"at the latest {iso(last_seen)}."
        )
        yield Notice(Code.END_NOT_SEEN, message)


def disagreement(outlook: Outlook, month: Interval) -> Iterator[Notice]:
    """Warns if Capacity Manager's count of the month's hours is far from that of the events and listings."""
    days = outlook.metered_days.filter(pl.col("time").is_between(*month, "left"))
    regions = days.group_by("region").sum()
    metered, seen = pl.col("metered_hours"), pl.col("seen_hours")
    limit = pl.max_horizontal(_LARGE_SHARE * pl.max_horizontal(metered, seen), _LARGE_HOURS)
    if (apart := regions.filter((metered - seen).abs() > limit)).height:
        message = (
            f"In {some_of(apart['region'])}, Capacity Manager counts {apart['metered_hours'].sum():,.0f} "
            f"instance-hours, and CloudTrail and the listings {apart['seen_hours'].sum():,.0f}. For each pool and "
            "hour, the larger counts."
        )
        yield Notice(Code.SOURCES_DISAGREE, message)
