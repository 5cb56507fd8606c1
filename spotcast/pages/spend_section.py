"""The month's spend."""

from collections.abc import Sequence
from dataclasses import replace

from forecast.spend.month import JobCost, totals
from spotcast.pages.page import Bar, Figure, Grid, Part, Spend
from spotcast.render import spending
from spotcast.render.numbers import count, dollars, percent
from spotcast.render.tables import Column
from storage.domain.errors import Notice
from storage.domain.times import Interval

_CAPTION = (
    "On-demand is the same hours at the list price in the job's region. Best pool is the one allowed pool that "
    "turned out cheapest for them, which only hindsight can tell. It may have lacked capacity, and no cost "
    f"of getting there is counted. {spending.TERMS}"
)


def spend_section(
    jobs: Sequence[JobCost], notices: Sequence[Notice], month: Interval, is_past: bool, budget: float | None
) -> Spend:
    """For a month that is over, or for this one so far."""
    name, warnings = spending.month_name(month), [notice.message for notice in notices]
    if not jobs:
        return Spend(name, [], [], Part(spending.summary(jobs, budget, month if is_past else None)), None, warnings)

    nodes = Column[JobCost]("Nodes", _cluster, is_number=False)
    which = replace(spending.WHICH, heading="Which was")
    columns = [spending.JOB, nodes, spending.ZONE, spending.SPENT, spending.ON_DEMAND, spending.BEST_POOL, which]
    figures = _figures(jobs, budget, is_past)
    table = Part("" if figures else "No job has a price, so the spend is unknown.", Grid.of(jobs, columns), _CAPTION)
    moves = None if is_past else _running([each for each in jobs if each.is_running and each.is_priced])
    return Spend(name, figures, _bars(jobs), table, moves, warnings)


def _cluster(each: JobCost) -> str:
    return f"{count(each.job.nodes)} x {each.place.instance_type if each.place else '?'}"


def _figures(jobs: Sequence[JobCost], budget: float | None, is_past: bool) -> list[Figure]:
    total = totals(jobs)
    if total is None:
        return []
    without = [f"without {total.unpriced} of {len(jobs)} jobs"] if total.unpriced else []

    def figure(label: str, usd: float) -> Figure:
        remarks = [f"{percent(usd / budget)} of the {dollars(budget)} budget"] if budget else []
        return Figure(label, dollars(usd), ", ".join([*remarks, *without]))

    figures = [figure("Spent" if is_past else "Spent so far", total.spent_usd)]
    if not is_past:
        figures.append(figure("By the month's end", total.projected_usd))
    if found := spending.against_on_demand(jobs):
        saving = found.other - found.spent
        label = "Saved against on-demand" if saving >= 0 else "Paid above on-demand"
        figures.append(Figure(label, dollars(abs(saving)), _share(saving, found.other, "on-demand's cost", found)))
    if found := spending.against_best_pools(jobs):
        gap = round(found.spent - found.other, 6)
        label = "Paid above the best pools" if gap >= 0 else "Paid below the best pools"
        figures.append(Figure(label, dollars(abs(gap)), _share(gap, found.spent, "the spend", found)))
    return figures


def _share(part: float, whole: float, of_what: str, found: spending.Against) -> str:
    words = f"{percent(abs(part) / whole)} of {of_what}"
    return f"{words}, for {found.scope}" if found.scope else words


def _bars(jobs: Sequence[JobCost]) -> list[Bar]:
    """Only amounts that cover all the jobs which were priced, since bars invite comparison."""
    on_demand, best = spending.against_on_demand(jobs), spending.against_best_pools(jobs)
    amounts = {
        "On-demand": on_demand.other if on_demand and not on_demand.scope else None,
        "Spent on spot": sum(each.spent_usd or 0 for each in jobs),
        "Best allowed pools": best.other if best and not best.scope else None,
    }
    known = {label: usd for label, usd in amounts.items() if usd}
    if len(known) < 2:
        return []
    return [Bar(label, dollars(usd), usd / max(known.values())) for label, usd in known.items()]


def _running(jobs: Sequence[JobCost]) -> Part | None:
    by_the_end, spike = (
        replace(spending.MONTH, heading="By the month's end"),
        replace(spending.SPIKE, heading="Spike risk"),
    )
    columns = [spending.JOB, spending.PER_HOUR, by_the_end, spike, spending.MOVE]
    return Part("", Grid.of(jobs, columns), spending.ABOUT_MOVES) if jobs else None
