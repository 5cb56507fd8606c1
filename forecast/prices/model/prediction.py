"""What every price model gives, so that they can be mixed and compared, and the arithmetic that they share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forecast.prices.history.series import Floats
from forecast.prices.model.examples import Examples
from forecast.prices.model.output import QUANTILES, RISES, SPIKE
from storage.domain.times import DAY_HOURS

LOW, MEDIAN, HIGH = range(len(QUANTILES))
# Fewer outcomes than this teach a model nothing about a horizon.
FEWEST_EXAMPLES = 20
_HALF_LIFE_HOURS = 30 * DAY_HOURS


class Prediction(NamedTuple):
    """Quantiles of the log change in price, and the chances of rises."""

    changes: Floats  # pool, AHEAD, QUANTILES; in order, and NaN where unknown
    chances: Floats  # pool, RISES; a larger rise is never the likelier


def logistic(log_odds: NDArray[np.floating]) -> Floats:
    """The chance that has those log odds. It spares a forecast the import of SciPy."""
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -30, 30))))


def log_odds(chances: Floats) -> Floats:
    """Undoes `logistic`."""
    return np.asarray(np.log(chances / (1 - chances)))


def recency(examples: Examples) -> Floats:
    """How much each example counts. The market's habits drift, so older ones count less."""
    return np.asarray(0.5 ** (examples.hours_ago / _HALF_LIFE_HOURS))


def rise_rates(peaks: Floats) -> Floats:
    """How often each of RISES came. One made-up example, in which larger rises are rarer, keeps each above 0."""
    made_up = np.minimum(0.5 * (RISES[SPIKE] / RISES) ** 2, 0.9)
    return np.asarray(((peaks[:, None] >= RISES).sum(axis=0) + made_up) / (np.isfinite(peaks).sum() + 1))
