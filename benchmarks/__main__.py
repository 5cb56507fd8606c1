"""python -m benchmarks [NAME...]: about twenty minutes, and 2 GB of temporary files. Run nothing else meanwhile."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks.answering import backtesting, first_answer, first_answer_ever, growing, querying, refitting
from benchmarks.busy_account import busy_account
from benchmarks.intake import collecting, importing, small_collections
from benchmarks.measuring import compile_sources, isolate
from benchmarks.scraping import scraping
from benchmarks.stores import Stores
from benchmarks.wide import hours, streaming
from storage.domain import times

BENCHMARKS = {
    each.__name__: each
    for each in (
        collecting,
        importing,
        small_collections,
        refitting,
        first_answer,
        first_answer_ever,
        backtesting,
        querying,
        streaming,
        hours,
        scraping,
        growing,
        busy_account,
    )
}

if not set(sys.argv[1:]) <= BENCHMARKS.keys():
    sys.exit(f"Choose from {', '.join(BENCHMARKS)}.")
print(f"Simulated prices. {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.\n")
print("| Work | spotcast | Baseline | Result (target) | |\n|---|---|---|---|---|")
with tempfile.TemporaryDirectory() as folder:
    isolate(Path(folder))
    compile_sources()
    stores = Stores(Path(folder), times.now())
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name](stores)
