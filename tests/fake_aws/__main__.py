"""Replays a Parquet or CSV history file as if it ended now: python -m tests.fake_aws FILE [PORT]"""

import sys
import threading
import time

import polars as pl

from tests.fake_aws.market import Market
from tests.fake_aws.server import FakeAws

file, *port = sys.argv[1:] or sys.exit(__doc__)
history = pl.read_parquet(file) if file.endswith(".parquet") else pl.read_csv(file)
fake = FakeAws(Market.of(history, shift_to=int(time.time())), *map(int, port))
print("export", *(f"{name}={value}" for name, value in fake.environment.items()), flush=True)
threading.Event().wait()
