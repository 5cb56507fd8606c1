"""Clouds that set prices anew now and then: when the next repricing comes, and which way each pool's price will step.

Both are counted from the last year's repricings, and many futures are played from them. That takes a moment, so
nothing is trained or kept.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.prices.history.series import Floats, Ints, Series
from forecast.prices.model.output import AHEAD, KNOTS, QUANTILES, RISES, SPIKE_HOURS
from forecast.prices.model.prediction import FEWEST_EXAMPLES, MEDIAN, Prediction
from storage.domain.times import DAY, DAY_HOURS, HOUR

HISTORY_NEEDED = 366 * DAY
# With fewer price changes than this, the prices say nothing of how far they can move.
_FEWEST_CHANGES = 3
# A day on which fewer of the pools change is a correction, and a repricing can take some days to reach them all.
_LEAST_SHARE = 0.02
_LONGEST_REPRICING = 3 * DAY
# Clouds change their habits, so a repricing counts half as much as the one this many later.
_HALF_LIFE = 2
# A gap between repricings is within about this log ratio of an earlier one.
_GAP_SPREAD = 0.25
# Or else it is about a month, give or take a lot. That weighs as much as the latest gap.
_USUAL_GAP_HOURS, _USUAL_GAP_SPREAD = 30 * DAY_HOURS, 1.2
_GAP_HOURS = np.geomspace(_LONGEST_REPRICING / HOUR, 4 * HISTORY_NEEDED / HOUR, 400)
# A pool's lean is where its last step lies among these, from a large fall to a large rise. 0 is for no step yet.
_LEAN_EDGES = np.array([-0.08, -0.02, 0, 0.02, 0.08])
_LEANS = len(_LEAN_EDGES) + 2
# The size of a repricing's steps differs from that of earlier ones by about this log ratio.
_SIZE_SPREAD = 0.5
# Spikes come in a few wild repricings, so the rate that was seen is tempered by this many without one.
_CALM_REPRICINGS = 3
_FUTURES = 4000


class Repricings(NamedTuple):
    """One cloud's past repricings."""

    times: Ints
    steps: Floats  # each pool's log change at each; NaN where it had no price
    hours_between_looks: float  # how seldom an archive recorded the prices; 0 where each change is seen at once


def find(steps: pl.DataFrame, pools: pl.DataFrame) -> Repricings:
    """The repricings in those pools' steps."""
    is_change = pl.col("usd_per_hour").diff().over("pool_id") != 0
    days = steps.filter(is_change).group_by(pl.col("time").floordiv(DAY).alias("day")).agg(pl.min("time"), pl.len())
    times: list[int] = []
    for time in days.filter(pl.col("len") >= _LEAST_SHARE * pools.height)["time"].sort():
        if not times or time - times[-1] > _LONGEST_REPRICING:
            times.append(time)
    before = Series(steps).prices(pools, np.array(times, np.int64) - 1)
    logs = np.log(np.column_stack([before, pools["usd_per_hour"].to_numpy()]))
    # A poll stores a price again only after a time in which nobody looked, which says nothing of how often we look.
    is_repeat = ~is_change & (pl.col("until").shift() == pl.col("time"))
    between_repeats = steps.select(pl.col("time").diff().filter(is_repeat).median()).item()
    return Repricings(np.array(times, np.int64), np.diff(logs), (between_repeats or 0) / HOUR)


def predict(past: Repricings, now: int) -> Prediction:
    """Quantiles at every knot after the first, and the chances of rises. NaN if too little has changed."""
    pool_count = len(past.steps)
    if np.count_nonzero(np.nan_to_num(past.steps)) < _FEWEST_CHANGES:
        changes = np.full((pool_count, len(KNOTS) - 1, len(QUANTILES)), np.nan)
        changes[..., MEDIAN] = 0
        return Prediction(changes, np.full((pool_count, len(RISES)), np.nan))
    random = np.random.default_rng(0)
    # An archive sees a repricing half a look late, on average.
    coming = _coming_repricings(past.times - round(past.hours_between_looks * HOUR / 2), now, random)
    totals = _play_steps(past.steps, coming.shape[1], random)

    def changes_by(hours: float) -> Floats:
        return totals[:, np.arange(_FUTURES), (coming <= hours).sum(axis=1)]

    changes = np.stack([np.quantile(changes_by(hours), QUANTILES, axis=1).T for hours in KNOTS[1:]], axis=1)
    changes[:, len(AHEAD) :, MEDIAN] = changes[:, len(AHEAD) - 1, MEDIAN, None]
    # The answer is read at any time until the next look, so its three days are a part of that longer stretch.
    stretch = SPIKE_HOURS + past.hours_between_looks
    chances = (changes_by(stretch)[..., None] >= RISES).mean(axis=1) * SPIKE_HOURS / stretch
    chances *= len(past.times) / (len(past.times) + _CALM_REPRICINGS)
    leans = _leans(past.steps)[:, -1]
    return Prediction(changes[leans], chances[leans])


def _lean_after(leans: Ints, steps: Floats) -> Ints:
    """A step sets a pool's lean. Without one it keeps the lean that it had."""
    return np.where(np.nan_to_num(steps) != 0, 1 + np.searchsorted(_LEAN_EDGES, steps), leans)


def _leans(steps: Floats) -> Ints:
    """Each pool's lean before each repricing, and after the last."""
    leans: list[Ints] = [np.zeros(len(steps), np.int64)]
    for step in steps.T:
        leans.append(_lean_after(leans[-1], step))
    return np.column_stack(leans)


def _by_recency(count: int) -> Floats:
    return np.asarray(0.5 ** (np.arange(count)[::-1] / _HALF_LIFE))


def _coming_repricings(times: Ints, now: int, random: np.random.Generator) -> Floats:
    """The hours from now to each repricing, a row per future, far enough to pass the last knot in most."""
    from scipy.special import ndtr  # slow to load, and AWS's forecasts do without it

    gaps = np.append(np.diff(times) / HOUR, _USUAL_GAP_HOURS)
    spreads = np.append(np.full(len(times) - 1, _GAP_SPREAD), _USUAL_GAP_SPREAD)
    share_within = ndtr(np.log(_GAP_HOURS[:, None] / gaps) / spreads) @ np.append(_by_recency(len(times) - 1), 1)
    share_within /= share_within[-1]

    # The gap that is under way is one of those that are longer than it is already.
    waited = (now - times[-1]) / HOUR
    shares = random.random((_FUTURES, 2 + int(1.5 * KNOTS[-1] / np.interp(0.5, share_within, _GAP_HOURS))))
    shares[:, 0] += (1 - shares[:, 0]) * np.interp(waited, _GAP_HOURS, share_within)
    return np.asarray(np.cumsum(np.interp(shares, share_within, _GAP_HOURS), axis=1) - waited)


def _play_steps(steps: Floats, count: int, random: np.random.Generator) -> Floats:
    """The log change after 0 to `count` repricings, for each lean and future. Steps are drawn from like leans'."""
    leans_before = _leans(steps)[:, :-1]
    weights = np.isfinite(steps) * _by_recency(steps.shape[1])
    following = np.empty((_LEANS, _FUTURES))
    for lean in range(_LEANS):
        alike = weights * (leans_before == lean)
        # A lean that was seldom seen borrows from all steps.
        chance = (alike + FEWEST_EXAMPLES * weights / weights.sum()).ravel()
        following[lean] = random.choice(steps.ravel(), _FUTURES, p=chance / chance.sum())

    totals = np.zeros((_LEANS, _FUTURES, count + 1))
    leans = np.repeat(np.arange(_LEANS)[:, None], _FUTURES, axis=1)
    for n in range(count):
        step = following[leans, random.permutation(_FUTURES)]
        totals[..., n + 1] = totals[..., n] + step * random.lognormal(0, _SIZE_SPREAD, _FUTURES)
        leans = _lean_after(leans, step)
    return totals
