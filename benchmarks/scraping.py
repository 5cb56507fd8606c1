"""/metrics under ten clients, from the start of a refit until its result is served."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import numpy as np

from benchmarks.measuring import BASELINES, FORECAST, report
from benchmarks.stores import ALL_POOLS, Stores
from storage.files import StoreFiles

_CLIENTS = 10
# Far more often than Prometheus would, and yet leaving the refit some of the machine.
_PAUSE_SECONDS = 0.1
_LONGEST_SECONDS, _BASELINE_SECONDS = 300, 20


@contextmanager
def _serving(*words: object) -> Iterator[int]:
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"127.0.0.1:(\d+)", process.stderr.readline() if process.stderr else "")
            assert port, "the server did not start"
            yield int(port[1])
        finally:
            process.terminate()


def _scrape(port: int) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def _p99(port: int, seconds: float, is_over: Callable[[bytes], bool]) -> float:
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
        return 1000 * float(np.quantile(np.concatenate(list(clients.map(client, range(_CLIENTS)))), 0.99))


def scraping(stores: Stores) -> None:
    database = stores.fitted(ALL_POOLS)
    StoreFiles(database).replace_token()  # so that the daemon serves the old outlook, and refits at once
    with _serving(*FORECAST, "serve", "*", "--offline", "--db", database, "--listen", "127.0.0.1:0") as port:
        first = _scrape(port)
        stamp = re.search(rb"\nspotcast_outlook_timestamp_seconds .*", first)
        assert stamp, "the daemon serves no outlook"
        ours = _p99(port, _LONGEST_SECONDS, lambda body: stamp[0] not in body[:10_000])
    (stores.folder / "metrics").write_bytes(first)
    with _serving(sys.executable, BASELINES, "fixed_bytes", stores.folder / "metrics") as port:
        theirs = _p99(port, _BASELINE_SECONDS, lambda body: False)
    work = f"`/metrics` during a refit, {first.count(b'spotcast_') - first.count(b'# '):,} series"
    report(
        work,
        f"p99 {ours:.0f} ms",
        f"Fixed bytes, idle: p99 {theirs:.0f} ms",
        f"{ours / theirs:.2f}x its time (2x)",
        ours <= 2 * theirs,
    )
