"""Trains the models that ship with the package, from files of spot prices that `forecast import` can read.

    python -m scripts.pretrain HISTORY... --editions DATE...

docs/guides/development.md has the call that made the shipped file. Training is seeded.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from forecast.outlook.batches import offered_pools
from forecast.outlook.state import priced_pools
from forecast.prices.model import batch, encoding, shipped
from forecast.prices.model.examples import Examples
from forecast.prices.model.last_price import LastPrice
from forecast.prices.model.momentum import Momentum
from forecast.prices.model.network import Schedule
from forecast.prices.model.output import AHEAD, SMALLEST_JUMP
from forecast.prices.model.panel import Panel
from forecast.prices.model.regression import Regression
from forecast.prices.model.shipped import Edition
from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from storage.domain.times import DAY, HOUR, WEEK_HOURS

# A history is read in stretches, each with the weeks before and after it, as a store would see it.
_STRETCH_HOURS = 5 * WEEK_HOURS
_HOURS_BETWEEN_EXAMPLES = 13
_NETWORKS = 3
_SCHEDULE = Schedule(steps=8000, noise=0.3, learning_rate=0.006, weight_decay=0.2)
# Examples age this many times more slowly than in a store, and only up to a point, so that every year counts.
_SLOWER_AGEING, _OLDEST_HOURS = 8, 7 * WEEK_HOURS


def read_examples(history: Path) -> tuple[Examples, int]:
    """All of a file's examples, and the time of its last price, from which `hours_ago` counts."""
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "history.duckdb"
        subprocess.run([sys.executable, "-m", "spotcast", "import", history, "--db", database], check=True)
        store = Store(StoreFiles(database))
        end = store.newest_price_times()["aws"] // HOUR * HOUR
        return Examples.joined(list(_stretches(store, end))), end


def _stretches(store: Store, end: int) -> Iterator[Examples]:
    """Goes back from `end` to the first prices."""
    for hours_ago in range(0, end // HOUR, _STRETCH_HOURS):
        prices = store.prices_until("aws", end - hours_ago * HOUR, batch.LONG_HOURS * HOUR)
        if prices.records.is_empty():
            return
        pools = offered_pools(priced_pools(prices).filter(provider="aws"), prices.as_of)
        panel = batch.hourly_panel(prices, pools, batch.LONG_HOURS)
        memory = batch.remember(panel)
        # The stretch after this one has the last weeks' examples, with all their outcomes.
        last = batch.LONG_HOURS - int(AHEAD[-1])
        at = np.arange(last - _STRETCH_HOURS, last if hours_ago else batch.LONG_HOURS, _HOURS_BETWEEN_EXAMPLES)
        # Most stores hold one type, so each pool is also seen without the other sizes of its family.
        alone = Panel(pools.with_columns(family="instance_type"), panel.logs)
        for seen, columns in ((panel, at), (alone, at - _HOURS_BETWEEN_EXAMPLES // 2)):
            examples, _ = batch.past_examples(seen, memory, columns, SMALLEST_JUMP)
            yield replace(examples, hours_ago=examples.hours_ago + hours_ago)[examples.usable]


def train_edition(examples: Examples, used_from: int, learnt_until: int, schedule: Schedule) -> Edition:
    """Fits each model to the examples."""
    examples = replace(examples, hours_ago=np.minimum(examples.hours_ago // _SLOWER_AGEING, _OLDEST_HOURS))
    models = LastPrice.fit(examples), Regression.fit(examples), Momentum.fit(examples, schedule, _NETWORKS)
    return Edition(used_from, learnt_until, *models)


def pretrain(histories: list[Path], dates: list[int], schedule: Schedule = _SCHEDULE) -> list[Edition]:
    """An edition from the prices before each date, and one from all. Earlier times get one from later prices."""
    read = [read_examples(history) for history in histories]
    end = (max(last for _, last in read) // DAY + 1) * DAY
    examples = Examples.joined([replace(own, hours_ago=own.hours_ago + (end - last) // HOUR) for own, last in read])
    dates = [*sorted(dates), end]
    later = examples[examples.hours_ago < (end - dates[0]) // HOUR]
    editions = [train_edition(later, 0, end, schedule)]
    return editions + [train_edition(examples.as_known((end - date) // HOUR), date, date, schedule) for date in dates]


def main() -> None:
    def midnight(date: str) -> int:
        return int(datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp())

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("histories", type=Path, nargs="+", metavar="HISTORY")
    parser.add_argument("--editions", type=midnight, nargs="+", required=True, metavar="DATE")
    parser.add_argument("--output", type=Path, default=shipped.FILE)
    arguments = parser.parse_args()
    arguments.output.write_bytes(encoding.encode(pretrain(arguments.histories, arguments.editions), halve=True))


if __name__ == "__main__":
    main()
