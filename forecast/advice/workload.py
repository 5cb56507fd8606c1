"""The work that instance types are compared for, and how fast each does it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from forecast.advice.job import Job
from forecast.offers.market import TypeOffers
from forecast.offers.offer import Place
from forecast.offers.rate_card import is_selected
from storage.domain.clouds import DEFAULT_PROVIDER
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Hint, Notice, Remedy, did_you_mean, some_of
from storage.domain.hardware import hardware_of, is_same_hardware
from storage.domain.instance_types import ec2_pattern, family, matching_types


class Workload(NamedTuple):
    """A job whose length may be given in tokens."""

    job: Job
    tokens: float | None  # in one epoch; replaces the job's duration
    epochs: float
    throughputs: Mapping[str, float]  # a node's tokens per second, by pattern

    def seconds(self, nodes: int, speed: float | None) -> float | None:
        """How long it runs. None if that depends on a speed that is unknown."""
        if not self.tokens:
            return self.job.duration
        return self.tokens * self.epochs / (speed * nodes) if speed else None


def largest_first(pattern: str, types: Sequence[TypeOffers]) -> list[str]:
    """The types that a pattern selects: the default cloud's before the others', and then by size."""

    def position(each: TypeOffers) -> tuple[bool, str, float, float, str]:
        count, memory = each.spec.accelerator_count or 0, each.spec.accelerator_memory_mib or float("inf")
        return each.provider != DEFAULT_PROVIDER, each.provider, -count, memory, each.instance_type

    # "t4g" is both a family and an accelerator, and a name goes first.
    by_name = matching_types(pattern, dict.fromkeys(each.instance_type for each in types))
    selected = [
        each.instance_type
        for each in sorted(types, key=position)
        if each.instance_type in by_name
        or (not by_name and is_selected(Place(each.provider, each.instance_type), each.spec, pattern))
    ]
    if not selected and pattern != ec2_pattern(pattern):  # EC2's type stands in for SageMaker's
        return largest_first(ec2_pattern(pattern), types)
    return list(dict.fromkeys(selected))


def speeds_by_type(workload: Workload, types: Sequence[TypeOffers]) -> tuple[dict[str, float], list[Notice]]:
    """Gives each throughput to one type. A speed was measured on one size, so a family's goes to its largest."""
    speeds: dict[str, float] = {}
    notices = []
    matches = {pattern: largest_first(pattern, types) for pattern in workload.throughputs}
    for pattern, names in sorted(matches.items(), key=lambda item: len(item[1])):
        if not names:
            suggestion = did_you_mean(pattern, (family(each.instance_type) for each in types))
            message = f"A throughput is given for {pattern!r}, which is not compared.{suggestion}"
            notices.append(Notice(Code.THROUGHPUT_UNUSED, message, Hint(Remedy.CHECK_THROUGHPUT)))
            continue
        if len(set(map(family, names))) > 1:
            message = f"The throughput for {pattern} matches {some_of(names)}. Name the type that you measured."
            raise BadInput(message, Hint(Remedy.CHECK_THROUGHPUT))
        measured = names[0]
        _check_is_one_machine([each for each in types if each.instance_type == measured])
        if measured in speeds:
            raise BadInput(f"{measured} is given two speeds. Keep one.", Hint(Remedy.CHECK_THROUGHPUT))
        speeds[measured] = workload.throughputs[pattern]
        if len(names) > 1:
            message = (
                f"The throughput for {pattern} is taken to be {measured}'s. If you measured another size, name it."
            )
            notices.append(Notice(Code.THROUGHPUT_ASSIGNED, message))
    return speeds, notices


def _check_is_one_machine(namesakes: Sequence[TypeOffers]) -> None:
    """Two providers can use one name for different hardware, and one speed can't be true of both."""
    first, *others = namesakes
    if not all(is_same_hardware(hardware_of(first.spec), hardware_of(other.spec)) for other in others):
        providers = some_of(each.provider for each in namesakes)
        raise BadInput(f"{first.instance_type} is different hardware at {providers}. Name them apart on the rate card.")
