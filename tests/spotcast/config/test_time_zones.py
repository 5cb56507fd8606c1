import pickle
from datetime import UTC, datetime, timedelta

import pytest

from spotcast.config.moments import parse_deadline, parse_period
from spotcast.config.salvage import salvage_settings
from spotcast.config.time_zones import parse_time_zone
from spotcast.config.values import parse_time
from storage.domain.times import DAY, HOUR, iso
from tests.prices import T0, flat


@pytest.mark.parametrize(
    ("hours", "spellings"),
    [
        (8, ["UTC+8", "GMT+8", "gmt+08", "+8", "+0800", "UTC +08:00", "UTC 8", " 08:00", "asia/singapore"]),
        (-12, ["UTC-12", "GMT-12:00", "-12", "UTC\N{MINUS SIGN}12"]),
        (5.5, ["+05:30", "UTC+5:30", "GMT+0530", "UTC+5.5"]),
        (-3.5, ["-03:30", "UTC-3.5"]),
        (14, ["UTC+14"]),
        (0, ["UTC", "gmt", "UTC+0", "-00:00"]),
        (-8, ["Etc/GMT+8"]),  # IANA's own name, whose sign is the other way round
    ],
)
def test_offsets_are_read_as_people_mean_them(hours, spellings):
    for text in spellings:
        zone = parse_time_zone(text)
        # As it reaches a daemon, and a child process.
        for copy in (zone, parse_time_zone(getattr(zone, "key", "UTC")), pickle.loads(pickle.dumps(zone))):
            assert datetime.fromtimestamp(T0, copy).utcoffset() == timedelta(hours=hours), text


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("PST", "America/Los_Angeles"),
        ("edt", "America/New_York"),
        ("CEST", "Europe/Berlin"),
        ("new york", "America/New_York"),
        ("Europe/Berln", "Europe/Berlin"),
        *((text, None) for text in ["IST", "CST", "BST", "AEST", "Ireland", "Asia/Beijing", "America/San_Diego"]),
        *((text, None) for text in ["UTC+15", "UTC-13", "GMT8", "UTC+5.30", "+05:60", "Etc/GMT+13", "8", "", "../x"]),
    ],
)
def test_no_suggestion_is_in_another_time_zone(text, meant):
    with pytest.raises(ValueError, match="is not a time zone") as refusal:
        parse_time_zone(text)

    assert str(refusal.value).partition("Did you mean ")[2] == (f"{meant}?" if meant else "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03-02T18:00 UTC+8", "2024-03-02T10:00:00Z"),
        ("2024-03-02 18:00GMT-12", "2024-03-03T06:00:00Z"),
        ("2024-03-02 18:00 +05:30", "2024-03-02T12:30:00Z"),
        ("2024-03-02T18:00-05:00", "2024-03-02T23:00:00Z"),
        ("2024-03-02 18:00 -5", "2024-03-02T23:00:00Z"),
        ("2024-03-02 18:00 UTC", "2024-03-02T18:00:00Z"),
        ("2024-03-02 18:00 America/Port-au-Prince", "2024-03-02T23:00:00Z"),
        ("2024-03-02+08:00", "2024-03-01T16:00:00Z"),
        ("2024-03-02", "2024-03-01T15:00:00Z"),
        ("saturday 5pm GMT+8", "2024-03-02T09:00:00Z"),
        ("today UTC-12", "2024-03-01T11:59:00Z"),  # where it is still February
    ],
)
def test_a_time_can_name_its_own_zone(text, expected):
    assert iso(parse_deadline(text, T0, parse_time_zone("UTC+9"), duration=0)) == expected


def test_periods_and_other_times_take_a_zone_too():
    assert parse_period("2024-02-29 UTC+8", T0, UTC) == DAY + 8 * HOUR
    assert parse_time("2024-03-01T08:00 UTC+8", UTC) == T0


@pytest.mark.parametrize("text", ["friday 9:00-10:00", "friday 9:00 PST", "2024-03-02 18:00 UTC+25"])
def test_an_unclear_zone_is_refused(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_deadline(text, T0, UTC, duration=0)


def test_a_table_names_the_offset(load, forecast):
    load(flat("us-east-1a", 10, days=2))

    result = forecast("prices", "--as-of", "2024-03-01T06:00", "--tz", "GMT+5:30")

    assert "As of Fri 2024-03-01 06:00 UTC+05:30, prices are 30m old" in result.text


@pytest.mark.parametrize(("zone", "expected"), [("+05:30", "2024-03-01T03:30:00Z"), ("GMT+8", "2024-03-01T01:00:00Z")])
def test_a_files_times_can_be_at_an_offset(zone, expected, forecast, tmp_path):
    (tmp_path / "a.csv").write_text("time,type,zone,price\n2024-03-01 09:00,p4d.24xlarge,us-east-1a,10\n")

    forecast("import", tmp_path / "a.csv", "--file-tz", zone)

    assert forecast("history", "p4d", "--as-of", "latest", json=True).rows[0]["time"] == expected


@pytest.mark.parametrize("written", ["UTC+8", "GMT-12", "Europe/Berln", "Europe"])
def test_a_machines_zone_with_no_name_is_not_taken_for_utc(written, load, forecast, monkeypatch):
    load(flat("us-east-1a", 10, days=2))
    monkeypatch.delenv("SPOTCAST_TZ")
    monkeypatch.setenv("TZ", written)
    monkeypatch.setattr("tzlocal.unix._cache_tz", None)
    question = ["prices", "--as-of", "2024-03-01T09:00"]

    assert f"TZ={written!r} is not a name" in forecast(*question, status=2).err
    assert "09:00 UTC+08:00" in forecast(*question, "--tz", "UTC+8").text
    assert ["Give --tz" in problem for problem in salvage_settings({})[1]] == [True]


def test_a_range_of_hours_is_no_offset():
    with pytest.raises(ValueError, match="no place uses"):
        parse_time("2024-03-01 18:00-20:00", UTC)
