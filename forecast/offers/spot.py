"""Spot: an offer for each pool that has a current price and meets the limits on interruptions and scores."""

from collections.abc import Iterator, Sequence

import polars as pl

from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Capacity, Forecasts, Grade, Offer, Place, Pool, Purchase, Quota
from forecast.offers.quotas import on_demand_quotas
from forecast.offers.selection import usable_pools
from forecast.outlook.capacity import BANDED_PROVIDERS
from forecast.outlook.state import Outlook
from storage.domain.errors import NoAnswer, Notice
from storage.domain.requirements import specs_by_type

# The monthly rate at which the Spot Advisor's two worst bands begin.
_POOR_INTERRUPTION = 0.15
_QUOTA_COLUMNS = ["quota_vcpus", "quota_checked_at", "quota_series", "quota_used_vcpus"]
_POOL_COLUMNS = Pool._fields[Pool._fields.index("pool_id") :]


def offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer | Notice]:
    """Raises NoAnswer, with the reason, if there is no pool."""
    if isinstance(inquiry.current, NoAnswer):
        raise inquiry.current
    if inquiry.pools.height:
        usable = usable_pools(inquiry.current, inquiry.scope)
        yield from usable.notices
        yield from offers_of(usable.pools, inquiry.outlook, inquiry.now)


def offers_of(pools: pl.DataFrame, outlook: Outlook, now: int) -> list[Offer]:
    """An offer for each of the outlook's rows. Within a type those with better evidence come first, to break ties."""
    pools = _graded(_at_confirmed_prices(pools))
    forecasts, specs = Forecasts(pools, outlook.seen), specs_by_type(pools)
    fallback_quotas = on_demand_quotas(pools, outlook.quotas, now)
    parts = (Place._fields, ["usd_per_hour", "price_checked_at"], _QUOTA_COLUMNS, Capacity._fields, _POOL_COLUMNS)
    columns = zip(*(pools.select(names).rows() for names in parts), strict=True)
    found = []
    for row, (names, (price, checked_at), quota, capacity, facts) in enumerate(columns):
        place = Place(*names)
        fallback_quota = fallback_quotas.get((place.provider, place.region, place.instance_type))
        pool = Pool(forecasts, row, Capacity(*capacity), fallback_quota, *facts)
        own_quota = None if quota[0] is None else Quota(*quota)
        found.append(Offer(Purchase.SPOT, place, specs[place.instance_type], price, checked_at, own_quota, pool))
    return found


def _at_confirmed_prices(pools: pl.DataFrame) -> pl.DataFrame:
    """Puts back the old price where one record alone says that it has collapsed, since that record may be wrong.

    The band still reaches down to the new price.
    """
    if not pools["is_unconfirmed"].any():
        return pools
    fall = pools.select(pl.when("is_unconfirmed").then(pl.col("jump_ratio").log1p()).otherwise(0)).to_numpy()
    low, high = (pools[name].to_numpy() + fall for name in ("low", "high"))
    high[:, 0] = 0
    return pools.with_columns(
        usd_per_hour=(pl.col("usd_per_hour") / pl.Series(fall.ravel()).exp()).round(6),
        low=pl.Series(low, dtype=pools.schema["low"]),
        high=pl.Series(high, dtype=pools.schema["high"]),
    )


def _graded(pools: pl.DataFrame) -> pl.DataFrame:
    """Adds each pool's `grade` and its two causes, and sorts each type's pools from the best evidence to the worst."""
    score, band = pl.col("placement_score"), pl.col("interruption_high_ratio")
    # AWS says that a single type always scores low, so a score is judged against the type's best.
    low_score = (score == 1) | (2 * score <= pl.col("best_score"))
    is_banded = pl.col("provider").is_in(BANDED_PROVIDERS)
    often_interrupted = pl.when(is_banded).then(pl.col("interruption_low_ratio") >= _POOR_INTERRUPTION)
    grade = (
        pl.when(low_score | often_interrupted)
        .then(Grade.POOR.value)
        .when(score.is_null() & band.is_null())
        .then(Grade.UNKNOWN.value)
        .otherwise(Grade.GOOD.value)
    )
    pools = pools.with_columns(low_score=low_score, often_interrupted=often_interrupted, grade=grade)
    # Unknown evidence ranks as if it were typical of the type.
    usual_score, usual_band = score.mean().over("instance_type"), band.median().over("instance_type")
    first_of_type = pl.col("position").min().over("instance_type")
    order = [first_of_type, "is_unconfirmed", "grade", -score.fill_null(usual_score), band.fill_null(usual_band)]
    return pools.with_row_index("position").sort(order, maintain_order=True).drop("position")
