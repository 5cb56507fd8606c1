"""Prices the hours that were run: as they were bought, and as they might have been."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import polars as pl

from forecast.offers.offer import Place
from forecast.offers.scope import Scope
from forecast.offers.selection import Selection, allowed_pools, usable_pools
from forecast.outlook.capacity import without_old_scores
from forecast.outlook.state import Outlook
from forecast.spend.paid_hours import ENOUGH_HISTORY, Paid, cost_of_runs
from storage.domain.errors import NoAnswer
from storage.domain.frames import CAPACITY_BLOCK, MARKET, ON_DEMAND_LIFETIME, SPOT


class StoredPool(NamedTuple):
    """A pool with its last prices, however old."""

    place: Place
    pool_id: int
    usd_per_hour: float
    is_edge: bool


def stored_pools(pools: pl.DataFrame) -> list[StoredPool]:
    """From rows of the outlook."""
    places, facts = pools.select(Place._fields).iter_rows(), pools.select(StoredPool._fields[1:]).iter_rows()
    return [StoredPool(Place(*place), *rest) for place, rest in zip(places, facts, strict=True)]


class Bought(NamedTuple):
    """Runs that were bought in one way and place, and so at one price."""

    place: Place
    pool_id: int | None
    purchase: str
    metered_usd_per_hour: float | None
    runs: pl.DataFrame

    @classmethod
    def split(cls, runs: pl.DataFrame) -> list["Bought"]:
        """The runs by place and way of buying, with the one that ran last at the front."""
        key = [*Place._fields, *cls._fields[1:-1]]
        groups = runs.partition_by(key, as_dict=True).items()
        found = [cls(Place(*row[:-3]), row[-3], row[-2], row[-1], some) for row, some in groups]
        return sorted(found, key=lambda each: (each.runs["until"].max(), each.runs["start"].max()), reverse=True)


class PastPrices:
    """The spot prices of some pools, and every on-demand price, as they changed."""

    def __init__(
        self, outlook: Outlook, pools: pl.DataFrame, steps: pl.DataFrame, on_demand_history: pl.DataFrame
    ) -> None:
        self._outlook = outlook
        self._steps = {pool_id: own for (pool_id,), own in steps.partition_by("pool_id", as_dict=True).items()}
        self._pools = {pool.pool_id: pool for pool in stored_pools(pools)}
        self._in_region: dict[tuple[str | None, ...], list[StoredPool]] = defaultdict(list)
        for pool in self._pools.values():
            if not pool.is_edge:
                self._in_region[pool.place[:4]].append(pool)
        self._on_demand_history = on_demand_history
        self._on_demand_steps: dict[tuple[str | None, ...], pl.DataFrame] = {}

    def last_price(self, bought: Bought) -> float | None:
        """What a node's hour costs by the newest price, however old."""
        if bought.purchase == CAPACITY_BLOCK and bought.metered_usd_per_hour:
            return bought.metered_usd_per_hour
        if bought.purchase == SPOT:
            prices = [pool.usd_per_hour for pool in self._pools_of(bought)]
        else:
            prices = self._on_demand(bought.place)["usd_per_hour"].tail(1).to_list()
        return fmean(prices) if prices else bought.metered_usd_per_hour

    def paid(self, bought: Bought, is_recent: bool) -> Paid:
        """Where no hour has a price, the newest stands in. On spot it does so only if the hours are recent."""
        runs = bought.runs.filter(~pl.col("is_free"))
        if bought.purchase != SPOT:
            is_metered_block = bought.purchase == CAPACITY_BLOCK and bought.metered_usd_per_hour
            steps = None if is_metered_block else self._on_demand(bought.place)
            return Paid(cost_of_runs(runs, steps, self.last_price(bought)).usd, 1)
        in_each = [
            cost_of_runs(runs, self._steps.get(pool.pool_id), pool.usd_per_hour if is_recent else None)
            for pool in self._pools_of(bought)
        ]
        if known := [(usd, ratio) for usd, ratio in in_each if usd is not None]:
            return Paid(*map(fmean, zip(*known, strict=True)))
        return Paid(cost_of_runs(runs, None, bought.metered_usd_per_hour).usd, 1)

    def on_demand(self, bought: Bought) -> float | None:
        """What the same hours would have cost on demand in their region."""
        if any(pool.is_edge for pool in self._pools_of(bought)):  # a Local Zone's prices are not collected
            return None
        steps = self._on_demand(bought.place)
        return cost_of_runs(bought.runs, steps, steps["usd_per_hour"][-1] if steps.height else None).usd

    def best_pool(
        self, runs: pl.DataFrame, own: Bought, priced_ratio: float, scope: Scope, now: int
    ) -> tuple[float, Place] | None:
        """The one allowed pool in which the runs would have cost least. A tie goes to their own."""
        costs, runs = [], runs.filter(~pl.col("is_free"))
        for rival in self._allowed(own.place, scope, now) if priced_ratio else []:
            paid = cost_of_runs(runs, self._steps.get(rival.pool_id))
            # A pool that was offered for only a few cheap days could not have held the job.
            if paid.usd is not None and paid.priced_ratio >= ENOUGH_HISTORY * priced_ratio:
                costs.append((paid.usd, rival))
        if not costs:
            return None
        usd, best = min(costs, key=lambda cost: (round(cost[0], 6), cost[1].pool_id != own.pool_id))
        return usd, best.place

    def _pools_of(self, bought: Bought) -> list[StoredPool]:
        """Where the zone is unknown, the mean of the region's pools is the estimate."""
        if bought.pool_id in self._pools:
            return [self._pools[bought.pool_id]]
        is_unplaced = not (bought.place.availability_zone or bought.place.availability_zone_id)
        return self._in_region.get(bought.place[:4], []) if is_unplaced else []

    def _on_demand(self, place: Place) -> pl.DataFrame:
        if place[:4] not in self._on_demand_steps:
            listed = self._on_demand_history.filter(**{name: getattr(place, name) for name in MARKET})
            until = pl.min_horizontal(pl.col("since").shift(-1), pl.col("confirmed_at") + ON_DEMAND_LIFETIME)
            steps = listed.sort("since", "confirmed_at").select("usd_per_hour", time="since", until=until)
            self._on_demand_steps[place[:4]] = steps
        return self._on_demand_steps[place[:4]]

    def _allowed(self, place: Place, scope: Scope, now: int) -> list[StoredPool]:
        try:
            allowed = allowed_pools(self._outlook, scope).pools.filter(provider=place.provider)
            return stored_pools(usable_pools(Selection(without_old_scores(allowed, now), []), scope).pools)
        except NoAnswer:
            return []
