"""What the fake sells."""

import time
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

DAY = 86_400
GPUS = {"p4d": ("A100", 8, 40_960), "p4de": ("A100", 8, 81_920), "p5": ("H100", 8, 81_920), "g5": ("A10G", 1, 24_576)}
COLUMNS = ["Region", "AvailabilityZone", "AvailabilityZoneId", "InstanceType", "ProductDescription", "SpotPrice", "at"]


@dataclass
class Market:
    records: pl.DataFrame  # COLUMNS, with `at` in seconds
    on_demand: dict = field(default_factory=dict)  # (region, type): price
    hyperpod: dict = field(default_factory=dict)  # (region, ml. type): price
    bands: dict = field(default_factory=dict)  # (region, type): the Spot Advisor's index
    quotas: dict = field(default_factory=dict)  # (region, the quota's name): vCPUs
    scores: dict = field(default_factory=dict)  # (region, zone id, type): score
    effective_date: str = "2020-01-01T00:00:00Z"
    currency: str = "USD"  # of the on-demand prices

    @classmethod
    def of(cls, history, shift_to=None):
        """From a frame with the API's columns. `shift_to` moves its last record to that time."""
        if history["Timestamp"].dtype == pl.String:
            history = history.with_columns(pl.col("Timestamp").str.to_datetime(time_zone="UTC"))
        at = history["Timestamp"].dt.epoch("s")
        history = history.with_columns(at=at if shift_to is None else at + (shift_to - at.max()))
        if "Region" not in history.columns:
            history = history.with_columns(Region=pl.col("AvailabilityZone").str.head(-1))
        if "AvailabilityZone" not in history.columns:
            number = pl.col("AvailabilityZoneId").str.tail(1)
            history = history.with_columns(
                AvailabilityZone=pl.col("Region") + number.replace(list("123456"), list("abcdef"))
            )
        if "AvailabilityZoneId" not in history.columns:
            history = history.with_columns(AvailabilityZoneId=pl.lit(None, pl.String))
        on_demand = {}
        if "OnDemandPrice" in history.columns:
            last = history.drop_nulls("OnDemandPrice").sort("at").group_by("Region", "InstanceType").last()
            on_demand = {row[:2]: row[2] for row in last["Region", "InstanceType", "OnDemandPrice"].iter_rows()}
        return cls(history.select(COLUMNS), on_demand)

    @property
    def regions(self):
        return sorted(self.records["Region"].unique())

    @cached_property
    def _by_region(self):
        return self.records.partition_by("Region", as_dict=True)

    def _in(self, region):
        return self._by_region.get((region,), self.records.clear())

    def types(self, region):
        return sorted(self._in(region)["InstanceType"].unique())

    def zones(self, region):
        return sorted(self._in(region)["AvailabilityZone", "AvailabilityZoneId"].unique().rows())

    def listing(self, region, types, products, start, end):
        """Newest first, and with each pool's last record before the start, however old."""
        now = int(time.time())
        start = max(start, now - 90 * DAY)
        rows = self._in(region).filter(pl.col("at") <= min(end, now))
        if types:
            rows = rows.filter(pl.col("InstanceType").is_in(types))
        if products:
            rows = rows.filter(pl.col("ProductDescription").is_in(products))
        earlier = rows.filter(pl.col("at") < start).sort("at").unique(COLUMNS[:5], keep="last")
        return pl.concat([rows.filter(pl.col("at") >= start), earlier]).sort("at", *COLUMNS[:5], descending=True)
