"""What watched jobs cost, now and in a month. These are estimates from list prices, and not a bill."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from forecast.advice.choice import Choice
from forecast.advice.cost import hourly_cost, job_cost
from forecast.advice.job import Job, Risk, node_hours
from forecast.advice.move import Move, staying
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import find_market
from forecast.offers.offer import Offer, Place, forecasts_of
from forecast.offers.running import Home, homes, in_zone
from forecast.outlook.paths import jump_warnings
from forecast.outlook.runs import is_running
from forecast.outlook.state import Outlook
from forecast.placement.scope import Scope, accelerators_of
from forecast.spend.hindsight import Hindsight, OtherWays
from forecast.spend.job_moves import Claims, RunningJob, advise, claim
from forecast.spend.paid_hours import ENOUGH_HISTORY, StoredPool, cost_of_runs, runs_within, stored_pools
from forecast.spend.seen_jobs import months_runs, seen_jobs
from forecast.spend.watched import WatchedJob
from storage.domain.errors import NoAnswer, Notice, plural, some_of
from storage.domain.evidence import RUNNING
from storage.domain.instance_types import matching_types
from storage.domain.regions import areas_of
from storage.domain.times import Interval, iso


class Origin(StrEnum):
    """Where a job is known from."""

    CONFIG = "config"
    OBSERVED = "observed"


class JobCost(NamedTuple):
    """One job's month. None is unknown."""

    job: WatchedJob
    origin: Origin
    is_running: bool
    place: Place | None = None
    is_priced: bool = False  # from current prices
    spent_usd: float | None = None
    projected_usd: float | None = None
    other_ways: OtherWays = OtherWays()
    offer: Offer | None = None  # its pool today, while it runs; likewise the advice
    advice: Choice | None = None

    @property
    def usd_per_hour(self) -> float | None:
        """What all its nodes cost now."""
        return hourly_cost(self.offer.usd_per_hour, self.job.nodes) if self.offer else None

    @property
    def spike_probability(self) -> float | None:
        """That of the pool that it runs in."""
        return self.offer.pool.spike_probability if self.offer and self.offer.pool else None

    @property
    def move_to(self) -> Place | None:
        """Where it should move, if it should."""
        return self.advice.estimate.offer.place if self.advice and self.advice.saving else None

    @property
    def move_saving_usd(self) -> float | None:
        """What the advised move saves, or 0 if the advice is to stay."""
        return self.advice and (self.advice.saving.usd if self.advice.saving else 0.0)


class Totals(NamedTuple):
    """The sums over the jobs that have a price, and how many have none."""

    spent_usd: float
    projected_usd: float
    unpriced: int


def totals(jobs: Sequence[JobCost]) -> Totals | None:
    """None where there are jobs and none has a price, since the sum is then unknown and not 0."""
    unpriced = sum(each.spent_usd is None for each in jobs)
    if jobs and unpriced == len(jobs):
        return None
    return Totals(sum(each.spent_usd or 0 for each in jobs), sum(each.projected_usd or 0 for each in jobs), unpriced)


@dataclass(frozen=True)
class Month:
    """A month, and what it takes to cost the jobs in it."""

    period: Interval
    inquiry: Inquiry  # its scope says where jobs may move
    steps: pl.DataFrame  # the prices of the jobs' pools in the month
    move: Move  # what it takes to move a job that was only seen
    risk: Risk
    hindsight: Hindsight | None


def pools_of(job: WatchedJob, outlook: Outlook, product: str) -> pl.DataFrame:
    """The pools that a job's type and zone match, however old their prices are. It should be one."""
    there = in_zone(outlook.pools.filter(product=product), job.zone)
    return there.filter(pl.col("instance_type").is_in(matching_types(job.pattern, accelerators_of(there))))


def cost_jobs(jobs: Sequence[WatchedJob], month: Month) -> tuple[list[JobCost], list[Notice]]:
    """The jobs that had not ended before the month, and then what else was seen to run in it.

    Of a month that is over, only the jobs that ran in it.
    """
    outlook, now, period = month.inquiry.outlook, month.inquiry.now, month.period
    is_over = period[1] <= now
    listed = [job for job in jobs if job.overlaps(period) or (not is_over and (job.start or 0) >= period[1])]
    ledger, runs = _Ledger(month), months_runs(outlook, now, period)
    described = [(job, ledger.add_described(job)) for job in listed]
    # So far these are the user's own jobs alone.
    claims = _unseen_instances(list(ledger.running.values()), runs, now)

    not_priced = set()
    for seen in seen_jobs(runs, described, month.move, now):
        cost = JobCost(seen.job, Origin.OBSERVED, seen.job.is_running(now), seen.place)
        if seen.pool_id is None:
            not_priced.add(f"{seen.job.pattern} ({seen.place.product}) in {seen.job.zone}")
            ledger.costs.append(cost)
        else:
            (pool,) = stored_pools(outlook.pools.filter(pool_id=seen.pool_id))
            ledger.add(cost, pool, seen.runs, replace(month.inquiry.scope, product=pool.place.product or ""))
    if not_priced:
        message = f"Instances of {some_of(not_priced, 3)} were seen. No price is stored, so their cost is left out."
        ledger.notices.append(Notice("job_unpriced", message))

    for index, choice in zip(ledger.running, advise(list(ledger.running.values()), claims, now), strict=True):
        ledger.costs[index] = ledger.costs[index]._replace(advice=choice)
        ledger.relied_on.append(choice.estimate.offer)
    if pools := [offer.pool for offer in ledger.relied_on if offer.pool]:
        ledger.notices += jump_warnings(forecasts_of(pools))
    return ledger.costs, [*ledger.notices, *_lost_from_sight(outlook.runs, now, period)]


class _Ledger:
    """The month's costs and warnings, as jobs are added."""

    def __init__(self, month: Month) -> None:
        self._month, self._outlook, self._now = month, month.inquiry.outlook, month.inquiry.now
        self.costs: list[JobCost] = []
        self.notices: list[Notice] = []
        self.running: dict[int, RunningJob] = {}  # those that can be advised, by their place in `costs`
        self.relied_on: list[Offer] = []  # whose forecasts go into a projection or into advice

    def add_described(self, job: WatchedJob) -> int | None:
        """Adds one of the user's own jobs. Returns its pool's id, if it has one."""
        cost, scope = JobCost(job, Origin.CONFIG, job.is_running(self._now)), self._month.inquiry.scope
        pools = stored_pools(pools_of(job, self._outlook, scope.product))
        if len(pools) == 1:
            region = pools[0].place.region or ""
            runs = pl.DataFrame({"start": job.start or 0, "until": job.end or self._now, "nodes": job.nodes})
            self.add(cost, pools[0], runs, job.narrow(scope))
            if job.areas and not set(job.areas).intersection(areas_of(region)):
                self._warn("job_outside_area", job, f"{region} is outside its area, {' or '.join(job.areas)}.")
            return pools[0].pool_id
        if pools:
            names = some_of(pool.place.instance_type for pool in pools)
            why = f"its type matches {names}, so its cost is left out. Name one of them."
        else:
            why = f"no price of {job.pattern} in {job.zone} is stored, so its cost is left out."
            why += " Check its type and zone, and that the limits allow them."
        self._warn("job_unpriced", job, why)
        self.costs.append(cost)
        return None

    def add(self, cost: JobCost, pool: StoredPool, runs: pl.DataFrame, scope: Scope) -> None:
        """Adds a job whose pool is known. `runs` says how many `nodes` ran from each `start` to its `until`."""
        job, now, (month_start, month_end) = cost.job, self._now, self._month.period
        scope = scope.of_types(pool.place.instance_type.lower())
        runs = runs_within(runs, (month_start, min(now, month_end)))
        spent = self._spent(job, pool, runs)
        cost = cost._replace(place=pool.place, is_priced=spent is not None, spent_usd=spent, projected_usd=spent)
        if self._month.hindsight and spent is not None:
            cost = cost._replace(other_ways=self._month.hindsight.compare(pool, runs, scope))

        start, end = max(now, job.start or 0), min(month_end, job.end or month_end)
        home = self._home(job, pool, scope) if start < end else None
        if home:
            rest = staying(home, Job(end - start, job.nodes, risk=self._month.risk), start).total.expected
            cost = cost._replace(projected_usd=(spent or 0) + rest, offer=home.offer if cost.is_running else None)
            self.relied_on.append(home.offer)
        elif start < end:
            rest = job_cost(pool.usd_per_hour, node_hours(job.nodes, end - start))
            cost = cost._replace(projected_usd=(spent or 0) + rest, is_priced=False)
            self._warn("job_unpriced", job, "its pool has no current price, so its last one is used.")
        if home and cost.is_running:
            allowed = find_market(replace(self._month.inquiry, scope=scope)).offers_of(home.offer)
            self.running[len(self.costs)] = RunningJob(job, home, allowed, self._month.risk)
        self.costs.append(cost)

    def _home(self, job: WatchedJob, pool: StoredPool, scope: Scope) -> Home | None:
        """None if the job's pool has no current price."""
        try:
            found, _ = homes(self._outlook, scope, job.zone, self._now)
        except NoAnswer:
            return None
        return next((home for home in found if home.offer.pool_id == pool.pool_id), None)

    def _spent(self, job: WatchedJob, pool: StoredPool, runs: pl.DataFrame) -> float | None:
        """With no price for any hour, the pool's last one stands in. It says nothing of a month that is over."""
        is_over = self._month.period[1] <= self._now
        last_price = None if is_over else pool.usd_per_hour
        paid = cost_of_runs(runs, self._month.steps.filter(pool_id=pool.pool_id), last_price)
        if paid.usd is None:
            self._warn("job_unpriced", job, "no price is stored for its hours in that month, so its cost is left out.")
        elif paid.priced_ratio < ENOUGH_HISTORY:
            when = "that" if is_over else "this"
            self._warn(
                "short_history", job, f"some of its hours {when} month have no price, and count at the others' mean."
            )
        return paid.usd

    def _warn(self, code: str, job: WatchedJob, why: str) -> None:
        self.notices.append(Notice(code, f"Job {job.name}: {why}"))


def _unseen_instances(described: Sequence[RunningJob], runs: pl.DataFrame, now: int) -> Claims:
    """Of the nodes that the user says are running, beyond those that were seen in the same pool."""
    said: Counter[int | None] = Counter()
    for running in described:
        said[running.home.offer.pool_id] += running.job.nodes
    seen = runs.filter(pl.col("until") > now).group_by("pool_id").agg(pl.col("nodes").sum())
    offers = {running.home.offer.pool_id: running.home.offer for running in described}
    unseen = said - Counter(dict(seen.iter_rows()))
    return sum((claim(offers[pool_id], nodes) for pool_id, nodes in unseen.items()), Claims())


def _lost_from_sight(runs: pl.DataFrame, now: int, month: Interval) -> Iterator[Notice]:
    """Warns of the month's instances whose end was not seen, and that may be running still."""
    lost = runs.filter(~is_running(now), pl.col("until").is_between(month[0], min(now, month[1])), outcome=RUNNING)
    if lost.height:
        nodes, last_seen = lost.select(pl.col("nodes").sum(), pl.col("until").max()).row(0)
        message = (
            f"The end of {plural(nodes, 'instance')} was not seen. Each counts only until it was last seen running, "
            f"at the latest {iso(last_seen)}."
        )
        yield Notice("end_not_seen", message)
