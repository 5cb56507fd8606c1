"""Whether each running job should move, given that they all draw on the same quotas."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice
from forecast.advice.job import Job, Risk
from forecast.advice.move import stay_or_move
from forecast.offers.offer import Offer
from forecast.offers.running import Home
from forecast.spend.watched import WatchedJob
from storage.domain.times import WEEK, YEAR

# By provider, region and series: the vCPUs of instances that use a spot quota and are not among the outlook's runs.
Claims = Counter[tuple[str, str, str]]


class RunningJob(NamedTuple):
    """A job, where it runs, the offers that it may move to, and what its restarts cost."""

    job: WatchedJob
    home: Home
    allowed: Sequence[Offer]
    risk: Risk


def claim(offer: Offer, nodes: int) -> Claims:
    """What that many nodes take of a pool's quota."""
    if offer.quota is None or offer.pool is None:
        return Claims()
    return Claims({(*offer.site, offer.quota.series): nodes * (offer.spec.vcpus or 0)})


def advise(jobs: Sequence[RunningJob], claims: Claims, now: int) -> list[Choice]:
    """Each job's advice to stay or move. The move that saves most gets its quota first, and so on.

    A move frees nothing for the others, since it may not be made.
    """
    best = [_best(job, claims, now) for job in jobs]
    counted = [claims] * len(jobs)  # those that each job's advice has taken into account
    waiting = list(range(len(jobs)))
    while waiting:
        first = max(waiting, key=lambda index: saving.usd if (saving := best[index].saving) else 0)
        move, nodes = best[first].estimate.offer, jobs[first].job.nodes
        if best[first].advice is not Advice.MOVE or move.site == jobs[first].home.offer.site:
            waiting.remove(first)
        elif not _exceeds_quota(_with_claims(move, claims - counted[first]), nodes):
            claims = claims + claim(move, nodes)
            waiting.remove(first)
        else:
            # Its next best may save less than another job's best, so it queues again.
            best[first], counted[first] = _best(jobs[first], claims, now), claims
    return best


def _with_claims(offer: Offer, claims: Claims) -> Offer:
    quota = offer.quota
    if quota is None or offer.pool is None or not (more := claims[*offer.site, quota.series]):
        return offer
    return offer._replace(quota=quota._replace(used_vcpus=(quota.used_vcpus or 0) + more))


def _exceeds_quota(offer: Offer, nodes: int) -> bool:
    return bool(offer.quota and offer.quota.is_exceeded_by(nodes, offer.spec.vcpus))


def _best(running: RunningJob, claims: Claims, now: int) -> Choice:
    """A job with no end is judged on its next week."""
    job = running.job
    remaining = min(job.end - now, YEAR) if job.end else WEEK
    allowed = [_with_claims(offer, claims) for offer in running.allowed]
    return stay_or_move(running.home, allowed, Job(remaining, job.nodes, risk=running.risk), job.move, now)[0]
