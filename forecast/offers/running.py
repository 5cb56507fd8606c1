"""Where a job is running, as an offer, whatever the limits on place say."""

import re
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from forecast.offers import spot
from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Place, Purchase
from forecast.offers.scope import Scope
from forecast.offers.selection import current_pools
from forecast.outlook.state import Outlook
from storage.domain.codes import Code
from storage.domain.errors import Hint, NoAnswer, Notice, Remedy, did_you_mean, some_of
from storage.domain.frames import MARKET, ZONE_FIELDS
from storage.domain.limits import Limit, Limits
from storage.domain.times import iso


class Home(NamedTuple):
    """Where a job runs."""

    offer: Offer
    neighbours: list[Offer]  # the region's other pools, in which it can restart


def in_zone(pools: pl.DataFrame, zone: str) -> pl.DataFrame:
    """Each type's pool in a zone. Where a provider prices whole regions, the zone's region counts."""
    names = pl.col(ZONE_FIELDS)
    regions = [zone, re.sub(r"(?<=\d)-[a-z]$", "", zone)]  # as in us-central1-a
    is_named = pl.any_horizontal(names == zone)
    is_whole_region = pl.all_horizontal(names.is_null()) & pl.col("region").is_in(regions)
    # Another account's file can use the same name for another zone, so our own names come first.
    best_first = pools.filter(is_named | is_whole_region).sort(
        "withdrawn", "name_is_foreign", -pl.col("price_checked_at"), maintain_order=True
    )
    return best_first.unique("instance_type", keep="first").sort("instance_type")


def homes(outlook: Outlook, scope: Scope, zone: str, now: int) -> tuple[list[Home], list[Notice]]:
    """The current pool of each of the scope's types in a zone, and a warning for those that have none there.

    Limits on regions and areas say where a job may go, and so don't change where it can restart. Those on zones do.
    """
    everywhere = replace(scope, limits=Limits(local_zones=True, restricted_regions=True))
    pools = current_pools(outlook, everywhere, now).pools
    here = in_zone(pools, zone)
    elsewhere = pools.join(here, "instance_type", "anti")
    if here.is_empty():
        former = in_zone(outlook.pools.filter(product=scope.product), zone).join(elsewhere, "instance_type", "semi")
        raise NoAnswer.from_notices([_no_longer_priced(former, zone) if former.height else _not_in(zone, elsewhere)])

    zones = Limits(tuple(Limit(zones=layer.zones) for layer in scope.limits.layers), scope.limits.local_zones)
    nearby = pools.join(here, MARKET, "semi", maintain_order="left").join(
        here, "pool_id", "anti", maintain_order="left"
    )
    is_allowed = [zones.allows_zone(*row) for row in nearby.select("region", *ZONE_FIELDS, "is_edge").iter_rows()]
    neighbours = spot.offers_of(nearby.filter(pl.Series(is_allowed, dtype=pl.Boolean)), outlook, now)
    found = [
        Home(offer, [other for other in neighbours if other.place[:4] == offer.place[:4]])
        for offer in spot.offers_of(here, outlook, now)
    ]
    return found, [_not_in(zone, elsewhere)] if elsewhere.height else []


def on_demand_in(inquiry: Inquiry, of_type: Offer, region: str) -> Offer:
    """An offer's type on demand in the region where a job runs, whatever the limits say."""
    place = Place(*of_type.place[:3], region)
    prices = inquiry.outlook.on_demand.filter(
        provider=place.provider, instance_type=place.instance_type, product=place.product
    )
    if region not in prices["region"]:
        known = did_you_mean(region, prices["region"])
        raise NoAnswer(
            Code.POOL_UNPRICED,
            f"No on-demand price of {place.instance_type} is stored for {region!r}.{known}",
            hint=None if known else Hint(Remedy.COLLECT),
        )
    price, checked_at = prices.filter(region=region).select("usd_per_hour", "confirmed_at").row(0)
    return Offer(Purchase.ON_DEMAND, place, of_type.spec, price, checked_at)


def _not_in(zone: str, elsewhere: pl.DataFrame) -> Notice:
    zones = {*elsewhere["availability_zone"], *elsewhere["availability_zone_id"]} - {None}
    places = zones or set(elsewhere["region"])
    suggestion = did_you_mean(zone, places) or f" There are prices for {some_of(places)}."
    types = some_of(elsewhere["instance_type"], 3)
    return Notice(Code.UNKNOWN_ZONE, f"No current price of {types} is stored for the zone {zone!r}.{suggestion}")


def _no_longer_priced(former: pl.DataFrame, zone: str) -> Notice:
    name, is_withdrawn, last_record_at = former.select("instance_type", "withdrawn", "last_record_at").row(0)
    if is_withdrawn:
        state, remedy = "was withdrawn", Remedy.ASK_WHERE_TO_START
    else:
        state, remedy = "has not been checked recently enough", Remedy.ALLOW_OLDER_PRICES_OR_ASK_WHERE_TO_START
    message = (
        f"{name} in {zone} {state}, and its last price is from {iso(last_record_at)}. So staying has no known cost."
    )
    return Notice(Code.POOL_UNPRICED, message, Hint(remedy))
