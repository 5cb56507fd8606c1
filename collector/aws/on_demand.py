"""On-demand prices from the Pricing API."""

import json
from collections.abc import Iterator
from datetime import datetime

import polars as pl

from collector.aws.client import Client, Reply
from storage.frames import IS_PRICE, ON_DEMAND
from storage.places import AWS

_OPERATING_SYSTEMS = {
    "linux": "Linux",
    "windows": "Windows",
    "rhel": "RHEL",
    "suse": "SUSE",
    "ubuntu-pro": "Ubuntu Pro",
}
# Each keeps out other rates for the same type: dedicated hosts, SQL Server, reservations and Capacity Blocks.
_PLAIN_RATE = {"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}


def fetch_on_demand(pricing: Client, product: str, now: int, wanted: dict[str, str]) -> pl.DataFrame:
    """`wanted` narrows the listing, by `instanceType` or `regionCode`."""
    terms = _PLAIN_RATE | {"operatingSystem": _OPERATING_SYSTEMS[product]} | wanted
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
    offers = pricing.items("GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=filters)
    rows = [row for offer in offers for row in parse_offer(json.loads(offer), product, now)]
    if not rows and ".metal" in wanted.get("instanceType", "") and "tenancy" not in wanted:
        return fetch_on_demand(pricing, product, now, wanted | {"tenancy": "Dedicated"})
    prices = pl.DataFrame(rows, ON_DEMAND, orient="row").filter(IS_PRICE)
    return prices.sort("since", "usd_per_hour").unique(["region", "instance_type"], keep="last")


def parse_offer(offer: Reply, product: str, now: int) -> Iterator[tuple[str, str, str, str, int, int, float]]:
    attributes = offer["product"]["attributes"]
    region, instance_type = attributes.get("regionCode"), attributes.get("instanceType")
    if not (region and instance_type) or attributes.get("licenseModel") == "Bring your own license":
        return
    for term in offer.get("terms", {}).get("OnDemand", {}).values():
        since = int(datetime.fromisoformat(term["effectiveDate"]).timestamp()) if "effectiveDate" in term else now
        for rate in term["priceDimensions"].values():
            if "USD" in rate["pricePerUnit"]:
                yield AWS, region, instance_type, product, min(since, now), now, float(rate["pricePerUnit"]["USD"])
