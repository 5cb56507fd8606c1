"""The simulated files and stores, each made when it is first needed."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import market
from benchmarks.measuring import Run, forecast, run
from storage.db.engine.files import StoreFiles
from storage.domain.times import DAY_HOURS, HOUR

ALL_POOLS, USUAL_POOLS, DAYS = 60_000, 3_000, 92
_SITE = ["InstanceType", "Region", "AvailabilityZone", "AvailabilityZoneId"]


@dataclass(frozen=True)
class Stores:
    folder: Path
    now: int

    def parquet(self, pools: int, days: int = DAYS) -> Path:
        path = self.folder / f"{pools}-{days}.parquet"
        if not path.exists():
            market.write_parquet(path, pools, days, self.now)
        return path

    def database(self, pools: int, days: int = DAYS) -> Path:
        path = self.folder / f"{pools}-{days}.duckdb"
        if not path.exists():
            forecast("import", self.parquet(pools, days), "--db", path)
        return path

    def fitted(self, pools: int, days: int = DAYS) -> Path:
        path = self.database(pools, days)
        if not StoreFiles(path).outlook.exists():
            refit(path)
        return path

    def with_probes(self, pools: int, instance_type: str) -> Path:
        """A fitted copy that also has a month of hourly probes in each pool of one type."""
        path, file = self.folder / "probed.duckdb", self.folder / "probes.parquet"
        sites = pl.scan_parquet(self.parquet(pools)).filter(InstanceType=instance_type).select(_SITE).unique()
        hours = pl.DataFrame({"Timestamp": self.now - HOUR * np.arange(30 * DAY_HOURS)})
        probes = sites.sort(_SITE).collect().join(hours, how="cross")
        is_up = np.random.default_rng(0).random(probes.height) < 0.6
        probes.with_columns(pl.from_epoch("Timestamp"), Requested=1, Available=is_up.astype(int)).write_parquet(file)
        shutil.copy(self.database(pools), path)
        forecast("import", file, "--db", path)
        refit(path)
        return path


def retrain(database: Path) -> Run:
    """The day's first refit."""
    StoreFiles(database).models.unlink(missing_ok=True)
    return refit(database)


def add_prices(database: Path, pools: int, time: int) -> None:
    """A new price for each pool."""
    file = database.with_suffix(".new.parquet")
    newest = pl.concat(market.records(pools, 1, time, seed=time)).unique(_SITE, keep="last")
    newest.with_columns(Timestamp=pl.from_epoch(pl.lit(time)).dt.replace_time_zone("UTC")).drop(
        "OnDemandPrice"
    ).write_parquet(file)
    forecast("import", file, "--db", database)


def refit(database: Path) -> Run:
    """As the daemon does it. It trains only if no models are saved."""
    StoreFiles(database).outlook.unlink(missing_ok=True)
    return run(sys.executable, "-m", "spotcast.server.daemon.refit", database)
