from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from spotcast.config.moments import parse_deadline, parse_period
from storage.domain.times import DAY, HOUR

BERLIN = ZoneInfo("Europe/Berlin")


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp())


FRIDAY = at("2026-03-27T10:00")  # the clocks go forward two nights later


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("friday", "2026-03-27T23:59"),
        ("Friday 17:30", "2026-03-27T17:30"),
        ("friday 9:00", "2026-04-03T09:00"),
        ("mon", "2026-03-30T23:59"),
        ("thurs at 5pm", "2026-04-02T17:00"),
        ("tuesday, noon", "2026-03-31T12:00"),
        ("tomorrow 9:00", "2026-03-28T09:00"),
        ("tomorrow 12am", "2026-03-28T00:00"),
        ("today", "2026-03-27T23:59"),
        ("5d", "2026-04-01T11:00"),
        ("in 36h", "2026-03-28T22:00"),
        ("1000h", "2026-05-08T03:00"),
        ("2026-04-01", "2026-04-01T00:00"),
        ("20260401", "2026-04-01T00:00"),
        ("2026-W14-3", "2026-04-01T00:00"),
        ("2026W143", "2026-04-01T00:00"),
        ("2026-04-01T18:00Z", "2026-04-01T20:00"),
    ],
)
def test_deadlines(text, expected):
    assert parse_deadline(text, FRIDAY, BERLIN, duration=HOUR) == at(expected)


def test_todays_weekday_is_next_weeks_for_a_job_that_cannot_end_today():
    assert parse_deadline("friday", FRIDAY, BERLIN, duration=3 * DAY) == at("2026-04-03T23:59")
    assert parse_deadline("saturday", FRIDAY, BERLIN, duration=3 * DAY) == at("2026-03-28T23:59")


@pytest.mark.parametrize(
    "text", ["soon", "next friday", "t", "friday 5", "friday 25:00", "friday 13pm", "9:00", "5", "03/04/2026", ""]
)
def test_a_deadline_with_no_one_reading_is_refused(text):
    with pytest.raises(ValueError, match="Write it like"):
        parse_deadline(text, FRIDAY, BERLIN, duration=0)


def test_periods():
    assert parse_period("2d", FRIDAY, BERLIN) == 2 * DAY
    assert parse_period("2026-03-25", FRIDAY, BERLIN) == 2 * DAY + 10 * HOUR
    with pytest.raises(ValueError, match="earlier date"):
        parse_period("2026-03-28", FRIDAY, BERLIN)
    with pytest.raises(ValueError, match="Or give a date"):
        parse_period("March", FRIDAY, BERLIN)
