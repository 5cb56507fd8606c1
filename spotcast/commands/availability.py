"""`forecast availability`: what has been seen of each pool's capacity."""

from spotcast.request import shared
from spotcast.request.options import setting


@shared.request
class Request(shared.Regions, shared.Zones, shared.Offline, shared.Dated, shared.Served):
    """How much of the time each pool had capacity, how long instances lasted, and what that rests on."""

    examples = ("availability", "availability p4d --nodes 4 --area us")
    columns_help = (
        "Available and Lost every are what to expect: they favour recent days, and lean on the type's other pools "
        "where evidence is thin. Seen is the plain share of the hours with evidence, in the last 13 weeks of it. "
        "Losses count only where a pool was watched without a break."
    )

    types: tuple[str, ...] = shared.types_argument(required=False)
    nodes: int = setting("For jobs of this many instances.")
