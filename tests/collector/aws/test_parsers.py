"""AWS's replies in miniature. The values are made up, in the shapes that the real replies have."""

import pytest

from collector.aws.capacity.advisor import parse_bands
from collector.aws.prices.catalogue import parse_spec
from collector.aws.prices.on_demand import parse_offer, parse_reserved
from tests.prices import P4D, T0

FEED = {
    "ranges": [
        {"index": 0, "label": "<5%", "dots": 0, "max": 5},
        {"index": 1, "label": "5-10%", "dots": 1, "max": 11},
        {"index": 4, "label": ">20%", "dots": 4, "max": 100},
    ],
    "spot_advisor": {
        "us-east-1": {
            "Linux": {P4D: {"s": 60, "r": 1}, "g5.xlarge": {"s": 50, "r": 4}, "unrated.large": {"s": 1, "r": 9}},
            "Windows": {"g5.xlarge": {"s": 40, "r": 0}},
        },
        "eu-west-1": {"SUSE": {P4D: {"s": 60, "r": 0}}},
    },
}


def test_bands_follow_their_labels():
    assert parse_bands(FEED, T0).drop("provider").rows() == [
        ("us-east-1", P4D, "linux", T0, T0, 0.05, 0.1),
        ("us-east-1", "g5.xlarge", "linux", T0, T0, 0.2, 1),
        ("us-east-1", "g5.xlarge", "windows", T0, T0, 0, 0.05),
    ]


def test_a_description_of_a_type():
    gpu = {"Name": "A100", "Manufacturer": "NVIDIA", "Count": 8, "MemoryInfo": {"SizeInMiB": 40_960}}
    description = {
        "InstanceType": P4D,
        "VCpuInfo": {"DefaultVCpus": 96, "DefaultCores": 48},
        "MemoryInfo": {"SizeInMiB": 1_179_648},
        "GpuInfo": {"Gpus": [gpu], "TotalGpuMemoryInMiB": 327_680},
        "NetworkInfo": {"NetworkPerformance": "4x 100 Gigabit", "EfaSupported": True},
    }

    expected = ["aws", P4D, 96, 1_179_648, "A100", 8, 40_960, 400, True, "x86", "nvidia"]
    assert list(parse_spec(description).values()) == expected


def test_what_a_description_leaves_out_is_unknown():
    assert list(parse_spec({"InstanceType": "m5.large"}).values()) == ["aws", "m5.large", *[None] * 9]


@pytest.mark.parametrize(("text", "gbps"), [("Up to 12.5 Gigabit", 12.5), ("3200 Gigabit", 3200), ("Moderate", None)])
def test_network_speeds(text, gbps):
    description = {"InstanceType": "m5.large", "NetworkInfo": {"NetworkPerformance": text}}

    assert parse_spec(description)["network_gbps"] == gbps


def charges(currency="USD", **prices):
    return {unit: {"unit": unit, "pricePerUnit": {currency: price}} for unit, price in prices.items()}


def offer(terms, **attributes):
    return {"product": {"attributes": {"regionCode": "us-east-1", "instanceType": P4D} | attributes}, "terms": terms}


def on_demand(date="2021-02-01T00:00:00Z", currency="USD"):
    return {"OnDemand": {"SKU.TERM": {"effectiveDate": date, "priceDimensions": charges(currency, Hrs="2.5000000000")}}}


@pytest.mark.parametrize(("date", "since"), [("2021-02-01T00:00:00Z", 1_612_137_600), ("2999-01-01T00:00:00Z", T0)])
def test_an_on_demand_price_has_its_date_unless_that_is_still_to_come(date, since):
    assert list(parse_offer(offer(on_demand(date)), "linux", T0)) == [
        ("aws", "us-east-1", P4D, "linux", since, T0, 2.5)
    ]


def test_offers_that_are_no_plain_price_in_usd():
    for other in (
        offer(on_demand(currency="CNY")),
        offer(on_demand(), licenseModel="Bring your own license"),
        offer(on_demand(), regionCode=None),
        offer({}),
    ):
        assert list(parse_offer(other, "linux", T0)) == []


def test_standard_reserved_terms_have_their_upfront_fee_spread():
    terms = [
        ("1yr", "standard", "No Upfront", charges(Hrs="2")),
        ("1yr", "standard", "Partial Upfront", charges(Hrs="1", Quantity="4380")),
        ("3yr", "standard", "All Upfront", charges(Hrs="0", Quantity="26280")),
        ("3yr", "convertible", "No Upfront", charges(Hrs="2")),
        ("3yr", "standard", "No Upfront", charges(Months="2")),
        ("3yr", "standard", "No Upfront", charges("CNY", Hrs="2")),
    ]
    reserved = {
        f"SKU.{number}": {
            "termAttributes": {"LeaseContractLength": length, "OfferingClass": kind, "PurchaseOption": payment},
            "priceDimensions": dimensions,
        }
        for number, (length, kind, payment, dimensions) in enumerate(terms)
    }

    rates = list(parse_reserved(offer({"Reserved": reserved})))

    assert rates == [(1, "no upfront", 2), (1, "partial upfront", 1.5), (3, "all upfront", 1)]
