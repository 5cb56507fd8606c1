"""A ranking: one instance type's offers in order for a job, each at its best start."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice

from forecast.advice.all_in import Plays
from forecast.advice.cost import last_useful_start
from forecast.advice.estimate import Estimate, Starts, estimate
from forecast.advice.job import Job
from forecast.advice.order import TIE, Order, obstacles
from forecast.advice.starts import LEAST_SAVING, ROUNDING, is_worth_waiting
from forecast.offers.market import TypeOffers
from forecast.offers.offer import Purchase
from storage.domain.times import HOUR, YEAR

# A batch's prices take a few arrays of its pools by the hours up to the latest end.
_POOLS_AT_ONCE, _POOL_HOURS_AT_ONCE = 1500, 300_000
_CLEAR_SAVING = 0.05


class Ranking:
    """Every answer, metric and document that names a best place takes it from here."""

    def __init__(self, of_type: TypeOffers, job: Job, starts: Sequence[Starts], now: int) -> None:
        self.provider, self.instance_type, self.spec = of_type.provider, of_type.instance_type, of_type.spec
        self.job, self.now, self._starts = job, now, starts
        self.order = Order([each.earliest for each in starts], now)
        # Those that keep to the job's limits, best first: for a job that can't wait, and then for this one.
        self.start_now = self.order.sort(each for each, *_ in starts if each.start == now and each.fits)
        self.estimates = self.start_now
        if any(each.later or each.earliest.start > now for each in starts):
            self.estimates = self.order.sort(each for each in map(self._at_best_start, starts) if each.fits)

    @property
    def best(self) -> Estimate:
        """What to buy. If nothing keeps to the job's limits, what comes closest."""
        return self.estimates[0] if self.estimates else self.misses[0]

    @cached_property
    def pools(self) -> list[Estimate]:
        """The estimates on spot."""
        return [each for each in self.estimates if each.is_spot]

    @property
    def all_earliest(self) -> list[Estimate]:
        """Every offer at its earliest start, whether or not it keeps to the limits."""
        return [each.earliest for each in self._starts]

    @cached_property
    def on_demand(self) -> Estimate | None:
        """The best on demand, whether or not it keeps to the limits."""
        candidates = [each for each in self.all_earliest if each.offer.purchase is Purchase.ON_DEMAND]
        return min(candidates, key=lambda each: (not each.fits, self.order.merit(each)), default=None)

    @cached_property
    def misses(self) -> list[Estimate]:
        """The estimates that break the job's limits, the closest first."""
        every = (each for starts in self._starts for each in (starts.earliest, starts.later) if each)
        return sorted(
            (each for each in every if not each.fits), key=lambda each: (each.share_of_limits, each.cost.expected)
        )

    @cached_property
    def cheaper_start(self) -> Estimate | None:
        """Where the best starts now: a later start that costs less, and is not worth the wait."""
        if not self.estimates or self.best.start > self.now:
            return None
        to_beat = (1 - LEAST_SAVING) * self.best.total.expected
        later = filter(None, (each.cheapest for each in self._starts))
        rivals = [each for each in later if each.fits and not any(obstacles(each)) and each.total.expected <= to_beat]
        return min(rivals, key=lambda each: each.total.expected, default=None)

    @cached_property
    def cheaper_but_slower(self) -> Estimate | None:
        """A pool that costs clearly less than the best, and loses only because the job would wait for capacity."""
        to_beat = (1 - _CLEAR_SAVING) * self.best.total.expected
        rivals = [each for each in self.pools if each.total.expected <= to_beat and not any(obstacles(each))]
        slower = [each for each in rivals if each.start == self.now and each.expected_end > self.best.expected_end]
        return min(slower, key=lambda each: each.total.expected, default=None)

    @cached_property
    def quicker(self) -> Estimate | None:
        """Where the best would spend long waiting for capacity: the next best that would wait under half as long."""
        best = self.best
        waiting = best.expected_end - best.end
        if best.job.deadline is not None or waiting < best.seconds / 2:
            return None
        rivals = (each for each in self.start_now if each.expected_end - each.end < waiting / 2)
        return next((each for each in rivals if not any(obstacles(each))), None)

    @cached_property
    def best_block(self) -> Estimate | None:
        """The best Capacity Block that keeps to the limits."""
        return next((each for each in self.estimates if each.offer.block), None)

    def is_no_better_than_on_demand(self, pool: Estimate) -> bool:
        """Whether on-demand is the better buy even if the pool's quota and lateness are no obstacle."""
        if self.on_demand is None or not self.on_demand.fits:
            return False
        ours, theirs = self.order.merit(pool), self.order.merit(self.on_demand)
        return theirs < ours and ours.usd >= theirs.usd

    def _at_best_start(self, starts: Starts) -> Estimate:
        now, later, _ = starts
        if later is None or not later.fits:
            return now
        if not now.fits:
            return later
        # The start was chosen by price. A wait must pay all in too, since it uses up the slack before a deadline.
        usd, delay = later.total.expected, later.start - self.now
        if not is_worth_waiting(self.job, now.total.expected, usd, delay):
            return now
        # Waiting here is no saving if another offer has about that price today, so such a wait must not come first.
        today = self.start_now[0].total.expected
        is_pointless = usd <= today * (1 + TIE + ROUNDING) and not is_worth_waiting(self.job, today, usd, delay)
        return now if is_pointless else later


def rank(types: Iterable[TypeOffers], job: Job, now: int) -> Iterator[Ranking]:
    """A ranking for each type, in turn. One for which the job can't be sized is left out."""
    # Estimating costs about the same for one type as for fifty.
    hours = (last_useful_start(job, now) + job.duration - now) // HOUR + 1
    most_pools = min(_POOL_HOURS_AT_ONCE // hours, _POOLS_AT_ONCE)
    batch: list[TypeOffers] = []
    batch_job, pools, plays_of = job, 0, cache(Plays)
    for of_type in types:
        sized = job.sized_for(of_type.spec)
        if sized is None:
            continue
        if sized != batch_job or pools >= most_pools:
            yield from _rank_batch(batch, batch_job, now, plays_of(batch_job))
            batch, batch_job, pools = [], sized, 0
        batch.append(of_type)
        pools += sum(offer.pool is not None for offer in of_type.offers)
    yield from _rank_batch(batch, batch_job, now, plays_of(batch_job))


def _rank_batch(types: Sequence[TypeOffers], job: Job, now: int, plays: Plays) -> Iterator[Ranking]:
    starts = iter(estimate([offer for of_type in types for offer in of_type.offers], job, now, plays))
    for of_type in types:
        yield Ranking(of_type, job, list(islice(starts, len(of_type.offers))), now)


def rank_from(start: int, of_type: TypeOffers, job: Job, seconds: float) -> Ranking:
    """For that much work, which must begin at `start`, of a job that has its nodes.

    Whole seconds are priced, and at most a year. Other lengths go by the same rates.
    """
    priced = replace(job, duration=min(max(round(seconds), 1), YEAR)).starting_at(start, job.deadline)
    judged = replace(priced, deadline=job.deadline)
    estimates = [each.earliest.for_seconds(seconds) for each in estimate(of_type.offers, priced, start)]
    return Ranking(of_type, judged, [Starts(each._replace(job=judged)) for each in estimates], start)
