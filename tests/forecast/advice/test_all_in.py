"""All-in costs under an assumption, against what can be worked out on paper. Spot is $10 an hour."""

import math
from dataclasses import replace

import polars as pl
import pytest

from forecast.advice.job import Job, Risk
from forecast.advice.move import Move
from forecast.advice.transfer import Transfer
from forecast.availability.prior import Assumption
from storage.domain.times import DAY, HOUR, MINUTE, WEEK
from tests.forecast.pools import forecast_pools, moves, windows
from tests.prices import T0


def job(hours, available, every_hours, restart=0, checkpoint=0, due=None, **details):
    risk = Risk(round(restart * HOUR), round(checkpoint * HOUR), Assumption(available, round(every_hours * HOUR)))
    return Job(hours * HOUR, within=0, deadline=due and T0 + due * HOUR, risk=risk, **details)


def best(job, on_demand=30, pools=None):
    pools = forecast_pools({0: 10}, on_demand=on_demand and [on_demand]) if pools is None else pools
    return windows(pools, job).row(0, named=True)


def test_without_evidence_or_an_assumption_it_goes_by_what_is_typical():
    def row(zones, **columns):
        pools = forecast_pools(*[{0: 10}] * zones, on_demand=[30] * zones).with_columns(region=pl.lit("r0"), **columns)
        return best(Job(48 * HOUR).starting_at(T0, T0 + 60 * HOUR), pools=pools)

    one, four, cpu = row(1), row(4), row(1, accelerator=pl.lit(None, pl.String))

    assert {each["all_in_basis"] for each in (one, four, cpu)} == {"typical"}
    assert 480 < cpu["all_in_cost_usd"] < four["all_in_cost_usd"] < one["all_in_cost_usd"] < 1440
    assert one["all_in_low_usd"] < 480 * 1.05 < 1440 * 0.8 < one["all_in_high_usd"]


def test_a_cpu_type_in_a_worse_band_costs_more():
    def cost(band):
        pools = forecast_pools({0: 10}, on_demand=[30])
        pools = pools.with_columns(accelerator=pl.lit(None, pl.String), interruption_low_ratio=band)
        return best(Job(48 * HOUR).starting_at(T0, T0 + 60 * HOUR), pools=pools)["all_in_cost_usd"]

    assert cost(0.0) < cost(0.1) < cost(0.2)


def test_full_availability_gives_the_cost_if_never_interrupted():
    row = best(Job().never_interrupted())

    assert (row["all_in_cost_usd"], row["all_in_basis"], row["expected_end"]) == (80, "assumed", row["end"])


@pytest.mark.parametrize("hours", [8, 30 * 24])
def test_a_pool_that_never_fails_adds_one_start(hours):
    row = best(job(hours, 1, 1e7, restart=0.5, nodes=2, transfer=Transfer(100, "elsewhere", usd_per_gb=1)))

    assert row["cost_usd"] == 20 * hours + 100
    assert [row[f"all_in_{part}_usd"] for part in ("low", "cost", "high")] == pytest.approx(
        [20 * hours + 110] * 3, rel=1e-4
    )
    assert (row["all_in_basis"], row["expected_interruptions"]) == ("assumed", 0)
    assert row["expected_end"] == pytest.approx(row["end"] + 30 * MINUTE, abs=MINUTE)


@pytest.mark.parametrize(("hours", "available"), [(8, 1), (48, 0.6), (48, 0.2), (60 * 24, 0.6)])
def test_restarts_and_waiting(hours, available):
    row = best(job(hours, available, 4, restart=0.25))

    paid = (hours + 0.25) * math.exp(0.25 / 4)
    assert row["all_in_cost_usd"] == pytest.approx(10 * paid, rel=0.01)
    assert row["expected_interruptions"] == pytest.approx(paid / 4, rel=0.05)
    assert (row["expected_end"] - T0) / HOUR == pytest.approx(paid / available, rel=0.07)


def test_work_since_the_last_checkpoint_is_done_again():
    row = best(job(48, 1, 4, checkpoint=2))

    assert row["all_in_cost_usd"] == pytest.approx(10 * 24 * 4 * math.expm1(2 / 4), rel=0.02)


def test_with_no_capacity_a_deadline_means_on_demand_and_no_deadline_means_never():
    due, open_ended = best(job(48, 0, 4, restart=0.25, due=60)), best(job(48, 0, 4))

    assert due["all_in_cost_usd"] == pytest.approx(30 * 48.25, rel=0.005)
    assert (due["spot_finish_probability"], due["on_demand_by"]) == (0, T0 + 11.5 * HOUR)
    assert (due["advice"], open_ended["advice"]) == ("on_demand", "on_demand")
    assert open_ended["expected_end"] > T0 + 52 * WEEK


def test_the_chance_to_finish_on_spot_alone():
    chances = [best(job(48, 0.5, 1, due=due))["spot_finish_probability"] for due in (60, 96, 200)]

    assert chances == pytest.approx([0, 0.5, 1], abs=0.07)


def test_with_no_on_demand_price_the_job_only_waits():
    row = best(job(48, 0.5, 1, due=60), on_demand=None)

    assert (row["all_in_cost_usd"], row["spot_finish_probability"]) == pytest.approx((480, 0), abs=0.01)


def test_a_regions_zones_help_each_other_but_fail_together():
    def hours_taken(zones):
        pools = forecast_pools(*[{0: 10}] * zones).with_columns(region=pl.lit("r0"))
        return (best(job(24, 0.5, 1), pools=pools)["expected_end"] - T0) / HOUR

    assert 24 / (1 - 0.5**3) * 1.05 < hours_taken(3) < hours_taken(1) * 0.85


def test_where_waiting_is_free_a_more_expensive_zone_does_not_raise_the_cost():
    pools = forecast_pools({0: 10}, {0: 12}).with_columns(region=pl.lit("r0"))
    patient = Job(within=0, wait_cost=0)

    assert best(patient, pools=pools)["all_in_cost_usd"] == best(patient, on_demand=None)["all_in_cost_usd"]


def test_it_is_seeded_and_other_regions_make_no_difference():
    task = job(48, 0.6, 4, restart=0.25, due=60)
    wider = forecast_pools({0: 10}, {0: 20}, {0: 21}, on_demand=[30] * 3).with_columns(
        region=pl.Series(["r0", "b", "b"])
    )

    assert best(task)["all_in_cost_usd"] == best(task)["all_in_cost_usd"] == best(task, pools=wider)["all_in_cost_usd"]


def test_the_range_holds_the_band_of_prices():
    row = best(job(48, 1, 1e7), pools=forecast_pools({0: 10}, spread=0.1))

    assert (row["all_in_low_usd"], row["all_in_high_usd"]) == pytest.approx(
        (row["cost_low_usd"], row["cost_high_usd"]), rel=1e-3
    )


def test_a_wait_that_uses_up_the_slack_is_not_advised():
    falling = forecast_pools({0: 10, 24: 10, 48: 8}, on_demand=[40])
    task = job(48, 0.5, 2, due=120, wait_cost=0, slack=0)

    assert best(replace(task, risk=Risk()).never_interrupted(), pools=falling)["start"] >= T0 + DAY
    assert best(task, pools=falling)["start"] == T0


def test_a_move_is_judged_all_in_and_staying_pays_no_start():
    pools = forecast_pools({0: 10}, {0: 8})
    task = job(48, 1, 1e7, restart=0.25)

    move, stay = moves(pools, task, Move(HOUR)).rows(named=True)

    assert (stay["all_in_cost_usd"], move["all_in_cost_usd"], move["move_saving_usd"]) == pytest.approx(
        (480, 392, 88), abs=0.1
    )
