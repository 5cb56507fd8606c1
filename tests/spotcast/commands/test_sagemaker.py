"""SageMaker HyperPod's prices and training plans, for `ml.` names."""

import pytest

from collector.aws.capacity import blocks
from spotcast.cli.servers import ServeRequest
from spotcast.config.settings import load_settings
from spotcast.request.parsing import parse_request
from spotcast.server.config import DaemonConfig
from spotcast.server.daemon.cycle import Daemon
from storage.domain.times import DAY, HOUR
from tests.fake_aws.blocks import Stock
from tests.fake_aws.server import BLOCKS, PLANS
from tests.prices import P4D, flat, now

pytestmark = pytest.mark.end_to_end

ML = f"ml.{P4D}"
JOB = "best-window", "ml.p4d", "--duration", "3d"


@pytest.fixture
def fake(aws, forecast, fill_once, monkeypatch):
    monkeypatch.setattr(blocks, "SECONDS_BETWEEN_CALLS", 0)
    monkeypatch.setattr(blocks, "SECONDS_BETWEEN_REGIONS", 0)
    fake = aws(*(flat(zone, 10, now(), days=3, on_demand=32) for zone in ("us-east-1a", "us-west-2a")))
    fake.market.hyperpod = {("us-east-1", ML): 38, ("us-west-2", ML): 37, ("us-east-1", "ml.p4de.24xlarge"): 20}
    fake.block_stocks = [Stock("us-east-1a", ML, 15), Stock("us-east-1b", ML, 16), Stock("us-east-1a", P4D, 1)]
    fill_once(lambda: forecast("collect"))
    return fake


def listings(fake):
    return [call for call in fake.calls if call.parameters.get("ServiceCode") == "AmazonSageMaker"]


def bought(result):
    return [(row["instance_type"], row["purchase"], row["region"], row["cost_usd"]) for row in result.rows]


def test_prices_are_fetched_for_an_ml_name_once_a_day(fake, forecast, monkeypatch):
    assert ({row["instance_type"] for row in forecast("best-window", "p4d", json=True).rows}, listings(fake)) == (
        {P4D},
        [],
    )

    result = forecast(*JOB, json=True)

    assert (bought(result)[0], result.codes) == ((ML, "on_demand", "us-west-2", 72 * 37), [])
    fake.forget()
    assert (bought(forecast(*JOB, json=True)), fake.calls) == (bought(result), [])
    assert {row["instance_type"] for row in forecast("compare", "a100", json=True).rows} == {P4D}

    # A day later, though EC2's prices are fresh.
    fake.market.hyperpod["us-east-1", ML] = 30
    with monkeypatch.context() as patch:
        patch.setattr("spotcast.service.freshness.DAY", -HOUR)
        patch.setattr("collector.events.CATALOGUE_LIFETIME", -HOUR)
        patch.setattr("storage.domain.times.now", lambda: now() + 2)
        assert bought(forecast(*JOB, json=True))[0] == (ML, "on_demand", "us-east-1", 72 * 30)


def test_every_command_has_the_same_price(fake, forecast, tmp_path):
    assert forecast("collect", "ml.p4*", json=True).codes == []
    (tmp_path / "job.toml").write_text(f"[[phase]]\ntype = '{ML}'\nhours = 72")

    compared = forecast("compare", ML, "--duration", "3d", "--offline", json=True)
    planned = forecast("plan", tmp_path / "job.toml", "--offline", json=True)

    assert bought(compared) == [(ML, "on_demand", "us-west-2", 72 * 37)]
    assert {row["cost_usd"] for row in planned.rows} == {72 * 37}


def test_a_daemon_collects_the_ml_names_in_its_types(fake, forecast, monkeypatch):
    monkeypatch.setattr("spotcast.server.daemon.refit.Refitter.refit", lambda self: None)
    request = parse_request(ServeRequest, {"types": ("ML.p4d",)}, load_settings({"types": ("ML.p4d",)}))

    Daemon(DaemonConfig.of(request.settings, request.scope, request.risk)).cycle()

    assert bought(forecast(*JOB, "--offline", json=True))[0] == (ML, "on_demand", "us-west-2", 72 * 37)


@pytest.mark.parametrize("fault", ["AccessDeniedException", "garbage"])
def test_without_them_ec2s_prices_stand_in_with_a_warning(fault, fake, forecast):
    fake.fail(fault, action="GetProducts")

    result = forecast(*JOB, json=True)

    assert (bought(result)[0][0], {"source_unavailable", "sagemaker_name"} <= set(result.codes)) == (P4D, True)
    fake.forget()
    assert ("sagemaker_name" in forecast(*JOB, json=True).codes, fake.calls) == (True, [])


def test_a_training_plan_leads_where_it_is_cheaper(fake, forecast):
    result = forecast(*JOB, "--nodes", 3, "--capacity-blocks", json=True)

    assert bought(result)[0] == (ML, "capacity_block", "us-east-1", 4 * 96 * 15)
    assert (result.rows[0]["availability_zone_id"], result.codes) == ("use1-az1", [])
    assert f"a training plan of 4 x {ML} in us-east-1a" in result.json["summary"]
    assert BLOCKS not in [call.action for call in fake.calls]

    in_a_zone = forecast(*JOB, "--capacity-blocks", "--zone", "use1-az2", json=True)
    assert bought(in_a_zone)[0] == (ML, "capacity_block", "us-east-1", 96 * 16)


def test_a_plan_that_starts_too_late_does_not_fit(fake, forecast):
    fake.block_stocks = [Stock("us-east-1a", ML, 15, free_in=4 * DAY)]

    result = forecast(*JOB, "--capacity-blocks", "--deadline", "5d", json=True)

    assert (bought(result)[0][1], result.rows[0]["block_status"]) == ("on_demand", "none_fits")


@pytest.mark.parametrize("fault", ["AccessDeniedException", "ResourceLimitExceeded", "garbage"])
def test_training_plans_fail_alone(fault, fake, forecast):
    fake.fail(fault, action=PLANS)

    result = forecast(*JOB, "--capacity-blocks", json=True)

    assert (bought(result)[0][1], result.rows[0]["block_status"]) == ("on_demand", "unknown")
    assert result.codes == ["blocks_unknown"]


def test_a_type_that_has_no_training_plans(fake, forecast):
    fake.market.hyperpod["us-east-1", "ml.g5.xlarge"] = 1.4

    result = forecast("best-window", "ml.g5.xlarge", "--capacity-blocks", json=True)

    assert (result.rows[0]["block_status"], result.codes) == ("not_sold", [])
    fake.forget()
    assert (bought(forecast("best-window", "ml.g5.xlarge", json=True)), fake.calls) == (bought(result), [])
