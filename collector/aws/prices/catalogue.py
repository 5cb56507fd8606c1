"""A region's zones and instance specs."""

import re

import polars as pl

from collector.aws.auth.client import Client, Reply
from storage.domain.clouds.aws import AWS
from storage.domain.clouds.provider import ARM, X86, Spec
from storage.domain.frames import SPECS, ZONES
from storage.domain.hardware import decide_spec

# Where a description lists accelerators. Inferentia is under both of the last two, so only the first found counts.
_ACCELERATOR_BLOCKS = (
    ("GpuInfo", "Gpus"),
    ("NeuronInfo", "NeuronDevices"),
    ("InferenceAcceleratorInfo", "Accelerators"),
)
# "Up to 10 Gigabit", "4x 100 Gigabit"
_NETWORK_SPEED = re.compile(r"(?:(?P<cards>\d+)x )?(?P<gbps>\d+(?:\.\d+)?) Gigabit")


def fetch_zones(ec2: Client, region: str) -> pl.DataFrame:
    """The region's ZONES, as this account names them."""
    zones = ec2.items("DescribeAvailabilityZones", "AvailabilityZones", AllAvailabilityZones=True)
    rows = [(AWS, region, zone["ZoneName"], zone["ZoneId"], zone.get("ZoneType")) for zone in zones if "ZoneId" in zone]
    return pl.DataFrame(rows, ZONES, orient="row")


def fetch_specs(ec2: Client) -> pl.DataFrame:
    """The SPECS of every type that the region offers."""
    return pl.DataFrame([parse_spec(item) for item in ec2.items("DescribeInstanceTypes", "InstanceTypes")], SPECS)


def parse_spec(description: Reply) -> Reply:
    """A row of SPECS, from one item of DescribeInstanceTypes."""
    device = _accelerator(description)
    network = description.get("NetworkInfo", {})
    reported = Spec(
        vcpus=description.get("VCpuInfo", {}).get("DefaultVCpus"),
        memory_mib=description.get("MemoryInfo", {}).get("SizeInMiB"),
        accelerator=device.get("Name"),
        accelerator_count=_device_count(device),
        accelerator_memory_mib=_device_memory(device),
        network_gbps=_network_gbps(network.get("NetworkPerformance", "")),
        efa=network.get("EfaSupported"),
        architecture=_architecture(description),
        accelerator_vendor=device.get("Manufacturer"),
    )
    name = description["InstanceType"]
    return {"provider": AWS, "instance_type": name, **decide_spec(name, reported)._asdict()}


def _accelerator(description: Reply) -> Reply:
    for block, key in _ACCELERATOR_BLOCKS:
        devices: list[Reply] = description.get(block, {}).get(key, [])
        if devices:
            return devices[0]
    return {}


def _device_count(device: Reply) -> float | None:
    # A fractional GPU has a Count of 0.
    partition: float = device.get("GpuPartitionSize") or 1
    devices: int | None = device.get("LogicalGpuCount") or device.get("Count")
    if partition < 1:
        return (devices or 1) * partition
    return devices or None


def _device_memory(device: Reply) -> int | None:
    """The memory of a whole device. For a fractional GPU, AWS gives that of the slice."""
    memory_mib: int | None = device.get("MemoryInfo", {}).get("SizeInMiB")
    partition: float = device.get("GpuPartitionSize") or 1
    return round(memory_mib / partition) if memory_mib else None


def _architecture(description: Reply) -> str | None:
    # Such as arm64, x86_64_mac and i386.
    for name in description.get("ProcessorInfo", {}).get("SupportedArchitectures", []):
        for architecture in (X86, ARM):
            if name.startswith(architecture):
                return architecture
    return None


def _network_gbps(performance: str) -> float | None:
    speed = _NETWORK_SPEED.search(performance)
    if speed is None:  # such as "Moderate"
        return None
    return int(speed["cards"] or 1) * float(speed["gbps"])
