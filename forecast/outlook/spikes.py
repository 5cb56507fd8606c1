"""Which pools are at risk of a spike, and why."""

import numpy as np
import polars as pl

from forecast.prices.model.output import SPIKE_RISE
from storage.domain.frames import POOL_FIELDS

# The chance of a spike from which users are warned.
AT_RISK = 0.2

SPIKE_FIELDS = [*POOL_FIELDS, "usd_per_hour", "spike_probability", "likely_rise_ratio", "reason"]


def reasons(pools: pl.DataFrame) -> list[str]:
    """For each pool, the facts that weigh most in its risk, as a phrase."""
    facts = pools.select("usd_per_hour", "change_in_a_day", "range_in_a_week", "cap", "season", "thin")
    return [_reason(*row) for row in facts.iter_rows()]


def _reason(
    price: float, change: float | None, weekly_range: float, cap: float, season: list[float] | None, is_thin: bool
) -> str:
    facts = []
    if change is not None:
        facts.append(_describe_change(change))
    if season and np.ptp(season) >= SPIKE_RISE:
        facts.append("a regular cycle")
    elif weekly_range >= max(SPIKE_RISE, 3 * abs(change or 0)):
        size = f"{weekly_range:.0%}" if weekly_range < 2 else f"{1 + weekly_range:.0f}-fold"
        facts.append(f"a {size} range in 7 days")
    if is_thin:
        facts.append("few past moves to learn from")
    if cap < float("inf"):
        facts.append("at its cap" if price > 0.995 * cap else f"{1 - price / cap:.0%} below its cap")
    return ", ".join(facts)


def _describe_change(change: float) -> str:
    if abs(change) < 0.005:
        return "steady for 24 h"
    direction = "up" if change > 0 else "down"
    return f"{direction} {abs(change):.0%} in 24 h"


def risky_pools(pools: pl.DataFrame, least: float) -> pl.DataFrame:
    """SPIKE_FIELDS for the pools whose chance of a spike is at least `least`, riskiest first."""
    risky = pools.filter(pl.col("spike_probability") >= least)
    risky = risky.sort("spike_probability", descending=True, maintain_order=True)
    return risky.with_columns(reason=pl.Series(reasons(risky), dtype=pl.String)).select(SPIKE_FIELDS)
