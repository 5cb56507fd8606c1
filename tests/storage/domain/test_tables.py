"""Our tables of AWS's types and regions, against the copies of AWS's own that moto and botocore ship.

moto is pinned. botocore is not, and names new types every few weeks. So with one that is newer than REVIEWED, a name
that we lack is an expected failure, which lists it. Add those names to the tables, and raise REVIEWED.
"""

import gzip
import json
from importlib.metadata import distribution, version

import botocore.session
import pytest

from collector.aws.prices.catalogue import parse_spec
from storage.domain.clouds import PROVIDERS
from storage.domain.clouds.aws import REGIONS
from storage.domain.clouds.aws_types import AWS_TYPES
from storage.domain.clouds.provider import Spec
from storage.domain.hardware import decide_spec, is_named_like_accelerator_type
from tests.conftest import real_data

REVIEWED = (1, 45, 8)
# Where we differ from AWS on purpose.
TRAINIUM2 = {"accelerator": "Trainium2", "accelerator_memory_mib": 96 * 1024}
CORRECTIONS = {
    "trn2": TRAINIUM2,
    "trn2u": TRAINIUM2 | {"accelerator_count": 16},
    "g7e": {"accelerator": "RTX PRO 6000"},
}


@pytest.fixture(scope="module")
def described():
    path = distribution("moto").locate_file("moto/ec2/resources/instance_types.json.gz")
    return json.loads(gzip.decompress(path.read_bytes()))


def devices_of(description):
    return [
        *description.get("GpuInfo", {}).get("Gpus", []),
        *description.get("InferenceAcceleratorInfo", {}).get("Accelerators", []),
        *description.get("NeuronInfo", {}).get("NeuronDevices", []),
    ]


def as_aws_says(description):
    """Read apart from the product's own parser, which consults the table under test."""
    device, *_ = devices_of(description) or [{}]
    share = device.get("GpuPartitionSize", 1)
    return {
        "vcpus": description["VCpuInfo"]["DefaultVCpus"],
        "memory_mib": description["MemoryInfo"]["SizeInMiB"],
        "accelerator": device.get("Name"),
        "accelerator_count": device.get("Count") or share,
        "accelerator_memory_mib": device.get("MemoryInfo", {}).get("SizeInMiB", 0) / share,
        "efa": description["NetworkInfo"]["EfaSupported"],
        "architecture": "arm" if "arm64" in description["ProcessorInfo"]["SupportedArchitectures"] else "x86",
    }


def assert_none_missing(missing):
    if missing and tuple(map(int, version("botocore").split("."))) > REVIEWED:
        pytest.xfail(f"botocore {version('botocore')} has names that our tables lack: {missing}")
    assert missing == []


def test_the_table_has_every_accelerator_type_as_aws_describes_it(described):
    names = [name for name, description in described.items() if devices_of(description) or name in AWS_TYPES]

    assert len(names) > 70
    for name in names:
        expected = as_aws_says(described[name]) | CORRECTIONS.get(name.partition(".")[0], {})
        ours = decide_spec(name)._asdict()
        assert {field: ours[field] for field in expected} == expected, name
        makers = {
            device.get("Manufacturer", "AWS").replace("Annapurna", "AWS") for device in devices_of(described[name])
        }
        assert {ours["accelerator_vendor"]} == set(map(str.lower, makers or ["aws"])), name


def test_a_type_has_the_same_hardware_with_and_without_an_account(described):
    for name, description in described.items():
        collected = Spec(*list(parse_spec(description).values())[2:])
        assert decide_spec(name, collected) == collected
        assert collected.architecture in ("x86", "arm")
        assert is_named_like_accelerator_type(name) == bool(collected.accelerator), name
        if collected.accelerator:
            assert collected == decide_spec(name), name


def test_the_table_agrees_with_an_older_reply_that_has_retired_types():
    for description in json.loads(real_data("replies/describe-instance-types.json").read_text())["InstanceTypes"]:
        ours, expected = decide_spec(description["InstanceType"])._asdict(), as_aws_says(description)
        if expected["accelerator"] == "A10G":  # AWS has since recounted its 24 GB
            expected["accelerator_memory_mib"] = 22_888
        assert {field: ours[field] for field in expected} == expected


def test_the_table_has_every_accelerator_type_that_botocore_names():
    names = botocore.session.get_session().get_service_model("ec2").shape_for("InstanceType").enum

    assert_none_missing([name for name in names if is_named_like_accelerator_type(name) and name not in AWS_TYPES])


def test_the_table_has_every_region_that_botocore_names():
    partitions = botocore.session.get_session().get_data("partitions")["partitions"]
    # China's prices are not in dollars, and those of the air-gapped partitions are not public.
    public = [one for one in partitions if not one["id"].startswith(("aws-cn", "aws-iso"))]
    names = [name for one in public for name in one["regions"] if not name.endswith("global")]

    assert len(names) > 30
    assert_none_missing([name for name in names if name not in REGIONS])


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)
def test_every_known_type_is_described_in_full(provider):
    for name in provider.known_types.keys() - {"p7-verarubin.88xlarge"}:
        spec = decide_spec(name)
        assert None not in spec._replace(network_gbps=0), name
        assert is_named_like_accelerator_type(name)
