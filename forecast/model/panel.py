"""Pools' hourly log prices side by side, and what can be looked up in them without seeing later columns."""

from typing import cast

import numpy as np
import polars as pl

from forecast.series import Flags, Floats, Ints
from storage.times import HOUR


class Panel:
    def __init__(self, pools: pl.DataFrame, logs: Floats) -> None:
        self.pools = pools
        # A row per pool, whose last column is its `forecast_from`; NaN where unknown.
        self.logs = logs
        self.known: Flags = np.isfinite(logs)
        # Gaps hold the price before them, and the time before a pool's first price holds that one.
        self.filled = logs
        if (gappy := ~self.known.all(axis=1)).any():
            known = self.known[gappy]
            self.filled = logs.copy()
            source = np.maximum(latest(known), known.argmax(axis=1).astype(np.int16)[:, None])
            self.filled[gappy] = np.take_along_axis(logs[gappy], source, axis=1)
        self.moves = np.empty(logs.shape)
        self.moves[:, 0] = 0
        np.subtract(self.filled[:, 1:], self.filled[:, :-1], out=self.moves[:, 1:])
        self.last_move = latest(self.moves != 0)
        # Each row's last column, in hours since 1970.
        self.last_hour: Ints = pools["forecast_from"].to_numpy() // HOUR

    def hours(self, at: Ints) -> Ints:
        """Those columns, in hours since 1970."""
        return np.asarray(self.last_hour[:, None] - (self.logs.shape[1] - 1 - at))

    def groups(self, *columns: str) -> Ints:
        """A number from 0 for each pool, shared by those that agree in the columns."""
        return self.pools.select(pl.struct(columns).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def latest(flags: Flags) -> Ints:
    """For each cell, the last column up to it that is flagged, or 0."""
    columns = np.maximum.accumulate(flags * np.arange(flags.shape[1], dtype=np.int16), axis=1)
    return cast(Ints, columns)  # narrow for speed


def over_group(reduce: np.ufunc, values: Floats, groups: Ints) -> Floats:
    """Each row, replaced by the reduction of its group's rows."""
    order = np.argsort(groups, kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return np.asarray(reduce.reduceat(values[order], firsts, axis=0)[groups])
