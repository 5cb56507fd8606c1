import re

import numpy as np
import pytest

from forecast.prices.model.output import MODEL_NAMES
from storage.domain.times import DAY, HOUR, iso
from tests.conftest import real_data
from tests.prices import T0, busy_market, flat, pool

ONE_ORIGIN = "--origins", "1", "--as-of", "latest"
ORIGIN = T0 - 7 * DAY - 9 * HOUR


def figures(result):
    return {(row["measure"], row["horizon"]): (row["value"], row["baseline"], row["samples"]) for row in result.rows}


def test_by_hand(load, forecast):
    # The cheapest pool doubles two hours after the origin, and the dearest is nearly free three days on.
    days = T0 - DAY * np.arange(50)
    load(
        pool("us-east-1a", {time: 10 if time <= ORIGIN else 20 for time in [*days, ORIGIN + 2 * HOUR]}),
        flat("us-east-1b", 12, days=49),
        pool("us-east-1c", {time: 1 if time > ORIGIN + 2 * DAY else 30 for time in days}),
    )

    found = figures(forecast("backtest", *ONE_ORIGIN, json=True))

    assert found["error_vs_last_price", "1d"] == pytest.approx((np.log(2) / 3, np.log(2) / 3, 3))
    assert found["error_vs_seasonal_naive", "7d"] == pytest.approx((np.log(60) / 3, np.log(60) / 3, 3))
    assert found["cost_vs_cheapest_now", "8h"] == (140, 140, 1)
    assert found["cost_vs_median_pool", "8h"] == (140, 96, 1)
    assert found["cost_vs_hindsight", "8h"] == (140, 8, 1)
    assert found["spike_recall", "3d"] == (0, 0, 1)
    assert found["spike_precision", "3d"] == (None, None, 0)


def test_it_scores_the_very_forecast_that_users_get(load, forecast):
    load(*busy_market(pools=8))

    found = figures(forecast("backtest", *ONE_ORIGIN, json=True))
    value, baseline, samples = found["error_vs_last_price", "1d"]

    def prices(command, as_of, *options):
        rows = forecast(command, "g5", "--as-of", iso(as_of), *options, json=True).rows
        return np.array(list({row["instance_type"]: row["usd_per_hour"] for row in rows}.values()))

    error = np.log(prices("predict", ORIGIN, "--horizon", "1d") / prices("prices", ORIGIN + DAY))
    assert (value, samples) == (pytest.approx(np.abs(error).mean(), abs=1e-7), 8)
    assert value < baseline
    assert found["error_of_last_price", "1d"] == pytest.approx((baseline, value, 8))
    assert found["error_of_regression", "1d"][0] != found["error_of_network", "1d"][0]
    assert sum(found[f"weight_of_{model}", "3d"][0] for model in MODEL_NAMES) == pytest.approx(1)
    assert re.search(r"regression( [\d.]+% \(\d+%\)){3} shipped_network", forecast("backtest", *ONE_ORIGIN).text)


def test_the_table(load, forecast):
    load(flat("us-east-1a", 10, days=40))

    assert (
        "cost_vs_hindsight 8h $240 $240 the same 3" in forecast("backtest", "--origins", "3", "--as-of", "latest").text
    )


def test_too_little_history(load, forecast):
    load(flat("us-east-1a", 10, days=20))

    assert "needs 28d8h of prices" in forecast("backtest", *ONE_ORIGIN, status=3).err


@pytest.mark.slow
def test_in_the_auction_market_the_shipped_models_give_way_to_the_stores_own(forecast):
    forecast("import", real_data("history/auction-2015.parquet"))

    found = figures(forecast("backtest", "--origins", "40", "--as-of", "latest", json=True))

    assert sum(found[f"weight_of_{model}", "3d"][0] for model in ("regression", "shipped_network")) < 0.1
    for horizon in ("1d", "3d", "7d"):
        ours, last_price, _ = found["error_vs_last_price", horizon]
        assert ours < last_price
        assert last_price < found["error_of_regression", horizon][0] < np.inf
    ours, by_the_base_rate, _ = found["spike_brier", "3d"]
    assert ours < 0.8 * by_the_base_rate
