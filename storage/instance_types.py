"""Instance type names, and the words by which users select them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from storage.hardware import AWS_FAMILIES, usual_hardware
from storage.limits import is_glob
from storage.problems import Notice, did_you_mean

EVERY_TYPE = "*"

_ACCELERATOR_SERIES = re.compile(r"(p|g|gr|trn|inf|dl)\d")

# Instance type to the name of its accelerator, where it has one and that is known.
Accelerators = Mapping[str, str | None]


def family(instance_type: str) -> str:
    return instance_type.partition(".")[0]


def relative_size(instance_type: str) -> float | None:
    """In xlarges. None for metal and the burstable sizes."""
    size = instance_type.partition(".")[2]
    multiple = re.fullmatch(r"([1-9]\d{0,3})xlarge", size)
    return float(multiple[1]) if multiple else {"medium": 0.25, "large": 0.5, "xlarge": 1.0}.get(size)


def by_family(instance_types: Iterable[str]) -> dict[str, str | None]:
    return {name: usual_hardware(name).accelerator for name in instance_types}


def _accelerator_word(name: str | None) -> str:
    return (name or "").lower().replace(" ", "-")


def matching_types(pattern: str, known: Accelerators) -> list[str]:
    """A pattern is a type, a family, an accelerator or a glob, in lower case."""
    # "t4g" is both a family and the accelerator of g5g. The family is what people mean.
    by_name = [name for name in known if pattern == family(name) or fnmatchcase(name, pattern)]
    wanted = _accelerator_word(pattern)
    return sorted(by_name or (name for name, chip in known.items() if chip and _accelerator_word(chip) == wanted))


def select_types(patterns: Sequence[str], known: Accelerators) -> list[str]:
    """The types that any pattern matches. Without patterns, every accelerator type."""
    if patterns:
        return sorted({name for pattern in patterns for name in matching_types(pattern, known)})
    return sorted(name for name, chip in known.items() if chip or _ACCELERATOR_SERIES.match(name))


def types_to_list(patterns: Sequence[str], offered: Accelerators, stored: Iterable[str]) -> list[str]:
    """What to ask one region for. A stored type stays in: only its silence shows that it was withdrawn."""
    spelt_out = (pattern for pattern in patterns if "." in pattern and not is_glob(pattern))
    return select_types(patterns, by_family({*stored, *spelt_out, *offered}) | {n: a for n, a in offered.items() if a})


def normalise_patterns(words: Iterable[str]) -> tuple[tuple[str, ...], list[Notice]]:
    patterns = []
    notices = []
    for word in words:
        pattern = word.strip().lower()
        if pattern.startswith("ml."):
            pattern = pattern.removeprefix("ml.")
            message = f"{word} is a SageMaker name. These are EC2's prices for {pattern}; SageMaker charges more."
            notices.append(Notice("sagemaker_name", message))
        patterns.append(pattern)
    return tuple(dict.fromkeys(patterns)), notices


def type_words(known: Accelerators) -> set[str]:
    """Every word that is known to select something, stored or not."""
    chips = {*known.values(), *(usual.accelerator for usual in AWS_FAMILIES.values())} - {None}
    return {*known, *map(family, known), *AWS_FAMILIES, *map(_accelerator_word, chips)}


def suggest_type(pattern: str, known: Accelerators) -> str:
    words = type_words(known)
    return "" if pattern in words else did_you_mean(pattern, words)
