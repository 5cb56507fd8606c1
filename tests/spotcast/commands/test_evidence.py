"""Capacity evidence, from AWS to the command line and the metrics."""

import pytest

from forecast.advice.job import Job
from forecast.offers.scope import Scope
from spotcast.service.service import Service
from storage.domain.times import HOUR, iso
from tests.exporter.samples import metrics_of, promtool_complaints, samples
from tests.prices import P4D, flat, now

P_QUOTA = "All P Spot Instance Requests"


@pytest.fixture
def fake(aws):
    zones = {"us-east-1a": 5, "us-east-2a": 6, "us-west-2a": 7, "us-west-2b": 8}
    fake = aws(*(flat(zone, price, now() - 60, on_demand=32) for zone, price in zones.items()))
    fake.market.bands = {("us-east-1", P4D): 4, ("us-west-2", P4D): 1}
    fake.market.quotas = {("us-east-1", P_QUOTA): 192, ("us-east-1", "All Inf Spot Instance Requests"): 8}
    fake.market.scores = {("us-west-2", "usw2-az1", P4D): 2, ("us-west-2", "usw2-az2", P4D): 9}
    return fake


def zones(result):
    return [row["availability_zone"] for row in result.rows]


@pytest.mark.usefixtures("never_interrupted")
def test_evidence_is_shown_dated_and_acted_on(fake, forecast, files, monkeypatch):
    forecast("collect", "--scores", "p4d")

    result = forecast("best-window", "p4d", json=True)
    first, second, _, last = result.rows
    assert (first["interruption_low_ratio"], first["interruption_dated_at"]) == (0.2, "2026-03-20T10:00:00Z")
    assert (first["quota_vcpus"], first["exceeds_quota"], first["placement_score"]) == (192, False, None)
    assert (second["interruption_low_ratio"], second["exceeds_quota"], last["placement_score"]) == (None, None, 9)
    assert "poor_capacity" in result.codes
    assert "good evidence is us-west-2b (usw2-az2) (interruptions 5-10%, score 9): $64.00, 60% more" in result.err

    assert "score is 2 out of 10" in forecast("best-window", "p4d", "--zone", "usw2-az1").err

    result = forecast("best-window", "p4d", "--nodes", "3")
    assert "needs 288 vCPUs, and your spot quota in us-east-1 is 192" in result.err
    assert "fewer than 3 nodes" in result.err
    assert ">20% - 192!" in result.text
    assert zones(forecast("best-window", "p4d", "--nodes", "3", json=True))[-1] == "us-east-1a"

    result = forecast("best-window", "p4d", "--nodes", "3", "--region", "us-east-1", json=True)
    assert (result.rows[0]["purchase"], result.codes) == ("on_demand", ["cheaper_over_quota"])
    assert "no pool fits your spot quota" in result.json["summary"]
    assert "raise the Spot Instance Requests quota for P instances in us-east-1 from 192 to 288 vCPUs." in result.err

    result = forecast("best-window", "p4d", "--max-interruption", "10%", "--min-score", "7", json=True)
    assert zones(result) == ["us-east-2a", "us-west-2b"]
    assert result.codes.count("evidence_unknown") == 2
    assert zones(forecast("prices", "--max-interruption", "0.05", json=True)) == ["us-east-2a"]
    no_pool = forecast("best-window", "p4d", "--region", "us-west-2", "--min-score", "10")
    assert (no_pool.out.startswith("Use on-demand"), "The best score is 9" in no_pool.err) == (True, True)

    text = metrics_of(Service(files).refit(), Scope(max_interruption=0.1), Job(), now())
    assert [value for _, value in samples(text, "placement_score")] == [2, 9]
    assert [value for _, value in samples(text, "quota_vcpus")] == [192]
    assert [value for _, value in samples(text, "interruption_ratio")] == [0.2, 0.05, 1, 0.1]
    assert samples(text, "best_placement_info")[0][0]["region"] == "us-east-2"
    assert promtool_complaints(text) == (0, "")

    earlier = forecast("prices", "--as-of", iso(now() - HOUR), json=True)
    assert {row["placement_score"] for row in earlier.rows} == {None}
    monkeypatch.setattr("storage.domain.times.now", lambda: now() + 7 * HOUR)
    assert {row["placement_score"] for row in forecast("prices", "--offline", json=True).rows} == {None}


def test_types_collects_specs_and_no_prices(aws, forecast):
    fake = aws(
        *(flat(zone, 5, now()) for zone in ("us-east-1a", "eu-west-1a")),
        flat("us-east-1a", 1, now(), instance_type="m5.large"),
    )

    (row,) = forecast("types", json=True).rows
    made = len(fake.calls)

    assert (row["instance_type"], row["accelerator_memory_gib"], row["network_gbps"], row["efa"]) == (
        P4D,
        40,
        400,
        True,
    )
    assert row["regions"] == ["eu-west-1", "us-east-1"]
    assert forecast("types", "a100", "--format", "csv").out.endswith(",eu-west-1 us-east-1,x86,nvidia\n")
    assert "8 x A100 40 GiB" in forecast("types", "p4d", "m5").text
    assert "Try us-east-1" in forecast("types", "m5", "--area", "eu", status=3).err
    assert "Did you mean p4d" in forecast("types", "p4dd", status=3).err
    assert (len(fake.calls), fake.listings()) == (made, [])


def test_types_without_an_account(load, forecast):
    assert "--demo" in forecast("types", status=3).err
    load(flat("us-east-1a", 5))

    result = forecast("types", json=True)

    assert [(row["accelerator_count"], row["vcpus"], row["regions"]) for row in result.rows] == [(8, 96, ["us-east-1"])]
    assert "specs_unknown" in result.codes
