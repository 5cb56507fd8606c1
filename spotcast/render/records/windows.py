"""The fields of `best-window`."""

from typing import NamedTuple

from forecast.advice.choice import Choice
from forecast.advice.estimate import Estimate
from forecast.offers.blocks import Status
from spotcast.render.records.fields import ALL_IN, COSTS, FLAG, NUMBER, PLACE, RISKS, TEXT, WHOLE, Fields, within


class Window(NamedTuple):
    """A row of `best-window`."""

    choice: Choice
    overall_rank: int | None
    block_status: Status | None  # of its type


_OF_ESTIMATE: Fields[Estimate] = {
    **PLACE,
    "start": (WHOLE, lambda each: each.start),
    "end": (WHOLE, lambda each: each.end),
    "nodes": (WHOLE, lambda each: each.job.nodes),
    "accelerator_count": (NUMBER, lambda each: each.offer.spec.accelerator_count),
    "usd_per_hour": (NUMBER, lambda each: each.usd_per_hour),
    **COSTS,
    "start_now_cost_usd": (NUMBER, lambda each: each.start_now_usd),
    "on_demand_cost_usd": (NUMBER, lambda each: each.on_demand_usd),
}
_OF_ON_DEMAND: Fields[Estimate] = {
    "cheapest_on_demand_region": (TEXT, lambda each: each.offer.place.region),
    "cheapest_on_demand_cost_usd": (NUMBER, lambda each: each.cost.expected),
}
_OF_MOVE: Fields[Choice] = {
    "stay_cost_usd": (NUMBER, lambda each: each.staying and each.staying.total.expected),
    "move_saving_usd": (NUMBER, lambda each: each.saving and each.saving.usd),
    "move_saving_probability": (NUMBER, lambda each: each.saving and each.saving.probability),
    "stay_reason": (TEXT, lambda each: each.saving and each.saving.stay_reason),
}
_OF_BLOCK: Fields[Estimate] = {
    "block_cost_usd": (NUMBER, lambda each: each.cost.expected),
    "block_zone": (TEXT, lambda each: each.offer.place.availability_zone),
    "block_start_at": (WHOLE, lambda each: each.start),
    "block_end_at": (WHOLE, lambda each: each.offer.block and each.offer.block.end),
}
WINDOW_FIELDS: Fields[Window] = {
    "rank": (WHOLE, lambda row: row.choice.rank),
    "advice": (TEXT, lambda row: row.choice.advice),
    **within(lambda row: row.choice.estimate, _OF_ESTIMATE),
    **within(lambda row: row.choice.ranking.on_demand, _OF_ON_DEMAND),
    **within(lambda row: row.choice.estimate, RISKS),
    "exceeds_quota": (FLAG, lambda row: row.choice.estimate.exceeds_quota),
    "transfer_cost_usd": (NUMBER, lambda row: row.choice.estimate.transfer_usd),
    **within(lambda row: row.choice, _OF_MOVE),
    **within(lambda row: row.choice.estimate, ALL_IN),
    "overall_rank": (WHOLE, lambda row: row.overall_rank),
    "block_status": (TEXT, lambda row: row.block_status),
    **within(lambda row: row.choice.ranking.best_block, _OF_BLOCK),
    "purchase": (TEXT, lambda row: row.choice.estimate.offer.purchase),
}
