"""`forecast hours`: whether the hour or the weekday matters."""

from pathlib import Path

from spotcast.request import shared


@shared.request
class Request(shared.PriceQuery, shared.Served):
    """Whether some hours or weekdays are really cheaper or easier to get, and by how much."""

    examples = ("hours p4d --plot hours.png",)
    columns_help = (
        "Swing is the most expensive time against the cheapest. Local is the region's time. Best capacity is the hour "
        "with the highest placement scores, and Most available is when probes got instances most often. Each has its "
        "lead over the worst, in points."
    )

    types: tuple[str, ...] = shared.types_argument(required=True)
    plot: Path | None = shared.plot_option()
