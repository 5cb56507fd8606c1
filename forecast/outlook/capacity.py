"""Evidence of capacity: interruption bands, placement scores and quotas. A lack of it counts neither way."""

import re

import polars as pl

from forecast.outlook.runs import is_running
from storage.domain.clouds import PROVIDERS, providers_where
from storage.domain.clouds.provider import MONTHLY_RATE
from storage.domain.frames import MARKET, ON_DEMAND_PURCHASE, ON_DEMAND_SERIES, SPOT, Snapshot
from storage.domain.instance_types import family
from storage.domain.times import DAY, HOUR

# A score is for the moment at which it was given, and capacity changes through the day.
SCORE_LIFETIME = 6 * HOUR
QUOTA_LIFETIME = 30 * DAY
# Each cloud counts interruptions in its own way. Limits on them apply only to those that give a monthly rate.
BANDED_PROVIDERS = providers_where(lambda provider: provider.interruption_basis == MONTHLY_RATE)
# Families whose quota is another series'.
_QUOTA_SERIES = {"gr": "g", "im": "i", "is": "i"}
# Series that draw on one quota together, and its name.
_SHARED_QUOTAS = {"vt": "g"} | dict.fromkeys("acdhimrtz", "standard")
# What tells one quota from another.
QUOTA = ["provider", "region", "quota_series"]

_SCORE_FIELDS = ["placement_score", "placement_score_nodes", "placement_scored_at"]


def with_evidence(pools: pl.DataFrame, snapshot: Snapshot) -> pl.DataFrame:
    """Adds EVIDENCE_FIELDS, `quota_series`, `quota_unlisted` and `best_score`, the highest score of the pool's type.

    `quota_unlisted` says that the account's quotas are being read, and that none is known to cover the pool.
    `quota_used_vcpus` depends on the time asked about, so it is null until `with_quota_use`.
    """
    bases = {name: provider.interruption_basis for name, provider in PROVIDERS.items()}
    rates = snapshot.interruption_rates.select(
        *MARKET,
        interruption_low_ratio="low_ratio",
        interruption_high_ratio="high_ratio",
        interruption_basis=pl.col("provider").replace_strict(bases, default=None, return_dtype=pl.String),
        interruption_dated_at="confirmed_at",
        is_edge=False,  # the bands say nothing of Local Zones
    )
    scores = snapshot.scores.select(
        "provider",
        "instance_type",
        availability_zone_id="zone_id",
        placement_score="score",
        placement_score_nodes="nodes",
        placement_scored_at="time",
        best_score=pl.col("score").max().over("provider", "instance_type"),
    )
    is_recent = pl.col("quota_checked_at") >= pl.col("price_checked_at") - QUOTA_LIFETIME
    of_spot = snapshot.quotas.filter(~pl.col("series").str.starts_with(ON_DEMAND_SERIES))
    quotas_read_at = dict(of_spot.group_by("provider").agg(pl.col("confirmed_at").max()).iter_rows())
    read_at = pl.col("provider").replace_strict(quotas_read_at, default=None, return_dtype=pl.Int64)
    has_quotas = (read_at >= pl.col("price_checked_at") - QUOTA_LIFETIME).fill_null(False)
    return (
        pools.join(rates, [*MARKET, "is_edge"], "left", maintain_order="left")
        .join(scores, ["provider", "instance_type", "availability_zone_id"], "left", maintain_order="left")
        .pipe(with_quotas, of_spot)
        .with_columns(pl.when(is_recent).then(name) for name in ("quota_vcpus", "quota_checked_at", "quota_series"))
        .with_columns(
            quota_used_vcpus=pl.lit(None, pl.Int64), quota_unlisted=has_quotas & pl.col("quota_vcpus").is_null()
        )
    )


def with_quotas(rows: pl.DataFrame, quotas: pl.DataFrame) -> pl.DataFrame:
    """Adds the quota that each row's type is under in its region: its size, its date and its `quota_series`."""
    return rows.join(_quotas(rows, quotas), ["provider", "region", "instance_type"], "left", maintain_order="left")


def _quota_series(instance_type: str) -> list[str]:
    """The quotas that a type may come under: p5en, p5 and p for p5en.48xlarge."""
    named = re.match(r"([a-z]+)\d+", instance_type)
    if not named:
        return []
    generation, letters = named[0], named[1]
    return list({family(instance_type), generation, _QUOTA_SERIES.get(letters, letters)})


def _quotas(pools: pl.DataFrame, quotas: pl.DataFrame) -> pl.DataFrame:
    """Each type's quota. Of one for p5 and one for all of p, the one seen last counts, and else the narrower."""
    pairs = [(name, series) for name in pools["instance_type"].unique() for series in _quota_series(name)]
    under = pl.DataFrame(pairs, {"instance_type": pl.String, "series": pl.String}, orient="row")
    key = ["provider", "region", "instance_type"]
    found = quotas.join(under, "series").sort("confirmed_at", "series").unique(key, keep="last")
    series = pl.col("series").replace(_SHARED_QUOTAS)
    return found.select(*key, quota_vcpus="vcpus", quota_checked_at="confirmed_at", quota_series=series)


def with_quota_use(pools: pl.DataFrame, runs: pl.DataFrame, now: int) -> pl.DataFrame:
    """Counts the outlook's spot runs that are going on at `now` against their quotas."""
    if runs.is_empty():
        return pools
    return with_more_quota_use(pools, runs.filter(is_running(now), purchase=SPOT))


def with_on_demand_use(quotas: pl.DataFrame, runs: pl.DataFrame, now: int) -> pl.DataFrame:
    """Adds to the on-demand quotas their `quota_series`, and the `used_vcpus` that were running at `used_at`."""
    series = pl.col("series").str.strip_prefix(ON_DEMAND_SERIES)
    is_on_demand = pl.col("series").str.starts_with(ON_DEMAND_SERIES)
    going = runs.filter(is_running(now), purchase=ON_DEMAND_PURCHASE).drop_nulls("vcpus")
    used = (
        with_quotas(going, quotas.filter(is_on_demand).with_columns(series))
        .group_by(QUOTA)
        .agg(used_vcpus=(pl.col("nodes") * pl.col("vcpus")).sum(), used_at=pl.col("until").max())
    )
    named = quotas.with_columns(quota_series=pl.when(is_on_demand).then(series.replace(_SHARED_QUOTAS)))
    return named.join(used, QUOTA, "left", maintain_order="left")


def with_more_quota_use(pools: pl.DataFrame, instances: pl.DataFrame) -> pl.DataFrame:
    """Adds to `quota_used_vcpus`. `instances` has QUOTA, `nodes` and one node's `vcpus`."""
    more = instances.drop_nulls("vcpus").group_by(QUOTA).agg(more=(pl.col("nodes") * pl.col("vcpus")).sum())
    used = pl.col("quota_used_vcpus")
    pools = pools.join(more, QUOTA, "left", maintain_order="left")
    return pools.with_columns(quota_used_vcpus=pl.coalesce(used + pl.col("more"), used, "more")).drop("more")


def without_old_scores(pools: pl.DataFrame, now: int) -> pl.DataFrame:
    """Blanks the placement scores that are too old to go by."""
    is_current = pl.col("placement_scored_at").is_between(now - SCORE_LIFETIME, now + HOUR)
    return pools.with_columns(pl.when(is_current).then(name) for name in _SCORE_FIELDS)
