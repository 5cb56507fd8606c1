"""A job's all-in cost on spot: what it is expected to cost with restarts, redone work and hours on demand.

A launch may use any allowed zone of its region, so a region's pools share one all-in cost.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from math import inf, log
from typing import NamedTuple

import numpy as np

from forecast.advice.cost import Cost, WindowCosts, costs_of_hours
from forecast.advice.job import Job
from forecast.advice.zones import Basis, Expectations
from forecast.availability.futures import Sites, Zone
from forecast.availability.play import player
from forecast.availability.prior import Assumption
from forecast.availability.rule import Menu, Option, Situation, Work, menu, paid_hours_per_hour, slack
from forecast.availability.simulation import Launch, Outcome, Simulator
from forecast.offers.offer import Offer
from storage.domain.times import HOUR, YEAR

# A row and a column of WindowCosts.
Window = tuple[int, int]

_LATEST_END = 10 * YEAR
# The rule sees a region's prices in steps of this ratio, so that regions which look alike are played once.
_PRICE_STEP = 1.1
_SAME_PRICE = 1.001


class Course(NamedTuple):
    """How a job is expected to go, apart from its cost."""

    seconds: int  # from its start to its end: the median
    delay: float  # the seconds that waiting and restarts add: the mean of the middle 80% of futures
    interruptions: float
    finish_probability: float | None = None  # with a deadline
    spot_finish_probability: float | None = None  # that of a job which only waits for spot
    has_fallback: bool = False  # it goes on demand in time for its deadline


class AllIn(NamedTuple):
    """What interruptions do to a job."""

    cost: Cost
    course: Course
    basis: Basis
    evidence_at: int | None = None
    zone: Zone | None = None  # of this pool
    is_tried: bool = True  # False for a pool so dear that the rule would rather wait for its region's others


class _Attempt(NamedTuple):
    """One type in one region, at one start."""

    start: int
    zones: dict[int, tuple[Zone, ...]]  # by row, for all of the region's pools
    rows: list[int]  # for each zone that the job may use, cheapest first
    on_demand_usd_per_hour: float


class Plays:
    """What has been worked out for one job, which the batches of a wide query share."""

    def __init__(self, job: Job) -> None:
        self.simulator = simulator_for(job)
        self.launch = cache(_launch)


def all_in_costs(
    offers: Sequence[Offer], windows: WindowCosts, job: Job, wanted: Iterable[Window], plays: Plays
) -> dict[Window, AllIn]:
    """For the wanted windows, and for the other pools of their regions. `windows` has a row for each offer."""
    if not job.risk.is_counted:
        return {}
    by_region: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for row, offer in enumerate(offers):
        by_region[offer.place[:4]].append(row)
    pricer = _Pricer(offers, windows, job, plays)
    for region, start in dict.fromkeys((offers[row].place[:4], start) for row, start in wanted):
        pricer.add(by_region[region], start)
    return pricer.price()


def launches(offers: Sequence[Offer], job: Job) -> list[list[int]]:
    """The rows that share an all-in cost: a region's, unless the job is never interrupted and so keeps to one zone."""
    rows: dict[object, list[int]] = defaultdict(list)
    for row, offer in enumerate(offers):
        assert offer.pool
        is_certain = job.risk.assumed == Assumption(1.0) and offer.place[:2] not in offer.pool.forecasts.types_seen
        rows[offer.place[:4] if job.risk.is_counted and not is_certain else row].append(row)
    return list(rows.values())


def fallback_price(offer: Offer, job: Job) -> float | None:
    """The price at which a job in a pool can go on demand. None if that is unknown, or a quota or limit forbids it."""
    assert offer.pool
    quota, price = offer.pool.on_demand_quota, offer.pool.on_demand_usd_per_hour
    if quota and quota.is_exceeded_by(job.nodes, offer.spec.vcpus):
        return None
    return price if price and price <= (job.max_price or inf) else None


def simulator_for(job: Job, transfer_usd: float = 0) -> Simulator:
    """`transfer_usd` is the cost of each move to another region."""
    assumed = job.risk.assumed
    lifetime = assumed.interrupt_every / HOUR if assumed and assumed.interrupt_every else inf
    return Simulator(job.work(transfer_usd), job.first_start_is_paid, lifetime)


def course_of(outcome: Outcome, job: Job, due: float, has_fallback: bool = False) -> Course:
    """For a job that is due that many hours after its start, or never."""
    elapsed = np.sort(outcome.elapsed_hours) * HOUR
    # A few futures in which a pool never comes back would swamp a plain mean.
    tenth = len(elapsed) // 10
    return Course(
        min(round(float(elapsed[len(elapsed) // 2])), _LATEST_END),
        max(float(elapsed[tenth:-tenth].mean()) - job.duration, 0),
        round(float(outcome.interruptions.mean()), 2),
        None if due == inf else round(float(np.mean(elapsed <= due * HOUR + 1)), 4),
        has_fallback=has_fallback and due < inf,
    )


class _Pricer:
    """Plays a job in some regions, and prices the hours that it pays for."""

    def __init__(self, offers: Sequence[Offer], windows: WindowCosts, job: Job, plays: Plays) -> None:
        self._plays = plays
        self._offers, self._windows, self._job, self._work = offers, windows, job, job.work()
        self._starts = windows.starts.tolist()
        self._transfers = np.array([job.transfer_usd(*offer.site) for offer in offers])
        self._usd: dict[int, list[float]] = {}
        self._expectations = Expectations(job)
        # By the launch, and with a deadline by that of a job which only waits.
        self._attempts: dict[tuple[Launch, Launch | None], list[_Attempt]] = defaultdict(list)
        self._found: dict[Window, AllIn] = {}

    def add(self, rows: list[int], start: int) -> None:
        """One region's pools, at one start."""
        job, offers, time = self._job, self._offers, self._starts[start]
        zones = {row: self._expectations.zones(offers[row], time, len(rows)) for row in rows}
        if all(own[0].is_certain for own in zones.values()):
            self._found |= {(row, start): self._never_interrupted(row, start, zones[row][0]) for row in rows}
            return
        if start not in self._usd:
            self._usd[start] = (self._windows.cost[:, start] - self._transfers).tolist()
        usd = self._usd[start]
        if job.max_price:
            rows = [row for row in rows if self._windows.peak[row, start] <= job.max_price] or rows
        rows = sorted(rows, key=usd.__getitem__)
        if job.waits_for_the_cheapest and zones[rows[0]] == zones[rows[-1]]:
            rows = [row for row in rows if usd[row] <= usd[rows[0]] * _SAME_PRICE]
        in_order = tuple(zone for row in rows for zone in zones[row])
        rows = [row for row in rows for _ in zones[row]]

        on_demand = next(filter(None, (fallback_price(offers[row], job) for row in rows)), None)
        costs = [usd[row] for row in rows] + ([on_demand * job.node_hours] if on_demand else [])
        steps = tuple(round(log(cost / costs[0], _PRICE_STEP)) if cost > 0 < costs[0] else 0 for cost in costs)
        held = None
        if job.running_in is not None:
            held = next((n for n, row in enumerate(rows) if offers[row].pool_id == job.running_in), None)
        due = job.hours_to_deadline(time)
        launch = self._plays.launch(in_order, steps, self._work, held, due)
        waiting = None if due == inf else self._plays.launch(in_order, steps, self._work, held, inf)
        self._attempts[launch, waiting].append(_Attempt(start, zones, rows, on_demand or 0))

    def price(self) -> dict[Window, AllIn]:
        """For all that was added."""
        job = self._job
        outcomes = self._plays.simulator.outcomes(launch for pair in self._attempts for launch in pair if launch)
        for (launch, waiting), attempts in self._attempts.items():
            due = launch.player.due
            course = course_of(outcomes[launch], job, due, len(launch.player.regions) > launch.player.zones)
            if waiting:
                course = course._replace(
                    spot_finish_probability=course_of(outcomes[waiting], job, due).finish_probability
                )
            at_first = launch.player.menus[-1].at(slack(due, self._work.hours, self._work.reserve))
            for attempt, cost in zip(attempts, self._costs(attempts, outcomes[launch]), strict=True):
                basis = self._expectations.basis(self._offers[attempt.rows[0]], self._starts[attempt.start])
                tried = [row for option, row in enumerate(attempt.rows) if option in at_first]
                for row, zones in attempt.zones.items():
                    self._found[row, attempt.start] = AllIn(cost, course, *basis, zones[0], row in tried)
        return self._found

    def _costs(self, attempts: Sequence[_Attempt], outcome: Outcome) -> list[Cost]:
        job, windows = self._job, self._windows
        rows, starts = np.array([each.rows for each in attempts]), np.array([[each.start] for each in attempts])
        transfers, zones = self._transfers[rows[:, :1]], rows.shape[1]
        band = [(usd[rows, starts] - transfers) / self._work.hours for usd in (windows.cost, windows.low, windows.high)]
        on_demand = np.array([[each.on_demand_usd_per_hour * job.nodes] for each in attempts])
        return costs_of_hours(band, outcome.hours[:zones], transfers + on_demand * outcome.hours[zones:].sum(axis=0))

    def _never_interrupted(self, row: int, start: int, zone: Zone) -> AllIn:
        """Where the user says that capacity is always there."""
        windows, is_due = self._windows, self._job.deadline is not None
        usd, low, high = (float(each[row, start]) for each in (windows.cost, windows.low, windows.high))
        course = Course(self._job.duration, 0, 0, 1.0 if is_due else None, 1.0 if is_due else None)
        cost = Cost(usd, None, None) if np.isnan(low) else Cost(usd, low, high)
        return AllIn(cost, course, Basis.ASSUMED, None, zone)


def _launch(zones: tuple[Zone, ...], price_steps: tuple[int, ...], work: Work, held: int | None, due: float) -> Launch:
    """For one region's zones, cheapest first. Any further price is that of on-demand."""
    prices = [_PRICE_STEP**step for step in price_steps]
    options = [
        Option(0, price, zone.share, zone.hours_between_losses, True)
        for zone, price in zip(zones, prices, strict=False)
    ]
    if len(prices) > len(zones):
        # This is the cost of choosing spot, so the rule must use the cheapest pool even where on-demand is better.
        least = paid_hours_per_hour(zones[0].hours_between_losses, work.restart, work.checkpoint) * _PRICE_STEP
        options.append(Option(0, max(prices[-1], least)))
    start = Situation(held, None if held is None else 0)

    def menu_for(situation: Situation) -> Menu:
        """This is the cost of staying, for a job that is running."""
        return Menu((), ()) if held is not None and situation == start else menu(options, work, situation)

    return Launch(Sites(zones, (0,) * len(zones), held), player(options, menu_for, start, due))
