import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast.advice.cost import price_windows
from forecast.advice.job import Job
from forecast.advice.ranking import rank as rank_types
from forecast.advice.start import choices as advice_of
from forecast.outlook.paths import prices_at
from storage.domain.errors import BadInput
from storage.domain.times import DAY, HOUR, MINUTE
from tests.forecast.pools import forecast_pools, market_of, ranking_of, table
from tests.prices import T0


def rank(pools, now=T0, **job):
    """Delay is free, unless a test says otherwise."""
    return ranking_of(pools, Job(**{"wait_cost": 0, **job}), now)


def rows_of(ranking):
    return table(advice_of(ranking))


def test_a_year_long_job_in_many_pools_is_ranked_in_little_memory():
    pools = forecast_pools(*[{0: 10}] * 400).with_columns(instance_type=(pl.col("pool_id") // 20).cast(pl.String))
    tracemalloc.start()
    rankings = list(rank_types(market_of(pools), Job(duration=364 * DAY), T0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert [ranking.best.cost.expected for ranking in rankings] == [10 * 364 * 24] * 20
    assert peak < 60e6  # all 400 pools at once take 200 MB


def summary(ranking):
    return [
        (zone, advice, (start - T0) / HOUR)
        for zone, advice, start in rows_of(ranking)["availability_zone", "advice", "start"].rows()
    ]


def test_a_four_day_run_by_hand():
    row = rows_of(rank(forecast_pools({0: 3.67}, on_demand=[12.24]), duration=96 * HOUR, nodes=2)).row(0, named=True)

    assert row["cost_usd"] == pytest.approx(2 * 352.32)
    assert row["on_demand_cost_usd"] == pytest.approx(2 * 1175.04)
    assert row["usd_per_hour"] == pytest.approx(3.67)


def test_parts_of_hours_by_hand():
    # Doubling every hour: from 00:30 at $1.414214, then an hour at $2, then 15 minutes at $4.
    pools = forecast_pools({0: 1, 2: 4})

    row = rows_of(rank(pools, T0 + 30 * MINUTE, duration=105 * MINUTE, within=0)).row(0, named=True)

    assert row["cost_usd"] == pytest.approx(0.707107 + 2 + 1)


def test_waits_only_for_a_saving_of_one_percent():
    assert summary(rank(forecast_pools({0: 10, 24: 9.91}))) == [("z0", "start_now", 0)]
    assert summary(rank(forecast_pools({0: 10, 24: 9.8})))[0][1] == "wait"


def test_waits_no_longer_than_most_of_the_saving_takes():
    assert summary(rank(forecast_pools({0: 10, 12: 10, 24: 9, 168: 8.99}), duration=HOUR)) == [("z0", "wait", 22)]


def test_never_waits_for_a_price_that_another_pool_has_today():
    ranking = rank(forecast_pools({0: 10.1, 6: 9.95}, {0: 10}), duration=HOUR)

    assert summary(ranking) == [("z1", "start_now", 0), ("z0", "start_now", 0)]


def test_ties_go_by_region_and_zone():
    order = rows_of(rank(forecast_pools({0: 10.02}, {0: 10.009}, {0: 10}), within=0))["availability_zone"]

    assert order.to_list() == ["z1", "z2", "z0"]


def test_on_demand_is_judged_by_the_cheapest_allowed_region():
    ranking = ranking_of(forecast_pools({0: 18.9}, {0: 19}, on_demand=[40, 20]), Job().never_interrupted())

    assert rows_of(ranking)["advice"].to_list() == ["start_now", "on_demand"]


@pytest.mark.parametrize(
    ("hours_to_deadline", "slack", "latest"), [(30, None, 20), (30, 0, 22), (30, 12 * HOUR, 10), (9, None, 0)]
)
def test_slack_stays_free_where_the_deadline_allows(hours_to_deadline, slack, latest):
    assert Job(deadline=T0 + hours_to_deadline * HOUR, slack=slack).latest_start(T0) == T0 + latest * HOUR


def test_an_impossible_deadline():
    with pytest.raises(BadInput, match="after the deadline"):
        Job(deadline=T0 + 7 * HOUR).latest_start(T0)


def test_max_price_caps_the_highest_hour_and_budget_the_high_end():
    pools = forecast_pools({0: 9, 6: 11}, {0: 10.5}, spread=0.1)

    assert rows_of(rank(pools, max_price=10.9))["availability_zone"].to_list() == ["z1"]
    over_budget = rank(pools, budget=84.5)
    assert not over_budget.estimates
    assert over_budget.misses[0].offer.place.availability_zone == "z0"


def brute_force(pools, job, now):
    """Every pool's every start, adding up minute by minute: {start: (cost, peak)} per pool."""
    starts = [now] + [time for time in range(T0, now + job.within + 1, HOUR) if time > now]
    found = [{} for _ in range(pools.height)]
    minutes = np.arange(now, starts[-1] + job.duration, MINUTE)
    by_minute = prices_at(pools, np.maximum(minutes - minutes % HOUR, now)).median
    for start in starts:
        running = (minutes >= start) & (minutes < start + job.duration)
        for options, prices in zip(found, by_minute[:, running], strict=True):
            options[start] = prices.sum() / 60 * job.nodes, prices.max()
    return found


price = st.integers(900, 1100).map(lambda cents: cents / 100)
markets = st.lists(st.fixed_dictionaries(dict.fromkeys([0, 6, 12, 24, 48], price)), min_size=1, max_size=4)
minutes = st.integers(0, 30 * 60).map(lambda count: count * MINUTE)
jobs = st.builds(
    partial(Job, wait_cost=0), minutes.filter(bool), st.integers(1, 4), minutes, max_price=st.none() | price
)


@given(markets, jobs, minutes)
def test_costs_match_brute_force(paths, job, delay):
    pools = forecast_pools(*paths)

    windows = price_windows(pools, replace(job, max_price=1), T0 + delay)  # only a limit asks for the peaks

    for n, options in enumerate(brute_force(pools, job, T0 + delay)):
        assert windows.starts.tolist() == list(options)
        assert np.column_stack([windows.cost[n], windows.peak[n]]) == pytest.approx(np.array(list(options.values())))


@given(markets, jobs, minutes)
def test_the_ranking_matches_brute_force(paths, job, delay):
    pools, now = forecast_pools(*paths), T0 + delay
    choices, today = {}, {}
    for n, options in enumerate(brute_force(pools, job, now)):
        savings = {
            start: 1 - cost / options[now][0]
            for start, (cost, peak) in options.items()
            if peak <= (job.max_price or np.inf) and (start == now or cost <= 0.99 * options[now][0] + 1e-9)
        }
        if savings:
            start = min(start for start, saving in savings.items() if saving >= 0.8 * max(savings.values()) - 1e-9)
            choices[f"z{n}"] = start, options[start][0]
        if now in savings:
            today[f"z{n}"] = options[now][0]
    for zone, cost in today.items():
        if 0.99 + 1e-9 < choices[zone][1] / min(today.values()) <= 1.001 + 1e-9:
            choices[zone] = now, cost

    ranking = ranking_of(pools, job, now)

    rows = rows_of(ranking)["availability_zone", "start", "cost_usd"].rows()
    assert {zone: (start, pytest.approx(cost)) for zone, start, cost in rows} == choices
    costs = [cost for *_, cost in rows]
    assert all(cost <= 1.00100001 * min(costs[n:]) for n, cost in enumerate(costs))


def test_a_far_latest_start_is_no_burden():
    assert len(price_windows(forecast_pools({0: 1}), Job(within=9999 * DAY), T0).starts) == 1 + 21 * 24


def test_no_wait_for_a_small_saving_at_a_large_risk():
    def advice(highest):
        risky = forecast_pools({0: 10, 24: highest}).select(high="median")
        return summary(rank(forecast_pools({0: 10, 24: 9.7}).with_columns(risky), duration=HOUR))[0][1]

    assert (advice(10.5), advice(12)) == ("wait", "start_now")


def test_many_types_are_ranked_in_batches_that_change_nothing(monkeypatch):
    paths = [{0: 10 + n % 5, 48: 9 + n % 4} for n in range(12)]
    pools = forecast_pools(*paths).with_columns(instance_type=pl.Series([f"g5.{n % 4}xlarge" for n in range(12)]))
    at_once, sizes = list(rank_types(market_of(pools), Job(), T0)), []

    def spy(some, *others):
        sizes.append(some.height)
        return price_windows(some, *others)

    monkeypatch.setattr("forecast.advice.ranking._POOLS_AT_ONCE", 5)
    monkeypatch.setattr("forecast.advice.estimate.price_windows", spy)
    batched = list(rank_types(market_of(pools), Job(), T0))

    assert sizes == [6, 6]
    assert [rows_of(ranking).rows() for ranking in batched] == [rows_of(ranking).rows() for ranking in at_once]


@pytest.mark.parametrize(
    ("later", "job", "hours_waited"),
    [
        ({0: 10, 24: 10, 48: 9.5}, {}, 0),  # it would save $4
        ({0: 10, 24: 10, 48: 9}, {}, 40),
        ({0: 10, 120: 10, 168: 9.5}, {"nodes": 100}, 0),  # 5% for a week
        ({0: 10, 120: 10, 168: 9}, {"nodes": 100}, 161),
        ({0: 10, 24: 10, 48: 9}, {"wait_cost": 5}, 0),  # $8 for two days
        ({0: 10, 24: 10, 48: 9.5}, {"wait_cost": 1}, 42),
    ],
)
def test_a_wait_must_be_worth_its_delay(later, job, hours_waited):
    ranking = rank(forecast_pools(later), **{"wait_cost": None, **job})

    assert (rows_of(ranking)["start"][0] - T0) / HOUR == pytest.approx(hours_waited, abs=2)
    assert (ranking.cheaper_start is not None) == (hours_waited == 0)


def test_no_wait_for_little_more_than_another_pool_saves_today():
    ranking = rank(forecast_pools({0: 12, 24: 9.5}, {0: 10}), wait_cost=None)

    assert rows_of(ranking).select("availability_zone", "advice").rows() == [("z1", "start_now"), ("z0", "start_now")]
    assert ranking.cheaper_start.offer.place.availability_zone == "z0"


def test_pools_over_quota_rank_last():
    pools = forecast_pools({0: 1}, {0: 2}, {0: 3}).with_columns(quota_vcpus=pl.Series([0, None, 96]))

    assert rows_of(rank(pools))["availability_zone"].to_list() == ["z1", "z2", "z0"]


def in_one_region(*paths):
    return forecast_pools(*paths).with_columns(region=pl.lit("r0"))


@pytest.mark.parametrize("job", [{}, {"wait_cost": None}, {"deadline": T0 + 7 * DAY}, {"max_price": 19}])
def test_a_dear_zones_fall_is_no_reason_to_wait(job):
    ranking = rank(in_one_region({0: 7}, {0: 20, 72: 14}), **job)

    assert summary(ranking)[0] == ("z0", "start_now", 0)
    assert all(each.start == T0 for each in ranking.estimates)
    assert ranking.cheaper_start is None


def test_a_zone_that_becomes_the_cheapest_saves_only_against_the_cheapest_today():
    ranking = rank(in_one_region({0: 10}, {0: 20, 24: 9.7}), wait_cost=None)

    assert ranking.cheaper_start.total.expected == pytest.approx(0.97 * ranking.best.total.expected, rel=0.01)


def test_a_regions_zones_wait_together():
    ranking = rank(in_one_region({0: 10, 24: 8}, {0: 11, 24: 8.8}))

    assert [(zone, advice) for zone, advice, _ in summary(ranking)] == [("z0", "wait"), ("z1", "wait")]
