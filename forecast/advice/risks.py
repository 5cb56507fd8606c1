"""The alternatives to name where the advised pool has a risk that its cost doesn't show."""

from forecast.advice.estimate import Estimate
from forecast.advice.ranking import Ranking
from forecast.offers.offer import Grade, Pool
from forecast.prices.model.output import SPIKE_RISE

# An alternative's chance of a spike must be lower by this much.
_CLEARLY_SAFER = 0.05


def better_evidenced(ranking: Ranking) -> Estimate | None:
    """The pool to offer instead of one with poor evidence: the first of the best grade that is within quota."""
    graded = [
        (pool.capacity.grade, each) for each in ranking.pools if (pool := each.offer.pool) and not each.exceeds_quota
    ]
    grade, best = min(graded, key=lambda pair: pair[0], default=(Grade.POOR, None))
    return best if grade < Grade.POOR else None


def cheaper_over_quota(ranking: Ranking, best: Estimate) -> Estimate | None:
    """What a higher quota would open. It ranks last, where nobody would see that it pays."""
    over_quota = (each for each in ranking.estimates if each.exceeds_quota)
    return next((each for each in over_quota if each.total.expected < 0.99 * best.total.expected), None)


def safest_alternative(ranking: Ranking, risky: Pool) -> Estimate | None:
    """The pool to offer instead of one that may spike. Of those within a point of the lowest risk, the best."""
    safer = []
    for each in ranking.start_now:
        pool = each.offer.pool
        if pool is None or pool.spike_probability is None or ranking.is_no_better_than_on_demand(each):
            continue
        # A pool too close to its cap to spike is expensive, not safe.
        is_capped = each.offer.usd_per_hour * (1 + SPIKE_RISE) > pool.cap
        if not is_capped and pool.spike_probability <= (risky.spike_probability or 0) - _CLEARLY_SAFER:
            safer.append((pool.spike_probability, each))
    lowest = min((risk for risk, _ in safer), default=0)
    return next((each for risk, each in safer if risk <= lowest + 0.01), None)
