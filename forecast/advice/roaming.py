"""A job that may move between regions: where it can run, and what it costs all in under a rule or a launcher."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import NamedTuple

import numpy as np

from forecast.advice.all_in import AllIn, course_of, simulator_for
from forecast.advice.cost import costs_of_hours
from forecast.advice.estimate import Estimate, estimate
from forecast.advice.job import Job
from forecast.advice.transfer import Transfer
from forecast.advice.zones import Basis, Expectations
from forecast.availability.futures import Sites, Zone
from forecast.availability.play import player
from forecast.availability.rule import Menu, Option, Situation, menu, paid_hours_per_hour
from forecast.availability.simulation import Launch, Outcome
from forecast.offers.offer import Offer, Purchase
from storage.domain.times import HOUR

# Further regions, which cost more, would hardly ever be reached.
_MOST_ZONES = 24

MenuFor = Callable[[Situation], Menu]


class Position(NamedTuple):
    """Where a job is, and what must follow it."""

    running: Offer | None = None
    data_site: tuple[str, str] | None = None  # the cloud and region; None if nothing is saved yet
    data_gb: float = 0
    usd_per_gb: float | None = None

    @classmethod
    def before_start(cls, job: Job) -> "Position":
        """That of a job which has not started."""
        data = job.transfer
        return cls(None, (data.provider, data.region), data.gb, data.usd_per_gb) if data else cls()

    def transfer_usd(self, provider: str, to_provider: str) -> float:
        """For a move to another region."""
        return Transfer(self.data_gb, "", provider, self.usd_per_gb).usd_to(to_provider, "elsewhere")


class Places:
    """Zones on spot and regions on demand, within one cloud, as the numbered options of the rule."""

    def __init__(self, estimates: Sequence[Estimate], job: Job, position: Position, now: int) -> None:
        """The estimates are for a start at `now`."""
        self.job, self.now, self._position = job, now, position
        self._expectations = Expectations(job)
        on_spot = [each for each in estimates if each.is_spot]
        pools_in = Counter(each.offer.place[:4] for each in on_spot)
        sites = [
            (each, zone)
            for each in on_spot
            for zone in self._expectations.zones(each.offer, now, pools_in[each.offer.place[:4]])
        ]
        self.zones: list[Zone] = [zone for _, zone in sites]
        # One for each option. A pool whose price is for a whole region is there once for each of its zones.
        self.estimates = [each for each, _ in sites] + [each for each in estimates if not each.is_spot]

        regions = list(dict.fromkeys([*(each.offer.site for each in self.estimates), position.data_site]))
        self.options = [
            Option(regions.index(each.offer.site), each.usd_per_hour * job.nodes) for each in self.estimates
        ]
        for n, zone in enumerate(self.zones):
            self.options[n] = Option(*self.options[n][:2], zone.share, zone.hours_between_losses, is_spot=True)
        running = next((n for n, each in enumerate(self.estimates) if each.offer is position.running), None)
        self.start = Situation(running, regions.index(position.data_site) if position.data_site else None)
        self._provider = estimates[0].offer.site[0]
        self.work = job.work(position.transfer_usd(self._provider, self._provider))

    @property
    def by_the_rule(self) -> MenuFor:
        """What a job that follows `next` does."""
        return partial(menu, self.options, self.work)

    def quotes(self, ways: Sequence[MenuFor]) -> list[AllIn]:
        """The job's all-in cost under each way of going about it."""
        due, zones = self.job.hours_to_deadline(self.now), len(self.zones)
        held = self.start.running if self.start.running in range(zones) else None
        sites = Sites(tuple(self.zones), tuple(option.region for option in self.options[:zones]), held)
        launches = [Launch(sites, player(self.options, way, self.start, due)) for way in ways]
        played = [launch for launch in launches if self._may_be_interrupted(launch)]
        outcomes = simulator_for(self.job, self.work.transfer_usd).outcomes(played)
        return [self._priced(outcomes.get(launch) or self._without_losses(launch), launch) for launch in launches]

    def _may_be_interrupted(self, launch: Launch) -> bool:
        return bool(self.zones) and not all(zone.is_certain for zone in self.zones)

    def _without_losses(self, launch: Launch) -> Outcome:
        """The job takes the first option that it tries, and runs there to the end."""
        start, menus = self.start, launch.player.menus
        tries = menus[-1 if start.running is None else start.running]
        option = next((each.option for each in (*tries.usual, *tries.last_resort)), start.running or 0)
        # As for a region, the user's word that spot is never interrupted leaves out the first start too.
        taken = self.work.hours + (option != start.running and not self.options[option].is_spot) * self.work.restart
        futures = np.ones(100)
        hours = np.outer(np.arange(len(self.options)) == option, taken * futures)
        has_moved = start.region not in (None, self.options[option].region)
        return Outcome(hours, has_moved * futures, 0 * futures, taken * futures)

    def _priced(self, outcome: Outcome, launch: Launch) -> AllIn:
        zones, position = len(self.zones), self._position
        hourly = np.array([_hourly_band(each) for each in self.estimates])
        certain = hourly[zones:, 0] @ outcome.hours[zones:] + self.work.transfer_usd * outcome.moves
        if position.data_site:  # data that leaves a cloud costs more than a move within it
            certain += position.transfer_usd(position.data_site[0], self._provider) - self.work.transfer_usd
        (cost,) = costs_of_hours(list(hourly[:zones].T[:, None]), outcome.hours[:zones], certain[None])

        stopped = launch.player.menus[-1]
        has_fallback = any(each.option >= zones for each in (*stopped.usual, *stopped.last_resort))
        most_used = self.estimates[int(outcome.hours[:zones].mean(axis=1).argmax())] if zones else None
        basis = self._expectations.basis(most_used.offer, self.now) if most_used else (Basis.ASSUMED, None)
        return AllIn(cost, course_of(outcome, self.job, launch.player.due, has_fallback), *basis)


def _hourly_band(each: Estimate) -> list[float]:
    """The median, low and high cost of an hour for all nodes."""
    return [nan if usd is None else (usd - each.transfer_usd) * HOUR / each.seconds for usd in each.cost]


def places_for(offers: Iterable[Offer], job: Job, position: Position, now: int) -> Places | None:
    """Among one type's offers: where the job runs, and the cheapest that its quotas and limits allow. None if none."""
    running = position.running
    others = [offer for offer in offers if offer.purchase in (Purchase.SPOT, Purchase.ON_DEMAND)]
    others = [
        offer for offer in others if not running or (offer.purchase, offer.place) != (running.purchase, running.place)
    ]
    plain = replace(job, within=0, deadline=None, budget=None, transfer=None, risk=job.risk._replace(is_counted=False))
    estimates = [each.earliest for each in estimate([running, *others] if running else others, plain, now)]
    usable = [each for each in estimates if each.offer is running or (each.fits and not each.exceeds_quota)]
    if not usable:
        return None

    expectations, work = Expectations(job), job.work()

    def hourly(each: Estimate) -> tuple[bool, float]:
        lifetime = expectations.zones(each.offer, now)[0].hours_between_losses if each.is_spot else inf
        usd = each.usd_per_hour * paid_hours_per_hour(lifetime, work.restart, work.checkpoint)
        return each.offer.site != position.data_site, usd

    on_spot = sorted((each for each in usable if each.is_spot), key=hourly)
    regions = {each.offer.site for each in on_spot[:_MOST_ZONES]}
    on_demand = sorted((each for each in usable if not each.is_spot), key=hourly)
    cheapest = min(on_demand, key=lambda each: each.usd_per_hour, default=None)
    kept = [each for each in on_demand if each.offer.site in (*regions, position.data_site) or each is cheapest]
    # Where prices tie, as at their floor, a region with more zones is less often short, and so less often left.
    zones_in = Counter(each.offer.site for each in on_spot)
    in_order = sorted(on_spot[:_MOST_ZONES], key=lambda each: (hourly(each)[1], -zones_in[each.offer.site]))
    return Places([*in_order, *kept], job, position, now)
