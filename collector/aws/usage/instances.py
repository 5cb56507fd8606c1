"""Reads sightings of on-demand and Capacity Block instances from the list of instances."""

import re
from collections.abc import Iterable
from datetime import datetime

from collector.aws.auth.client import Reply
from collector.aws.usage import usage_fields
from storage.domain.evidence import RUNNING, STOPPED
from storage.domain.frames import SPOT
from storage.domain.usage import LISTING, STARTED, Sighting

# As in "User initiated (2026-03-01 09:30:00 GMT)". An instance that shut itself down has no time there.
_TIME_IN_REASON = re.compile(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) GMT\)")


def read_instances(reservations: Iterable[Reply], now: int) -> tuple[list[Sighting], int]:
    """The sightings in one region's listing, and how many instances were of an unknown shape."""
    sightings, skipped = [], 0
    for reservation in reservations:
        for item in reservation.get("Instances", ()):
            try:
                sightings += _of_instance(item, now)
            except usage_fields.UNKNOWN_SHAPE:
                skipped += 1
    return sightings, skipped


def _of_instance(item: Reply, now: int) -> list[Sighting]:
    purchase = usage_fields.purchase(item.get("InstanceLifecycle"))
    if purchase == SPOT:
        return []
    place = item.get("Placement", {})
    site = usage_fields.site(
        item["InstanceType"],
        place.get("AvailabilityZone"),
        place.get("AvailabilityZoneId"),
        item.get("PlatformDetails") or item.get("Platform"),
        purchase,
        item.get("SubnetId"),
    )
    started = int(item["LaunchTime"].timestamp())  # which is that of its latest start
    facts = [(STARTED, started)]
    if item["State"]["Name"] in ("pending", "running"):
        facts.append((RUNNING, max(now, started)))
    elif ended := _TIME_IN_REASON.search(item.get("StateTransitionReason", "")):
        facts.append((STOPPED, int(datetime.fromisoformat(f"{ended[1]}Z").timestamp())))
    return [Sighting(usage_fields.instance(item["InstanceId"]), kind, time, LISTING, site) for kind, time in facts]
