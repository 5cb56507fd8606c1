"""`forecast prices`: the table for a cost report."""

from spotcast.config import kinds
from spotcast.request import legends, shared
from spotcast.request.options import option


@shared.request
class Request(shared.Hardware, shared.Evidence, shared.PriceQuery, shared.Served):
    """Current prices, their recent range, and the saving against on-demand.

    The mean, p50 and p95 are weighted by time: the price was at or below p95 for 95% of it.
    By region, Current and any score are the cheapest zone's.
    """

    columns_help = legends.EVIDENCE
    examples = ("prices p4d p5 --by region",)

    types: tuple[str, ...] = shared.types_argument(required=False, or_hardware=True)
    since: str = option(kinds.PERIOD, "How far back the mean, percentiles, minimum and maximum reach.", "30d")
    by: str = option(kinds.one_of("zone", "region"), "What each row stands for.", "zone")
