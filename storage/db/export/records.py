"""Stored records, as rows that an import reads back without loss."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from storage.db.database import Database
from storage.db.engine.sql import fetch
from storage.db.export import availability
from storage.db.export.rows import account_label, batch_intervals, timestamp
from storage.db.tables import catalogue, coverage, loads, on_demand, pools
from storage.domain.errors import SpotcastError
from storage.domain.frames import MARKET, ON_DEMAND_LIFETIME, OWN_ACCOUNT, PUBLIC
from storage.domain.products import EC2_NAMES
from storage.domain.provenance import Provenance
from storage.domain.times import HOUR

PROVENANCE = "Provenance"
COLUMNS = [
    "Timestamp",
    "Provider",
    "Region",
    "AvailabilityZone",
    "AvailabilityZoneId",
    "InstanceType",
    "ProductDescription",
    "SpotPrice",
    "OnDemandPrice",
    "Account",
    PROVENANCE,
]
_BATCH_ROWS = 500_000
# The pools that share these columns share one Provenance cell.
_GROUP = [*MARKET, "account"]
_IS_EXPORTED = """
    pool_id IN (SELECT unnest($pools::INTEGER[]))
    AND load_id <= $last_load AND load_id NOT IN (SELECT unnest($incomplete_loads::INTEGER[]))
"""


class Export:
    """The records of some types, as they were when this was made, and their `evidence`.

    They are read in many short transactions, so that others can use the database meanwhile.
    """

    def __init__(self, database: Database, choose: Callable[[pl.DataFrame], Sequence[str]]) -> None:
        """`choose` is given every `instance_type` with its `accelerator`, and returns the names of those to export."""
        self._database = database
        with database.read() as connection:
            accelerators = catalogue.specs(connection).select("provider", "instance_type", "accelerator")
            every_pool = pools.read_by_account(connection)
            seen = availability.stored_types(connection)
            types = pl.concat([every_pool.select(seen.columns), seen]).unique()
            names = choose(types.join(accelerators, seen.columns, "left").sort(seen.columns))
            chosen = every_pool.filter(pl.col("instance_type").is_in(names))
            self.evidence = availability.EvidenceExport(database, connection, names)
            all_loads = fetch(connection, "SELECT load_id, complete FROM loads")
            self._parameters = {
                "pools": chosen["pool_id"].to_list(),
                "last_load": all_loads["load_id"].max() or 0,
                "incomplete_loads": all_loads.filter(~pl.col("complete"))["load_id"].to_list(),
            }
            count_by = f"SELECT {{}}, count(*) AS records FROM records WHERE {_IS_EXPORTED} GROUP BY ALL ORDER BY 1"
            self._hourly_counts = fetch(connection, count_by.format(f"time // {HOUR} AS hour"), self._parameters)
            pool_counts = fetch(connection, count_by.format("pool_id"), self._parameters)
            intervals = coverage.read_by_type(connection)
            on_demand_prices = on_demand.read_history(connection)
            self._own_label = pools.own_label(connection)
            self._other_labels = pools.other_labels(connection)
            self.simulated = loads.is_simulated(connection)

        # Markets and groups get numbers, which are quicker to join on than their columns.
        self.pools = chosen.join(pool_counts, "pool_id", maintain_order="left").with_columns(
            market=pl.struct(MARKET).rank("dense"), group=pl.struct(_GROUP).rank("dense")
        )
        self.records = int(self.pools["records"].sum())
        self._provenance = _provenance_cells(self.pools, intervals, on_demand_prices, self.evidence.expected_rows > 0)
        self._on_demand = (
            on_demand_prices.join(self.pools.unique("market").select(*MARKET, "market"), MARKET)
            .sort("since", "usd_per_hour")
            .select("market", "since", "confirmed_at", on_demand="usd_per_hour")
        )

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows, in order of time. Two stores that hold the same records give the same rows."""
        ordered_pools = self.pools.drop("records").with_row_index("position")
        unwritten_cells = self._provenance
        query = f"""
            SELECT pool_id, time, usd_per_hour::DOUBLE AS usd_per_hour FROM records
            WHERE time BETWEEN {{}} AND {{}} AND {_IS_EXPORTED}
        """
        exported = 0
        for since, until in batch_intervals(self._hourly_counts, _BATCH_ROWS):
            with self._database.read() as connection:
                records = fetch(connection, query.format(since, until), self._parameters)
            rows = (
                records.join(ordered_pools, "pool_id")
                .sort("time", "position", "usd_per_hour")
                .join_asof(self._on_demand, left_on="time", right_on="since", by="market", check_sortedness=False)
                .join(unwritten_cells, "group", "left", maintain_order="left")
            )
            unwritten_cells = unwritten_cells.join(rows.select("group"), "group", "anti")
            exported += rows.height
            yield rows.select(self._columns())
        if exported != self.records:  # as after a restore
            raise SpotcastError("The stored records changed during the export, so nothing was written. Export again.")

    def _columns(self) -> Sequence[pl.Expr]:
        on_demand_is_known = pl.col("time") <= pl.col("confirmed_at") + ON_DEMAND_LIFETIME
        values = [
            timestamp(pl.col("time")),
            *map(pl.col, ["provider", "region", "availability_zone", "availability_zone_id", "instance_type"]),
            pl.col("product").replace(EC2_NAMES),
            pl.col("usd_per_hour"),
            pl.when(on_demand_is_known, ~pl.col("is_edge")).then("on_demand"),
            account_label(self._own_label).replace(self._other_labels),
            pl.when(pl.col("group").is_first_distinct()).then(PROVENANCE),
        ]
        columns = [value.alias(name) for name, value in zip(COLUMNS, values, strict=True)]
        if self.simulated:
            columns.append(pl.lit(True).alias("Simulated"))
        return columns


def _provenance_cells(
    exported: pl.DataFrame, intervals: pl.DataFrame, on_demand_prices: pl.DataFrame, has_evidence: bool
) -> pl.DataFrame:
    """Each group's Provenance cell, which carries its coverage and its on-demand prices."""
    spans = intervals.select(*_GROUP, "since", "until", "repeats_since", listed=pl.col("source") != "import").unique()
    spans_by_group = spans.sort(spans.columns).rows_by_key(_GROUP)
    public = intervals.filter(source=PUBLIC).select(*_GROUP, "since", "until").unique()
    public_by_group = public.sort(public.columns).rows_by_key(_GROUP)
    prices_by_market = on_demand_prices.sort(on_demand_prices.columns).rows_by_key(MARKET)
    groups = exported.group_by("group", *_GROUP).agg(pl.col("records").sum())
    cells = []
    for _, *market, account, records in groups.iter_rows():
        # Collected zones share their coverage with those that are known by id.
        covered_as = "" if account.startswith(OWN_ACCOUNT) else account
        group_spans = spans_by_group.get((*market, covered_as), [])
        prices, public_spans = prices_by_market.get(tuple(market), []), public_by_group.get((*market, covered_as), [])
        cells.append(Provenance(records, group_spans, prices, has_evidence, public_spans).to_text())
    return groups.select("group").with_columns(pl.Series(PROVENANCE, cells, pl.String))
