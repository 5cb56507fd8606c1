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
from storage.domain.evidence import GONE, INTERRUPTED, REPLACED, STOPPED
from storage.domain.frames import SPOT
from storage.domain.usage import FLEET_CALL, INSTANCE_CALL, LAUNCHED, REFUSED, STARTED, Sighting, Site, digest

LAUNCH_EVENTS = ("RunInstances", "CreateFleet")
# Callers that end an instance when AWS warns of its interruption, as well as when it is idle.
_AUTOSCALERS = re.compile(r"karpenter|autoscaling|eks(-nodegroup)?\.amazonaws|node-termination-handler", re.IGNORECASE)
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
    if error and (error not in _NO_CAPACITY or name not in LAUNCH_EVENTS):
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
    site = usage_fields.site(
        asked.get("instanceType") or in_message(_TYPE_IN_MESSAGE),
        place.get("availabilityZone") or in_message(_ZONE_IN_MESSAGE),
        place.get("availabilityZoneId"),
        subnet=_subnet(asked),
    )
    return _place_of(site)


def _subnet(asked: Reply) -> Any:
    interfaces = _items(asked.get("networkInterfaceSet")) or [{}]
    return asked.get("subnetId") or interfaces[0].get("subnetId")


def _place_of(site: Site) -> Site:
    """A site's type and zone, or its subnet if the zone is unknown."""
    return Site(site.instance_type, site.zone, site.zone_id, subnet=None if site.has_zone else site.subnet)


def _shortfall(least: int, most: int, launched: int) -> tuple[int, int | None]:
    """`requested` and `available`. A call that would take no fewer than several shows only that there were fewer."""
    if not launched and least > 1:
        return least, None
    return most, launched


def _run_instances(record: Reply, time: int, call: str) -> list[Sighting]:
    asked = record.get("requestParameters") or {}
    market = (asked.get("instanceMarketOptions") or {}).get("marketType")
    counts = (_items(asked.get("instancesSet")) or [asked])[0]
    least = usage_fields.count(counts.get("minCount", 1))
    most = max(least, usage_fields.count(counts.get("maxCount", 1)))
    if _code(record):
        if not (market == "spot" or _names_spot(record)):
            return []
        return [Sighting(call, REFUSED, time, INSTANCE_CALL, _refused_site(asked, record), *_shortfall(least, most, 0))]

    sightings = []
    for item in _items(record["responseElements"]["instancesSet"]):
        place = item.get("placement") or {}
        site = usage_fields.site(
            item.get("instanceType") or asked["instanceType"],
            place.get("availabilityZone"),
            place.get("availabilityZoneId"),
            item.get("platform"),
            SPOT if item.get("spotInstanceRequestId") else usage_fields.purchase(item.get("instanceLifecycle", market)),
            item.get("subnetId") or _subnet(asked),
        )
        sightings.append(Sighting(usage_fields.instance(item["instanceId"]), LAUNCHED, time, INSTANCE_CALL, site))
    if 0 < len(sightings) < most and sightings[0].site.purchase == SPOT:
        sightings.append(
            Sighting(call, REFUSED, time, INSTANCE_CALL, _place_of(sightings[0].site), most, len(sightings))
        )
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
        place = _overrides(item)
        site = usage_fields.site(
            item.get("instanceType") or place["instanceType"],
            place.get("availabilityZone"),
            place.get("availabilityZoneId"),
            item.get("platform"),
            _purchase(item, asked),
            place.get("subnetId"),
        )
        for instance_id in _items(item["instanceIds"]):
            sightings.append(Sighting(usage_fields.instance(instance_id), LAUNCHED, time, FLEET_CALL, site))

    scarcity = _NO_CAPACITY
    if _OWN_LIMITS.intersection(map(_code, errors)):
        scarcity = _NO_CAPACITY - {_UNFULFILLABLE}
    launched = Counter(_place_of(sighting.site) for sighting in sightings if sighting.site.purchase == SPOT)
    refusals = {}  # by site, since a fleet has an error for each subnet
    for error in errors:
        if _code(error) in scarcity and _purchase(error, asked) == SPOT:
            site = _refused_site(_overrides(error), error)
            least, most = _fleet_size(asked, _overrides(error))
            if launched[site] < most:
                refusals[site] = Sighting(
                    call, REFUSED, time, FLEET_CALL, site, *_shortfall(least, most, launched[site])
                )
    return [*sightings, *refusals.values()]


def _overrides(item: Reply) -> Reply:
    return dict((item.get("launchTemplateAndOverrides") or {}).get("overrides") or {})


def _purchase(item: Reply, asked: Reply) -> str:
    """The way of buying that one of a fleet's launches or errors is about."""
    if item.get("lifecycle") == "spot" or (_names_spot(item) and not item.get("lifecycle")):
        return SPOT
    if not item.get("lifecycle"):
        return usage_fields.purchase(asked["TargetCapacitySpecification"]["DefaultTargetCapacityType"])
    # A fleet in a Capacity Block may call its instances on-demand.
    usual = (asked.get("TargetCapacitySpecification") or {}).get("DefaultTargetCapacityType")
    return usage_fields.purchase(usual if usual == "capacity-block" else item["lifecycle"])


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
    caller = record.get("userIdentity") or {}
    is_autoscaler = _AUTOSCALERS.search(f"{record.get('userAgent')} {caller.get('invokedBy')}")
    what = REPLACED if kind == STOPPED and is_autoscaler else kind
    sightings = []
    for change in changes or _items(record["requestParameters"]["instancesSet"]):
        instance = usage_fields.instance(change["instanceId"])
        earlier_state = (change.get("previousState") or {}).get("name")
        if kind == STARTED and earlier_state in ("pending", "running"):
            continue
        # Clearing away an instance that ended long ago doesn't show that it ran until now.
        had_ended = kind == STOPPED and earlier_state in ("stopped", "terminated")
        sightings.append(Sighting(instance, GONE if had_ended else what, time, INSTANCE_CALL))
    return sightings


_READERS: dict[str, Callable[[Reply, int, str], list[Sighting]]] = {
    "BidEvictedEvent": _evictions,
    "TerminateInstances": partial(_state_changes, STOPPED),
    "StopInstances": partial(_state_changes, STOPPED),
    "StartInstances": partial(_state_changes, STARTED),
    "CreateFleet": _create_fleet,
    "RunInstances": _run_instances,
}
