"""`best-window --launch`, judged by each launcher's own validator where there is one."""

import json

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters

from tests.prices import P4D, T0, busy_market, falling, flat, pool

FLEET = ("fleet", "--launch-template", "training")
AT_ONCE = ("--fallback", "at-once")


def launch(forecast, *words, types=("p4d",), **options):
    return forecast("best-window", *types, "--launch", *words, **options)


def tried(result):
    resources = yaml.safe_load(result.out)["resources"]["ordered"]
    return [(each["infra"], "spot" if each["use_spot"] else "on-demand") for each in resources]


def fleet_request(result):
    request = json.loads(result.out)
    shape = botocore.session.get_session().get_service_model("ec2").operation_model("CreateFleet").input_shape
    validate_parameters(request, shape)
    # The validator lets any word through where a list of words is given.
    assert request["Type"] in shape.members["Type"].enum
    for key in ("SpotOptions", "OnDemandOptions"):
        if key in request:
            assert request[key]["AllocationStrategy"] in shape.members[key].members["AllocationStrategy"].enum
    return request


def overrides(request):
    return request["LaunchTemplateConfigs"][0]["Overrides"]


def test_skypilot_gets_our_own_zone_names_in_order_and_then_on_demand(own_market, forecast):
    result = launch(forecast, "skypilot", "--nodes", 4, *AT_ONCE)

    assert yaml.safe_load(result.out)["num_nodes"] == 4
    assert tried(result) == [
        ("aws/us-east-2/us-east-2b", "spot"),
        ("aws/us-west-2/us-west-2a", "spot"),
        ("aws/us-east-2/us-east-2a", "spot"),
        ("aws/eu-west-1/eu-west-1a", "spot"),
        ("aws/us-west-2", "on-demand"),  # us-east-2c costs more than this
    ]
    assert "Advice: Launch spot in us-east-2, then us-west-2" in result.err


def test_another_accounts_zone_names_are_in_no_document(market, forecast):
    results = [launch(forecast, *words) for words in (["skypilot"], FLEET, ["karpenter"])]

    assert [zone for result in results for zone in ("us-east-2a", "us-east-2b") if zone in result.out] == []
    assert [infra for infra, _ in tried(results[0])][:3] == ["aws/us-east-2", "aws/us-west-2", "aws/eu-west-1"]
    assert "zone names differ between accounts" in results[0].err


def test_an_imported_name_without_an_id_leaves_the_zone_open(load, forecast):
    load(flat("us-east-1a", 10).drop("AvailabilityZoneId"))

    result = launch(forecast, *FLEET, "--as-of", "latest", "--zone", "us-east-1a")

    assert overrides(fleet_request(result)) == [{"InstanceType": P4D, "Priority": 0}]
    assert "whatever --zone says" in result.err


def test_much_data_keeps_skypilot_in_one_region(market, forecast):
    result = launch(forecast, "skypilot", "--data", "5TB", "--data-region", "us-west-2", *AT_ONCE)

    assert tried(result) == [("aws/us-west-2", "spot"), ("aws/us-west-2", "on-demand")]


@pytest.mark.parametrize(
    ("limit", "regions"),
    [
        (("--max-price", 9.5), ["us-east-2", "us-west-2"]),
        (("--budget", 150), ["us-west-2"]),  # in us-east-2, SkyPilot could take a zone that breaks it
    ],
)
def test_no_fallback_breaks_the_jobs_limits(market, forecast, limit, regions):
    result = launch(forecast, "skypilot", *limit, "--region", "us-*", *AT_ONCE, "--availability", "20%")

    assert tried(result) == [(f"aws/{region}", "spot") for region in regions]
    reason = "its $30.00 an hour is over --max-price" if "--max-price" in limit else "it would break --budget"
    assert f"no fallback to on-demand, since {reason}" in result.err


def test_a_limit_does_not_hide_the_dear_zones_that_a_launcher_may_take(market, forecast):
    def quote(*limit):
        result = launch(forecast, "skypilot", *limit, "--region", "us-east-2", "--availability", "20%", json=True)
        return result.rows[0]["all_in_cost_usd"]

    assert quote("--max-price", 9.5) == quote("--budget", 1000) == quote()


def test_a_fleet_is_for_the_advised_region_and_all_nodes_or_none(market, forecast):
    result = launch(forecast, *FLEET, "--nodes", 4, "--max-price", 32.5)
    request = fleet_request(result)

    assert overrides(request) == [
        {"InstanceType": P4D, "AvailabilityZoneId": "use2-az2", "MaxPrice": "32.5", "Priority": 0},
        {"InstanceType": P4D, "AvailabilityZoneId": "use2-az1", "MaxPrice": "32.5", "Priority": 1},
    ]
    assert request["TargetCapacitySpecification"] == {"TotalTargetCapacity": 4, "DefaultTargetCapacityType": "spot"}
    assert (request["SpotOptions"]["MinTargetCapacity"], request["SpotOptions"]["SingleAvailabilityZone"]) == (4, True)
    assert "--region us-east-2" in result.err
    assert "sending it again after each loss" in result.err
    assert "a fleet asks for one or the other" in launch(forecast, *FLEET, *AT_ONCE).err


def test_advice_for_on_demand_launches_on_demand(load, forecast):
    load(flat("us-east-1a", 31, on_demand=32), flat("us-west-2a", 32, on_demand=30))
    words = ("--as-of", "latest")

    fleet = launch(forecast, "fleet", "--launch-template", "lt-0123456789abcdef0", *words)

    assert fleet_request(fleet)["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "on-demand"
    assert ("--region us-west-2" in fleet.err, "LaunchTemplateId" in fleet.out) == (True, True)
    assert tried(launch(forecast, "skypilot", *words)) == [("aws/us-west-2", "on-demand")]


def test_fallbacks_across_types_run_the_same_image(load, forecast):
    prices = {"g5.xlarge": 0.4, "g5g.xlarge": 0.5, "g4ad.xlarge": 0.6, "g4dn.xlarge": 0.7}
    load(*(flat("us-east-1a", price, instance_type=name) for name, price in prices.items()))

    result = launch(forecast, "skypilot", "--gpus", 1, "--as-of", "latest", types=())

    names = [each["instance_type"] for each in yaml.safe_load(result.out)["resources"]["ordered"]]
    assert names == ["g5.xlarge", "g4dn.xlarge"]
    assert "another machine image or number of nodes: g4ad.xlarge, g5g.xlarge" in result.err


def test_it_warns_when_the_advice_is_to_wait(load, forecast):
    load(*busy_market(), falling("us-east-1a", 10))

    result = launch(forecast, "skypilot", "--as-of", "latest", "--wait-cost", 0)

    assert "Warning: The advice is to wait until" in result.err


def test_simulated_prices_are_marked_in_every_document(forecast):
    skypilot, fleet, karpenter = (launch(forecast, *words, "--demo") for words in (["skypilot"], FLEET, ["karpenter"]))

    assert skypilot.out.startswith("# SIMULATED")
    assert karpenter.out.startswith("# SIMULATED")
    assert (fleet_request(fleet)["DryRun"], "spotcast:simulated" in fleet.out) == (True, True)
    assert "These prices are simulated" in fleet.err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["fleet"], "A fleet needs --launch-template"),
        (["skypilot", "--launch-template", "mine"], "only for a fleet"),
        (["fleet", "--launch-template", "a b; c"], "is not a launch template's name"),
    ],
)
def test_wrong_calls(forecast, words, complaint):
    assert complaint in launch(forecast, *words, status=2).err


def test_nothing_is_printed_where_there_is_no_answer(market, forecast):
    assert launch(forecast, "skypilot", "--max-price", 1, status=3).out == ""


def test_a_name_from_a_file_cannot_become_a_launchers_syntax(load, forecast):
    load(pool("us-east-1a", {T0: 1}, instance_type="p4d.x/*\nrun: rm"))

    result = launch(forecast, "skypilot", "--as-of", "latest", types=["*"], status=2)

    assert (result.out, "No launcher would know the name" in result.err) == ("", True)


def tried_types(result):
    return [(each["instance_type"], each["use_spot"]) for each in yaml.safe_load(result.out)["resources"]["ordered"]]


def test_no_spot_fallback_costs_more_than_the_on_demand_one(load, forecast):
    load(flat("us-east-2a", 3.3, on_demand=32.8), flat("us-east-2a", 69.5, instance_type="p5.48xlarge", on_demand=98))
    need = {"types": ("--gpus", 8, "--as-of", "latest")}

    assert tried_types(launch(forecast, "skypilot", *AT_ONCE, **need)) == [(P4D, True), (P4D, False)]
    assert [each["InstanceType"] for each in overrides(fleet_request(launch(forecast, *FLEET, **need)))] == [P4D]


def test_on_demand_is_of_the_listed_type_that_costs_least(load, forecast):
    prices = {"g5.4xlarge": (0.25, 1.62), "g5.xlarge": (0.27, 1.01), "g5.8xlarge": (1.2, 2.45)}
    load(*(flat("us-east-1a", spot, instance_type=name, on_demand=full) for name, (spot, full) in prices.items()))

    result = launch(forecast, "skypilot", "--gpu-memory", "24GB", "--as-of", "latest", *AT_ONCE, types=())

    assert tried_types(result) == [("g5.4xlarge", True), ("g5.xlarge", True), ("g5.xlarge", False)]


def test_zones_that_skypilot_cannot_tell_apart_leave_room_for_other_regions(market, forecast):
    result = launch(forecast, "skypilot", "--top", 3)

    assert [infra for infra, how in tried(result) if how == "spot"] == [
        "aws/us-east-2",
        "aws/us-west-2",
        "aws/eu-west-1",
    ]
