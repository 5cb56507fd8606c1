"""`forecast compare`: instance types side by side, each in its best placement."""

from spotcast.config import kinds
from spotcast.request import legends, shared
from spotcast.request.jobs import JobQuery, throughput_option
from spotcast.request.options import option


@shared.request
class Request(JobQuery):
    """Each type's best placement, side by side."""

    examples = (
        "compare p4d p4de p5 trn1 --memory 560GB",
        "compare p4d p5 --tokens 10B --throughput p4d=2500,p5=7500",
        "compare --gpus 8 --gpu-memory 80GB",
    )
    columns_help = (
        "$/hour is what a node is expected to cost for a start now, and Per GB is of accelerator memory. Per 1M is "
        "of tokens. Those and Per accel. are all in. "
        "Catch is what could trip up work that was written for x86 and whole NVIDIA GPUs, or that spans "
        f"many nodes. {legends.COSTS} {legends.EVIDENCE}"
    )

    accelerators: int | None = option(kinds.whole_number(10**6), "Instead of --nodes: how many accelerators it needs.")
    tokens: float | None = option(kinds.COUNT, "The tokens in one epoch, such as 10B.", excludes=["duration"])
    epochs: float = option(kinds.COUNT, "Passes over those tokens.", "1", needs=["tokens"])
    throughput: tuple[tuple[str, float], ...] = throughput_option()
