"""Refitting and answering, and how they grow."""

import os
import subprocess
import sys
from functools import partial
from itertools import count

import numpy as np
import polars as pl

from benchmarks import market
from benchmarks.measuring import BASELINES, FORECAST, Run, forecast, in_turns, report
from benchmarks.stores import ALL_POOLS, DAYS, USUAL_POOLS, Stores, add_prices, refit, retrain
from storage.db.engine.files import StoreFiles
from storage.domain.times import WEEK, iso

_SAMPLED_POOLS = 200
_ONE_TYPE, _FEW_POOLS = 66, 1300
# By pools, in multiples of the imports: a third of what a backtest took when it trained every model from nothing.
_BACKTEST_TARGETS = {_ONE_TYPE: 13, _FEW_POOLS: 37}
_ROUNDS = 15
_IMPORTS = [sys.executable, "-c", "import duckdb, polars"]
_THREE_YEARS = 3 * 365
# What two runs of one thing can differ by on a shared machine.
_NOISE = 1.25


def refitting(stores: Stores) -> None:
    sample = pl.concat(market.records(_SAMPLED_POOLS, 60, stores.now)).sort(
        "InstanceType", "AvailabilityZoneId", "Timestamp"
    )
    np.save(stores.folder / "sample.npy", np.log(sample["SpotPrice"].to_numpy()).reshape(_SAMPLED_POOLS, -1))
    # statsforecast needs an older pandas, so it has an environment of its own.
    python = os.environ.get("BASELINE_PYTHON", sys.executable)

    def auto_ets() -> Run:
        seconds = float(subprocess.check_output([python, BASELINES, "auto_ets", stores.folder / "sample.npy"]))
        return Run(ALL_POOLS * seconds, 0)

    database = stores.database(ALL_POOLS)
    training, update, theirs = in_turns(5, partial(retrain, database), partial(refit, database), auto_ets)
    baseline = f"AutoETS, from {_SAMPLED_POOLS} pools: {theirs.seconds:,.0f} s"
    for work, ours, least, most_megabytes in (
        ("Update of 60,000 pools", update, 150, 1200),
        ("The daily training with that update", training, 50, 2000),
    ):
        ratio = theirs.seconds / ours.seconds
        verdict = f"{ratio:.0f}x faster ({least}x, under {most_megabytes:,} MB)"
        report(work, ours, baseline, verdict, ratio >= least and ours.megabytes < most_megabytes)


def first_answer(stores: Stores) -> None:
    database, seconds = stores.fitted(_FEW_POOLS), count(stores.now - _ROUNDS)

    def after_new_prices() -> Run:
        add_prices(database, _FEW_POOLS, next(seconds))
        return forecast("best-window", "p4d", "--offline", "--db", database)

    ours, theirs = in_turns(_ROUNDS, after_new_prices, _IMPORTS)
    _report_against_imports(f"The first answer after new prices, {_FEW_POOLS:,} pools", ours, theirs, 5)


def first_answer_ever(stores: Stores) -> None:
    """With neither an outlook nor trained models beside the store."""

    def ask(pools: int, *options: object) -> Run:
        files = StoreFiles(stores.database(pools))
        for cache in (files.outlook, files.models):
            cache.unlink(missing_ok=True)
        return forecast("best-window", "p4d", "--offline", "--db", files.database, *options)

    works = {
        f"The first answer ever, one type in {_ONE_TYPE} pools": (partial(ask, _ONE_TYPE), 4),
        f"The first answer ever, {_FEW_POOLS:,} pools": (partial(ask, _FEW_POOLS), 6),
        "`--as-of`, one type": (partial(ask, _ONE_TYPE, "--as-of", iso(stores.now - WEEK)), 4),
    }
    theirs, *runs = in_turns(_ROUNDS, _IMPORTS, *(work for work, _ in works.values()))
    for (name, (_, most)), ours in zip(works.items(), runs, strict=True):
        _report_against_imports(name, ours, theirs, most)


def backtesting(stores: Stores) -> None:
    for pools, most in _BACKTEST_TARGETS.items():
        backtest: list[object] = [*FORECAST, "backtest", "--offline", "--db", stores.database(pools)]
        ours, theirs = in_turns(3, backtest, _IMPORTS)
        _report_against_imports(f"A backtest of 8 origins, {pools:,} pools", ours, theirs, most)


def _report_against_imports(work: str, ours: Run, imports: Run, most: float) -> None:
    ratio = ours.seconds / imports.seconds
    report(work, ours, f"`import duckdb, polars`: {imports}", f"{ratio:.1f}x its time ({most}x)", ratio <= most)


def querying(stores: Stores) -> None:
    query: list[object] = [*FORECAST, "best-window", "p4d", "--db"]
    running = ["next", "p4d", "--remaining", "2d", "--deadline", "60h", "--data", "100GB"]
    plain, all_in, following, theirs, helping = in_turns(
        _ROUNDS,
        [*query, stores.fitted(ALL_POOLS)],
        [*query, stores.with_probes(ALL_POOLS, "p4d.24xlarge")],
        [*FORECAST, *running, "--db", stores.fitted(ALL_POOLS)],
        _IMPORTS,
        [*FORECAST, "--help"],
    )
    baseline = f"`import duckdb, polars`: {theirs}"
    works = {
        "`best-window p4d`": plain,
        "The same, with probes of each pool": all_in,
        "`next p4d`, with a deadline": following,
    }
    for work, ours in works.items():
        ratio = ours.seconds / theirs.seconds
        report(work, ours, baseline, f"{ratio:.2f}x its time (2x, under 250 MB)", ratio <= 2 and ours.megabytes < 250)
    report(
        "`--help`",
        helping,
        baseline,
        f"{helping.seconds / theirs.seconds:.2f}x its time (1x)",
        helping.seconds < theirs.seconds,
    )


def growing(stores: Stores) -> None:
    shapes = {
        "usual": (USUAL_POOLS, DAYS),
        "10 times the pools": (10 * USUAL_POOLS, DAYS),
        "3 years": (USUAL_POOLS, _THREE_YEARS),
    }
    databases = [stores.database(*shape) for shape in shapes.values()]
    runs = {
        name: in_turns(3, *(partial(work, database) for database in databases))
        for name, work in (("Training", retrain), ("Update", refit))
    }
    for name in ("best-window", "prices"):
        runs[f"`{name} p4d`"] = in_turns(5, *([*FORECAST, name, "p4d", "--db", database] for database in databases))
    for work, (usual, *others) in runs.items():
        for shape, ours, most in zip(list(shapes)[1:], others, (10, _NOISE), strict=True):
            time, memory = ours.seconds / usual.seconds, ours.megabytes / usual.megabytes
            verdict = f"{time:.2f}x its time, {memory:.2f}x its memory ({most}x)"
            report(
                f"{work}, {shape}",
                ours,
                f"{USUAL_POOLS:,} pools for 3 months: {usual}",
                verdict,
                max(time, memory) <= most,
            )
