"""Pools' hourly log prices side by side, and what can be looked up in them without seeing later columns."""

from typing import cast

import numpy as np
import polars as pl

from forecast.prices.history.groups import Groups
from forecast.prices.history.series import Flags, Floats, Ints
from storage.domain.times import HOUR


class Panel:
    """Hourly log prices, with a row per pool. Models name a moment by its column, and call a list of those `at`."""

    def __init__(self, pools: pl.DataFrame, logs: Floats) -> None:
        self.pools = pools
        # A row per pool, whose last column is its `forecast_from`; NaN where unknown.
        self.logs = logs
        self.known: Flags = np.isfinite(logs)
        # Gaps hold the price before them, and the time before a pool's first price holds that one.
        self.filled = logs
        if (has_gaps := ~self.known.all(axis=1)).any():
            known = self.known[has_gaps]
            self.filled = logs.copy()
            source = np.maximum(_last_flagged(known), known.argmax(axis=1).astype(np.int16)[:, None])
            self.filled[has_gaps] = np.take_along_axis(logs[has_gaps], source, axis=1)
        # Each hour's change, and the column of the last change up to each hour.
        self.moves = np.empty(logs.shape)
        self.moves[:, 0] = 0
        np.subtract(self.filled[:, 1:], self.filled[:, :-1], out=self.moves[:, 1:])
        self.last_move = _last_flagged(self.moves != 0)
        # Each row's last column, in hours since 1970.
        self.last_hour: Ints = pools["forecast_from"].to_numpy() // HOUR
        self._groups: dict[tuple[str, ...], Groups] = {}

    def hours(self, at: Ints) -> Ints:
        """The time of those columns for each pool, in hours since 1970."""
        return np.asarray(self.last_hour[:, None] - (self.logs.shape[1] - 1 - at))

    def groups(self, *columns: str) -> Groups:
        """Groups of the pools that agree in the named columns of `pools`."""
        if columns not in self._groups:
            self._groups[columns] = Groups(list(zip(*(self.pools[name].to_list() for name in columns), strict=True)))
        return self._groups[columns]


def _last_flagged(flags: Flags) -> Ints:
    """For each cell, the last column up to it that is flagged, or 0."""
    columns = np.maximum.accumulate(flags * np.arange(flags.shape[1], dtype=np.int16), axis=1)
    return cast(Ints, columns)  # narrow for speed
