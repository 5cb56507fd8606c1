"""Karpenter NodePools. A NodePool's requirements have no order, so each target gets its own, with a falling weight."""

import yaml

from spotcast.launchers.order import Document, Order, Target, about_unnamed_zones, by_zone_id_or_name

HIGHEST_WEIGHT = 100
_NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
_MANAGED_BY = "app.kubernetes.io/managed-by"


def document(order: Order) -> Document:
    """On-demand has a NodePool of its own, since one that allows both would try spot in every zone first."""
    order = by_zone_id_or_name(order)
    region = order.targets[0].region
    pools = [_node_pool(target, rank, order) for rank, target in enumerate(order.targets[:HIGHEST_WEIGHT])]
    comments = order.comments(f"For a cluster in {region}. Apply with: kubectl apply -f FILE")

    notes = [
        f"These NodePools are for a cluster in {region}, and use its EC2NodeClass `default`. Karpenter takes their "
        "weights as a preference, and launches only for pending pods.",
        *about_unnamed_zones(order),
    ]
    if order.nodes > 1:
        notes.append(
            f"Each NodePool allows {order.nodes} nodes. To keep a job's nodes in one zone, give its pods an affinity "
            "on topology.kubernetes.io/zone."
        )
    if order.max_price:
        notes.append("Karpenter can't cap an instance's price, so --max-price only chose these pools.")
    return Document(comments + yaml.safe_dump_all(pools, sort_keys=False), notes)


def _node_pool(target: Target, rank: int, order: Order) -> dict[str, object]:
    required = {
        "node.kubernetes.io/instance-type": target.instance_type,
        "karpenter.sh/capacity-type": "spot" if target.is_spot else "on-demand",
        "topology.k8s.aws/zone-id": target.zone_id,
        "topology.kubernetes.io/zone": target.zone_name,
    }
    labels = {_MANAGED_BY: "spotcast"}
    if order.simulated:
        labels["spotcast/simulated"] = "true"
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        # Named by rank, so that applying newer advice replaces the older.
        "metadata": {"name": f"spotcast-{rank + 1}", "labels": labels},
        "spec": {
            "weight": HIGHEST_WEIGHT - rank,
            "limits": {"nodes": order.nodes},
            # By default Karpenter would evict a running job to move it to a cheaper node.
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"},
            "template": {
                "spec": {
                    "nodeClassRef": _NODE_CLASS,
                    "requirements": [
                        {"key": key, "operator": "In", "values": [value]} for key, value in required.items() if value
                    ],
                }
            },
        },
    }
