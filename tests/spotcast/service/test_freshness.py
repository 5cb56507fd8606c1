"""When a query collects first."""

import pytest

from storage.domain import times
from storage.domain.clouds.aws import ALWAYS_ENABLED
from storage.domain.times import HOUR, MINUTE
from tests.fake_aws.server import HISTORY
from tests.prices import flat, now

pytestmark = pytest.mark.end_to_end


@pytest.fixture
def fake(aws):
    return aws(
        flat("us-east-1a", 10, now(), 80, on_demand=32),
        flat("us-west-2a", 9, now(), 80, on_demand=32),
        flat("us-west-2a", 50, now(), instance_type="p5.48xlarge", on_demand=98),
        flat("us-west-2a", 7, now(), instance_type="p5.4xlarge", on_demand=12),
    )


@pytest.fixture
def few_default_regions():
    """Changed in place, because several modules hold this list."""
    usual = ALWAYS_ENABLED.copy()
    ALWAYS_ENABLED[:] = ["eu-west-1", "us-east-1", "us-west-2"]
    yield
    ALWAYS_ENABLED[:] = usual


def test_collects_what_it_needs_and_no_more(fake, forecast):
    assert forecast("best-window", "p4d", "--region", "us-east-1", json=True).rows[0]["accelerator_count"] == 8
    assert {(call.region, *call.listed("InstanceType")) for call in fake.listings()} == {("us-east-1", "p4d.24xlarge")}

    assert forecast("best-window", "p4d", json=True).rows[0]["region"] == "us-west-2"
    assert forecast("best-window", "h100", json=True).rows[0]["cost_usd"] == 400

    fake.calls.clear()
    forecast("best-window", "p4d", "p5")
    assert fake.calls == []


def test_collects_again_after_an_hour(fake, forecast, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(times, "now", lambda: now() - 2 * HOUR)
        forecast("collect")

    assert "under a minute old" in forecast("best-window", "p4d").text


@pytest.mark.parametrize("options", [["--offline"], ["--as-of", "latest"]])
def test_offline_and_as_of_do_not_collect(options, fake, forecast):
    forecast("best-window", "p4d", *options, status=3)

    assert fake.calls == []


def test_a_failed_region_is_named_beside_the_answer_and_not_waited_for_again(fake, forecast):
    fake.fail("UnauthorizedOperation", "us-west-2")
    assert "us-west-2: permission denied" in forecast("best-window", "p4d").err

    fake.calls.clear()
    assert "failed in us-west-2" in forecast("best-window", "p4d").err
    assert fake.calls == []


def test_says_where_a_type_is_offered(fake, forecast):
    assert "It is offered in us-west-2" in forecast("best-window", "p5", "--region", "us-east-1", status=3).err


@pytest.mark.parametrize("denied", [[], ["DescribeRegions", "DescribeInstanceTypes"]])
@pytest.mark.slow
def test_a_narrow_query_does_not_narrow_later_ones(denied, fake, forecast, few_default_regions):
    for action in denied:
        fake.fail("UnauthorizedOperation", action=action)
    forecast("best-window", "p4d", "--region", "us-east-1")
    forecast("best-window", "p5.48xlarge")

    assert "regions_missing" in forecast("best-window", "p4d", "--offline", json=True).codes
    assert forecast("best-window", "p4d", json=True).rows[0]["region"] == "us-west-2"
    assert len(forecast("best-window", "p5", json=True).rows) == 2
    fake.calls.clear()
    forecast("best-window", "p4d", "p5")
    assert fake.calls == []


@pytest.mark.parametrize(("region", "action", "after"), [("us-west-2", HISTORY, 1), (None, "GetProducts", 0)])
@pytest.mark.slow
def test_what_failed_is_tried_again_after_a_minute(region, action, after, fake, forecast, monkeypatch):
    fake.fail("InternalError", region, action, after=after)
    with monkeypatch.context() as patch:
        patch.setattr(times, "now", lambda: now() - 2 * MINUTE)
        forecast("best-window", "p4d")
    fake.faults.clear()

    result = forecast("best-window", "p4d", json=True)

    assert (result.codes, result.rows[0]["on_demand_cost_usd"]) == ([], 256)


@pytest.mark.slow
def test_a_query_finishes_a_collection_that_was_killed(fake, forecast, spawn):
    fake.fail("hang", "us-west-2", HISTORY, after=2)
    child = spawn("collect", "p4d")
    assert fake.stuck.wait(60)
    child.kill()
    child.wait()
    fake.faults.clear()

    result = forecast("prices", "p4d", "--since", "29d", json=True)

    assert (result.codes, result.rows[0]["on_demand_usd_per_hour"]) == ([], 32)


def test_a_disabled_region_named_once_is_forgotten(fake, forecast):
    assert "af-south-1" in forecast("best-window", "p4d", "--region", "af-south-1", "--region", "us-east-1").err
    assert forecast("best-window", "p4d").err == ""


def test_a_denial_is_not_mistaken_for_a_missing_account(fake, forecast):
    fake.fail("UnauthorizedOperation", action=HISTORY)

    reason = forecast("best-window", "p4d", json=True, status=3).json["warnings"][-1]["message"]

    assert "ec2:DescribeSpotPriceHistory" in reason
    assert "--demo" not in reason
