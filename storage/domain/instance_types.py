"""Instance type names, and the patterns by which users select them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from storage.domain.clouds import DEFAULT_PROVIDER, PROVIDERS
from storage.domain.clouds.azure import RETIRED_SHAPE
from storage.domain.clouds.provider import MIB_PER_GIB, Provider
from storage.domain.codes import Code
from storage.domain.errors import Hint, Notice, Remedy, did_you_mean, some_of
from storage.domain.hardware import (
    FAMILY_ACCELERATORS,
    SAGEMAKER_PREFIX,
    accelerator_key,
    is_named_like_accelerator_type,
    is_same_memory,
    usual_hardware,
)
from storage.domain.limits import is_glob

EVERY_TYPE = "*"

_WITH_MEMORY = re.compile(r"(.+?)[-_: ](\d+) ?gb")
_SIZES_IN_XLARGES = {"medium": 0.25, "large": 0.5, "xlarge": 1.0}

# Instance type to the name of its accelerator, where it has one and that is known.
Accelerators = Mapping[str, str | None]


@lru_cache(maxsize=4096)
def family(instance_type: str) -> str:
    """A type's name without its size: p4d of p4d.24xlarge, and a2-highgpu of a2-highgpu-8g."""
    if instance_type.startswith(SAGEMAKER_PREFIX):
        return SAGEMAKER_PREFIX + family(ec2_pattern(instance_type))
    for provider in PROVIDERS.values():
        match = _match_shape(provider, instance_type)
        if match and "family" in match.groupdict():
            return match["family"]
    return instance_type.partition(".")[0]


def _match_shape(provider: Provider, name: str) -> re.Match[str] | None:
    return re.fullmatch(provider.type_shape, name) if provider.type_shape else None


@lru_cache(maxsize=4096)
def _short_name(instance_type: str) -> str:
    """In lower case, and without a prefix that all of a cloud's types have."""
    name = instance_type.lower()
    for provider in PROVIDERS.values():
        name = name.removeprefix(provider.type_prefix)
    return name


@lru_cache(maxsize=4096)
def relative_size(instance_type: str) -> float | None:
    """A type's size in xlarges. None for metal and the burstable sizes."""
    size = instance_type.partition(".")[2]
    if multiple := re.fullmatch(r"([1-9]\d{0,3})xlarge", size):
        return float(multiple[1])
    return _SIZES_IN_XLARGES.get(size)


def spelling_at(provider: str, instance_type: str) -> str:
    """A type's name as that cloud writes it. One that we don't know is in lower case, if all of the cloud's are."""
    known = PROVIDERS[provider].known_types
    for name in known:
        if name.lower() == instance_type.lower():
            return name
    return instance_type.lower() if all(name.islower() for name in known) else instance_type


def by_family(instance_types: Iterable[str]) -> dict[str, str | None]:
    """Each type's accelerator, as far as its name tells."""
    return {name: usual_hardware(name).accelerator for name in instance_types}


@lru_cache(maxsize=4096)
def _is_retired(instance_type: str) -> bool:
    return re.fullmatch(RETIRED_SHAPE, instance_type.lower()) is not None


def without_retired(instance_types: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Leaves out the types that can no longer be started, except those that a pattern names in full."""
    named = set(map(_short_name, patterns))
    return [name for name in instance_types if not _is_retired(name) or _short_name(name) in named]


def matching_types(pattern: str, known: Accelerators) -> list[str]:
    """The types that a lower-case pattern asks about: a type, a family, a glob, or an accelerator.

    A retired type matches only its own name, so that its leftover price is never advised by accident.
    """
    return without_retired(_all_matching_types(pattern, known), [pattern])


def _all_matching_types(pattern: str, known: Accelerators) -> list[str]:
    by_name = [
        name for name in known if pattern in (family(name), _short_name(name)) or fnmatchcase(name.lower(), pattern)
    ]
    # "t4g" is both a family and the accelerator of g5g. The family is what people mean.
    return sorted(by_name or _types_with_accelerator(pattern, known))


def _types_with_accelerator(pattern: str, known: Accelerators) -> list[str]:
    """The pattern may give the memory too, as in a100-80gb."""
    wanted = accelerator_key(_without_memory(pattern))
    found = {name: chip for name, chip in known.items() if chip and accelerator_key(_without_memory(chip)) == wanted}
    with_memory = _WITH_MEMORY.fullmatch(pattern)
    if not with_memory:
        return list(found)
    memory_mib = MIB_PER_GIB * int(with_memory[2])
    return [name for name, chip in found.items() if is_same_memory(memory_mib, _memory_mib(name, chip))]


def _without_memory(accelerator: str) -> str:
    with_memory = _WITH_MEMORY.fullmatch(accelerator.lower())
    return with_memory[1] if with_memory else accelerator


def _accelerator_word(accelerator: str) -> str:
    return _without_memory(accelerator).lower().replace(" ", "-")


def _memory_mib(instance_type: str, accelerator: str) -> int | None:
    """An accelerator's name can give its memory, as in "A100 80GB"."""
    if with_memory := _WITH_MEMORY.fullmatch(accelerator.lower()):
        return MIB_PER_GIB * int(with_memory[2])
    return usual_hardware(instance_type).accelerator_memory_mib


def _sells(provider: Provider, pattern: str) -> bool:
    return bool(_match_shape(provider, pattern) or _all_matching_types(pattern, by_family(provider.known_types)))


def is_known_at_default(pattern: str) -> bool:
    """Whether the default cloud is known to have such a type."""
    return _sells(PROVIDERS[DEFAULT_PROVIDER], pattern)


def sellers(pattern: str) -> list[str]:
    """The clouds, other than the default one, that are known to have such a type."""
    return [name for name, provider in PROVIDERS.items() if name != DEFAULT_PROVIDER and _sells(provider, pattern)]


def sold_only_elsewhere(pattern: str) -> list[str]:
    """The clouds that are known to have such a type, if the default one is not among them."""
    return [] if is_known_at_default(pattern) else sellers(pattern)


def select_types(patterns: Sequence[str], known: Accelerators) -> list[str]:
    """The types that any pattern matches, retired ones too. Without patterns, every accelerator type."""
    if patterns:
        return sorted({name for pattern in patterns for name in _all_matching_types(pattern, known)})
    return sorted(name for name, chip in known.items() if chip or is_named_like_accelerator_type(name))


def types_to_list(patterns: Sequence[str], offered: Accelerators, stored: Iterable[str]) -> list[str]:
    """What to ask one region for. A stored type stays in: only its silence shows that it was withdrawn."""
    named_in_full = [pattern for pattern in patterns if "." in pattern and not is_glob(pattern)]
    known = by_family({*stored, *named_in_full, *offered})
    known.update({name: chip for name, chip in offered.items() if chip})
    return select_types(patterns, known)


def as_patterns(words: Iterable[str]) -> tuple[str, ...]:
    """What a user typed as patterns, in lower case and without repeats."""
    return tuple(dict.fromkeys(word.strip().lower() for word in words))


def normalise_patterns(words: Iterable[str]) -> tuple[tuple[str, ...], list[Notice]]:
    """The same as patterns of EC2's types, and a warning for each SageMaker name."""
    given = as_patterns(words)
    return as_patterns(map(ec2_pattern, given)), sagemaker_notices(given)


def ec2_pattern(pattern: str) -> str:
    """The pattern without SageMaker's prefix: p4d for ml.p4d."""
    return pattern.removeprefix(SAGEMAKER_PREFIX)


def sagemaker_patterns(patterns: Iterable[str]) -> tuple[str, ...]:
    """Those that name SageMaker's types."""
    return tuple(pattern for pattern in patterns if pattern.startswith(SAGEMAKER_PREFIX))


def sagemaker_notices(patterns: Iterable[str]) -> list[Notice]:
    """A warning for each of SageMaker's names among the patterns, for an answer that has EC2's prices instead."""
    return [
        Notice(
            Code.SAGEMAKER_NAME,
            f"{pattern} is SageMaker's. These are EC2's prices for {ec2_pattern(pattern)}; SageMaker charges more.",
        )
        for pattern in sagemaker_patterns(patterns)
    ]


def unjudged_types(patterns: Sequence[str], known: Accelerators) -> list[Notice]:
    """A warning where an accelerator was asked for, and some types might have it but their own is unknown."""
    unknown = {name for name, chip in known.items() if not chip and is_named_like_accelerator_type(name)}
    if not unknown:
        return []
    chips = {accelerator_key(chip) for chip in (*known.values(), *FAMILY_ACCELERATORS.values()) if chip}
    asked = [pattern for pattern in patterns if accelerator_key(_without_memory(pattern)) in chips]
    left_out = unknown.difference(select_types(patterns, known))
    if not asked or not left_out:
        return []
    message = f"The accelerators of {some_of(left_out)} are unknown, so {some_of(asked)} selects none. Name the type."
    return [Notice(Code.ACCELERATORS_UNKNOWN, message)]


def _valid_patterns(known: Accelerators) -> set[str]:
    """Every word that is known to select something, stored or not."""
    chips = [chip for chip in (*known.values(), *FAMILY_ACCELERATORS.values()) if chip is not None]
    words = {*known, *map(family, known), *FAMILY_ACCELERATORS, *map(_accelerator_word, chips)}
    return {word.lower() for word in words}


def unknown_type(cause: str, pattern: str, known: Accelerators) -> Notice:
    """The warning for a pattern that matched nothing, with what may have been meant or the cloud to ask."""
    if retired := list(filter(_is_retired, _all_matching_types(pattern, known))):
        message = f"{cause} Retired types count only when named in full: {some_of(retired)}."
        return Notice(Code.UNKNOWN_TYPE, message, subject=pattern)
    if others := sold_only_elsewhere(pattern):
        message = f"{cause} It is sold by the provider {others[0]}."
        return Notice(Code.UNKNOWN_TYPE, message, Hint(Remedy.NAME_PROVIDER, others[0]), pattern)
    words = _valid_patterns(known)
    if pattern in words:
        return Notice(Code.UNKNOWN_TYPE, cause, subject=pattern)
    return Notice(Code.UNKNOWN_TYPE, cause + did_you_mean(pattern, words), subject=pattern)
