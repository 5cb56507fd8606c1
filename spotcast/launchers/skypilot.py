"""A SkyPilot task, whose resources are tried in order."""

import yaml

from spotcast.launchers.order import Document, Order, Target, about_unnamed_zones


def document(order: Order) -> Document:
    """For an order that has no zone ids."""
    task = {"num_nodes": order.nodes, "resources": {"ordered": [_resources(target) for target in order.targets]}}
    comments = order.comments("Add your `setup` and `run`, and launch with: sky jobs launch FILE")

    notes = about_unnamed_zones(order)
    if order.max_price:
        notes.append("SkyPilot can't cap an instance's price, so --max-price only chose these pools.")
    return Document(comments + yaml.safe_dump(task, sort_keys=False), notes)


def _resources(target: Target) -> dict[str, object]:
    infra = "/".join(filter(None, [target.provider, target.region, target.zone_name]))
    return {"infra": infra, "instance_type": target.instance_type, "use_spot": target.is_spot}
