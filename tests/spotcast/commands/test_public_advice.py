"""Advice from the public catalogue, which has types with no spot price and regions that an account may lack."""

import pytest
import yaml

from storage.domain import times
from storage.domain.times import HOUR

pytestmark = pytest.mark.end_to_end

# As in January 2024, when it had no `Arch` column.
CATALOGUE = """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone
g5.xlarge,A10G,1,4,16,,1.4,0.2,ap-southeast-3,apse3-az1
g5.xlarge,A10G,1,4,16,,0.9,0.3,me-central-1,mec1-az1
g5.xlarge,A10G,1,4,16,,1.0,0.4,us-east-1,use1-az2
m5.4xlarge,,,16,64,,0.77,0.15,us-east-1,use1-az2
m6gd.4xlarge,,,16,64,,0.72,0.1,us-east-1,use1-az2
p4de.24xlarge,A100-80GB,8,96,1152,,40.97,,us-east-1,use1-az4
p5.48xlarge,H100,8,192,2048,,98.32,69.5,us-east-2,use2-az2
"""
P4DE = "p4de.24xlarge"
BIG = ("--gpus", 8, "--gpu-memory", "80GB")


@pytest.fixture(autouse=True)
def public(catalogue, monkeypatch):
    catalogue.publish(times.now() - HOUR, CATALOGUE)
    monkeypatch.setenv("SPOTCAST_PUBLIC", "true")


def warning(result, code):
    return next(each["message"] for each in result.json["warnings"] if each["code"] == code)


def test_a_type_that_is_sold_only_on_demand_is_not_passed_over(forecast):
    result = forecast("best-window", *BIG, "--duration", "3d", json=True)

    first = result.rows[0]
    assert (first["instance_type"], first["purchase"], first["cost_usd"]) == (P4DE, "on_demand", pytest.approx(2949.84))
    assert "Use on-demand in us-east-1: $2,950." in result.json["summary"]
    task = yaml.safe_load(forecast("best-window", *BIG, "--duration", "3d", "--launch", "skypilot").out)
    assert task["resources"]["ordered"] == [{"infra": "aws/us-east-1", "instance_type": P4DE, "use_spot": False}]
    for words in (["compare", *BIG], ["compare", "p4de", "g5"], ["best-window", "p4de"]):
        assert P4DE in [row["instance_type"] for row in forecast(*words, json=True).rows]
    assert forecast("best-window", *BIG, "--max-price", 50, json=True).rows[0]["instance_type"] == P4DE
    for no_rival in (["p5"], [*BIG, "--region", "us-east-2"], [*BIG, "--vcpus", 100]):
        assert P4DE not in [row["instance_type"] for row in forecast("best-window", *no_rival, json=True).rows]


def test_one_flag_leaves_out_every_region_that_must_be_enabled(forecast):
    result = forecast("best-window", "g5", "--deadline", "5d", json=True)
    flag = warning(result, "opt_in_region").removesuffix(".").split()[-2:]

    assert result.codes[-2:] == ["deadline_read", "public_prices"]  # notes come after warnings
    assert forecast("best-window", "g5", *flag, json=True).rows[0]["region"] == "us-east-1"
    assert "opt_in_region" in forecast("compare", "g5", json=True).codes


def test_no_fallback_is_in_a_region_that_must_be_enabled(forecast):
    def places(*words):
        result = forecast("best-window", "g5", "--launch", "skypilot", "--fallback", "at-once", *words)
        return [each["infra"] for each in yaml.safe_load(result.out)["resources"]["ordered"]], result.err

    tried, said = places()

    assert tried == ["aws/ap-southeast-3", "aws/us-east-1", "aws/us-east-1"]
    assert "Left out me-central-1, which an account must enable" in said
    assert "aws/me-central-1" in places("--region", "ap-southeast-3,me-central-1")[0]


def test_arm_is_known_by_name_where_the_catalogue_does_not_say(forecast):
    need = "best-window", "--vcpus", 16, "--ram", "64GB"

    assert "It has Arm CPUs" in forecast(*need, json=True).json["summary"]
    assert forecast(*need, "--arch", "x86", json=True).rows[0]["instance_type"] == "m5.4xlarge"


def test_cpu_types_are_not_missed_in_a_comparison_of_accelerator_memory(forecast):
    assert "accelerators_unknown" not in forecast("compare", "*", "--memory", "640GB", json=True).codes
    assert "accelerators_unknown" in forecast("compare", "p5", "m5", "--memory", "640GB", json=True).codes


def test_a_plan_says_that_reserved_rates_need_an_account(forecast, tmp_path):
    plan = tmp_path / "job.toml"
    plan.write_text('[[phase]]\ntype = "p5"\nhours = 96\n')

    result = forecast("plan", plan, json=True)

    assert "With an account, `forecast collect` fetches AWS's rates." in warning(result, "reserved_unknown")
