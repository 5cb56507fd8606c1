"""Daily and weekly cycles, which count only where they hold on weeks that they were not fitted to.

A series less its moving average is regressed on Fourier terms, week by week. A cycle's profile is the mean of
the weeks' coefficients, each harmonic shrunk by how much the weeks disagree about it.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from forecast.prices.history.series import Flags, Floats, Ints
from forecast.prices.history.windows import centred_mean
from storage.domain.times import DAY_HOURS, WEEK_HOURS

# A smaller swing is not worth planning around, however regular it is.
LEAST_SWING = 0.01
FEWEST_WEEKS = 3


class Cycle(NamedTuple):
    """A period to look for, and how much proof it needs."""

    hours: int
    harmonics: int
    recent: int  # how many of the last periods show whether it is still there
    least_t: float  # of the improvement, over unseen periods; weeks are few, so they need more


DAILY = Cycle(DAY_HOURS, harmonics=12, recent=14, least_t=3.0)
WEEKLY = Cycle(WEEK_HOURS, harmonics=6, recent=3, least_t=4.0)


@dataclass(frozen=True)
class Season:
    """One cycle as it was found, with a row per series."""

    profile: Floats  # log price against the mean, for each hour since 1970 modulo WEEK_HOURS
    weeks: Ints  # how many it was fitted to
    reliable: Flags
    strength: Floats  # the share of the profile to expect, going by unseen weeks; 0 unless reliable


def swing(profile: Floats) -> Floats:
    """How much dearer the dearest hour is than the cheapest."""
    return np.asarray(np.expm1(np.ptp(profile, axis=-1)))


def _moving_average(values: Floats, hours: int) -> Floats:
    """Centred, so that a ramp leaves nothing behind. NaN where the window is not full."""
    known = np.isfinite(values)

    def mean(series: Floats) -> Floats:
        early = centred_mean(series, hours)
        # The window an hour later, of which the last is never full.
        return np.asarray((early + np.roll(early, -1, axis=1)) / 2)

    if known.all():
        averages = mean(values)
    else:
        averages = np.where(mean(known.astype(float)) > 0.999, mean(np.where(known, values, 0)), np.nan)
    averages[:, : hours // 2] = averages[:, -hours // 2 :] = np.nan
    return averages


def residuals(logs: Floats) -> tuple[Floats, Floats]:
    """Splits log prices into what moves within a day, and what moves within a week but not a day."""
    daily_level = _moving_average(logs, DAY_HOURS)
    return logs - daily_level, daily_level - _moving_average(logs, WEEK_HOURS)


@cache
def _terms(cycle: Cycle) -> Floats:
    """The cycle's sines and cosines over one week."""
    angles = 2 * np.pi / cycle.hours * np.outer(np.arange(WEEK_HOURS), np.arange(1, cycle.harmonics + 1))
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(WEEK_HOURS, -1)


def _project(weeks: Floats, cycle: Cycle) -> Floats:
    """Each week's Fourier coefficients. Over whole weeks the terms are orthogonal, so trials need no regression."""
    terms = _terms(cycle)
    scaled = terms / np.maximum(np.square(terms).sum(axis=0), 1)
    return np.asarray((weeks @ scaled).reshape(*weeks.shape[:2], cycle.harmonics, 2))


def _regress(weeks: Floats, cycle: Cycle) -> Floats:
    """Each week's Fourier coefficients by statsmodels, which is loaded only for a cycle that has held."""
    from statsmodels.regression.linear_model import OLS

    fitted = OLS(weeks.reshape(-1, WEEK_HOURS).T, _terms(cycle)).fit().params
    return np.asarray(fitted.T.reshape(*weeks.shape[:2], cycle.harmonics, 2))


def _profile(coefficients: Floats, present: Flags, cycle: Cycle) -> Floats:
    """The weekly profile that the `present` weeks agree on."""
    count = np.maximum(present.sum(axis=1), 1)[:, None, None]
    mean = coefficients.sum(axis=1) / count
    scatter = ((coefficients - mean[:, None]) ** 2 * present[..., None, None]).sum(axis=(1, 3))[..., None]
    error = scatter / (count * np.maximum(count - 1, 1))
    # Each harmonic keeps the share of its size that the weeks' disagreement doesn't explain.
    kept = np.clip(1 - error / ((mean**2).sum(axis=-1, keepdims=True) + 1e-18), 0, 1)
    return np.asarray((mean * kept).reshape(len(mean), -1) @ _terms(cycle).T)


def _fit_season(residual: Floats, moves: Floats, last_hour: Ints, cycle: Cycle) -> Season:
    count = residual.shape[1] // WEEK_HOURS
    weeks = residual[:, -count * WEEK_HOURS :].reshape(len(residual), count, WEEK_HOURS)
    known = np.isfinite(weeks)
    share = known.mean(axis=2)
    present = np.asarray(share >= 0.8)
    # Missing hours count as 0, so the others are scaled up to match.
    weeks = np.where(known & present[..., None], weeks / np.maximum(share, 0.5)[..., None], 0)

    # The plain mean of each hour costs little, and shows that most series need no trial.
    means = weeks.reshape(len(weeks), -1, cycle.hours).sum(axis=1) * cycle.hours / WEEK_HOURS
    profile = np.tile(means / np.maximum(present.sum(axis=1), 1)[:, None], WEEK_HOURS // cycle.hours)
    strength, recent_strength = np.zeros((2, len(weeks)))
    rows = (swing(profile) >= LEAST_SWING) & (present.sum(axis=1) >= FEWEST_WEEKS)
    if rows.any():
        periods = moves[rows, -count * WEEK_HOURS :].reshape(rows.sum(), -1, cycle.hours)
        # A staircase less its moving average is a sawtooth, but only a price that goes both ways has a cycle.
        both_ways = np.asarray((periods > 0).any(axis=2) & (periods < 0).any(axis=2))
        profile[rows], strength[rows], recent_strength[rows] = _try_on_unseen_weeks(
            weeks[rows], present[rows], both_ways, cycle
        )
    reliable = swing(profile * strength[:, None]) >= LEAST_SWING
    # A cycle that has faded lately is forecast at no more than twice its recent size.
    strength = np.minimum(strength, 2 * recent_strength)
    strength[swing(profile * strength[:, None]) < LEAST_SWING] = 0
    by_clock = np.take_along_axis(profile, (np.arange(WEEK_HOURS) - last_hour[:, None] - 1) % WEEK_HOURS, axis=1)
    return Season(by_clock, present.sum(axis=1), reliable, strength)


def _try_on_unseen_weeks(
    weeks: Floats, present: Flags, both_ways: Flags, cycle: Cycle
) -> tuple[Floats, Floats, Floats]:
    """Predicts each week from those before it.

    Gives the profile, the share of it that came true (0 unless the cycle holds), and the share that did lately.
    """
    coefficients = _project(weeks, cycle)
    predicted = np.zeros_like(weeks)
    for week in range(1, weeks.shape[1]):
        predicted[:, week] = _profile(coefficients[:, :week], present[:, :week], cycle) * present[:, week, None]
    real, predicted = (values.reshape(len(weeks), -1, cycle.hours) for values in (weeks, predicted))
    agreement, energy = (real * predicted).sum(axis=2) * both_ways, (predicted**2).sum(axis=2)
    strength, recent_strength = (
        np.clip(agreement[:, -last:].sum(axis=1) / (energy[:, -last:].sum(axis=1) + 1e-18), 0, 1)
        for last in (energy.shape[1], cycle.recent)
    )
    # Correlations, so that one wild day can neither make a cycle nor hide one.
    tested = energy > 0
    correlation = agreement / np.sqrt(energy * (real**2).sum(axis=2) + 1e-30)
    count = np.maximum(tested.sum(axis=1), 1)
    mean = correlation.sum(axis=1) / count
    variance = ((correlation - mean[:, None]) ** 2 * tested).sum(axis=1) / np.maximum(count - 1, 1)
    holds = (count >= FEWEST_WEEKS) & (mean > cycle.least_t * np.sqrt(variance / count))
    holds &= correlation[:, -cycle.recent :].sum(axis=1) > 0
    if holds.any():
        coefficients[holds] = _regress(weeks[holds], cycle)
    return _profile(coefficients, present, cycle), strength * holds, recent_strength


def fit_seasons(within_day: Floats, within_week: Floats, moves: Floats, last_hour: Ints) -> tuple[Season, Season]:
    """The daily and the weekly season, from `residuals` and the hourly changes."""
    return _fit_season(within_day, moves, last_hour, DAILY), _fit_season(within_week, moves, last_hour, WEEKLY)
