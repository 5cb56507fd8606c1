"""Organisations' policies, other partitions, and regions that refuse a call which another would take."""

import pytest
from botocore.exceptions import ClientError

from collector.aws.auth.client import Session
from collector.aws.error_messages import explain
from collector.aws.regions import choose_regions
from storage.domain import times
from storage.domain.limits import Limits
from storage.domain.times import MINUTE
from tests.fake_aws.identity import ACCOUNT
from tests.fake_aws.server import HISTORY, SCORES, SCP
from tests.prices import P4D, flat, now

pytestmark = pytest.mark.end_to_end


def market(*regions, on_demand=32):
    return [flat(f"{region}a", 10, now(), days=3, on_demand=on_demand) for region in regions]


def asked(fake, action):
    return list(dict.fromkeys(call.region for call in fake.calls if call.action == action))


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        (SCP, ["service control policy", "--region"]),
        (f"{SCP}: arn:aws:organizations::{ACCOUNT}:policy/o-1/service_control_policy/p-ab12", ["p-ab12", "--region"]),
        ("because no service control policy allows the action", ["service control policy", "administrator"]),
        ("with an explicit deny in an identity-based policy", ["denied in the identity-based policy", "--region"]),
        ("with an explicit deny in a permissions boundary", ["denied in the permissions boundary"]),
        ("because no permissions boundary allows the action", ["Allow ec2:Act in the permissions boundary"]),
        ("because no VPC endpoint policy allows the action", ["Allow ec2:Act in the VPC endpoint policy"]),
        ("because no identity-based policy allows the action", ["Allow ec2:Act in the IAM policy"]),
    ],
)
def test_a_denial_names_the_policy_that_is_in_the_way(reason, words):
    message = f"User: arn:aws:iam::{ACCOUNT}:user/jo is not authorized to perform: ec2:Act {reason}"
    error = ClientError({"Error": {"Code": "UnauthorizedOperation", "Message": message}}, "Act")

    cause = str(explain(error, "ec2:Act", 30))

    assert [word for word in words if word not in cause] == []
    assert ("in the IAM policy" in cause) == ("IAM policy" in words[0])
    assert ACCOUNT not in cause


def test_a_closed_region_is_explained_and_then_left_out_of_queries(aws, forecast):
    fake = aws(*market("us-east-1", "eu-central-1"))
    fake.allowed_regions = ["eu-central-1"]

    warning = forecast("collect", "--since", "5d", status=4).err
    assert "us-east-1: ec2:DescribeSpotPriceHistory is denied by a service control policy" in warning
    assert "--region" in warning
    assert "service control policy" in forecast("status").text

    fake.calls.clear()
    assert forecast("prices", "p4d", "--since", "2d", json=True).codes == []
    assert "service control policy" in forecast("prices", "p4d", "--region", "us-east-1", status=3).err
    assert fake.calls == []


def test_regions_are_listed_by_the_one_region_that_is_open(aws):
    aws(*market("sa-east-1", "us-east-1")).allowed_regions = ["sa-east-1"]

    assert choose_regions(Session(30, Limits(), None), Limits(), ()).enabled == ["sa-east-1", "us-east-1"]


@pytest.mark.parametrize(
    ("home", "endpoints"), [pytest.param("eu-central-1", 1, marks=pytest.mark.slow), ("eu-west-1", 3)]
)
def test_on_demand_prices_come_from_an_endpoint_that_is_open(home, endpoints, aws, forecast, monkeypatch):
    fake = aws(*market("eu-central-1", on_demand=10.10))
    fake.allowed_regions = ["eu-central-1", "eu-west-1"]
    monkeypatch.setenv("AWS_REGION", home)

    (row,) = forecast("best-window", "p4d", json=True).rows

    assert row["advice"] == "on_demand"
    assert len(asked(fake, "GetProducts")) == endpoints


@pytest.mark.parametrize(
    "fault",
    [
        "UnsupportedOperation",
        pytest.param(SCP, marks=pytest.mark.slow),
        pytest.param("InternalError", marks=pytest.mark.slow),
    ],
)
def test_scores_come_from_another_region(fault, aws, forecast, store):
    fake = aws(*market("eu-west-1", "us-east-1"))
    fake.market.scores = {("eu-west-1", "euw1-az1", P4D): 1, ("us-east-1", "use1-az1", P4D): 9}
    fake.fail(fault, "eu-west-1", SCORES)

    assert forecast("collect", "--since", "5d", "--scores", "p4d", json=True).codes == []
    rows = forecast("prices", "p4d", "--min-score", "5", json=True).rows
    assert [row["region"] for row in rows] == ["us-east-1"]


def test_aws_region_comes_before_the_default_one(aws, monkeypatch):
    aws(*market("us-east-1"))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    assert Session(30, Limits(), None).home_region == "eu-west-1"
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    assert Session(30, Limits(), None).home_region == "eu-west-2"


@pytest.mark.parametrize(
    ("variable", "words"), [("us-gov-west-1", []), pytest.param("", ["--region", "us-gov-*"], marks=pytest.mark.slow)]
)
def test_govcloud_works_and_has_no_pricing(variable, words, aws, forecast, monkeypatch):
    fake = aws(*market("us-gov-west-1"))
    monkeypatch.setenv("AWS_REGION", variable)

    result = forecast("collect", "--since", "5d", *words, json=True)

    assert [(row["region"], row["error"]) for row in result.rows] == [("us-gov-west-1", None)]
    assert "GovCloud has no Pricing API" in result.err
    assert {call.region[:6] for call in fake.calls if call.region} == {"us-gov"}


def test_govcloud_without_the_list_of_regions(aws, monkeypatch):
    aws(*market("us-gov-west-1")).fail("UnauthorizedOperation", action="DescribeRegions")
    monkeypatch.setenv("AWS_REGION", "us-gov-west-1")

    assert choose_regions(Session(30, Limits(), None), Limits(), ()).regions == ["us-gov-east-1", "us-gov-west-1"]


@pytest.mark.parametrize(("currency", "prices"), [("USD", [32]), pytest.param("EUR", [], marks=pytest.mark.slow)])
def test_the_sovereign_cloud_has_its_own_pricing(currency, prices, aws, forecast, store, monkeypatch):
    fake = aws(*market("eusc-de-east-1"))
    fake.market.currency = currency
    monkeypatch.setenv("AWS_REGION", "eusc-de-east-1")

    result = forecast("collect", "--since", "5d")

    assert asked(fake, "GetProducts") == ["eusc-de-east-1"]
    assert store.snapshot(0).on_demand["usd_per_hour"].to_list() == prices
    assert ("in EUR" in result.err) == (currency == "EUR")


def test_keys_of_another_partition_get_the_remedy(aws, forecast):
    aws(*market("us-gov-west-1"))

    assert "set AWS_REGION" in forecast("collect", status=1).err


def test_a_region_of_another_partition_is_not_called_disabled(aws, forecast, monkeypatch):
    aws(*market("us-east-1"))
    monkeypatch.setenv("AWS_REGION", "us-east-1")

    assert "is in GovCloud" in forecast("collect", "--region", "us-gov-west-1", status=1).err


@pytest.mark.parametrize("action", [HISTORY, pytest.param(None, marks=pytest.mark.slow)])
def test_throttling_with_nothing_stored_pauses_queries(action, aws, forecast, monkeypatch):
    fake = aws(*market("us-east-1"))
    fake.fail("RequestLimitExceeded", action=action)
    words = ["prices", "p4d", "--region", "us-east-1"] if action is None else ["prices", "p4d"]
    forecast(*words, status=3)
    fake.calls.clear()
    fake.faults.clear()

    message = forecast(*words, status=3).err
    assert fake.calls == []
    assert "throttling" in message
    assert "Queries try again in" in message

    monkeypatch.setattr(times, "now", lambda: now() + 2 * MINUTE)
    assert forecast(*words, json=True).rows


@pytest.mark.slow
def test_one_regions_pause_does_not_hold_up_a_new_type(aws, forecast):
    fake = aws(*market("us-east-1", "eu-west-1"), flat("eu-west-1a", 50, now(), days=3, instance_type="p5.48xlarge"))
    fake.fail("RequestLimitExceeded", "us-east-1", HISTORY)
    forecast("collect", "p4d", "--since", "5d", status=4)

    assert [row["region"] for row in forecast("prices", "p5", json=True).rows] == ["eu-west-1"]
