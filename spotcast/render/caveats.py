"""Warnings about what is advised: its quota and capacity, its interruptions, and what is unsure about its price."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import NamedTuple

from forecast.advice.all_in import fallback_price
from forecast.advice.estimate import Estimate
from forecast.advice.ranking import Ranking
from forecast.advice.risks import better_evidenced, cheaper_over_quota, safest_alternative
from forecast.advice.zones import Basis
from forecast.availability.own_record import about_unclear_ends
from forecast.offers.offer import Grade, Pool, forecasts_of
from forecast.offers.rate_card import age_warnings
from forecast.outlook import paths
from forecast.outlook.spikes import AT_RISK, reasons
from spotcast.render.costs import loses_most_work, raise_quota
from spotcast.render.numbers import band, chance, dollars, moment, percent, run_time
from storage.domain.clouds import traits
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.codes import Code
from storage.domain.errors import Hint, Notice, Remedy, some_of
from storage.domain.times import WEEK, spell_duration

_OLD_EVIDENCE = 2 * WEEK
_ALTERNATIVE = {
    Grade.GOOD: "The cheapest pool with good evidence",
    Grade.UNKNOWN: "No pool has good evidence. The cheapest with none against it",
}


class Advised(NamedTuple):
    """An estimate that is advised, and the ranking that has its alternatives."""

    estimate: Estimate
    ranking: Ranking

    @property
    def subject(self) -> str:
        """Its type and place, to open a warning with."""
        return _subject(self.estimate)


def about_forecasts(shown: Sequence[Estimate], now: int) -> Iterator[Notice]:
    """For the prices behind some estimates: thin history, jumps, a far horizon, and a card's old rows."""
    if pools := [each.offer.pool for each in shown if each.offer.pool]:
        yield from paths.caveats(forecasts_of(pools), now, max(each.end for each in shown if each.offer.pool))
    yield from age_warnings([each.offer for each in shown])


def about_each(advised: Advised) -> Iterator[Notice]:
    """The warnings that are about one type's advice."""
    yield from about_capacity(advised)
    yield from about_price_and_interruptions(advised)


def about_capacity(advised: Advised) -> Iterator[Notice]:
    """Whether it can be had, and what a higher quota would save."""
    best, pool = advised.estimate, advised.estimate.offer.pool
    if best.exceeds_quota:
        yield over_quota(best)
        return
    if pool and pool.capacity.grade == Grade.POOR:
        # Where the region's losses have been seen, the cost has them, and AWS's band adds nothing.
        is_priced_in = best.all_in and best.all_in.basis is Basis.OBSERVED and not pool.capacity.low_score
        if not is_priced_in:
            faults = ", and ".join(_faults(pool))
            yield Notice(Code.POOR_CAPACITY, f"{advised.subject}: {faults}. {_alternative(advised)}")
    if cheaper := cheaper_over_quota(advised.ranking, best):
        way = "" if cheaper.is_spot else " on demand"
        yield Notice(
            Code.CHEAPER_OVER_QUOTA,
            f"{_subject(cheaper)} would cost "
            f"{dollars(best.total.expected - cheaper.total.expected)} less{way}, but {_quota_fault(cheaper)}. "
            f"{raise_quota(cheaper)}",
        )


def over_quota(estimate: Estimate) -> Notice:
    """For advice that can't be followed until a quota is raised."""
    return Notice(Code.OVER_QUOTA, f"{_subject(estimate)}: {_quota_fault(estimate)}. {raise_quota(estimate)}")


def _subject(estimate: Estimate) -> str:
    return f"{estimate.offer.place.instance_type} in {estimate.offer.place.label}"


def _quota_fault(estimate: Estimate) -> str:
    offer, quota = estimate.offer, estimate.offer.quota
    assert quota
    words = f"your {'spot' if estimate.is_spot else 'on-demand'} quota in {offer.place.region} is {quota.vcpus:,}"
    if quota.used_vcpus:
        words += f", of which {quota.used_vcpus:,} are in use"
    if offer.spec.vcpus:
        return f"the job needs {estimate.job.nodes * offer.spec.vcpus:,} vCPUs, and {words}"
    return f"the job can't start: {words}"


def _faults(pool: Pool) -> Iterator[str]:
    if pool.capacity.low_score:
        yield f"its placement score is {pool.capacity.placement_score} out of 10"
    if pool.capacity.often_interrupted:
        yield f"the region's interruption rate is {band(*pool.capacity[:2])}"


def _alternative(advised: Advised) -> str:
    other = better_evidenced(advised.ranking)
    if other is None or other.offer.pool is None:
        return "No other pool has better evidence."
    capacity, total = other.offer.pool.capacity, other.total.expected
    facts = {
        f"interruptions {band(*capacity[:2])}": capacity.interruption_high_ratio is not None,
        f"score {capacity.placement_score}": capacity.placement_score,
        "within quota": other.exceeds_quota is False,
    }
    evidence = ", ".join(fact for fact, is_known in facts.items() if is_known) or "no evidence either way"
    words = f"{_ALTERNATIVE[Grade(capacity.grade)]} is {other.offer.place.label} ({evidence}): {dollars(total)}"
    if (extra := total / advised.estimate.total.expected - 1) >= 0.005:
        words += f", {percent(extra)} more"
    if other.start > advised.ranking.now:
        words += f", starting {moment(other.start, UTC)}"
    if advised.ranking.is_no_better_than_on_demand(other):
        words += ". That is no cheaper than on-demand"
    return f"{words}."


def about_price_and_interruptions(advised: Advised) -> Iterator[Notice]:
    """The risk of a spike, and what is unsure about an all-in cost. That holds for a job that stays, too."""
    best, ranking = advised
    if best.offer.pool and (best.offer.pool.spike_probability or 0) >= AT_RISK:
        yield _spike_warning(advised, best.offer.pool)
    # Where spot loses, its all-in cost is still the reason why.
    pool = best if best.is_spot or not ranking.pools else ranking.pools[0]
    all_in, subject, job = pool.all_in, _subject(pool), pool.job
    if all_in is None:
        return
    if loses_most_work(pool):
        message = (
            f"{subject} lasts about {run_time(pool.hours_between_losses)} at a time, so with checkpoints every "
            f"{spell_duration(job.risk.checkpoint_every)} most work on spot would be lost."
        )
        yield Notice(Code.RARE_CHECKPOINTS, message, Hint(Remedy.SAVE_MORE_OFTEN))
    if all_in.evidence_at is not None and ranking.now - all_in.evidence_at > _OLD_EVIDENCE:
        message = (
            f"The newest evidence for {subject} is {spell_duration(ranking.now - all_in.evidence_at)} old. "
            "Pools drift, so it counts for little."
        )
        yield Notice(Code.OLD_EVIDENCE, message)
    if pool.offer.pool:
        place, unclear = pool.offer.place, pool.offer.pool.forecasts.seen.unclear_ends
        yield from about_unclear_ends(unclear.filter(instance_type=place.instance_type, region=place.region))
    if pool is not best:
        return
    if all_in.basis is Basis.ASSUMED and job.risk.assumed is None:
        message = f"Nothing has been seen of {subject}. Its all-in cost goes by the evidence from elsewhere."
        yield Notice(Code.AVAILABILITY_UNKNOWN, message)
    if job.deadline is not None and pool.counts_interruptions and fallback_price(pool.offer, job) is None:
        cause = f"No on-demand price of {subject} is known"
        if pool.on_demand_usd:
            cause = f"Your on-demand quota or --max-price rules out on-demand for {subject}"
        yield Notice(
            Code.FALLBACK_UNPRICED, f"{cause}, so its all-in cost is for a job that only waits, and may be late."
        )


def _spike_warning(advised: Advised, pool: Pool) -> Notice:
    alternative = "No other pool is both clearly safer and below its cap."
    if (safest := safest_alternative(advised.ranking, pool)) and safest.offer.pool:
        alternative = (
            f"The safest alternative is {safest.offer.place.label}: {dollars(safest.total.expected)} now, "
            f"with a chance of {chance(safest.offer.pool.spike_probability)}."
        )
    (why,) = reasons(forecasts_of([pool]))
    return Notice(
        Code.SPIKE_RISK,
        f"{advised.subject} has a {chance(pool.spike_probability)} chance of rising 10% or more within 72 hours "
        f"({why}). {alternative}",
    )


def about_all(advised: Sequence[Advised]) -> Iterator[Notice]:
    """The warnings that name every advised pool they apply to, and so come once."""
    on_spot = [(each, pool) for each, _ in advised if (pool := each.offer.pool)]
    if unlisted := [
        f"{each.offer.place.instance_type} in {each.offer.place.region}"
        for each, pool in on_spot
        if pool.quota_unlisted
    ]:
        message = (
            f"Your spot quota for {some_of(unlisted, 3)} is unknown: none that was read covers it. "
            "Quotas are often 0, so check in Service Quotas before you launch."
        )
        yield Notice(Code.QUOTA_UNKNOWN, message)
    if scored := [ranking for each, ranking in advised if each.is_spot and _is_scored_for_fewer(ranking)]:
        names, nodes = some_of((each.instance_type for each in scored), 3), max(each.job.nodes for each in scored)
        message = f"The scores of {names} are for fewer than {nodes} nodes, so they may flatter this job."
        yield Notice(Code.SCORED_FOR_FEWER, message, Hint(Remedy.SCORE_MORE_NODES))
    yield from about_zone_names([each for each, _ in on_spot])
    if quiet := [each.offer.place.label for each, pool in on_spot if _is_quiet(each, pool)]:
        message = (
            f"{some_of(quiet, 3)}: no record for over two days. The source drops repeated prices, "
            "so the price is taken as unchanged, but the pool may have been withdrawn."
        )
        yield Notice(Code.QUIET_POOL, message)
    if unpriced := [each.offer.place.instance_type for each, _ in on_spot if each.on_demand_usd is None]:
        message = f"No recent on-demand price of {some_of(unpriced, 3)} is known, so no saving is shown."
        yield Notice(Code.ON_DEMAND_UNKNOWN, message)
    if any(each.job.budget and each.cost.high is None for each, _ in on_spot):
        message = "The cost has no known range, so the budget was checked against the expected cost."
        yield Notice(Code.BUDGET_UNCHECKED, message)


def about_zone_names(advised: Sequence[Estimate]) -> Iterator[Notice]:
    """For the zones that are named as in another account."""
    if foreign := [each.offer.place.label for each in advised if each.offer.pool and each.offer.pool.name_is_foreign]:
        message = (
            f"{some_of(foreign, 3)}: the zone name is from an imported file, and can be another zone in your account."
        )
        yield Notice(Code.IMPORTED_ZONE_NAME, message)


def _is_scored_for_fewer(ranking: Ranking) -> bool:
    sizes = (each.offer.pool.capacity.placement_score_nodes for each in ranking.pools if each.offer.pool)
    return any(size and size < ranking.job.nodes for size in sizes)


def _is_quiet(estimate: Estimate, pool: Pool) -> bool:
    """A cloud that is polled is silent for weeks as a rule, and the others repeat their prices daily."""
    silence = (estimate.offer.priced_at or 0) - pool.last_record_at
    return silence > SILENCE_LIMIT and not traits(estimate.offer.place.provider).is_polled
