from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from forecast.outlook import hours
from forecast.prices.history.liveness import current_state, steps
from forecast.prices.history.series import of_pools
from forecast.prices.model import cycles
from forecast.prices.model.panel import Panel
from storage.domain.times import DAY, HOUR, iso
from tests.conftest import real_data
from tests.forecast.snapshots import snapshot_of
from tests.prices import T0, flat, pool, ramping

LATEST = "--as-of", iso(T0)


def hourly(zone, price_at, weeks=6, noise=0.002):
    times = T0 - HOUR * np.arange(weeks * 168)
    wobble = np.exp(np.random.default_rng(0).normal(0, noise, len(times)))
    return pool(zone, zip(times, np.round(price_at(times) * wobble, 4), strict=True))


def daily(swing, cheapest=7):
    return lambda times: 10 * (1 + swing) ** (0.5 - 0.5 * np.cos(2 * np.pi * (times / HOUR - cheapest) / 24))


def cycles_of(*frames):
    """The rows of `hours`, without a store."""
    snapshot = snapshot_of(*frames)
    pools = current_state(snapshot.pools, snapshot.records, snapshot.coverage)

    def steps_of(some):
        return steps(some, of_pools(snapshot.records, some), snapshot.coverage)

    return hours.profiles(pools, steps_of, snapshot.scores, T0).drop("daily", "weekly").rows(named=True)


def test_only_a_real_and_large_enough_cycle_is_reliable(load, forecast):
    load(
        hourly("us-east-1a", daily(0.2)),
        hourly("us-east-2a", daily(0.008), noise=0),
        hourly("us-west-2a", daily(0), noise=0.2),
        hourly("eu-west-1a", daily(0.2), weeks=2),
        ramping("eu-west-2a", 10, 0),
        flat("eu-west-3a", 10),
    )

    result = forecast("hours", "p4d", *LATEST, json=True)

    rows = {row["region"]: row for row in result.rows}
    assert [region for region, row in rows.items() if row["reliable"] or row["weekly_reliable"]] == ["us-east-1"]
    assert (rows["us-east-1"]["cheapest_hour_utc"], rows["us-east-1"]["cheapest_hour_local"]) == (7, 2)
    assert rows["us-east-1"]["swing_ratio"] == pytest.approx(0.2, abs=0.005)
    assert rows["us-east-2"]["swing_ratio"] == pytest.approx(0.008, abs=0.001)
    assert (rows["eu-west-3"]["swing_ratio"], rows["eu-west-3"]["cheapest_hour_utc"]) == (0, None)
    assert "short_history" in result.codes


def test_a_cheap_weekday():
    (row,) = cycles_of(hourly("us-east-1a", lambda times: np.where(times // DAY % 7 == 3, 8, 10), weeks=9))

    assert (row["weekly_reliable"], row["cheapest_weekday_utc"]) == (True, "sun")


@pytest.mark.parametrize("as_of", [T0 - 5 * HOUR, T0 - 5 * HOUR + 2400])
def test_best_window_waits_for_the_cheap_hours(as_of, load, forecast):
    load(hourly("us-east-1a", lambda times: np.where(np.isin(times // HOUR % 24, [3, 4, 5, 6]), 8, 10)))

    (row,) = forecast("best-window", "p4d", "--duration", "4h", "--as-of", iso(as_of), json=True).rows

    assert (row["advice"], row["start"]) == ("wait", iso(T0 + 3 * HOUR))
    assert row["cost_usd"] == pytest.approx(32, rel=0.02)


def test_the_heat_map_is_darkest_at_the_dearest_hour(load, forecast):
    load(hourly("us-east-1a", daily(0.2)))

    text = forecast("hours", "p4d", *LATEST, "--tz", "Asia/Tokyo").out

    cells = next(line for line in text.splitlines() if line.startswith("p4d.24xlarge us-east-1")).split()[2]
    assert (cells[7], cells[19]) == ("·", "█")
    assert "07:00 UTC, 02:00 local" in text
    assert "JST" in text


def test_the_auction_market_had_cheap_nights(forecast):
    forecast("import", real_data("history/auction-2015.parquet"))

    rows = forecast("hours", "c3", "r3", "--as-of", "latest", json=True).rows

    assert [(row["reliable"], row["cheapest_hour_local"] < 7) for row in rows] == [(True, True)] * 2


def test_in_2022_the_hour_hardly_mattered(forecast):
    forecast("import", real_data("history/eu-west-1-2022.parquet"))

    assert forecast("hours", "*", "--as-of", "latest").text.startswith("The hour hardly matters")


def test_a_cycle_that_has_ended_is_not_waited_for(load, forecast):
    load(hourly("us-east-1a", lambda times: np.where(times > T0 - 21 * DAY, 10, daily(0.2)(times)), weeks=12, noise=0))

    assert not forecast("hours", "p4d", *LATEST, json=True).rows[0]["reliable"]
    assert forecast("best-window", "p4d", *LATEST, json=True).rows[0]["cost_usd"] == 80


def test_a_weekly_price_cut_is_no_cycle():
    history = hourly("us-east-1a", lambda times: 10 * 0.95 ** (times // (7 * DAY) - T0 // (7 * DAY)), weeks=12, noise=0)

    assert not cycles_of(history)[0]["weekly_reliable"]


def test_unproven_is_not_called_absent(load, forecast):
    load(hourly("us-east-1a", daily(0.2), weeks=2))

    assert forecast("hours", "p4d", *LATEST).text.startswith("There is too little history to prove a daily cycle")


def test_the_rough_test_passes_on_every_cycle_that_the_exact_one_finds():
    random, clock = np.random.default_rng(0), np.arange(13 * 168 + 1)
    size, period = random.uniform(0, 0.03, (300, 1)), random.choice([24, 168], (300, 1))
    ramps = np.repeat(random.normal(0, 0.0005, (300, 23)), 95, axis=1).cumsum(axis=1)
    logs = ramps + size * np.sin(2 * np.pi * clock / period) * (clock >= random.choice([0, 1200], (300, 1)))
    panel = Panel(pl.DataFrame({"forecast_from": np.zeros(300, int)}), logs)

    rough = cycles.forecast_profiles(panel)
    with patch.object(cycles, "_may_have_a_cycle", lambda filled: np.ones(len(filled), bool)):
        exact = cycles.forecast_profiles(panel)

    assert exact.any(axis=1).sum() > 100
    assert np.allclose(rough, exact)


def test_a_regions_cycle_is_its_own_whichever_others_share_its_batch(monkeypatch):
    histories = (
        hourly("us-east-1a", daily(0.2)),
        hourly("us-east-1b", daily(0.1), weeks=4),
        hourly("us-west-2a", daily(0.3, cheapest=20)),
        ramping("eu-west-2a", 10, 0),
    )
    together = cycles_of(*histories)

    monkeypatch.setattr("forecast.outlook.hours._POOLS_AT_ONCE", 1)

    assert cycles_of(*histories) == [pytest.approx(row, abs=1e-9) for row in together]
    assert [row["cheapest_hour_utc"] for row in together if row["reliable"]] == [7, 20]


def test_each_zone_counts_once_in_the_hours_that_it_was_watched():
    """Two zones have six weeks with one cycle, and a third has the last three with another."""
    zones = [hourly(f"us-east-1{zone}", daily(0.1), noise=0) for zone in "ab"]
    zones.append(hourly("us-east-1c", daily(0.4), weeks=3, noise=0))

    found, other = cycles_of(*zones, hourly("us-east-2a", daily(0.1), noise=0))

    lately = (2 * np.log(1.1) + np.log(1.4)) / 3
    assert found["swing_ratio"] == pytest.approx(np.expm1((np.log(1.1) + lately) / 2), abs=0.006)
    assert (found["weeks"], other["swing_ratio"]) == pytest.approx((6, 0.1), abs=0.01)
