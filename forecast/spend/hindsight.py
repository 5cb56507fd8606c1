"""What the hours that a job has run would have cost on demand, and in the best pool that was allowed."""

from typing import NamedTuple

import polars as pl

from forecast.history.series import StepsOf
from forecast.offers.offer import Place
from forecast.outlook.capacity import without_old_scores
from forecast.outlook.state import Outlook
from forecast.placement.scope import Scope
from forecast.placement.selection import Selection, allowed_pools, usable_pools
from forecast.spend.paid_hours import ENOUGH_HISTORY, StoredPool, cost_of_runs, stored_pools
from storage.domain.errors import NoAnswer
from storage.domain.frames import MARKET, ON_DEMAND_LIFETIME


class OtherWays(NamedTuple):
    """What a job's hours would have cost. None is unknown."""

    on_demand_usd: float | None = None
    best_pool_usd: float | None = None
    best_pool: Place | None = None


class Hindsight:
    """Prices a job's runs in other ways. Each type's prices are read once, and only if a job needs them."""

    def __init__(self, outlook: Outlook, steps_of: StepsOf, on_demand_history: pl.DataFrame, now: int) -> None:
        self._outlook, self._steps_of, self._on_demand, self._now = outlook, steps_of, on_demand_history, now
        self._steps_by_type: dict[tuple[str | None, ...], dict[tuple[int, ...], pl.DataFrame]] = {}

    def compare(self, pool: StoredPool, runs: pl.DataFrame, scope: Scope) -> OtherWays:
        """For runs in a pool. `scope` says where else they could have been."""
        if runs.is_empty():
            return OtherWays(0.0, 0.0)
        return OtherWays(self._cost_on_demand(pool, runs), *self._best_pool(pool, runs, scope))

    def _cost_on_demand(self, pool: StoredPool, runs: pl.DataFrame) -> float | None:
        """In the pool's region, at the list prices of the time, or else at today's."""
        if pool.is_edge:  # a Local Zone has prices of its own, which are not collected
            return None
        market = {name: getattr(pool.place, name) for name in MARKET}
        listed = self._on_demand.filter(**market).sort("since", "confirmed_at")
        until = pl.min_horizontal(pl.col("since").shift(-1), pl.col("confirmed_at") + ON_DEMAND_LIFETIME)
        steps = listed.select("usd_per_hour", time="since", until=until)
        return cost_of_runs(runs, steps, pool.on_demand_usd_per_hour).usd

    def _best_pool(self, pool: StoredPool, runs: pl.DataFrame, scope: Scope) -> tuple[float | None, Place | None]:
        """The one pool in which all the runs would have cost least. A tie goes to the job's own."""
        steps = self._steps_of_type(pool.place)
        own = steps.get((pool.pool_id,))
        own_ratio = 0 if own is None else cost_of_runs(runs, own).priced_ratio
        costs = []
        for rival in self._allowed(pool, scope) if own_ratio else []:
            if (rival.pool_id,) not in steps:
                continue
            paid = cost_of_runs(runs, steps[rival.pool_id,])
            # A pool that was offered for only a few cheap days could not have held the job.
            if paid.usd is not None and paid.priced_ratio >= ENOUGH_HISTORY * own_ratio:
                costs.append((paid.usd, rival))
        if not costs:
            return None, None
        usd, best = min(costs, key=lambda cost: (round(cost[0], 6), cost[1].pool_id != pool.pool_id))
        return usd, best.place

    def _allowed(self, pool: StoredPool, scope: Scope) -> list[StoredPool]:
        try:
            allowed = allowed_pools(self._outlook, scope).pools.filter(provider=pool.place.provider)
            return stored_pools(usable_pools(Selection(without_old_scores(allowed, self._now), []), scope).pools)
        except NoAnswer:
            return []

    def _steps_of_type(self, place: Place) -> dict[tuple[int, ...], pl.DataFrame]:
        if place[:3] not in self._steps_by_type:
            kind = {"provider": place.provider, "instance_type": place.instance_type, "product": place.product}
            steps = self._steps_of(self._outlook.pools.filter(**kind))
            self._steps_by_type[place[:3]] = steps.partition_by("pool_id", as_dict=True)
        return self._steps_by_type[place[:3]]
