"""`next`, and the quotes of launchers' documents. Spot is $10 to $11 in two regions, and on-demand $32."""

from datetime import datetime

import pytest
import yaml

from storage.domain.times import HOUR, MINUTE, iso
from tests.prices import P4D, T0, flat

AS_OF = ("--as-of", iso(T0))


@pytest.fixture(autouse=True)
def market(load):
    load(
        flat("us-east-1a", 10, on_demand=32),
        flat("us-east-1b", 20, on_demand=32),
        flat("us-east-1c", 31, on_demand=32),
        flat("us-west-2a", 11, on_demand=32),
        flat("us-west-2b", 11, on_demand=32),
        flat("us-east-1a", 40, instance_type="p5.48xlarge"),
    )


def due(hours):
    return "--deadline", iso(T0 + round(hours * HOUR))


@pytest.fixture
def ask(forecast):
    return lambda *words, **details: forecast("next", "p4d", "--remaining", "24h", *words, *AS_OF, json=True, **details)


def steps(result):
    return [(row["action"], row["availability_zone"] or row["region"]) for row in result.rows]


def seconds_until_asked_again(result):
    (time,) = {row["ask_again_at"] for row in result.rows}
    return datetime.fromisoformat(time).timestamp() - T0


CHEAP = [("launch", "us-east-1a"), ("launch", "us-west-2a"), ("launch", "us-west-2b")]


def test_with_time_to_spare_it_waits_for_cheap_spot(ask):
    result = ask(*due(48))

    assert steps(result) == steps(ask()) == [*CHEAP, ("wait", None)]
    assert (seconds_until_asked_again(result), result.rows[0]["finish_probability"]) == (2 * HOUR, 1)
    assert (
        240 < result.rows[0]["all_in_low_usd"] < result.rows[0]["all_in_cost_usd"] < result.rows[0]["all_in_high_usd"]
    )
    assert len({row["all_in_cost_usd"] for row in result.rows}) == 1


def test_short_of_time_it_takes_more_expensive_spot_and_then_on_demand(ask):
    assert steps(ask(*due(26))) == [*CHEAP, ("launch", "us-east-1b"), ("launch", "us-east-1")]
    assert [(row["action"], row["purchase"]) for row in ask(*due(24.4)).rows] == [("launch", "on_demand")]


def test_it_is_asked_again_before_waiting_becomes_too_long(ask):
    hours = 29
    waited = seconds_until_asked_again(ask(*due(hours)))

    assert 0 < waited < 2 * HOUR
    assert steps(ask(*due(hours - (waited - MINUTE) / HOUR))) == steps(ask(*due(hours)))
    assert steps(ask(*due(hours - waited / HOUR))) != steps(ask(*due(hours)))


def test_data_keeps_it_in_its_region(ask):
    assert steps(ask("--data", "9TB")) == [*CHEAP, ("wait", None)]
    assert steps(ask("--data", "9TB", "--data-region", "us-west-2")) == [*CHEAP[1:], ("wait", None)]


def test_it_returns_from_on_demand_only_while_that_is_safe(ask):
    assert steps(ask(*due(30), "--on-demand-in", "us-east-1")) == [
        *CHEAP,
        ("launch", "us-east-1b"),
        ("stay", "us-east-1"),
    ]
    assert steps(ask(*due(24.3), "--on-demand-in", "us-east-1")) == [("stay", "us-east-1")]


@pytest.mark.parametrize("zone", ["us-east-1b", "us-west-2a"])
@pytest.mark.parametrize("words", [(), due(25), (*due(40), "--data", "500GB"), ("--availability", "100%")])
def test_running_in_agrees(ask, forecast, zone, words):
    first = ask("--running-in", zone, *words).rows[0]
    advised = forecast("best-window", "p4d", "--duration", "24h", "--running-in", zone, *words, *AS_OF, json=True).rows[
        0
    ]

    assert (first["action"] == "stay") == (advised["advice"] == "stay")
    assert first["availability_zone"] == advised["availability_zone"]


def test_it_leaves_expensive_spot_and_stays_on_cheap(ask):
    assert steps(ask("--running-in", "us-east-1a")) == [("stay", "us-east-1a")]
    assert steps(ask("--running-in", "us-east-1c"))[-1] == ("stay", "us-east-1c")
    assert steps(ask("--running-in", "us-east-1c"))[0] in CHEAP


def test_it_leaves_spot_before_a_loss_of_unsaved_work_could_make_it_late(ask):
    result = ask(*due(25), "--running-in", "us-east-1a", "--checkpoint-every", "2h")

    assert [(row["action"], row["purchase"]) for row in result.rows] == [("launch", "on_demand")]


def test_a_late_job_is_told_by_how_much_and_what_would_help(ask):
    result = ask(*due(20), "--nodes", 4, "--running-in", "us-east-1a")

    assert (steps(result), result.rows[0]["finish_probability"]) == ([("stay", "us-east-1a")], 0)
    assert "at least 4h late. To be on time it must run 1.22 times as fast" in result.err
    assert "on 5 nodes" in result.err
    assert "late" in ask(*due(-1)).codes


def test_without_on_demand_it_says_that_it_may_be_late(ask):
    result = ask(*due(25), "--max-price", 15)

    assert (steps(result), "fallback_unpriced" in result.codes) == ([*CHEAP, ("wait", None)], True)
    assert result.rows[0]["finish_probability"] < 0.5


def test_bad_questions(ask, forecast):
    assert "Name the one type" in forecast("next", "p*", "--remaining", "1h", *AS_OF, status=2).err
    assert "--remaining" in forecast("next", "p4d", status=2).err
    assert "not both" in ask("--running-in", "us-east-1a", "--on-demand-in", "us-east-1", status=2).err
    assert "No on-demand price" in ask("--on-demand-in", "eu-west-1", status=3).err


def entries(result):
    return [
        (each["infra"], each["use_spot"]) for each in yaml.safe_load(result.json["document"])["resources"]["ordered"]
    ]


def test_the_document_for_now(ask):
    assert entries(ask(*due(26), "--launch", "skypilot")) == [
        ("aws/us-east-1", True),
        ("aws/us-west-2", True),
        ("aws/us-east-1", False),
    ]


@pytest.fixture
def launch(forecast):
    job = "best-window", "p4d", "--duration", "24h", "--launch", "skypilot", *AS_OF
    return lambda *words, **details: forecast(*job, *words, json=True, **details)


def test_a_document_has_on_demand_only_where_the_deadline_needs_it(launch):
    for words in ((), due(200), (*due(26), "--fallback", "never")):
        assert all(is_spot for _, is_spot in entries(launch(*words)))
    for words in (due(26), ("--fallback", "at-once")):
        assert [is_spot for _, is_spot in entries(launch(*words))][-1] is False
    assert launch(*due(26)).rows[0]["finish_probability"] >= 0.9
    assert "launch_may_be_late" in launch(*due(26), "--fallback", "never").codes


def test_the_quote_is_for_what_the_launcher_does(launch, forecast):
    words = *due(30), "--region", "us-west-2"
    following = forecast("best-window", "p4d", "--duration", "24h", *words, *AS_OF, json=True).rows[0]

    result = launch(*words)

    (quote,) = {row["all_in_cost_usd"] for row in result.rows}
    assert following["all_in_cost_usd"] * 1.1 < quote < 32 * 25
    assert f"${quote:,.0f} all in" in result.json["document"]
    assert "Following `forecast next` instead would cost" in result.json["summary"]
    assert "--budget" in launch(*words, "--budget", following["all_in_high_usd"] + 1).err


def test_an_on_demand_document_is_quoted_with_its_start(launch):
    result = launch(*due(24.2), "--availability", "5%")

    assert entries(result) == [("aws/us-east-1", False)]
    assert (result.rows[0]["instance_type"], result.rows[0]["all_in_cost_usd"]) == (
        P4D,
        pytest.approx(32 * 24.1667, abs=0.1),
    )


def test_only_the_flag_asks_for_a_document_in_json(forecast, monkeypatch):
    monkeypatch.setenv("SPOTCAST_FORMAT", "json")

    assert forecast("best-window", "p4d", "--launch", "skypilot", *AS_OF).out.startswith("# From spotcast")


def test_a_budget_is_for_the_whole_document_and_not_for_each_region(forecast):
    job = ("best-window", "p4d", "--duration", "2d", "--deadline", "3d", *AS_OF)
    free = forecast(*job, "--launch", "skypilot", json=True).rows[0]
    budget = ("--budget", free["all_in_high_usd"] + 1)

    limited = forecast(*job, *budget, "--launch", "skypilot", json=True).rows[0]

    assert limited["all_in_cost_usd"] == free["all_in_cost_usd"]
    assert "Following `forecast next` across regions" in forecast(*job, *budget, status=3).err


def test_the_zones_to_try_are_those_that_the_rule_takes(forecast):
    result = forecast("best-window", "p4d", "--region", "us-east-1", *AS_OF)

    assert "has no capacity, wait: the rest of us-east-1 costs too much" in " ".join(result.out.split())


def test_a_job_that_has_no_time_to_wait_is_not_told_to(ask, forecast):
    result = forecast("best-window", "p4d", "--region", "us-east-1", "--duration", "24h", *due(26), *AS_OF)

    assert steps(ask("--region", "us-east-1", *due(26)))[-1] == ("launch", "us-east-1")
    assert "try us-east-1b, and else ask `forecast next`" in " ".join(result.out.split())


def test_a_move_that_ends_too_late_shows_no_saving(forecast):
    result = forecast("best-window", "p4d", "--deadline", "8h20m", "--running-in", "us-east-1b", *AS_OF)

    assert "the deadline leaves too little time for a move" in " ".join(result.out.split())
    assert [line for line in result.out.splitlines() if "us-west-2" in line and " late " in line]
