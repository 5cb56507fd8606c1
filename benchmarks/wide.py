"""Questions about every pool at once."""

import re
import time
from functools import partial
from itertools import product
from pathlib import Path
from urllib.request import urlopen

from benchmarks.measuring import FORECAST, Run, forecast, in_turns, report, serving
from benchmarks.stores import ALL_POOLS, USUAL_POOLS, Stores

_COMMANDS, _FORMATS = ("predict", "history"), ("csv", "json")
_MOST_MEGABYTES = 1000


def streaming(stores: Stores) -> None:
    """The memory of replies with millions of rows, against that of the same replies for a twentieth of the pools."""
    databases = stores.fitted(ALL_POOLS), stores.fitted(USUAL_POOLS)
    for name, form in product(_COMMANDS, _FORMATS):
        words = [name, "*", "--format", form]
        runs = [forecast(*words, "--offline", "--db", database) for database in databases]
        _report_memory(f"`{name} '*' --format {form}`", *runs)
    for name in _COMMANDS:
        _report_memory(f"The daemon, sending `{name} '*'` in both formats", *map(partial(_send, name), databases))


def _send(name: str, database: Path) -> Run:
    """The time to send JSON over HTTP and then CSV to `--server`, and the daemon's peak memory since it started."""
    with serving(*FORECAST, "serve", "*", "--offline", "--db", database, "--listen", "127.0.0.1:0") as daemon:
        url, started = f"http://127.0.0.1:{daemon.port}", time.perf_counter()
        with urlopen(f"{url}/api/v1/{name}?type=*") as reply:
            while reply.read(2**20):
                pass
        client = forecast(name, "*", "--format", "csv", "--server", url)
        seconds = time.perf_counter() - started
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{daemon.pid}/status").read_text())
    assert peak
    return Run(seconds, max(int(peak[1]) * 1024 / 1e6, client.megabytes))


def _report_memory(work: str, ours: Run, usual: Run) -> None:
    verdict = f"{ours.megabytes / usual.megabytes:.1f}x its memory (under 1 GB)"
    report(work, ours, f"{USUAL_POOLS:,} pools: {usual}", verdict, ours.megabytes < _MOST_MEGABYTES)


def hours(stores: Stores) -> None:
    """Against the same question about a twentieth of the pools, which must not grow faster than they do."""
    query = [*FORECAST, "hours", "*", "--format", "csv", "--offline", "--db"]
    ours, usual = in_turns(5, [*query, stores.fitted(ALL_POOLS)], [*query, stores.fitted(USUAL_POOLS)])
    ratio, most = ours.seconds / usual.seconds, ALL_POOLS / USUAL_POOLS
    report(
        "`hours '*'`", ours, f"{USUAL_POOLS:,} pools: {usual}", f"{ratio:.1f}x its time ({most:.0f}x)", ratio <= most
    )
