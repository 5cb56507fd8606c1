"""Whether a query should collect or refit before it answers."""

import polars as pl

from forecast.outlook import Outlook
from forecast.selection import Scope, allowed_pools, current_pools
from storage.frames import SPOT_PRICES
from storage.instance_types import matching_types
from storage.problems import NoAnswer
from storage.times import HOUR

# Prices that came from AWS are fetched again after this long, since that is cheap.
REFRESH_AFTER = HOUR


def has_current_pools(outlook: Outlook, scope: Scope, now: int) -> bool:
    try:
        current_pools(outlook, scope, now)
    except NoAnswer:
        return False
    return True


def needs_collecting(outlook: Outlook, scope: Scope, now: int) -> bool:
    try:
        selection = allowed_pools(outlook, scope)
    except NoAnswer:
        return True
    if any(notice.code == "unknown_type" for notice in selection.notices):
        return True
    pools = selection.pools
    types = pools["instance_type"].unique().to_list()
    collected = outlook.coverage.filter(pl.col("instance_type").is_in(types), source="aws", product=scope.product)
    if collected.is_empty():
        # Imported prices serve for as long as they are fresh.
        fresh = pools.filter(pl.col("price_checked_at") >= now - scope.max_age)
        patterns = scope.patterns or ("*",)
        known = dict(fresh.select("instance_type", "accelerator").iter_rows())
        return not all(matching_types(pattern, known) for pattern in patterns)

    recently = now - min(REFRESH_AFTER, scope.max_age)
    up_to_date = set(collected.filter(pl.col("until") >= recently).select("region", "instance_type").iter_rows())
    # A region that has just failed would only make this query wait for it again.
    just_failed = outlook.attempts.filter(
        pl.col("error").is_not_null(), pl.col("attempted_at") >= recently, part=SPOT_PRICES
    )
    if up_to_date:
        up_to_date |= {(region, name) for region in just_failed["region"] for name in types}
    described = set(outlook.offerings["region"].unique())
    offered = set(outlook.offerings.filter(pl.col("instance_type").is_in(types))["region", "instance_type"].iter_rows())
    regions = {*outlook.regions, *collected["region"].unique(), *scope.limits.named_regions}
    return any(
        (region, name) not in up_to_date and (region not in described or (region, name) in offered)
        for region in filter(scope.limits.allows_region, regions)
        for name in types
    )
