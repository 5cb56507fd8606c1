"""An account that has run 250,000 instances in 90 days: a refit's memory, and `/api/v1/jobs`."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import numpy as np
import polars as pl

from benchmarks import market
from benchmarks.measuring import FORECAST, forecast, report, serving
from benchmarks.stores import USUAL_POOLS, Stores, refit
from storage.domain.times import DAY, HOUR, iso

_RUNS, _TYPES, _REGIONS = 250_000, 10, 3


def _with_runs(stores: Stores) -> Path:
    """Single instances in 90 pools, which last two hours on average. A third are interrupted."""
    pools, random = market.pools(USUAL_POOLS), np.random.default_rng(0)
    pools = pools.filter(
        pl.col("InstanceType").is_in(pools["InstanceType"].unique(maintain_order=True)[:_TYPES].to_list()),
        pl.col("Region").is_in(pools["Region"][: 3 * _REGIONS].to_list()),
    )
    start = stores.now - random.integers(0, 90 * DAY, _RUNS)
    end = start + random.exponential(2 * HOUR, _RUNS).astype(int) + 60
    outcome = np.where(end > stores.now, "running", random.choice(["interrupted", "stopped", "stopped"], _RUNS))
    runs = pools[random.integers(0, pools.height, _RUNS)].with_columns(
        Timestamp=pl.from_epoch(pl.Series(start)),
        RunUntil=pl.from_epoch(pl.Series(end.clip(max=stores.now))),
        RunId=pl.int_range(_RUNS).cast(pl.String),
        Outcome=outcome,
        Requested=None,
        Available=None,
    )
    path, file = stores.folder / "busy.duckdb", stores.folder / "runs.csv"
    runs.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    shutil.copy(stores.database(USUAL_POOLS), path)
    forecast("import", file, "--db", path)
    return path


def _get(port: int, route: str) -> tuple[float, bytes]:
    started = time.perf_counter()
    with urlopen(f"http://127.0.0.1:{port}{route}", timeout=120) as reply:
        body = reply.read()
    return time.perf_counter() - started, body


def busy_account(stores: Stores) -> None:
    database = _with_runs(stores)
    refit(database)  # which trains
    ours, theirs = refit(database), refit(stores.fitted(USUAL_POOLS))
    verdict = f"{ours.megabytes:,.0f} MB (1,000)"
    report(f"An update with {_RUNS:,} runs", ours, f"With none: {theirs}", verdict, ours.megabytes < 1000)

    config, zone = stores.folder / "jobs.toml", market.pools(1)["AvailabilityZone"][0]
    times = f"start = {iso(stores.now - 10 * DAY)}\ndeadline = {iso(stores.now + 20 * DAY)}"
    config.write_text(f'[[job]]\nname = "a"\ntype = "p4d"\nzone = "{zone}"\nwork = 300\n{times}')
    words = "--offline", "--db", database, "--config", config
    with serving(*FORECAST, "serve", *words, "--listen", "127.0.0.1:0") as (port, _):
        while b"\nspotcast_month_estimated" not in _get(port, "/metrics")[1]:
            time.sleep(0.5)
        with ThreadPoolExecutor(6) as clients:
            slowest = max(seconds for seconds, _ in clients.map(lambda _: _get(port, "/api/v1/jobs"), range(6)))
        baseline = median(_get(port, "/api/v1/status")[0] for _ in range(5))
    work = f"`/api/v1/jobs` with {_RUNS:,} runs, the slowest of the first six at once"
    against = f"`/api/v1/status`: {baseline:.2f} s; `forecast jobs`: {forecast('jobs', *words)}"
    report(work, f"{slowest:.2f} s", against, f"{slowest:.2f} s (1)", slowest < 1)
