"""The warnings that say which pools and regions a selection left out, and why."""

from collections.abc import Iterator

import polars as pl

from forecast.offers.scope import Scope
from forecast.outlook.listings import LISTED_PROVIDERS, listed_until
from forecast.outlook.state import Outlook
from storage.domain.clouds import DEFAULT_PROVIDER, max_age_of, traits
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.codes import Code
from storage.domain.errors import Hint, Notice, Remedy, did_you_mean, plural, some_of
from storage.domain.frames import MARKET, SPOT_PRICES
from storage.domain.limits import Limits, is_glob
from storage.domain.regions import PLACES, is_restricted
from storage.domain.times import iso, iso_date, spell_duration

# Past this many types, one notice lists them, instead of one notice each.
_MOST_NOTICES = 3


def lost_types(before: pl.DataFrame, after: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """The name and the pools of each type that a filter removed altogether. Many types count as one."""
    lost = before.join(after, "instance_type", "anti", maintain_order="left")
    if lost["instance_type"].n_unique() > _MOST_NOTICES:
        return [(some_of(lost["instance_type"]), lost)]
    return [(pools["instance_type"][0], pools) for pools in lost.partition_by("instance_type")]


def unknown_places(outlook: Outlook, limits: Limits) -> Iterator[Notice]:
    """For names in the limits that match nothing. A misspelt exclusion would otherwise go unnoticed."""
    pools = outlook.pools
    # Google's us-east1 is more often a slip for AWS's us-east-1, unless Google's prices are stored.
    providers = {DEFAULT_PROVIDER, *pools["provider"].unique()}
    regions = {name for name, place in PLACES.items() if place.provider in providers} | set(pools["region"].unique())
    zones = {*pools["availability_zone"].unique(), *pools["availability_zone_id"].unique()} - {None}
    zones |= {*outlook.zones["name"], *outlook.zones["zone_id"]}
    for layer in limits.layers:
        for name in _not_among(regions, layer.regions + layer.excluded_regions):
            yield Notice(Code.UNKNOWN_REGION, f"No region {name!r} is known.{did_you_mean(name, regions)}")
        for name in _not_among(zones, layer.zones):
            yield Notice(Code.UNKNOWN_ZONE, _about_unknown_zone(name, zones, outlook))


def _not_among(known: set[str], names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name not in known and not is_glob(name)]


def _about_unknown_zone(name: str, zones: set[str], outlook: Outlook) -> str:
    region = name[:-1]  # a zone's name is its region's and a letter
    in_region = outlook.pools.filter(region=region)
    ids = in_region["availability_zone_id"].drop_nulls()
    if len(ids) and not in_region["availability_zone"].count():
        return f"No zone {name!r} is known. Zones there are stored by id alone: {some_of(ids)}."
    # Without the region's list of zones, one that sells none of the stored types looks like a slip.
    if in_region.height and region not in outlook.zones["region"]:
        return f"No prices are stored for a zone {name!r}.{did_you_mean(name, zones)}"
    return f"No zone {name!r} is known.{did_you_mean(name, zones)}"


def new_regions(pools: pl.DataFrame, limits: Limits) -> Iterator[Notice]:
    """For regions that we don't know, at a cloud whose public prices include sites that few can use."""
    unknown = []
    for provider, region in pools.select("provider", "region").unique().iter_rows():
        lists_restricted_sites = traits(provider).is_polled and traits(provider).restricted_shape
        is_new = region not in PLACES and not is_restricted(provider, region)
        if lists_restricted_sites and is_new and region not in limits.named_regions:
            unknown.append(region)
    if unknown:
        message = f"Kept {some_of(unknown)}, which spotcast doesn't know. Check that your account can launch there."
        yield Notice(Code.NEW_REGION, message)


def restricted_regions(restricted: pl.DataFrame, usable: pl.DataFrame) -> Iterator[Notice]:
    """For restricted regions that were left out, where they have a type's lowest price or its only one."""
    if restricted.is_empty():
        return
    lowest = usable.filter(~pl.col("withdrawn")).group_by("instance_type").agg(lowest=pl.col("usd_per_hour").min())
    is_cheaper = (pl.col("usd_per_hour") < pl.col("lowest")).fill_null(True)
    missed = restricted.join(lowest, "instance_type", "left").filter(is_cheaper)
    if missed.height:
        message = (
            f"Left out {some_of(missed['instance_type'], 3)} in {some_of(missed['region'])}. Government, carrier and "
            "sovereign regions need an account of their own, so one counts only if you name it as a region."
        )
        yield Notice(Code.NO_ALLOWED_POOL if usable.is_empty() else Code.RESTRICTED_REGION, message)


def empty_zones(pools: pl.DataFrame, outlook: Outlook, limits: Limits) -> Iterator[Notice]:
    """For each zone that the limits name, and that exists but has none of the pools' types."""
    for sentence in _zones_without(pools, outlook, limits):
        yield Notice(Code.TYPE_NOT_IN_ZONE, sentence)


def _zones_without(pools: pl.DataFrame, outlook: Outlook, limits: Limits) -> Iterator[str]:
    """Only a region with prices of the types can show that one of its zones lacks them."""
    for zone in sorted({zone for layer in limits.layers for zone in layer.zones}):
        for field, listed_as in (("availability_zone", "name"), ("availability_zone_id", "zone_id")):
            regions = {
                *outlook.zones.filter(pl.col(listed_as) == zone)["region"],
                *outlook.pools.filter(pl.col(field) == zone)["region"].unique(),
            }
            nearby = pools.filter(pl.col("region").is_in(list(regions)))
            if nearby.height and not nearby[field].has_nulls() and zone not in nearby[field]:
                types = some_of(nearby["instance_type"], 3)
                yield f"{zone} has no {types} on spot. Its region has prices in {some_of(nearby[field])}."


def outside_limits(name: str, pools: pl.DataFrame, outlook: Outlook, limits: Limits) -> Notice:
    """For a type whose pools all lie outside the limits. It says where they are."""
    offered = pools.filter(~pl.col("withdrawn"))
    only_local_zones = not offered.is_empty() and offered["is_edge"].all()
    if offered.is_empty():
        where = "It was withdrawn."
    elif only_local_zones:
        where = f"Prices are stored only for Local Zones of {some_of(offered['region'], 12)}."
    else:
        where = f"Prices are stored for {some_of(offered['region'], 12)}."

    # The limits may name the region of a cloud whose prices are stored, but which the query left out.
    owners = {PLACES[region].provider for region in limits.named_regions if region in PLACES}
    left_out = (owners & set(outlook.pools["provider"].unique())) - set(pools["provider"].unique())
    hint = None
    if left_out and only_local_zones:
        hint = Hint(Remedy.ALLOW_LOCAL_ZONES_OR_NAME_PROVIDER, min(left_out))
    elif left_out:
        hint = Hint(Remedy.NAME_PROVIDER, min(left_out))
    elif only_local_zones:
        hint = Hint(Remedy.ALLOW_LOCAL_ZONES)
    sentences = [*_zones_without(pools, outlook, limits), f"No pool of {name} is allowed by {limits}.", where]
    return Notice(Code.NO_ALLOWED_POOL, " ".join(sentences), hint)


def withdrawn(name: str, pools: pl.DataFrame) -> Notice:
    """For a type whose allowed pools are no longer offered."""
    last = iso(pools.select(pl.col("last_record_at").max()).item())
    return Notice(Code.WITHDRAWN, f"Every allowed pool of {name} was withdrawn. The last price is from {last}.")


def regions_not_compared(outlook: Outlook, scope: Scope, providers: set[str], now: int) -> Iterator[Notice]:
    """The cheapest region may be one that was never collected, or whose collection has failed since."""
    listed = {}
    if providers.intersection(LISTED_PROVIDERS):
        listed = listed_until(outlook, scope.patterns, scope.limits, scope.product, scope.requirement)
    failures = outlook.attempts.filter(pl.col("error").is_not_null(), part=SPOT_PRICES)
    failed_at = dict(failures.select("region", "attempted_at").iter_rows())
    failed = [region for region, until in listed.items() if until < failed_at.get(region, 0)]
    failed_polls = failures.filter(pl.col("provider").is_in(providers.difference(LISTED_PROVIDERS)))
    failed += filter(scope.limits.allows_region, failed_polls["region"])
    if failed:
        message = f"The last collection failed in {some_of(failed)}, so prices there may be old or missing."
        yield Notice(Code.COLLECTION_FAILED, message, Hint(Remedy.RETRY_COLLECTION))

    oldest_allowed = now - (scope.max_age or SILENCE_LIMIT)
    missing = [region for region, until in listed.items() if until < oldest_allowed and region not in failed]
    if scope.patterns and missing and len(missing) < len(listed):
        message = f"Not every allowed region was compared: there are no current prices for {some_of(missing)}."
        yield Notice(Code.REGIONS_MISSING, message, Hint(Remedy.COLLECT))


def stale_pools(offered: pl.DataFrame, fresh: pl.DataFrame, max_age: int | None, now: int) -> Iterator[Notice]:
    """One for each provider that has pools which were checked too long ago to be among the fresh ones."""
    stale = offered.join(fresh, "pool_id", "anti")
    # An old file's zones, known only by name, are no loss where their region has fresh prices.
    superseded = stale.filter(pl.col("account") != "").join(fresh, MARKET, "semi")
    stale = stale.join(superseded, "pool_id", "anti")
    for (provider,), pools in stale.group_by("provider", maintain_order=True):
        types = some_of(pools["instance_type"], 3)
        limit = spell_duration(max_age or traits(provider).max_age)
        if fresh.is_empty():
            newest = pools.select(pl.col("price_checked_at").max()).item()
            message = (
                f"The newest prices for {types} are {spell_duration(now - newest)} old (checked {iso(newest)}), "
                f"and the limit is {limit}."
            )
            yield Notice(Code.STALE_PRICES, message, Hint(Remedy.ANSWER_AS_OF, iso(newest)))
        else:
            message = (
                f"Left out {plural(pools.height, 'pool')} of {types} in {some_of(pools['region'])}, "
                f"not checked in the last {limit}."
            )
            yield Notice(Code.STALE_PRICES, message, Hint(Remedy.ALLOW_OLDER_PRICES))


def old_prices(fresh: pl.DataFrame, now: int) -> Iterator[Notice]:
    """For prices that count as current only because the user allowed older ones than usual."""
    old = fresh.filter(pl.col("price_checked_at") < now - max_age_of(None))
    if old.height:
        oldest = old.select(pl.col("price_checked_at").min()).item()
        message = f"Prices are up to {spell_duration(now - oldest)} old (checked {iso(oldest)}), and may have changed."
        yield Notice(Code.OLD_PRICES, message)


def on_demand_from_card(pools: pl.DataFrame) -> Iterator[Notice]:
    """Says which of the pools' on-demand prices came from a rate card, and how old they are."""
    if "card_dated_at" in pools.columns and pools["card_dated_at"].count():
        dated = pools.select("instance_type", "card_dated_at").drop_nulls().unique()
        which = some_of(f"{name} ({iso_date(date)})" for name, date in dated.iter_rows())
        yield Notice(Code.ON_DEMAND_FROM_CARD, f"On-demand prices come from the rate card for {which}.")
