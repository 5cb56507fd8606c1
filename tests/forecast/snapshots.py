"""Made-up prices as the store would give them, for tests that need no database."""

import polars as pl

from forecast.outlook.building import build_outlook
from forecast.outlook.training import train
from storage.domain.evidence import Evidence
from storage.domain.frames import (
    INTERRUPTION_RATES,
    MARKET,
    ON_DEMAND,
    POOL_FIELDS,
    QUOTAS,
    SCORES,
    SPECS,
    ZONES,
    Account,
    AccountUsage,
    Snapshot,
)
from tests.prices import T0, together

_OFFERINGS = dict.fromkeys(["provider", "region", "instance_type", "accelerator"], pl.String)
_ATTEMPTS = dict.fromkeys(["provider", "region", "part", "subject", "error"], pl.String) | dict.fromkeys(
    ["attempted_at", "succeeded_at", "failures_in_a_row"], pl.Int64
)


def snapshot_of(*frames):
    """Each market counts as watched from its first record to its last, by a source that repeats prices."""
    rows = together(*frames).select(
        provider=pl.lit("aws"),
        instance_type="InstanceType",
        product=pl.lit("linux"),
        region="Region",
        availability_zone="AvailabilityZone",
        availability_zone_id="AvailabilityZoneId",
        time=pl.col("Timestamp").dt.epoch("s"),
        usd_per_hour="SpotPrice",
        on_demand="OnDemandPrice",
    )
    pools = rows.select(POOL_FIELDS).unique().sort("instance_type", "region", "availability_zone")
    pools = pools.with_columns(
        pool_id=pl.int_range(pl.len(), dtype=pl.Int32), account=pl.lit(""), is_edge=False, name_is_foreign=False
    )
    markets = rows.group_by(MARKET).agg(
        since=pl.col("time").min(), until=pl.col("time").max(), usd_per_hour=pl.col("on_demand").max()
    )
    return Snapshot(
        pools=pools,
        records=rows.join(pools, POOL_FIELDS).select("pool_id", "time", "usd_per_hour").sort("pool_id", "time"),
        coverage=markets.select(
            *MARKET, "since", "until", account=pl.lit(""), repeats_since="since", source=pl.lit("import")
        ),
        on_demand=markets.drop_nulls().rename({"until": "confirmed_at"}).select(ON_DEMAND.names()),
        specs=SPECS.to_frame(),
        offerings=pl.DataFrame(schema=_OFFERINGS),
        attempts=pl.DataFrame(schema=_ATTEMPTS),
        interruption_rates=INTERRUPTION_RATES.to_frame(),
        quotas=QUOTAS.to_frame(),
        scores=SCORES.to_frame(),
        regions=[],
        simulated=False,
        fingerprint="made up",
        as_of=None,
        evidence=Evidence(),
        zones=ZONES.to_frame(),
        account=Account(),
        usage=AccountUsage(),
    )


def outlook_of(*frames):
    """Fitted at T0."""
    return fitted_on(snapshot_of(*frames), T0)


def fitted_on(snapshot, now):
    """With models that learnt from all its records."""
    return build_outlook(snapshot, now, {"aws": train(snapshot, "aws", now)})
