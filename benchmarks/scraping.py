"""/metrics under ten clients, from the start of a refit until its result is served."""

import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np

from benchmarks.measuring import BASELINES, FORECAST, report, serving
from benchmarks.stores import ALL_POOLS, Stores
from storage.db.engine.files import StoreFiles

_CLIENTS = 10
# Far more often than Prometheus would, and yet leaving the refit some of the machine.
_PAUSE_SECONDS = 0.1
_LONGEST_SECONDS, _ROUNDS = 300, 3
# Whatever is served, the refit is of all pools. The first makes about 20,000 series, and the second all that it can.
_SERVED = (["c*", "--max-series", 7000], ["*"])


def _scrape(port: int) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def _waits(port: int, seconds: float, is_over: Callable[[bytes], bool]) -> list[float]:
    def client(seed: int) -> list[float]:
        waits, random, until = [], np.random.default_rng(seed), time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(random.exponential(_PAUSE_SECONDS))
            started = time.perf_counter()
            body = _scrape(port)
            waits.append(time.perf_counter() - started)
            if is_over(body):
                break
        return waits

    with ThreadPoolExecutor(_CLIENTS) as clients:
        return [wait for waits in clients.map(client, range(_CLIENTS)) for wait in waits]


def _round(stores: Stores, served: Sequence[object]) -> tuple[list[float], list[float], bytes]:
    """The daemon's waits, the baseline's over as long a time, and what was scraped."""
    database = stores.fitted(ALL_POOLS)
    StoreFiles(database).replace_token()  # so that the daemon serves the old outlook, and refits at once
    with serving(*FORECAST, "serve", *served, "--offline", "--db", database, "--listen", "127.0.0.1:0") as (port, _):
        first, started = _scrape(port), time.monotonic()
        stamp = re.search(rb"\nspotcast_outlook_timestamp_seconds .*", first)
        assert stamp, "the daemon serves no outlook"
        ours = _waits(port, _LONGEST_SECONDS, lambda body: stamp[0] not in body[:10_000])
        seconds = time.monotonic() - started
        assert seconds < _LONGEST_SECONDS, "the new outlook never came"
    (stores.folder / "metrics").write_bytes(first)
    with serving(sys.executable, BASELINES, "fixed_bytes", stores.folder / "metrics") as (port, _):
        _scrape(port)
        return ours, _waits(port, seconds, lambda body: False), first


def scraping(stores: Stores) -> None:
    for served in _SERVED:
        *waits, (body, *_) = zip(*(_round(stores, served) for _ in range(_ROUNDS)), strict=True)
        ours, theirs = (1000 * np.quantile(np.concatenate(own), 0.99) for own in waits)
        work = f"`/metrics` during an update, {body.count(b'spotcast_') - body.count(b'# '):,} series"
        baseline = f"Fixed bytes, idle: p99 {theirs:.0f} ms"
        report(work, f"p99 {ours:.0f} ms", baseline, f"{ours / theirs:.2f}x its time (1.5x)", ours <= 1.5 * theirs)
