"""Runs a script in SkyPilot's own environment, where its parsers judge what we write."""

import json
import os
import subprocess
from pathlib import Path

from tests.conftest import program
from tests.prices import P4D, zone_id

ZONES = ("us-east-1a", "us-east-1b", "us-east-2a", "us-east-2b", "us-west-2a", "eu-west-1a")


def in_skypilot(script, given):
    """The script reads JSON from stdin, and prints JSON last. SkyPilot would download catalogues, so it gets ours."""
    catalogues = Path.home() / ".sky/catalogs/v8/aws"
    catalogues.mkdir(parents=True, exist_ok=True)
    (catalogues / "vms.csv").write_text(
        "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone\n"
        + "".join(f"{P4D},A100,8,96,1152,,32,9,{name[:-1]},{zone_id(name)}\n" for name in ZONES)
    )
    (catalogues / "az_mappings-test.csv").write_text(
        "AvailabilityZoneName,AvailabilityZone\n" + "".join(f"{name},{zone_id(name)}\n" for name in ZONES)
    )
    # The dead proxy keeps it on this machine, should it try to fetch anything.
    quiet = {"SKYPILOT_DISABLE_USAGE_COLLECTION": "1", "HTTPS_PROXY": "http://127.0.0.1:9", "PYTHONPATH": ""}
    command = [program("skypilot-python"), "-I", "-c", script]
    done = subprocess.run(
        command, input=json.dumps(given), env=os.environ | quiet, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
