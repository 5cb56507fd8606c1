"""The sentences of `best-window`: what to buy, where and when, whether to move, or why nothing will do.

Each function gives a list of sentences, the decision first.
"""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from forecast.advice.choice import Advice, Choice, StayReason
from forecast.advice.cost import Cost
from forecast.advice.estimate import Estimate
from forecast.advice.order import obstacles
from forecast.advice.ranking import Ranking
from forecast.advice.zones import Basis
from forecast.offers.offer import Purchase
from spotcast.render.blocks import PAID_UP_FRONT, what_and_when
from spotcast.render.costs import (
    in_brackets,
    loses_most_work,
    raise_quota,
    time_taken,
    total_with_basis,
    total_with_terms,
)
from spotcast.render.numbers import chance, clock, dollars, moment, run_time
from spotcast.render.text import Tip
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural
from storage.domain.times import DAY, HOUR, iso_date, spell_duration

_MOST_ZONES_NAMED = 3
_WORTH_ROAMING = 0.02
_WHY_STAY = {
    StayReason.SAVES_LITTLE: "would save under 1%",
    StayReason.UNLIKELY: "may be cheaper, but the saving is not likely enough",
    StayReason.TOO_SLOW: "is cheaper, but the job would spend much of its time waiting for capacity there",
    StayReason.TOO_LATE: "is ruled out, since the deadline leaves too little time for a move",
    StayReason.OVER_QUOTA: "is cheaper, but the job exceeds your quota there",
    StayReason.AFTER_A_LOSS: "is cheaper, but not by enough to pay for a restart now, so try it after the next loss",
    StayReason.TOO_EARLY: "should become cheaper, but not within a day, so ask again tomorrow",
}


def advise_on_starting(choices: Sequence[Choice], tz: tzinfo) -> list[str]:
    """What to do about a job that has not started."""
    ranking, best = choices[0].ranking, choices[0].to_buy
    words = [*_about_spot(best, ranking, tz)] if best.is_spot else [*_about_steady(best, ranking, tz)]
    if best.exceeds_quota:  # it would rank last, unless everything did
        words[:0] = [f"Nothing fits your quotas. {raise_quota(best)}"]
    return [*words, *_about_slower(ranking, best), *_about_old_offers(choices)]


def _about_spot(best: Estimate, ranking: Ranking, tz: tzinfo) -> Iterator[str]:
    when = "Start now"
    if best.exceeds_quota:
        when = "Then start"
    elif best.start > ranking.now:
        when = f"Wait {spell_duration(best.start - ranking.now)}, and start on {moment(best.start, tz)}"
    yield f"{when} in {best.offer.place.label}: {total_with_terms(best)}."
    yield from about_basis(best)
    yield from _about_interruptions(best, ranking.now, tz)
    yield from _about_zones(best, ranking)
    yield from _about_checkpoints(best)
    if best.start > ranking.now:
        yield from _about_the_wait(best, ranking)
    elif not best.exceeds_quota:
        yield from _about_not_waiting(best, ranking, tz)


def _about_steady(best: Estimate, ranking: Ranking, tz: tzinfo) -> Iterator[str]:
    """For an offer that is never interrupted."""
    offer, place = best.offer, best.offer.place
    cost = dollars(best.cost.expected) + (
        f" with {dollars(best.transfer_usd)} of transfer" if best.transfer_usd else ""
    )
    if offer.block:
        yield f"Reserve {what_and_when(offer.block, tz)}: {cost}."
        yield PAID_UP_FRONT
    elif offer.purchase is Purchase.FIXED:
        yield f"Use {_card_offer(best, ranking)}: {cost}."
        if offer.stands_in_for and not _is_own_rate(best, ranking):
            yield (
                f"It has the same hardware as {ranking.instance_type} as far as the card tells, but its network may "
                "be slower."
            )
    else:
        yield f"Use on-demand in {place.region}: {cost}."
    on_demand = ranking.on_demand
    if on_demand and on_demand is not best:
        yield f"On-demand in {on_demand.offer.place.region} would cost {dollars(on_demand.cost.expected)}."
    yield from _why_not_spot(best, ranking)


def _is_own_rate(estimate: Estimate, ranking: Ranking) -> bool:
    offer = estimate.offer
    return (offer.site[0], offer.place.instance_type.lower()) == (ranking.provider, ranking.instance_type.lower())


def _card_offer(estimate: Estimate, ranking: Ranking) -> str:
    place = estimate.offer.place
    whose = (
        "your own rate for"
        if estimate.offer.stands_in_for and _is_own_rate(estimate, ranking)
        else f"{place.provider}'s"
    )
    where = f" in {place.region}" if place.region else ""
    return f"{whose} {place.instance_type}{where} (rate card, {iso_date(estimate.offer.priced_at or 0)})"


def _about_old_offers(choices: Sequence[Choice]) -> Iterator[str]:
    best = choices[0].to_buy
    old = [each.estimate for each in choices if each.estimate.offer.is_old and each.estimate is not best]
    if old and old[0].cost.expected < best.total.expected:
        offer = _card_offer(old[0], choices[0].ranking)
        yield f"If its old price still holds, {offer} costs less: {dollars(old[0].cost.expected)}."


def _why_not_spot(best: Estimate, ranking: Ranking) -> Iterator[str]:
    if not ranking.pools:
        if any(each.is_spot for each in ranking.misses):
            yield "No spot pool meets your limits."
        elif best.offer.purchase is Purchase.ON_DEMAND:
            yield "No allowed pool has it on spot."
        return
    pool = ranking.pools[0]
    subject = f"The best spot pool, {pool.offer.place.label},"
    if pool.exceeds_quota:
        yield f"{subject} would cost {total_with_basis(pool)}, but no pool fits your spot quota."
    elif pool.is_stalled:
        yield f"On spot the job is unlikely to finish. {subject} would take {time_taken(pool)}."
    elif pool.is_late:
        yield f"{subject} would cost {total_with_basis(pool)}, but is expected to miss the deadline."
    elif not pool.counts_interruptions:
        yield f"{subject} would cost {total_with_basis(pool)}, and it can be."
    else:
        if best.offer.purchase is Purchase.ON_DEMAND:
            if pool.total.expected > best.cost.expected:
                yield "On-demand is cheaper all in."
            elif ranking.cheaper_but_slower:
                yield "Spot would save too little for the time spent waiting for it."
            else:
                yield "Spot would save under 5% all in."
        yield f"{subject} would cost {total_with_terms(pool)}."
        yield from about_basis(pool)
    yield from _about_checkpoints(pool)


def about_following(best: Estimate, across_regions: Cost | None) -> Iterator[str]:
    """What an all-in cost presumes, and what the job would cost if it moved between regions too."""
    if best.is_spot and best.counts_interruptions:
        yield f"The cost is for a job that follows `forecast next` within {best.offer.place.region}."
    if across_regions and across_regions.expected <= (1 - _WORTH_ROAMING) * best.total.expected:
        total = dollars(across_regions.expected) + in_brackets(across_regions)
        yield f"Following {'it' if best.is_spot else '`forecast next`'} across regions would cost {total}."


def about_basis(pool: Estimate) -> Iterator[str]:
    """What a cost on spot rests on, if that is neither evidence nor the user's word."""
    if pool.is_spot and pool.all_in and pool.all_in.basis is Basis.TYPICAL:
        source = "public traces of GPU pools" if pool.offer.spec.accelerator else "what is typical of CPU types"
        yield f"That goes by {source}, since nothing has been seen of this type's capacity."


def _about_interruptions(best: Estimate, now: int, tz: tzinfo) -> Iterator[str]:
    if best.all_in is None or not best.counts_interruptions:
        return
    course = best.all_in.course
    count = round(course.interruptions)
    words = f"Expect {plural(count, 'interruption') if count else 'no interruption'}"
    if best.is_stalled:
        yield f"{words}. The job is unlikely to finish there: it would take {time_taken(best)}."
    elif course.spot_finish_probability is None:
        is_this_week = best.expected_end - now < 6 * DAY and best.start == now
        end = clock(best.expected_end, tz, "%a %H:%M" if is_this_week else "%a %Y-%m-%d %H:%M")
        yield f"{words}, and an end around {end}."
    else:
        odds = course.spot_finish_probability
        yield f"{words}."
        yield f"{'>99%' if odds > 0.995 else chance(odds)} chance to finish on spot alone."


def _about_slower(ranking: Ranking, best: Estimate) -> Iterator[str]:
    """Where the price on delay has decided, the user may put another price on it."""
    if (slower := ranking.cheaper_but_slower) and not best.exceeds_quota:
        yield (
            f"{slower.offer.place.region} would cost {dollars(slower.total.expected)}, "
            f"but waiting for capacity would make the job take {time_taken(slower)}."
        )
        yield Tip("If that will do, lower --wait-cost.")
    elif best is ranking.best and (quicker := ranking.quicker):
        way = "" if quicker.is_spot else "On-demand in "
        yield (
            f"Waiting for capacity makes the job take {time_taken(best)}. {way}{quicker.offer.site[1]} would take "
            f"{time_taken(quicker)}, for {dollars(quicker.total.expected)}."
        )


def _about_zones(best: Estimate, ranking: Ranking) -> Iterator[str]:
    region = best.offer.place.region
    others = [each for each in ranking.pools if each.offer.place.region == region and each is not best]
    if not best.counts_interruptions or not others or best.job.waits_for_the_cheapest:
        return
    tried = [each.offer.place for each in others if each.all_in and each.all_in.is_tried]
    names = [place.availability_zone or place.availability_zone_id or place.label for place in tried]
    more = [f"the rest of {region}"] if len(names) > _MOST_ZONES_NAMED else []
    steps = [*names[:_MOST_ZONES_NAMED], *more]
    if len(tried) == len(others):
        yield f"Whenever that zone has no capacity, try {', then '.join(steps)}."
    else:
        first = f"try {', then '.join(names)}, and else " if names else ""
        # With a deadline, the rule may go on demand instead of waiting.
        last = "wait" if best.job.deadline is None else "ask `forecast next`"
        yield f"Whenever that zone has no capacity, {first}{last}: the rest of {region} costs too much."


def _about_checkpoints(pool: Estimate) -> Iterator[str]:
    if pool.all_in and loses_most_work(pool):
        yield (
            f"Checkpoints every {spell_duration(pool.job.risk.checkpoint_every)} are too rare for the job to make much "
            f"progress: an instance there lasts about {run_time(pool.hours_between_losses)}."
        )


def _about_not_waiting(best: Estimate, ranking: Ranking, tz: tzinfo) -> Iterator[str]:
    job, now = ranking.job, ranking.now
    if later := ranking.cheaper_start:
        where = "" if later.offer is best.offer else f" in {later.offer.place.label}"
        yield (
            f"A start on {moment(later.start, tz)}{where} would cost "
            f"{dollars(best.total.expected - later.total.expected)} less, which is not worth a wait of "
            f"{spell_duration(later.start - now)}."
        )
        yield Tip("See --wait-cost.")
    elif job.latest_start(now) < now - now % HOUR + HOUR:
        if job.deadline is not None and not best.counts_interruptions:
            yield "The deadline leaves no room to wait."
    elif best.offer.pool and best.offer.pool.thin:
        yield "There is too little history to tell whether waiting would save anything."
    else:
        yield "Waiting saves nothing measurable."


def _about_the_wait(best: Estimate, ranking: Ranking) -> Iterator[str]:
    job = ranking.job
    if job.deadline is None:
        slack = f"{spell_duration(ranking.now + job.within - best.start)} of slack before the latest start"
    else:
        slack = f"{spell_duration(job.deadline - best.end)} of slack before the deadline"
    today = ranking.start_now[0] if ranking.start_now else None
    if today is None or obstacles(today) > obstacles(best):
        yield f"The wait leaves {slack}. No {'better ' if today else ''}pool meets your limits now."
        return
    saving = today.total.expected - best.total.expected
    where = today.offer.place.label
    if not today.is_spot:
        where = _card_offer(today, ranking) if today.offer.purchase is Purchase.FIXED else f"on-demand in {where}"
    yield f"The wait saves {dollars(saving)} ({saving / today.total.expected:.1%}) and leaves {slack}."
    yield f"To start now, use {where}: {dollars(today.total.expected)}."


def advise_on_moving(choices: Sequence[Choice], tz: tzinfo) -> list[str]:
    """What to do about a job that is running."""
    first = choices[0]
    best, stay, saving = first.estimate, first.staying or first.estimate, first.saving
    home = stay.offer.place.label
    if first.advice is Advice.ON_DEMAND and saving and saving.usd <= 0:
        return [
            f"Save the work, and move to on-demand in {best.offer.place.region}: {dollars(best.cost.expected)}.",
            f"A loss in {home} would now make the job late.",
        ]
    if first.advice is Advice.ON_DEMAND:
        return [
            f"Move to on-demand in {best.offer.place.region}: {dollars(best.cost.expected)}.",
            f"Staying in {home} would cost {dollars(stay.total.expected)}, and no spot pool is likely to be 5% cheaper "
            "than on-demand.",
        ]
    if saving:
        words = f"Against staying in {home}, that saves {dollars(saving.usd)} ({saving.usd / stay.total.expected:.1%})"
        if saving.probability is not None:
            words += f", and the chance that it saves something is {chance(saving.probability)}"
        opening = f"Move now to {best.offer.place.label}: {total_with_terms(best)}."
        return [opening, f"{words}.", *_about_interruptions(best, first.ranking.now, tz)]

    opening = f"Stay in {home}: {total_with_terms(stay)}."
    if len(choices) == 1 or not (other := choices[1].saving):
        return [opening, "No other pool is allowed."]
    why = (
        f"would cost {dollars(-other.usd)} more"
        if other.usd < 0 or not other.stay_reason
        else _WHY_STAY[other.stay_reason]
    )
    return [opening, f"The best other pool, {choices[1].estimate.offer.place.label}, {why}."]


def near_miss(ranking: Ranking, across_regions: Cost | None) -> Notice:
    """For a type with nothing within the job's limits: what comes closest, and the on-demand price."""
    job = ranking.job
    closest = next((each for each in ranking.misses if each.is_spot), ranking.misses[0])
    limits, figures = [], []
    if job.max_price:
        limits.append(f"--max-price {job.max_price:g}")
        figures.append(f"${closest.peak_usd_per_hour:,.4f} an hour")
    if job.budget:
        limits.append(f"--budget {job.budget:.10g}")
        figures.append(f"up to ${closest.total.highest:,.2f} in all")
    when = " if you wait" if closest.start > ranking.now else ""
    if closest.is_stalled:
        when += ", but the job is unlikely to finish there"
    where = closest.offer.place.label or closest.offer.place.provider
    words = [
        f"No {'pool' if closest.is_spot else 'offer'} of {ranking.instance_type} meets {' and '.join(limits)}.",
        f"The closest is {where}, at {' and '.join(figures)}{when}.",
    ]
    if ranking.on_demand is None:
        words.append("The on-demand price is unknown.")
    elif (on_demand := ranking.on_demand) is not closest:
        price, region = on_demand.usd_per_hour, on_demand.offer.place.region
        words.append(f"On-demand costs ${price:,.2f} an hour in {region}, {dollars(on_demand.cost.expected)} in all.")
    if job.budget and across_regions and across_regions.highest <= job.budget:
        total = dollars(across_regions.expected) + in_brackets(across_regions)
        words.append(f"Following `forecast next` across regions would cost {total}.")
    return Notice(Code.OVER_LIMIT, " ".join(words))
