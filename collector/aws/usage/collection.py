"""Collects the account's own launches, refusals and interruptions, from sources that each fail alone."""

from collections.abc import Iterator, Sequence

import polars as pl

from collector.aws.auth.client import Client, Session
from collector.aws.usage import usage_fields
from collector.aws.usage.capacity_manager import CapacityManager
from collector.aws.usage.instances import read_instances
from collector.aws.usage.spot_requests import read_requests
from collector.aws.usage.trail import Trail
from collector.events import Event, attempted, recently_fetched
from collector.report import Access
from storage.domain import times
from storage.domain.clouds.aws import AWS
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.frames import Attempt
from storage.domain.usage import INSTANCES, RETENTION, SPOT_REQUESTS, STEADY_LISTING, TRAIL, Sighting, Usage, UsageHeld

_SUBNETS = "subnets"
_PAGE_SIZE = 1000
# The most calls to CloudTrail in one region and collection, and the seconds after which no more are begun.
# The first collection is short, so that there are soon some prices to answer from.
QUERY_BUDGET, FIRST_BUDGET, LATER_BUDGET = (10, 6), (40, 25), (540, 270)


class OwnUsage:
    """One collection's reading of the account's usage."""

    def __init__(
        self,
        session: Session,
        regions: Sequence[str],
        held: UsageHeld,
        attempts: pl.DataFrame,
        access: Access,
        now: int,
    ) -> None:
        # It only adds to the prices, so it gets less time than they do.
        timeout = access.timeout / 2
        self._ec2 = {region: session.ec2(region).with_timeout(timeout) for region in regions}
        self._trails = [Trail(session.trail(region).with_timeout(timeout), region, held, now) for region in regions]
        self._meter = CapacityManager(session, regions, held, attempts, timeout, now)
        self._is_query, self._held, self._now = access.is_query, held, now
        self._fresh_subnets = recently_fetched(attempts, AWS, _SUBNETS, now)
        self._skipped: list[int] = []

    def sources(self) -> list[Iterator[Event]]:
        """Each region's listings and events, and Capacity Manager."""
        sources = [self._meter.events((QUERY_BUDGET if self._is_query else FIRST_BUDGET)[1])]

        def add(region: str, part: str, permission: str, batches: Iterator[Usage]) -> None:
            sources.append(attempted(Attempt(AWS, region, part, self._now), permission, batches))

        for region, ec2 in self._ec2.items():
            add(region, SPOT_REQUESTS, "ec2:DescribeSpotInstanceRequests", self._requests(ec2, region))
            add(region, INSTANCES, "ec2:DescribeInstances", self._instances(ec2, region))
            if (region, "") not in self._fresh_subnets:
                add(region, _SUBNETS, "ec2:DescribeSubnets", _subnets(ec2, region))
        for trail in self._trails:
            budget = QUERY_BUDGET if self._is_query else FIRST_BUDGET if trail.is_new else LATER_BUDGET
            add(trail.region, TRAIL, "cloudtrail:LookupEvents", trail.read(*budget))
        return sources

    def notices(self) -> Iterator[Notice]:
        """What was skipped and what is left in all regions, once the sources have ended."""
        if skipped := sum(self._skipped) + sum(trail.skipped for trail in self._trails):
            message = f"Skipped {plural(skipped, 'event')} of an unknown shape in your own usage."
            yield Notice(Code.UNKNOWN_EVENTS, message)
        if behind := [trail for trail in self._trails if trail.is_cut_short]:
            left = times.spell_duration(max(trail.unread for trail in behind))
            message = (
                f"Up to {left} of CloudTrail's events are still to be read in {some_of(one.region for one in behind)}. "
                "Each `forecast collect --own-usage` reads more."
            )
            yield Notice(Code.USAGE_INCOMPLETE, message)

    def _requests(self, ec2: Client, region: str) -> Iterator[Usage]:
        listed_at = times.now()
        items = ec2.items("DescribeSpotInstanceRequests", "SpotInstanceRequests", MaxResults=_PAGE_SIZE)
        yield self._listing(region, SPOT_REQUESTS, listed_at, *read_requests(items, self._held.last_refused, listed_at))

    def _instances(self, ec2: Client, region: str) -> Iterator[Usage]:
        listed_at = times.now()
        reservations = ec2.items("DescribeInstances", "Reservations", MaxResults=_PAGE_SIZE)
        yield self._listing(region, INSTANCES, listed_at, *read_instances(reservations, listed_at))

    def _listing(self, region: str, part: str, listed_at: int, sightings: list[Sighting], skipped: int) -> Usage:
        """A listing is stored whole or not at all, since an instance that it leaves out is taken to be over."""
        self._skipped.append(skipped)
        earlier = [each for each in self._held.covered.get((region, part), ()) if 0 <= listed_at - each[1] < RETENTION]
        return Usage(AWS, region, part, sightings, times.merged([*earlier, (listed_at, listed_at)], STEADY_LISTING))


def _subnets(ec2: Client, region: str) -> Iterator[Usage]:
    """Launchers often name a subnet and no zone."""
    subnets = [
        usage_fields.subnet(item["SubnetId"], item["AvailabilityZone"], item.get("AvailabilityZoneId"))
        for item in ec2.items("DescribeSubnets", "Subnets", MaxResults=_PAGE_SIZE)
    ]
    yield Usage(AWS, region, _SUBNETS, [], [], subnets)
