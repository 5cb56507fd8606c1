"""Which clock a column's times are on, and whether two columns hold the same times."""

import re
from collections.abc import Callable, Mapping, Sequence

import polars as pl

from collector.files.columns import values
from collector.files.context import Hints
from storage.domain import times
from storage.domain.times import DAY, HOUR, WIDEST_OFFSET

_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?"
_UTC = r"(?i)(?:z|(?:etc/)?(?:utc|gmt))?(?:[+-]?[0:]+)?"
# As in "Time (UTC+8)", "Time (JST)", "Time [Europe/Paris]" and "Date (local)".
_OTHER_CLOCK = (
    r"(?i:(?:utc|gmt) ?[+-] ?0?[1-9]|\blocal\b)|\b(?!GMT|AT)[A-Z]{1,3}T\b|\b[A-Z][a-z]{3,}/(?!Time|Hour)[A-Z][a-z]+"
)


def is_named_in(heading: str) -> bool:
    """Whether a heading names another time zone than UTC."""
    return bool(re.search(_OTHER_CLOCK, heading))


def are_utc(zones: Sequence[str | None]) -> bool:
    """Whether a column of time zones names no other."""
    return all(re.fullmatch(_UTC, zone.strip()) for zone in zones if zone)


def times_of_day(width: int, found: Mapping[str, int], sample: Callable[[int], Sequence[str | None]]) -> list[int]:
    """The unused columns that hold only clock times, beside a date that has none."""
    if any(":" in (cell or "") for cell in sample(found["time"])):
        return []
    unused = {at: list(filter(None, sample(at))) for at in range(width) if at not in found.values()}
    return [at for at, cells in unused.items() if cells and all(re.fullmatch(_CLOCK, cell.strip()) for cell in cells)]


def lack_offsets(cells: pl.Series) -> bool:
    """Whether any of the times could be on any clock."""
    reader = values.TimeReader("dmy", None, times.now())
    reader.read(cells)
    return reader.saw_no_offset


def is_stated(heading: str, cells: pl.Series) -> bool:
    """Whether a column says which clock its times are on."""
    return "utc" in heading.lower() or not lack_offsets(cells)


def are_other_times(chosen: pl.Series, other: pl.Series, hints: Hints, is_surer: bool) -> bool:
    """A column of only the days or hours is no rival. Nor is one on another clock, unless that clock `is_surer`."""
    differs = False
    for order in [hints.date_order] if hints.date_order else ["dmy", "mdy", "ymd"]:
        read = values.TimeReader(order, None, times.now()).read
        theirs = read(other)
        ahead = (read(chosen) - theirs).drop_nulls()
        if ahead.is_empty():  # such as a time of day beside its date
            continue
        is_day = (theirs % DAY == 0).all() and ahead.is_between(-WIDEST_OFFSET, DAY + WIDEST_OFFSET).all()
        is_hour = (theirs % HOUR == 0).all() and ahead.is_between(0, HOUR - 1).all()
        is_offset = (ahead.abs() <= WIDEST_OFFSET) & (ahead % (HOUR // 4) == 0)
        if is_surer:
            is_offset = ahead == 0
        if is_day or is_hour or (is_offset.all() and ahead.n_unique() <= 2):  # summer time makes two
            return False
        differs = True
    return differs
