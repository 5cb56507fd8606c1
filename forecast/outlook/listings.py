"""How far the collections have got at the clouds that list their price history, for one query's types and regions."""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from forecast.outlook.state import Outlook
from storage.domain.clouds import providers_where, traits
from storage.domain.frames import PUBLIC, SPOT_PRICES
from storage.domain.instance_types import EVERY_TYPE, types_to_list
from storage.domain.limits import Limits
from storage.domain.policies import CLOSED_BY_ORGANISATION
from storage.domain.requirements import Requirement

LISTED_PROVIDERS = providers_where(lambda provider: not provider.is_polled)


def listed_until(
    outlook: Outlook, patterns: Sequence[str], limits: Limits, product: str, requirement: Requirement | None
) -> dict[str, int]:
    """For each region that a collection would ask, the time up to which all the types were listed: 0 for never.

    Empty if no such cloud was ever asked, as in a store of imported files.
    """
    found: dict[str, int] = {}
    for provider in LISTED_PROVIDERS:
        if not outlook.simulated and provider in outlook.attempts["provider"]:
            found |= _listed_until(provider, outlook, patterns, limits, product, requirement)
    return found


def _listed_until(
    provider: str,
    outlook: Outlook,
    patterns: Sequence[str],
    limits: Limits,
    product: str,
    requirement: Requirement | None,
) -> dict[str, int]:
    offerings = outlook.offerings.filter(provider=provider)
    stored = outlook.pools.filter(provider=provider, product=product).select("region", "instance_type").unique()
    wanted = _wanted_types(patterns, offerings, stored)
    if requirement:
        if not patterns or EVERY_TYPE in patterns:
            wanted = [*wanted, *offerings["instance_type"].unique()]
        wanted = requirement.select(wanted, outlook.specs)
    is_wanted = pl.col("instance_type").is_in(wanted)

    types_in: dict[str, set[str]] = defaultdict(set)
    for frame in (offerings, stored):
        for region, name in frame.filter(is_wanted).select("region", "instance_type").iter_rows():
            types_in[region].add(name)
    listings = outlook.coverage.filter(
        is_wanted | (pl.col("instance_type") == EVERY_TYPE), pl.col("source").is_in([provider, PUBLIC]), product=product
    )
    newest = listings.group_by("region", "instance_type").agg(pl.col("until").max())
    until = {(region, name): time for region, name, time in newest.iter_rows()}

    found = {}
    regions_with_offerings = set(offerings["region"].unique())
    for region in _regions_to_ask(provider, outlook, limits):
        names = types_in[region]
        if region not in regions_with_offerings:
            names = names | types_in[""]  # the types that are offered somewhere, region unknown
        if names:
            of_every_type = until.get((region, EVERY_TYPE), 0)
            found[region] = min(max(until.get((region, name), 0), of_every_type) for name in names)
    return found


def _wanted_types(patterns: Sequence[str], offerings: pl.DataFrame, stored: pl.DataFrame) -> list[str]:
    if not patterns or EVERY_TYPE in patterns:  # the query is about whatever is stored
        return stored["instance_type"].unique().to_list()
    offered = offerings.select("instance_type", "accelerator").unique("instance_type")
    return types_to_list(patterns, dict(offered.iter_rows()), stored["instance_type"])


def _regions_to_ask(provider: str, outlook: Outlook, limits: Limits) -> list[str]:
    """The allowed ones among the account's regions, or if those are unknown, among the usual and the named ones."""
    regions = set(outlook.regions)
    if not regions:
        cloud = traits(provider)
        named = [name for name in limits.named_regions if re.fullmatch(cloud.region_shape, name)]
        regions = {*cloud.default_regions, *named}
    # A region that the organisation has closed is like one that isn't enabled, unless it is named or has prices.
    closed = outlook.attempts.filter(pl.col("error").str.contains(CLOSED_BY_ORGANISATION), part=SPOT_PRICES)
    regions -= set(closed.join(outlook.pools, ["provider", "region"], "anti")["region"]) - limits.named_regions
    return sorted(filter(limits.allows_region, regions))
