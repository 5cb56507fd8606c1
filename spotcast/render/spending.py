"""The sentences and columns for a month's spend."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from forecast.advice.choice import Advice
from forecast.spend.hindsight import OtherWays
from forecast.spend.month import JobCost, totals
from spotcast.render.numbers import UNKNOWN, chance, count, dollars, percent
from spotcast.render.tables import Column, Use
from spotcast.render.text import sentences
from storage.domain.times import Interval, to_datetime

TERMS = "These are estimates from list prices, for compute alone, and not a bill. Months are in UTC."
ABOUT_MOVES = "A move's saving is to the job's end, or for a week if it has none."


class Against(NamedTuple):
    """What the jobs spent, beside what another way to run them would have cost."""

    spent: float
    other: float
    scope: str  # which jobs, if the other cost is not known for all that ran


def _against(jobs: Sequence[JobCost], other_cost: Callable[[OtherWays], float | None]) -> Against | None:
    """Over the jobs whose other cost is known, so that like is set against like. None if there are none."""
    ran = [(job.spent_usd, other_cost(job.other_ways)) for job in jobs if job.spent_usd]
    known = [(spent, other) for spent, other in ran if other is not None]
    if not known:
        return None
    scope = "" if len(known) == len(ran) else f"{len(known)} of {len(ran)} jobs"
    return Against(sum(spent for spent, _ in known), sum(other for _, other in known), scope)


def against_on_demand(jobs: Sequence[JobCost]) -> Against | None:
    """The spend, beside the same hours on demand."""
    return _against(jobs, lambda ways: ways.on_demand_usd)


def against_best_pools(jobs: Sequence[JobCost]) -> Against | None:
    """The spend, beside the same hours in the pools that turned out cheapest."""
    return _against(jobs, lambda ways: ways.best_pool_usd)


def month_name(month: Interval) -> str:
    """As in March 2026."""
    return to_datetime(month[0]).strftime("%B %Y")


def summary(jobs: Sequence[JobCost], budget: float | None, past_month: Interval | None) -> str:
    """The spend, against the budget, on-demand and the best pools."""

    def against_budget(amount: float) -> str:
        return dollars(amount) + (f" ({percent(amount / budget)} of the budget)" if budget else "")

    if past_month and not jobs:
        return f"No job is known to have run in {month_name(past_month)}."
    total = totals(jobs)
    if total is None:
        return ""
    opening = "At least" if total.unpriced else "About"
    when = (
        f"in {month_name(past_month)}"
        if past_month
        else f"this month, and {against_budget(total.projected_usd)} by its end"
    )
    return sentences(
        f"{opening} {against_budget(total.spent_usd)} spent {when}.", _about_on_demand(jobs), _about_best(jobs)
    )


def _about_on_demand(jobs: Sequence[JobCost]) -> str:
    found = against_on_demand(jobs)
    if found is None:
        return ""
    hours = f"{found.scope} where it is known" if found.scope else "same hours"
    opening = f"For the {hours}, on-demand would have cost {dollars(found.other)}"
    saving = found.other - found.spent
    if saving < 0:
        return f"{opening}, which is {dollars(-saving)} less."
    return f"{opening}, so spot saved {dollars(saving)} ({percent(saving / found.other)})."


def _about_best(jobs: Sequence[JobCost]) -> str:
    found = against_best_pools(jobs)
    if found is None:
        return ""
    gap = round(found.spent - found.other, 6)
    subject = f"For the {found.scope} where it is known, the" if found.scope else "The"
    if not gap:
        return f"{subject} best allowed pools would have cost no less."
    difference = f"{dollars(abs(gap))} {'less' if gap > 0 else 'more'}"
    return f"{subject} best allowed pools would have cost {dollars(found.other)}, which is {difference}."


def _best_place(job: JobCost) -> str:
    best = job.other_ways.best_pool
    return UNKNOWN if best is None else "its own" if best == job.place else best.label


def _move_advice(job: JobCost) -> str:
    if not job.is_running:
        return "not running"
    if job.advice is None:
        return UNKNOWN
    if job.move_to is None:
        return "stay"
    how = "on-demand in " if job.advice.advice is Advice.ON_DEMAND else ""
    return f"{how}{job.move_to.label} saves {dollars(job.move_saving_usd)}"


JOB = Column[JobCost]("Job", lambda each: each.job.name, is_number=False, use=Use.NEEDED)
ZONE = Column[JobCost]("Zone", lambda each: each.place.label if each.place else UNKNOWN, is_number=False)
SPENT = Column[JobCost]("Spent", lambda each: dollars(each.spent_usd), use=Use.NEEDED)
ON_DEMAND = Column[JobCost]("On-demand", lambda each: dollars(each.other_ways.on_demand_usd))
BEST_POOL = Column[JobCost]("Best pool", lambda each: dollars(each.other_ways.best_pool_usd))
WHICH = Column[JobCost]("Which", _best_place, is_number=False, use=Use.LOW)
PER_HOUR = Column[JobCost]("Per hour", lambda each: dollars(each.usd_per_hour))
SPIKE = Column[JobCost]("Spike", lambda each: chance(each.spike_probability))
MONTH = Column[JobCost]("Month", lambda each: dollars(each.projected_usd), use=Use.HIGH)
MOVE = Column[JobCost]("Move?", _move_advice, is_number=False, use=Use.HIGH)


def columns(is_past: bool) -> list[Column[JobCost]]:
    """A month that is over has no forecast and no advice."""
    names: list[Column[JobCost]] = [
        JOB,
        Column("Nodes", lambda each: count(each.job.nodes), use=Use.LOW),
        Column("Type", lambda each: each.place.instance_type if each.place else UNKNOWN, False, Use.NEEDED),
        ZONE,
    ]
    if is_past:
        return [*names, SPENT, ON_DEMAND, BEST_POOL, WHICH]
    hindsight = [replace(column, use=Use.LOW) for column in (ON_DEMAND, BEST_POOL)]
    return [*names, PER_HOUR, SPIKE, replace(SPENT, heading="So far", use=Use.USUAL), *hindsight, MONTH, MOVE]
