"""Which of the advised offers a launcher can buy, and the best document that can be made of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice
from forecast.advice.estimate import Estimate
from forecast.advice.unattended import ON_TIME, Entry, Fallback, Quoted, Sketch, best_document, quote
from forecast.availability.rule import LEAST_SPOT_SAVING
from forecast.offers.offer import Purchase
from spotcast.launchers.order import NEAR_THE_TOP, Rules, Target, about_unknown_regions, target_of, why_not_launchable
from spotcast.render.costs import total_with_basis
from spotcast.render.numbers import chance, dollars
from storage.domain.codes import Code
from storage.domain.errors import BadInput, NoAnswer, Notice, some_of
from storage.domain.times import iso


class Chosen(NamedTuple):
    """A document with its quote, and what the user must know about it."""

    quoted: Quoted
    notices: list[Notice]


def choose(choices: Sequence[Choice], rules: Rules, fallback: Fallback, most_entries: int | None) -> Chosen:
    """`choices` has everything that meets the job's limits, the advice first."""
    obstacle = why_not_launchable(choices[0].to_buy.offer, rules.launcher)
    left_out = list(about_unknown_regions([choice.estimate.offer for choice in choices], rules.launcher))
    choices = [each for choice in choices for each in _launchable(choice, rules.launcher)]
    if not choices:
        raise BadInput(
            f"{obstacle}, and there is no other offer. Leave out --launch, or change the types or launcher.",
            option="launch",
        )
    notices = [*_about_the_advice(choices[0], obstacle), *left_out]
    if fallback is Fallback.NEVER:
        choices = [choice for choice in choices if choice.estimate.is_spot]
        if not choices:
            raise NoAnswer(Code.NO_ALLOWED_POOL, "No spot pool can take the job. Leave out `--fallback never`.")
    elif not choices[0].to_buy.is_spot:
        return Chosen(quote([Sketch([], choices[0].to_buy)])[0], notices)

    entries, notes = _entries(choices, rules, fallback)
    on_demand = _on_demand(choices, entries, rules)
    usable = [each for each in on_demand if not each.exceeds_quota and _is_within_max_price(each)]
    if usable and fallback is not Fallback.NEVER:  # spot that costs nearly as much as on-demand is not worth a try
        ceiling = (1 - LEAST_SPOT_SAVING) * usable[0].cost.expected
        entries = [entry for entry in entries if entry[0].cost.expected < ceiling] or entries[:1]
    quoted = best_document(entries[:most_entries], usable, fallback, can_fall_back=rules.launcher != "fleet")
    if not quoted.estimate.fits and quoted.estimate.job.budget:
        message = (
            f"No document for {rules.launcher} keeps to --budget: the closest can cost "
            f"{dollars(quoted.estimate.total.highest)}. Following `forecast next` may cost less."
        )
        raise NoAnswer(Code.OVER_LIMIT, message)
    is_late = (quoted.estimate.finish_probability or 0) < ON_TIME and quoted.estimate.job.deadline is not None
    if not quoted.sketch.on_demand and (fallback is Fallback.AT_ONCE or (is_late and fallback is Fallback.AUTO)):
        notes.append(f"There is no fallback to on-demand, since {_why_no_fallback(on_demand, usable)}.")
    if is_late:
        message = f"Left alone, this document has a {chance(quoted.estimate.finish_probability)} chance to be on time."
        notices.append(Notice(Code.LAUNCH_MAY_BE_LATE, message))
    return Chosen(quoted, [*notices, *(Notice(Code.LAUNCHER, note) for note in notes)])


def _launchable(choice: Choice, launcher: str) -> Iterator[Choice]:
    """The choice, or what is left of it for a launcher that lacks a region."""
    if not any(why_not_launchable(each.offer, launcher) for each in (choice.estimate, choice.to_buy)):
        yield choice
    elif choice.advice is Advice.ON_DEMAND:
        # The ranking lists on-demand only in its best region.
        others = [each for each in choice.ranking.estimates if each.offer.purchase is Purchase.ON_DEMAND]
        others = [each for each in others if not why_not_launchable(each.offer, launcher)]
        yield from (choice._replace(estimate=each) for each in others[:1])


def _entries(choices: Sequence[Choice], rules: Rules, fallback: Fallback) -> tuple[list[Entry], list[str]]:
    """The pools that could stand in for the first, and notes on any near the top that can't."""
    best = choices[0].estimate
    pools = [best]
    for choice in choices[1:]:
        pool = choice.estimate
        is_worth_it = fallback is Fallback.NEVER or choice.advice is not Advice.ON_DEMAND
        if pool.is_spot and is_worth_it and not pool.exceeds_quota and _can_reach(pool, best, rules):
            pools.append(pool)

    notes, near_top = [], pools[:NEAR_THE_TOP]
    closed = rules.opt_in_regions - {best.offer.place.region}
    if unlike := [each.offer.place.instance_type for each in near_top if not _runs_the_same(each, best)]:
        notes.append(f"Left out, as needing another machine image or number of nodes: {some_of(unlike)}.")
    if regions := closed.intersection(each.offer.place.region for each in near_top):
        notes.append(
            f"Left out {some_of(regions)}, which an account must enable first. To use those, list yours in --region."
        )
    # Pools that a document can't tell apart are one entry.
    by_target: dict[Target, list[Estimate]] = {}
    for pool in pools:
        if _runs_the_same(pool, best) and pool.offer.place.region not in closed:
            by_target.setdefault(target_of(pool, rules), []).append(pool)
    if rules.launcher != "fleet":  # which alone can cap the price, and so keeps out of an entry's dearer zones
        listed = {id(pool.offer) for pool in pools}
        rankings = {id(choice.ranking): choice.ranking for choice in choices}.values()
        for pool in (each for ranking in rankings for each in ranking.all_earliest):
            if pool.is_spot and id(pool.offer) not in listed and (target := target_of(pool, rules)) in by_target:
                by_target[target].append(pool.with_budget(best.job.budget))
    return [sorted(entry, key=lambda pool: pool.cost.expected) for entry in by_target.values()], notes


def _can_reach(other: Estimate, best: Estimate, rules: Rules) -> bool:
    """Only SkyPilot spans regions, and a quote doesn't span clouds."""
    if rules.launcher == "skypilot":
        return other.offer.site[0] == best.offer.site[0] and not why_not_launchable(other.offer, rules.launcher)
    return other.offer.site == best.offer.site


def _runs_the_same(one: Estimate, other: Estimate) -> bool:
    ours, theirs = (
        (each.offer.spec.architecture, each.offer.spec.accelerator_vendor, each.job.nodes) for each in (one, other)
    )
    return ours == theirs


def _on_demand(choices: Sequence[Choice], entries: Sequence[Entry], rules: Rules) -> list[Estimate]:
    """The listed types on demand, best first. The one that is cheapest on spot is often far from the cheapest here."""
    best, listed = entries[0][0], {entry[0].offer.place.instance_type for entry in entries}
    rankings = {id(choice.ranking): choice.ranking for choice in choices if choice.ranking.instance_type in listed}
    every = [
        each for one in rankings.values() for each in one.all_earliest if each.offer.purchase is Purchase.ON_DEMAND
    ]
    closed = rules.opt_in_regions - {best.offer.place.region}
    reachable = [each for each in every if _can_reach(each, best, rules) and each.offer.place.region not in closed]
    reachable = [each.with_budget(best.job.budget) for each in reachable]
    return sorted(reachable, key=lambda each: (each.cost.expected, each.offer.site != best.offer.site))


def _is_within_max_price(on_demand: Estimate) -> bool:
    return not on_demand.job.max_price or on_demand.usd_per_hour <= on_demand.job.max_price


def _why_no_fallback(on_demand: Sequence[Estimate], usable: Sequence[Estimate]) -> str:
    if not on_demand:
        return "its price is unknown"
    if usable:
        return "it would break --budget" if usable[0].job.budget else "a fleet asks for one or the other"
    if on_demand[0].exceeds_quota:
        return "the job exceeds your on-demand quota"
    return f"its ${on_demand[0].usd_per_hour:,.2f} an hour is over --max-price"


def _about_the_advice(first: Choice, obstacle: str) -> Iterator[Notice]:
    """Where the document does something else than the advice says."""
    best = first.to_buy
    if obstacle:
        way = "on spot" if best.is_spot else "on demand"
        message = (
            f"{obstacle}. So the document is for the next best: {best.offer.place.instance_type} {way} in "
            f"{best.offer.place.label}, at {total_with_basis(best)}."
        )
        yield Notice(Code.LAUNCH_DIFFERS, message)
    if first.advice is Advice.WAIT:
        message = (
            f"The advice is to wait until {iso(best.start)}, and a launcher starts at once. "
            "Launch it then, or add `--within 0h` for the best place now."
        )
        yield Notice(Code.LAUNCH_EARLY, message)
    if first.advice is Advice.STAY:
        yield Notice(Code.LAUNCH_NEEDLESS, "The advice is to stay. This document is for a restart after a loss.")
