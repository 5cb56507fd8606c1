"""Sums and extremes over groups of an array's rows."""

from collections.abc import Hashable, Sequence

import numpy as np

from forecast.prices.history.series import Floats


class Groups:
    """Rows whose keys are equal form a group."""

    def __init__(self, keys: Sequence[Hashable]) -> None:
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self._numbers = np.array([numbers[key] for key in keys])
        self._order = np.argsort(self._numbers, kind="stable")
        self._firsts = np.flatnonzero(np.diff(self._numbers[self._order], prepend=-1))

    def totals(self, values: Floats) -> Floats:
        """Each group's sum, in the order of their first rows. On long rows this is many times quicker than `over`."""
        from scipy.sparse import csr_array  # slow to load, and forecasts do without it

        rows = np.arange(len(values))
        return np.asarray(csr_array((np.ones(len(rows)), (self._numbers, rows))) @ values)

    def means(self, values: Floats) -> Floats:
        """Each group's mean of the known values, in the same order. NaN where none is known."""
        known = np.isfinite(values)
        counts = self.totals(known.astype(float))
        return np.where(counts > 0, self.totals(np.where(known, values, 0)) / np.maximum(counts, 1), np.nan)

    def over(self, reduce: np.ufunc, values: Floats) -> Floats:
        """Each row, replaced by the reduction of its group's rows."""
        return np.asarray(reduce.reduceat(values[self._order], self._firsts, axis=0)[self._numbers])
