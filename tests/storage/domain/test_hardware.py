import pytest

from collector.aws.prices.catalogue import parse_spec
from collector.gcp import replies
from storage.domain.clouds.provider import Spec
from storage.domain.hardware import decide_spec, normalise_accelerator
from storage.domain.instance_types import by_family, select_types

GIB = 1024


def from_aws(name, memory=None, **gpu):
    gpus = [gpu | {"MemoryInfo": {"SizeInMiB": memory}}] if gpu else []
    spec = parse_spec({"InstanceType": name, "GpuInfo": {"Gpus": gpus}})
    return spec["accelerator"], spec["accelerator_count"], spec["accelerator_memory_mib"], spec["accelerator_vendor"]


def test_a_slices_memory_is_not_the_devices():
    eighth = {"Count": 0, "LogicalGpuCount": 1, "GpuPartitionSize": 0.125}

    assert from_aws("g6f.large", 2861, Name="L4", **eighth) == ("L4", 0.125, 22_888, "nvidia")
    assert from_aws("g9f.large", 4096, Name="X9", Manufacturer="AMD", **eighth) == ("X9", 0.125, 32 * GIB, "amd")
    # An older botocore drops the fields that describe the slice.
    assert from_aws("g6f.large", 2861, Name="L4", Count=0) == ("L4", 0.125, 22_888, "nvidia")


@pytest.mark.parametrize("name", ["trn2.3xlarge", "trn2.6xlarge", "trn2x.3xlarge"])
def test_a_chip_has_no_more_memory_than_is_made(name):
    assert from_aws(name, 524_288, Name="Trainium2", Count=1) == ("Trainium2", 1, 96 * GIB, "aws")


def test_the_table_fills_gaps_and_the_cloud_is_otherwise_believed():
    assert from_aws("trn2u.48xlarge") == ("Trainium2", 16, 96 * GIB, "aws")
    assert from_aws("p5.48xlarge", 0, Name="H100", Count=0) == ("H100", 8, 80 * GIB, "nvidia")
    assert from_aws("p5x.48xlarge", 94 * GIB, Name="H100", Count=4) == ("H100", 4, 94 * GIB, "nvidia")
    assert from_aws("trn9.xlarge", GIB, Name="Trainium9", Count=1, Manufacturer="Annapurna")[::3] == (
        "Trainium9",
        "aws",
    )
    assert decide_spec("p5.48xlarge", Spec(vcpus=96, efa=False))[::6] == (96, False)


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("g5g.99xlarge", Spec(None, None, "T4g", None, 16 * GIB, None, None, "arm", "nvidia")),
        ("p6e-gb300.36xlarge", Spec(accelerator="GB300", accelerator_vendor="nvidia")),
        ("Standard_ND96isrf_H100_v5", Spec(accelerator="H100", accelerator_vendor="nvidia")),
        ("Standard_NC8ds_xl_RTXPRO6000BSE_v6", Spec(accelerator="RTX PRO 6000", accelerator_vendor="nvidia")),
        ("p9.48xlarge", Spec()),
        ("m5.large", Spec()),
    ],
)
def test_a_new_type_has_what_its_name_tells_and_no_more(name, spec):
    assert decide_spec(name) == spec


def test_types_that_are_newer_than_the_tables_are_taken_by_default():
    new = ["Standard_ND144isr_v9", "a7-highgpu-8g", "p9.48xlarge"]

    assert select_types([], by_family([*new, "Standard_D2s_v5", "g1-small", "a1.large"])) == new


def test_google_counts_a_slice_as_one():
    devices = [{"guestAcceleratorType": "nvidia-rtx-pro-6000", "guestAcceleratorCount": 1}]

    spec = replies.spec({"name": "g4-standard-12", "accelerators": devices})

    assert (spec["accelerator"], spec["accelerator_count"], spec["architecture"]) == ("RTX PRO 6000", 0.25, "x86")
    assert replies.spec({"name": "c4a-standard-4", "architecture": "ARM64"})["architecture"] == "arm"


@pytest.mark.parametrize(
    "spelling", ["RTX PRO Server 6000", "nvidia-rtx-pro-6000", "RTX PRO 6000 Blackwell Server Edition", "RTXPRO6000"]
)
def test_one_accelerator_has_one_name(spelling):
    types = ["Standard_NC144ds_xl_RTXPRO6000BSE_v6", "g4-standard-48", "g7e.2xlarge"]

    assert normalise_accelerator(spelling) == ("RTX PRO 6000", None)
    assert select_types([spelling.lower()], by_family([*types, "g7.2xlarge"])) == types
