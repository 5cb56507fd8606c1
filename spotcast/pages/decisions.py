"""What a report opens with: how the jobs and the budget stand, and each decision with what it is worth."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from forecast.advice.choice import Advice, Choice
from forecast.advice.next import Next
from forecast.offers.offer import Purchase
from forecast.plan.costing import Costing
from forecast.plan.options import ON_DEMAND
from forecast.spend.costs import JobCost, MonthsSpend, fallback_of, rows_by_name
from spotcast.pages.page import Amount, Decision, Status
from spotcast.render import costs
from spotcast.render.next import decision
from spotcast.render.numbers import UNKNOWN, chance, clock, dollar_rate, dollars, percent
from spotcast.render.spending import troubles
from spotcast.render.text import sentences
from storage.domain.errors import some_of
from storage.domain.times import spell_duration

_MOST_MOVES = 5  # the section on spend has them all
_ACTIONS = {
    Purchase.SPOT: "Use spot in {place.label}",
    Purchase.ON_DEMAND: "Use on-demand in {place.region}",
    Purchase.CAPACITY_BLOCK: "Reserve a Capacity Block in {place.label}",
    Purchase.FIXED: "Use {place.provider}'s {place.instance_type}, from the rate card",
}


def budget_status(spend: MonthsSpend, budget: float | None, month: str, is_past: bool) -> Status:
    """The month's spend, and whether it is over the budget or will be."""
    if not spend.is_known:
        return Status(f"The spend in {month} is unknown.", is_trouble=bool(budget and spend.jobs))
    least = "at least " if spend.gaps else ""
    spent, by_the_end = spend.spent_usd, spend.spent_usd if is_past else spend.projected_usd
    words = f"Spent {least}{dollars(spent)} in {month}"
    words += "." if is_past else f", and {least}{dollars(by_the_end)} by its end."
    if not budget:
        return Status(words)
    if spent > budget:
        verdict = f"over by {least}{dollars(spent - budget)}"
    elif by_the_end > budget:
        verdict = f"will be over by {least}{dollars(by_the_end - budget)}"
    else:
        verdict = f"{'at most ' if spend.gaps else ''}{dollars(budget - by_the_end)} to spare"
    return Status(f"Budget of {dollars(budget)}: {verdict}. {words}", is_trouble=by_the_end > budget)


def where_to_run(choice: Choice, tz: tzinfo) -> Decision:
    """What to buy of one type."""
    best, ranking = choice.to_buy, choice.ranking
    action = _ACTIONS[best.offer.purchase].format(place=best.offer.place)
    if best.start > ranking.now:
        action += clock(best.start, tz, ", from %a %d %b %H:%M")
    if best.exceeds_quota:
        action += ", once your quota is raised"
    if best.is_stalled:
        action += ", but the job is unlikely to finish"
    terms = f"{spell_duration(best.seconds)} {costs.basis(best)}".rstrip()
    cost = Amount(dollars(best.total.expected), f"{terms}, {dollar_rate(best.usd_per_hour)} a node-hour")
    return Decision(ranking.instance_type, ranking.instance_type, action, cost, saving_of(choice))


def saving_of(choice: Choice) -> Amount | None:
    """Against on-demand, which for spot is that of the same region. None where on-demand is what is advised."""
    best, on_demand = choice.to_buy, choice.ranking.on_demand
    if best.offer.purchase is Purchase.ON_DEMAND:
        return None
    usd = best.on_demand_usd if best.is_spot else on_demand and on_demand.cost.expected
    return _against_on_demand(best.total.expected, usd)


def _against_on_demand(usd: float, on_demand_usd: float | None) -> Amount:
    if not on_demand_usd:
        return Amount(UNKNOWN, "the on-demand price is unknown")
    saved = on_demand_usd - usd
    return Amount(dollars(saved), f"{percent(saved / on_demand_usd)} of {dollars(on_demand_usd)} on demand")


def job_troubles(jobs: Sequence[JobCost]) -> Iterator[Status]:
    """Each job that is down or must go on demand, and then those that run on demand instead of spot."""
    by_name = rows_by_name(jobs)
    for rows in by_name.values():
        if words := sentences(*troubles(rows)):
            yield Status(words, is_trouble=True)
    if on_demand := [name for name, rows in by_name.items() if fallback_of(rows)]:
        yield Status(f"Running on demand instead of spot: {some_of(on_demand)}.", is_trouble=True)


def for_jobs(jobs: Sequence[JobCost]) -> list[Decision]:
    """The next step of each job that has `work`, and then the other jobs' moves that save most."""
    found, moves = [], []
    for name, rows in rows_by_name(jobs).items():
        # Each of a job's rows has the same progress.
        steps = {each.job: each.progress.next for each in rows if each.progress and each.progress.next}
        found += [_next_step(name, advice) for advice in steps.values()]
        moves += [(name, each.advice) for each in rows if each.job not in steps and each.advice and each.move_to]
    moves.sort(key=lambda move: -_saved_by(move[1]))
    return [*found, *(_move(name, choice) for name, choice in moves[:_MOST_MOVES])]


def _next_step(name: str, advice: Next) -> Decision:
    odds = advice.all_in.course.finish_probability
    on_time = "" if odds is None else f", {'>99%' if odds > 0.995 else chance(odds)} on time"
    cost = Amount(dollars(advice.all_in.cost.expected), f"for the rest{on_time}")
    return Decision(f"Job {name}", "spend", sentences(*decision(advice)).removesuffix("."), cost, None)


def _saved_by(move: Choice) -> float:
    return move.saving.usd if move.saving else 0


def _move(name: str, choice: Choice) -> Decision:
    how = "on-demand in " if choice.advice is Advice.ON_DEMAND else ""
    move, saved = choice.estimate, _saved_by(choice)
    cost = Amount(dollars(move.total.expected), f"for {spell_duration(move.job.duration)} more")
    saving = Amount(dollars(saved), "against staying") if saved > 0 else None
    return Decision(f"Job {name}", "spend", f"Move to {how}{move.offer.place.label}", cost, saving)


def how_to_buy(costing: Costing) -> Decision:
    """For a plan."""
    best, on_demand = costing.best, costing.totals.get(ON_DEMAND)
    usd = costing.cost_alone(best)
    saving = None if best is on_demand else _against_on_demand(usd, on_demand and on_demand.cost.expected)
    return Decision("The plan", "plan", f"Use {best.option.name}", Amount(dollars(usd), "in all"), saving)


def whether_to_commit(name: str, month: Costing) -> Decision | None:
    """From a month of one type in full use. None unless a commitment is then the cheapest way to buy."""
    best, terms = month.lowest, month.terms(month.lowest)
    others = [total for total in month.totals.values() if not total.option.years]
    if not (terms and others):
        return None
    rival = min(others, key=lambda total: total.cost.expected)
    action = f"Only if always in use: {best.option.name}, which binds you to {dollars(terms.usd)}"
    saving = Amount(dollars(rival.cost.expected - best.cost.expected), f"a month, against {rival.option.name}")
    return Decision(name, name, action, Amount(dollars(best.cost.expected), "a month"), saving)
