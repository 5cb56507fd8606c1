"""The model on made-up markets. These check its behaviour; accuracy is measured on real prices."""

import numpy as np
import polars as pl
import pytest

from forecast.outlook.paths import prices_at
from forecast.prices.model import network
from forecast.prices.model.bounds import extremes_so_far, floor_shares, learn_bounds
from forecast.prices.model.inputs import build_inputs
from forecast.prices.model.panel import Panel
from storage.domain.times import DAY, HOUR
from tests.forecast.snapshots import outlook_of
from tests.prices import P4D, T0, busy_market, falling, flat, pool, ramping, rising

AHEAD = T0 + HOUR * np.array([1, 24, 72, 168, 336])


def fitted(*frames):
    return outlook_of(*frames).pools.filter(~pl.col("withdrawn"))


def band_of(pools, zone):
    return [path[0] for path in prices_at(pools.filter(instance_type=P4D, availability_zone=zone), AHEAD)]


def test_ramps_go_on_until_a_floor_or_the_cap():
    pools = fitted(
        *busy_market(),
        falling("us-east-1a", 10),
        falling("us-west-2a", 10),
        flat("us-west-2b", 9.8),  # resting, so this is the region's floor
        falling("eu-west-1a", 3.3, on_demand=32),
        flat("eu-west-2a", 4, on_demand=40),  # and this is the floor's share of on-demand
        rising("eu-central-1a", 39.5, on_demand=40),
    )

    assert band_of(pools, "us-east-1a")[1][2] < 9.7
    for zone, floor in (("us-west-2a", 9.8), ("eu-west-1a", 3.2)):
        low, median, _ = band_of(pools, zone)
        assert (low.min(), median[2]) == (floor, floor)
    assert band_of(pools, "eu-central-1a")[2].max() == 40


def test_flat_new_and_gappy_pools_get_orderly_forecasts():
    gappy = ramping("us-east-1c", 10, 5)
    pools = fitted(
        *busy_market(),
        flat("us-east-1a", 10, days=50),
        falling("us-east-1b", 10).head(8),
        pl.concat([gappy.head(150), gappy.tail(100)]),
        pool("us-east-1d", {T0: 10}),
    )

    band = prices_at(pools, AHEAD)
    assert ((band.low > 0) & (band.low <= band.median) & (band.median <= band.high)).all()
    assert pools["spike_probability"].is_between(0, 1, closed="none").all()
    assert pools.filter("thin")["availability_zone"].to_list() == ["us-east-1b", "us-east-1d"]
    for zone in ("us-east-1a", "us-east-1b", "us-east-1d"):
        assert (band_of(pools, zone)[1] == 10).all()
    assert band_of(pools, "us-east-1d")[2][-1] > 10


def test_a_random_walk_gets_about_the_last_price():
    random, times = np.random.default_rng(0), T0 - 6 * HOUR * np.arange(320)
    walks = [10 * np.exp(np.cumsum(random.normal(0, 0.01, 320))) for _ in range(30)]
    pools = fitted(*(pool("us-east-1a", zip(times, w, strict=True), f"g5.{n}x") for n, w in enumerate(walks)))

    low, median, high = (np.log(path[:, 2] / pools["usd_per_hour"].to_numpy()) for path in prices_at(pools, AHEAD))

    # After 12 steps the true band is 1.28 standard deviations each way.
    assert np.abs(median).mean() < 0.1 * 0.01 * np.sqrt(12)
    assert (high - low).mean() == pytest.approx(2 * 1.28 * 0.01 * np.sqrt(12), rel=0.2)


def test_when_the_market_changes_its_rules_it_falls_back():
    def change_the_rules(history):
        """For the last twelve days, each day undoes the one before."""
        recent = pl.int_range(pl.len()) - (pl.len() - 48)
        level = pl.col("SpotPrice").get(pl.len() - 48)
        zigzag = level * (1 + 0.01 * (4 - (recent % 8 - 4).abs()))
        return history.with_columns(SpotPrice=pl.when(recent > 0).then(zigzag).otherwise("SpotPrice").round(4))

    pools = fitted(*map(change_the_rules, busy_market()))

    # The zigzag is on its way down, and the old ramps say that it will go on.
    assert (prices_at(pools, AHEAD).median[:, 2] / pools["usd_per_hour"].to_numpy()).mean() > 0.995


def test_inputs_never_read_later_columns():
    random = np.random.default_rng(0)
    logs = np.cumsum(random.normal(0, 0.01, (4, 900)) * (random.random((4, 900)) < 0.1), axis=1)
    logs[0, :300], logs[1, 500:560] = np.nan, np.nan
    pools = pl.DataFrame({"zone": list("abcd"), "instance_type": "t", "family": "f", "region": "r"})
    pools = pools.with_columns(forecast_from=T0 + 9 * DAY, on_demand_usd_per_hour=3.0)
    at = np.array([400, 530, 700])

    def inputs(values):
        panel = Panel(pools, values)
        extremes = extremes_so_far(panel, at)
        bounds = learn_bounds(panel, at, extremes, floor_shares(panel, extremes))
        seen = build_inputs(panel, at, bounds, panel.filled[:, at])
        return np.concatenate([seen.values, seen.terms], axis=2)

    other_future = np.where(np.arange(900) > 700, random.normal(0, 1, logs.shape), logs)
    np.testing.assert_array_equal(inputs(logs), inputs(other_future))


def test_the_networks_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    net = network.Network(
        [random.normal(size=s) for s in [(3, 4), (4, 4), (4, 2)]], [random.normal(size=n) for n in (4, 4, 2)]
    )
    inputs = random.normal(size=(5, 3))

    gradients = net.gradients(net.layers(inputs), np.ones((5, 2)))

    for values, gradient in zip(net.weights + net.biases, gradients, strict=True):
        for index in np.ndindex(values.shape):
            before = net(inputs).sum()
            values[index] += 1e-7
            assert (net(inputs).sum() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)


def test_a_large_store_is_forecast_in_batches_and_trained_on_fresh_pools(monkeypatch):
    monkeypatch.setattr("forecast.outlook.training._TRAINING_POOLS", 10)
    old = [flat("eu-west-1a", 1, T0 - 400 * DAY, days=1, instance_type=f"old{n}.large") for n in range(15)]

    pools = fitted(*old, *(ramping("us-east-1a", 1, n, instance_type=f"new{n}.large") for n in range(25)))

    assert pools["median"].null_count() == 0
    assert pools.filter(~pl.col("thin"))["region"].to_list() == ["us-east-1"] * 25
