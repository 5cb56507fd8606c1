"""The band beyond the 14 days that are forecast.

A store holds too few months to learn this from, so it is a rule. Ramps last, and so the band widens in step with
time, and not with its square root as a random walk's does.
"""

import numpy as np

from forecast.prices.history.series import Floats
from forecast.prices.model.output import AHEAD, BEYOND, QUANTILES
from forecast.prices.model.prediction import HIGH, LOW, MEDIAN

# In each further 14 days, each side of the band grows by this log change, which even a pool at rest can make,
_ANY_POOL = 0.03
# by this share of what the first 14 days gave it,
_OF_THE_BAND = 0.3
# and by this share of the range that the pool's price has had.
_OF_THE_SPAN = 0.06
# The growth levels off toward this, since spot prices keep between about a tenth of on-demand and all of it.
_MOST = 1.0


def extend(changes: Floats, span: Floats) -> Floats:
    """Adds BEYOND to quantiles at AHEAD. `span` is the log distance from each pool's lowest price to its highest."""
    last = changes[:, -1]
    rate = _ANY_POOL + _OF_THE_BAND * (last[:, HIGH] - last[:, LOW]) / 2 + _OF_THE_SPAN * np.nan_to_num(span)
    growth = rate[:, None] * (BEYOND / AHEAD[-1] - 1)
    growth /= np.hypot(1, growth / _MOST)
    beyond = last[:, None] + growth[..., None] * np.sign(QUANTILES - 0.5)
    beyond[..., MEDIAN] = last[:, None, MEDIAN]
    return np.concatenate([changes, beyond], axis=1)
