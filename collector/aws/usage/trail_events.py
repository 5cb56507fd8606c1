"""Reads sightings from CloudTrail's events. AWS publishes no schema for what they hold."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from collector.aws.auth.client import Reply
from collector.aws.usage import usage_fields
from storage.domain.evidence import INTERRUPTED, STOPPED
from storage.domain.usage import FLEET_CALL, GONE, INSTANCE_CALL, LAUNCHED, REFUSED, STARTED, Sighting, Site, digest

# A fleet's general failure, which is scarcity unless its other errors name a limit of the account's own.
_UNFULFILLABLE = "UnfulfillableCapacity"
_NO_CAPACITY = {"InsufficientInstanceCapacity", "InsufficientCapacity", _UNFULFILLABLE}
_OWN_LIMITS = {"MaxSpotInstanceCountExceeded", "VcpuLimitExceeded", "InstanceLimitExceeded", "SpotMaxPriceTooLow"}
_TYPE_IN_MESSAGE = re.compile(rf"sufficient ({usage_fields.INSTANCE_TYPE}) capacity")
_ZONE_IN_MESSAGE = re.compile(rf"Availability Zone you requested \(({usage_fields.ZONE})\)")


def read_event(name: str, event: Reply) -> list[Sighting]:
    """The sightings in one of LookupEvents' events. Raises one of UNKNOWN_SHAPE if it can't be understood."""
    record = json.loads(event["CloudTrailEvent"])
    error = _code(record)
    if error and (error not in _NO_CAPACITY or name not in ("RunInstances", "CreateFleet")):
        return []  # such as a dry run, a quota or a denial
    return _READERS[name](record, int(event["EventTime"].timestamp()), digest(event["EventId"]))


def _code(holder: Reply) -> str:
    return str(holder.get("errorCode") or "").rpartition(".")[2]


def _items(holder: Any) -> list[Any]:
    """A list, in any of the forms that CloudTrail makes of XML: nothing, `items`, or an `item` that may be alone."""
    if not holder:
        return []
    items = holder.get("items", holder.get("item")) if isinstance(holder, dict) else holder
    if items is None:
        raise ValueError("not a list")
    return items if isinstance(items, list) else [items]


def _names_spot(error: Reply) -> bool:
    """Where a launch template chose the market, only the message tells."""
    return "spot capacity" in (error.get("errorMessage") or "").lower()


def _refused_site(asked: Reply, error: Reply) -> Site:
    """What the call asked for, with any gaps filled from the error's message."""

    def in_message(pattern: re.Pattern[str]) -> str | None:
        found = pattern.search(error.get("errorMessage") or "")
        return found[1] if found else None

    place = asked | (asked.get("placement") or {})
    return usage_fields.site(
        asked.get("instanceType") or in_message(_TYPE_IN_MESSAGE),
        place.get("availabilityZone") or in_message(_ZONE_IN_MESSAGE),
        place.get("availabilityZoneId"),
    )


def _shortfall(least: int, most: int, launched: int) -> tuple[int, int | None]:
    """`requested` and `available`. A call that would take no fewer than several shows only that there were fewer."""
    if not launched and least > 1:
        return least, None
    return most, launched


def _run_instances(record: Reply, time: int, call: str) -> list[Sighting]:
    asked = record.get("requestParameters") or {}
    asked_for_spot = (asked.get("instanceMarketOptions") or {}).get("marketType") == "spot"
    counts = (_items(asked.get("instancesSet")) or [asked])[0]
    least = usage_fields.count(counts.get("minCount", 1))
    most = max(least, usage_fields.count(counts.get("maxCount", 1)))
    if _code(record):
        if not (asked_for_spot or _names_spot(record)):
            return []
        return [Sighting(call, REFUSED, time, INSTANCE_CALL, _refused_site(asked, record), *_shortfall(least, most, 0))]

    sightings = []
    for item in _items(record["responseElements"]["instancesSet"]):
        if asked_for_spot or item.get("instanceLifecycle") == "spot" or item.get("spotInstanceRequestId"):
            place = item.get("placement") or {}
            site = usage_fields.site(
                item.get("instanceType") or asked["instanceType"],
                place.get("availabilityZone"),
                place.get("availabilityZoneId"),
                item.get("platform"),
            )
            sightings.append(Sighting(usage_fields.instance(item["instanceId"]), LAUNCHED, time, INSTANCE_CALL, site))
    if 0 < len(sightings) < most:
        site = sightings[0].site._replace(product=None)
        sightings.append(Sighting(call, REFUSED, time, INSTANCE_CALL, site, most, len(sightings)))
    return sightings


def _create_fleet(record: Reply, time: int, call: str) -> list[Sighting]:
    asked = (record.get("requestParameters") or {}).get("CreateFleetRequest") or {}
    if _code(record):
        launches, errors = [], [record]
    else:
        answer = record["responseElements"]["CreateFleetResponse"]
        launches, errors = _items(answer.get("fleetInstanceSet")), _items(answer.get("errorSet"))

    sightings = []
    for item in launches:
        if _is_spot(item, asked):
            place = _overrides(item)
            site = usage_fields.site(
                item.get("instanceType") or place["instanceType"],
                place.get("availabilityZone"),
                place.get("availabilityZoneId"),
                item.get("platform"),
            )
            for instance_id in _items(item["instanceIds"]):
                sightings.append(Sighting(usage_fields.instance(instance_id), LAUNCHED, time, FLEET_CALL, site))

    scarcity = _NO_CAPACITY
    if _OWN_LIMITS.intersection(map(_code, errors)):
        scarcity = _NO_CAPACITY - {_UNFULFILLABLE}
    launched = Counter(sighting.site._replace(product=None) for sighting in sightings)
    refusals = {}  # by site, since a fleet has an error for each subnet
    for error in errors:
        if _code(error) in scarcity and _is_spot(error, asked):
            site = _refused_site(_overrides(error), error)
            least, most = _fleet_size(asked, _overrides(error))
            if launched[site] < most:
                refusals[site] = Sighting(
                    call, REFUSED, time, FLEET_CALL, site, *_shortfall(least, most, launched[site])
                )
    return [*sightings, *refusals.values()]


def _overrides(item: Reply) -> Reply:
    return dict((item.get("launchTemplateAndOverrides") or {}).get("overrides") or {})


def _is_spot(item: Reply, asked: Reply) -> bool:
    """Whether one of a fleet's launches or errors is about spot."""
    if item.get("lifecycle"):
        return bool(item["lifecycle"] == "spot")
    return _names_spot(item) or asked["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot"


def _fleet_size(asked: Reply, overrides: Reply) -> tuple[int, int]:
    """The fewest and the most spot instances of one type that the fleet would take."""
    target = asked.get("TargetCapacitySpecification") or {}
    if target.get("TargetCapacityUnitType", "units") != "units":
        return 1, 1  # it counts vCPUs or memory, and wanted at least one instance
    most = int(target.get("SpotTargetCapacity", 0))
    if target.get("DefaultTargetCapacityType") == "spot":
        most = int(target.get("TotalTargetCapacity", most)) - int(target.get("OnDemandTargetCapacity", 0))
    least = int((asked.get("SpotOptions") or {}).get("MinTargetCapacity", 1))
    weight = float(overrides.get("weightedCapacity", 1))

    def instances(units: int) -> int:
        return usage_fields.count(math.ceil(max(units, 1) / weight))

    return instances(least), instances(max(least, most))


def _evictions(record: Reply, time: int, call: str) -> list[Sighting]:
    instance_ids = _items(record["serviceEventDetails"]["instanceIdSet"])
    return [Sighting(usage_fields.instance(one), INTERRUPTED, time, INSTANCE_CALL) for one in instance_ids]


def _state_changes(kind: str, record: Reply, time: int, call: str) -> list[Sighting]:
    """The user's own stops and starts. These don't say which instances are spot."""
    changes = _items((record.get("responseElements") or {}).get("instancesSet"))
    sightings = []
    for change in changes or _items(record["requestParameters"]["instancesSet"]):
        instance = usage_fields.instance(change["instanceId"])
        earlier_state = (change.get("previousState") or {}).get("name")
        if kind == STARTED and earlier_state in ("pending", "running"):
            continue
        # Clearing away an instance that ended long ago doesn't show that it ran until now.
        had_ended = kind == STOPPED and earlier_state in ("stopped", "terminated")
        sightings.append(Sighting(instance, GONE if had_ended else kind, time, INSTANCE_CALL))
    return sightings


# Endings come first, so that a reading that is cut short leaves few launches without theirs.
_READERS: dict[str, Callable[[Reply, int, str], list[Sighting]]] = {
    "BidEvictedEvent": _evictions,
    "TerminateInstances": partial(_state_changes, STOPPED),
    "StopInstances": partial(_state_changes, STOPPED),
    "StartInstances": partial(_state_changes, STARTED),
    "CreateFleet": _create_fleet,
    "RunInstances": _run_instances,
}
EVENT_NAMES = tuple(_READERS)
