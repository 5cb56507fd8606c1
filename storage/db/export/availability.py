"""Stored probes and runs, as the rows of an availability file that an import reads back without loss."""

from collections.abc import Iterator, Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.database import Database
from storage.db.engine.sql import fetch
from storage.db.export.rows import account_label, batch_intervals, timestamp
from storage.db.tables import accounts, loads, pools
from storage.db.tables.evidence import PROBES_SEEN, RUNS_SEEN, WITH_OWN_IDS
from storage.domain.evidence import REFUSED, SITE
from storage.domain.products import EC2_NAMES
from storage.domain.times import HOUR

COLUMNS = [
    "Timestamp",
    "Provider",
    "Region",
    "AvailabilityZone",
    "AvailabilityZoneId",
    "InstanceType",
    "Requested",
    "Available",
    "Account",
    "Outcome",
    "RunId",
    "RunUntil",
    "ProductDescription",
]
_BATCH_ROWS = 250_000
_PROBES_AND_RUNS = f"""
    FROM (FROM {PROBES_SEEN} UNION ALL BY NAME SELECT * RENAME (start AS time) FROM {RUNS_SEEN})
    WHERE instance_type IN (SELECT unnest($types::TEXT[]))
"""


def stored_types(connection: DuckDBPyConnection) -> pl.DataFrame:
    """The `provider` and `instance_type` of everything that there is evidence for."""
    types = "SELECT provider, instance_type FROM"
    return fetch(connection, f"{types} {PROBES_SEEN} UNION {types} {RUNS_SEEN}")


class EvidenceExport:
    """The probes and runs of some types. They are read in many short transactions, and counted on the way."""

    def __init__(self, database: Database, connection: DuckDBPyConnection, types: Sequence[str]) -> None:
        self._database = database
        self._parameters = {"types": list(types)}
        by_hour = f"SELECT time // {HOUR} AS hour, count(*) AS records {_PROBES_AND_RUNS} GROUP BY ALL ORDER BY 1"
        self._hourly_counts = fetch(connection, by_hour, self._parameters)
        self._own_label = pools.own_label(connection)
        self._simulated = loads.is_simulated(connection)
        self.expected_rows = int(self._hourly_counts["records"].sum())
        self.accounts_left_out = accounts.others_with_usage(connection)
        self.probes = self.runs = 0

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows, in order of time. Two stores that hold the same evidence give the same rows."""
        for since, until in batch_intervals(self._hourly_counts, _BATCH_ROWS):
            query = WITH_OWN_IDS.format(f"{_PROBES_AND_RUNS} AND time BETWEEN {since} AND {until}")
            with self._database.read() as connection:
                rows = fetch(connection, query, self._parameters)
            self.runs += rows["run_id"].count()
            self.probes += rows["run_id"].null_count()
            yield rows.sort("time", *SITE, "run_id", "requested", "available").select(self._columns())

    def _columns(self) -> list[pl.Expr]:
        values = [
            timestamp(pl.col("time")),
            *map(pl.col, ["provider", "region", "availability_zone", "availability_zone_id", "instance_type"]),
            pl.col("requested"),
            pl.col("available"),
            account_label(self._own_label),
            pl.coalesce("outcome", pl.when(pl.col("available").is_null()).then(pl.lit(REFUSED))),
            pl.col("run_id"),
            timestamp(pl.col("until")),
            pl.col("product").replace(EC2_NAMES),
        ]
        columns = [value.alias(name) for name, value in zip(COLUMNS, values, strict=True)]
        if self._simulated:
            columns.append(pl.lit(True).alias("Simulated"))
        return columns
