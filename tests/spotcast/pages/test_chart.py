from datetime import UTC

import polars as pl

from spotcast.pages.chart import Prices, draw
from storage.domain.times import DAY
from tests.prices import T0


def chart(steps, band=(None, None), on_demand=None):
    past = pl.DataFrame(
        [(T0 + first * DAY, T0 + last * DAY, float(usd)) for first, last, usd in steps],
        ["time", "until", "usd_per_hour"],
        orient="row",
    )
    ahead = pl.DataFrame({"time": [T0 + 8 * DAY, T0 + 10 * DAY]}).with_columns(
        usd_per_hour=past["usd_per_hour"][-1],
        low_usd_per_hour=pl.lit(band[0], pl.Float64),
        high_usd_per_hour=pl.lit(band[1], pl.Float64),
    )
    return draw([Prices("a", past, ahead)], on_demand, (T0, T0 + 10 * DAY), T0 + 8 * DAY, UTC)


def test_prices_are_steps_that_break_where_none_is_known():
    drawn = chart([(0, 2, 10), (2, 3, 20), (5, 8, 15)], band=(12, 16), on_demand=20.0)

    assert [(tick.at, tick.label) for tick in drawn.prices][::5] == [(100, "$10"), (0, "$20")]
    assert drawn.lines[0][1:] == ("M0,100H20V0H30M50,50H80", "M80,50 100,50")
    assert (drawn.band, drawn.now, drawn.on_demand) == ("80,40 100,40 100,80 80,80", 80, 0)
    assert drawn.days == [(10, "2 Mar"), (80, "9 Mar")]


def test_a_flat_price_with_no_band_has_a_scale_that_on_demand_does_not_flatten():
    drawn = chart([(0, 8, 0.004)], on_demand=1.0)

    labels = [tick.label for tick in drawn.prices]
    assert (drawn.band, drawn.on_demand, len(set(labels))) == ("", None, len(labels))
    assert "$0.0040" in labels
