import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast.prices.history.liveness import steps
from forecast.prices.history.series import Series, in_window, percentiles, summarise
from storage.domain.frames import COVERAGE
from storage.domain.times import DAY, HOUR, iso
from tests.prices import T0, flat, pool

POOL = pl.DataFrame(
    {"pool_id": 1, "provider": "aws", "region": "r", "instance_type": "t", "product": "linux", "account": ""}
).with_columns(withdrawn=False)


def steps_of(points):
    records = pl.DataFrame({"pool_id": 1, "time": sorted(points), "usd_per_hour": [points[t] for t in sorted(points)]})
    return steps(POOL, records, COVERAGE.to_frame())


def test_the_mean_is_weighted_by_time(load, forecast):
    load(pool("us-east-1a", {T0 - 30 * HOUR: 10, T0 - HOUR: 20}, on_demand=80))

    (row,) = forecast("prices", "--since", "24h", "--as-of", iso(T0), json=True).rows

    assert row["mean_usd_per_hour"] == pytest.approx(250 / 24)
    assert (row["usd_per_hour"], row["min_usd_per_hour"], row["max_usd_per_hour"]) == (20, 10, 20)
    assert row["saving_ratio"] == 0.75


def test_a_region_is_its_cheapest_zone_now_and_all_of_them_before(load, forecast):
    load(flat("us-east-1a", 10, on_demand=40), pool("us-east-1b", {T0 - DAY: 30, T0 - 6 * HOUR: 8, T0: 8}))

    (row,) = forecast("prices", "--by", "region", "--since", "24h", "--as-of", "latest", json=True).rows

    assert row["mean_usd_per_hour"] == (10 * 24 + 30 * 18 + 8 * 6) / 48
    assert (row["usd_per_hour"], row["min_usd_per_hour"], row["max_usd_per_hour"]) == (8, 8, 30)
    assert (row["saving_ratio"], row["availability_zone"]) == (0.8, None)


def test_time_that_no_source_covers_does_not_count(load, forecast):
    load(flat("us-east-1a", 10, T0 - 100 * DAY, days=8))
    load(flat("us-east-1a", 20, T0, days=10))

    result = forecast("prices", "--since", "200d", "--as-of", "latest", json=True)

    assert result.rows[0]["mean_usd_per_hour"] == 15  # the old price is trusted for two more days
    assert "short_history" in result.codes


@given(st.dictionaries(st.integers(0, 60), st.integers(1, 99).map(float), min_size=1), st.integers(0, 59))
def test_summaries_match_a_second_by_second_count(points, since):
    in_force = [points[max(t for t in points if t <= second)] for second in range(max(since, min(points)), 62)]

    (row,) = summarise(in_window(steps_of(points), since, 62), ["pool_id"]).drop("pool_id").rows()

    assert row == pytest.approx((np.mean(in_force), min(in_force), max(in_force)))
    (row,) = percentiles(in_window(steps_of(points), since, 62), ["pool_id"]).drop("pool_id").rows()
    assert row == tuple(np.percentile(in_force, [50, 95], method="inverted_cdf"))


def test_percentiles_go_by_time_and_a_region_has_all_its_zones(load, forecast):
    brief_peaks = {T0 - DAY + minute * 60: 20 + minute for minute in range(30)}
    load(
        pool("us-east-1a", brief_peaks | {T0 - DAY + 1800: 10, T0: 10}), flat("us-east-1b", 12), flat("us-east-1c", 14)
    )

    def asked(by):
        rows = forecast("prices", "--since", "1d", "--by", by, "--as-of", "latest", json=True).rows
        return [list(row.items())[-2:] for row in rows]

    assert asked("zone")[0] == [("p50_usd_per_hour", 10), ("p95_usd_per_hour", 10)]
    assert asked("region") == [[("p50_usd_per_hour", 12), ("p95_usd_per_hour", 14)]]


def test_the_hourly_grid_holds_the_price_in_force():
    series = Series(steps_of({T0 - 2 * HOUR: 1.0, T0 - HOUR + 1: 2.0, T0 + 1: 3.0}))

    grid = series.hourly_logs(POOL.with_columns(forecast_from=pl.lit(T0, pl.Int64)), 3)

    np.testing.assert_allclose(np.exp(grid), [[np.nan, 1, 1, 2]])


def test_a_regions_past_includes_a_zone_that_was_withdrawn_since(load, forecast):
    load(flat("us-east-1a", 10), flat("us-east-1b", 30, T0 - 7 * DAY))

    (row,) = forecast("prices", "--by", "region", "--since", "10d", "--as-of", "latest", json=True).rows

    assert (row["mean_usd_per_hour"], row["max_usd_per_hour"]) == (pytest.approx((10 * 10 + 30 * 5) / 15), 30)


def test_time_spent_withdrawn_does_not_count(load, forecast):
    load(flat("us-east-1a", 30, T0 - 50 * DAY), flat("us-east-1a", 10, days=5))

    assert forecast("prices", "--as-of", "latest", json=True).rows[0]["max_usd_per_hour"] == 10
