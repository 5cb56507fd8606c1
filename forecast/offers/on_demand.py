"""On-demand: an offer for each type in each allowed region, at its list price."""

from collections.abc import Iterator, Sequence

import polars as pl

from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Place, Purchase
from forecast.offers.quotas import on_demand_quotas
from forecast.offers.scope import types_among
from forecast.outlook.specs import specs_of
from storage.domain.clouds import max_age_of
from storage.domain.frames import MARKET, ON_DEMAND_LIFETIME
from storage.domain.hardware import SAGEMAKER_PREFIX
from storage.domain.instance_types import EVERY_TYPE
from storage.domain.requirements import specs_by_type

_KIND = ["provider", "instance_type"]


def offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer]:
    """For the types that have a current pool, and for those that are known to have none."""
    if not inquiry.scope.asks_for_pools:
        return
    listed = list_prices(inquiry)
    if any(layer.zones for layer in inquiry.scope.limits.layers):
        # An on-demand price doesn't say which zones have the type, and a spot pool does.
        listed = listed.join(inquiry.pools, MARKET, "semi")
    without_spot = _without_spot(inquiry, listed.join(inquiry.pools, _KIND, "anti"))
    prices = pl.concat([_beside_spot(inquiry, listed), without_spot]).sort("instance_type", "region")
    specs = specs_by_type(inquiry.pools)
    if without_spot.height:
        specs |= specs_by_type(specs_of(without_spot, inquiry.outlook.specs))
    quotas = on_demand_quotas(prices, inquiry.outlook.quotas, inquiry.now)
    for provider, region, name, product, price, checked_at in prices.iter_rows():
        place = Place(provider, name, product, region)
        yield Offer(Purchase.ON_DEMAND, place, specs[name], price, checked_at, quotas.get((provider, region, name)))


def list_prices(inquiry: Inquiry) -> pl.DataFrame:
    """MARKET, `usd_per_hour` and `confirmed_at` of every recent price in a region that the user can use."""
    outlook = inquiry.outlook
    is_recent = pl.col("confirmed_at") >= inquiry.now - ON_DEMAND_LIFETIME
    prices = outlook.on_demand.filter(is_recent, product=inquiry.scope.product)
    # The price list has every region, and an account only some.
    known = {*outlook.regions, *outlook.pools["region"].unique(), *outlook.coverage["region"].unique()}
    usable = pl.col("region").is_in(list(filter(inquiry.allows_region, known)))
    return prices.filter(usable).select(*MARKET, "usd_per_hour", "confirmed_at")


def _beside_spot(inquiry: Inquiry, listed: pl.DataFrame) -> pl.DataFrame:
    """The prices of the types that have a current pool, even in a region with none. A card can supply a pool's."""
    of_pools = inquiry.pools.select(*MARKET, usd_per_hour="on_demand_usd_per_hour", confirmed_at="price_checked_at")
    prices = pl.concat([listed.join(inquiry.pools, _KIND, "semi"), of_pools.drop_nulls()])
    return prices.unique(MARKET, keep="first")


def _without_spot(inquiry: Inquiry, listed: pl.DataFrame) -> pl.DataFrame:
    """The prices of the other types, in the regions that offer them and whose spot prices were looked for lately.

    Where nobody looked, spot may well cost a third as much, so on-demand is no answer.
    """
    outlook, scope = inquiry.outlook, inquiry.scope
    known = listed.filter(~pl.col("instance_type").str.starts_with(SAGEMAKER_PREFIX))
    if not inquiry.takes_any_list_price:
        looked = outlook.coverage.filter(pl.col("until") >= inquiry.now - max_age_of(scope.max_age))
        everywhere = looked.filter(instance_type=EVERY_TYPE)
        known = pl.concat([known.join(looked, MARKET, "semi"), known.join(everywhere, ["region", "product"], "semi")])
        known = known.join(outlook.offerings, [*_KIND, "region"], "semi")
    if known.is_empty():
        return known
    names = types_among(specs_of(known, outlook.specs), scope)
    return known.filter(pl.col("instance_type").is_in(names)).unique(MARKET)
