"""A SkyPilot task, whose resources are tried in order."""

import yaml

from forecast.advice.compatibility import FAST_GBPS
from spotcast.launchers.order import Document, Order, Target, about_unnamed_zones
from storage.domain.clouds.aws import AWS

# Beyond AWS, SkyPilot sets up fast networking only for these types of Google's, and refuses it for all others.
FAST_AT_GOOGLE = ("a3-edgegpu-8g", "a3-highgpu-8g")


def document(order: Order) -> Document:
    """For an order that has no zone ids."""
    entries = [_resources(target, order) for target in order.targets]
    task = {"num_nodes": order.nodes, "resources": {"ordered": entries}}
    comments = order.comments("Add your `setup` and `run`, and launch with: sky jobs launch FILE")

    notes = about_unnamed_zones(order)
    if any(target.provider == AWS and _needs_fast_network(target, order) for target in order.targets):
        notes.append(
            "`network_tier: best` turns on EFA. With it, SkyPilot takes only a `docker:` image as `image_id`, and "
            "uses one interface unless its config has `aws.use_internal_ips`."
        )
    if order.max_price:
        notes.append("SkyPilot can't cap an instance's price, so --max-price only chose these pools.")
    return Document(comments + yaml.safe_dump(task, sort_keys=False), notes)


def _needs_fast_network(target: Target, order: Order) -> bool:
    spec = order.specs[target.instance_type]
    is_fast = bool(spec.efa) and (spec.network_gbps or FAST_GBPS) >= FAST_GBPS
    return order.nodes > 1 and (is_fast if target.provider == AWS else target.instance_type in FAST_AT_GOOGLE)


def _resources(target: Target, order: Order) -> dict[str, object]:
    infra = "/".join(filter(None, [target.provider, target.region, target.zone_name]))
    entry = {"infra": infra, "instance_type": target.instance_type, "use_spot": target.is_spot}
    return entry | {"network_tier": "best"} if _needs_fast_network(target, order) else entry
