import numpy as np
import polars as pl

from forecast.outlook.paths import prices_at
from forecast.prices.model.output import FORECAST_COLUMNS, KNOTS
from storage.domain.frames import LOWEST_PRICE
from storage.domain.times import WEEK
from tests.prices import T0


def test_a_forecast_with_no_floor_never_falls_to_nothing():
    collapse = np.where(KNOTS > 0, -30.0, 0).tolist()
    forecast = {"low": collapse, "median": collapse, "high": collapse, "floor": 0, "cap": np.inf}
    pools = pl.DataFrame([forecast], FORECAST_COLUMNS).with_columns(usd_per_hour=2.0, forecast_from=T0)

    band = prices_at(pools, np.array([T0, T0 + WEEK]))

    assert [prices[0].tolist() for prices in band] == [[2, LOWEST_PRICE]] * 3
