"""Spot price history, from DescribeSpotPriceHistory."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from collector.aws import price_pages
from collector.aws.auth.client import Client, Reply
from collector.failures import CallFailed
from collector.listings import Listing
from collector.report import RETENTION
from storage.domain import times
from storage.domain.clouds.aws import AWS
from storage.domain.frames import IS_PRICE, RECORDS, PriceBatch
from storage.domain.instance_types import EVERY_TYPE
from storage.domain.products import EC2_NAMES, VPC_SUFFIX, product_name

_PAGE_SIZE = 1000
_UNKNOWN_TYPE_CODES = ("InvalidParameterValue", "InvalidInstanceType")
_BAD_TOKEN_CODES = ("InvalidPaginationToken", "InvalidNextToken")


@dataclass
class SpotPrices:
    """Fetches listings of one region's history for one product, and counts the records that it can't use."""

    ec2: Client
    region: str
    product: str
    zone_ids: Mapping[str, str]  # by this account's names, for replies that lack ids
    now: int
    unusable_records: int = 0

    def fetch(self, listing: Listing) -> PriceBatch:
        """Every record of a listing. AWS adds each pool's last record before the listing's start."""
        records = self._records(self._pages(listing))
        return PriceBatch(AWS, self.region, self.product, listing.instance_types, listing.since, listing.until, records)

    def _pages(self, listing: Listing, may_restart: bool = True) -> list[Reply]:
        names = listing.instance_types
        try:
            return list(self.ec2.pages("DescribeSpotPriceHistory", price_pages.KEY, **self._parameters(listing)))
        except CallFailed as failure:
            if failure.code in _BAD_TOKEN_CODES and may_restart:
                return self._pages(listing, may_restart=False)
            if not _blames_a_type(failure, names):
                raise
        # One name that this region doesn't know can fail a whole request. Halving the list finds it.
        if len(names) == 1:
            return []
        middle = len(names) // 2
        first_half = self._pages(listing._replace(instance_types=names[:middle]))
        return first_half + self._pages(listing._replace(instance_types=names[middle:]))

    def _parameters(self, listing: Listing) -> Reply:
        description = EC2_NAMES[self.product]
        parameters: Reply = {
            "StartTime": times.to_datetime(max(listing.since, times.now() - RETENTION + 1)),
            "ProductDescriptions": [description, description + VPC_SUFFIX],
            "MaxResults": _PAGE_SIZE,
        }
        # AWS refuses an end in its future, which our present is if our clock is ahead.
        if listing.until < self.now:
            parameters["EndTime"] = times.to_datetime(listing.until)
        if listing.instance_types != (EVERY_TYPE,):
            parameters["InstanceTypes"] = list(listing.instance_types)
        return parameters

    def _records(self, pages: list[Reply]) -> pl.DataFrame:
        raw = price_pages.to_frame(pages)
        ours = [name for name in raw["ProductDescription"].drop_nulls().unique() if product_name(name) == self.product]
        listed_id = pl.col("AvailabilityZone").replace_strict(self.zone_ids, default=None, return_dtype=pl.String)
        records = raw.filter(pl.col("ProductDescription").is_in(ours)).select(
            provider=pl.lit(AWS),
            instance_type="InstanceType",
            product=pl.lit(self.product),
            region=pl.lit(self.region),
            availability_zone="AvailabilityZone",
            availability_zone_id=pl.coalesce("AvailabilityZoneId", listed_id),
            time="Timestamp",
            usd_per_hour=pl.col("SpotPrice").cast(pl.Float64, strict=False),
        )
        usable = records.filter(IS_PRICE).drop_nulls(["instance_type", "time"])
        self.unusable_records += records.height - usable.height
        return usable.cast(RECORDS)


def _blames_a_type(failure: CallFailed, names: tuple[str, ...]) -> bool:
    """Whether AWS refused the request because of one of the types that it names."""
    if failure.code not in _UNKNOWN_TYPE_CODES or names == (EVERY_TYPE,):
        return False
    message = str(failure)
    return "type" in message.lower() or any(name in message for name in names)
