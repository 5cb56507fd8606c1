import numpy as np
import polars as pl
import pytest

from forecast.availability.cycles import CYCLES, fit_cycles
from storage.domain.evidence import PROBES, Evidence
from storage.domain.times import HOUR, WEEK, iso
from tests.forecast.evidence import probes_of
from tests.prices import flat

HOURS = 480_005 + np.arange(8 * 168)
DAILY, WEEKLY = np.cos(2 * np.pi * (HOURS - 4) / 24), np.cos(2 * np.pi * (HOURS - 60) / 168)


def fitted(log_odds, every=1):
    """Each probe asks for 20 instances."""
    available = np.random.default_rng(0).binomial(20, 1 / (1 + np.exp(-log_odds)))
    return fit_cycles(probes_of(HOURS[::every] * HOUR, available[::every], requested=20)).row(0, named=True)


@pytest.mark.parametrize("every", [1, 6])
@pytest.mark.parametrize(("daily", "weekly"), [(1, 0), (0, 1), (0.6, 0.6)])
def test_the_parts_that_hold_are_found_in_log_odds_by_the_clock(daily, weekly, every):
    cycle = daily * DAILY + weekly * WEEKLY
    found = fitted(0.5 + cycle, every)
    assert (found["daily_holds"], found["weekly_holds"]) == (daily > 0, weekly > 0)
    assert np.array(found["cycle"])[HOURS % 168] == pytest.approx(cycle, abs=0.35)
    assert np.mean(found["cycle"]) == pytest.approx(0, abs=1e-9)


def test_drift_is_no_cycle_and_neither_is_one_that_has_turned_over():
    assert fitted(np.linspace(3, -3, len(HOURS)))["cycle"] is None
    assert fitted(np.where(HOURS[-3 * 168] > HOURS, DAILY, -DAILY))["cycle"] is None


def test_long_random_outages_rarely_make_a_cycle():
    random = np.random.default_rng(0)
    markets = []
    for market in range(60):
        changes = random.lognormal(np.log(6), 1.6, 1000).cumsum()
        is_up = np.searchsorted(changes, HOURS - HOURS[0]) % 2
        markets.append(probes_of(HOURS[::3] * HOUR, is_up[::3], instance_type=str(market)))
    assert fit_cycles(pl.concat(markets))["cycle"].count() <= 2


def test_too_little_to_go_by_gives_no_cycle():
    assert fit_cycles(PROBES.to_frame()).schema == CYCLES
    short = fit_cycles(probes_of(HOURS[:336] * HOUR, DAILY[:336] > 0)).row(0, named=True)
    assert (short["daily_holds"], short["cycle"]) == (None, None)
    always = fit_cycles(probes_of(HOURS * HOUR, 1)).row(0, named=True)
    assert (always["daily_holds"], always["cycle"]) == (False, None)
    assert fitted(DAILY, every=24)["cycle"] is None


def test_launches_that_were_refused_in_office_hours_are_no_cycle():
    refused = probes_of(HOURS[DAILY > 0] * HOUR, None)
    assert fit_cycles(pl.concat([probes_of(HOURS * HOUR, 1), refused]))["cycle"].to_list() == [None]


def test_hours_names_only_what_held_by_then(load, store, forecast):
    end = int(HOURS[-1]) * HOUR
    load(flat("us-east-1a", 10, end, days=60), flat("us-west-2a", 10, end, days=60))
    store.add_evidence("import", Evidence(probes_of(HOURS * HOUR, np.round(50 + 20 * DAILY), requested=100)), end)
    fields = ["availability_reliable", "best_availability_hour_utc", "availability_swing_points"]
    fields += ["availability_weekly_reliable", "best_availability_weekday_utc"]

    def found(as_of):
        rows = forecast("hours", "p4d", "--as-of", iso(as_of), json=True).rows
        return [[row[field] for field in fields] for row in rows]

    assert found(end) == [[True, 4, pytest.approx(40, abs=2), False, None], [None] * 5]
    assert found(end - 6 * WEEK) == [[None] * 5] * 2
    assert "us-east-1: it is best at 04:00 UTC" in forecast("hours", "p4d", "--as-of", iso(end)).text
