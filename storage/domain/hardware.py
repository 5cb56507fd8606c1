"""Decides a type's hardware, from what its cloud reports and from our own tables, and names accelerators."""

import math
import re
from functools import lru_cache

from storage.domain.clouds import PROVIDERS
from storage.domain.clouds.accelerators import PARENT_VENDORS, VENDORS
from storage.domain.clouds.provider import MIB_PER_GIB, Hardware, Spec

# Makers, product lines and editions, which sellers add to a name or leave off as they like.
_OPTIONAL_WORDS = r"\b(?:nvidia|amd|tesla|instinct|geforce|blackwell|server|edition|gpu)\b|bse\b"
_FORM_FACTORS = r"\b(?:sxm\d?|pcie|nvl|nvlink|hgx|mega|vws|hbm\d?e?)\b"

# SageMaker sells EC2's hardware under this prefix, at prices of its own.
SAGEMAKER_PREFIX = "ml."

_TYPES = {name.lower(): spec for cloud in PROVIDERS.values() for name, spec in cloud.known_types.items()}
# What all sizes of a family share, for clouds whose names are a family, a dot and a size.
_FAMILIES = {
    name.partition(".")[0]: Spec(
        accelerator=spec.accelerator, accelerator_memory_mib=spec.accelerator_memory_mib, architecture=spec.architecture
    )
    for name, spec in _TYPES.items()
    if "." in name
}
FAMILY_ACCELERATORS = {name: spec.accelerator for name, spec in _FAMILIES.items()}
_ACCELERATOR_SHAPE = "|".join(cloud.accelerator_shape for cloud in PROVIDERS.values() if cloud.accelerator_shape)
_NOTHING_REPORTED = Spec()


def is_named_like_accelerator_type(instance_type: str) -> bool:
    """Whether the name is of a series with accelerators. That holds for types which are newer than our tables too."""
    return re.match(_ACCELERATOR_SHAPE, instance_type.lower()) is not None


def decide_spec(instance_type: str, reported: Spec = _NOTHING_REPORTED) -> Spec:
    """A type's hardware. The cloud's word counts, and our tables fill its gaps and correct its known mistakes.

    Deciding again changes nothing, so this serves for a fresh reply and for specs that an older version stored.
    """
    known = _known_spec(instance_type)
    spec = known._replace(**{field: value for field, value in reported._asdict().items() if value is not None})

    accelerator = known.accelerator
    if reported.accelerator and instance_type.lower() not in _TYPES:
        accelerator = _our_name(reported.accelerator)
    count = reported.accelerator_count or known.accelerator_count
    # Google counts a slice of a GPU as one.
    if count == 1 and known.accelerator_count and known.accelerator_count < 1:
        count = known.accelerator_count
    vendor = VENDORS.get(accelerator or "")
    if vendor is None and reported.accelerator_vendor:
        vendor = reported.accelerator_vendor.lower()
        vendor = PARENT_VENDORS.get(vendor, vendor)

    spec = spec._replace(accelerator=accelerator, accelerator_count=count, accelerator_vendor=vendor)
    return spec._replace(accelerator_memory_mib=_device_memory(spec, known.accelerator_memory_mib))


def _known_spec(instance_type: str) -> Spec:
    """The type's row in our tables, else what its family shares, else the accelerator that its name spells out."""
    name = instance_type.lower().removeprefix(SAGEMAKER_PREFIX)
    if name in _TYPES:
        return _TYPES[name]
    family, _, size = name.partition(".")
    if family in _FAMILIES:
        # With no size it may be another seller's name, as on a rate card, so we assume less.
        return _FAMILIES[family] if size else Spec(accelerator=FAMILY_ACCELERATORS[family])
    if is_named_like_accelerator_type(name):
        for word in re.split(r"[._-]", name)[1:]:
            if accelerator := _SPELLINGS.get(accelerator_key(word)):
                return Spec(accelerator=accelerator)
    return Spec()


def _device_memory(spec: Spec, known_mib: int | None) -> int | None:
    """The memory of one whole device, where a cloud may have given that of a slice or of several."""
    reported_mib, count = spec.accelerator_memory_mib, spec.accelerator_count
    if not reported_mib:
        return known_mib
    if known_mib and count and count < 1 and is_same_memory(reported_mib, count * known_mib):
        return known_mib
    # AWS gives a Trainium2 512 GiB, and it has 96.
    if is_too_much_memory(spec.accelerator, reported_mib):
        return known_mib or _largest_memory(spec.accelerator)
    return reported_mib


def is_too_much_memory(accelerator: str | None, mib: int) -> bool:
    """Whether one such device can't have that much. A real new variant has at most doubled it, as the A100's did."""
    return accelerator is not None and 0 < 2 * _largest_memory(accelerator) < mib


@lru_cache(maxsize=256)
def _largest_memory(accelerator: str | None) -> int:
    sizes = [spec.accelerator_memory_mib or 0 for spec in _TYPES.values() if spec.accelerator == accelerator]
    return max(sizes, default=0)


@lru_cache(maxsize=4096)
def usual_hardware(instance_type: str) -> Hardware:
    """What is known of a type's accelerators without asking its cloud."""
    return hardware_of(_known_spec(instance_type))


def hardware_of(spec: Spec) -> Hardware:
    """A type's accelerators."""
    return Hardware(spec.accelerator, spec.accelerator_count, spec.accelerator_memory_mib)


@lru_cache(maxsize=4096)
def accelerator_key(name: str) -> str:
    """What all spellings of an accelerator share: rtxpro6000, for RTX PRO Server 6000 and nvidia-rtx-pro-6000."""
    words = re.sub(r"[-_]", " ", name.lower())
    return re.sub(_OPTIONAL_WORDS, "", words).replace(" ", "") or words


_SPELLINGS = {accelerator_key(name): name for name in VENDORS}


def _our_name(reported: str) -> str:
    """A cloud's name for an accelerator as we write it. One that we don't know keeps its capitals."""
    name, _ = normalise_accelerator(reported)
    if name not in VENDORS and name.lower() == reported.lower():
        return reported
    return name


def normalise_accelerator(name: str) -> tuple[str, int | None]:
    """Our name and the memory in MiB: A100 and 81,920 for nvidia-a100-80gb, or for NVIDIA A100-SXM4 80 GB."""
    words = re.sub(r"[-_()]", " ", name.lower())
    memory_mib = None
    if memory := re.search(r"\b(\d{1,4}) ?g(?:i?b)?\b", words):
        memory_mib = int(memory[1]) * MIB_PER_GIB
        words = words.replace(memory[0], " ")
    model = " ".join(re.sub(f"{_OPTIONAL_WORDS}|{_FORM_FACTORS}", " ", words).split())
    if not model:
        return name, memory_mib
    return _SPELLINGS.get(accelerator_key(model), model.upper()), memory_mib


@lru_cache(maxsize=4096)
def parse_hardware(text: str) -> Hardware:
    """The accelerators that a seller describes, as in "8x H100 SXM 80GB", gpu_8x_a100 or "T4 (16) x4"."""
    words, count = re.sub(r"\((\d+)\)", r"\1GB", text).replace("_", " "), None
    if counted := re.search(r"(?i)(?<![\w.])(?:([1-9]\d?) ?[x\u00d7](?!large)|[x\u00d7] ?([1-9]\d?)\b)", words):
        words, count = words.replace(counted[0], " ").strip(), float(counted[1] or counted[2])
    name, memory_mib = normalise_accelerator(words)
    return Hardware(name or None, count, memory_mib)


def names_accelerator(text: str) -> bool:
    """Whether it describes accelerators that we know, and nothing else."""
    return parse_hardware(text).accelerator in VENDORS


def is_same_memory(mib: float | None, other_mib: float | None) -> bool:
    """Whether two known sizes are the same memory. Sellers count in GB or GiB, and round, so an L4 has 22 or 24."""
    if not mib or not other_mib:
        return False
    return math.isclose(mib, other_mib, rel_tol=0.09)


def is_same_hardware(one: Hardware, other: Hardware) -> bool:
    """Whether two types have as many of the same accelerator, with the same memory."""
    if one.accelerator != other.accelerator or one.accelerator_count != other.accelerator_count:
        return False
    memory, other_memory = one.accelerator_memory_mib, other.accelerator_memory_mib
    return memory == other_memory or is_same_memory(memory, other_memory)
