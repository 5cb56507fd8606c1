"""The accelerators of well-known instance types, for stores that have no specs from the provider."""

from collections.abc import Mapping
from typing import NamedTuple

_GIB = 1024


class Family(NamedTuple):
    accelerator: str
    memory_mib: int | None = None  # of each device
    counts: Mapping[str, float] = {}  # by size


def _sizes(single: str = "", **several: int) -> dict[str, float]:
    """`single` lists the multiples of xlarge that have one device. x12=4 gives 12xlarge four."""
    counts = dict.fromkeys(single.split(), 1) | {size.removeprefix("x"): count for size, count in several.items()}
    return {size if size == "metal" else f"{'' if size == '1' else size}xlarge": n for size, n in counts.items()}


_G_SIZES = _sizes("1 2 4 8 16", x12=4, x24=4, x48=8)
# As DescribeInstanceTypes gives them, so an L4 has 22,888 MiB, which is 24 GB.
AWS_FAMILIES = {
    "dl1": Family("Gaudi HL-205", 32 * _GIB, _sizes(x24=8)),
    "g2": Family("K520"),
    "g3": Family("M60", 8 * _GIB, _sizes("4", x8=2, x16=4)),
    "g3s": Family("M60", 8 * _GIB, _sizes("1")),
    "g4ad": Family("Radeon Pro V520", 8 * _GIB, _sizes("1 2 4", x8=2, x16=4)),
    "g4dn": Family("T4", 16 * _GIB, _sizes("1 2 4 8 16", x12=4, metal=8)),
    "g5": Family("A10G", 24 * _GIB, _G_SIZES),
    "g5g": Family("T4g", 16 * _GIB, _sizes("1 2 4 8", x16=2, metal=2)),
    "g6": Family("L4", 22_888, _G_SIZES),
    "g6e": Family("L40S", 45_776, _G_SIZES),
    "g6f": Family("L4"),
    "gr6": Family("L4", 22_888, _sizes("4 8")),
    "gr6f": Family("L4"),
    "inf1": Family("Inferentia", 8 * _GIB, _sizes("1 2", x6=4, x24=16)),
    "inf2": Family("Inferentia2", 32 * _GIB, _sizes("1 8", x24=6, x48=12)),
    "p2": Family("K80", 12 * _GIB, _sizes("1", x8=8, x16=16)),
    "p3": Family("V100", 16 * _GIB, _sizes("2", x8=4, x16=8)),
    "p3dn": Family("V100", 32 * _GIB, _sizes(x24=8)),
    "p4d": Family("A100", 40 * _GIB, _sizes(x24=8)),
    "p4de": Family("A100", 80 * _GIB, _sizes(x24=8)),
    "p5": Family("H100", 80 * _GIB, _sizes("4", x48=8)),
    "p5e": Family("H200", 141 * _GIB, _sizes(x48=8)),
    "p5en": Family("H200", 141 * _GIB, _sizes(x48=8)),
    "p6-b200": Family("B200", 183_359, _sizes(x48=8)),
    "p6-b300": Family("B300"),
    "p6e-gb200": Family("GB200"),
    "trn1": Family("Trainium", 32 * _GIB, _sizes("2", x32=16)),
    "trn1n": Family("Trainium", 32 * _GIB, _sizes(x32=16)),
    "trn2": Family("Trainium2"),
    "trn2u": Family("Trainium2"),
}


class Hardware(NamedTuple):
    accelerator: str | None = None
    accelerator_count: float | None = None
    accelerator_memory_mib: int | None = None


def usual_hardware(instance_type: str) -> Hardware:
    name, _, size = instance_type.partition(".")
    if name not in AWS_FAMILIES:
        return Hardware()
    family = AWS_FAMILIES[name]
    return Hardware(family.accelerator, family.counts.get(size), family.memory_mib if size in family.counts else None)
