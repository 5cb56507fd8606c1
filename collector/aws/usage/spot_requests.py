"""Reads sightings from the account's spot requests. AWS makes one for every spot instance, however it is launched."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from collector.aws.auth.client import Reply
from collector.aws.usage import usage_fields
from storage.domain.evidence import GONE, INTERRUPTED, RUNNING, STOPPED
from storage.domain.frames import SPOT
from storage.domain.times import HOUR
from storage.domain.usage import LAUNCHED, LISTING, PROVOKED, REFUSED, STARTED, Sighting, Site, digest

_RUNNING_CODES = re.compile(r"fulfilled|request-canceled-and-instance-running|marked-for-.+")
# Its owner may end the instance before AWS does, and then only this status shows that it was interrupted.
_WARNED_CODES = {"marked-for-termination", "marked-for-stop", "marked-for-hibernation"}
_ENDED_CODES = re.compile(r"(?:spot-)?instance-(?:terminated|stopped|hibernated)-(.+)")
# By the last words of the code. Any other reason is no interruption.
_ENDINGS = {
    "no-capacity": INTERRUPTED,
    "capacity-oversubscribed": INTERRUPTED,
    "by-price": PROVOKED,
    "by-experiment": PROVOKED,
}
_NO_CAPACITY_CODES = {"capacity-not-available", "capacity-oversubscribed"}
# Requests for one pool that were made within this many seconds are taken to come from one call.
_ONE_CALL = 3


class _Request(NamedTuple):
    subject: str
    instance: str | None
    site: Site
    created: int
    updated: int
    code: str
    is_open: bool
    is_persistent: bool


def read_requests(items: Iterable[Reply], last_refused: Mapping[str, int], now: int) -> tuple[list[Sighting], int]:
    """The sightings in one region's listing, and how many requests were of an unknown shape."""
    requests = []
    skipped = 0
    for item in items:
        try:
            requests.append(_parse(item))
        except usage_fields.UNKNOWN_SHAPE:
            skipped += 1

    sightings = []
    for request in _dated_by_call(requests):
        if request.code in _NO_CAPACITY_CODES:
            sightings += _refusals(request, now)
        if request.instance:
            sightings += _of_instance(request, request.instance, last_refused.get(request.subject), now)
    return sightings, skipped


def _parse(item: Reply) -> _Request:
    launch = item["LaunchSpecification"]
    placement = launch.get("Placement", {})
    zone = item.get("LaunchedAvailabilityZone") or placement.get("AvailabilityZone")
    zone_id = item.get("LaunchedAvailabilityZoneId") or placement.get("AvailabilityZoneId")
    if zone and "," in zone:  # any of several would do
        zone = None
    return _Request(
        subject=digest(item["SpotInstanceRequestId"]),
        instance=usage_fields.instance(item["InstanceId"]) if item.get("InstanceId") else None,
        site=usage_fields.site(
            launch["InstanceType"], zone, zone_id, item.get("ProductDescription"), SPOT, launch.get("SubnetId")
        ),
        created=max(_seconds(item["CreateTime"]), _seconds(item.get("ValidFrom") or item["CreateTime"])),
        updated=_seconds(item["Status"].get("UpdateTime", item["CreateTime"])),
        code=item["Status"]["Code"],
        is_open=item.get("State") == "open",
        is_persistent=item.get("Type") == "persistent",
    )


def _seconds(moment: datetime) -> int:
    return int(moment.timestamp())


def _dated_by_call(requests: Iterable[_Request]) -> list[_Request]:
    """Gives the requests of one call the same time, which is how their number of nodes is known."""
    last_call: dict[Site, int] = {}
    dated = []
    for request in sorted(requests, key=lambda request: request.created):
        if request.created > last_call.get(request.site, 0) + _ONE_CALL:
            last_call[request.site] = request.created
        dated.append(request._replace(created=last_call[request.site]))
    return dated


def _refusals(request: _Request, now: int) -> list[Sighting]:
    """A request that still waits is refused anew each hour, however often it is read."""
    first = request.updated if request.is_persistent else request.created
    times = {first}
    if request.is_open:
        times.add(first + max(0, now - first) // HOUR * HOUR)
    site = request.site._replace(product=None)
    return [Sighting(request.subject, REFUSED, time, LISTING, site, 1, 0) for time in sorted(times)]


def _of_instance(request: _Request, instance: str, last_refused: int | None, now: int) -> list[Sighting]:
    facts = [(LAUNCHED, last_refused or request.created)]
    if request.code == "fulfilled" and (request.is_persistent or last_refused):
        facts.append((STARTED, request.updated))

    if request.code in _WARNED_CODES:
        facts.append((INTERRUPTED, request.updated))
    elif _RUNNING_CODES.fullmatch(request.code):
        facts.append((RUNNING, max(now, request.updated)))
    elif ended := _ENDED_CODES.fullmatch(request.code):
        facts.append((_ENDINGS.get(ended[1], STOPPED), request.updated))
    else:
        facts.append((GONE, request.updated))
    return [Sighting(instance, kind, time, LISTING, request.site) for kind, time in facts]
