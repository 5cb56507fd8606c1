"""Reads the time zones that users type: IANA names such as Europe/Berlin, and offsets such as UTC+8."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

# In a URL, an unescaped plus sign arrives as a space.
_OFFSET = re.compile(
    r"(?:utc|gmt|ut)?(?:\s*(?P<minus>[-\N{MINUS SIGN}\N{EN DASH}])|\s*\+|\s)\s*"
    r"(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d)|(?P<fraction>\.(?:0|5|75)))?\s*",
    re.IGNORECASE,
)
# A minus sign needs a space before it, since dates and ranges of hours have hyphens too.
_ZONE_AT_END = re.compile(
    r"(?P<time>.*?\S)\s?(?P<zone>(?:utc|gmt|\+|(?<=\s)[-\N{MINUS SIGN}]\d|(?<=\s)[a-z]+/).*)", re.IGNORECASE
)
_AREAS = ("Africa", "America", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific", "US")
# Those with several common meanings, such as CST, IST and BST, are left out.
_ABBREVIATIONS = {
    "America/Los_Angeles": ("pt", "pst", "pdt"),
    "America/Denver": ("mt", "mdt"),
    "America/Chicago": ("ct", "cdt"),
    "America/New_York": ("et", "edt"),
    "Europe/Berlin": ("cest",),
    "Europe/Athens": ("eest",),
    "Asia/Singapore": ("sgt",),
    "Asia/Hong_Kong": ("hkt",),
    "Asia/Seoul": ("kst",),
    "Asia/Tokyo": ("jst",),
}


@dataclass(frozen=True)
class UtcOffset(tzinfo):
    """A time zone at a fixed offset from UTC. Unlike `datetime.timezone`, it has a `key`, as ZoneInfo does."""

    ahead: timedelta = timedelta(0)

    @property
    def key(self) -> str:
        """The name that `parse_time_zone` reads back, such as UTC+08:00."""
        return str(timezone(self.ahead))

    def utcoffset(self, _: datetime | None) -> timedelta:
        return self.ahead

    def dst(self, _: datetime | None) -> timedelta:
        return timedelta(0)

    def tzname(self, _: datetime | None) -> str:
        return self.key

    def __str__(self) -> str:
        return self.key


def parse_time_zone(text: str) -> tzinfo:
    """An IANA time zone in any letter case, or an offset. UTC+8 is eight hours ahead of UTC, as in Singapore."""
    if offset := _OFFSET.fullmatch(text):
        hours = int(offset["hours"]) + int(offset["minutes"] or 0) / 60 + float(offset["fraction"] or 0)
        ahead = -hours if offset["minus"] else hours
        if not -12 <= ahead <= 14:
            raise ValueError(f"{text!r} is not a time zone. Offsets run from UTC-12 to UTC+14.")
        return UtcOffset(timedelta(minutes=round(60 * ahead))) if ahead else UTC
    name = text.strip()
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        spellings = {known.lower(): known for known in available_timezones()}
    if name.lower() in spellings:
        return ZoneInfo(spellings[name.lower()])
    meant = _likely_meant(name.lower().replace(" ", "_"))
    advice = f"Did you mean {meant}?" if meant else "Write it like Europe/Berlin, UTC or UTC+05:30."
    raise ValueError(f"{text!r} is not a time zone. {advice}")


def _likely_meant(name: str) -> str | None:
    """The zone of an abbreviation or a city. Names that only look alike, such as PST and MST, are hours apart."""
    for zone, abbreviations in _ABBREVIATIONS.items():
        if name in abbreviations:
            return zone
    area, _, city = name.rpartition("/")
    zones = [zone for zone in sorted(available_timezones()) if zone.partition("/")[0] in _AREAS]
    by_city = {zone.rpartition("/")[2].lower(): zone for zone in zones if zone.lower().startswith(area)}
    # A slip of the keys is allowed for only within a named area.
    close = get_close_matches(city, by_city, n=1, cutoff=0.8 if area else 1)
    return by_city[close[0]] if close else None


def split_time_zone(text: str, default: tzinfo) -> tuple[str, tzinfo]:
    """Parts a time such as `friday 17:00 UTC+8` from the zone at its end, if it has one."""
    found = _ZONE_AT_END.fullmatch(" ".join(text.split()))
    return (found["time"], parse_time_zone(found["zone"])) if found else (text.strip(), default)
