"""Reads the times that depend on when they are asked: a deadline such as `friday`, and the start of a period."""

import re
from datetime import datetime, time, timedelta, tzinfo

from spotcast.config.time_zones import split_time_zone
from spotcast.config.values import parse_duration, parse_time
from storage.domain.times import iso

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AHEAD = {"today": 0, "tomorrow": 1}
_END_OF_DAY = time(23, 59)
_DURATION_START = r"\d+(\.\d+)?\s*[smhdw]"
_DAY_AND_CLOCK = re.compile(r"(?P<day>[a-z]+)(?:,?\s+(?:at\s+)?(?P<clock>.+))?")
_CLOCK = re.compile(r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s*(?P<half>am|pm)?")


def is_iso(text: str) -> bool:
    """Whether it starts like a date, and so has only one reading."""
    return re.match(r"\s*\d{4}(-|\d{4}|W\d)", text) is not None


def parse_deadline(text: str, now: int, zone: tzinfo, duration: int) -> int:
    """An ISO time, a duration from now, or a day with perhaps a time and a zone. A day alone means its end.

    Today's own weekday means today if a job of `duration` can still end by then, and else the next one.
    """
    if is_iso(text):
        return parse_time(text, zone)
    plain = text.strip().lower()
    if re.match(_DURATION_START, plain.removeprefix("in ")):
        return now + parse_duration(plain.removeprefix("in "))
    written, zone = split_time_zone(text, zone)
    found = _DAY_AND_CLOCK.fullmatch(written.lower())
    day = found["day"] if found else ""
    weekdays = [number for number, name in enumerate(_WEEKDAYS) if len(day) >= 3 and name.startswith(day)]
    if not found or not (weekdays or day in _DAYS_AHEAD):
        raise ValueError(f"{text!r} is not a deadline. Write it like friday, 'tomorrow 9:00', 5d or 2026-03-01T18:00.")

    today = datetime.fromtimestamp(now, zone).date()
    clock = _parse_clock(found["clock"]) if found["clock"] else _END_OF_DAY

    def on_day(days_ahead: int) -> int:
        return int(datetime.combine(today + timedelta(days=days_ahead), clock, zone).timestamp())

    if not weekdays:
        return on_day(_DAYS_AHEAD[day])
    days_ahead = (weekdays[0] - today.weekday()) % 7
    if days_ahead == 0 and on_day(0) < now + duration:
        return on_day(7)
    return on_day(days_ahead)


def _parse_clock(text: str) -> time:
    found = _CLOCK.fullmatch("12:00" if text == "noon" else text)
    # A lone 5 could be morning or afternoon.
    if found and (found["minute"] or found["half"]):
        hour, minute = int(found["hour"]), int(found["minute"] or 0)
        if found["half"] and 1 <= hour <= 12 and minute < 60:
            return time(hour % 12 + (12 if found["half"] == "pm" else 0), minute)
        if not found["half"] and hour < 24 and minute < 60:
            return time(hour, minute)
    raise ValueError(f"{text!r} is not a time of day. Write it like 9:00, 17:30 or 5pm.")


def parse_period(text: str, now: int, zone: tzinfo) -> int:
    """The seconds in a duration, or from a past date until now."""
    if not is_iso(text):
        try:
            return parse_duration(text, least=1)
        except ValueError as error:
            raise ValueError(f"{error} Or give a date, like 2026-03-01.") from None
    start = parse_time(text, zone)
    if start >= now:
        raise ValueError(f"{text!r} is not before {iso(now)}, the time that is asked about. Give an earlier date.")
    return now - start
