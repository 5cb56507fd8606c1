"""The fake's Capacity Blocks. They are invented, to the rules in AWS's user guide."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.fake_aws.replies import TIME, Refusal

HOUR, DAY = 3600, 86_400
_ENDS_AT = 11.5 * HOUR


@dataclass
class Stock:
    zone: str
    instance_type: str
    usd_per_hour: float
    free_in: float = 0  # seconds from now
    same_day: bool = False  # whether one can start at once, and so be shorter or longer than was asked for
    currency: str = "USD"
    nodes: int = 64


def describe(stocks, call):
    if call.parameters.get("DryRun") == "true":
        raise Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
    name, nodes = call.parameters["InstanceType"], int(call.parameters["InstanceCount"])
    length, now = int(call.parameters["CapacityDurationHours"]) * HOUR, time.time()
    if length % (DAY if length <= 14 * DAY else 7 * DAY) or not 0 < length <= 182 * DAY:
        raise Refusal("InvalidParameterValue", "The duration is not valid.")
    if not 0 < nodes <= 64:
        raise Refusal("InvalidParameterValue", "The instance count is not valid.")
    own = [stock for stock in stocks if stock.instance_type == name and stock.zone.startswith(call.region)]
    if not own:
        raise Refusal("InvalidParameterValue", f"The instance type {name} is not supported for Capacity Blocks.")

    offers = []
    for stock in own:
        for start, end in spans(stock, length, now, call.time("StartDateRange", 0)):
            if nodes <= stock.nodes and start <= now + 56 * DAY and end <= call.time("EndDateRange", end):
                offers.append(_offering(stock, nodes, round(start), round(end)))
    return {"capacityBlockOfferingSet": sorted(offers, key=lambda offer: float(offer["upfrontFee"]))[:6]}


def spans(stock, length, now, not_before):
    earliest = max(now + HOUR / 2, now + stock.free_in, not_before)
    first = earliest + (_ENDS_AT - earliest) % DAY
    whole = [(first + day * DAY, first + day * DAY + length) for day in range(2)]
    return whole + ([(earliest, first + length - DAY), (earliest, first + length)] if stock.same_day else [])


def _offering(stock, nodes, start, end):
    return {
        "capacityBlockOfferingId": f"cbo-{start:017x}",
        "instanceType": stock.instance_type,
        "availabilityZone": stock.zone,
        "instanceCount": nodes,
        "startDate": datetime.fromtimestamp(start, UTC).strftime(TIME),
        "endDate": datetime.fromtimestamp(end, UTC).strftime(TIME),
        "capacityBlockDurationHours": (end - start) // HOUR,
        "capacityBlockDurationMinutes": (end - start) % HOUR // 60,
        "upfrontFee": f"{stock.usd_per_hour * nodes * (end - start) / HOUR:.4f}",
        "currencyCode": stock.currency,
        "tenancy": "default",
    }
