"""A job's all-in cost on spot: what it is expected to cost with restarts, redone work and hours on demand.

A launch may use any allowed zone of its region, so a region's pools share one all-in cost.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.cost import Cost, WindowCosts, cost_of_hours
from forecast.advice.job import Assumption, Job
from forecast.advice.policy import IDLE
from forecast.advice.simulation import Launch, Outcome, simulate
from forecast.model.spells import Region, Zone, level_for, shortage_while_up
from forecast.offers.offer import Offer
from forecast.outlook import availability
from storage.domain.times import DAY, HOUR, WEEK, YEAR

# A row and a column of WindowCosts.
Window = tuple[int, int]

# How much a region's zones move together, under a user's assumption.
_ASSUMED_TOGETHER = 0.8
_LATEST_END = 10 * YEAR


class Basis(StrEnum):
    """What an all-in cost rests on."""

    OBSERVED = "observed"
    ASSUMED = "assumed"


class AllIn(NamedTuple):
    """What interruptions do to a job that is launched in a pool's region."""

    cost: Cost
    basis: Basis
    end: int  # the median
    interruptions: float
    spot_finish_probability: float | None  # with a deadline: that of a job which only waits for spot
    spot_alone_usd: float | None  # and that job's cost, if this one may run on demand
    evidence_at: int | None
    is_slow: bool  # waiting for capacity adds more than the job's length and a day
    is_stalled: bool  # it adds so much that the job is unlikely ever to finish
    available_ratio: float  # of this pool, as is the next
    hours_between_losses: float


class _Site(NamedTuple):
    """A zone that the job may use. Several can have one pool's price."""

    row: int
    zone: Zone
    share: float
    hours_between_losses: float


class _Attempt(NamedTuple):
    """One type in one region, at one start."""

    rows: list[int]
    start: int
    sites: list[_Site]  # of the pools that the job may use, cheapest first
    launch: Launch
    basis: Basis
    evidence_at: int | None


def all_in_costs(
    offers: Sequence[Offer], pools: pl.DataFrame, windows: WindowCosts, job: Job, wanted: Iterable[Window]
) -> dict[Window, AllIn]:
    """For those of the wanted windows that have evidence or an assumption. `pools` has a row for each offer."""
    if not job.risk.is_counted or not (job.risk.assumed or pools["availability"].count()):
        return {}
    return _Pricer(offers, pools, windows, job).price(wanted)


def fallback_price(offer: Offer, nodes: int) -> float | None:
    """The price at which a job in a pool can go on demand. None if that is unknown, or its quota forbids it."""
    assert offer.pool
    quota = offer.pool.on_demand_quota
    return None if quota and quota.is_exceeded_by(nodes, offer.spec.vcpus) else offer.pool.on_demand_usd_per_hour


class _Pricer:
    """Plays a job in each region of some pools, and prices the hours that it pays for."""

    def __init__(self, offers: Sequence[Offer], pools: pl.DataFrame, windows: WindowCosts, job: Job) -> None:
        self._offers, self._windows, self._job = offers, windows, job
        self._ids, self._evidence, self._cycles = (
            pools[name].to_list() for name in ("pool_id", *availability.AVAILABILITY_COLUMNS)
        )

    def price(self, wanted: Iterable[Window]) -> dict[Window, AllIn]:
        by_region: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
        for row, offer in enumerate(self._offers):
            if self._job.risk.assumed or self._evidence[row]:
                by_region[offer.place[:4]].append(row)
        starts = dict.fromkeys((self._offers[row].place[:4], start) for row, start in wanted)
        attempts = [self._attempt(by_region[region], start) for region, start in starts if region in by_region]
        # Many at once take little longer than one.
        outcomes = simulate([attempt.launch for attempt in attempts], self._job)
        found: dict[Window, AllIn] = {}
        for attempt in attempts:
            found |= self._priced(attempt, outcomes[attempt.launch])
        return found

    def _entries(self, row: int) -> list[availability.Row]:
        """The pool's estimates. None where the user's assumption takes the place of a guess from other regions."""
        entries = availability.for_job(self._evidence[row] or [], self._job.nodes)
        if self._job.risk.assumed and not any(entry["is_observed"] for entry in entries):
            return []
        return entries

    def _sites(self, row: int, start_time: int) -> list[_Site]:
        if entries := self._entries(row):
            return [
                _Site(
                    row, availability.zone_at(each, start_time), each["share"], availability.hours_between_losses(each)
                )
                for each in entries
            ]
        assert self._job.risk.assumed
        return [_assumed_site(row, self._job.risk.assumed)]

    def _attempt(self, rows: list[int], start: int) -> _Attempt:
        job, start_time = self._job, int(self._windows.starts[start])
        allowed = [row for row in rows if self._windows.peak[row, start] <= (job.max_price or np.inf)] or rows
        allowed = sorted(allowed, key=lambda row: self._windows.cost[row, start])
        sites = [site for row in allowed for site in self._sites(row, start_time)]

        zones, running_in = [site.zone for site in sites], IDLE
        at_home = [n for n, site in enumerate(sites) if self._ids[site.row] == job.running_in]
        if at_home:  # where one price covers several zones, a job is likeliest to be in the most available
            running_in = max(at_home, key=lambda n: sites[n].share)
            zones[running_in] = replace(zones[running_in], was_up=True, hours_since_seen=0)
        entries = self._entries(allowed[0])
        if entries:
            cycle = availability.cycle_from(self._cycles[allowed[0]], start_time)
            region = Region(tuple(zones), entries[0]["together"], cycle)
        else:
            region = Region(tuple(zones), _ASSUMED_TOGETHER)
        launch = Launch(
            region,
            tuple(site.hours_between_losses for site in sites),
            due_hours=None if job.deadline is None else (job.deadline - start_time) / HOUR,
            can_use_on_demand=self._fallback_price(rows) is not None,
            running_in=running_in,
        )
        basis = Basis.OBSERVED if any(entry["is_observed"] for entry in entries) else Basis.ASSUMED
        return _Attempt(rows, start, sites, launch, basis, entries[0]["related_seen_at"] if entries else None)

    def _fallback_price(self, rows: list[int]) -> float | None:
        return next(filter(None, (fallback_price(self._offers[row], self._job.nodes) for row in rows)), None)

    def _cost(self, attempt: _Attempt, outcome: Outcome) -> Cost:
        return cost_of_hours(
            self._windows,
            (np.array([site.row for site in attempt.sites]), attempt.start),
            self._job,
            self._job.transfer_usd(*self._offers[attempt.rows[0]].site),
            outcome.spot_hours,
            outcome.on_demand_hours,
            self._fallback_price(attempt.rows) or 0,
        )

    def _priced(self, attempt: _Attempt, outcome: Outcome) -> dict[Window, AllIn]:
        job, start_time = self._job, int(self._windows.starts[attempt.start])
        # The median, since a few futures in which a pool never comes back would swamp the mean.
        end = start_time + min(round(float(np.median(outcome.elapsed_hours)) * HOUR), _LATEST_END)
        waiting = end - start_time - job.duration
        # A job that keeps to its deadline on demand has its waiting in the cost.
        alone = outcome.on_spot_alone
        is_stalled = alone is None and waiting > max(9 * job.duration, WEEK)
        shared = AllIn(
            self._cost(attempt, outcome),
            attempt.basis,
            end,
            round(float(outcome.interruptions.mean()), 2),
            outcome.spot_finish_probability,
            self._cost(attempt, alone).expected if alone else None,
            attempt.evidence_at,
            is_slow=is_stalled or (job.deadline is None and waiting > max(job.duration, DAY)),
            is_stalled=is_stalled,
            available_ratio=0,
            hours_between_losses=0,
        )
        found = {}
        for row in attempt.rows:
            own = [site for site in attempt.sites if site.row == row] or self._sites(row, start_time)
            best = max(own, key=lambda site: site.share)
            found[row, attempt.start] = shared._replace(
                available_ratio=round(best.share, 4), hours_between_losses=best.hours_between_losses
            )
        return found


def _assumed_site(row: int, assumed: Assumption) -> _Site:
    hours = assumed.interrupt_every / HOUR
    zone = Zone(level_for(assumed.available_ratio, 0), 1 / (hours * shortage_while_up(assumed.available_ratio, 0)))
    return _Site(row, zone, assumed.available_ratio, hours)
