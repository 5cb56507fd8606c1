"""Collecting and importing, and the disk that they take."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import market
from benchmarks.measuring import BASELINES, FORECAST, Run, forecast, in_turns, report, run
from benchmarks.stores import ALL_POOLS, DAYS, USUAL_POOLS, Stores
from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from storage.domain.frames import RECORDS, SPOT_PRICES, Attempt, PriceBatch
from storage.domain.times import DAY, HOUR, MINUTE
from tests.fake_aws.market import Market
from tests.fake_aws.server import FakeAws

_BACKFILLED_POOLS = 1_389  # 500,000 records in 90 days
_COLLECTIONS = 1000


def collecting(stores: Stores) -> None:
    fake = FakeAws(Market.of(pl.concat(market.records(_BACKFILLED_POOLS, 90, stores.now))))
    before = dict(os.environ)
    os.environ.update(fake.environment)
    small, large = stores.folder / "collected.duckdb", stores.folder / "collected-large.duckdb"

    def backfill() -> Run:
        small.unlink(missing_ok=True)
        return forecast("collect", "*", "--db", small)

    def paginate() -> Run:
        fake.forget()
        return run(sys.executable, BASELINES, "paginator", *fake.market.regions)

    theirs, ours = in_turns(3, paginate, backfill)
    stored = Store(StoreFiles(small)).inventory().regions["records"].sum()
    ratio = theirs.seconds / ours.seconds
    report(
        f"Backfill of {stored:,} records", ours, f"boto3's paginator: {theirs}", f"{ratio:.1f}x faster (4x)", ratio >= 4
    )

    shutil.copy(stores.database(ALL_POOLS), large)
    forecast("collect", "*", "--since", "3d", "--db", large)
    commands: list[list[object]] = [[*FORECAST, "collect", "*", "--since", "3d", "--db", db] for db in (large, small)]
    requests = []
    for command in commands:
        fake.forget()
        run(*command)
        requests.append(len(fake.calls))
    ours, theirs = in_turns(3, *commands)
    ratio = ours.seconds / theirs.seconds
    report(
        "A later collection, into 22 million records",
        f"{ours}, {requests[0]} requests",
        f"Into 500,000: {theirs}, {requests[1]} requests",
        f"{ratio:.2f}x its time (1.5x)",
        ratio <= 1.5 and requests[0] == requests[1],
    )
    fake.close()
    os.environ.update(before)


def _disk(work: str, database: Path) -> None:
    records = int(Store(StoreFiles(database)).inventory().regions["records"].sum())
    size, allowed = database.stat().st_size, 8 * records + 5e6
    verdict = f"{size / records:.1f} bytes a record"
    report(
        f"Disk, {work}",
        f"{size / 1e6:.1f} MB",
        f"8 bytes a record and 5 MB: {allowed / 1e6:.1f} MB",
        verdict,
        size <= allowed,
    )


def importing(stores: Stores) -> None:
    """The same 22 million records, from Parquet and from CSV."""
    parquet, database = stores.parquet(ALL_POOLS), stores.folder / "imported.duckdb"
    _import("Parquet", parquet, database, rounds=5)
    _disk("22 million records", database)
    csv = parquet.with_suffix(".csv")
    pl.scan_parquet(parquet).sink_csv(csv, datetime_format="%Y-%m-%dT%H:%M:%S+00:00")
    _import("CSV", csv, database, rounds=3)
    csv.unlink()


def _import(form: str, file: Path, database: Path, rounds: int) -> None:
    def anew(*words: object) -> Run:
        database.unlink(missing_ok=True)
        return run(*words, database)

    theirs, ours = in_turns(
        rounds,
        partial(anew, sys.executable, BASELINES, "create_table", file),
        partial(anew, *FORECAST, "import", file, "--db"),
    )
    ratio = ours.seconds / theirs.seconds
    verdict = f"{ratio:.2f}x its time (2x, under 2 GB)"
    report(f"Import of {form}", ours, f"CREATE TABLE AS: {theirs}", verdict, ratio <= 2 and ours.megabytes < 2000)


def small_collections(stores: Stores) -> None:
    """The usual store, and then a collection every 15 minutes, each of which reads two hours again."""
    start = stores.now - _COLLECTIONS * 15 * MINUTE
    history = pl.concat(market.records(USUAL_POOLS, DAYS + (stores.now - start) // DAY + 1, stores.now))
    records = history.select(
        pl.lit("aws"), "InstanceType", pl.lit("linux").alias("product"), "Region",
        "AvailabilityZone", "AvailabilityZoneId", pl.col("Timestamp").dt.epoch("s"), "SpotPrice",
    )  # fmt: skip
    records.columns = RECORDS.names()
    store, regions = Store(StoreFiles(stores.folder / "growing.duckdb")), records["region"].unique().to_list()

    def collect(since: int, until: int) -> None:
        listed = records.filter(pl.col("time").is_between(since, until))
        windows = [
            PriceBatch("aws", region, "linux", ("*",), since, until, listed.filter(region=region)) for region in regions
        ]
        store.add_collected(
            "aws", until, windows, attempts=[Attempt("aws", name, SPOT_PRICES, until) for name in regions]
        )

    collect(start - DAYS * DAY, start)
    for now in range(start, stores.now, 15 * MINUTE):
        collect(now - 2 * HOUR, now)
    _disk(f"{USUAL_POOLS:,} pools after {_COLLECTIONS:,} small collections", store.database.files.database)
