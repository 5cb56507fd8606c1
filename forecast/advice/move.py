"""Whether a running job should stay where it is, or move now."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice, Saving, StayReason
from forecast.advice.estimate import Estimate, estimate
from forecast.advice.job import Job
from forecast.advice.order import obstacles
from forecast.advice.ranking import rank_from
from forecast.advice.transfer import Transfer
from forecast.offers.market import TypeOffers
from forecast.offers.offer import Offer, Purchase
from forecast.offers.running import Home
from storage.domain.times import DAY

# A move must save this share of the cost of staying, with at least this chance of saving anything.
WORTH_MOVING = 0.01
LIKELY = 2 / 3
# Where history is too thin to give a chance, only a saving of this share counts as likely.
_WIDE_GAP = 0.1
_WAYS_TO_MOVE = (Purchase.SPOT, Purchase.ON_DEMAND)
_NORMAL = NormalDist()
# From the median to either end of an 80% range, in standard deviations.
_SIGMAS = _NORMAL.inv_cdf(0.9)


class Move(NamedTuple):
    """What it takes to move a running job."""

    time: int  # paid for at the new place, and no work is done
    data_gb: float | None = None  # lies where the job runs, unless the job says otherwise
    usd_per_gb: float | None = None


def staying(home: Home, job: Job, now: int) -> Estimate:
    """What the rest of a job costs where it is. After an interruption it restarts in any zone of its region."""
    rest = Job(job.duration, job.nodes, risk=job.risk, running_in=home.offer.pool_id)
    offers = [_with_own_vcpus_back(offer, home, job) for offer in (home.offer, *home.neighbours)]
    return estimate(offers, rest.starting_at(now, job.deadline), now)[0].earliest


def stay_or_move(home: Home, allowed: Sequence[Offer], job: Job, move: Move, now: int) -> list[Choice]:
    """The moves to the allowed offers of the job's type that are advised, then staying, then the other pools."""
    place, stay = home.offer.place, staying(home, job, now)
    transfer = job.transfer
    if move.data_gb and not transfer:
        transfer = Transfer(move.data_gb, place.region or "", place.provider, move.usd_per_gb)
    moving = Job(nodes=job.nodes, deadline=job.deadline, transfer=transfer, risk=job.risk, first_start_is_paid=True)

    # The job's own pool is no move, but one that has moved within the region can come back to it.
    others = [offer for offer in allowed if offer.purchase in _WAYS_TO_MOVE and offer.pool_id != home.offer.pool_id]
    offers = [_with_own_vcpus_back(offer, home, job) for offer in (home.offer, *others)]
    of_type = TypeOffers(place.provider, place.instance_type, home.offer.spec, offers)
    ranking = rank_from(now, of_type, moving, job.duration + move.time)
    moves = [each for each in ranking.estimates if each.is_spot or each is ranking.on_demand]
    moves = [each for each in moves if each.offer.pool_id != home.offer.pool_id]

    # A move that gains nothing by tomorrow can wait for tomorrow's prices.
    next_day = Job(min(job.duration, DAY), within=0, risk=job.risk._replace(is_counted=False))
    at_home, *elsewhere = estimate([home.offer, *(each.offer for each in moves)], next_day, now)
    advised: list[Choice] = []
    not_advised: list[Choice] = []
    for each, tomorrow in zip(moves, elsewhere, strict=True):
        saving = _saving(each, stay, tomorrow.earliest.usd_per_hour / at_home.earliest.usd_per_hour)
        if each.is_spot and saving.stay_reason:
            not_advised.append(Choice(each, Advice.STAY, 0, ranking, stay, saving))
        elif each.is_spot:
            advised.append(Choice(each, Advice.MOVE, 0, ranking, stay, saving))
        elif not (saving.stay_reason or advised):
            advised.append(Choice(each, Advice.ON_DEMAND, 0, ranking, stay, saving))
    rows = [*advised, Choice(stay, Advice.STAY, 0, ranking, stay), *not_advised]
    return [choice._replace(rank=rank) for rank, choice in enumerate(rows, 1)]


def _with_own_vcpus_back(offer: Offer, home: Home, job: Job) -> Offer:
    """A move within the region gives back the vCPUs that the job holds."""
    quota, vcpus = offer.quota, offer.spec.vcpus
    if quota is None or offer.pool is None or offer.place.region != home.offer.place.region:
        return offer
    if quota.used_vcpus is not None and vcpus:
        quota = quota._replace(used_vcpus=max(0, quota.used_vcpus - job.nodes * vcpus))
    # The job is running in this region, so a quota on record that would keep it out must be wrong.
    return offer._replace(quota=None if quota.is_exceeded_by(job.nodes, vcpus) else quota)


def _saving(move: Estimate, stay: Estimate, next_day_ratio: float) -> Saving:
    """`next_day_ratio` is the move's price over the job's present one, for the next day."""
    saving, chance = stay.total.expected - move.total.expected, _chance_of_saving(move, stay)
    share = saving / stay.total.expected
    there, here = obstacles(move), obstacles(stay)
    gains_soon = next_day_ratio < 1 or next_day_ratio * _overhead(move) < _overhead(stay)
    reasons = {
        StayReason.SAVES_LITTLE: share < WORTH_MOVING,
        StayReason.TOO_SLOW: there.slow > here.slow or there.stalled > here.stalled or _is_later(move, stay),
        StayReason.UNLIKELY: share < _WIDE_GAP if chance is None else chance < LIKELY,
        StayReason.TOO_LATE: move.job.deadline is not None and move.end > move.job.deadline,
        StayReason.OVER_QUOTA: there.over_quota,
        StayReason.TOO_EARLY: not gains_soon,
    }
    return Saving(saving, chance, next((reason for reason, applies in reasons.items() if applies), None))


def _overhead(estimate: Estimate) -> float:
    return estimate.total.expected / estimate.cost.expected


def _is_later(move: Estimate, stay: Estimate) -> bool:
    """Whether waiting for capacity would make the job miss a deadline that it meets by staying."""
    return move.is_late and not stay.is_late and move.end <= (move.job.deadline or 0)


def _chance_of_saving(move: Estimate, stay: Estimate) -> float | None:
    """The chance that a move saves anything, taking the two costs as independent and normal. None on thin history."""
    if any(each.offer.pool and each.offer.pool.thin for each in (move, stay)):
        return None
    dearer, cheaper = sorted((move.total, stay.total), key=lambda cost: -cost.expected)
    if dearer.low is None or cheaper.high is None:
        return None
    # Ranges are lopsided. The order turns if the cheaper costs more than expected, or the other less.
    deviation = ((cheaper.high - cheaper.expected) ** 2 + (dearer.expected - dearer.low) ** 2) ** 0.5 / _SIGMAS
    chance = _NORMAL.cdf((stay.total.expected - move.total.expected) / (deviation + 1e-9))
    return min(max(chance, 0.01), 0.99)  # no forecast is certain
