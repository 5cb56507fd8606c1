"""Who trains the models and when, and that keeping them changes no answer in a small store."""

import polars as pl
import pytest

from forecast.outlook import model_file, training
from spotcast.service.service import Service
from storage.db.engine.files import StoreFiles
from storage.domain.times import DAY, HOUR, WEEK, iso, now, to_datetime
from tests.prices import T0, busy_market, flat, ramping, together

pytestmark = pytest.mark.end_to_end

MARKET = together(
    *busy_market(T0 + DAY + 6 * HOUR, pools=6, days=30), ramping("us-east-1a", 10, 1, T0 + DAY + 6 * HOUR)
)


def between(since, until):
    return MARKET.filter(pl.col("Timestamp").is_between(to_datetime(since), to_datetime(until), "right"))


@pytest.fixture
def trainings(monkeypatch):
    """The cutoff of each training so far."""
    cutoffs, train = [], training.train

    def counted(history, provider, until, thorough):
        cutoffs.append(until)
        return train(history, provider, until, thorough)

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


@pytest.fixture
def large(monkeypatch):
    """MARKET counts as a store that is too large for a query to learn from whole."""
    monkeypatch.setattr(training, "QUICK_POOLS", 1)


def test_a_thorough_training_replaces_a_querys_quick_one(large, trainings, load, predict, files):
    load(between(0, T0 + 6 * HOUR))
    quick, service = predict(), Service(files)
    assert service.published().awaits_training

    service.refit(trained=service.train())
    service.train()

    assert not service.published().awaits_training
    assert predict() != quick
    assert trainings == [T0, T0]


def test_a_query_takes_a_thorough_training_of_up_to_a_week_ago(large, trainings, load, predict, files):
    load(between(0, T0 + 6 * HOUR))
    Service(files).train()
    load(between(T0 + 6 * HOUR, T0 + 2 * DAY))
    predict()
    assert trainings == [T0]
    assert Service(files).published().awaits_training

    load(flat("us-east-1a", 10, T0 + WEEK + DAY + 6 * HOUR, days=1))
    predict()
    assert trainings == [T0, T0 + WEEK + DAY]


def test_a_query_drops_an_older_training_whose_prices_have_changed(large, trainings, load, predict, files):
    load(between(T0 - 20 * DAY, T0 + 6 * HOUR))
    Service(files).train()
    load(MARKET)
    predict()

    assert trainings == [T0, T0 + DAY]


def test_as_of_never_takes_a_quick_training(large, load, predict, files):
    load(between(0, T0 + 6 * HOUR))
    before = predict("--as-of", "latest")
    predict()

    assert predict("--as-of", "latest") == before


def test_a_query_is_answered_while_the_models_train(load, predict, files, monkeypatch):
    load(between(0, T0 + 6 * HOUR))
    train, answers = training.train, []

    def slowly(history, provider, until, thorough):
        if thorough:
            answers.append(predict())
        return train(history, provider, until, thorough)

    monkeypatch.setattr(training, "train", slowly)
    Service(files).train()

    assert answers == [predict()]


def test_collect_trains(trainings, aws, forecast):
    aws(ramping("us-east-1a", 10, 1, now(), days=20))
    forecast("collect", "p4d", "--region", "us-east-1")
    assert len(trainings) == 1

    forecast("best-window", "p4d", "--region", "us-east-1")
    assert len(trainings) == 1


@pytest.mark.parametrize("command", ["predict", "backtest"])
def test_a_time_before_all_shipped_models_is_said_to_have_later_ones(command, load, forecast, tmp_path):
    def warnings(until):
        database = tmp_path / f"{until}.duckdb"
        load(ramping("us-east-1a", 10, 1, until, days=29), options=("--db", database))
        answer = forecast(command, "p4d", "--as-of", "latest", "--db", database, json=True)
        return [warning["code"] for warning in answer.json["warnings"]]

    assert "later_models" in warnings(T0 - 3000 * DAY)
    assert "later_models" not in warnings(T0 - 300 * DAY)
