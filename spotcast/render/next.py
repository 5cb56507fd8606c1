"""The sentences, warnings, table and fields of `next`."""

import math
from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

from forecast.advice.next import Action, Next, Step
from forecast.advice.zones import Basis
from spotcast.render.costs import in_brackets
from spotcast.render.numbers import UNKNOWN, chance, dollars, moment, rate
from spotcast.render.records.fields import NUMBER, PLACE, TEXT, WHOLE, Fields, within
from spotcast.render.tables import Column, Use, grid
from spotcast.render.windows import where
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural
from storage.domain.times import spell_duration


class Line(NamedTuple):
    """A row of `next`."""

    step: Step
    advice: Next


NEXT_FIELDS: Fields[Line] = {
    "action": (TEXT, lambda line: line.step.action),
    **within(
        lambda line: line.step.estimate,
        {
            "purchase": (TEXT, lambda each: each.offer.purchase),
            **PLACE,
            "usd_per_hour": (NUMBER, lambda each: each.offer.usd_per_hour),
        },
    ),
    "nodes": (WHOLE, lambda line: line.advice.job.nodes),
    "ask_again_at": (WHOLE, lambda line: line.advice.ask_again_at),
    "all_in_cost_usd": (NUMBER, lambda line: line.advice.all_in.cost.expected),
    "all_in_low_usd": (NUMBER, lambda line: line.advice.all_in.cost.low),
    "all_in_high_usd": (NUMBER, lambda line: line.advice.all_in.cost.high),
    "all_in_basis": (TEXT, lambda line: line.advice.all_in.basis),
    "expected_end": (WHOLE, lambda line: line.advice.expected_end),
    "finish_probability": (NUMBER, lambda line: line.advice.all_in.course.finish_probability),
}


def what_to_do(advice: Next, tz: tzinfo) -> Iterator[str]:
    """The decision, when to ask again, and what the rest will cost."""
    yield from decision(advice)
    yield f"Ask again after a launch or a loss, and on {moment(advice.ask_again_at, tz)}."
    yield from about_the_rest(advice, tz)


def decision(advice: Next) -> Iterator[str]:
    """The steps, in a sentence or two."""
    *tries, last = advice.steps
    order = _order(last, advice)
    if not tries:
        yield f"{order[0].upper()}{order[1:]}."
    else:
        first = tries[0].estimate
        assert first
        others = f", then {plural(len(tries) - 1, 'other pool')}" if len(tries) > 1 else ""
        yield f"{'Move to' if advice.running else 'Launch on'} spot in {first.offer.place.label}{others}."
        yield f"If {'none has' if others else 'it has no'} capacity, {order}."


def _order(step: Step, advice: Next) -> str:
    if step.estimate is None:
        return "wait, and try again every few minutes"
    if step.action is Action.STAY:
        return f"stay {'in' if step.estimate.is_spot else 'on demand in'} {step.estimate.offer.place.label}"
    return f"{'move to on-demand' if advice.running else 'launch on demand'} in {step.estimate.offer.place.region}"


def about_the_rest(advice: Next, tz: tzinfo) -> Iterator[str]:
    """The quote, for a job that goes on following."""
    cost, odds = advice.all_in.cost, advice.all_in.course.finish_probability
    basis = ", going by what is typical" if advice.all_in.basis is Basis.TYPICAL else ""
    yield (
        f"The rest should cost {dollars(cost.expected)} all in{in_brackets(cost)}{basis}, "
        f"and end around {moment(advice.expected_end, tz)}."
    )
    if odds is not None and odds < 0.995 and not advice.seconds_late:
        yield f"The chance to be on time is {chance(odds)}."


def warnings(advice: Next) -> Iterator[Notice]:
    """For a job that will or may miss its deadline."""
    job = advice.job
    if job.deadline is None:
        return
    if advice.seconds_late:
        words = f"The job will be at least {spell_duration(max(advice.seconds_late, 60))} late."
        # Other nodes take a restart, whether or not the job is running.
        time_left = job.deadline - advice.now - job.risk.restart_time
        if time_left > 0:
            speed_up = job.duration / time_left
            words += (
                f" To be on time it must run {math.ceil(100 * speed_up) / 100:g} times as fast: on a faster type, "
                f"or on {plural(math.ceil(job.nodes * speed_up), 'node')} if it scales perfectly."
            )
        else:
            words += " Neither more nodes nor a faster type can make the deadline, though they would shorten the delay."
        yield Notice(Code.LATE, words)
    elif not advice.has_on_demand:
        message = (
            "No on-demand price is known within your quotas and limits, so the job can only wait, and may be late."
        )
        yield Notice(Code.FALLBACK_UNPRICED, message)


def table(advice: Next) -> str:
    """The steps in order."""
    columns: list[Column[Step]] = [
        Column("Action", lambda step: step.action.value, is_number=False, use=Use.NEEDED),
        Column("Where", lambda step: where(step.estimate) if step.estimate else UNKNOWN, False, Use.NEEDED),
        Column("$/hour", lambda step: rate(step.estimate.offer.usd_per_hour if step.estimate else None)),
    ]
    return grid(advice.steps, columns, "Go down the rows until one works:")
