"""Whether a running job should stay where it is, or move now."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice, Saving, StayReason
from forecast.advice.cost import Cost
from forecast.advice.estimate import Estimate, estimate
from forecast.advice.job import Job
from forecast.advice.order import cost_of_waiting
from forecast.advice.ranking import rank_from
from forecast.advice.roaming import Places, Position, places_for
from forecast.advice.transfer import Transfer
from forecast.availability.rule import must_leave_spot, slack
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
    offers = [with_own_vcpus_back(offer, home, job) for offer in (home.offer, *home.neighbours)]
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
    others.sort(key=lambda offer: offer.pool is None and offer.site != home.offer.site)  # a tie on demand stays here
    offers = [with_own_vcpus_back(offer, home, job) for offer in (home.offer, *others)]
    of_type = TypeOffers(place.provider, place.instance_type, home.offer.spec, offers)
    ranking = rank_from(now, of_type, moving, job.duration + move.time)
    moves = [each for each in ranking.estimates if each.is_spot or each is ranking.on_demand]
    moves = [each for each in moves if each.offer.pool_id != home.offer.pool_id]

    # A move that gains nothing by tomorrow can wait for tomorrow's prices.
    next_day = Job(min(job.duration, DAY), within=0, risk=job.risk._replace(is_counted=False))
    at_home, *elsewhere = estimate([home.offer, *(each.offer for each in moves)], next_day, now)
    position = Position(home.offer, home.offer.site, transfer.gb if transfer else 0, move.usd_per_gb)
    places = places_for(offers, job, position, now)
    assert places
    wanted = {each.pool_id for each in moves_by_the_rule(places)}  # on demand, that is None in any region
    is_urgent = must_leave_spot(places.work, job.hours_to_deadline(now))
    advised: list[Choice] = []
    not_advised: list[Choice] = []
    for each, tomorrow in zip(moves, elsewhere, strict=True):
        saving = _saving(each, stay, tomorrow.earliest.usd_per_hour / at_home.earliest.usd_per_hour)
        if each.offer.pool_id not in wanted:
            saving = saving._replace(stay_reason=saving.stay_reason or _why_not_by_the_rule(places))
        if each.is_spot and saving.stay_reason:
            not_advised.append(Choice(each, Advice.STAY, 0, ranking, stay, saving))
        elif each.is_spot:
            advised.append(Choice(each, Advice.MOVE, 0, ranking, stay, saving))
        elif not advised and (is_urgent or not saving.stay_reason):
            advised.append(Choice(each, Advice.ON_DEMAND, 0, ranking, stay, saving._replace(stay_reason=None)))
    rows = [*advised, Choice(stay, Advice.STAY, 0, ranking, stay), *not_advised]
    return [choice._replace(rank=rank) for rank, choice in enumerate(rows, 1)]


def moves_by_the_rule(places: Places) -> list[Offer]:
    """What the rule would leave a spot pool for. `stay_or_move` advises those of them that are likely to save."""
    hours_to_deadline, work = places.job.hours_to_deadline(places.now), places.work
    if must_leave_spot(work, hours_to_deadline):
        return [each.offer for each in places.estimates if not each.is_spot]
    options = places.by_the_rule(places.start).at(slack(hours_to_deadline, work.hours, work.reserve))
    return [places.estimates[option].offer for option in options]


def _why_not_by_the_rule(places: Places) -> StayReason:
    spare = slack(places.job.hours_to_deadline(places.now), places.work.hours, places.work.reserve)
    return StayReason.TOO_LATE if spare < places.by_the_rule(places.start).least_slack else StayReason.AFTER_A_LOSS


def with_own_vcpus_back(offer: Offer, home: Home, job: Job) -> Offer:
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
    saving, extra_wait = stay.total.expected - move.total.expected, cost_of_waiting(move) - cost_of_waiting(stay)
    costs = move.total, stay.total
    if move.is_spot and move.offer.site == stay.offer.site:
        # Both share the region's losses, after any of which a job that stays gets the cheaper zone too. Nobody knows
        # when that will be, so what must be worth a move and likely is the gap in price.
        costs, extra_wait = (move.cost, stay.cost), 0
    elif not move.transfer_usd:
        # With no data to follow it, the job can change regions again at any loss. So it is not stuck with a region's
        # bad luck, and what is unsure is only the prices.
        costs = move.cost.scaled(_overhead(move)), stay.cost.scaled(_overhead(stay))
    is_thin = any(each.offer.pool and each.offer.pool.thin for each in (move, stay))
    share, chance = 1 - costs[0].expected / costs[1].expected, None if is_thin else _chance_of_saving(*costs)
    gains_soon = next_day_ratio < 1 or next_day_ratio * _overhead(move) < _overhead(stay)
    reasons = {
        StayReason.TOO_LATE: move.ends_too_late,
        StayReason.SAVES_LITTLE: share < WORTH_MOVING or saving <= 0,
        StayReason.TOO_SLOW: extra_wait >= saving or _is_later(move, stay),
        StayReason.UNLIKELY: share < _WIDE_GAP if chance is None else chance < LIKELY,
        StayReason.OVER_QUOTA: bool(move.exceeds_quota),
        StayReason.TOO_EARLY: not gains_soon,
    }
    return Saving(saving, chance, next((reason for reason, applies in reasons.items() if applies), None))


def _overhead(estimate: Estimate) -> float:
    return estimate.total.expected / estimate.cost.expected


def _is_later(move: Estimate, stay: Estimate) -> bool:
    """Whether waiting for capacity would make the job miss a deadline that it meets by staying."""
    return move.is_late and not stay.is_late


def _chance_of_saving(move: Cost, stay: Cost) -> float | None:
    """The chance that a move saves anything, taking the two costs as independent and normal. None without ranges."""
    dearer, cheaper = sorted((move, stay), key=lambda cost: -cost.expected)
    if dearer.low is None or cheaper.high is None:
        return None
    # Ranges are lopsided. The order turns if the cheaper costs more than expected, or the other less.
    deviation = ((cheaper.high - cheaper.expected) ** 2 + (dearer.expected - dearer.low) ** 2) ** 0.5 / _SIGMAS
    chance = _NORMAL.cdf((stay.expected - move.expected) / (deviation + 1e-9))
    return min(max(chance, 0.01), 0.99)  # no forecast is certain
