"""What can make a cheap cluster useless for work that was written for x86 and whole NVIDIA GPUs."""

from enum import Enum, auto

from storage.domain.clouds.provider import ARM, Spec
from storage.domain.requirements import GPU_VENDORS, Requirement

_MANY_NODES = 4
# Some single-GPU types have EFA on a link that is a quarter of this.
FAST_GBPS = 100


class Catch(Enum):
    """A reason why a price may not be the bargain that it seems."""

    ARM = auto()
    AMD = auto()
    NOT_A_GPU = auto()
    FRACTION = auto()
    SLOW_NETWORK = auto()
    UNKNOWN_NETWORK = auto()


def lacks_fast_network(spec: Spec, nodes: int) -> bool:
    """Whether a cluster has many nodes, and is known to have no fast network between them."""
    return nodes >= _MANY_NODES and (spec.efa is False or (spec.network_gbps or FAST_GBPS) < FAST_GBPS)


def catches(spec: Spec, nodes: int, requirement: Requirement | None) -> list[Catch]:
    """A cluster's catches. What the requirement asks for is not one."""
    asked, vendor = requirement or Requirement(), spec.accelerator_vendor
    is_slow = lacks_fast_network(spec, nodes)
    applies = {
        Catch.ARM: spec.architecture == ARM and not asked.architecture,
        Catch.AMD: vendor == "amd" and not asked.vendor,
        Catch.NOT_A_GPU: vendor is not None and vendor not in GPU_VENDORS,
        Catch.FRACTION: 0 < (spec.accelerator_count or 0) < 1,
        Catch.SLOW_NETWORK: is_slow,
        Catch.UNKNOWN_NETWORK: nodes >= _MANY_NODES and not is_slow and spec.efa is None,
    }
    return [catch for catch, is_so in applies.items() if is_so]
