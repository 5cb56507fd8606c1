"""A month of one type on spot, on demand and under each commitment."""

from dataclasses import replace

from forecast.offers.scope import Scope
from forecast.plan.costing import Costing, cost_plan
from forecast.plan.items import Total
from forecast.plan.options import ON_DEMAND, SPOT
from forecast.plan.plan import Phase, Plan
from forecast.prices.model.output import REACH
from spotcast.pages.context import Context
from spotcast.pages.decisions import whether_to_commit
from spotcast.pages.page import Decision, Grid, Part
from spotcast.render.numbers import UNKNOWN, dollars
from spotcast.render.plans import months_to_break_even
from spotcast.render.tables import Column
from spotcast.render.text import sentences
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, plural
from storage.domain.times import DAY

_HOURS_A_MONTH = 720


def commitments(context: Context, scope: Scope) -> tuple[Part, Decision | None, list[Notice]]:
    """For the scope's one type, with a warning if a month's work would never finish on spot."""
    (name,), nodes = scope.names, context.job.nodes
    plan = Plan([Phase("a month", name, nodes, _HOURS_A_MONTH)], risk=context.job.risk)
    inquiry = replace(context.inquiry(scope), reserved_rates=context.service.store.reserved_rates(context.view.now))
    try:
        costing = cost_plan(plan, inquiry, None)
    except NoAnswer as nothing:
        return Part(nothing.reason.message), None, []

    totals = sorted(costing.totals.values(), key=lambda total: total.cost.expected)
    columns: list[Column[Total]] = [
        Column("Way to buy", lambda total: total.option.name[0].upper() + total.option.name[1:], is_number=False),
        Column("Region", lambda total: total.option.quotes[0].estimate.offer.place.region or UNKNOWN, is_number=False),
        Column("A month", lambda total: dollars(total.cost.expected)),
    ]
    committed = [total for total in totals if total.option.years]
    if committed:
        columns += [
            Column("Commits you to", lambda total: dollars(terms.usd) if (terms := costing.terms(total)) else ""),
            Column("Beats on-demand after", lambda total: months_to_break_even(costing.terms(total), ON_DEMAND)),
            Column("Beats spot after", lambda total: months_to_break_even(costing.terms(total), SPOT)),
        ]
    caption = f"For {plural(nodes, 'node')} in full use, {_HOURS_A_MONTH} hours a month, so the best region can differ."
    if spot := costing.totals.get(SPOT):
        counted = "counts its interruptions" if spot.basis else "counts no interruption"
        caption += (
            f" Spot {counted}, and holds its forecast flat after {REACH // DAY} days, which understates its risk."
        )
    text = (
        _about(costing, committed[0])
        if committed
        else "No commitment's rate is known for this type, so there is no break-even to tell."
    )
    stalled = [each for each in costing.notices if each.code == Code.SPOT_STALLED]
    return Part(text, Grid.of(totals, columns), caption), whether_to_commit(name, costing), stalled


def _about(costing: Costing, cheapest: Total) -> str:
    terms = costing.terms(cheapest)
    words = f"The cheapest commitment, {cheapest.option.name}, binds you to {dollars(terms.usd if terms else None)}."
    verdicts = []
    for rival in filter(costing.totals.__contains__, (ON_DEMAND, SPOT)):
        months = months_to_break_even(terms, rival)
        verdicts.append(f"never beats {rival}" if months == "never" else f"beats {rival} after {months}")
    return sentences(words, f"In full use it {', and '.join(verdicts)}." if verdicts else "")
