"""Models are trained once a day and kept, and that changes no answer."""

import polars as pl
import pytest

from forecast.outlook import model_file, training
from storage.db.engine.files import StoreFiles
from storage.domain.times import DAY, HOUR, iso, to_datetime
from tests.prices import T0, busy_market, flat, ramping, together

MARKET = together(
    *busy_market(T0 + DAY + 6 * HOUR, pools=6, days=30), ramping("us-east-1a", 10, 1, T0 + DAY + 6 * HOUR)
)


def between(since, until):
    return MARKET.filter(pl.col("Timestamp").is_between(to_datetime(since), to_datetime(until), "right"))


@pytest.fixture
def trainings(monkeypatch, quick_training):
    """The cutoff of each training so far."""
    cutoffs, train = [], training.train

    def counted(history, provider):
        cutoffs.append(history.as_of)
        return train(history, provider)

    monkeypatch.setattr(training, "train", counted)
    return cutoffs


@pytest.fixture
def predict(forecast):
    ask = ("predict", "p4d", "--offline", "--max-age", "9999d", "--horizon", "1d")
    return lambda *more: forecast(*ask, *more, json=True).rows


def test_new_prices_are_forecast_without_training_until_the_next_day(trainings, load, predict, tmp_path):
    load(between(0, T0 + 6 * HOUR))
    morning = predict()
    load(between(T0 + 6 * HOUR, T0 + DAY), flat("eu-west-1a", 5, T0 + DAY, days=0, instance_type="new.large"))
    midnight = predict()

    assert trainings == [T0]
    assert midnight != morning

    # A store that got all of it at once says the same.
    load(between(0, T0 + DAY), options=("--db", tmp_path / "other.duckdb"))
    assert predict("--db", tmp_path / "other.duckdb") == midnight

    load(between(T0 + DAY, T0 + 2 * DAY))
    predict()
    assert trainings == [T0, T0, T0 + DAY]


def test_as_of_is_what_was_said_then(trainings, load, predict, monkeypatch):
    then = T0 + 12 * HOUR
    load(between(0, then))
    with monkeypatch.context() as patch:
        patch.setattr("storage.domain.times.now", lambda: then)
        said = predict()
    load(between(then, T0 + 2 * DAY))
    predict()

    assert predict("--as-of", iso(then)) == said
    assert trainings == [T0, T0 + DAY, T0]


def test_older_prices_that_arrive_late_are_learnt_from(trainings, load, predict):
    load(between(T0 - 20 * DAY, T0 + 6 * HOUR))
    predict()
    load(between(0, T0 - 20 * DAY))
    predict()

    assert trainings == [T0, T0]


def test_damaged_or_outdated_models_are_trained_again(trainings, load, predict, tmp_path, monkeypatch):
    files = StoreFiles(tmp_path / "own.duckdb")
    load(between(0, T0 + 6 * HOUR), options=("--db", files.database))
    expected, saved = predict("--db", files.database), files.models.read_bytes()

    for content in (b"", saved[:-9], saved[:5000] + b"\xff" * 8 + saved[5008:]):
        files.models.write_bytes(content)
        assert model_file.load(files.models) == {}
    files.outlook.unlink()
    assert predict("--db", files.database) == expected
    assert (len(trainings), files.models.read_bytes()) == (2, saved)

    monkeypatch.setattr(model_file, "VERSION", -1)
    assert model_file.load(files.models) == {}
