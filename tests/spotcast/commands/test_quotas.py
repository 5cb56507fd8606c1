"""Quotas of spot and of on-demand, in every command that chooses a place."""

import pytest

from forecast.advice.job import Job
from forecast.offers.scope import Scope
from spotcast.service.service import Service
from tests.exporter.samples import metrics_of, samples
from tests.prices import flat, now

pytestmark = pytest.mark.end_to_end

SPOT, ON_DEMAND = "All P Spot Instance Requests", "Running On-Demand P instances"
EAST, WEST = "us-east-1", "us-west-2"
P5 = "p5.48xlarge"


@pytest.fixture
def fake(aws):
    return aws(
        flat("us-east-1a", 10, now(), days=3, on_demand=30),
        flat("us-west-2a", 12, now(), days=3, on_demand=33),
        flat("us-east-1a", 20, now(), days=3, instance_type=P5, on_demand=90),
    )


def first(result):
    return result.rows[0]["purchase"], result.rows[0]["region"]


def test_on_demand_is_not_advised_where_its_quota_is_zero(fake, forecast, files):
    fake.market.quotas = {(EAST, SPOT): 0, (WEST, SPOT): 8, (EAST, ON_DEMAND): 0}

    result = forecast("best-window", "p4d", json=True)

    assert (first(result), result.rows[0]["cheapest_on_demand_region"]) == (("on_demand", WEST), WEST)
    assert first(forecast("compare", "p4d", json=True)) == ("on_demand", WEST)
    # Spot's column and metric have spot's quota alone.
    assert [row["quota_vcpus"] for row in result.rows if row["purchase"] == "spot"] == [0, 8]
    text = metrics_of(Service(files).refit(), Scope(("p4d",)), Job(), now())
    assert {labels["region"]: vcpus for labels, vcpus in samples(text, "quota_vcpus")} == {EAST: 0, WEST: 8}


def test_a_deadline_does_not_rely_on_on_demand_whose_quota_is_zero(fake, forecast):
    job = "best-window", "p4d", "--duration", "10h", "--deadline", "12h", "--availability", "50%"
    job += "--interrupt-every", "2h"
    fake.market.quotas = {(EAST, SPOT): 999, (WEST, SPOT): 999, (EAST, ON_DEMAND): 0}

    assert first(forecast(*job, json=True))[1] == WEST

    fake.market.quotas[EAST, ON_DEMAND] = 999
    forecast("collect")
    assert first(forecast(*job, json=True))[1] == EAST


def test_on_demand_quotas_alone_say_nothing_of_spot(fake, forecast):
    fake.market.quotas = {(EAST, ON_DEMAND): 0}

    result = forecast("best-window", "p4d", json=True)

    assert (result.rows[0]["quota_vcpus"], result.rows[0]["exceeds_quota"]) == (None, None)
    assert "quota_unknown" not in result.codes


def test_collect_finds_a_raised_quota_at_once(fake, forecast):
    fake.market.quotas = {(region, name): 0 for region in (EAST, WEST) for name in (SPOT, ON_DEMAND)}
    assert "over_quota" in forecast("best-window", "p4d", json=True).codes

    fake.market.quotas[WEST, SPOT] = 96
    forecast("collect")

    result = forecast("best-window", "p4d", json=True)
    assert (first(result), "over_quota" in result.codes) == (("spot", WEST), False)


def test_plans_and_comparisons_keep_to_quotas(fake, forecast, tmp_path):
    fake.market.quotas = {(EAST, SPOT): 0, (EAST, ON_DEMAND): 0, (WEST, SPOT): 999}
    (tmp_path / "job.toml").write_text("[[phase]]\ntype = 'p4d'\nhours = 5\n" * 2)

    planned = forecast("plan", tmp_path / "job.toml", json=True)
    compared = forecast("compare", "p4d", "p5", "--tokens", "1B", "--throughput", "p4d=1000,p5=9000", json=True)

    assert {row["region"] for row in planned.rows if row["item"] != "total"} == {WEST}
    assert [(row["overall_rank"], row["exceeds_quota"]) for row in compared.rows] == [(1, False), (2, True)]
