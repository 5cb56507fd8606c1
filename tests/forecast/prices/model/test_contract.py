"""What every price model must do, and how they are mixed."""

from dataclasses import replace

import numpy as np
import pytest

from forecast.outlook.batches import offered_pools
from forecast.outlook.state import describe
from forecast.prices.model import batch
from forecast.prices.model.mix import Mix, expected_weights, weigh
from forecast.prices.model.output import AHEAD, MODEL_NAMES, QUANTILES, RISES, SPIKE
from forecast.prices.model.prediction import MEDIAN, Prediction
from forecast.prices.model.shipped import edition_at
from storage.domain.times import HOUR
from tests.forecast.snapshots import snapshot_of
from tests.prices import T0, busy_market, flat, pool

SHIPPED = edition_at(T0)


def examples_of(*frames):
    snapshot = snapshot_of(*frames)
    panel = batch.hourly_panel(snapshot, offered_pools(describe(snapshot, T0).pools, None), batch.LONG_HOURS)
    examples, _ = batch.past_examples(panel, batch.NO_MEMORY, np.arange(1000, batch.LONG_HOURS, 11), 0.2)
    return examples[examples.usable]


@pytest.fixture(scope="module")
def examples():
    return examples_of(*busy_market(pools=12), flat("us-east-1b", 10, days=80))


@pytest.fixture(scope="module")
def mixes(examples):
    """Two that learnt from the same examples."""
    return [Mix.fit(examples.as_known(400), SHIPPED) for _ in range(2)]


def predict(mix, name, examples):
    return mix.predict(examples) if name == "mix" else mix.predict_each(examples)[MODEL_NAMES.index(name)]


@pytest.mark.parametrize("name", [*MODEL_NAMES, "mix"])
def test_the_contract(name, examples, mixes):
    later, (mix, twin) = examples[examples.hours_ago < 400], mixes
    no_outcomes = replace(later, changes=later.changes * np.nan, peak=later.peak * np.nan)

    changes, chances = predict(mix, name, later)

    assert changes.shape == (len(later), len(AHEAD), len(QUANTILES))
    assert chances.shape == (len(later), len(RISES))
    assert (np.diff(changes[later.moving], axis=2) >= 0).all()
    assert ((chances > 0) & (chances < 1)).all()
    assert (np.diff(chances, axis=1) <= 1e-12).all()
    assert (changes[~later.moving, :, MEDIAN] == 0).all()
    day = later.changes[:, 3]
    inside = (changes[:, 3, 0] <= day) & (day <= changes[:, 3, 2])
    assert 0.6 < inside[np.isfinite(day) & later.moving].mean() < 0.97
    # The same examples give the same model, and it reads neither outcomes nor other rows.
    np.testing.assert_array_equal(predict(twin, name, no_outcomes).changes, changes)
    np.testing.assert_allclose(predict(mix, name, later[later.moving]).changes, changes[later.moving], atol=1e-5)
    assert predict(mix, name, later[np.zeros(len(later), bool)]).changes.shape[0] == 0


@pytest.mark.parametrize("days", [8, 12])
def test_the_shipped_models_reach_the_horizons_that_a_short_history_does_not(days):
    examples = examples_of(*busy_market(pools=30, days=days))

    low, _, high = Mix.fit(examples, SHIPPED).predict(examples).changes.transpose(2, 0, 1)

    assert (np.diff((high - low).mean(axis=0)) > 0).all()


@pytest.mark.parametrize("name", MODEL_NAMES[1:])
def test_a_learning_model_follows_ramps(name, examples, mixes):
    later = examples[examples.moving & (examples.hours_ago < 400) & np.isfinite(examples.changes[:, 3])]

    median = predict(mixes[0], name, later).changes[:, 3, MEDIAN]

    assert np.abs(median - later.changes[:, 3]).mean() < 0.7 * np.abs(later.changes[:, 3]).mean()


@pytest.mark.parametrize("best", range(len(MODEL_NAMES)))
def test_the_model_that_foresaw_the_unseen_weeks_gets_the_weight(best, examples):
    unseen = examples[examples.moving & (examples.hours_ago < 336)]
    unseen = replace(unseen, room_down=unseen.room_down + np.inf, room_up=unseen.room_up + np.inf)
    truth = np.nan_to_num(unseen.changes)[..., None] + 0.001 * (QUANTILES - 0.5)
    chances = np.full((len(unseen), len(RISES)), 0.1)
    trials = [Prediction(truth if n == best else -truth, chances) for n in range(len(MODEL_NAMES))]

    weights = weigh(trials, unseen, 336, expected_weights(0.5))

    assert weights.of_medians[best] >= 0.9
    assert weights.of_medians.sum() == pytest.approx(1)


def test_a_small_store_leans_on_the_shipped_models_and_one_without_ramps_on_the_last_price(examples, mixes):
    unseen = examples[examples.moving & (examples.hours_ago < 336)]
    stays, follows, *_ = mixes[0].predict_each(unseen)

    small, large = (weigh([stays, *[follows] * 3], unseen, 336, expected_weights(n)).of_medians[-1] for n in (0, 1))
    without_ramps = weigh([stays] * 4, unseen, 336, expected_weights(1)).of_medians[0]

    assert small < 0.5 < large
    assert without_ramps > 0.5


def test_in_a_noisy_market_the_shipped_models_lose_their_weight():
    random, times = np.random.default_rng(0), T0 - 6 * HOUR * np.arange(320)
    noise = 10 * np.exp(random.normal(0, 0.02, (12, 320)))
    examples = examples_of(*(pool("us-east-1a", zip(times, p, strict=True), f"g5.{n}x") for n, p in enumerate(noise)))
    later = examples[(examples.hours_ago < 300) & np.isfinite(examples.changes[:, 3])]

    mix = Mix.fit(examples.as_known(300), SHIPPED)

    low, median, high = mix.predict(later).changes[:, 3].T
    real = later.changes[:, 3]
    assert mix.weights.of_medians[1:3].sum() < 0.15
    assert np.abs(median - real).mean() < np.abs(real).mean()
    assert 0.7 < ((low <= real) & (real <= high)).mean() < 0.9


def test_a_rough_models_false_alarm_does_not_outrank_a_pool_that_all_find_risky(mixes):
    def says(*chances):
        return Prediction(np.zeros((2, len(AHEAD), len(QUANTILES))), np.tile(np.array(chances)[:, None], len(RISES)))

    weights = replace(mixes[0].weights, of_chances=np.array([0, 0.15, 0, 0.85]))

    alarm, risky = weights.apply([says(0.01, 0.01), says(0.9, 0.1), *[says(0.005, 0.1)] * 2]).chances[:, SPIKE]

    assert alarm < risky
