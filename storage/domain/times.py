"""Times are whole seconds since 1970 in UTC, and durations are whole seconds."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY
# The same lengths, for series that have a value an hour.
DAY_HOURS = DAY // HOUR
WEEK_HOURS = WEEK // HOUR

# How far a clock can be from UTC.
WIDEST_OFFSET = 14 * HOUR

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

# From the first time up to the second.
Interval = tuple[int, int]


def now() -> int:
    """The present time."""
    return int(time.time())


def to_datetime(seconds: int) -> datetime:
    """The same moment, in UTC."""
    return datetime.fromtimestamp(seconds, UTC)


def iso(seconds: int) -> str:
    """As JSON, CSV and messages write a time: 2024-03-01T09:30:00Z."""
    return to_datetime(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")


def iso_date(seconds: int) -> str:
    """The day in UTC, as in 2024-03-01."""
    return to_datetime(seconds).strftime("%Y-%m-%d")


def spell_duration(seconds: float) -> str:
    """A duration as users write one, in at most two units: 2d12h, 1h30m, 45s."""
    days, rest = divmod(round(seconds), DAY)
    hours, rest = divmod(rest, HOUR)
    minutes, rest = divmod(rest, MINUTE)
    if days:
        return f"{days}d{hours}h" if hours else f"{days}d"
    if hours:
        return f"{hours}h{minutes}m" if minutes else f"{hours}h"
    return f"{minutes}m" if minutes else f"{rest}s"


def gaps(wanted: Interval, covered: Iterable[Interval]) -> list[Interval]:
    """The parts of `wanted` that no covered interval holds, oldest first."""
    position, end = wanted
    missing = []
    for first, last in sorted(covered):
        if position < min(first, end):
            missing.append((position, min(first, end)))
        position = max(position, last)
    if position < end:
        missing.append((position, end))
    return missing


def merged(intervals: Iterable[Interval], within: int = 0) -> list[Interval]:
    """Joins the intervals that overlap, or lie at most `within` seconds apart. Oldest first."""
    joined: list[Interval] = []
    for first, last in sorted(intervals):
        if joined and first <= joined[-1][1] + within:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined
