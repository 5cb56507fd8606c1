"""`forecast next`: what a job should do now."""

from dataclasses import replace

from spotcast.config import kinds
from spotcast.config.settings import LONGEST_JOB
from spotcast.request import shared
from spotcast.request.jobs import Launching
from spotcast.request.options import option, setting


@shared.request
class Request(Launching, shared.RateCard, shared.Interruptions, shared.Evidence, shared.PriceQuery, shared.Served):
    """What a job should do now: stay, wait, try some pools in turn, or go on demand.

    Go down the rows until one works, and do so again every few minutes. Ask anew after a launch or a loss, and at the
    time given. The last row always works. It keeps no state, so a script can call it.
    """

    examples = (
        "next p4d --remaining 30h --deadline friday",
        "next p4d --remaining 12h --running-in use1-az1 --data 500GB",
        "next p4d --remaining 9h --deadline 1d --on-demand-in us-east-1",
    )
    daemons_own = ("rate_card",)

    types: tuple[str, ...] = shared.types_argument(required=True)
    remaining: int | None = option(kinds.duration(least=1, most=LONGEST_JOB), "The work that is left.", required=True)
    nodes: int = setting("How many instances it needs.")
    deadline: str | None = option(
        kinds.DEADLINE, "The latest end. Give a date and time, so that it is the same at each call."
    )
    running_in: str | None = option(replace(kinds.NAME, metavar="ZONE"), "The zone in which it runs on spot.")
    on_demand_in: str | None = option(kinds.REGION, "The region in which it runs on demand.", excludes=["running_in"])
    data: float | None = option(kinds.SIZE, "Data that must follow the job to another region, such as 5TB.")
    data_region: str | None = option(
        kinds.REGION,
        "Where that is while nothing runs. Without it, nothing is saved yet.",
        excludes=["running_in", "on_demand_in"],
    )
    transfer_rate: float | None = setting("The price of moving data, per GB. By default 0.02.", needs=["data"])
    move_time: int = setting("How long a move from one spot pool to another takes.", needs=["running_in"])
    max_price: float | None = option(kinds.DOLLARS, "The most that one node may cost an hour.")
