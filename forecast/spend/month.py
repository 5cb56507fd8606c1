"""What watched jobs cost, now and in a month. These are estimates from list prices, and not a bill."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from forecast.advice.cost import hourly_cost, job_cost
from forecast.advice.job import Job, Risk, node_hours
from forecast.advice.move import Move, staying
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import find_market
from forecast.offers.offer import Offer, Place, forecasts_of
from forecast.offers.running import Home, homes, in_zone
from forecast.offers.scope import Scope, accelerators_of
from forecast.outlook.paths import jump_warnings
from forecast.outlook.state import Outlook
from forecast.spend.costs import JobCost, MonthsSpend, Origin, OtherWays
from forecast.spend.gaps import disagreement, is_read, missing
from forecast.spend.job_moves import Claims, RunningJob, advise, claim
from forecast.spend.paid_hours import ENOUGH_HISTORY, node_seconds, runs_within
from forecast.spend.past_prices import Bought, PastPrices, StoredPool, stored_pools
from forecast.spend.progress import Progress, next_for, work_done
from forecast.spend.seen_jobs import placed_runs, seen_jobs, share_out
from forecast.spend.watched import WatchedJob
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, some_of
from storage.domain.evidence import RUNNING, STOPPED
from storage.domain.frames import CAPACITY_BLOCK, SPOT
from storage.domain.instance_types import matching_types
from storage.domain.regions import areas_of
from storage.domain.times import WEEK, Interval, spell_duration


@dataclass(frozen=True)
class Month:
    """A month, and what it takes to cost the jobs in it."""

    period: Interval
    inquiry: Inquiry  # its scope says where jobs may move
    runs: pl.DataFrame  # as in the outlook, but back to `runs_needed_since`
    prices: PastPrices
    move: Move  # what it takes to move a job that was only seen
    risk: Risk
    closed_regions: Collection[str] = ()  # that the account may not have enabled


def pools_of(job: WatchedJob, outlook: Outlook, product: str) -> pl.DataFrame:
    """The pools that a job's type and zone match, however old their prices are. It should be one."""
    there = in_zone(outlook.pools.filter(product=product), job.zone)
    return there.filter(pl.col("instance_type").is_in(matching_types(job.pattern, accelerators_of(there))))


def runs_needed_since(jobs: Sequence[WatchedJob], month: Interval) -> int:
    """A job's progress goes back to its start."""
    return min([month[0], *(job.start or 0 for job in jobs if job.work and job.overlaps(month))])


def cost_jobs(jobs: Sequence[WatchedJob], month: Month) -> MonthsSpend:
    """The jobs that had not ended before the month, and then what else was seen to run in it.

    Of a month that is over, only the jobs that ran in it.
    """
    outlook, now, period = replace(month.inquiry.outlook, runs=month.runs), month.inquiry.now, month.period
    is_over = period[1] <= now
    listed = [job for job in jobs if job.overlaps(period) or (not is_over and (job.start or 0) >= period[1])]
    pools = [stored_pools(pools_of(job, outlook, month.inquiry.scope.product)) for job in listed]
    places = [(job, found[0].place if len(found) == 1 else None) for job, found in zip(listed, pools, strict=True)]
    taken, left = share_out(placed_runs(outlook, now, (runs_needed_since(listed, period), period[1])), places, now)
    left = left.filter(pl.col("until") > period[0])

    ledger = _Ledger(month)
    for job, found, runs in zip(listed, pools, taken, strict=True):
        ledger.add_described(job, found, runs)
    for job, runs in seen_jobs(left, month.move, now):
        ledger.add(job, Origin.OBSERVED, runs)
    ledger.finish()
    gaps = missing(outlook, period, now)
    causes = [notice.code for notice in gaps] + [Code.JOB_UNPRICED] * any(each.lacks_price for each in ledger.costs)
    return MonthsSpend(ledger.costs, [*gaps, *ledger.notices, *disagreement(outlook, period)], causes, now)


class _Ledger:
    """The month's costs and warnings, as jobs are added."""

    def __init__(self, month: Month) -> None:
        self._month, self._outlook, self._now = month, month.inquiry.outlook, month.inquiry.now
        self._so_far = month.period[0], min(self._now, month.period[1])
        self._is_over = month.period[1] <= self._now
        self.costs: list[JobCost] = []
        self.notices: list[Notice] = []
        self._running: dict[int, RunningJob] = {}  # those that can be advised, by their place in `costs`
        self._claims = Claims()
        self._relied_on: list[Offer] = []  # whose forecasts go into a projection or into advice
        self._unpriced: set[str] = set()
        self._guessed_blocks: set[str] = set()

    def add_described(self, job: WatchedJob, pools: Sequence[StoredPool], runs: pl.DataFrame) -> None:
        """Adds one of the user's own jobs. Where the account's usage is read, it counts as it was seen to run."""
        if len(pools) != 1 and runs.is_empty():
            why = f"no price of {job.pattern} in {job.zone} is stored, so its cost is left out."
            why += " Check its type and zone, and that the limits allow them."
            if pools:
                names = some_of(pool.place.instance_type for pool in pools)
                why = f"its type matches {names}, so its cost is left out. Name one of them."
            self._warn(Code.JOB_UNPRICED, job, why)
            self.costs.append(JobCost(job, Origin.CONFIG, SPOT, job.is_running(self._now), lacks_price=True))
            return
        is_taken_on_trust = runs.is_empty() and not is_read(self._outlook, pools[0].place.region, self._month.period)
        if is_taken_on_trust:
            job = job.ended_if_done(self._month.risk.restart_time, self._now)
        if runs.is_empty():
            runs = self._as_described(job, pools[0], runs, is_taken_on_trust)
            if not is_taken_on_trust and job.overlaps(self._so_far):
                why = "none of its instances was seen in your account, so nothing is counted as spent on it."
                self._warn(Code.JOB_NOT_SEEN, job, why)
        last, first = Bought.split(runs)[0], len(self.costs)
        nodes_up = int(runs.filter(pl.col("until") > self._now)["nodes"].sum())
        # A job with work needs all of its nodes to get on with it.
        is_up = nodes_up >= (job.nodes if job.work else 1)
        progress = self._progress(job, runs, last, is_up) if job.work and not self._is_over else None
        in_month = runs.filter((pl.col("until") > self._month.period[0]) | (pl.col("until") == pl.col("until").max()))
        self.add(job, Origin.CONFIG, in_month, progress)

        is_lost_from_sight = not nodes_up and RUNNING in last.runs["outcome"]
        is_finished = progress is not None and not progress.remaining
        if job.is_running(self._now) and not (self._is_over or is_taken_on_trust or is_lost_from_sight or is_finished):
            self.costs[first:] = [cost._replace(is_up=is_up) for cost in self.costs[first:]]
        if is_taken_on_trust and (offer := self.costs[first].offer):
            self._claims += claim(offer, job.nodes)
        region = last.place.region or ""
        if job.areas and not set(job.areas).intersection(areas_of(region)):
            self._warn(Code.JOB_OUTSIDE_AREA, job, f"{region} is outside its area, {' or '.join(job.areas)}.")

    def _progress(self, job: WatchedJob, runs: pl.DataFrame, last: Bought, is_up: bool) -> Progress:
        risk, now = self._month.risk, self._now
        remaining = max((job.work or 0) - work_done(runs, job.nodes, risk, now), 0)
        if not remaining or not job.is_running(now):
            return Progress(remaining)
        scope = self._scope_of(job, last.place)
        home = self._home(last, scope) if is_up and last.purchase == SPOT else None
        rest = Job(remaining, job.nodes, deadline=job.deadline, risk=risk)
        if is_up and last.purchase == CAPACITY_BLOCK:
            return Progress(remaining)  # which is paid for, and whose end is not known
        inquiry = replace(self._month.inquiry, scope=scope)
        advice = next_for(
            job, rest, last.place, last.purchase if is_up else None, home, inquiry, self._month.closed_regions
        )
        if advice is None:
            self._warn(Code.JOB_UNPLACED, job, "there is no advice, since no place with a current price can take it.")
        elif advice.seconds_late:
            late = spell_duration(advice.seconds_late)
            self._warn(Code.JOB_LATE, job, f"it will miss its deadline by {late}, even if nothing interrupts it.")
        return Progress(remaining, advice)

    def _scope_of(self, job: WatchedJob, place: Place) -> Scope:
        scope = replace(job.narrow(self._month.inquiry.scope), product=place.product or "")
        return scope.of_types(place.instance_type.lower())

    def _as_described(self, job: WatchedJob, pool: StoredPool, like: pl.DataFrame, has_run: bool) -> pl.DataFrame:
        """The job as one run in its pool. One that has not run has no length."""
        start = min(job.start or 0, self._now)
        until = min(job.end or self._now + 1, self._now + 1) if has_run and job.overlaps((0, self._now + 1)) else start
        run = {"start": start, "until": until, "seen_at": min(until, self._now), "nodes": job.nodes, "is_free": False}
        run |= {"pool_id": pool.pool_id, "purchase": SPOT, "outcome": RUNNING if until > self._now else STOPPED}  # type: ignore[dict-item]
        return pl.DataFrame([run | pool.place._asdict()], like.schema)

    def add(self, job: WatchedJob, origin: Origin, runs: pl.DataFrame, progress: Progress | None = None) -> None:
        """Adds a row for each way in which the job was bought, the latest first."""
        by_purchase: dict[str, list[Bought]] = {}
        for bought in Bought.split(runs):
            by_purchase.setdefault(bought.purchase, []).append(bought)
        shares = {next(iter(by_purchase)): 1.0} if progress else self._shares_ahead(job, runs)
        for purchase, parts in by_purchase.items():
            # Advice and hindsight take most of the time.
            scope = None if job.is_mixed else self._scope_of(job, parts[0].place)
            cost = self._spent(JobCost(job, origin, purchase, False, parts[0].place, progress=progress), parts, scope)
            if cost.spent_usd is not None and not self._is_over:
                cost = self._projected(cost, parts, shares.get(purchase, 0), scope)
            self.costs.append(cost)

    def _shares_ahead(self, job: WatchedJob, runs: pl.DataFrame) -> dict[str, float]:
        """The share of the time ahead that each way of buying is expected to have.

        A job that has gone back and forth in the last week is taken to go on so, and any other to stay as it is.
        """
        lately = runs_within(runs, (self._now - WEEK, self._now)).sort("start")
        if job.is_mixed:
            going = runs.filter(pl.col("until") > self._now).group_by("purchase").agg(pl.col("nodes").sum() / job.nodes)
            return dict(going.iter_rows())
        if lately["purchase"].rle().len() <= 2:
            return {runs.sort("until", "start")["purchase"][-1]: 1}
        whole = job.nodes * (self._now - lately["start"][0])
        return {purchase: node_seconds(own) / whole for (purchase,), own in lately.group_by("purchase")}

    def _spent(self, cost: JobCost, parts: Sequence[Bought], scope: Scope | None) -> JobCost:
        """With what was spent so far. Hours with no price at all are left out. `scope` asks for the best pool."""
        prices, job = self._month.prices, cost.job
        is_running = any(each.runs["until"].gt(self._now).any() for each in parts)
        parts = [each._replace(runs=runs_within(each.runs, self._so_far)) for each in parts]
        paid = [(each, prices.paid(each, is_recent=not self._is_over)) for each in parts]
        known = [(each, usd, ratio) for each, (usd, ratio) in paid if usd is not None]
        for each, _ in (pair for pair in paid if pair[1].usd is None):
            if cost.origin is Origin.CONFIG:
                self._warn(
                    Code.JOB_UNPRICED,
                    job,
                    f"no price is stored for its hours in {each.place.label}, so they are left out.",
                )
            else:
                self._unpriced.add(f"{each.place.instance_type} ({each.place.product}) in {each.place.label}")
        cost = cost._replace(is_running=is_running, lacks_price=len(known) < len(paid))
        if not known:
            return cost

        ran = pl.concat(each.runs for each, _, _ in known)
        seconds, spent = node_seconds(ran), sum(usd for _, usd, _ in known)
        priced_ratio = sum(ratio * node_seconds(each.runs) for each, _, ratio in known) / seconds if seconds else 1
        if priced_ratio < ENOUGH_HISTORY and scope:
            why = "some of its hours in the month have no price, and count at the others' mean."
            self._warn(Code.SHORT_HISTORY, job, why)
        if cost.purchase == CAPACITY_BLOCK:
            self._guessed_blocks.update(
                each.place.instance_type for each, _, _ in known if not each.metered_usd_per_hour
            )
        on_demand = [prices.on_demand(each) for each, _, _ in known]
        ways = OtherWays(None if None in on_demand else sum(filter(None, on_demand)))
        if (
            cost.purchase == SPOT
            and scope
            and (best := prices.best_pool(ran, parts[0], priced_ratio, scope, self._now))
        ):
            ways = OtherWays(ways.on_demand_usd, *best)
        return cost._replace(is_priced=not cost.lacks_price, spent_usd=spent, projected_usd=spent, other_ways=ways)

    def _projected(self, cost: JobCost, parts: Sequence[Bought], share: float, scope: Scope | None) -> JobCost:
        """With its cost now, and its share of the rest of the month. `scope` asks for a forecast, and for advice."""
        job, now, month_end, prices = cost.job, self._now, self._month.period[1], self._month.prices
        going = [(prices.last_price(each), each.runs.filter(pl.col("until") > now)["nodes"].sum()) for each in parts]
        if cost.is_running:
            cost = cost._replace(usd_per_hour=sum(hourly_cost(price or 0, int(nodes)) for price, nodes in going))
        start, end = max(now, job.start or 0), min(month_end, job.end or month_end)
        progress = cost.progress
        # One that is still running with no work left was given too little, and has no known end.
        if progress and (progress.remaining or not cost.is_running):
            end = min(end, start + (progress.next.all_in.course.seconds if progress.next else progress.remaining))
        seconds = round((end - start) * share)
        if seconds <= 0:
            return cost
        has_pool = cost.purchase == SPOT and parts[0].pool_id is not None
        home = self._home(parts[0], scope) if has_pool and scope else None
        if progress and progress.next:
            all_in = progress.next.all_in
            rest = all_in.cost.expected * seconds / all_in.course.seconds
        elif home:
            rest = staying(home, Job(seconds, job.nodes, risk=self._month.risk), start).total.expected
            self._relied_on.append(home.offer)
        else:
            rest = job_cost(going[0][0] or 0, node_hours(job.nodes, seconds))
        if has_pool and scope and not home and not (progress and progress.next):
            cost = cost._replace(is_priced=False, usd_per_hour=None)
            self._warn(Code.JOB_UNPRICED, job, "its pool has no current price, so its last one is used.")
        if home and cost.is_running:
            cost = cost._replace(offer=home.offer)
        if home and scope and cost.is_running and not (progress and progress.next):
            allowed = find_market(replace(self._month.inquiry, scope=scope)).offers_of(home.offer)
            self._running[len(self.costs)] = RunningJob(job, home, allowed, self._month.risk)
        return cost._replace(projected_usd=(cost.spent_usd or 0) + rest)

    def _home(self, bought: Bought, scope: Scope) -> Home | None:
        """None if the pool has no current price."""
        place = bought.place
        try:
            found, _ = homes(
                self._outlook,
                scope,
                place.availability_zone_id or place.availability_zone or place.region or "",
                self._now,
            )
        except NoAnswer:
            return None
        return next((home for home in found if home.offer.pool_id == bought.pool_id), None)

    def finish(self) -> None:
        """Adds the advice to stay or move, and the warnings about several jobs."""
        for index, choice in zip(
            self._running, advise(list(self._running.values()), self._claims, self._now), strict=True
        ):
            self.costs[index] = self.costs[index]._replace(advice=choice)
            self._relied_on.append(choice.estimate.offer)
        if self._unpriced:
            message = (
                f"Instances of {some_of(self._unpriced, 3)} were seen. No price is stored, so their cost is left out."
            )
            self.notices.append(Notice(Code.JOB_UNPRICED, message))
        if self._guessed_blocks:
            message = (
                f"What was paid for Capacity Blocks of {some_of(self._guessed_blocks)} is not known, so the "
                "hours that ran in them count at the on-demand price."
            )
            self.notices.append(Notice(Code.BLOCK_PRICE_UNKNOWN, message))
        if pools := [offer.pool for offer in self._relied_on if offer.pool]:
            self.notices += jump_warnings(forecasts_of(pools))

    def _warn(self, code: Code, job: WatchedJob, why: str) -> None:
        self.notices.append(Notice(code, f"Job {job.name}: {why}"))
