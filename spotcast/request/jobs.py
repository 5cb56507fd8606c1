"""The options that describe a job, which `best-window` and `compare` share."""

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option, setting


@shared.request
class JobQuery(
    shared.Hardware, shared.RateCard, shared.Interruptions, shared.Evidence, shared.PriceQuery, shared.Served
):
    """A query about what to buy for a job."""

    daemons_own = ("rate_card",)
    prices_sagemaker = True

    types: tuple[str, ...] = shared.types_argument(required=True, or_hardware=True)
    duration: int = setting("How long the job runs.")
    nodes: int = setting("How many instances it needs.", excludes=["memory", "accelerators"])
    memory: float | None = option(
        kinds.SIZE, "Instead of --nodes: the accelerator memory that it needs, such as 560GB."
    )
    deadline: str | None = option(
        kinds.DEADLINE, "The latest end, such as friday, 'tomorrow 9:00' or 5d.", excludes=["within"]
    )
    budget: float | None = option(kinds.DOLLARS, "The most that the high end of the total may reach.")
    data: float | None = option(
        kinds.SIZE, "Data that must follow the job to another region, such as 5TB.", needs=["data_region", "running_in"]
    )
    data_region: str | None = option(kinds.REGION, "Where that data is now.", needs=["data"])
    transfer_rate: float | None = setting(
        "The price of moving it, per GB. By default 0.02, and 0.09 between clouds.", needs=["data"]
    )
