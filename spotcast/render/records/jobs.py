"""The fields of `jobs`."""

from operator import attrgetter

from forecast.advice.next import Step
from forecast.offers.offer import Place
from forecast.spend.costs import JobCost
from forecast.spend.progress import Progress
from spotcast.render.records.fields import FLAG, NUMBER, TEXT, WHOLE, Fields, within
from storage.domain.frames import POOL_FIELDS, ZONE_FIELDS
from storage.domain.times import HOUR


def _place(prefix: str, names: list[str]) -> Fields[Place]:
    return {prefix + name: (TEXT, attrgetter(name)) for name in names}


_OF_STEP: Fields[Step] = {
    "next_action": (TEXT, lambda step: step.action),
    "next_purchase": (TEXT, lambda step: step.estimate and step.estimate.offer.purchase),
    **within(lambda step: step.estimate and step.estimate.offer.place, _place("next_", ["region", *ZONE_FIELDS])),
}
_OF_PROGRESS: Fields[Progress] = {
    "remaining_hours": (NUMBER, lambda progress: progress.remaining / HOUR),
    **within(lambda progress: progress.first_step, _OF_STEP),
    "expected_end": (WHOLE, lambda progress: progress.next and progress.next.expected_end),
    "finish_probability": (NUMBER, lambda progress: progress.finish_probability),
}


def job_fields(budget: float | None, is_complete: bool = True) -> Fields[JobCost]:
    """The budget, and whether any spend is left out, are for all jobs together."""
    return {
        "job_name": (TEXT, lambda each: each.job.name),
        **within(lambda each: each.place, _place("", POOL_FIELDS)),
        "purchase": (TEXT, lambda each: each.purchase),
        "nodes": (WHOLE, lambda each: each.job.nodes),
        "start": (WHOLE, lambda each: each.job.start),
        "end": (WHOLE, lambda each: each.job.end),
        "running": (FLAG, lambda each: each.is_running),
        "priced": (FLAG, lambda each: each.is_priced),
        "estimated_usd_per_hour": (NUMBER, lambda each: each.usd_per_hour),
        "spike_probability": (NUMBER, lambda each: each.spike_probability),
        "estimated_move_saving_usd": (NUMBER, lambda each: each.move_saving_usd),
        "advice": (TEXT, lambda each: each.advice and each.advice.advice),
        **within(lambda each: each.move_to, _place("move_to_", ["region", *ZONE_FIELDS])),
        **within(lambda each: each.progress, _OF_PROGRESS),
        "month_estimated_usd": (NUMBER, lambda each: each.spent_usd),
        "month_projected_usd": (NUMBER, lambda each: each.projected_usd),
        "month_complete": (FLAG, lambda each: is_complete),
        "monthly_budget_usd": (NUMBER, lambda each: budget),
        "source": (TEXT, lambda each: each.origin),
        "month_on_demand_usd": (NUMBER, lambda each: each.other_ways.on_demand_usd),
        "month_best_pool_usd": (NUMBER, lambda each: each.other_ways.best_pool_usd),
        **within(lambda each: each.other_ways.best_pool, _place("best_pool_", ["region", *ZONE_FIELDS])),
    }
