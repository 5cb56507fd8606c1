"""On-demand and Reserved prices from the Pricing API."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial

import polars as pl

from collector.aws.auth.client import Client, Reply, Session
from collector.aws.auth.partitions import title_of
from collector.aws.failover import Failover
from collector.events import Event, recently_fetched
from collector.failures import CallFailed, cause_of
from storage.db.store import Holdings
from storage.domain.clouds.aws import AWS
from storage.domain.frames import IS_PRICE, ON_DEMAND, ON_DEMAND_PRICES, RESERVED, Attempt, Catalogue
from storage.domain.times import HOUR, YEAR

# The Pricing API allows five calls a second.
_THREADS = 3
# A region's whole price list takes about this many calls, where one type's takes one.
_CALLS_PER_REGION = 10
_OPERATING_SYSTEMS = {
    "linux": "Linux",
    "windows": "Windows",
    "rhel": "RHEL",
    "suse": "SUSE",
    "ubuntu-pro": "Ubuntu Pro",
}
# Each keeps out other rates for the same type: dedicated hosts, SQL Server, reservations and Capacity Blocks.
_PLAIN_RATE = {"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}

# The attempt that stands for one listing, and what fetches it.
Listing = tuple[Attempt, Callable[[Client], Catalogue]]


def on_demand_sources(
    session: Session, product: str, types: Sequence[str], regions: Sequence[str], held: Holdings, now: int
) -> list[Iterator[Event]]:
    """Sources that refresh the prices that are over a day old, by type or by region, whichever takes fewer calls."""

    def attempt(region: str, subject: str) -> Attempt:
        return Attempt(AWS, region, ON_DEMAND_PRICES, now, subject=subject)

    if len(types) > _CALLS_PER_REGION * len(regions):
        listings = [(attempt(region, product), {"regionCode": region}) for region in regions]
    else:
        listings = [(attempt("", f"{product} {name}"), {"instanceType": name}) for name in types]
    fresh = recently_fetched(held.attempts, AWS, ON_DEMAND_PRICES, now)
    due: list[Listing] = [
        (attempt, partial(fetch_on_demand, product=product, now=now, wanted=wanted))
        for attempt, wanted in listings
        if (attempt.region, attempt.subject) not in fresh
    ]
    failover = session.failover()
    return [fetch_in_turn(session, failover, due[first::_THREADS]) for first in range(_THREADS)]


def pricing_regions(session: Session) -> list[str]:
    """Where the Pricing API can be asked. Raises CallFailed in a partition that has none."""
    if regions := session.pricing_regions():
        return regions
    raise CallFailed(
        f"{title_of(session.partition)} has no Pricing API. To compare with on-demand, "
        "`forecast import` a price file that has an OnDemandPrice column"
    )


def fetch_in_turn(session: Session, failover: Failover, listings: Sequence[Listing]) -> Iterator[Event]:
    """Fetches each listing from any endpoint of the Pricing API, up to the first that fails."""

    def fetch_from(fetch: Callable[[Client], Catalogue], region: str) -> Catalogue:
        # There are other endpoints to try, so each gets less time.
        return fetch(session.pricing(region).with_timeout(session.timeout / 2))

    for attempt, fetch in listings:
        try:
            yield failover.ask(pricing_regions(session), partial(fetch_from, fetch))
        except Exception as error:
            yield attempt.failed(cause_of(error))
            return  # the rest would fail in the same way
        yield attempt


def fetch_on_demand(pricing: Client, product: str, now: int, wanted: dict[str, str]) -> Catalogue:
    """The prices of one listing. `wanted` narrows it, by `instanceType` or `regionCode`."""
    terms = _PLAIN_RATE | {"operatingSystem": _OPERATING_SYSTEMS[product]} | wanted
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
    on_demand: list[tuple[object, ...]] = []
    reserved: list[tuple[object, ...]] = []
    offers = list(map(json.loads, pricing.items("GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=filters)))
    require_usd(offers)
    for offer in offers:
        rows = list(parse_offer(offer, product, now))
        if rows:
            on_demand += rows
            market = rows[0][:4]
            reserved += [(*market, years, payment, now, now, rate) for years, payment, rate in parse_reserved(offer)]
    # Some bare-metal types are listed only as dedicated.
    if not on_demand and ".metal" in wanted.get("instanceType", "") and "tenancy" not in wanted:
        return fetch_on_demand(pricing, product, now, wanted | {"tenancy": "Dedicated"})
    return Catalogue(
        AWS,
        wanted.get("regionCode", ""),
        on_demand=latest_prices(pl.DataFrame(on_demand, ON_DEMAND, orient="row")),
        reserved_rates=pl.DataFrame(reserved, RESERVED, orient="row").filter(IS_PRICE),
    )


def latest_prices(prices: pl.DataFrame) -> pl.DataFrame:
    """One row of ON_DEMAND for each region and type."""
    return prices.filter(IS_PRICE).sort("since", "usd_per_hour").unique(["region", "instance_type"], keep="last")


def require_usd(offers: Sequence[Reply]) -> None:
    """Raises CallFailed if the items of GetProducts are all in other currencies."""
    terms = [term for offer in offers for term in offer.get("terms", {}).get("OnDemand", {}).values()]
    charges = [charge for term in terms for charge in term["priceDimensions"].values()]
    currencies = {currency for charge in charges for currency in charge["pricePerUnit"]}
    if currencies and "USD" not in currencies:
        raise CallFailed(f"AWS gives them in {min(currencies)}, and spotcast stores USD only")


def parse_offer(offer: Reply, product: str, now: int) -> Iterator[tuple[str, str, str, str, int, int, float]]:
    """The rows of ON_DEMAND in one item of GetProducts."""
    attributes = offer["product"]["attributes"]
    region, instance_type = attributes.get("regionCode"), attributes.get("instanceType")
    if not region or not instance_type or attributes.get("licenseModel") == "Bring your own license":
        return
    for since, price in hourly_rates(offer, now):
        yield AWS, region, instance_type, product, since, now, price


def hourly_rates(offer: Reply, now: int) -> Iterator[tuple[int, float]]:
    """Each on-demand rate in one item of GetProducts, with the time from which it holds."""
    for term in offer.get("terms", {}).get("OnDemand", {}).values():
        since = now
        if "effectiveDate" in term:
            since = min(now, int(datetime.fromisoformat(term["effectiveDate"]).timestamp()))
        for charge in term["priceDimensions"].values():
            if "USD" in charge["pricePerUnit"]:
                yield since, float(charge["pricePerUnit"]["USD"])


def parse_reserved(offer: Reply) -> Iterator[tuple[int, str, float]]:
    """The years, the way of paying and the hourly rate of each Standard term. Convertible ones only cost more."""
    for term in offer.get("terms", {}).get("Reserved", {}).values():
        attributes = term.get("termAttributes", {})
        length = re.match(r"[1-9]", attributes.get("LeaseContractLength", ""))
        if length is None or attributes.get("OfferingClass") != "standard":
            continue
        years = int(length[0])
        # A "Quantity" is the upfront fee, which is spread over the term.
        hours_per_unit = {"Hrs": 1, "Quantity": years * YEAR / HOUR}
        charges = term.get("priceDimensions", {}).values()
        if all(charge.get("unit") in hours_per_unit and "USD" in charge.get("pricePerUnit", {}) for charge in charges):
            rate = sum(float(charge["pricePerUnit"]["USD"]) / hours_per_unit[charge["unit"]] for charge in charges)
            yield years, attributes.get("PurchaseOption", "").lower(), rate
