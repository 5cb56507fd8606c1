import json

from collector.aws.prices.catalogue import parse_spec
from collector.aws.prices.on_demand import parse_offer, parse_reserved
from storage.domain.instance_types import by_family
from tests.conftest import real_data
from tests.prices import T0


def test_a_fractional_gpu():
    gpu = {"Name": "L4", "Count": 0, "LogicalGpuCount": 1, "GpuPartitionSize": 0.125}

    assert parse_spec({"InstanceType": "g6f.large", "GpuInfo": {"Gpus": [gpu]}})["accelerator_count"] == 0.125


def test_inferentia_is_listed_twice_and_counted_once():
    chips = [{"Name": "Inferentia2", "Count": 12}]
    described = {"NeuronInfo": {"NeuronDevices": chips}, "InferenceAcceleratorInfo": {"Accelerators": chips}}

    assert parse_spec({"InstanceType": "inf2.48xlarge", **described})["accelerator_count"] == 12


def test_real_specs_agree_with_our_table_of_families():
    reply = json.loads(real_data("replies/describe-instance-types.json").read_text())
    specs = {spec["instance_type"]: spec for spec in map(parse_spec, reply["InstanceTypes"])}

    assert {name: spec["accelerator"] for name, spec in specs.items()} == by_family(specs)
    assert specs["p4d.24xlarge"]["network_gbps"] == 400
    assert specs["trn1.32xlarge"]["accelerator_count"] == 16


def test_a_real_offer():
    offer = json.loads(real_data("replies/get-products-m5.large.json").read_text())
    offer["product"]["attributes"]["regionCode"] = "us-east-1"  # the sample is older than this field

    assert list(parse_offer(offer, "linux", T0)) == [
        ("aws", "us-east-1", "m5.large", "linux", 1_612_137_600, T0, 0.096)
    ]


def test_real_reserved_terms_with_the_upfront_fee_spread():
    offer = json.loads(real_data("replies/get-products-m5.large.json").read_text())

    rates = {(years, payment): rate for years, payment, rate in parse_reserved(offer)}

    assert (len(rates), rates[1, "no upfront"]) == (6, 0.06)
    assert 0.036 < rates[3, "all upfront"] < rates[3, "partial upfront"] < rates[3, "no upfront"] < 0.042
