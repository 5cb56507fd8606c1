import polars as pl
import pytest

from forecast.advice.job import Job, Risk
from forecast.advice.move import Move
from storage.domain.times import DAY, HOUR
from tests.forecast.pools import forecast_pools, moves
from tests.prices import T0, flat, pool


def advice(*paths, move=HOUR // 2, data=None, spread=0.0, deadline=None, **columns):
    pools = forecast_pools(*paths, spread=spread).with_columns(pool_id=pl.int_range(pl.len()), **columns)
    job = Job(100 * HOUR, nodes=2, deadline=deadline).never_interrupted()
    return moves(pools, job, Move(move, data))


def test_a_job_that_may_be_interrupted_moves_only_for_a_gain_that_repays_the_restart_soon():
    def second_row(price, region):
        pools = forecast_pools({0: 10}, {0: price}).with_columns(region=pl.Series(["r0", region]))
        rows = moves(pools, Job(9 * DAY), Move(HOUR // 2))
        return rows.filter(availability_zone="z1").select("advice", "stay_reason").row(0)

    assert second_row(5, "r0") == second_row(8, "r1") == ("move", None)
    assert second_row(9.5, "r1") == ("stay", "after_a_loss")


def test_a_move_pays_for_its_restart_and_its_data():
    best, stay = advice({0: 10}, {0: 8}, data=1000).rows(named=True)

    assert (best["advice"], stay["advice"], stay["cost_usd"]) == ("move", "stay", 2000)
    assert (best["cost_usd"], best["transfer_cost_usd"], best["usd_per_hour"]) == pytest.approx(
        (2 * 8 * 100.5 + 20, 20, 8)
    )
    assert best["move_saving_usd"] == pytest.approx(2000 - 1628)


@pytest.mark.parametrize(
    ("other", "details", "hindrance"),
    [
        ({0: 9.88}, {}, "saves_little"),
        ({0: 9}, {"move": 11 * HOUR}, "saves_little"),
        ({0: 9}, {"data": 10_000}, "saves_little"),
        ({0: 9.7}, {"spread": 0.2}, "unlikely"),
        ({0: 9.5}, {"spread": float("nan")}, "unlikely"),
        ({0: 9.5}, {"thin": True}, "unlikely"),
        ({0: 5}, {"deadline": T0 + 100 * HOUR}, "too_late"),
        ({0: 5}, {"quota_vcpus": pl.Series([None, 96])}, "over_quota"),
        ({0: 11, 24: 10, 48: 5}, {}, "too_early"),
    ],
)
def test_reasons_to_stay(other, details, hindrance):
    assert advice({0: 10}, other, **details).select("advice", "stay_reason").rows() == [
        ("stay", None),
        ("stay", hindrance),
    ]


def test_the_chance_of_a_saving_grows_with_the_gap():
    rows = advice({0: 10}, {0: 7}, {0: 9}, {0: 9.95}, {0: 12}, spread=0.2).drop_nulls("move_saving_usd")

    chances = rows["move_saving_probability"].to_list()

    assert chances == sorted(chances, reverse=True)
    assert chances[2] == pytest.approx(0.5, abs=0.01)


def test_the_backtest_by_hand(load, forecast):
    origin = T0 - 7 * DAY - HOUR
    days = [T0 - day * DAY for day in range(41)]
    # The second pool is a hair cheaper from the first day's end, and much cheaper from just before the second's.
    steps = {origin + DAY: 9.99, origin + 2 * DAY - 2: 5, origin + 2 * DAY: 5}
    second = {time: 11 if time < origin + DAY else 9.99 if time < origin + 2 * DAY else 5 for time in days} | steps
    load(flat("us-east-1a", 10, days=40), pool("us-east-1b", second))

    result = forecast(
        "backtest",
        "--origins",
        "1",
        "--as-of",
        "latest",
        "--duration",
        "3d",
        "--within",
        "0h",
        "--move-time",
        "1h",
        json=True,
    )

    found = {row["measure"]: (row["value"], row["baseline"]) for row in result.rows}
    assert found["cost_vs_staying"] == pytest.approx((480 + 125, 720))
    assert found["cost_vs_always_moving"][1] == pytest.approx(240 + 24 * 9.99 + 125, abs=0.01)
    assert found["moves_per_job"] == (1, 1)


def test_on_demand_is_a_move_like_any_other():
    def first(on_demand, other):
        return advice({0: 10}, {0: other}, on_demand_usd_per_hour=on_demand).select("advice", "cost_usd").row(0)

    assert first(10.0, 11) == ("stay", 2000)
    assert first(9.0, 8.8) == ("on_demand", pytest.approx(9 * 201))
    assert first(9.0, 8) == ("move", pytest.approx(8 * 201))


def test_a_quota_does_not_block_a_move_within_the_region():
    assert advice({0: 10}, {0: 5}, quota_vcpus=96, region=pl.lit("r0"))["advice"][0] == "move"


def test_a_job_leaves_for_a_third_of_the_price_though_that_region_may_be_short():
    pools = forecast_pools({0: 10.5}, {0: 10.5}, {0: 3.3}, on_demand=[33] * 3, spread=0.05)
    pools = pools.with_columns(region=pl.Series(["r0", "r0", "r1"]))

    rows = moves(pools, Job(2 * DAY, deadline=T0 + 3 * DAY), Move(HOUR // 2))

    assert rows.select("advice", "region").row(0) == ("move", "r1")


def test_a_job_that_would_lose_most_of_its_work_goes_on_demand_where_it_is():
    pools = forecast_pools({0: 3.3}, {0: 3.3}, on_demand=[33, 33]).with_columns(region=pl.Series(["r1", "r0"]))

    rows = moves(pools, Job(2 * DAY, risk=Risk(checkpoint_every=12 * HOUR)), Move(HOUR // 2))

    assert rows.select("advice", "region").row(0) == ("on_demand", "r1")
