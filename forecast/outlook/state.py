"""The outlook: all that a query needs to know about the store, with a forecast for each live pool."""

from dataclasses import dataclass, field

import polars as pl

from forecast.history.liveness import current_state
from forecast.outlook.capacity import with_evidence, with_quotas
from forecast.outlook.runs import recent_runs
from forecast.outlook.specs import specs_of
from storage.domain.frames import MARKET, ON_DEMAND_LIFETIME, OWN_ACCOUNT, Snapshot


@dataclass(frozen=True)
class Outlook:
    """The state of every pool at one time, and the catalogue. Fields are as in `Snapshot`, but for two."""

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
    runs: pl.DataFrame  # `recent_runs`, with the quota that each is under
    zones: pl.DataFrame
    specs: pl.DataFrame
    quotas: pl.DataFrame
    account: str | None = OWN_ACCOUNT  # the name and the sign-ins of Snapshot's
    sign_ins: list[str] = field(default_factory=list)


def describe(snapshot: Snapshot, now: int) -> Outlook:
    """An outlook without forecasts, for queries that need no model."""
    on_demand = snapshot.on_demand.select(*MARKET, "confirmed_at", on_demand_usd_per_hour="usd_per_hour")
    specs = specs_of(snapshot.pools, snapshot.specs)
    pools = (
        current_state(snapshot.pools, snapshot.records, snapshot.coverage)
        .join(on_demand, MARKET, "left", maintain_order="left")
        .join(specs, ["provider", "instance_type"], "left", maintain_order="left")
    )
    recent = pl.col("confirmed_at") >= pl.col("price_checked_at") - ON_DEMAND_LIFETIME
    pools = pools.with_columns(
        pl.col("price_checked_at").alias("forecast_from"),
        # Local Zones have on-demand prices of their own, above the region's.
        pl.when(~pl.col("is_edge"), recent).then("on_demand_usd_per_hour"),
        is_unconfirmed=False,
    ).drop("confirmed_at")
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
        with_quotas(recent_runs(snapshot, snapshot.as_of or now), snapshot.quotas),
        snapshot.zones,
        snapshot.specs,
        snapshot.quotas,
        snapshot.account.name,
        snapshot.account.sign_ins,
    )
