"""Whether a query should collect or refit before it answers."""

from dataclasses import replace

import polars as pl

from collector.report import CollectRequest
from forecast.offers.scope import Scope, types_by_pattern
from forecast.offers.selection import allowed_pools, current_pools
from forecast.outlook.listings import listed_until
from forecast.outlook.state import Outlook
from storage.domain.clouds import DEFAULT_PROVIDER, EVERY_PROVIDER, PROVIDERS
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, some_of
from storage.domain.frames import ON_DEMAND_PRICES, POLL, PUBLIC, PUBLIC_CATALOGUE, SAGEMAKER_PRICES, SPOT_PRICES
from storage.domain.instance_types import (
    EVERY_TYPE,
    by_family,
    is_known_at_default,
    matching_types,
    sagemaker_patterns,
    sellers,
    sold_only_elsewhere,
)
from storage.domain.limits import Limits, is_glob
from storage.domain.times import DAY, HOUR, MINUTE, spell_duration

# Collected prices are fetched again after this long, since that is cheap.
REFRESH_AFTER = HOUR
# Trying again what has just failed would only make a query wait. The pause is a minute, then 4, 16 and 60.
_BACKOFF = (MINUTE * 4.0 ** (pl.col("failures_in_a_row") - 1)).clip(upper_bound=REFRESH_AFTER)


def has_current_pools(outlook: Outlook, scope: Scope, now: int) -> bool:
    """Whether there is anything to answer from."""
    try:
        current_pools(outlook, scope, now)
    except NoAnswer:
        return False
    return True


def providers_due(outlook: Outlook, scope: Scope, now: int, public: bool) -> tuple[str, ...]:
    """The clouds to collect from first. Only the default one is asked without being named."""
    due = []
    for name in _providers_to_ask(scope):
        if name not in PROVIDERS:
            continue
        is_due = _poll_is_due if PROVIDERS[name].is_polled else _listing_is_due
        if public and name == DEFAULT_PROVIDER:
            is_due = _catalogue_is_due
        if is_due(name, outlook, replace(scope, providers=(name,)), now):
            due.append(name)
    return tuple(due)


def explain_pause(outlook: Outlook, scope: Scope, now: int, public: bool) -> Notice | None:
    """Why a query that has no prices to answer from didn't collect any: that has just failed."""
    if public and (failed := _catalogue_paused(outlook, now)).height:
        cause = f"The public catalogue has just failed: {failed['error'][0]}."
        return Notice(Code.NOT_COLLECTED, f"{cause} `forecast collect --public` tries again at once.")
    paused = _paused(outlook, scope, now)
    if paused.is_empty() or has_current_pools(outlook, scope, now):
        return None
    by_cause = paused.group_by("provider", "error", maintain_order=True).agg("region")
    causes = [f"{some_of(regions) or provider}: {cause}." for provider, cause, regions in by_cause.iter_rows()]
    wait = spell_duration(int(paused.select((pl.col("attempted_at") + _BACKOFF).min()).item()) - now)
    return Notice(
        Code.NOT_COLLECTED, f"{' '.join(causes)} Queries try again in {wait}, and `forecast collect` at once."
    )


def _providers_to_ask(scope: Scope) -> list[str]:
    return [name for name in scope.providers if name != EVERY_PROVIDER] or [DEFAULT_PROVIDER]


def _paused(outlook: Outlook, scope: Scope, now: int) -> pl.DataFrame:
    """The attempts at the allowed regions' prices that failed too recently to be repeated."""
    failed = outlook.attempts.filter(
        pl.col("error").is_not_null(),
        pl.col("attempted_at") + _BACKOFF > now,
        pl.col("provider").is_in(_providers_to_ask(scope)),
        part=SPOT_PRICES,
    )
    return failed.filter(pl.Series(map(scope.limits.allows_region, failed["region"]), dtype=pl.Boolean))


def _poll_is_due(provider: str, outlook: Outlook, scope: Scope, now: int) -> bool:
    """For a cloud that is polled: unless a recent poll asked for this much or more."""
    polls = outlook.attempts.filter(provider=provider, part=POLL)
    if polls.is_empty():  # imported prices serve for as long as they are fresh
        return not has_current_pools(outlook, scope, now)

    asked = CollectRequest(scope.patterns, requirement=scope.requirement)
    covering_patterns = [asked.for_poll_of(provider).patterns, (EVERY_TYPE,)]
    if all(provider in sellers(pattern) for pattern in scope.patterns):
        covering_patterns.append(())  # a poll that names no types takes every accelerator type
    covering_subjects = [
        CollectRequest(patterns, limits, scope.product).subject
        for patterns in covering_patterns
        for limits in (scope.limits, Limits())
    ]
    recently = now - min(REFRESH_AFTER, scope.max_age or REFRESH_AFTER)
    succeeded_recently = pl.col("succeeded_at").is_between(recently, now)
    is_backing_off = (pl.col("failures_in_a_row") > 0) & (pl.col("attempted_at") + _BACKOFF > now)
    return polls.filter(succeeded_recently | is_backing_off, pl.col("subject").is_in(covering_subjects)).is_empty()


def _catalogue_paused(outlook: Outlook, now: int) -> pl.DataFrame:
    """The attempt at the public catalogue, if it failed too recently to be repeated."""
    failed = outlook.attempts.filter(part=PUBLIC_CATALOGUE).drop_nulls("error")
    return failed.filter(pl.col("attempted_at") + _BACKOFF > now)


def _catalogue_is_due(provider: str, outlook: Outlook, scope: Scope, now: int) -> bool:
    """For the public catalogue: unless it was read within the hour, for this much or more."""
    if scope.patterns and all(map(sold_only_elsewhere, scope.patterns)):
        return False
    asked = CollectRequest(scope.patterns, scope.limits, scope.product, requirement=scope.requirement)
    covering = [asked, replace(asked, patterns=(EVERY_TYPE,), requirement=None)]
    if _wants_only_accelerators(scope):  # which every collection stores
        covering.append(replace(asked, patterns=(), requirement=None))
    subjects = [replace(one, limits=limits).public_subject for one in covering for limits in (scope.limits, Limits())]
    recent = outlook.attempts.filter(
        pl.col("succeeded_at").is_between(now - REFRESH_AFTER, now),
        pl.col("subject").is_in(subjects),
        provider=provider,
        part=POLL,
    )
    return recent.is_empty() and _catalogue_paused(outlook, now).is_empty()


def _wants_only_accelerators(scope: Scope) -> bool:
    if scope.requirement and (scope.requirement.needs_gpu or not scope.patterns):
        return scope.requirement.needs_gpu
    return all(is_known_at_default(pattern) and not is_glob(pattern) for pattern in scope.patterns)


def _listing_is_due(provider: str, outlook: Outlook, scope: Scope, now: int) -> bool:
    """For a cloud that lists its history: if a type is missing, or a region's listing is behind."""
    if scope.names and set(scope.names) <= _priced_by_sagemaker(outlook, scope):
        return _sagemaker_is_due(outlook, scope, now)  # the answer needs none of EC2's prices
    at_other_clouds = types_by_pattern(outlook.pools.filter(pl.col("provider") != provider), scope)
    patterns = tuple(
        pattern
        for pattern in scope.patterns
        if is_known_at_default(pattern) or not (at_other_clouds[pattern] or sellers(pattern))
    )
    if scope.patterns and not patterns:
        return False
    scope = replace(scope, patterns=patterns)
    max_age = scope.max_age or PROVIDERS[provider].max_age
    outlook = replace(outlook, attempts=outlook.attempts.filter(provider=provider))
    recently = now - min(REFRESH_AFTER, max_age)
    try:
        pools = allowed_pools(outlook, scope).pools
    except NoAnswer:
        return not _only_paused_regions_are_left(provider, outlook, scope, recently, now)
    # Public prices are no reason to go without the account's.
    collected = outlook.coverage.filter(pl.col("source").is_in([provider, PUBLIC]))
    is_imported = collected.join(pools, ["instance_type", "product"], "semi").is_empty()
    if is_imported:  # such prices serve for as long as they are fresh
        pools = pools.filter(pl.col("price_checked_at") >= now - max_age)
    if _lacks_a_type(pools, scope):
        return not _only_paused_regions_are_left(provider, outlook, scope, recently, now)
    if is_imported:
        return False
    if outlook.account is None and _paused(outlook, scope, now).is_empty():  # a collection learns whose we are
        return True

    if _regions_behind(outlook, scope, recently) - set(_paused(outlook, scope, now)["region"]):
        return True
    backing_off = outlook.attempts.filter(pl.col("error").is_not_null(), pl.col("attempted_at") + _BACKOFF > now)
    if _sagemaker_is_due(outlook, scope, now):
        return True
    return backing_off.filter(part=ON_DEMAND_PRICES).is_empty() and _lacks_on_demand(outlook, pools, now)


def _only_paused_regions_are_left(provider: str, outlook: Outlook, scope: Scope, recently: int, now: int) -> bool:
    """Whether every region that might have the missing prices has just failed."""
    paused = set(_paused(outlook, scope, now)["region"])
    if not paused:
        return False
    regions = {*(outlook.regions or PROVIDERS[provider].default_regions), *scope.limits.named_regions}
    left = _regions_behind(outlook, scope, recently) or set(filter(scope.limits.allows_region, regions))
    return left <= paused


def _regions_behind(outlook: Outlook, scope: Scope, recently: int) -> set[str]:
    own = replace(outlook, coverage=outlook.coverage.filter(pl.col("source") != PUBLIC))
    listed = listed_until(own, scope.patterns, scope.limits, scope.product, scope.requirement)
    # A region's success is noted last. So one that is older than the newest listing means that a run was killed.
    # Another account's collection brings the prices, but not our quotas and usage.
    finished = outlook.attempts.filter(pl.col("succeeded_at") >= recently, part=SPOT_PRICES)
    finished_at = dict(finished.select("region", "any_succeeded_at").iter_rows())
    return {region for region, until in listed.items() if until < recently or finished_at.get(region, 0) < until}


def _lacks_a_type(pools: pl.DataFrame, scope: Scope) -> bool:
    if scope.requirement:  # which may rule out all of a pattern's types
        return pools.is_empty()
    return not all(types_by_pattern(pools, scope).values())


def _priced_by_sagemaker(outlook: Outlook, scope: Scope) -> set[str]:
    """The scope's `ml.` patterns that have a price in an allowed region."""
    patterns = sagemaker_patterns(scope.names)
    if not patterns:
        return set()
    prices = outlook.on_demand.select("region", "instance_type").rows()
    known = by_family({name for region, name in prices if scope.limits.allows_region(region)})
    return {pattern for pattern in patterns if matching_types(pattern, known)}


def _sagemaker_is_due(outlook: Outlook, scope: Scope, now: int) -> bool:
    """Whether an `ml.` pattern was not asked about within the day, unless that has just failed."""
    attempts = outlook.attempts.filter(part=SAGEMAKER_PRICES)
    if attempts.filter(pl.col("error").is_not_null(), pl.col("attempted_at") + _BACKOFF > now).height:
        return False
    fresh = attempts.filter(pl.col("succeeded_at") >= now - DAY)["subject"]
    return not set(sagemaker_patterns(scope.names)) <= set(fresh)


def _lacks_on_demand(outlook: Outlook, pools: pl.DataFrame, now: int) -> bool:
    """Some types have no on-demand price, so one counts as lacking only if it was never asked for."""
    asked = outlook.attempts.filter(pl.col("succeeded_at").is_not_null(), part=ON_DEMAND_PRICES)
    unpriced = pools.filter(pl.col("on_demand_usd_per_hour").is_null(), pl.col("price_checked_at") >= now - HOUR)
    asked_by_type = pl.concat_str("product", "instance_type", separator=" ").is_in(asked["subject"].to_list())
    asked_by_region = pl.col("region").is_in(asked["region"].to_list())
    return not unpriced.filter(~asked_by_type, ~asked_by_region).is_empty()
