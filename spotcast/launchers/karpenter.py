"""Karpenter NodePools that are safe to apply over older ones.

A NodePool's requirements have no order, so each target gets its own, and the ranking is in their weights. A name and
its template depend only on the type, the zone and the capacity type. Advice changes only weights and limits, which
evict nothing.
"""

import hashlib
import re
from dataclasses import replace

import polars as pl
import yaml

from forecast.offers.scope import types_among
from forecast.outlook.specs import specs_of
from spotcast.launchers.order import (
    Document,
    Order,
    Rules,
    Target,
    about_unnamed_zones,
    by_zone_id_or_name,
    targets_of,
)
from storage.domain.clouds.aws import AWS
from storage.domain.clouds.provider import Spec
from storage.domain.errors import plural, some_of
from storage.domain.hardware import SAGEMAKER_PREFIX, is_named_like_accelerator_type
from storage.domain.requirements import specs_by_type

HIGHEST_WEIGHT = 100
# A NodePool's name becomes a label's value.
_LONGEST_NAME = 63
# Karpenter goes through every NodePool for each pending pod.
_MANY_POOLS = 200
_NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
# Each is the resource that the maker's device plugin offers.
_TAINTS = {
    "nvidia": "nvidia.com/gpu",
    "amd": "amd.com/gpu",
    "aws": "aws.amazon.com/neuron",
    "intel": "habana.ai/gaudi",
    "qualcomm": "qualcomm.com/qaic",
}


def document(order: Order, rules: Rules) -> Document:
    """On-demand has a NodePool of its own, since one that allows both would try spot in every zone first."""
    order = by_zone_id_or_name(order)
    advised, region = order.targets[:HIGHEST_WEIGHT], order.targets[0].region
    # We don't know what was applied before, so whatever could have been is closed.
    every = _with_every_other_target(order, rules)
    weights = {target: HIGHEST_WEIGHT - rank for rank, target in enumerate(advised)}
    pools = [_node_pool(target, weights.get(target), every) for target in every.targets]
    comments = order.comments(f"For a cluster in {region}. Apply with `kubectl apply -f FILE`, and never with --prune.")

    notes = [
        f"These NodePools are for a cluster in {region}, and use its EC2NodeClass `default`. Karpenter takes their "
        "weights as a preference, and launches only for pending pods.",
        *about_unnamed_zones(order),
    ]
    if not rules.scope.limits.only_region:
        notes.append(
            f"Your cluster's region is not known, and {region} is the advised one. If it differs, give --region."
        )
    if taints := set(filter(None, (_taint(name, spec) for name, spec in order.specs.items()))):
        notes.append(f"The nodes are tainted, so the job's pods need a toleration of {some_of(taints)}.")
    if len(advised) > 1:
        notes.append(
            f"Each advised NodePool allows {plural(order.nodes, 'node')}, so further pods spill into the next."
        )
    if order.nodes > 1:
        notes.append("To keep a job's nodes in one zone, give its pods an affinity on topology.kubernetes.io/zone.")
    if unsized := [name for name, spec in order.specs.items() if not spec.vcpus]:
        notes.append(f"The vCPUs of {some_of(unsized)} are unknown, so only Karpenter 1.11 and later limit its nodes.")
    if len(pools) > _MANY_POOLS:
        notes.append(
            f"{len(pools) - len(advised)} NodePools only close what is not advised. For fewer, name the types."
        )
    if order.max_price:
        notes.append("Karpenter can't cap an instance's price, so --max-price only chose these pools.")
    return Document(comments + yaml.safe_dump_all(pools, sort_keys=False), notes)


def _with_every_other_target(order: Order, rules: Rules) -> Order:
    """Adds each zone and capacity type on record for the question's types in the region, whatever the limits."""
    outlook, region = rules.outlook, order.targets[0].region
    pools, on_demand = (each.filter(provider=AWS, region=region) for each in (outlook.pools, outlook.on_demand))
    sold = pl.concat(each.select("provider", "instance_type") for each in (pools, on_demand))
    specs = specs_of(sold.filter(~pl.col("instance_type").str.starts_with(SAGEMAKER_PREFIX)), outlook.specs)
    types = sorted({*types_among(specs, rules.scope), *order.specs})

    places = targets_of(pools.filter(pl.col("instance_type").is_in(types)), rules)
    places += [Target(AWS, name, region, None, None, is_spot=True) for name in types]
    others = [place._replace(is_spot=is_spot) for place in places for is_spot in (True, False) if not place.odd_names]
    targets = [*order.targets, *sorted(others, key=_name)]
    return by_zone_id_or_name(replace(order, targets=targets, specs={**specs_by_type(specs), **order.specs}))


def _capacity_type(target: Target) -> str:
    return "spot" if target.is_spot else "on-demand"


def _name(target: Target) -> str:
    """Such as spotcast-p4d-24xlarge-use2-az2-spot."""
    place = target.zone_id or target.zone_name or target.region
    whole = f"spotcast-{target.instance_type}-{place}-{_capacity_type(target)}"
    name = re.sub(r"[^a-z0-9]", "-", whole.lower())
    if len(name) <= _LONGEST_NAME and "." in target.instance_type and name == whole.replace(".", "-", 1):
        return name
    # Where more than the type's dot was lost, a digest keeps the names apart.
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


def _taint(instance_type: str, spec: Spec) -> str | None:
    """A type that is newer than our tables goes by its name, so that it is tainted before its hardware is known."""
    if spec.accelerator_vendor in _TAINTS:
        return _TAINTS[spec.accelerator_vendor]
    if is_named_like_accelerator_type(instance_type):
        return _TAINTS["aws" if instance_type.startswith(("trn", "inf")) else "nvidia"]
    return None


def _node_pool(target: Target, weight: int | None, order: Order) -> dict[str, object]:
    """Without a weight it is closed: it keeps its nodes, and gets no new one."""
    spec = order.specs[target.instance_type]
    limits = {"cpu": 0, "nodes": 0}
    if weight:
        # Before 1.11, Karpenter ignores a limit on nodes.
        limits = ({"cpu": order.nodes * spec.vcpus} if spec.vcpus else {}) | {"nodes": order.nodes}
    labels = {"app.kubernetes.io/managed-by": "spotcast"}
    if order.simulated:
        labels["spotcast/simulated"] = "true"
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": _name(target), "labels": labels},
        "spec": {
            **({"weight": weight} if weight else {}),
            "limits": limits,
            # By default Karpenter would evict a running job for a cheaper node, or for a newer machine image.
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": "5m",
                "budgets": [{"nodes": "0", "reasons": ["Drifted"]}],
            },
            "template": {"spec": _node_template(target, spec)},
        },
    }


def _node_template(target: Target, spec: Spec) -> dict[str, object]:
    required = {
        "node.kubernetes.io/instance-type": target.instance_type,
        "karpenter.sh/capacity-type": _capacity_type(target),
        "topology.k8s.aws/zone-id": target.zone_id,
        "topology.kubernetes.io/zone": target.zone_name,
        # Or else a cluster in another region would take this NodePool, and none of the cheaper ones.
        "topology.kubernetes.io/region": None if target.zone_id or target.zone_name else target.region,
    }
    template: dict[str, object] = {
        "nodeClassRef": _NODE_CLASS,
        "expireAfter": "Never",
        "requirements": [{"key": key, "operator": "In", "values": [value]} for key, value in required.items() if value],
    }
    if taint := _taint(target.instance_type, spec):
        template["taints"] = [{"key": taint, "value": "true", "effect": "NoSchedule"}]
    return template
