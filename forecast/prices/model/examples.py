"""Moments from the past, each with what the model would have seen and what came next."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forecast.prices.history.series import Flags, Floats, Ints
from forecast.prices.history.windows import trailing_extreme
from forecast.prices.model.bounds import Bounds
from forecast.prices.model.inputs import build_inputs
from forecast.prices.model.network import Matrix
from forecast.prices.model.output import AHEAD, SPIKE_HOURS
from forecast.prices.model.panel import Panel


@dataclass(frozen=True)
class Examples:
    """A row per pool and time. Changes are in log price, and NaN where they are not known yet."""

    inputs: Matrix  # this and the next four are as in `Inputs`
    terms: Matrix
    pace: Floats
    moving: Flags
    usable: Flags
    hours_ago: Ints
    room_down: Floats  # to the floor
    room_up: Floats  # to the cap
    changes: Floats  # a column for each of AHEAD, without seasons
    peak: Floats  # the largest rise within SPIKE_HOURS, with seasons

    def __len__(self) -> int:
        return len(self.pace)

    def __getitem__(self, rows: Flags) -> "Examples":
        if rows.all():
            return self
        return Examples(*(getattr(self, field.name).compress(rows, axis=0) for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        """The rows of them all."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def plenty(self) -> float:
        """From 0 for a thousand examples of moving pools or fewer, to 1 for a hundred thousand."""
        return float(np.clip(np.log10(max(self.moving.sum(), 1) / 1000) / 2, 0, 1))

    def typical_changes(self) -> Floats:
        """For each of AHEAD, how far moving pools went, in units of pace."""
        changes = self.changes[self.moving]
        paces = self.pace[self.moving] @ np.isfinite(changes)
        return np.asarray(np.maximum(np.nansum(np.abs(changes), axis=0) / np.maximum(paces, 1e-9), 1e-3))

    def as_known(self, hours_ago: int) -> "Examples":
        """The examples as they were known that long ago: later ones are dropped, and later outcomes unknown."""
        then = self[self.hours_ago > hours_ago]
        age = then.hours_ago - hours_ago
        changes = np.where(age[:, None] >= AHEAD, then.changes, np.nan)
        return replace(then, hours_ago=age, changes=changes, peak=np.where(age >= SPIKE_HOURS, then.peak, np.nan))


def build_examples(panel: Panel, adjusted: Panel, at: Ints, bounds: Bounds) -> Examples:
    """An example for each pool and each of the columns `at`. `adjusted` is `panel` without cycles or jumps."""
    prices = panel.filled[:, at]
    last = panel.logs.shape[1] - 1
    seen = build_inputs(adjusted, at, bounds, prices)
    later = at[:, None] + AHEAD
    changes = np.where(later <= last, adjusted.logs[:, np.minimum(later, last)] - adjusted.logs[:, at, None], np.nan)
    first = int(at[0])
    peak_by = np.minimum(at + SPIKE_HOURS, last)
    highest = trailing_extreme(np.maximum, panel.filled[:, first:], SPIKE_HOURS)[:, peak_by - first]
    peak_is_known = (at + SPIKE_HOURS <= last) & panel.known[:, peak_by]
    # A stale pool's rows end earlier than the others'.
    hours_ago = panel.last_hour.max() - panel.hours(at)
    peak = np.where(peak_is_known, highest - panel.logs[:, at], np.nan)
    columns: list[NDArray[Any]] = [*seen, hours_ago, prices - bounds.floor, bounds.cap - prices, changes, peak]
    return Examples(*(column.reshape(-1, *column.shape[2:]) for column in columns))
