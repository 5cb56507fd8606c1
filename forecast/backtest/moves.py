"""What following the advice to stay or move, once a day, would have cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.cost import actual_costs
from forecast.advice.job import Job
from forecast.advice.move import Move, stay_or_move
from forecast.advice.ranking import rank
from forecast.advice.transfer import Transfer
from forecast.offers.market import TypeOffers, on_spot
from forecast.offers.offer import Offer
from forecast.offers.running import Home
from forecast.offers.scope import Scope
from forecast.offers.selection import current_pools
from forecast.outlook.state import Outlook
from forecast.prices.history.series import Series
from storage.domain.errors import NoAnswer
from storage.domain.times import DAY

# One job's cost under each policy, and how often two of them moved it.
TRIAL = pl.Schema(dict.fromkeys(["advice", "staying", "greedy", "advice_moves", "greedy_moves"], pl.Float64()))


@dataclass
class _Run:
    """One job under one policy."""

    offer: Offer
    seconds_left: int
    cost: float = 0
    moves: int = 0

    def move_to(self, offer: Offer, move: Move) -> None:
        if offer.pool_id == self.offer.pool_id:
            return
        provider, region = self.offer.site
        self.cost += Transfer(move.data_gb or 0, region, provider, move.usd_per_gb).usd_to(*offer.site)
        self.offer = offer
        self.seconds_left += move.time
        self.moves += 1

    def work(self, truth: Series, start: int, seconds: int, nodes: int) -> None:
        pool = pl.DataFrame({"pool_id": [self.offer.pool_id]})
        self.cost += actual_costs(truth, pool, np.array([start]), nodes, seconds)[0, 0]
        self.seconds_left -= seconds


class _Policies(NamedTuple):
    """The same job, run in three ways."""

    advice: _Run  # moves when advised to
    staying: _Run  # never moves
    greedy: _Run  # moves whenever another pool is cheaper


def try_moving(
    outlook_at: Callable[[int], Outlook], scope: Scope, job: Job, move: Move, origin: int, truth: Series
) -> pl.DataFrame:
    """TRIAL, with a row for each type that has a choice of pools. Every job starts in its best placement."""
    job = job.never_interrupted()  # since prices alone are replayed
    with_a_choice = [each for each in _current(outlook_at(origin), scope, origin) if len(each.offers) > 1]
    jobs = [
        _Policies(*(_Run(ranking.best.offer, job.duration) for _ in _Policies._fields))
        for ranking in rank(with_a_choice, replace(job, within=0), origin)
    ]
    if not jobs:
        return TRIAL.to_frame()

    days = range(origin, origin + job.duration, DAY)
    for now in days:
        types = _current(outlook_at(now), scope, now) if now > origin else []
        offers_by_type = {each.instance_type: each.offers for each in types}
        for runs in jobs:
            today = offers_by_type.get(runs.advice.offer.place.instance_type, [])
            _follow_advice(runs.advice, today, job, move, now)
            _move_to_cheapest(runs.greedy, today, move)
            for run in runs:
                # The last day takes in the time that moves have added.
                seconds = run.seconds_left if now == days[-1] else min(run.seconds_left, DAY)
                run.work(truth, now, seconds, job.nodes)
    rows = [[*(run.cost for run in runs), runs.advice.moves, runs.greedy.moves] for runs in jobs]
    # A job whose pool was withdrawn under any policy has no cost to compare.
    return pl.DataFrame(rows, TRIAL, orient="row").drop_nans()


def _current(outlook: Outlook, scope: Scope, now: int) -> list[TypeOffers]:
    try:
        return on_spot(current_pools(outlook, scope, now).pools, outlook, now)
    except NoAnswer:
        return []


def _own_offer(run: _Run, today: Sequence[Offer]) -> Offer | None:
    return next((offer for offer in today if offer.pool_id == run.offer.pool_id), None)


def _follow_advice(run: _Run, today: Sequence[Offer], job: Job, move: Move, now: int) -> None:
    if here := _own_offer(run, today):
        neighbours = [offer for offer in today if offer.site == here.site and offer is not here]
        choices = stay_or_move(Home(here, neighbours), today, replace(job, duration=run.seconds_left), move, now)
        run.move_to(choices[0].estimate.offer, move)


def _move_to_cheapest(run: _Run, today: Sequence[Offer], move: Move) -> None:
    if here := _own_offer(run, today):
        run.move_to(min([here, *today], key=lambda offer: offer.usd_per_hour), move)
