"""The sentences and columns for a month's spend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from forecast.advice.choice import Advice
from forecast.advice.next import Action
from forecast.spend.costs import JobCost, MonthsSpend
from forecast.spend.watched import WatchedJob
from spotcast.render.next import decision
from spotcast.render.numbers import UNKNOWN, chance, count, dollars, percent, run_time
from spotcast.render.tables import Column, Use
from spotcast.render.text import sentences
from storage.domain.codes import Code
from storage.domain.frames import CAPACITY_BLOCK, ON_DEMAND_PURCHASE, SPOT
from storage.domain.times import HOUR, Interval, to_datetime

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
    return sentences(*troubles(spend.jobs), total, why_at_least(spend), _split(spend), _about_on_demand(spend.jobs))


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


def troubles(jobs: Sequence[JobCost]) -> Iterator[str]:
    """For each described job that is down or can wait for spot no longer: that, and what to do."""
    for each in _first_rows(jobs).values():
        progress = each.progress
        if progress and progress.must_go_on_demand:
            yield f"Job {each.job.name} has no time left to wait for spot."
        elif each.is_up is False:
            yield f"Job {each.job.name} {'lacks some of its nodes' if each.is_running else 'is not running'}."
        else:
            continue
        if progress and progress.next:
            yield from decision(progress.next)


def _first_rows(jobs: Sequence[JobCost]) -> dict[WatchedJob, JobCost]:
    """Each job's row for the way in which it was bought last."""
    first: dict[WatchedJob, JobCost] = {}
    for each in jobs:
        first.setdefault(each.job, each)
    return first


def under_way(jobs: Sequence[JobCost]) -> list[JobCost]:
    """The rows that are running at a known price, and the first of each job that should be running and is not."""
    first = _first_rows(jobs)
    return [
        each
        for each in jobs
        if (each.is_running and each.is_priced) or (each.is_up is False and first[each.job] is each)
    ]


def _advice(job: JobCost) -> str:
    if step := job.progress and job.progress.first_step:
        offer = step.estimate.offer if step.estimate and step.action is Action.LAUNCH else None
        return f"launch {HOW_BOUGHT[offer.purchase]} in {offer.place.label}" if offer else step.action
    if not job.is_running:
        return "done" if job.progress and not job.progress.remaining else "not running"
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


def advice_columns(jobs: Sequence[JobCost]) -> list[Column[JobCost]]:
    """The advice, after the work that is left and the chance of being on time if any job has work."""
    first = _first_rows(jobs)

    def once(cell: Callable[[JobCost], str | None]) -> Callable[[JobCost], str]:
        return lambda each: (cell(each) or "") if first[each.job] is each or each.is_running else ""

    if not any(each.progress for each in jobs):
        return [Column("Move?", once(_advice), is_number=False, use=Use.HIGH)]
    return [
        Column("Left", once(lambda each: each.progress and run_time(each.progress.remaining / HOUR)), use=Use.HIGH),
        Column("On time", once(lambda each: each.progress and chance(each.progress.finish_probability)), use=Use.HIGH),
        Column("Next", once(_advice), is_number=False, use=Use.NEEDED),
    ]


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
        *advice_columns(jobs),
    ]
