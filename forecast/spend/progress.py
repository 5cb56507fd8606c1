"""How far a job has come, going by the instances that it was seen to have, and what it should do next."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from forecast.advice.job import Job, Risk
from forecast.advice.next import Next, Step, what_next
from forecast.advice.roaming import Position
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import find_market
from forecast.offers.offer import Place
from forecast.offers.running import Home, on_demand_in
from forecast.spend.seen_jobs import nodes_over_time
from forecast.spend.watched import WatchedJob
from storage.domain.errors import NoAnswer
from storage.domain.evidence import INTERRUPTED
from storage.domain.frames import SPOT


class Progress(NamedTuple):
    """Of a job that has `work`."""

    remaining: int
    next: Next | None = None  # None unless it is under way, and some place can take it

    @property
    def first_step(self) -> Step | None:
        """What to try first."""
        return self.next.steps[0] if self.next else None

    @property
    def finish_probability(self) -> float | None:
        """Its chance of being on time, if it has a deadline and follows `next`."""
        return self.next.all_in.course.finish_probability if self.next else None

    @property
    def must_go_on_demand(self) -> bool:
        """Whether its deadline leaves no more time to wait for spot."""
        if self.next is None or self.next.job.deadline is None:
            return False
        last = self.next.steps[-1].estimate
        return last is not None and last is not self.next.running and not last.is_spot


def work_done(runs: pl.DataFrame, nodes: int, risk: Risk, now: int) -> int:
    """The seconds for which all of a job's nodes were at work, less its restarts and the work that was lost.

    A spot instance may have been lost since it was last seen, so it is credited only until then.
    """
    start = pl.col("start") + risk.restart_time
    until = pl.min_horizontal("until", pl.when(purchase=SPOT).then("seen_at"), now)
    if risk.checkpoint_every:
        until = pl.when(outcome=INTERRUPTED).then(until - (until - start) % risk.checkpoint_every).otherwise(until)
    working = nodes_over_time(runs.with_columns(start=start, until=until).filter(pl.col("start") < pl.col("until")))
    return int(working.select(pl.col("time").diff(-1).neg().filter(pl.col("nodes") >= nodes).sum()).item())


def next_for(
    watched: WatchedJob,
    rest: Job,
    last_place: Place,
    running_on: str | None,
    home: Home | None,
    inquiry: Inquiry,
    closed_regions: Collection[str],
) -> Next | None:
    """What `next` says of the rest of a job. `running_on` is how it is bought now, and `home` its pool if on spot."""
    market = find_market(inquiry)
    offers = [
        offer
        for of_type in market.types
        if (of_type.provider, of_type.instance_type) == last_place[:2]
        for offer in of_type.offers
    ]
    running = home.offer if home else None
    if running_on and not running:
        if running_on == SPOT or not offers:
            return None  # staying has no known cost
        try:
            running = on_demand_in(inquiry, offers[0], last_place.region or "")
        except NoAnswer:
            return None
    move, site = watched.move, (last_place.provider, last_place.region or "")
    position = Position(running, site, move.data_gb or 0, move.usd_per_gb)
    open_offers = [offer for offer in offers if offer.site == site or offer.place.region not in closed_regions]
    return what_next(open_offers or offers, rest, position, inquiry.now, home, move.time)
