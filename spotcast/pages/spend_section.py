"""The month's spend."""

from collections.abc import Sequence
from dataclasses import replace

from forecast.spend.costs import JobCost, MonthsSpend
from spotcast.pages.page import Bar, Figure, Grid, Part, Spend
from spotcast.render import spending
from spotcast.render.numbers import count, dollars, percent
from spotcast.render.tables import Column
from storage.domain.times import Interval

_CAPTION = (
    "On-demand is the same hours at the list price in the job's region. Best pool is the one allowed pool that "
    "turned out cheapest for them, which only hindsight can tell. It may have lacked capacity, and no cost "
    f"of getting there is counted. {spending.TERMS}"
)


def spend_section(spend: MonthsSpend, month: Interval, is_past: bool, budget: float | None) -> Spend:
    """For a month that is over, or for this one so far."""
    jobs, name, warnings = spend.jobs, spending.month_name(month), [notice.message for notice in spend.notices]
    if not jobs:
        return Spend(name, [], [], Part(spending.summary(spend, budget, month if is_past else None)), None, warnings)

    nodes = Column[JobCost]("Nodes", _cluster, is_number=False)
    which = replace(spending.WHICH, heading="Which was")
    columns = [
        spending.JOB,
        nodes,
        spending.ZONE,
        *spending.how_bought(jobs),
        spending.SPENT,
        spending.ON_DEMAND,
        spending.BEST_POOL,
        which,
    ]
    figures = _figures(spend, budget, is_past)
    table = Part(
        spending.why_at_least(spend) if figures else "No job has a price, so the spend is unknown.",
        Grid.of(jobs, columns),
        _CAPTION,
    )
    moves = None if is_past else _running(spending.under_way(jobs))
    return Spend(name, figures, _bars(spend), table, moves, warnings)


def _cluster(each: JobCost) -> str:
    return f"{count(each.job.nodes)} x {each.place.instance_type if each.place else '?'}"


def _figures(spend: MonthsSpend, budget: float | None, is_past: bool) -> list[Figure]:
    if not spend.is_known:
        return []

    def figure(label: str, usd: float) -> Figure:
        remark = f"{percent(usd / budget)} of the {dollars(budget)} budget" if budget else ""
        return Figure(label, f"At least {dollars(usd)}" if spend.gaps else dollars(usd), remark)

    figures = [figure("Spent" if is_past else "Spent so far", spend.spent_usd)]
    if not is_past:
        figures.append(figure("By the month's end", spend.projected_usd))
    if found := spending.against_on_demand(spend.jobs):
        saving = found.on_demand - found.spent
        label = "Saved against on-demand" if saving >= 0 else "Paid above on-demand"
        remark = f"{percent(abs(saving) / found.on_demand)} of on-demand's cost"
        figures.append(Figure(label, dollars(abs(saving)), f"{remark}, for {found.scope}" if found.scope else remark))
    return figures


def _bars(spend: MonthsSpend) -> list[Bar]:
    """On-demand has one only if it covers all the jobs that were priced, since bars invite comparison."""
    amounts = {f"Spent {spending.HOW_BOUGHT[purchase]}": usd for purchase, usd in spend.by_purchase.items()}
    if (found := spending.against_on_demand(spend.jobs)) and not found.scope:
        amounts["Had all been on demand"] = found.on_demand
    if len(amounts) < 2:
        return []
    return [Bar(label, dollars(usd), usd / max(amounts.values())) for label, usd in amounts.items()]


def _running(jobs: Sequence[JobCost]) -> Part | None:
    by_the_end, spike = (
        replace(spending.MONTH, heading="By the month's end"),
        replace(spending.SPIKE, heading="Spike risk"),
    )
    columns = [
        spending.JOB,
        *spending.how_bought(jobs),
        spending.PER_HOUR,
        by_the_end,
        spike,
        *spending.advice_columns(jobs),
    ]
    return Part("", Grid.of(jobs, columns), spending.ABOUT_MOVES) if jobs else None
