"""A month's spend against on-demand and the best allowed pool. Today is 11 March 2024, and February had 696 hours."""

import polars as pl
import pytest

from storage.domain.evidence import STOPPED, Evidence
from storage.domain.times import DAY, iso
from tests.forecast.evidence import runs_of
from tests.prices import T0, flat, pool

TODAY = T0 + 10 * DAY
SPEND = "month_estimated_usd", "month_on_demand_usd", "month_best_pool_usd", "best_pool_region"


@pytest.fixture
def jobs(load, fill_once, forecast, monkeypatch, tmp_path):
    monkeypatch.setattr("storage.domain.times.now", lambda: TODAY)
    days = [TODAY - day * DAY for day in range(45)]
    east = pool("us-east-1a", {time: 10 if time >= T0 else 20 for time in days})
    price_cut = pl.when(pl.col("Timestamp").dt.epoch("s") >= T0 + 5 * DAY).then(30.0).otherwise(40.0)
    fill_once(
        lambda: load(
            east.with_columns(OnDemandPrice=price_cut),
            pool("us-west-2a", {time: 8 if time >= T0 else 25 for time in days}),
            flat("eu-west-1a", 6, TODAY, days=44),
            flat("us-east-2a", 1, TODAY, days=2),  # the cheapest, but too new to have held a month's job
        )
    )

    def call(*words, more="", zone="us-east-1a", **how):
        (tmp_path / "c.toml").write_text(f'[[job]]\nname = "a"\ntype = "p4d"\nzone = "{zone}"\nnodes = 2\n{more}')
        return forecast("jobs", "--config", tmp_path / "c.toml", *words, **({"json": True} | how))

    return call


def spend(result):
    return [tuple(row[field] for field in SPEND) for row in result.rows]


def test_this_month_follows_a_change_of_the_list_price(jobs):
    result = jobs()

    assert spend(result) == [(480 * 10, 240 * 40 + 240 * 30, 480 * 6, "eu-west-1")]
    assert "on-demand would have cost $16,800, so spot saved $12,000 (71%)" in result.json["summary"]
    assert "$2,880" not in result.json["summary"]  # that pool may have had no capacity
    assert list(result.rows[0]).index("source") + 1 == list(result.rows[0]).index("month_on_demand_usd")


def test_a_past_month_has_its_own_prices_and_jobs_and_no_advice(jobs):
    later = f'[[job]]\nname = "b"\ntype = "p4d"\nzone = "us-east-1a"\nstart = {iso(T0)}'

    result = jobs("--month", "last", more=f'area = "us"\n{later}')

    assert spend(result) == [(1392 * 20, 1392 * 40, 1392 * 20, "us-east-1")]
    assert (result.rows[0]["month_projected_usd"], result.rows[0]["advice"]) == (1392 * 20, None)
    assert "spent in February 2024" in result.json["summary"]
    assert "its own" in jobs("--month", "2024-02", more='area = "us"', json=False).text


def test_an_area_narrows_the_best_pool_and_the_move_and_never_widens_the_limits(jobs):
    in_us = jobs("--exclude-region", "us-east-2", more='area = ["US", "canada"]').rows[0]
    nowhere = jobs("--area", "us", more='area = "eu"')

    assert (in_us["best_pool_region"], in_us["move_to_region"]) == ("us-west-2", "us-west-2")
    assert [nowhere.rows[0][field] for field in ("month_best_pool_usd", "advice")] == [None, "stay"]
    assert "job_outside_area" in nowhere.codes


def test_what_is_not_known_is_not_made_up(jobs):
    too_early = jobs("--month", "2023-06")
    other = '[[job]]\nname = "b"\ntype = "p4d"\nzone = "us-east-1a"'

    assert (spend(too_early), too_early.codes) == ([(None,) * 4], ["job_unpriced"])
    partly = jobs("--month", "last", zone="eu-west-1a", more=other).json["summary"]
    assert "For the 1 of 2 jobs where it is known, on-demand would have cost $27,840, so spot saved $13,920" in partly


def test_a_last_price_does_not_run_on_into_a_later_month(jobs, monkeypatch):
    monkeypatch.setattr("storage.domain.times.now", lambda: TODAY + 90 * DAY)

    assert spend(jobs("--month", "2024-05", "--offline")) == [(None,) * 4]


def test_instances_that_were_seen_long_ago_count_in_their_month(jobs, forecast, store):
    seen = runs_of("old", T0 - 29 * DAY, T0 - 28 * DAY, STOPPED, nodes=3)
    store.add_evidence("aws", Evidence(runs=seen), TODAY)

    assert spend(forecast("jobs", "--month", "last", json=True)) == [(72 * 20, 72 * 40, 72 * 6, "eu-west-1")]
    assert "lists no jobs" in forecast("jobs", "--month", "2023-06", status=2).err


@pytest.mark.parametrize(
    ("words", "more", "complaint"),
    [
        (["--month", "2024-04"], "", "--month 2024-04 has not begun"),
        (["--month", "2024-13"], "", "Write it like 2026-03"),
        ([], 'area = "mars"', "[[job]] 1: area: 'mars' is not one of"),
        ([], "area = []", "area: the value is empty"),
    ],
)
def test_bad_input(jobs, words, more, complaint):
    assert complaint in jobs(*words, more=more, status=2).err
