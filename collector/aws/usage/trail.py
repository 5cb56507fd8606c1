"""Looks up the CloudTrail events of one region that have not been read yet, newest first."""

import time
from collections.abc import Iterator, Sequence

from collector.aws.auth.client import Client, Reply
from collector.aws.usage import usage_fields
from collector.aws.usage.trail_events import LAUNCH_EVENTS, read_event
from storage.domain.clouds.aws import AWS
from storage.domain.times import HOUR, Interval, gaps, merged, to_datetime
from storage.domain.usage import EVENT_NAMES, INSTANCE_CALL, MISSED, RETENTION, Sighting, Usage, UsageHeld, digest

# Events take some minutes to appear, so the newest stretch is never noted as read.
OVERLAP = HOUR
# CloudTrail allows two calls a second in each region.
SECONDS_BETWEEN_CALLS = 0.5
_PAGE_SIZE = 50


class _Pace:
    """Spaces out a client's calls."""

    def __init__(self) -> None:
        self._next_at = 0.0

    def wait(self, **details: object) -> None:
        last_answered_by = time.monotonic()
        time.sleep(max(0, self._next_at - last_answered_by))
        # The last call may have been slow to arrive, so the call after this one also keeps a second from its answer.
        self._next_at = max(time.monotonic(), last_answered_by + SECONDS_BETWEEN_CALLS) + SECONDS_BETWEEN_CALLS


class _Lookup:
    """The events of one name, which is all that one call can ask for."""

    def __init__(self, client: Client, name: str, covered: Sequence[Interval], now: int) -> None:
        self.name = name
        self._settled = (now - RETENTION, now - OVERLAP)
        # Coverage of the future comes from a clock that was wrong.
        self._trusted = [(since, min(until, now - OVERLAP)) for since, until in covered if since < now - OVERLAP]
        self.missing = gaps((now - RETENTION, now), self._trusted)
        self.pages = self._pages(client)

    @property
    def covered(self) -> list[Interval]:
        """What needs no reading again."""
        return merged([*self._trusted, *gaps(self._settled, self.missing)])

    def _pages(self, client: Client) -> Iterator[list[Reply]]:
        """Each page, once `missing` has been cut down by it."""
        while self.missing:
            since, until = self.missing[-1]
            for page in client.pages(
                "LookupEvents",
                "Events",
                LookupAttributes=[{"AttributeKey": "EventName", "AttributeValue": self.name}],
                StartTime=to_datetime(since),
                EndTime=to_datetime(until),
                MaxResults=_PAGE_SIZE,
            ):
                self.missing.pop()
                if page.get("NextToken"):
                    # Both ends of a lookup count, so the next one will have the rest of the oldest second.
                    times = [int(event["EventTime"].timestamp()) for event in page["Events"] if "EventTime" in event]
                    until = max(since + 1, min([until, *times]))
                    self.missing.append((since, until))
                yield page["Events"]


class Trail:
    """One collection's reading of one region."""

    def __init__(self, client: Client, region: str, held: UsageHeld, now: int) -> None:
        self.region = region
        self.skipped = 0  # events of an unknown shape
        self.is_cut_short = False
        self.is_new = not any((region, name) in held.covered for name in EVENT_NAMES)
        self._lookups = [_Lookup(client, name, held.covered.get((region, name), ()), now) for name in EVENT_NAMES]
        client.before_each_try(_Pace().wait)

    @property
    def unread(self) -> int:
        """How many seconds of history are left, for the name that has most."""
        return max(sum(until - since for since, until in lookup.missing) for lookup in self._lookups)

    def read(self, most_calls: int, most_seconds: float) -> Iterator[Usage]:
        """A batch for each page. The names take turns, so that all are read back to about the same time."""
        deadline = time.monotonic() + most_seconds
        calls = 0
        while unfinished := [lookup for lookup in self._lookups if lookup.missing]:
            # However slow the calls, each name gets one.
            if calls >= most_calls or (calls >= len(EVENT_NAMES) and time.monotonic() > deadline):
                self.is_cut_short = True
                return
            lookup = max(unfinished, key=lambda lookup: lookup.missing[-1][1])
            sightings = self._sightings(lookup.name, next(lookup.pages))
            calls += 1
            yield Usage(AWS, self.region, lookup.name, sightings, lookup.covered)

    def _sightings(self, name: str, events: Sequence[Reply]) -> list[Sighting]:
        sightings = []
        for event in events:
            try:
                sightings += read_event(name, event)
            except usage_fields.UNKNOWN_SHAPE:
                self.skipped += 1
                if name in LAUNCH_EVENTS and "EventTime" in event:
                    at = int(event["EventTime"].timestamp())
                    sightings.append(Sighting(digest(event.get("EventId", "")), MISSED, at, INSTANCE_CALL))
        return sightings
