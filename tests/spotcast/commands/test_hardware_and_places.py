"""Types and regions that are new, sliced, restricted or absent, as the commands show them."""

from dataclasses import replace

import polars as pl
import pytest

from forecast.offers import on_demand
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from forecast.offers.selection import allowed_pools
from forecast.outlook.state import describe
from storage.domain.errors import NoAnswer
from storage.domain.frames import QUOTAS, SPECS, ZONES, Catalogue
from storage.domain.limits import Limit, Limits
from storage.domain.times import DAY
from tests.fake_clouds.azure import item
from tests.forecast.snapshots import snapshot_of
from tests.prices import T0, flat, now

LATEST = ("--as-of", "latest")


def of_types(*names, until=T0):
    return [flat("us-east-1a", 5, until, days=2, instance_type=name) for name in names]


def nodes(result):
    return {row["instance_type"]: row["nodes"] for row in result.rows}


def selected(outlook, *patterns, **limit):
    selection = allowed_pools(outlook, Scope(patterns, Limits((Limit(**limit),))))
    return sorted(selection.pools["region"]), {notice.code: notice.message for notice in selection.notices}


def test_new_types_are_sized_from_prices_alone_and_an_unknown_one_is_named(load, forecast):
    load(*of_types("g7e.2xlarge", "p6-b300.48xlarge", "trn2.3xlarge", "g6f.large", "g5g.xlarge", "p9.48xlarge"))

    compared = forecast("compare", "*", "--memory", "500GB", *LATEST, json=True)
    listed = forecast("types", "--offline", json=True)

    assert nodes(compared) == {
        "g7e.2xlarge": 6,
        "p6-b300.48xlarge": 1,
        "trn2.3xlarge": 6,
        "g6f.large": 179,
        "g5g.xlarge": 32,
    }
    assert "Left out p9.48xlarge" in compared.out
    fields = ("vcpus", "memory_gib", "architecture", "accelerator_vendor", "efa")
    specs = {row["instance_type"]: [row[field] for field in fields] for row in listed.rows}
    assert specs["g5g.xlarge"] == [4, 8, "arm", "nvidia", False]
    assert specs["trn2.3xlarge"] == [12, 128, "x86", "aws", True]
    assert specs["p9.48xlarge"] == [None] * 5
    assert listed.codes == ["specs_unknown", "accelerators_unknown"]


def test_specs_that_were_stored_as_aws_gave_them_are_corrected(load, forecast, store):
    reported = [
        ("aws", "g6f.large", 2, 8192, "L4", 0.125, 2861),
        ("aws", "trn2.3xlarge", 12, 131_072, "Trainium2", 1, 524_288),
        ("aws", "trn2u.48xlarge", 192, 2_097_152, None, None, None),
    ]
    load(*of_types(*(row[1] for row in reported)))
    specs = pl.DataFrame([(*row, None, None, None, None) for row in reported], SPECS, orient="row")
    store.add_collected("aws", T0, catalogues=[Catalogue("aws", "us-east-1", specs=specs)])

    assert nodes(forecast("compare", "g6f", "--memory", "20GB", *LATEST, json=True)) == {"g6f.large": 8}
    assert nodes(forecast("compare", "trainium2", "--memory", "500GB", *LATEST, json=True)) == {
        "trn2.3xlarge": 6,
        "trn2u.48xlarge": 1,
    }


def test_asking_for_an_accelerator_names_the_types_that_might_have_it():
    outlook = describe(snapshot_of(*of_types("p5.48xlarge", "p9.48xlarge", "m5.large")), T0)

    assert "of p9.48xlarge are unknown" in selected(outlook, "h100")[1]["accelerators_unknown"]
    assert selected(outlook, "p5")[1] == selected(outlook, "h100", "p9")[1] == {}


def test_an_area_keeps_a_recent_region_and_warns_of_an_unknown_one():
    unknown = flat("me-south-1a", 1).with_columns(Region=pl.lit("me-north-9"))
    outlook = describe(snapshot_of(flat("me-west-1a", 5), flat("us-east-1a", 4), unknown), T0)

    regions, warnings = selected(outlook, areas=("middle-east",))

    assert (regions, "Left out me-north-9" in warnings["unknown_area"]) == (["me-west-1"], True)
    assert selected(outlook) == (["me-north-9", "me-west-1", "us-east-1"], {})
    assert selected(outlook, areas=("us",), regions=("us-*",)) == (["us-east-1"], {})


def test_azures_government_and_carrier_sites_count_only_when_named(azure, forecast):
    size, since = "Standard_ND96asr_v4", now() - DAY
    prices = {"usgovarizona": 1, "attdetroit1": 2, "sgxsingapore1": 3, "eastus": 8, "marsnorth": 9}
    azure.page_size = 100
    azure.items = [item(size, region, price, since) for region, price in prices.items()]
    forecast("collect", size, "--provider", "azure")

    def ask(*limits):
        return forecast("best-window", size, "--offline", *limits, json=True)

    anywhere = ask()
    assert [row["region"] for row in anywhere.rows] == ["eastus", "marsnorth"]
    assert {"restricted_region", "new_region"} <= set(anywhere.codes)
    assert [row["region"] for row in ask("--region", "attdetroit1").rows] == ["attdetroit1"]
    assert ask("--running-in", "usgovarizona").rows[0]["region"] == "usgovarizona"
    assert forecast("types", size, "--offline", json=True).rows[0]["regions"] == ["eastus", "marsnorth"]
    assert "Left out marsnorth," in forecast("collect", size, "--provider", "azure", "--area", "us").err


def test_govcloud_counts_if_it_is_named_or_is_the_accounts_own():
    gov = flat("us-gov-west-1a", 1, on_demand=2)
    both = describe(snapshot_of(gov, flat("us-east-1a", 5, on_demand=9)), T0)

    assert selected(both, regions=("us*",))[0] == ["us-east-1"]
    assert [offer.usd_per_hour for offer in on_demand.offers(Inquiry(both, Scope(), T0), [])] == [9]
    assert selected(both, regions=("us-gov-*",))[0] == selected(both, zones=("usgw1-az1",))[0] == ["us-gov-west-1"]
    assert "us-gov-west-1" in selected(replace(both, regions=["us-gov-west-1"]))[0]
    assert selected(describe(snapshot_of(gov), T0)) == (["us-gov-west-1"], {})


@pytest.mark.parametrize(("series", "quota"), [(["p2", "p3", "p4", "p5"], None), (["p"], 0), (["p5", "p6-b200"], 0)])
def test_a_new_types_quota_is_given_or_said_to_be_unknown(series, quota, load, forecast, store):
    load(*of_types("p6-b200.48xlarge", until=now()))
    quotas = pl.DataFrame([("aws", "us-east-1", name, now(), now(), 0) for name in series], QUOTAS, orient="row")
    store.add_collected("aws", now(), catalogues=[Catalogue("aws", "us-east-1", quotas=quotas)])

    result = forecast("best-window", "p6-b200", "--offline", json=True)

    assert result.rows[0]["quota_vcpus"] == quota
    assert [code for code in result.codes if "quota" in code] == ["quota_unknown" if quota is None else "over_quota"]


def test_a_zone_that_exists_and_lacks_the_type(load, forecast, store):
    load(flat("us-east-1a", 5, days=2))
    zones = [("aws", "us-east-1", f"us-east-1{letter}", f"use1-az{n}", None) for letter, n in ("a1", "d4")]
    catalogue = Catalogue("aws", "us-east-1", zones=pl.DataFrame(zones, ZONES, orient="row"))
    store.add_collected("aws", T0, catalogues=[catalogue])

    said = forecast("prices", "p4d", "--zone", "us-east-1d", *LATEST, status=3).err
    outlook = describe(store.snapshot(DAY), T0)

    assert ("us-east-1d has no p4d" in said, "No zone" in said) == (True, False)
    assert "use1-az4 has no p4d" in selected(outlook, zones=("use1-az1", "use1-az4"))[1]["type_not_in_zone"]
    with pytest.raises(NoAnswer) as raised:
        selected(outlook, zones=("us-east-1z",))
    assert "No zone 'us-east-1z' is known" in raised.value.notices[0].message
