"""The account's quotas of on-demand vCPUs. Those of spot are columns of the outlook's pools."""

import polars as pl

from forecast.offers.offer import Quota
from forecast.outlook.capacity import QUOTA, QUOTA_LIFETIME, with_quotas
from forecast.outlook.runs import SIGHTING_LIFETIME
from storage.domain.frames import ON_DEMAND_SERIES

_KEY = ["provider", "region", "instance_type"]


def on_demand_quotas(rows: pl.DataFrame, quotas: pl.DataFrame, now: int) -> dict[tuple[str | None, ...], Quota]:
    """The recently read quota that each row's type is under, by provider, region and type."""
    if quotas.is_empty():
        return {}
    series = pl.col("series")
    recent = quotas.filter(series.str.starts_with(ON_DEMAND_SERIES), pl.col("confirmed_at") >= now - QUOTA_LIFETIME)
    found = with_quotas(rows.select(_KEY).unique(), recent.with_columns(series.str.strip_prefix(ON_DEMAND_SERIES)))
    used = recent.filter(pl.col("used_at") >= now - SIGHTING_LIFETIME).select(*QUOTA, "used_vcpus").unique()
    known = found.drop_nulls("quota_vcpus").join(used, QUOTA, "left")
    known = known.select(*_KEY, "quota_vcpus", "quota_checked_at", "quota_series", "used_vcpus")
    return {row[:3]: Quota(*row[3:]) for row in known.iter_rows()}
