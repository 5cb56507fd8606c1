"""The daily and weekly cycles that go into a pool's forecast."""

import numpy as np

from forecast.prices.history.seasons import LEAST_SWING, WEEKLY, fit_seasons, residuals, swing
from forecast.prices.history.series import Flags, Floats
from forecast.prices.history.windows import centred_mean
from forecast.prices.model.panel import Panel
from storage.domain.times import DAY_HOURS, WEEK_HOURS

# The quick test for a weekly cycle looks at one price in this many hours.
_ROUGH_STEP = 6


def _quantile(values: Floats, share: float) -> Floats:
    """Along the second axis, passing over NaN. numpy's own takes a Python loop per row for that."""
    position = (share * np.isfinite(values).sum(axis=1, keepdims=True)).astype(int)
    return np.take_along_axis(np.sort(values, axis=1), position, axis=1)


def clip_outliers(residual: Floats, period: int) -> Floats:
    """Keeps each value near the median for its hour. A rare peak is cut, and a dip that comes every time stays."""
    periods = residual[:, residual.shape[1] % period :].reshape(len(residual), -1, period)
    centre = _quantile(periods, 0.5)
    reach = 2 * _quantile(np.abs(periods - centre).reshape(len(residual), -1)[:, ::5], 0.75)[..., None]
    return np.clip(periods, centre - reach, centre + reach).reshape(len(residual), -1)


def _may_have_a_cycle(filled: Floats) -> Flags:
    """A quick and lenient form of the tests in `fit_seasons`, which spares nearly all pools the exact ones."""
    count = (filled.shape[1] - 1) // WEEK_HOURS
    span = filled[:, -count * WEEK_HOURS - 1 :]
    by_hour = span[:, 1:].reshape(len(span), -1, DAY_HOURS).mean(axis=1)
    by_hour -= (span[:, -1:] - span[:, :1]) * np.arange(DAY_HOURS) / (count * WEEK_HOURS)
    # A cycle that began three weeks ago shows in the mean of all weeks at under a quarter of its size.
    daily = swing(by_hour) >= LEAST_SWING / 4

    by_day = centred_mean(span[:, 1::_ROUGH_STEP], DAY_HOURS // _ROUGH_STEP)
    weeks = (by_day - centred_mean(by_day, WEEK_HOURS // _ROUGH_STEP)).reshape(len(span), count, -1)
    real, predicted = weeks[:, 1:], weeks.cumsum(axis=1)[:, :-1]
    energy = np.einsum("pwh,pwh->pw", real, real) * np.einsum("pwh,pwh->pw", predicted, predicted)
    tested = np.maximum((energy > 1e-20).sum(axis=1), 1)
    correlation = np.einsum("pwh,pwh->pw", real, predicted) / np.sqrt(energy + 1e-20)
    mean = correlation.sum(axis=1) / tested
    spread = np.sqrt(np.maximum((correlation**2).sum(axis=1) / tested - mean**2, 0) / tested)
    return np.asarray(daily | (mean > WEEKLY.least_t / 3 * spread))


def forecast_profiles(panel: Panel) -> Floats:
    """Each pool's reliable cycles added up, by hour of the week. Forecasts are medians, so rare peaks are clipped."""
    profiles = np.zeros((len(panel.logs), WEEK_HOURS))
    rows = _may_have_a_cycle(panel.filled)
    if rows.any():
        logs = panel.logs[rows]
        within_day, within_week = residuals(logs)
        moves = np.diff(logs, prepend=np.nan)
        within_day, within_week = clip_outliers(within_day, DAY_HOURS), clip_outliers(within_week, WEEK_HOURS)
        seasons = fit_seasons(within_day, within_week, moves, panel.last_hour[rows])
        profiles[rows] = sum(season.profile * season.strength[:, None] for season in seasons)
    return profiles
