"""The fake's SageMaker: HyperPod's prices and training plans. Both are invented, and no real reply was seen."""

import json
import time
from functools import cache

import botocore.session
from botocore.validate import ParamValidator

from tests.fake_aws.blocks import DAY, HOUR, spans
from tests.fake_aws.replies import Refusal
from tests.prices import zone_id

# HyperPod's rate, among the others of the same instance.
_USAGES = {"Host": 1.3, "Cluster": 1, "Train": 1.2, "Spot-Cluster": 0.3}


def price_list(market, filters):
    ((kind, field, value),) = [(each["Type"], each["Field"], each["Value"]) for each in filters]
    assert (kind, field) == ("CONTAINS", "usagetype")
    offers = []
    for (region, name), price in market.hyperpod.items():
        for usage, factor in _USAGES.items():
            attributes = {"regionCode": region, "instanceName": name, "usagetype": f"USE1-{usage}:{name}"}
            rate = {"unit": "Hrs", "pricePerUnit": {market.currency: f"{price * factor:.10f}"}}
            terms = {"OnDemand": {"SKU.TERM": {"effectiveDate": market.effective_date, "priceDimensions": {"R": rate}}}}
            if value in attributes["usagetype"]:
                offers.append(json.dumps({"product": {"attributes": attributes}, "terms": terms}))
    return offers


@cache
def _operation():
    return botocore.session.get_session().get_service_model("sagemaker").operation_model("SearchTrainingPlanOfferings")


def training_plans(stocks, call):
    """Refuses what botocore's model doesn't allow, and checks its own reply against that model."""
    asked = call.parameters
    name, nodes, length = asked["InstanceType"], asked["InstanceCount"], asked["DurationHours"] * HOUR
    members = _operation().input_shape.members
    if name not in members["InstanceType"].enum:
        raise Refusal("ValidationException", f"Value '{name}' at 'instanceType' failed to satisfy constraint.")
    if length % DAY or nodes not in (1, 2, 4, 8, 16, 32, 64):
        raise Refusal("ValidationException", "The duration or the instance count is not valid.")
    assert set(asked["TargetResources"]) <= set(members["TargetResources"].member.enum)

    offerings = []
    for stock in stocks:
        if stock.instance_type == name and stock.zone.startswith(call.region) and nodes <= stock.nodes:
            for start, end in spans(stock, length, time.time(), asked.get("StartTimeAfter", 0)):
                if end <= asked.get("EndTimeBefore", end):
                    offerings += _offerings(stock, nodes, round(start), round(end), asked["TargetResources"])
    reply = {"TrainingPlanOfferings": offerings}
    problems = ParamValidator().validate(_with_times_as_text(reply), _operation().output_shape)
    assert not problems.has_errors(), problems.generate_report()
    return reply


def _with_times_as_text(reply):
    """The wire has seconds, and the validator takes dates."""
    return json.loads(json.dumps(reply), parse_float=lambda seconds: time.ctime(float(seconds)))


def _offerings(stock, nodes, start, end, targets):
    """The plan, and a cheaper one in two parts."""
    part = {
        "InstanceType": stock.instance_type,
        "InstanceCount": nodes,
        "AvailabilityZone": stock.zone,
        "AvailabilityZoneId": zone_id(stock.zone),
        "StartTime": float(start),
        "EndTime": float(end),
    }
    for parts in ([part], [part, part]):
        yield {
            "TrainingPlanOfferingId": f"tpo-{start:x}-{len(parts)}",
            "TargetResources": targets,
            "UpfrontFee": f"{stock.usd_per_hour * nodes * (end - start) / HOUR / len(parts):.2f}",
            "CurrencyCode": stock.currency,
            "ReservedCapacityOfferings": parts,
        }
