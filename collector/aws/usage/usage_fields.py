"""Checks the fields of listings and CloudTrail events, so that only a type, a zone or a digest gets stored."""

import re
from typing import Any

from storage.domain.frames import CAPACITY_BLOCK, ON_DEMAND_PURCHASE, SPOT
from storage.domain.products import product_name
from storage.domain.usage import Site, digest

# What reading a reply of an unknown shape can raise.
UNKNOWN_SHAPE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)

INSTANCE_TYPE = r"[a-z][a-z0-9-]*\.[a-z0-9-]+"
ZONE = r"[a-z]{2,4}-[a-z0-9-]+"
_ZONE_ID = r"[a-z0-9-]+-(?:az|wlz)\d+"
_MOST_INSTANCES = 1_000_000


def site(
    instance_type: Any,
    zone: Any = None,
    zone_id: Any = None,
    product: Any = None,
    purchase: str | None = None,
    subnet: Any = None,
) -> Site:
    """Only the type must be known."""
    return Site(
        matching(INSTANCE_TYPE, instance_type),
        matching(ZONE, zone) if zone else None,
        matching(_ZONE_ID, zone_id) if zone_id else None,
        product_name(product) if product else None,
        purchase,
        digest(subnet) if subnet else None,
    )


def subnet(subnet_id: Any, zone: Any, zone_id: Any) -> Site:
    """Where a subnet lies."""
    return Site(None, matching(ZONE, zone), matching(_ZONE_ID, zone_id) if zone_id else None, subnet=digest(subnet_id))


def purchase(lifecycle: Any) -> str:
    """How an instance was bought, from EC2's word for its market."""
    return {"spot": SPOT, "capacity-block": CAPACITY_BLOCK}.get(lifecycle, ON_DEMAND_PURCHASE)


def instance(instance_id: Any) -> str:
    """The digest of an instance's id."""
    return digest(matching(r"i-\S+", instance_id))


def count(value: Any) -> int:
    """A number of instances."""
    if not 1 <= int(value) <= _MOST_INSTANCES:
        raise ValueError("not a number of instances")
    return int(value)


def matching(pattern: str, value: Any) -> str:
    """The value, if it has that form."""
    if not re.fullmatch(pattern, value):
        raise ValueError("not of the form expected")
    return str(value)
