"""For pools and stores with too little history: the last price, within the range of past changes."""

import numpy as np

from forecast.model.examples import AHEAD, Examples
from forecast.model.momentum import QUANTILES, RISES, Prediction
from forecast.series import Floats

_FEWEST_EXAMPLES = 4
_FEWEST_FOR_A_RATE = 10
# Changes grow with time a little slower than a ramp, and faster than a random walk.
_GROWTH = 0.75


def usual_outcome(examples: Examples) -> Prediction:
    """One row, for any pool. NaN where even this is unknown."""
    changes = np.full((len(AHEAD), len(QUANTILES)), np.nan)
    for n, seen in enumerate(examples.changes.T):
        seen = seen[np.isfinite(seen)]
        if len(seen) >= _FEWEST_EXAMPLES:
            changes[n] = np.quantile(seen, QUANTILES)
    # Under a day of prices says nothing about a range.
    changes[:] = changes if np.isfinite(changes[AHEAD == 24]).all() else np.nan
    changes[:, 1] = np.where(np.isfinite(changes[:, 0]), 0, np.nan)
    peaks = examples.peak[np.isfinite(examples.peak)]
    rates = ((peaks[:, None] >= RISES).sum(axis=0) + 0.5) / (len(peaks) + 1)
    return Prediction(changes[None], (rates if len(peaks) >= _FEWEST_FOR_A_RATE else rates * np.nan)[None])


def extend(changes: Floats) -> Floats:
    """Fills the knots that lie beyond what history reaches: the median stays, and the band widens."""
    changes = changes.copy()
    for n in range(1, len(AHEAD)):
        before = changes[:, n - 1]
        grown = before[:, 1:2] + (before - before[:, 1:2]) * (AHEAD[n] / AHEAD[n - 1]) ** _GROWTH
        changes[:, n] = np.where(np.isnan(changes[:, n]), grown, changes[:, n])
    changes[..., 1] = np.nan_to_num(changes[..., 1])
    return changes
