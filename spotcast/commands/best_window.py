"""`forecast best-window`: where and when to start a job, or whether to move one that is running."""

from dataclasses import replace

from spotcast.config import kinds
from spotcast.request import legends, shared
from spotcast.request.jobs import NOT_MCP, JobQuery, Launching
from spotcast.request.options import option, setting


@shared.request
class Request(Launching, JobQuery):
    """Where and when to run a job, what it will cost, and how sure that is."""

    examples = (
        "best-window p4d --duration 2d --deadline friday",
        "best-window h100 --duration 3d --nodes 4 --area eu",
        "best-window --gpus 8 --gpu-memory 80GB --public --launch skypilot",
        "best-window p4d --data 5TB --data-region us-east-1",
        "best-window p4d --duration 9d --running-in us-east-1a",
    )
    columns_help = (
        f"{legends.COSTS} Saving is against on-demand, or with --running-in against staying, and Chance is "
        f"then that of saving anything. {legends.EVIDENCE}"
    )

    within: int = setting("The latest start. 0h means now. Not with --deadline.")
    slack: int | None = option(
        kinds.duration(), "Time kept free before the deadline. By default a quarter of the job.", needs=["deadline"]
    )
    wait_cost: float | None = setting(
        "What a day's delay is worth. 0 asks for the cheapest start. By default a wait must save $5, and 1% a day."
    )
    max_price: float | None = option(
        kinds.DOLLARS, "The most that one node may cost in any hour, by the median forecast."
    )
    top: int = option(
        kinds.whole_number(10**6), "How many pools to list: for each type, or in all if you give hardware.", "5"
    )
    running_in: str | None = option(
        replace(kinds.NAME, metavar="ZONE"),
        "Asks whether a job that runs in this zone should move. The duration is then what remains.",
        excludes=["within", "slack", "max_price", "budget", "memory"],
    )
    move_time: int = setting("How long a move takes, with the restart and any work that is lost.", needs=["running_in"])
    capacity_blocks: bool = setting("Also ask AWS for the Capacity Blocks that fit the job.")
    fallback: str = option(
        kinds.one_of("auto", "never", "at-once"),
        "Whether the document has on-demand. With auto, it has where that is needed to be on time nine times in ten.",
        "auto",
        needs=["launch"],
        front_ends=NOT_MCP,
    )
