"""Each service's parser on a small reply in that service's own shape. The figures are made up."""

import pytest

from collector.aws.capacity.advisor import parse_bands
from collector.aws.prices.catalogue import parse_spec
from collector.aws.prices.on_demand import parse_offer, parse_reserved
from collector.azure.retail import prices_in_force
from collector.public.layout import read_rows
from tests.prices import T0

JANUARY = 1_704_067_200


def charges(**usd_by_unit):
    return {unit: {"unit": unit, "pricePerUnit": {"USD": usd}} for unit, usd in usd_by_unit.items()}


def reserved(length, kind, payment, **usd_by_unit):
    attributes = {"LeaseContractLength": length, "OfferingClass": kind, "PurchaseOption": payment}
    return {"termAttributes": attributes, "priceDimensions": charges(**usd_by_unit)}


PRODUCT = {
    "product": {
        "attributes": {"regionCode": "eu-west-1", "instanceType": "g5.xlarge", "licenseModel": "No License required"}
    },
    "terms": {
        "OnDemand": {"A.1": {"effectiveDate": "2024-01-01T00:00:00Z", "priceDimensions": charges(Hrs="1.2500000000")}},
        "Reserved": {
            "A.2": reserved("1yr", "standard", "No Upfront", Hrs="0.8000000000"),
            "A.3": reserved("3yr", "standard", "Partial Upfront", Hrs="0.2500000000", Quantity="6570"),
            "A.4": reserved("1yr", "convertible", "No Upfront", Hrs="0.9000000000"),
        },
    },
}


def test_the_pricing_apis_product():
    assert list(parse_offer(PRODUCT, "linux", T0)) == [("aws", "eu-west-1", "g5.xlarge", "linux", JANUARY, T0, 1.25)]
    assert list(parse_reserved(PRODUCT)) == [
        (1, "no upfront", 0.8),
        (3, "partial upfront", pytest.approx(0.5, abs=1e-3)),
    ]


def test_an_instance_types_description():
    gpu = {"Name": "X1", "Manufacturer": "NVIDIA", "Count": 4, "MemoryInfo": {"SizeInMiB": 81_920}}
    description = {
        "InstanceType": "p9.12xlarge",
        "ProcessorInfo": {"SupportedArchitectures": ["arm64"]},
        "VCpuInfo": {"DefaultVCpus": 48},
        "MemoryInfo": {"SizeInMiB": 524_288},
        "NetworkInfo": {"NetworkPerformance": "4x 100 Gigabit", "EfaSupported": True},
        "GpuInfo": {"Gpus": [gpu], "TotalGpuMemoryInMiB": 327_680},
    }

    spec = parse_spec(description)

    expected = {"vcpus": 48, "accelerator_count": 4, "accelerator_memory_mib": 81_920, "network_gbps": 400}
    expected |= {"efa": True, "architecture": "arm", "accelerator_vendor": "nvidia"}
    assert {name: spec[name] for name in expected} == expected


def test_the_spot_advisors_feed():
    labels = {"<5%": 5, "5-10%": 11, ">20%": 100}
    feed = {
        "ranges": [
            {"index": n, "label": label, "dots": n, "max": most} for n, (label, most) in enumerate(labels.items())
        ],
        "spot_advisor": {
            "eu-west-1": {
                "Linux": {"g5.xlarge": {"s": 60, "r": 1}, "m5.large": {"s": 50, "r": 2}},
                "Windows": {"g5.xlarge": {"s": 40, "r": 0}},
            }
        },
    }

    assert parse_bands(feed, T0).select("instance_type", "product", "low_ratio", "high_ratio").rows() == [
        ("g5.xlarge", "linux", 0.05, 0.1),
        ("m5.large", "linux", 0.2, 1),
        ("g5.xlarge", "windows", 0, 0.05),
    ]


def test_azures_retail_prices():
    def item(meter, usd, **changes):
        return {
            "currencyCode": "USD",
            "retailPrice": usd,
            "armRegionName": "westeurope",
            "effectiveStartDate": "2024-01-01T00:00:00Z",
            "meterName": f"NC24ads A100 v4{meter}",
            "skuName": f"Standard_NC24ads_A100_v4{meter}",
            "productName": "Virtual Machines NCads A100 v4 Series Linux",
            "serviceName": "Virtual Machines",
            "unitOfMeasure": "1 Hour",
            "type": "Consumption",
            "isPrimaryMeterRegion": True,
            "armSkuName": "Standard_NC24ads_A100_v4",
        } | changes

    items = [
        item("", 4.5),
        item(" Spot", 1.5),
        item(" Spot", 1.1, effectiveStartDate="2023-12-01T00:00:00Z", effectiveEndDate="2023-12-31T23:59:00Z"),
        item(" Spot", 1.9, effectiveStartDate="2024-04-01T00:00:00Z"),
        item(" Spot", 2.5, productName="Virtual Machines NCads A100 v4 Series Windows"),
        item(" Low Priority", 0.9),
        item("", 25_000, type="Reservation"),
    ]

    prices = prices_in_force(items, "linux", T0)

    assert {key: [tuple(each)[-1] for each in own] for key, own in prices.items()} == {
        ("westeurope", False): [4.5],
        ("westeurope", True): [1.5],
    }


def test_the_public_catalogue():
    content = b"""\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone,Arch
g5.xlarge,A10G,1.0,4.0,16.0,"{'Gpus': [{'Name': 'A10G', 'Count': 1}]}",1.25,0.5,eu-west-1,euw1-az2,x86_64
g5.xlarge,A10G,1.0,4.0,16.0,,1.5,,eu-west-3,,x86_64
p4de.24xlarge,A100-80GB,8.0,96.0,1152.0,,40.0,,us-east-1,use1-az4,x86_64
"""

    rows = read_rows(content).select("instance_type", "availability_zone_id", "usd_per_hour", "on_demand")

    assert rows.rows() == [("g5.xlarge", "euw1-az2", 0.5, 1.25), ("p4de.24xlarge", "use1-az4", None, 40)]
