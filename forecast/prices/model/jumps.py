"""Jumps: single moves far larger than any that the market usually makes.

One is a price being set anew, or a wrong record. Neither goes on as a ramp does, so the models never see it.
"""

import numpy as np

from forecast.prices.history.series import Floats, Ints
from forecast.prices.model.output import SMALLEST_JUMP
from forecast.prices.model.panel import Panel
from forecast.prices.model.prediction import HIGH, LOW, MEDIAN, Prediction
from storage.domain.times import DAY_HOURS

# A price that has held for this long after a jump is taken to be real.
DOUBT_HOURS = 3 * DAY_HOURS
# Where large steps are to be expected, only a price that has changed this much is in doubt.
FOURFOLD = float(np.log(4))


def smallest_jump(panel: Panel) -> float:
    """The log change from which a move is a jump. In a market where large moves are common, they are not jumps."""
    sizes = np.abs(panel.moves[panel.moves != 0])
    if len(sizes) < 2:
        return SMALLEST_JUMP
    # The lower of two neighbours, so that a small store's only jump does not make itself usual.
    return max(SMALLEST_JUMP, 3 * float(np.quantile(sizes, 0.99, method="lower")))


def find(panel: Panel, smallest: float) -> tuple[Ints, Floats]:
    """Which pools have jumped, and for each of those the sum of its jumps up to each column."""
    rows = np.flatnonzero(np.maximum(panel.moves.max(axis=1), -panel.moves.min(axis=1)) > smallest)
    moves = panel.moves[rows]
    return rows, np.cumsum(np.where(np.abs(moves) > smallest, moves, 0), axis=1)


def recent(panel: Panel, smallest: float) -> Floats:
    """The log change that each pool's jumps of the last three days add up to, or 0."""
    moves = panel.moves[:, -DOUBT_HOURS:]
    # While nobody looked, an ordinary ramp can have taken the price far.
    ends_a_gap = ~panel.known[:, -1 - DOUBT_HOURS : -1]
    is_jump = np.abs(moves) > np.where(ends_a_gap, max(smallest, FOURFOLD), smallest)
    jump = moves.sum(axis=1, where=is_jump)
    # A wrong record that has since been put right leaves next to nothing.
    return np.where(np.abs(jump) > smallest, jump, 0)


def allow_for(prediction: Prediction, jump: Floats) -> Prediction:
    """Where a pool has just jumped by that log change, the median stays and the band reaches back to the old price."""
    rows = jump != 0
    changes = prediction.changes.copy()
    back = -jump[rows, None]
    changes[rows, :, MEDIAN] = 0
    changes[rows, :, LOW] = np.minimum(changes[rows, :, LOW], back)
    changes[rows, :, HIGH] = np.maximum(changes[rows, :, HIGH], back)
    return Prediction(changes, prediction.chances)
