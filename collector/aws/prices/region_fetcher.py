"""Fetches one region's zones, specs and spot prices."""

from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from collector.aws.auth.client import Client
from collector.aws.prices.catalogue import fetch_specs, fetch_zones
from collector.aws.prices.spot import SpotPrices
from collector.events import Advance, Event, recently_fetched
from collector.failures import cause_of, is_unreachable
from collector.listings import plan_listings
from collector.report import CollectRequest
from storage.db.store import Holdings
from storage.domain.clouds.aws import AWS
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.frames import INSTANCE_SPECS, SPOT_PRICES, Attempt, Catalogue, PriceBatch
from storage.domain.instance_types import EVERY_TYPE, by_family, types_to_list

_ZONES = "zones"


class RegionFetcher:
    """One region's part of a collection, which runs on a thread of its own."""

    def __init__(
        self, ec2: Client, region: str, request: CollectRequest, held: Holdings, type_names: Sequence[str], now: int
    ) -> None:
        """`type_names` are tried if the region's own types can't be listed."""
        self._ec2 = ec2
        # Zones and specs only add columns, so they get less time than prices.
        self._catalogue_ec2 = ec2.with_timeout(ec2.timeout / 2)
        self._region = region
        self._request = request
        self._held = held
        self._type_names = type_names
        self._now = now
        self._is_here = (pl.col("provider") == AWS) & (pl.col("region") == region)
        # The stored ones serve until newer ones are fetched.
        self._zones = held.zones.filter(self._is_here)
        self._specs = held.specs.join(held.offerings.filter(self._is_here), ["provider", "instance_type"], "semi")

    def events(self) -> Iterator[Event]:
        """The catalogue, then the prices, and last how it went. Nothing that the region sends makes this raise."""
        attempt = Attempt(AWS, self._region, SPOT_PRICES, self._now)
        has_answered = False
        try:
            for event in chain(self.catalogue(), self._prices()):
                if isinstance(event, Catalogue | PriceBatch):
                    has_answered = True
                yield event
        except Exception as error:
            yield attempt.failed(cause_of(error))
            return
        # Having had nothing to ask is no sign that an earlier failure is over.
        earlier_failures = self._held.attempts.filter(self._is_here, part=SPOT_PRICES).drop_nulls("error")
        if has_answered or earlier_failures.is_empty():
            yield attempt

    def catalogue(self) -> Iterator[Event]:
        """The zones and specs, if they are over a day old."""
        for part, fetch in ((_ZONES, self._fetch_zones), (INSTANCE_SPECS, self._fetch_specs)):
            if (self._region, "") in recently_fetched(self._held.attempts, AWS, part, self._now):
                continue
            attempt = Attempt(AWS, self._region, part, self._now)
            try:
                yield fetch()
            except Exception as error:
                yield attempt.failed(cause_of(error))
                if is_unreachable(error):
                    return
            else:
                yield attempt

    def _fetch_zones(self) -> Catalogue:
        self._zones = fetch_zones(self._catalogue_ec2, self._region)
        return Catalogue(AWS, self._region, zones=self._zones)

    def _fetch_specs(self) -> Catalogue:
        self._specs = fetch_specs(self._catalogue_ec2)
        return Catalogue(AWS, self._region, specs=self._specs)

    def _instance_types(self) -> list[str]:
        patterns, requirement = self._request.patterns, self._request.requirement
        if EVERY_TYPE in patterns and not requirement:
            return [EVERY_TYPE]
        if self._specs.is_empty():
            offered = by_family(self._type_names)
        else:
            offered = dict(self._specs.select("instance_type", "accelerator").iter_rows())
        stored = self._held.pools.filter(self._is_here)["instance_type"]
        if not requirement:
            return types_to_list(patterns, offered, stored)
        specs = pl.concat([self._specs, self._held.specs])
        return requirement.select(types_to_list(patterns or [EVERY_TYPE], offered, stored), specs)

    def _prices(self) -> Iterator[Event]:
        product = self._request.product
        covered = self._held.coverage.filter(self._is_here, source=AWS, product=product)
        listings = plan_listings(covered, self._instance_types(), self._now - self._request.since, self._now)
        zone_ids = dict(self._zones.select("name", "zone_id").iter_rows())
        prices = SpotPrices(self._ec2, self._region, product, zone_ids, self._now)
        for listing in listings:
            yield prices.fetch(listing)
            yield Advance(self._region, 1 / len(listings))
        if prices.unusable_records:
            message = f"{self._region}: left out {prices.unusable_records:,} records with no usable price."
            yield Notice(Code.UNUSABLE_RECORDS, message)
