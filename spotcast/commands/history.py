"""`forecast history`: the stored records."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option


@shared.request
class Request(shared.PriceQuery, shared.Served):
    """The stored price records."""

    examples = ("history p4d --region us-east-2 --since 1w",)

    types: tuple[str, ...] = shared.types_argument(required=True)
    since: str = option(kinds.PERIOD, "How far back to go.", "30d")
    plot: Path | None = shared.plot_option()
