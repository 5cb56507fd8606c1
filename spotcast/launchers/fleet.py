"""A request for EC2's CreateFleet, in the JSON that the AWS CLI and boto3 take."""

import json
from dataclasses import replace

from spotcast.launchers.order import Document, Order, Target, about_unnamed_zones, by_zone_id_or_name

_SIMULATED_TAG = {"Key": "spotcast:simulated", "Value": "true"}


def document(order: Order, template: str) -> Document:
    """A request is for spot or for on-demand, so it leaves out a fallback from one to the other."""
    is_spot = order.targets[0].is_spot
    order = by_zone_id_or_name(replace(order, targets=[each for each in order.targets if each.is_spot == is_spot]))

    options: dict[str, object] = {"AllocationStrategy": "capacity-optimized-prioritized" if is_spot else "prioritized"}
    if order.nodes > 1:  # a cluster is all of its nodes in one zone, or nothing
        options |= {"SingleAvailabilityZone": True, "SingleInstanceType": True, "MinTargetCapacity": order.nodes}
    template_key = "LaunchTemplateId" if template.startswith("lt-") and _is_hex(template[3:]) else "LaunchTemplateName"
    request: dict[str, object] = {
        "Type": "instant",  # the default would relaunch for ever
        "TargetCapacitySpecification": {
            "TotalTargetCapacity": order.nodes,
            "DefaultTargetCapacityType": "spot" if is_spot else "on-demand",
        },
        "SpotOptions" if is_spot else "OnDemandOptions": options,
        "LaunchTemplateConfigs": [
            {
                "LaunchTemplateSpecification": {template_key: template, "Version": "$Default"},
                "Overrides": [_override(target, rank, order) for rank, target in enumerate(order.targets)],
            }
        ],
    }
    if order.simulated:  # JSON has no comments
        request |= {"DryRun": True, "TagSpecifications": [{"ResourceType": "fleet", "Tags": [_SIMULATED_TAG]}]}
    return Document(json.dumps(request, indent=2) + "\n", _notes(order))


def _is_hex(text: str) -> bool:
    return len(text) >= 8 and set(text) <= set("0123456789abcdef")


def _override(target: Target, rank: int, order: Order) -> dict[str, object]:
    override: dict[str, object] = {"InstanceType": target.instance_type}
    if target.zone_id:
        override["AvailabilityZoneId"] = target.zone_id
    if target.zone_name:
        override["AvailabilityZone"] = target.zone_name
    if order.max_price and target.is_spot:
        override["MaxPrice"] = f"{order.max_price:.6f}".rstrip("0").rstrip(".")
    return override | {"Priority": rank}


def _notes(order: Order) -> list[str]:
    region = order.targets[0].region
    notes = [
        f"The request can't name its region. Send it with: aws ec2 create-fleet --region {region} --cli-input-json "
        "file://FILE. Outside a default VPC, put a SubnetId in place of each zone.",
        *about_unnamed_zones(order),
    ]
    if order.targets[0].is_spot and len(order.targets) > 1:
        notes.append("EC2 puts capacity before priority, so it may take a later pool first.")
    if order.targets[0].is_spot:
        notes.append("A fleet is not relaunched. The quote is for sending it again after each loss, until it succeeds.")
    return notes
