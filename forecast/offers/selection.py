"""Narrows the outlook to the pools that a query is about, in three steps: allowed, current and usable."""

from typing import NamedTuple

import polars as pl

from forecast.offers import exclusions
from forecast.offers.scope import Scope, pools_of_types
from forecast.outlook.capacity import BANDED_PROVIDERS, with_quota_use, without_old_scores
from forecast.outlook.state import Outlook
from storage.domain.clouds import max_age_of, traits
from storage.domain.codes import Code
from storage.domain.errors import Hint, NoAnswer, Notice, Remedy, plural


class Selection(NamedTuple):
    """The pools that are left so far, and the warnings about those that are not."""

    pools: pl.DataFrame
    notices: list[Notice]

    def narrowed(self, pools: pl.DataFrame, notices: list[Notice]) -> "Selection":
        """The selection after a further filter. If no pool is left, raises NoAnswer for the last notice."""
        if pools.is_empty():
            raise NoAnswer.from_notices(self.notices + notices)
        return Selection(pools, self.notices + notices)


def allowed_pools(outlook: Outlook, scope: Scope) -> Selection:
    """The pools of the right types in the right places, however old their prices are."""
    if outlook.pools.is_empty():
        raise NoAnswer(Code.NO_PRICES, "No prices are stored yet.")
    of_types = Selection(outlook.pools, []).narrowed(*pools_of_types(outlook.pools, scope))

    place = ["region", "availability_zone", "availability_zone_id", "is_edge"]
    places = of_types.pools.select(place).unique()
    allowed_places = places.filter([scope.limits.allows_zone(*row) for row in places.iter_rows()])
    allowed = of_types.pools.join(allowed_places, place, "semi", nulls_equal=True, maintain_order="left")

    closed = _closed_regions(outlook, scope)
    restricted = allowed.filter(pl.col("region").is_in(closed))
    usable = allowed.filter(~pl.col("region").is_in(closed))

    notices = [
        *exclusions.unknown_places(outlook, scope.limits),
        *scope.limits.unplaced_regions({*places["region"], *outlook.regions}.difference(closed)),
        *exclusions.new_regions(usable, scope.limits),
    ]
    if usable.height:
        notices += exclusions.empty_zones(of_types.pools, outlook, scope.limits)
    for name, pools in _missed_types(scope, of_types.pools, allowed):
        notices.append(exclusions.outside_limits(name, pools, outlook, scope.limits))
    notices += exclusions.restricted_regions(restricted, usable)
    return of_types.narrowed(usable, notices)


def _missed_types(scope: Scope, before: pl.DataFrame, after: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """The excluded types to warn about. For a hardware query, that is only if none remains."""
    if scope.requirement and not scope.patterns and after.height:
        return []
    return exclusions.lost_types(before, after)


def _closed_regions(outlook: Outlook, scope: Scope) -> list[str]:
    stored = outlook.pools.select("provider", "region").unique().rows()
    return sorted(scope.limits.closed_regions(stored, outlook.regions))


def current_pools(outlook: Outlook, scope: Scope, now: int) -> Selection:
    """The allowed pools that are still offered and were checked recently enough."""
    allowed = allowed_pools(outlook, scope)
    offered = allowed.pools.filter(~pl.col("withdrawn"))
    fresh = offered.filter(pl.col("price_checked_at") >= now - max_age_of(scope.max_age))
    notices = [
        *exclusions.regions_not_compared(outlook, scope, set(allowed.pools["provider"].unique()), now),
        *(exclusions.withdrawn(name, pools) for name, pools in _missed_types(scope, allowed.pools, offered)),
        *exclusions.stale_pools(offered, fresh, scope.max_age, now),
        *exclusions.old_prices(fresh, now),
        *exclusions.on_demand_from_card(fresh),
    ]
    return allowed.narrowed(with_quota_use(without_old_scores(fresh, now), outlook.runs, now), notices)


def usable_pools(current: Selection, scope: Scope) -> Selection:
    """The current pools that meet the scope's limits on interruptions and scores. A pool with no evidence stays."""
    usable = current
    if scope.max_interruption is not None:
        usable = _within_interruption_limit(usable, scope.max_interruption)
    if scope.min_score is not None:
        usable = _with_score_of_at_least(usable, scope.min_score)
    return usable


def _within_interruption_limit(selection: Selection, limit: float) -> Selection:
    band = pl.col("interruption_high_ratio")
    meets_limit = pl.when(pl.col("provider").is_in(BANDED_PROVIDERS)).then(band <= limit + 1e-9)
    kept = selection.pools.filter(meets_limit.fill_null(True))
    percentage = f"{100 * limit:g}%"
    notices = []
    if unknown := kept.filter(meets_limit.is_null()).height:
        publishers = " or ".join(traits(name).title for name in BANDED_PROVIDERS)
        message = f"Kept {plural(unknown, 'pool')} with no interruption band from {publishers}."
        notices.append(Notice(Code.EVIDENCE_UNKNOWN, message, Hint(Remedy.MIND_MISSING_BANDS, percentage)))
    for name, lost in exclusions.lost_types(selection.pools, kept):
        best = lost.select(band.min()).item()
        message = f"No pool of {name} is within the interruption limit. The best band reaches {best:.0%}."
        notices.append(Notice(Code.OVER_LIMIT, message, Hint(Remedy.RAISE_MAX_INTERRUPTION, percentage)))
    return selection.narrowed(kept, notices)


def _with_score_of_at_least(selection: Selection, least: int) -> Selection:
    score = pl.col("placement_score")
    kept = selection.pools.filter(score.is_null() | (score >= least))
    notices = []
    if unknown := kept["placement_score"].null_count():
        message = f"Kept {plural(unknown, 'pool')} with no score."
        notices.append(Notice(Code.EVIDENCE_UNKNOWN, message, Hint(Remedy.MIND_MISSING_SCORES, str(least))))
    for name, lost in exclusions.lost_types(selection.pools, kept):
        best = lost.select(score.max()).item()
        message = f"No pool of {name} has a high enough score. The best score is {best}."
        notices.append(Notice(Code.OVER_LIMIT, message, Hint(Remedy.LOWER_MIN_SCORE, str(least))))
    return selection.narrowed(kept, notices)
