"""The daily training: adapts the shipped models to each provider's long history, up to a fixed hour.

Cutting the records at that hour makes the models follow from the records alone, whenever they were trained.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from forecast.outlook.batches import in_families, offered_pools
from forecast.outlook.state import priced_pools
from forecast.prices.model import batch, forecaster
from forecast.prices.model.batch import Memory
from forecast.prices.model.forecaster import Fit
from forecast.prices.model.shipped import Edition, edition_at
from storage.domain.frames import Prices
from storage.domain.times import DAY, HOUR

# How far back the records that are learnt from should go.
HISTORY_NEEDED = batch.LONG_HOURS * HOUR
# The networks learn from about this many pools. A query can afford only the fewer.
_TRAINING_POOLS, QUICK_POOLS = 1500, 150
# Regions are collected one after another, and the slowest must have got past the cutoff too.
_SETTLING = 2 * HOUR


@dataclass(frozen=True)
class Trained:
    """All that was learnt about one provider and product."""

    fit: Fit
    memory: Memory


# By provider, and then by product.
Models = dict[str, dict[str, Trained]]


def cutoff(newest_record: int) -> int:
    """The last midnight UTC that a provider's records have left behind."""
    return (newest_record - _SETTLING) // DAY * DAY


def untrained(time: int) -> Trained:
    """For a product whose prices all came after the cutoff."""
    return Trained(Fit.untrained(edition_at(time)), batch.NO_MEMORY)


def train(history: Prices, provider: str, until: int, thorough: bool = True) -> dict[str, Trained]:
    """Learns from the store as it stood at the cutoff `until`. A product that had no prices then is left out.

    Unless it is `thorough`, only QUICK_POOLS of a product teach the networks and are searched for cycles.
    """
    pools = offered_pools(priced_pools(history).filter(provider=provider), history.as_of)
    by_product = pools.partition_by("product", as_dict=True)
    return {str(product): _train(history, some, edition_at(until), thorough) for (product,), some in by_product.items()}


def is_small(products: dict[str, Trained]) -> bool:
    """Whether they had so few pools to learn from that the quick training and the thorough one are the same."""
    return all(len(trained.memory.pool_ids) <= QUICK_POOLS for trained in products.values())


def _train(history: Prices, pools: pl.DataFrame, shipped: Edition, thorough: bool) -> Trained:
    """The models learn from the first batch, which is a fair draw. Every pool is remembered."""
    first, *later = in_families(pools, _TRAINING_POOLS if thorough else QUICK_POOLS)

    def learn() -> Trained:
        panel = batch.hourly_panel(history, first, batch.LONG_HOURS)
        memory = batch.remember(panel)
        return Trained(forecaster.fit(panel, memory, shipped), memory)

    # NumPy lets go of the interpreter, so the other batches are read while a second thread trains.
    with ThreadPoolExecutor(1) as thread:
        learning = thread.submit(learn)
        others = [batch.remember(batch.hourly_panel(history, some, batch.LONG_HOURS), thorough) for some in later]
        learnt = learning.result()
    return Trained(learnt.fit, Memory.joined([learnt.memory, *others]))
