"""The sentences of `plan`: the way to buy, when another would break even, and what is unsure about spot."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from forecast.advice.order import cost_of_waiting, obstacles
from forecast.availability.rule import LEAST_SPOT_SAVING
from forecast.plan.blocks import Stretch
from forecast.plan.costing import Costing, Terms, as_one_job
from forecast.plan.items import Total
from forecast.plan.options import ON_DEMAND, SPOT
from spotcast.render import caveats
from spotcast.render.blocks import PAID_UP_FRONT, what_and_when, why_no_block
from spotcast.render.costs import in_brackets
from spotcast.render.numbers import cents, dollars, moment, percent
from spotcast.render.text import sentences
from storage.domain import blocks
from storage.domain.codes import Code
from storage.domain.errors import Hint, Notice, Remedy, some_of

_ROUNDING = 1e-12


def verdict(costing: Costing) -> list[str]:
    """What to buy for the job alone, and then whatever has a lower total, with why that doesn't lead."""
    best, lowest = costing.best, costing.lowest
    is_undercut = lowest.cost.expected < best.cost.expected * (1 - _ROUNDING)
    words = [_spot_wins(costing, is_undercut)] if best.option.name == SPOT else list(_another_wins(costing))
    if is_undercut and (terms := costing.terms(lowest)):
        words.append(
            f"Under {lowest.option.name} its share would be {cents(best.cost.expected - lowest.cost.expected)} less, "
            f"but that commits you to {_commitment(terms)}, so it pays only if other work fills the rest."
        )
    elif is_undercut and lowest.option.name != SPOT:
        words.append(f"Under {lowest.option.name} it would cost {cents(lowest.cost.expected)}, {_why_not(lowest)}.")
    return words


def _commitment(terms: Terms) -> str:
    return f"{dollars(terms.usd)} over {terms.months:g} months"


def _why_not(total: Total) -> str:
    estimate = as_one_job(total)
    reasons = {
        "but exceeds your quota": obstacles(estimate).over_quota,
        "but at a price that is old": obstacles(estimate).old_price,
        "but on nodes of another size": total.option.is_other_shape,
        "but would spend much of its time waiting for capacity": cost_of_waiting(estimate)
        > LEAST_SPOT_SAVING * estimate.cost.expected,
        "which saves too little to be worth its interruptions": estimate.is_spot,
    }
    return next((reason for reason, applies in reasons.items() if applies), "which is not worth the wait")


def _another_wins(costing: Costing) -> Iterator[str]:
    best, spot = costing.best, costing.totals.get(SPOT)
    cost = f"{best.option.name} costs {cents(best.cost.expected)}"
    if spot is None:
        yield f"Of those known, {cost}."
    elif spot.cost.expected > best.cost.expected:
        yield f"Spot is not the cheapest: {cost}, and spot {cents(spot.cost.expected)}."
    else:
        yield f"Spot is not the best buy: {cost}."
        yield f"Spot would cost {cents(spot.cost.expected)}, {_why_not(spot)}."
    if terms := costing.terms(best):
        yield f"That is this job's share of {_commitment(terms)}, which pays even if nothing else uses it."


def _spot_wins(costing: Costing, is_undercut: bool) -> str:
    spot, on_demand = costing.best.cost, costing.totals.get(ON_DEMAND)
    cost = cents(spot.expected) + in_brackets(spot)
    if len(costing.totals) == 1:
        return f"Spot costs {cost}."
    if on_demand and spot.expected < on_demand.cost.expected:
        cost += f", {percent(1 - spot.expected / on_demand.cost.expected)} below on-demand"
    if not is_undercut:
        return f"Spot is the cheapest: {cost}."
    return f"Spot is the {'cheapest for this job alone' if costing.lowest.option.years else 'best buy'}: {cost}."


def about_a_plans_blocks(stretches: Sequence[Stretch], total_usd: float | None, tz: tzinfo) -> str:
    """`total_usd` is None where blocks are no way to buy the whole plan."""
    found = [each.estimate.offer.block for each in stretches if each.estimate and each.estimate.offer.block]
    reasons = list(dict.fromkeys(why_no_block(each.search, tz) for each in stretches if not each.estimate))
    if total_usd is None:
        return sentences(*reasons, "So no total with Capacity Blocks is shown." if found else "")
    which = what_and_when(found[0], tz)
    if len(found) > 1:
        which += f", and {len(found) - 1} more until {moment(found[-1].end - blocks.LOST_AT_END, tz)}"
    if reasons:
        reasons.append("Those phases are costed on demand.")
    return sentences(f"With Capacity Blocks it costs {dollars(total_usd)}: {which}.", PAID_UP_FRONT, *reasons)


def warnings(costing: Costing) -> Iterator[Notice]:
    """About the pools that the phases would run in, a quota in the way of the advice, and spot's lead."""
    for quote in costing.best.option.quotes:
        if quote.estimate.exceeds_quota and not quote.estimate.is_spot:
            yield caveats.over_quota(quote.estimate)
            break
    if spot := costing.totals.get(SPOT):
        yield from _about_pools(spot, costing.now)
        uncounted = [each.estimate for each in spot.option.quotes if each.estimate.is_spot and not each.estimate.all_in]
        if uncounted and costing.plan.interruption_overhead is None:
            types = some_of(each.offer.place.instance_type for each in uncounted)
            message = f"Spot is costed with no time lost to interruptions for {types}."
            yield Notice(Code.INTERRUPTIONS_NOT_COUNTED, message, Hint(Remedy.GET_EVIDENCE))
        yield from doubts_about_spot(costing, spot)


def _about_pools(spot: Total, now: int) -> Iterator[Notice]:
    """Phases in one pool would repeat a warning with other figures, so the largest that has it speaks for them all."""
    advised = [caveats.Advised(quote.estimate, quote.ranking) for quote in spot.option.quotes if quote.ranking]
    yield from caveats.about_forecasts([each.estimate for each in advised], now)
    advised.sort(key=lambda each: (each.estimate.job.nodes, each.estimate.cost.expected), reverse=True)
    once: dict[tuple[str, str], Notice] = {}
    for each in advised:
        for notice in caveats.about_each(each):
            # A later phase's evidence is old only by the time that it starts.
            if notice.code is not Code.OLD_EVIDENCE or each.ranking.now == now:
                once.setdefault((each.subject, notice.code), notice)
    yield from once.values()
    # The plan has its own warning for a missing on-demand price.
    yield from (notice for notice in caveats.about_all(advised) if notice.code != Code.ON_DEMAND_UNKNOWN)


def doubts_about_spot(costing: Costing, spot: Total) -> Iterator[Notice]:
    """Warns if spot loses, or wins by too little to be worth its interruptions."""
    if spot.cost.expected > min(map(costing.cost_alone, costing.totals.values())) * (1 + _ROUNDING):
        yield Notice(Code.SPOT_NOT_CHEAPEST, sentences(*verdict(costing)))
        return
    # By compute alone, since storage and transfer cost about the same either way.
    rivals = [total for total in costing.totals.values() if total is not spot and not total.option.years]
    rival = min(rivals, key=lambda total: total.compute_usd, default=None)
    if rival and spot.compute_usd >= (1 - LEAST_SPOT_SAVING) * rival.compute_usd:
        message = f"Spot saves under 5% on compute against {rival.option.name}, which is never interrupted."
        yield Notice(Code.SPOT_SAVES_LITTLE, message)


def room_for_interruptions(costing: Costing) -> str:
    """How much time spot may lose before on-demand is as cheap. Nothing if that is unknown, or none."""
    if not (overhead := costing.break_even_overhead):
        return ""
    longer = f"{percent(overhead)} longer" if overhead < 1 else f"{round(1 + overhead, 1):g} times as long"
    return f"Spot stays cheaper than on-demand unless interruptions make the job {longer}."


def months_to_break_even(terms: Terms | None, rival: str) -> str:
    """The months of full use after which a commitment has cost less than spot, or on-demand. Else nothing."""
    months = terms and (terms.months_to_beat_spot if rival == SPOT else terms.months_to_beat_on_demand)
    if not terms or not months:
        return ""
    return "never" if months > terms.months else f"{months:.1f} months"
