"""Sentences about which hardware the advice is for."""

from collections.abc import Iterator, Sequence

from forecast.advice.choice import Choice
from forecast.advice.compatibility import FAST_GBPS, Catch, catches
from forecast.advice.estimate import Estimate
from spotcast.render.costs import total_with_basis
from spotcast.render.numbers import accelerators, dollars
from storage.domain.clouds.provider import MIB_PER_GIB, Spec
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural
from storage.domain.requirements import Requirement, sold_as_gb

_SURPRISES = {
    Catch.ARM: "It has Arm CPUs, so x86 images won't run: --arch x86 leaves those out.",
    Catch.AMD: "Its GPUs are AMD's, so CUDA won't run: --vendor nvidia leaves those out.",
    Catch.NOT_A_GPU: "It has {spec.accelerator}, which is not a GPU, so CUDA won't run: --gpus 1 leaves those out.",
    Catch.FRACTION: "It has only a fraction of a GPU, {spec.accelerator_count:g}: --gpus 1 leaves those out.",
}


def hardware(spec: Spec) -> str:
    """A type's accelerators as they are sold, or else its vCPUs and RAM."""
    if spec.accelerator:
        memory = f" {sold_as_gb(spec.accelerator_memory_mib)} GB" if spec.accelerator_memory_mib else ""
        return accelerators(spec.accelerator, spec.accelerator_count, None) + memory
    ram = f"{spec.memory_mib / MIB_PER_GIB:g} GiB" if spec.memory_mib else ""
    return ", ".join(filter(None, [plural(spec.vcpus, "vCPU") if spec.vcpus else "", ram]))


def accelerators_of(spec: Spec) -> str:
    """A type's accelerators with their memory in GiB, as in 8 x A100 40 GiB."""
    return accelerators(spec.accelerator, spec.accelerator_count, (spec.accelerator_memory_mib or 0) / MIB_PER_GIB)


def _with_hardware(choice: Choice) -> str:
    ranking, details = choice.ranking, hardware(choice.ranking.spec)
    nodes = f"{ranking.job.nodes:,} x " if ranking.job.memory_gb else ""
    return nodes + ranking.instance_type + (f" ({details})" if details else "")


def about_the_winner(best: Choice, types_compared: int, requirement: Requirement | None) -> Iterator[str]:
    """Opens an answer across types, with what code for x86 and a whole NVIDIA GPU would trip over."""
    among = f"the best of {types_compared} types" if types_compared > 1 else "the only type"
    if best.to_buy.offer.stands_in_for:  # the advice names the seller
        yield f"The best buy has the hardware of {_with_hardware(best)}, {among} that will do."
    else:
        yield f"Use {_with_hardware(best)}, {among} that will do."
    spec = best.ranking.spec
    yield from (_SURPRISES[catch].format(spec=spec) for catch in catches(spec, 1, requirement))


def about_the_runner_up(overall: Sequence[Choice]) -> Iterator[str]:
    """The best other type. It may be faster, which only the user can measure."""
    if other := next((each for each in overall if each.ranking is not overall[0].ranking), None):
        yield f"Next is {_with_hardware(other)}, at {dollars(other.to_buy.total.expected)} for the same hours."


def about_a_larger_size(larger: Estimate | None) -> Iterator[str]:
    """For a size that has more and costs less."""
    if larger:
        place = larger.offer.place
        yield f"The larger {place.instance_type} costs less: {total_with_basis(larger)}, in {place.label}."


def network_warnings(clusters: Sequence[Estimate]) -> Iterator[Notice]:
    """For the clusters of many nodes that lack fast networking, or may."""

    def first_few(catch: Catch) -> str:
        names = [
            f"{each.job.nodes:,} x {each.offer.place.instance_type}"
            for each in clusters
            if catch in catches(each.offer.spec, each.job.nodes, None)
        ]
        return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

    if slow := first_few(Catch.SLOW_NETWORK):
        message = (
            f"No fast networking (EFA or the like, at {FAST_GBPS} Gbps or more) joins the nodes of {slow}. "
            "A job that spans so many may spend its time waiting on the network."
        )
        yield Notice(Code.SLOW_NETWORK, message)
    if unknown := first_few(Catch.UNKNOWN_NETWORK):
        yield Notice(Code.NETWORK_UNKNOWN, f"Whether fast networking joins the nodes of {unknown} is unknown.")
