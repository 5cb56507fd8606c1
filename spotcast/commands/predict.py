"""`forecast predict`: each pool's forecast by the hour."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.config.settings import LONGEST_JOB
from spotcast.request import shared
from spotcast.request.options import option
from storage.domain.times import HOUR


@shared.request
class Request(shared.PriceQuery, shared.Served):
    """Each pool's forecast by the hour, with an 80% band."""

    examples = ("predict p5 --horizon 3d --format csv",)

    types: tuple[str, ...] = shared.types_argument(required=True)
    horizon: int = option(kinds.duration(least=HOUR, most=LONGEST_JOB), "How far ahead to go.", "7d")
    plot: Path | None = shared.plot_option()
