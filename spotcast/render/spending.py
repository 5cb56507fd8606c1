"""The sentences and columns for a month's spend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from forecast.advice.choice import Advice
from forecast.spend.costs import JobCost, MonthsSpend
from spotcast.render.numbers import UNKNOWN, chance, count, dollars, percent
from spotcast.render.tables import Column, Use
from spotcast.render.text import sentences
from storage.domain.codes import Code
from storage.domain.frames import CAPACITY_BLOCK, ON_DEMAND_PURCHASE, SPOT
from storage.domain.times import Interval, to_datetime

TERMS = "These are estimates from list prices, for compute alone, and not a bill. Months are in UTC."
ABOUT_MOVES = "A move's saving is to the job's end, or for a week if it has none."
HOW_BOUGHT = {SPOT: "on spot", ON_DEMAND_PURCHASE: "on demand", CAPACITY_BLOCK: "in Capacity Blocks"}
_LEFT_OUT = {
    Code.USAGE_INCOMPLETE: "not all of the account's events have been read",
    Code.LAUNCH_MISSED: "some launches were not recorded",
    Code.END_NOT_SEEN: "the end of some instances was not seen",
    Code.JOB_UNPRICED: "some hours have no price",
}


class Against(NamedTuple):
    """What the jobs spent, beside what the same hours would have cost on demand."""

    spent: float
    on_demand: float
    scope: str  # which jobs, if the on-demand cost is not known for all that ran


def against_on_demand(jobs: Sequence[JobCost]) -> Against | None:
    """Over the jobs whose on-demand cost is known, so that like is set against like. None if none ran on spot."""
    ran = [each for each in jobs if each.spent_usd or each.other_ways.on_demand_usd]
    known = [each for each in ran if each.other_ways.on_demand_usd]
    if not any(each.purchase == SPOT for each in known):
        return None
    names, all_names = ({each.job.name for each in some} for some in (known, ran))
    scope = "" if len(known) == len(ran) else f"{len(names)} of {len(all_names)} jobs"
    on_demand = sum(each.other_ways.on_demand_usd or 0 for each in known)
    return Against(sum(each.spent_usd or 0 for each in known), on_demand, scope)


def why_at_least(spend: MonthsSpend) -> str:
    """A sentence on what is left out, if anything is."""
    return f"It may be more, since {', and '.join(_LEFT_OUT[gap] for gap in spend.gaps)}." if spend.gaps else ""


def month_name(month: Interval) -> str:
    """As in March 2026."""
    return to_datetime(month[0]).strftime("%B %Y")


def summary(spend: MonthsSpend, budget: float | None, past_month: Interval | None) -> str:
    """The spend, against the budget and against on-demand."""

    def against_budget(amount: float) -> str:
        return dollars(amount) + (f" ({percent(amount / budget)} of the budget)" if budget else "")

    if past_month and not spend.jobs:
        return f"No job is known to have run in {month_name(past_month)}."
    if not spend.is_known:
        return ""
    opening, bound = ("At least", "at least ") if spend.gaps else ("About", "")
    when = f"this month, and {bound}{against_budget(spend.projected_usd)} by its end"
    if past_month:
        when = f"in {month_name(past_month)}"
    total = f"{opening} {against_budget(spend.spent_usd)} spent {when}."
    return sentences(total, why_at_least(spend), _split(spend), _about_on_demand(spend.jobs))


def _split(spend: MonthsSpend) -> str:
    if set(spend.by_purchase) <= {SPOT}:
        return ""
    parts = [f"{dollars(usd)} {HOW_BOUGHT[purchase]}" for purchase, usd in spend.by_purchase.items()]
    return f"That is {' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}."


def _about_on_demand(jobs: Sequence[JobCost]) -> str:
    found = against_on_demand(jobs)
    if found is None:
        return ""
    hours = f"{found.scope} where it is known" if found.scope else "same hours"
    opening = f"For the {hours}, on-demand would have cost {dollars(found.on_demand)}"
    saving = found.on_demand - found.spent
    if saving < 0:
        return f"{opening}, which is {dollars(-saving)} less."
    return f"{opening}, so spot saved {dollars(saving)} ({percent(saving / found.on_demand)})."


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
BOUGHT = Column[JobCost]("Bought", lambda each: HOW_BOUGHT[each.purchase], is_number=False, use=Use.NEEDED)
SPENT = Column[JobCost]("Spent", lambda each: dollars(each.spent_usd), use=Use.NEEDED)
ON_DEMAND = Column[JobCost]("On-demand", lambda each: dollars(each.other_ways.on_demand_usd))
BEST_POOL = Column[JobCost]("Best pool", lambda each: dollars(each.other_ways.best_pool_usd))
WHICH = Column[JobCost]("Which", _best_place, is_number=False, use=Use.LOW)
PER_HOUR = Column[JobCost]("Per hour", lambda each: dollars(each.usd_per_hour))
SPIKE = Column[JobCost]("Spike", lambda each: chance(each.spike_probability))
MONTH = Column[JobCost]("Month", lambda each: dollars(each.projected_usd), use=Use.HIGH)
MOVE = Column[JobCost]("Move?", _move_advice, is_number=False, use=Use.HIGH)


def how_bought(jobs: Sequence[JobCost]) -> list[Column[JobCost]]:
    """A column for the way of buying, unless all is spot."""
    return [BOUGHT] if any(each.purchase != SPOT for each in jobs) else []


def columns(jobs: Sequence[JobCost], is_past: bool) -> list[Column[JobCost]]:
    """A month that is over has no forecast and no advice."""
    names: list[Column[JobCost]] = [
        JOB,
        Column("Nodes", lambda each: count(each.job.nodes), use=Use.LOW),
        Column("Type", lambda each: each.place.instance_type if each.place else UNKNOWN, False, Use.NEEDED),
        ZONE,
        *how_bought(jobs),
    ]
    if is_past:
        return [*names, SPENT, ON_DEMAND, BEST_POOL, WHICH]
    return [
        *names,
        PER_HOUR,
        SPIKE,
        replace(SPENT, heading="So far", use=Use.USUAL),
        replace(ON_DEMAND, use=Use.LOW),
        MONTH,
        MOVE,
    ]
