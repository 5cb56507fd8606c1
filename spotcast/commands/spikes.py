"""`forecast spikes`: the pools that are about to get more expensive."""

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option


@shared.request
class Request(shared.PriceQuery, shared.Served):
    """Pools at risk of a rise of 10% or more within 72 hours."""

    examples = ("spikes p4d p5 --min-probability 5%",)

    types: tuple[str, ...] = shared.types_argument(required=False)
    min_probability: float = option(kinds.SHARE, "The least chance to list.", "0.2")
