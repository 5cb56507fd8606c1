"""--as-of gives the same answer whether or not later records are stored."""

import polars as pl
import pytest

from storage.domain.times import DAY, HOUR, iso, to_datetime
from tests.prices import T0, busy_market, falling, flat, now, pool, ramping, together

pytestmark = pytest.mark.end_to_end

QUERIES = [
    ["best-window", "*"],
    ["predict", "*", "--horizon", "2d"],
    ["prices", "--by", "region"],
    ["history", "p4d"],
    ["hours", "*"],
]


def assert_same_answers(forecast, as_of, other_db):
    for query in QUERIES:
        with_future = forecast(*query, "--as-of", iso(as_of), json=True).json
        assert with_future["rows"]
        assert with_future == forecast(*query, "--as-of", iso(as_of), "--db", other_db, json=True).json


@pytest.mark.parametrize("as_of", [T0 - 5 * DAY + 4000, T0 - 20 * DAY, T0 - 78 * DAY + 3 * HOUR])
@pytest.mark.slow
def test_with_imported_records(as_of, load, forecast, tmp_path):
    history = together(
        *busy_market(),
        ramping("us-east-1a", 10, 1, on_demand=32).with_columns(
            OnDemandPrice=pl.when(pl.col("Timestamp") > to_datetime(as_of)).then(21.0).otherwise(32.0)
        ),
        falling("us-east-1b", 9),
        flat("us-west-2a", 2, as_of - 30 * HOUR, days=10),  # about to count as withdrawn
        flat("us-west-2b", 3, as_of - 3 * DAY, days=10),  # withdrawn, and later back
        pool("us-west-2b", {T0: 3}),
        pool("eu-west-1a", {as_of + 1: 1}),  # not there yet
    )
    load(history)
    load(history.filter(pl.col("Timestamp") <= to_datetime(as_of)), options=("--db", tmp_path / "past.duckdb"))

    assert_same_answers(forecast, as_of, tmp_path / "past.duckdb")


def test_with_collected_records(aws, forecast, tmp_path):
    as_of = now() - 3 * DAY
    history = together(ramping("us-east-1a", 10, 1, now()), flat("us-east-1b", 2, as_of - 30 * HOUR))
    aws(history)
    forecast("collect")
    aws(history.filter(pl.col("Timestamp") <= to_datetime(as_of)))
    forecast("collect", "--db", tmp_path / "past.duckdb")

    assert_same_answers(forecast, as_of, tmp_path / "past.duckdb")


def test_before_the_first_record(load, forecast):
    load(flat("us-east-1a", 10))

    assert "from before 2020" in forecast("best-window", "p4d", "--as-of", "2020-01-01", status=3).err


def test_a_time_without_an_offset_is_in_the_chosen_zone(load, forecast):
    load(flat("us-east-1a", 10))

    answer = forecast("prices", "--as-of", "2024-03-01T09:00", "--tz", "Asia/Tokyo", json=True).json

    assert answer["as_of"] == "2024-03-01T00:00:00Z"
