import polars as pl

from forecast.advice.job import Job
from forecast.advice.risks import safest_alternative
from storage.domain.times import DAY, HOUR, iso
from tests.forecast.pools import forecast_pools, ranking_of
from tests.prices import T0, busy_market, flat, pool, rising

LATEST = "--as-of", iso(T0)


def test_a_ramp_is_at_risk_and_a_capped_pool_is_no_way_out(load, forecast, monkeypatch):
    monkeypatch.setattr("storage.domain.times.now", lambda: T0)  # so that both queries share one fit
    load(
        *busy_market(),
        rising("us-east-1a", 10, on_demand=25),
        flat("us-east-2a", 12, on_demand=12.9),
        flat("us-west-2a", 12.1, on_demand=25),
    )

    rows = forecast("spikes", "p4d", "--min-probability", "0", "--offline", json=True).rows
    warning = forecast("best-window", "p4d", "--offline", "--availability", "100%").err

    assert [row["region"] for row in rows] == ["us-east-1", "us-west-2", "us-east-2"]
    assert rows[0]["spike_probability"] > 0.2 > rows[1]["spike_probability"] > rows[2]["spike_probability"] > 0
    assert (rows[0]["reason"][:14], rows[0]["reason"][-17:]) == ("up 5% in 24 h,", "60% below its cap")
    assert 0.1 <= rows[0]["likely_rise_ratio"] < 0.3
    assert rows[2]["likely_rise_ratio"] is None
    assert "chance of rising 10% or more within 72 hours (up 5% in 24 h" in warning
    assert "The safest alternative is us-west-2a (usw2-az1): $96.80" in warning


def test_no_risky_pool_is_an_answer(load, forecast):
    load(flat("us-east-1a", 10))

    assert forecast("spikes", *LATEST).text.startswith("No pool has a chance of 20% or more")
    assert forecast("spikes", *LATEST, "--format", "csv").out.count("\n") == 1
    assert "not from 0 to 1" in forecast("spikes", "--min-probability", "20", status=2).err


def test_unknown_risk_is_not_called_no_risk(load, forecast):
    load(pool("us-east-1a", {T0: 10}))

    assert "too little history" in forecast("spikes", *LATEST, status=3).err


def test_of_nearly_equal_risks_the_cheapest_is_safest():
    pools = forecast_pools({0: 1}, {0: 2}, {0: 3}, {0: 4}).with_columns(
        spike_probability=pl.Series([0.5, 0.1, 0.008, 0.001])
    )
    ranking = ranking_of(pools, Job())

    assert safest_alternative(ranking, ranking.best.offer.pool).offer.pool_id == 2


def test_the_first_ramp_that_a_store_ever_sees_is_a_risk(load, forecast):
    load(flat("us-east-1a", 10, T0 - DAY, days=60), pool("us-east-1a", {T0 - 12 * HOUR: 10.5, T0: 11}))

    (row,) = forecast("spikes", *LATEST, json=True).rows
    in_three_days = forecast("predict", "p4d", "--horizon", "3d", *LATEST, json=True).rows[-1]

    assert row["reason"].startswith("up 10% in 24 h")
    assert row["likely_rise_ratio"] < 0.5
    assert in_three_days["low_usd_per_hour"] < 11 < 12 < in_three_days["high_usd_per_hour"]


def test_no_cap_is_made_up(load, forecast):
    load(rising("us-east-1a", 39, on_demand=32), flat("us-west-2a", 10, T0 - 9 * DAY), flat("us-west-2a", 16, days=8))

    assert "cap" not in str(forecast("spikes", "--min-probability", "0", *LATEST, json=True).rows)
