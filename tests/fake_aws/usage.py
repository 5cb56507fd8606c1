"""The fake account's spot requests and CloudTrail events. Calls and replies are checked against botocore's models."""

import json
import time
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache

import botocore.session
from botocore.validate import validate_parameters

from collector.aws.auth.client import _MODEL_LOADER
from tests.fake_aws.market import DAY
from tests.fake_aws.replies import TIME, Refusal

REQUESTS, EVENTS = "DescribeSpotInstanceRequests", "LookupEvents"
# What AWS tells, and a store must not keep.
ACCOUNT, USER, KEY, ADDRESS = "123456789012", "someone-private", "ASIAFAKEFAKEFAKE", "192.0.2.44"
P4D, ZONE = "p4d.24xlarge", "us-east-1a"


@cache
def model(service, action):
    session = botocore.session.get_session()
    session.register_component("data_loader", _MODEL_LOADER)  # which spares reading EC2's model again
    return session.get_service_model(service).operation_model(action)


def on_the_wire(value, shape):
    """Under the names that EC2's XML has."""
    if shape.type_name == "structure":
        members = shape.members
        return {members[key].serialization["name"]: on_the_wire(inner, members[key]) for key, inner in value.items()}
    if shape.type_name == "list":
        return [on_the_wire(item, shape.member) for item in value]
    if shape.type_name == "boolean":
        return str(value).lower()
    return value.strftime(TIME) if shape.type_name == "timestamp" else value


def checked(action, reply):
    validate_parameters(reply, model("ec2", action).output_shape)
    return on_the_wire(reply, model("ec2", action).output_shape)


class Account:
    def __init__(self):
        self.requests = defaultdict(list)  # by region, as are the next four
        self.instances = defaultdict(list)
        self.subnets = defaultdict(dict)  # the zone of each
        self.events = defaultdict(list)
        self.lookup_times = defaultdict(list)
        self.lookups_per_second = None  # AWS allows 2
        self.throttled = 0

    def describe_requests(self, call, page):
        size = int(call.parameters.get("MaxResults", 1000))
        if not 5 <= size <= 1000:
            raise Refusal("InvalidParameterValue", "MaxResults is out of range.")
        requests, token = page(call, lambda: list(self.requests[call.region]), size)
        reply = {"SpotInstanceRequests": requests} | ({"NextToken": token} if token else {})
        return checked(REQUESTS, reply)

    def describe_instances(self, call):
        return checked("DescribeInstances", {"Reservations": [{"Instances": self.instances[call.region]}]})

    def describe_subnets(self, call):
        subnets = [{"SubnetId": name, "AvailabilityZone": zone} for name, zone in self.subnets[call.region].items()]
        return checked("DescribeSubnets", {"Subnets": subnets})

    def look_up_events(self, call, page):
        asked, now = call.parameters, time.time()
        validate_parameters(asked, model("cloudtrail", EVENTS).input_shape)
        self._limit_rate(call.region)
        start, end, size = asked.get("StartTime", 0), asked.get("EndTime", now), asked.get("MaxResults", 50)
        if start > end:
            raise Refusal("InvalidTimeRangeException", "The start is after the end.")
        if size > 50:
            raise Refusal("InvalidMaxResultsException", "At most 50.")
        if [attribute["AttributeKey"] for attribute in asked["LookupAttributes"]] != ["EventName"]:
            raise Refusal("InvalidLookupAttributesException", "The fake takes one attribute, EventName.")

        def matching():
            name = asked["LookupAttributes"][0]["AttributeValue"]
            found = [one for one in self.events[call.region] if one["EventName"] == name]
            found = [one for one in found if max(start, now - 90 * DAY) <= one["EventTime"].timestamp() <= end]
            return sorted(found, key=lambda one: one["EventTime"], reverse=True)

        events, token = page(call, matching, size)
        reply = {"Events": [one | {"EventTime": one["EventTime"].timestamp()} for one in events]}
        reply |= {"NextToken": token} if token else {}
        validate_parameters(reply, model("cloudtrail", EVENTS).output_shape)
        return reply

    def _limit_rate(self, region):
        now, earlier = time.monotonic(), self.lookup_times[region]
        in_the_last_second = sum(now - then < 1 for then in earlier)
        earlier.append(now)
        if self.lookups_per_second and in_the_last_second >= self.lookups_per_second:
            self.throttled += 1
            raise Refusal("ThrottlingException", "Rate exceeded")


def instance_id(number):
    return f"i-0feedc0de{number:08x}"


def spot_request(number, code, created, updated=None, zone=ZONE, launched=True, **fields):
    """As boto3 returns it."""
    placement = {"Placement": {"AvailabilityZone": zone}} if zone else {}
    request = {
        "SpotInstanceRequestId": f"sir-fake{number}",
        "CreateTime": datetime.fromtimestamp(created, UTC),
        "State": "active" if code == "fulfilled" else "closed",
        "Type": "one-time",
        "Status": {"Code": code, "UpdateTime": datetime.fromtimestamp(updated or created, UTC)},
        "ProductDescription": "Linux/UNIX",
        "LaunchSpecification": {"InstanceType": P4D, "KeyName": USER, **placement},
        "Tags": [{"Key": "Owner", "Value": USER}],
    }
    if launched:
        request |= {"InstanceId": instance_id(number), "LaunchedAvailabilityZone": zone}
    return request | fields


def instance(number, launched, state="running", zone=ZONE, **fields):
    """As boto3 returns it."""
    return {
        "InstanceId": instance_id(number),
        "InstanceType": P4D,
        "LaunchTime": datetime.fromtimestamp(launched, UTC),
        "Placement": {"AvailabilityZone": zone},
        "PlatformDetails": "Linux/UNIX",
        "State": {"Name": state},
        "PrivateIpAddress": ADDRESS,
    } | fields


def event(name, at, **fields):
    """As boto3 returns it."""
    moment = datetime.fromtimestamp(at, UTC)
    identity = {"accountId": ACCOUNT, "arn": f"arn:aws:iam::{ACCOUNT}:user/{USER}", "accessKeyId": KEY}
    record = {
        "eventName": name,
        "eventTime": moment.strftime(TIME),
        "userIdentity": identity,
        "sourceIPAddress": ADDRESS,
    }
    return {
        "EventId": str(uuid.uuid4()),
        "EventName": name,
        "EventTime": moment,
        "Username": USER,
        "AccessKeyId": KEY,
        "CloudTrailEvent": json.dumps(record | fields),
    }


def run_instances(at, numbers=(), counts=None, error=None, message="", zone=ZONE, spot=True, instance_type=P4D, **more):
    least, most = counts or (len(numbers) or 1,) * 2
    asked = {"instanceType": instance_type, "instancesSet": {"items": [{"minCount": least, "maxCount": most}]}} | more
    asked |= {"availabilityZone": zone} if zone else {}
    asked |= {"instanceMarketOptions": {"marketType": "spot"}} if spot else {}
    if error:
        return event("RunInstances", at, requestParameters=asked, errorCode=error, errorMessage=message)
    item = {"instanceType": instance_type, "placement": {"availabilityZone": zone}, "privateIpAddress": ADDRESS}
    items = [item | {"instanceId": instance_id(number)} for number in numbers]
    return event("RunInstances", at, requestParameters=asked, responseElements={"instancesSet": {"items": items}})


def create_fleet(at, total, launched=(), errors=(), least=1, market="spot"):
    """`launched` has pairs of a zone and numbers, and `errors` pairs of a zone and a code."""

    def listed(items):
        if not items:
            return ""
        return {"item": items[0] if len(items) == 1 else items}

    def where(zone):
        return {"launchTemplateAndOverrides": {"overrides": {"instanceType": P4D, "availabilityZone": zone}}}

    instances = [
        where(zone) | {"lifecycle": market, "instanceType": P4D, "instanceIds": listed(list(map(instance_id, numbers)))}
        for zone, numbers in launched
    ]
    failures = [where(zone) | {"errorCode": code, "errorMessage": "No."} for zone, code in errors]
    asked = {
        "TargetCapacitySpecification": {"TotalTargetCapacity": total, "DefaultTargetCapacityType": market},
        "SpotOptions": {"MinTargetCapacity": least},
    }
    answer = {"CreateFleetResponse": {"fleetInstanceSet": listed(instances), "errorSet": listed(failures)}}
    return event("CreateFleet", at, requestParameters={"CreateFleetRequest": asked}, responseElements=answer)


def eviction(at, *numbers):
    return event("BidEvictedEvent", at, serviceEventDetails={"instanceIdSet": list(map(instance_id, numbers))})


def state_change(name, at, *numbers, was="running", **fields):
    items = [{"instanceId": instance_id(number), "previousState": {"name": was}} for number in numbers]
    return event(name, at, responseElements={"instancesSet": {"items": items}}, **fields)
