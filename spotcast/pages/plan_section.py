"""A plan's total cost, as `plan` works it out."""

from collections.abc import Mapping
from dataclasses import replace

from forecast.advice.workload import Workload, speeds_by_type
from forecast.offers.market import TypeOffers
from forecast.offers.scope import Scope
from forecast.plan.costing import Costing, cost_plan
from forecast.plan.plan import Plan
from spotcast.pages.context import Context
from spotcast.pages.decisions import how_to_buy
from spotcast.pages.page import Figure, Grid, Part, PlanSection, for_readers
from spotcast.render import plans
from spotcast.render.costs import cost_range
from spotcast.render.numbers import dollars, run_time
from spotcast.render.plan_tables import item_columns, total_columns
from spotcast.service.inquiries import scope_of_plan
from storage.domain.errors import Notice, some_of


def plan_section(context: Context, plan: Plan, scope: Scope) -> tuple[PlanSection, list[Notice]]:
    """Raises NoAnswer if the plan can't be priced, since its total was asked for."""
    inquiry = context.inquiry(scope_of_plan(plan, scope, context.service))
    inquiry = replace(inquiry, reserved_rates=context.service.store.reserved_rates(context.view.now))
    costing = _with_throughputs(cost_plan(plan, inquiry, None), context.throughputs)
    plan, best = costing.plan, costing.best
    notices = [*costing.notices, *plans.warnings(costing)]

    total, months = best.cost.expected, best.hours / plan.hours_per_month
    figures = [Figure("Total", dollars(total), f"{best.option.name}, in {run_time(best.hours)}")]
    if best.cost.low is not None and best.cost.low != best.cost.high:
        figures.append(Figure("80% range", cost_range(best.cost)))
    if months > 1:
        figures.append(Figure("A month", dollars(total / months), "on average"))
    caption = f"A month is {plan.hours_per_month:g} hours."
    if plan.tokens:
        figures.append(Figure("Per 1M tokens", dollars(plan.usd_per_million_tokens(total)), "with every item"))
        if untimed := [phase.name for phase in plan.phases if not phase.tokens]:
            caption += f" No tokens are counted for {some_of(untimed)}, since no speed was given."
    verdict = for_readers([*plans.verdict(costing), plans.room_for_interruptions(costing)])
    ways = Part(verdict, Grid.of(list(costing.totals.values()), total_columns(costing)), caption)
    items = Part("", Grid.of(best.items, item_columns(best)))
    return PlanSection(figures, ways, items, how_to_buy(costing), [notice.message for notice in notices]), notices


def _with_throughputs(costing: Costing, throughputs: Mapping[str, float]) -> Costing:
    """Gives those speeds to the phases that have none of their own."""
    offers = [quote.estimate.offer for quote in costing.best.option.quotes]
    types = [TypeOffers(offer.place.provider, offer.place.instance_type, offer.spec) for offer in offers]
    speeds, _ = speeds_by_type(Workload(costing.best.option.quotes[0].estimate.job, None, 1, throughputs), types)
    by_phase = {
        quote.phase: speeds.get(quote.estimate.offer.place.instance_type) for quote in costing.best.option.quotes
    }
    phases = [replace(phase, throughput=phase.throughput or by_phase.get(phase)) for phase in costing.plan.phases]
    return costing._replace(plan=replace(costing.plan, phases=phases))
