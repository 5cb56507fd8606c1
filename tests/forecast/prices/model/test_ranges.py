"""Ranges for long jobs, after jumps, and for clouds that reprice in steps, on made-up prices."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from forecast.outlook.building import build_outlook
from forecast.outlook.paths import caveats, prices_at
from forecast.outlook.training import train
from forecast.prices.model import repricing
from storage.domain.times import DAY, HOUR, WEEK
from tests.forecast.snapshots import snapshot_of
from tests.prices import P4D, T0, busy_market, flat, pool, ramping, rising, together


def with_last_price_times(factor, history, records=1):
    is_last = pl.int_range(pl.len()) >= pl.len() - records
    return history.sort("Timestamp").with_columns(pl.col("SpotPrice") * pl.when(is_last).then(factor).otherwise(1))


def after_a_gap(zone, price):
    """At $10, then unseen for over a week, and back since yesterday."""
    return together(flat(zone, 10, T0 - 12 * DAY), flat(zone, price, days=1))


@pytest.fixture(scope="module")
def market():
    halved = pool("eu-west-1a", {T0 - day * DAY: 10 * 2 ** np.clip(day / 30 - 1, 0, 1) for day in range(80)})
    glitch = with_last_price_times(10, with_last_price_times(0.1, ramping("us-west-2a", 10, 3), records=2))
    snapshot = snapshot_of(
        *busy_market(pools=12),
        halved,
        glitch,
        with_last_price_times(0.1, ramping("us-east-1b", 10, 1)),
        with_last_price_times(6, ramping("us-east-2a", 10, 2)),
        with_last_price_times(0.3, flat("eu-west-2a", 10), records=6),
        rising("eu-central-1a", 10),
        *(after_a_gap(zone, price) for zone, price in (("eu-north-1a", 13), ("eu-north-1b", 1))),
    )
    return build_outlook(snapshot, T0, {"aws": train(snapshot, "aws", T0)}).pools


def forecast_for(pools, zone, *days):
    row = pools.filter(instance_type=P4D, availability_zone=zone)
    return row, *(path[0] for path in prices_at(row, T0 + DAY * np.array(days)))


def test_the_band_goes_on_widening_even_for_a_pool_at_its_floor(market):
    row, low, median, high = forecast_for(market, "eu-west-1a", 7, 14, 30, 60, 90, 200, 366)

    assert (median == 10).all()
    assert low[0] == low[1] == 10
    assert (np.diff(low[1:]) < 0).all()
    assert (np.diff(high[:6]) > 0).all()
    assert high[-1] == 20  # where it once rested
    assert 5 < low[4] < 8
    assert [notice.code for notice in caveats(row, T0, T0 + 90 * DAY)] == ["beyond_horizon"]


def test_after_a_fall_of_90_percent_the_price_may_stay_or_go_back(market):
    row, low, median, high = forecast_for(market, "us-east-1b", 1, 3, 7)

    assert (median == 1).all()
    assert (low > 0.7).all()
    assert high == pytest.approx(10, rel=0.03)
    assert row["spike_probability"].item() >= 0.1
    (notice,) = caveats(row, T0, T0)
    assert notice.code == "implausible_price"
    assert notice.message.startswith("p4d.24xlarge in us-east-1b fell 90% at a stroke")


def test_a_sixfold_rise_is_not_extrapolated(market):
    row, low, median, high = forecast_for(market, "us-east-2a", 1, 3, 7)

    assert (median == 60).all()
    assert low == pytest.approx(10, rel=0.03)
    assert (high < 80).all()
    assert [notice.code for notice in caveats(row, T0, T0)] == ["implausible_price"]


@pytest.mark.parametrize(("zone", "price"), [("us-west-2a", 10), ("eu-west-2a", 3)])
def test_a_jump_that_was_put_right_or_has_held_is_forgotten(market, zone, price):
    row, *band = forecast_for(market, zone, 1)

    assert np.ravel(band) == pytest.approx(price, rel=0.05)
    assert caveats(row, T0, T0) == []


def test_a_change_across_a_gap_is_a_jump_only_if_no_ramp_would_go_so_far(market):
    jumps = market.filter(region="eu-north-1")["jump_ratio"]

    assert jumps.to_list() == [None, pytest.approx(-0.9)]


def test_the_warning_names_each_pool_once(market):
    jumped = market.filter(pl.col("region").str.starts_with("us-east"), instance_type=P4D)

    (notice,) = caveats(pl.concat([jumped, jumped]), T0, T0)

    assert notice.message.startswith(f"{P4D} in us-east-1b fell 90% and {P4D} in us-east-2a rose 498% at a stroke in")
    assert "other pool" not in notice.message
    assert notice.message.endswith("until a later record bears it out.")
    assert caveats(jumped.filter(region="us-east-2"), T0, T0)[0].message.endswith("reaches back to the old one.")


def test_chance_band_and_median_agree(market):
    band = prices_at(market, T0 + HOUR * np.arange(73))
    spikes = np.array(band).max(axis=2) >= 1.1 * market["usd_per_hour"].to_numpy()
    chance = market["spike_probability"].to_numpy()

    assert spikes[1].any()
    for spikes_on_path, least in zip(spikes, (0.9, 0.5, 0.1), strict=True):
        assert (chance[spikes_on_path] >= least).all()


def stepwise(days_since_repricing, repricings=10, more=()):
    """Polled prices that are reset every four weeks. Half the types rise 12% each time, and the others fall 5%."""
    times = T0 - days_since_repricing * DAY - 4 * WEEK * np.arange(repricings + 1)
    histories = [
        pool("us-east-1a", {time: 10 / step**n for n, time in enumerate(times)}, f"{name}{number}")
        for name, step in (("up", 1.12), ("down", 0.95))
        for number in range(20)
    ]
    snapshot = snapshot_of(*histories, *more)
    polls = {"provider": pl.lit("gcp"), "until": T0, "repeats_since": None, "source": pl.lit("gcp")}
    pools, coverage = snapshot.pools.with_columns(provider=pl.lit("gcp")), snapshot.coverage.with_columns(**polls)
    forecasts = build_outlook(replace(snapshot, pools=pools, coverage=coverage), T0, {}).pools
    return forecasts.filter(pl.col("instance_type").is_in(["down0", "up0"]))


def test_just_after_a_repricing_nothing_is_expected_for_a_week():
    pools = stepwise(days_since_repricing=1)

    band = prices_at(pools, T0 + DAY * np.array([5, 60]))

    assert (np.array(band)[..., 0] == 10).all()
    assert (pools["spike_probability"] < 0.02).all()
    assert band.low[0, 1] < 9.3 < 12 < band.high[1, 1]


def test_when_a_repricing_is_due_each_pool_leans_the_way_it_last_went():
    pools = stepwise(days_since_repricing=27)

    (down_low, up_low), (down, up), (down_high, up_high) = np.array(prices_at(pools, np.array([T0 + 10 * DAY])))[..., 0]

    assert down_low < down < down_high <= 10 <= up_low < up < up_high
    falling_chance, rising_chance = pools["spike_probability"]
    assert rising_chance > 0.1 > 0.02 > falling_chance


def test_one_implausible_price_does_not_pass_for_a_repricing():
    def others_band(last_record):
        odd = pool("us-east-1a", {T0 - 60 * DAY: 10} | last_record, "odd")
        return np.array(prices_at(stepwise(days_since_repricing=27, more=[odd]), np.array([T0 + 10 * DAY])))

    assert others_band({T0 - HOUR: 60}) == pytest.approx(others_band({}))


@pytest.mark.parametrize(("first_held", "hours"), [(60 * DAY, 60 * 24), (2 * DAY, 0)], ids=["archive", "paused polls"])
def test_a_price_that_is_stored_again_after_a_gap_does_not_make_polls_seem_rare(first_held, hours):
    times = {"time": [T0, T0 + 60 * DAY], "until": [T0 + first_held, T0 + 90 * DAY]}
    steps = pl.DataFrame({"pool_id": 1, "usd_per_hour": 10.0, **times})

    assert repricing.find(steps, steps.tail(1)).hours_between_looks == hours


def test_without_a_repricing_nothing_is_known_of_the_range():
    pools = stepwise(days_since_repricing=20, repricings=0)

    assert pools["thin"].all()
    assert pools["spike_probability"].is_null().all()
    assert np.isnan(prices_at(pools, np.array([T0 + DAY])).high).all()
