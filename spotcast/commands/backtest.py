"""`forecast backtest`: how good the answers would have been."""

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option, setting


@shared.request
class Request(shared.Interruptions, shared.PriceQuery):
    """How well the forecasts and the advice would have done on your stored prices.

    It trains the models at each origin, which takes a second or two in a large store.
    """

    examples = ("backtest p4d --origins 20 --duration 1d", "backtest p4d --duration 2w --move-time 30m")
    columns_help = (
        "Errors are mean absolute log errors; at 7d the seasonal naive forecast is the last price. Each model's own "
        "error has that of their mix as its baseline, and its weight is its share of the median. Coverage is for "
        "pools that had moved in the last two weeks. A spike warning is a chance of 20% or more, and its baseline is "
        "to warn at random. Costs add up one job per type and origin. Only the all-in measures have interruptions: "
        "they play a job with a quarter of its duration to spare against the probes that came, and their baseline goes "
        "by the price alone. cost_vs_one_region follows `next` across regions, against the best region alone. "
        "For moves, each job starts in its best placement and asks once a day. Its saving is "
        "against staying put, and its baseline moves whenever another pool is cheaper."
    )

    types: tuple[str, ...] = shared.types_argument(required=False)
    duration: int = setting("How long the job to be placed runs.")
    within: int = setting("Its latest start.")
    wait_cost: float | None = setting("What a day's delay is worth. 0 tests the cheapest start.")
    since: str = option(kinds.PERIOD, "How far back the test reaches.", "365d")
    origins: int = option(kinds.whole_number(1000), "How many past times to forecast from.", "8")
    move_time: int = setting("Given here, it also tests the advice to stay or move, with moves that take this long.")
    data: float | None = option(kinds.SIZE, "Data that must follow a move, such as 5TB.")
    transfer_rate: float | None = setting("The price of moving data, per GB. By default 0.02, and 0.09 between clouds.")

    @property
    def tests_moves(self) -> bool:
        """The setting alone doesn't ask for this, since it always has a value."""
        return "move_time" in self.given
