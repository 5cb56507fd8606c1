"""Pools' hourly log prices side by side, and what can be looked up in them without seeing later columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forecast.series import Flags, Floats, Ints
from storage.times import HOUR


@dataclass(frozen=True)
class Panel:
    pools: pl.DataFrame
    logs: Floats  # a row per pool, whose last column is its `forecast_from`; NaN where unknown

    @cached_property
    def known(self) -> Flags:
        return np.asarray(np.isfinite(self.logs))

    @cached_property
    def filled(self) -> Floats:
        """Gaps hold the price before them, and the time before a pool's first price holds that one."""
        if self.known.all():
            return self.logs
        source = np.maximum(latest(self.known), self.known.argmax(axis=1)[:, None])
        return np.take_along_axis(self.logs, source, axis=1)

    @cached_property
    def moves(self) -> Floats:
        return np.diff(self.filled, axis=1, prepend=self.filled[:, :1])

    @cached_property
    def last_move(self) -> Ints:
        return latest(self.moves != 0)

    @cached_property
    def last_hour(self) -> Ints:
        """Each row's last column, in hours since 1970."""
        return np.asarray(self.pools["forecast_from"].to_numpy() // HOUR)

    def hours(self, at: Ints) -> Ints:
        """Those columns, in hours since 1970."""
        return np.asarray(self.last_hour[:, None] - (self.logs.shape[1] - 1 - at))

    def groups(self, *columns: str) -> Ints:
        """A number from 0 for each pool, shared by those that agree in the columns."""
        return self.pools.select(pl.struct(columns).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def latest(flags: Flags) -> Ints:
    """For each cell, the last column up to it that is flagged, or 0."""
    return np.maximum.accumulate(np.where(flags, np.arange(flags.shape[1]), 0), axis=1)


def over_group(reduce: np.ufunc, values: Floats, groups: Ints) -> Floats:
    """Each row, replaced by the reduction of its group's rows."""
    order = np.argsort(groups, kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return np.asarray(reduce.reduceat(values[order], firsts, axis=0)[groups])
