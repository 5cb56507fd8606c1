"""Collects the account's own launches, refusals and interruptions, from two sources that each fail alone."""

from collections.abc import Iterator, Sequence

from collector.aws.auth.client import Client, Session
from collector.aws.usage.spot_requests import read_requests
from collector.aws.usage.trail import Trail
from collector.events import Event
from collector.failures import cause_of
from collector.report import Access
from storage.domain import times
from storage.domain.clouds.aws import AWS
from storage.domain.errors import Notice, plural, some_of
from storage.domain.frames import Attempt
from storage.domain.usage import SPOT_REQUESTS, Usage, UsageHeld

_EVENTS = "CloudTrail events"
_LIST_REQUESTS = "DescribeSpotInstanceRequests"
_REQUESTS_PER_PAGE = 1000
# The most calls to CloudTrail in one region and collection, and the seconds after which no more are begun.
COLLECTION_BUDGET = (40, 25)
QUERY_BUDGET = (10, 6)


class OwnUsage:
    """One collection's reading of the account's usage."""

    def __init__(self, session: Session, regions: Sequence[str], held: UsageHeld, access: Access, now: int) -> None:
        # It only adds to the prices, so it gets less time than they do.
        timeout = access.timeout / 2
        self._ec2 = {region: session.ec2(region).with_timeout(timeout) for region in regions}
        self._trails = [Trail(session.trail(region).with_timeout(timeout), region, held, now) for region in regions]
        self._budget = QUERY_BUDGET if access.is_query else COLLECTION_BUDGET
        self._held = held
        self._now = now
        self._skipped_requests = dict.fromkeys(regions, 0)

    def sources(self) -> list[Iterator[Event]]:
        """Two for each region."""
        sources = []
        for region, ec2 in self._ec2.items():
            attempt = Attempt(AWS, region, SPOT_REQUESTS, self._now)
            sources.append(_attempted(attempt, f"ec2:{_LIST_REQUESTS}", self._requests(ec2, region)))
        for trail in self._trails:
            attempt = Attempt(AWS, trail.region, _EVENTS, self._now)
            sources.append(_attempted(attempt, "cloudtrail:LookupEvents", trail.read(*self._budget)))
        return sources

    def notices(self) -> Iterator[Notice]:
        """What was skipped and what is left in all regions, once the sources have ended."""
        if skipped := sum(self._skipped_requests.values()) + sum(trail.skipped for trail in self._trails):
            message = f"Skipped {plural(skipped, 'event')} of an unknown shape in your own usage."
            yield Notice("unknown_events", message)
        if behind := [trail for trail in self._trails if trail.is_cut_short]:
            left = times.spell_duration(max(trail.unread for trail in behind))
            message = (
                f"Up to {left} of CloudTrail's events are still to be read in {some_of(one.region for one in behind)}. "
                "Each `forecast collect --own-usage` reads more."
            )
            yield Notice("usage_incomplete", message)

    def _requests(self, ec2: Client, region: str) -> Iterator[Usage]:
        """The whole listing or nothing, since an instance that it leaves out is taken to be over."""
        listed_at = times.now()
        items = list(ec2.items(_LIST_REQUESTS, "SpotInstanceRequests", MaxResults=_REQUESTS_PER_PAGE))
        sightings, self._skipped_requests[region] = read_requests(items, self._held.last_refused, listed_at)
        yield Usage(AWS, region, SPOT_REQUESTS, sightings, [(listed_at, listed_at)])


def _attempted(attempt: Attempt, permission: str, batches: Iterator[Usage]) -> Iterator[Event]:
    """The batches, and then how reading them went."""
    try:
        yield from batches
    except Exception as error:
        cause = cause_of(error)
        yield attempt.failed(cause if permission in cause else f"{permission} failed: {cause}")
    else:
        yield attempt
