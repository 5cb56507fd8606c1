"""For pools with too little history: the last price, and what is known of ramps in general."""

import numpy as np

from forecast.prices.history.series import Floats
from forecast.prices.model.examples import Examples
from forecast.prices.model.output import AHEAD, QUANTILES, RISES, SPIKE
from forecast.prices.model.prediction import Prediction, logistic, rise_rates
from storage.domain.times import DAY_HOURS

_FEWEST_EXAMPLES = 4
_FEWEST_FOR_A_RATE = 10
# Changes grow with time a little slower than a ramp, and faster than a random walk.
_GROWTH = 0.75
# A day's rise that goes on to be a spike about half of the time.
_EVEN_RISE = 0.06


def usual_outcome(examples: Examples) -> Prediction:
    """What happened to the store's pools in general, as one row for any pool. NaN where even this is unknown."""
    changes = np.full((len(AHEAD), len(QUANTILES)), np.nan)
    for n, seen in enumerate(examples.changes.T):
        seen = seen[np.isfinite(seen)]
        if len(seen) >= _FEWEST_EXAMPLES:
            changes[n] = np.quantile(seen, QUANTILES)
    # Under a day of prices says nothing about a range.
    if not np.isfinite(changes[AHEAD == DAY_HOURS]).all():
        changes[:] = np.nan
    # The median is the last price.
    changes[:, 1] = np.where(np.isfinite(changes[:, 0]), 0, np.nan)
    peaks = examples.peak[np.isfinite(examples.peak)]
    rates = rise_rates(peaks)
    if len(peaks) < _FEWEST_FOR_A_RATE:
        rates[:] = np.nan
    return Prediction(changes[None], rates[None])


def extend(changes: Floats) -> Floats:
    """Fills the knots that lie beyond what history reaches: the median stays, and the band widens."""
    changes = changes.copy()
    for n in range(1, len(AHEAD)):
        before = changes[:, n - 1]
        grown = before[:, 1:2] + (before - before[:, 1:2]) * (AHEAD[n] / AHEAD[n - 1]) ** _GROWTH
        changes[:, n] = np.where(np.isnan(changes[:, n]), grown, changes[:, n])
    changes[..., 1] = np.nan_to_num(changes[..., 1])
    return changes


def allow_for_ramps(prediction: Prediction, last_day: Floats) -> Prediction:
    """Widens bands and raises spike chances for pools that moved in the last day.

    Such a move may stop or go on, even if no price in this store ever did either.
    """
    low, median, high = prediction.changes.transpose(2, 0, 1)
    going_on = np.nan_to_num(last_day)[:, None] * (AHEAD / DAY_HOURS) ** _GROWTH
    # The band should reach as far as the move stopping, going on, or turning back a little.
    ends = np.stack([median, going_on, -going_on / 4])
    low, high = np.minimum(low, ends.min(axis=0)), np.maximum(high, ends.max(axis=0))

    rise = np.maximum(np.nan_to_num(last_day), 0)[:, None]
    chance = np.minimum(logistic(4 * np.sqrt(rise / _EVEN_RISE) - 4), 0.7) * np.minimum(RISES[SPIKE] / RISES, 1)
    chances = np.fmax(prediction.chances, np.where(rise > 0.005, chance, np.nan))
    return Prediction(np.stack([low, median, high], axis=-1), chances)
