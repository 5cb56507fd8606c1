"""The fake's EC2 Capacity Manager. Calls and replies are checked against botocore's models."""

import re
from collections import defaultdict
from datetime import UTC, datetime

from tests.fake_aws.identity import ACCOUNT
from tests.fake_aws.replies import Refusal
from tests.fake_aws.usage import P4D, checked, model

ATTRIBUTES, DATA = "GetCapacityManagerAttributes", "GetCapacityManagerMetricData"
HOUR = 3600


def _moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


class CapacityManager:
    def __init__(self):
        self.region = None  # in which it is enabled
        self.hours = None  # the first and last that it has
        self.has_organization = False
        self._points = []

    def enable(self, first, last, region="us-east-1"):
        self.region, self.hours = region, (first // HOUR * HOUR, last // HOUR * HOUR)

    def ran(self, start, until, nodes=1, kind="spot", usd_per_hour=10, interrupted=False, **dimensions):
        """`kind` is spot, unreserved or reserved."""
        where = {"resource-region": "us-east-1", "availability-zone-id": "use1-az1", "instance-type": P4D}
        where |= {"account-id": ACCOUNT} | {name.replace("_", "-"): value for name, value in dimensions.items()}
        for hour in range(start // HOUR * HOUR, until, HOUR):
            hours = nodes * (min(until, hour + HOUR) - max(start, hour)) / HOUR
            values = {f"{kind}-total-usage-hrs-inst": hours, f"{kind}-total-estimated-cost": hours * usd_per_hour}
            self._points.append((hour, where, values))
        if interrupted:
            self._points.append((until // HOUR * HOUR, where, {"spot-total-interruptions-inst": nodes}))

    def attributes(self, call):
        _refuse_dry_run(call)
        if call.region != self.region:
            return checked(ATTRIBUTES, {"CapacityManagerStatus": "disabled"})
        reply = {"CapacityManagerStatus": "enabled", "OrganizationsAccess": self.has_organization}
        reply |= {
            "EarliestDatapointTimestamp": _moment(self.hours[0]),
            "LatestDatapointTimestamp": _moment(self.hours[1]),
        }
        return checked(ATTRIBUTES, reply)

    def metric_data(self, call, page):
        _refuse_dry_run(call)
        shapes, asked = model("ec2", DATA).input_shape.members, call.parameters
        metrics, groups = call.listed("MetricName"), call.listed("GroupBy")
        start, end, period = call.time("StartTime", 0), call.time("EndTime", 0), int(asked["Period"])
        is_known = set(metrics) <= set(shapes["MetricNames"].member.enum) and set(groups) <= set(
            shapes["GroupBy"].member.enum
        )
        if call.region != self.region or not is_known or len(metrics) > 10 or period != HOUR or (end - start) % period:
            raise Refusal("InvalidParameterValue", "It is not enabled here, or the question is wrong.")
        wanted = {}
        if dimension := asked.get("FilterBy.1.DimensionCondition.Dimension"):
            wanted[dimension] = asked["FilterBy.1.DimensionCondition.Value.1"]

        def results():
            sums = defaultdict(lambda: defaultdict(float))
            for hour, where, values in self._points:
                if max(start, self.hours[0]) <= hour < min(end, self.hours[1] + 1) and wanted.items() <= where.items():
                    for metric in values.keys() & metrics:
                        sums[hour, tuple((name, where[name]) for name in groups if name in where)][metric] += values[
                            metric
                        ]
            return [
                {
                    "Dimension": {re.sub("-", "", name.title()): value for name, value in where},
                    "Timestamp": _moment(hour),
                    "MetricValues": [{"Metric": metric, "Value": value} for metric, value in values.items()],
                }
                for (hour, where), values in sums.items()
            ]

        items, token = page(call, results, 50)
        return checked(DATA, {"MetricDataResults": items} | ({"NextToken": token} if token else {}))


def _refuse_dry_run(call):
    if call.parameters.get("DryRun") == "true":
        raise Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
