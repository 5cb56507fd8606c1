"""Means and extremes over a moving window of an array's columns.

SciPy has these, but importing it would take a quarter of the time of a first answer.
"""

import numpy as np

from forecast.prices.history.series import Floats


def centred_mean(values: Floats, width: int) -> Floats:
    """The mean of `width` columns around each, of which `width // 2` lie before it. Beyond an end, its value holds."""
    before = width // 2
    running = np.pad(values, ((0, 0), (before + 1, width - before - 1)), mode="edge").cumsum(axis=1)
    return np.asarray((running[:, width:] - running[:, :-width]) / width)


def trailing_extreme(pick: np.ufunc, values: Floats, back: int) -> Floats:
    """`np.maximum` or `np.minimum` of each column and the `back` columns before it."""
    # Each pass joins two windows, and so doubles the reach.
    result, spare, reach = values.copy(), np.empty_like(values), 0
    while reach < back:
        shift = min(reach + 1, back - reach)
        spare[:, :shift] = result[:, :shift]
        pick(result[:, shift:], result[:, :-shift], out=spare[:, shift:])
        result, spare, reach = spare, result, reach + shift
    return result
