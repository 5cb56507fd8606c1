"""The outlook: all that a query needs to know about the store, with a forecast for each live pool."""

from dataclasses import dataclass, field

import polars as pl

from forecast.availability.cycles import CYCLES
from forecast.availability.evidence import LOSSES, SIGHTINGS, Seen
from forecast.availability.own_record import UNCLEAR_ENDS
from forecast.outlook.capacity import with_evidence, with_on_demand_use, with_quotas
from forecast.outlook.runs import LONGEST_MONTH, recent_runs
from forecast.outlook.specs import specs_of
from forecast.prices.history.liveness import current_state
from storage.domain.frames import MARKET, METERED_DAYS, ON_DEMAND_LIFETIME, OWN_ACCOUNT, USAGE_READ, Prices, Snapshot


@dataclass(frozen=True)
class Outlook:
    """The state of every pool at one time, and the catalogue. Fields are as in `Snapshot`, but for a few."""

    # Snapshot's pool columns, `current_state`'s, `on_demand_usd_per_hour`, specs and capacity evidence.
    # Once fitted, the model's FORECAST_COLUMNS too.
    pools: pl.DataFrame
    on_demand: pl.DataFrame
    coverage: pl.DataFrame
    offerings: pl.DataFrame
    attempts: pl.DataFrame
    regions: list[str]
    simulated: bool
    fingerprint: str
    built_at: int
    runs: pl.DataFrame  # `recent_runs`, with a node's `vcpus` and the quota that each is under
    zones: pl.DataFrame
    specs: pl.DataFrame
    quotas: pl.DataFrame
    account: str | None = OWN_ACCOUNT  # the name and the sign-ins of Snapshot's
    sign_ins: list[str] = field(default_factory=list)
    awaits_training: bool = False  # a query built it, from a quick training or that of an earlier day
    usage_read: pl.DataFrame = field(default_factory=USAGE_READ.to_frame)  # these two are as in AccountUsage
    metered_days: pl.DataFrame = field(default_factory=METERED_DAYS.to_frame)
    # The parts of `seen`, once fitted.
    sightings: pl.DataFrame = field(default_factory=SIGHTINGS.to_frame)
    losses: pl.DataFrame = field(default_factory=LOSSES.to_frame)
    cycles: pl.DataFrame = field(default_factory=CYCLES.to_frame)
    unclear_ends: pl.DataFrame = field(default_factory=UNCLEAR_ENDS.to_frame)

    @property
    def seen(self) -> Seen:
        """The evidence of capacity, summed up."""
        return Seen(self.sightings, self.losses, self.cycles, self.unclear_ends)


def priced_pools(prices: Prices) -> pl.DataFrame:
    """Each pool with its current spot and on-demand prices."""
    on_demand = prices.on_demand.select(*MARKET, "confirmed_at", on_demand_usd_per_hour="usd_per_hour")
    pools = current_state(prices.pools, prices.records, prices.coverage)
    pools = pools.join(on_demand, MARKET, "left", maintain_order="left")
    recent = pl.col("confirmed_at") >= pl.col("price_checked_at") - ON_DEMAND_LIFETIME
    return pools.with_columns(
        pl.col("price_checked_at").alias("forecast_from"),
        # Local Zones have on-demand prices of their own, above the region's.
        pl.when(~pl.col("is_edge"), recent).then("on_demand_usd_per_hour"),
        is_unconfirmed=False,
    ).drop("confirmed_at")


def describe(snapshot: Snapshot, now: int) -> Outlook:
    """An outlook without forecasts, for queries that need no model."""
    specs = specs_of(snapshot.pools, snapshot.specs)
    pools = priced_pools(snapshot).join(specs, ["provider", "instance_type"], "left", maintain_order="left")
    runs = recent_runs(snapshot.usage.runs, (snapshot.as_of or now) - LONGEST_MONTH)
    vcpus = specs_of(runs, snapshot.specs).select("provider", "instance_type", "vcpus")
    runs = runs.join(vcpus, ["provider", "instance_type"], "left", maintain_order="left")
    return Outlook(
        with_evidence(pools, snapshot),
        snapshot.on_demand,
        snapshot.coverage,
        snapshot.offerings,
        snapshot.attempts,
        snapshot.regions,
        snapshot.simulated,
        snapshot.fingerprint,
        now,
        with_quotas(runs, snapshot.quotas),
        snapshot.zones,
        snapshot.specs,
        with_on_demand_use(snapshot.quotas, runs, snapshot.as_of or now),
        snapshot.account.name,
        snapshot.account.sign_ins,
        usage_read=snapshot.usage.read,
        metered_days=snapshot.usage.metered_days,
    )
