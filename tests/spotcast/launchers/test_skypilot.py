"""What SkyPilot knows and takes: its regions, its fast networking and its syntax."""

import pytest
import yaml

from spotcast.launchers.order import SKYPILOT_REGIONS
from spotcast.launchers.skypilot import FAST_AT_GOOGLE
from tests.prices import P4D, flat
from tests.skypilot import in_skypilot

LAUNCH = ("--launch", "skypilot", "--as-of", "latest")
QUESTIONS = [("best-window", "p4d"), ("next", "p4d", "--remaining", "1d")]


def entries(result):
    return yaml.safe_load(result.out)["resources"]["ordered"]


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("price", [8, 10.1])
def test_a_region_that_it_does_not_know_is_left_out(load, forecast, question, price):
    load(flat("sa-east-1a", price, on_demand=20), flat("us-east-1a", 10, on_demand=32))

    result = forecast(*question, *LAUNCH, "--deadline", "25h")

    assert {each["infra"] for each in entries(result)} == {"aws/us-east-1"}
    assert "Left out sa-east-1, which SkyPilot doesn't know" in result.err
    assert "sa-east-1" not in result.out


def test_on_demand_is_found_in_a_region_that_it_knows(load, forecast):
    load(flat("sa-east-1a", 31, on_demand=20), flat("us-east-1a", 31.5, on_demand=32))

    result = forecast("best-window", "p4d", *LAUNCH)

    assert [(each["infra"], each["use_spot"]) for each in entries(result)] == [("aws/us-east-1", False)]
    assert "SkyPilot doesn't know the region sa-east-1" in result.err


def test_with_no_other_region_there_is_no_document(load, forecast):
    load(flat("sa-east-1a", 8, on_demand=20))
    best_window, ask_next = QUESTIONS

    for words, status in (best_window, 2), (ask_next, 3), ((*ask_next, "--running-in", "sa-east-1a"), 2):
        result = forecast(*words, *LAUNCH, status=status)
        assert (result.out, "SkyPilot doesn't know" in result.err) == ("", True)
    assert "sae1-az1" in forecast(*best_window, "--launch", "karpenter", "--as-of", "latest").out


def test_several_nodes_get_the_fast_network_of_a_type_that_has_one(load, forecast):
    load(*(flat("us-east-1a", 10, instance_type=name) for name in (P4D, "g5.xlarge", "g5.8xlarge")))

    def tier(name, nodes):
        return entries(forecast("best-window", name, "--nodes", nodes, *LAUNCH))[0].get("network_tier")

    assert [tier(P4D, 2), tier(P4D, 1), tier("g5.xlarge", 2), tier("g5.8xlarge", 2)] == ["best", None, None, None]


ASK_SKYPILOT = """
import json, sys, sky, yaml
from sky.catalog.data_fetchers.fetch_aws import ALL_REGIONS
from sky.provision.gcp.constants import GPU_DIRECT_TCPX_INSTANCE_TYPES

def parsed(text):
    try:
        task = sky.Task.from_yaml_config(yaml.safe_load(text))
        for each in task.resources:
            each.validate()
    except ValueError:
        return None
    return [
        [task.num_nodes, each.instance_type, each.zone or each.region, each.use_spot, each.network_tier.value]
        for each in task.resources
    ]

print(json.dumps([ALL_REGIONS, GPU_DIRECT_TCPX_INSTANCE_TYPES, *map(parsed, json.load(sys.stdin))]))
"""


@pytest.mark.slow
def test_skypilot_agrees(own_market, forecast):
    words = "--launch", "skypilot", "--nodes", 2, "--top", 2, "--fallback", "at-once"
    task = forecast("best-window", "p4d", *words).out
    spoilt = [task.replace("us-east-2b", "use2-az2"), task.replace("aws/us-west-2\n", "aws/sa-east-1\n")]

    regions, fast_at_google, parsed, *refused = in_skypilot(ASK_SKYPILOT, [task, *spoilt])

    assert (set(regions), set(fast_at_google)) == (SKYPILOT_REGIONS, set(FAST_AT_GOOGLE))
    assert parsed == [
        [2, P4D, "us-east-2b", True, "best"],
        [2, P4D, "us-east-2a", True, "best"],
        [2, P4D, "us-west-2", False, "best"],
    ]
    assert refused == [None, None]
