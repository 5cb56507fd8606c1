"""SageMaker HyperPod: an offer for each `ml.` type that was asked for, in each allowed region, at its list price.

Its training plans are asked for like Capacity Blocks, by blocks.py.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Place, Purchase
from forecast.offers.on_demand import list_prices
from storage.domain.hardware import SAGEMAKER_PREFIX, decide_spec
from storage.domain.instance_types import by_family, sagemaker_patterns, select_types


def offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer]:
    """Only a name that begins with `ml.` asks for these, since they can't be launched as EC2's types are."""
    patterns = sagemaker_patterns(inquiry.scope.names)
    if not patterns:
        return
    prices = list_prices(inquiry).filter(pl.col("instance_type").str.starts_with(SAGEMAKER_PREFIX))
    names = select_types(patterns, by_family(prices["instance_type"]))
    if requirement := inquiry.scope.requirement:
        names = requirement.select(names)
    prices = prices.filter(pl.col("instance_type").is_in(names)).sort("instance_type", "region")
    for provider, region, name, product, price, checked_at in prices.iter_rows():
        if inquiry.scope.limits.may_have_zone(region):
            place = Place(provider, name, product, region)
            yield Offer(Purchase.ON_DEMAND, place, decide_spec(name), price, checked_at)
