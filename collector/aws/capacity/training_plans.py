"""SageMaker's training plans, which are to HyperPod what Capacity Blocks are to EC2."""

from collections.abc import Iterator

from collector.aws.auth.client import Client
from collector.failures import CallFailed
from storage.domain import times
from storage.domain.blocks import Block, Need, sold_length
from storage.domain.times import HOUR

ACTION = "SearchTrainingPlanOfferings"
FOR_HYPERPOD = ["hyperpod-cluster"]


def search(sagemaker: Client, need: Need, region: str, now: int) -> Iterator[Block]:
    """The plans on offer in one region. They come for 1, 2, 4 and so on instances, so the need is rounded up."""
    parameters: dict[str, object] = {
        "InstanceType": need.instance_type,
        "InstanceCount": 1 << (need.nodes - 1).bit_length(),
        "DurationHours": sold_length(need.seconds) // HOUR,
        "TargetResources": FOR_HYPERPOD,
    }
    if need.earliest_start > now:
        parameters["StartTimeAfter"] = times.to_datetime(need.earliest_start)
    if latest_end := need.latest_end(now):
        parameters["EndTimeBefore"] = times.to_datetime(latest_end)
    for offering in sagemaker.items(ACTION, "TrainingPlanOfferings", **parameters):
        parts = offering.get("ReservedCapacityOfferings", [])
        if len(parts) != 1:  # a plan in several parts would make the job move or pause
            continue
        (part,) = parts
        try:
            start, end = (int(part[key].timestamp()) for key in ("StartTime", "EndTime"))
            zone_id = part.get("AvailabilityZoneId")
            zone, fee = part.get("AvailabilityZone") or part["AvailabilityZoneId"], float(offering["UpfrontFee"])
            currency = offering["CurrencyCode"]
        except KeyError as missing:
            raise CallFailed(f"unexpected reply, with no {missing}") from None
        yield Block(part["InstanceType"], part["InstanceCount"], region, zone, start, end, fee, currency, zone_id)
