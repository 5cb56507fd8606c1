"""`forecast report`: the page to send to whoever pays."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.jobs import throughput_option
from spotcast.request.options import option, setting


@shared.request
class Request(shared.Month, shared.RateCard, shared.Interruptions, shared.Evidence, shared.PriceQuery):
    """Write a page to send to whoever pays: the month's spend, and each type's advice, prices and commitments.

    With no TYPE it is about the types of your plan and your jobs, or else the ten most expensive.
    """

    examples = (
        "report p4d p5 --output report.html",
        "report --month last --output spend.md",
        "report --plan job.toml --throughput p4d=2500 --output plan.html",
    )

    types: tuple[str, ...] = shared.types_argument(required=False)
    output: Path = option(kinds.REPORT_FILE, "The .html or .md file to write.", required=True)  # type: ignore[assignment]
    duration: int = setting("How long the job runs that the advice is for.")
    nodes: int = setting("How many instances it needs.")
    plan: Path | None = option(kinds.PATH, "A plan, as for `forecast plan`, whose total cost the page then has too.")
    throughput: tuple[tuple[str, float], ...] = throughput_option()
