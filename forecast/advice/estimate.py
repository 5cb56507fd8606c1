"""An estimate: what a job costs on an offer, and when it ends. Every figure for a job comes from `estimate`."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from forecast.advice import starts
from forecast.advice.all_in import AllIn, Plays, all_in_costs, launches
from forecast.advice.cost import Cost, job_cost, price_windows
from forecast.advice.job import Job, node_hours
from forecast.advice.starts import ROUNDING
from forecast.offers.offer import Offer, Purchase, forecasts_of
from storage.domain.times import WEEK


class Estimate(NamedTuple):
    """A job on one offer, from one start."""

    offer: Offer
    job: Job
    start: int
    seconds: float  # of work
    usd_per_hour: float  # one node's mean over those, so that the cost multiplies out
    peak_usd_per_hour: float  # what `max_price` caps
    transfer_usd: float
    cost: Cost  # if never interrupted; it and the next two include the transfer
    start_now_usd: float | None  # the same on this offer for a start now, if it can
    all_in: AllIn | None = None  # on spot, unless the user has a figure of their own for interruptions

    @property
    def is_spot(self) -> bool:
        """Whether it can be interrupted."""
        return self.offer.purchase is Purchase.SPOT

    @property
    def counts_interruptions(self) -> bool:
        """False for an offer that is never interrupted, or that the user says is not."""
        return self.all_in is not None and not (self.all_in.zone and self.all_in.zone.is_certain)

    @property
    def total(self) -> Cost:
        """What to expect to pay: all in, where that is known."""
        return self.all_in.cost if self.all_in else self.cost

    @property
    def end(self) -> int:
        """When it ends if never interrupted."""
        return self.start + round(self.seconds)

    @property
    def expected_end(self) -> int:
        """When it is expected to end."""
        return self.start + self.all_in.course.seconds if self.all_in else self.end

    @property
    def available_ratio(self) -> float | None:
        """The share of time for which its pool is expected to have capacity."""
        return round(self.all_in.zone.share, 4) if self.all_in and self.all_in.zone else None

    @property
    def hours_between_losses(self) -> float:
        """How long an instance is expected to last there."""
        return self.all_in.zone.hours_between_losses if self.all_in and self.all_in.zone else inf

    @property
    def on_demand_usd(self) -> float | None:
        """What the job costs on demand in the same region."""
        price = self.offer.pool.on_demand_usd_per_hour if self.offer.pool else None
        if self.offer.purchase is Purchase.ON_DEMAND:
            price = self.usd_per_hour
        return None if price is None else job_cost(price, node_hours(self.job.nodes, self.seconds), self.transfer_usd)

    @property
    def exceeds_quota(self) -> bool | None:
        """Whether the job needs more vCPUs than the account has left. None if that is unknown."""
        quota = self.offer.quota
        return quota.is_exceeded_by(self.job.nodes, self.offer.spec.vcpus) if quota else None

    @property
    def is_stalled(self) -> bool:
        """Whether waiting adds so much that the job is unlikely ever to finish."""
        has_fallback = self.all_in is not None and self.all_in.course.has_fallback
        return not has_fallback and self.expected_end - self.end > self.longest_wait

    @property
    def longest_wait(self) -> float:
        """The seconds of waiting for capacity beyond which hardly anyone would go on."""
        return max(9 * self.seconds, WEEK)

    @property
    def finish_probability(self) -> float | None:
        """The chance that the job is on time, if it has a deadline."""
        if self.job.deadline is None or (self.is_spot and not self.all_in):
            return None
        chance = self.all_in.course.finish_probability if self.all_in else None
        return float(self.expected_end <= self.job.deadline) if chance is None else chance

    @property
    def is_late(self) -> bool:
        """Whether the job is expected to miss its deadline."""
        return self.job.deadline is not None and self.expected_end > self.job.deadline

    @property
    def ends_too_late(self) -> bool:
        """Whether it misses the deadline even if it is never interrupted."""
        return self.job.deadline is not None and self.end > self.job.deadline

    @property
    def share_of_limits(self) -> float:
        """How much it uses of the tighter of the job's limits on price and budget."""
        job = self.job
        of_budget = 0.0
        if job.budget:
            of_budget = inf if self.is_stalled else max(self.cost.highest, self.total.highest) / job.budget
        return max(of_budget, self.peak_usd_per_hour / (job.max_price or inf))

    @property
    def fits(self) -> bool:
        """Whether it keeps to those limits."""
        return not (self.job.budget or self.job.max_price) or self.share_of_limits <= 1 + ROUNDING

    def with_budget(self, budget: float | None) -> "Estimate":
        """The same figures, held to another budget."""
        return self._replace(job=replace(self.job, budget=budget))

    def for_seconds(self, seconds: float) -> "Estimate":
        """The estimate for more or less of the same work, at the same rates."""
        factor, transfer = seconds / self.seconds, self.transfer_usd
        all_in = self.all_in
        if all_in:
            taken, delay, interruptions = (figure * factor for figure in all_in.course[:3])
            course = all_in.course._replace(seconds=round(taken), delay=delay, interruptions=interruptions)
            all_in = all_in._replace(cost=all_in.cost.scaled(factor, transfer), course=course)
        return self._replace(seconds=seconds, cost=self.cost.scaled(factor, transfer), all_in=all_in)


class Starts(NamedTuple):
    """An offer's estimates, at each start that is worth considering."""

    earliest: Estimate
    later: Estimate | None = None  # if a wait is worth its delay there, or the job's limits call for one
    cheapest: Estimate | None = None  # the later start that would be best if delay cost nothing


def estimate(offers: Sequence[Offer], job: Job, now: int, plays: Plays | None = None) -> list[Starts]:
    """The job on each offer. Pools are estimated together, since a job can restart in its region's other zones."""
    on_spot = iter(_on_spot([offer for offer in offers if offer.pool], job, now, plays or Plays(job)))
    return [next(on_spot) if offer.pool else Starts(_at_fixed_price(offer, job, now)) for offer in offers]


def _at_fixed_price(offer: Offer, job: Job, now: int) -> Estimate:
    start, price = now, offer.usd_per_hour
    if offer.block:  # all of it is paid for, however little the job uses
        start, price = offer.block.start, offer.block.fee / job.node_hours
    transfer = job.transfer_usd(*offer.site)
    usd = job_cost(price, job.node_hours, transfer)
    start_now_usd = usd if start == now else None
    return Estimate(
        offer, job, start, job.duration, price, offer.usd_per_hour, transfer, Cost.fixed(usd), start_now_usd
    )


def _on_spot(offers: Sequence[Offer], job: Job, now: int, plays: Plays) -> list[Starts]:
    if not offers:
        return []
    pools = forecasts_of([offer.pool for offer in offers if offer.pool])
    windows = price_windows(pools, job, now)
    by_launch = starts.in_cheapest_zones(windows, launches(offers, job), job)
    later, cheapest = starts.worth_considering(by_launch, job)
    # By row and column: each pool's start now, and then the few later ones.
    wanted = [(row, 0) for row in range(len(offers))]
    wanted += [(row, start) for row, start in enumerate(later) if start]
    mentioned = [(row, start) for row, start in enumerate(cheapest) if start and start != later[row]]
    # A start that is only mentioned needs no playing, unless it would use up time before a deadline.
    all_in = all_in_costs(offers, windows, job, wanted if job.deadline is None else wanted + mentioned, plays)
    wanted += mentioned

    cells = tuple(np.array(wanted).T)
    figures = (each[cells].tolist() for each in (windows.cost, windows.low, windows.high, windows.peak))
    times, start_now_usd, hours = windows.starts.tolist(), windows.cost[:, 0].tolist(), job.node_hours
    found = {}
    for window, usd, low, high, peak in zip(wanted, *figures, strict=True):
        row, start = window
        transfer = job.transfer_usd(*offers[row].site)
        cost = Cost(usd, None if isnan(low) else low, None if isnan(high) else high)
        price = (usd - transfer) / hours
        if window not in all_in and (today := all_in.get((row, 0))):
            # It was not played, so interruptions are taken to add the same share as to a start now.
            change = (by_launch.cost[window] - transfer) / max(by_launch.cost[row, 0] - transfer, ROUNDING)
            all_in[window] = today._replace(cost=today.cost.scaled(float(change), transfer))
        found[window] = Estimate(
            offers[row],
            job,
            times[start],
            job.duration,
            price,
            peak,
            transfer,
            cost,
            start_now_usd[row],
            all_in.get(window),
        )
    return [
        Starts(found[row, 0], found[row, first] if first else None, found[row, second] if second else None)
        for row, (first, second) in enumerate(zip(later, cheapest, strict=True))
    ]
