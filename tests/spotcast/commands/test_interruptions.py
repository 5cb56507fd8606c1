"""All-in costs through the commands, on simulated probes. Spot is cheapest where it is there for one hour in four."""

import shutil

import polars as pl
import pytest

from forecast.advice.job import Job
from forecast.availability.prior import TYPICAL_GPU
from forecast.offers.scope import Scope
from spotcast.cli.main import run
from spotcast.service.service import Service
from storage.domain.limits import Limit, Limits
from storage.domain.times import DAY, HOUR, iso
from tests.exporter.samples import metrics_of, samples
from tests.prices import T0, flat, probes, together

DUE = ["--duration", "48h", "--deadline", iso(T0 + 60 * HOUR)]
P5 = "p5.48xlarge"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return tmp_path_factory.mktemp("interruptions")


@pytest.fixture
def market(stored, files, monkeypatch):
    """It is imported and fitted once."""
    monkeypatch.setattr("storage.domain.times.now", lambda: T0)
    if not (stored / "prices.duckdb").exists():
        prices = {"us-east-1a": 10, "us-west-2a": 12, "eu-west-1a": 11.5, "eu-west-2a": 9}
        together(
            *(flat(zone, price, on_demand=32, days=40) for zone, price in prices.items()),
            flat("us-east-1a", 11, on_demand=32, instance_type=P5),
        ).write_parquet(stored / "prices.parquet")
        together(
            probes("us-east-1a", [1, 1, 0, 0, 0, 0, 0, 0] * 240, step=1800),
            probes("us-west-2a", [1] * 1920, step=1800),
            probes("eu-west-2a", [0] * 1920, step=1800),
        ).write_parquet(stored / "probes.parquet")
        database = ["--db", str(stored / "prices.duckdb")]
        assert run(["import", *map(str, stored.glob("*.parquet")), *database]) == run(["spikes", *database]) == 0
    for file in stored.glob("prices.duckdb*"):
        shutil.copy2(file, files.database.parent)


def test_best_window_ranks_by_all_in_cost(market, forecast):
    result = forecast("best-window", "p4d", *DUE, json=True)

    steady, unseen, flaky, never = result.rows
    assert [row["region"] for row in result.rows] == ["us-west-2", "eu-west-1", "us-east-1", "eu-west-2"]
    assert [row["all_in_basis"] for row in result.rows] == ["observed", "assumed", "observed", "observed"]
    assert (steady["cost_usd"], steady["all_in_cost_usd"]) == pytest.approx((576, 580), abs=10)
    assert unseen["all_in_low_usd"] < 800 < unseen["all_in_cost_usd"] < flaky["all_in_cost_usd"]
    assert never["all_in_cost_usd"] == pytest.approx(32 * 48, rel=0.03)
    assert (flaky["available_ratio"], never["spot_finish_probability"]) == pytest.approx((0.25, 0), abs=0.05)
    opening = f"Start now in us-west-2a (usw2-az1): ${steady['all_in_cost_usd']:.0f} all in"
    assert result.json["summary"].startswith(opening)
    assert "against $576 if never interrupted" in result.json["summary"]
    assert "chance to finish on spot alone." in result.json["summary"]
    assert "for a job that follows `forecast next` within us-west-2." in result.json["summary"]


def test_a_pool_that_is_never_there_does_not_win_a_job_with_no_deadline(market, forecast):
    rows = forecast("best-window", "p4d", "--restart-time", "0m", json=True).rows

    assert (rows[-1]["region"], rows[-1]["all_in_cost_usd"]) == ("eu-west-2", pytest.approx(72, abs=0.01))
    assert "unlikely to finish" in forecast("best-window", "p4d", "--region", "eu-west-2").text


def test_it_says_when_on_demand_is_cheaper_and_when_checkpoints_are_too_rare(market, forecast):
    result = forecast("best-window", "p4d", *DUE, "--region", "us-east-1", "--checkpoint-every", "6h", json=True)

    assert result.rows[0]["advice"] == "on_demand"
    assert result.json["summary"].startswith("Use on-demand in us-east-1: $1,536.")
    assert "too rare" in result.json["summary"]
    assert "rare_checkpoints" in result.codes


def test_evidence_updates_an_assumption(market, forecast):
    rows = forecast("best-window", "p4d", *DUE, "--availability", "95%", "--interrupt-every", "30d", json=True).rows

    by_region = {row["region"]: (row["all_in_basis"], row["available_ratio"]) for row in rows}
    assert by_region["eu-west-1"] == ("assumed", pytest.approx(0.9, abs=0.05))
    assert by_region["us-east-1"] == ("observed", pytest.approx(0.35, abs=0.05))
    assert "needs --availability" in forecast("best-window", "p4d", "--interrupt-every", "4h", status=2).err


def test_with_no_evidence_the_bill_and_the_budget_go_by_what_is_typical(market, forecast):
    result = forecast("best-window", "p5", *DUE, json=True)

    (row,) = result.rows
    assert (row["all_in_basis"], row["all_in_cost_usd"] > 1.5 * row["cost_usd"]) == ("typical", True)
    assert "against $528 if never interrupted. That goes by public traces of GPU pools" in result.json["summary"]
    assert "--budget 800" in forecast("best-window", "p5", *DUE, "--budget", 800, status=3).err
    assert forecast("best-window", "p5", *DUE, "--budget", 800, "--availability", "100%").text.startswith(
        "Start now in us-east-1a (use1-az1): $528 if never interrupted, 66% below on-demand."
    )


def test_compare_plan_moves_and_metrics_use_the_same_cost(market, forecast, files, tmp_path):
    (tmp_path / "plan.toml").write_text('[[phase]]\ntype = "p4d"\nhours = 48')
    us = ["--area", "us"]
    best = forecast("best-window", "p4d", "--duration", "48h", *us, json=True).rows[0]

    compared = forecast("compare", "p4d", "--duration", "48h", *us, json=True).rows[0]
    plan = forecast("plan", tmp_path / "plan.toml", *us, json=True)
    move = forecast("best-window", "p4d", *DUE, "--running-in", "use1-az1", *us, json=True).rows[1]
    scope = Scope(("p4d",), limits=Limits((Limit(areas=("us",)),)))
    metrics = metrics_of(Service(files).refit(), scope, Job(48 * HOUR), T0)

    planned = next(row for row in plan.rows if row["item"] == "total")
    published = {labels["bound"]: usd for labels, usd in samples(metrics, "best_window_all_in_usd")}
    costs = [compared["all_in_cost_usd"], planned["cost_usd"], planned["all_in_cost_usd"], published["expected"]]
    assert costs == pytest.approx([best["all_in_cost_usd"]] * 4)
    assert "interruptions_not_counted" not in plan.codes
    # While it lasts, the job's own pool costs less an hour.
    assert (move["region"], move["stay_reason"]) == ("us-west-2", "after_a_loss")
    assert move["move_saving_usd"] == pytest.approx(move["stay_cost_usd"] - move["all_in_cost_usd"])


def test_a_type_with_no_evidence_does_not_win_a_comparison_by_seeming_perfect(market, forecast):
    speeds = ["--throughput", "p4d=1000,p5=1000"]

    seen, unseen = forecast("compare", "p4d", "p5", *DUE, *speeds, "--area", "us", json=True).rows

    assert unseen["cost_usd"] < seen["cost_usd"]
    assert (seen["cheapest"], unseen["cheapest"], unseen["all_in_basis"]) == (True, False, "typical")


def test_an_unknown_all_in_cost_is_not_marked_as_assumed(market, forecast):
    table = forecast("compare", "p4d", "p5", "--tokens", "100M", "--throughput", "p4d=1000", "--area", "us").out

    assert "All in" in table
    assert "~" not in next(line for line in table.splitlines() if line.startswith(P5))


def test_backtest_plays_the_probes_that_came(market, forecast):
    rows = forecast("backtest", "p4d", "--origins", 1, "--duration", "48h", "--area", "us", json=True).rows

    by_name = {row["measure"]: row for row in rows}
    assert by_name["cost_vs_lowest_price"]["value"] == pytest.approx(12 * (48 + 1 / 6), abs=0.1)
    assert by_name["cost_vs_lowest_price"]["baseline"] > 1000
    assert by_name["error_of_all_in_cost"]["value"] < 0.1 < by_name["error_of_all_in_cost"]["baseline"]
    assert by_name["cost_vs_one_region"]["value"] == pytest.approx(12 * 48, rel=0.05)
    assert by_name["late_following_next"]["value"] == 0


def test_availability(market, forecast):
    rows = forecast("availability", "--area", "us", json=True).rows

    assert [(row["region"], row["observed_ratio"], row["probes"], row["losses"]) for row in rows] == [
        ("us-west-2", 1, 1920, 0),
        ("us-east-1", pytest.approx(0.25, abs=0.01), 1920, 240),
    ]
    assert rows[1]["hours_between_losses"] == pytest.approx(1, rel=0.15)
    assert forecast("availability", "--as-of", iso(T0 - 39 * DAY), json=True).rows[0]["probes"] == 48
    assert forecast("availability", "p5", json=True, status=3).codes == ["no_evidence"]


def test_googles_zones_serve_its_one_regional_price(load, forecast):
    google = {"InstanceType": pl.lit("a2-highgpu-1g"), "Region": pl.lit("us-central1")}
    load(flat("us-east-1a", 1, on_demand=4).with_columns(**google).drop("AvailabilityZone", "AvailabilityZoneId"))
    for zone, is_up in (("us-central1-a", 0), ("us-central1-b", 1)):
        seen = probes("us-east-1a", [is_up] * 2000).drop("AvailabilityZoneId")
        load(seen.with_columns(**google, AvailabilityZone=pl.lit(zone)))

    (row,) = forecast("best-window", "a2-highgpu-1g", *DUE, "--as-of", iso(T0), json=True).rows

    assert (row["provider"], row["all_in_basis"]) == ("gcp", "observed")
    # Two weeks don't rule out an outage, in which the job would run on demand at four times the price.
    assert (row["available_ratio"] > 0.85, row["all_in_low_usd"]) == (True, pytest.approx(48, rel=0.01))
    assert row["all_in_cost_usd"] < 1.3 * 48


def test_another_accounts_zone_name_informs_only_the_region(load, forecast):
    load(flat("us-east-1a", 10), flat("us-east-1b", 10))
    for zone, is_up in (("us-east-1a", 0), ("us-east-1b", 1)):
        load(probes(zone, [is_up] * 2000).drop("AvailabilityZoneId"), options=["--account", "theirs"])

    rows = forecast("best-window", "p4d", "--as-of", iso(T0), json=True).rows

    assert [row["available_ratio"] for row in rows] == pytest.approx([0.55, 0.55], abs=0.05)


def test_a_watched_job_is_advised_with_the_same_restarts(market, forecast, tmp_path):
    (tmp_path / "jobs.toml").write_text('[[job]]\nname = "a"\ntype = "p4d"\nzone = "use1-az1"')
    shared = ["--restart-time", "30m", "--area", "us"]

    (job,) = forecast("jobs", "--config", tmp_path / "jobs.toml", *shared, json=True).rows
    move = forecast("best-window", "p4d", "--duration", "7d", "--running-in", "use1-az1", *shared, json=True).rows[0]

    assert (job["advice"], job["move_to_region"]) == ("move", "us-west-2")
    assert job["estimated_move_saving_usd"] == pytest.approx(move["move_saving_usd"])


def test_ends_are_written_as_times(market, forecast):
    best = forecast("best-window", "p4d", *DUE, json=True).rows[0]

    assert best["on_demand_by"] == "2024-03-01T11:40:00Z"
    assert best["expected_end"].startswith("2024-03-03T00:")


def test_a_running_job_is_not_sent_to_a_pool_that_is_never_there(market, forecast):
    zones = ["--zone", "us-west-2a", "--zone", "eu-west-2a"]
    ask = ["best-window", "p4d", "--duration", "2d", "--running-in", "us-west-2a", *zones]

    stay, never = forecast(*ask, json=True).rows

    assert (stay["advice"], never["advice"], never["stay_reason"]) == ("stay", "stay", "too_slow")
    assert never["move_saving_usd"] > 0
    assert "much of its time waiting for capacity" in forecast(*ask).text


def test_a_plan_is_not_sent_there_either(market, forecast, tmp_path):
    (tmp_path / "plan.toml").write_text('[[phase]]\ntype = "p4d"\nhours = 48')

    plan = forecast("plan", tmp_path / "plan.toml", "--region", "eu-west-2", json=True)

    assert {row["option"] for row in plan.rows} == {"on-demand"}
    assert "spot_stalled" in plan.codes


def test_the_budget_is_for_the_all_in_cost(market, forecast):
    # Every pool is within $600 if never interrupted.
    assert [row["region"] for row in forecast("best-window", "p4d", *DUE, "--budget", "600", json=True).rows] == [
        "us-west-2"
    ]
    # Only the pool that is never there is within $75.
    assert (
        "No pool of p4d.24xlarge meets --budget 75." in forecast("best-window", "p4d", "--budget", "75", status=3).err
    )


def test_a_long_job_with_hours_of_slack_still_starts_on_steady_spot(market, forecast):
    due = ["--duration", "30d", "--deadline", iso(T0 + 30 * DAY + 5 * HOUR)]

    best = forecast("best-window", "p4d", *due, "--region", "us-west-2", json=True).rows[0]

    assert best["advice"] == "start_now"
    assert best["all_in_cost_usd"] < 1.2 * best["cost_usd"]


def test_a_job_with_much_time_to_spare_buys_nothing_on_demand(market, forecast):
    ask = ["best-window", "p4d", "--region", "us-east-1"]
    waiting, due = (forecast(*ask, *words, json=True).rows[0] for words in ([], ["--deadline", iso(T0 + 300 * DAY)]))

    assert due["all_in_cost_usd"] == pytest.approx(waiting["all_in_cost_usd"])


def test_with_no_on_demand_price_the_least_late_pool_comes_first(load, forecast):
    load(flat("us-east-1a", 5), flat("us-east-2a", 8), flat("us-west-2a", 10))
    seen = {"us-east-1a": [0] * 1000, "us-east-2a": [1, 0, 0, 0] * 250, "us-west-2a": [1, 1, 0, 0] * 250}
    load(*(probes(zone, ups, step=1800) for zone, ups in seen.items()))

    result = forecast("best-window", "p4d", *DUE, "--as-of", iso(T0), json=True)

    assert [row["region"] for row in result.rows] == ["us-west-2", "us-east-2", "us-east-1"]
    assert "fallback_unpriced" in result.codes


@pytest.mark.parametrize("was_up", [0, 1])
def test_one_region_makes_the_unseen_ones_neither_perfect_nor_hopeless(was_up, load, forecast):
    load(flat("us-east-1a", 5), flat("us-west-2a", 10))
    load(probes("us-west-2a", [was_up] * 1000, step=1800))

    (unseen,) = forecast("best-window", "p4d", "--region", "us-east-1", "--as-of", iso(T0), json=True).rows

    assert 0 < (unseen["available_ratio"] - TYPICAL_GPU.share) * (1 if was_up else -1) < 0.15
