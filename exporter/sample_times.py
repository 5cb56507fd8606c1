"""The times at which a remote read gets samples.

A price holds for hours, but Prometheus forgets a sample after its lookback, which is five minutes by default. A
request tells neither the lookback nor whether it is for a subquery, so the times at which Prometheus will look are not
known. The samples are chosen to be right for any:

- Each change of price is sent, so the newest sample before any time has the price of that time.
- The price is repeated, so that the newest sample is never older than the lookback.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forecast.prices.history.series import Ints

_MINUTE_MS = 60 * 1000
LOOKBACK_MS = 5 * _MINUTE_MS
# How often prices are repeated between steps, each with the most samples that this may add to a reply.
_REPEATS = ((_MINUTE_MS, 100_000), (LOOKBACK_MS, 2_000_000))


@dataclass(frozen=True)
class Hints:
    """What Prometheus tells of one selector, in milliseconds."""

    start: int  # one lookback, or one range, before the first time at which it looks
    end: int
    step: int  # of the innermost subquery, or else of the query. 0 for an instant query.
    range: int  # of a selector like `price[1h]`, and else 0


@dataclass(frozen=True)
class Sampling:
    """The part of a selector's time in which a series can have prices, in milliseconds."""

    hints: Hints
    first: int
    last: int

    def between(self, since: int, until: int) -> Self:
        """The part from one second to another, and the second after it, in which a series is marked as ended."""
        return replace(self, first=max(self.first, 1000 * since), last=min(self.last, 1000 * (until + 1)))

    @property
    def is_range(self) -> bool:
        """Whether it is for a selector like `price[1h]`. That gets evenly spaced samples, so a mean is by time."""
        return self.hints.range > 0

    @property
    def steps(self) -> int:
        """How many times are asked for."""
        return max((self.last - self.first) // self._step + 1, 0)

    @property
    def _step(self) -> int:
        if self.is_range:
            return min(self.hints.range, LOOKBACK_MS)
        return self.hints.step if self.hints.step > 0 else LOOKBACK_MS

    def times(self, repeat_every: int | None) -> Ints:
        """The times that all series share, in order."""
        hints, step = self.hints, self._step
        if self.is_range:
            return self._every(step, through=hints.end)
        times = [
            np.array([self.first, self.last]),
            self._every(step, through=hints.start),  # where each lookback of a range query begins, however long it is
            self._every(step, through=0),  # a subquery looks at the multiples of its step
        ]
        if repeat_every:
            times += [
                self._every(repeat_every, through=0),  # an offset within a subquery moves it to any other time
                # A forecast changes all the time, so it is best sent for the very times that are likely to be meant.
                self._every(step, through=hints.end),
                self._every(step, through=(hints.start + LOOKBACK_MS) // 1000 * 1000),
            ]
        return np.unique(np.concatenate(times))

    def with_changes(self, times: Ints, seconds: Ints) -> Ints:
        """The shared `times`, and the `seconds` at which a price changes or ends."""
        if self.is_range:
            return times
        changes = 1000 * np.unique(seconds[(seconds > self.first // 1000) & (seconds <= self.last // 1000)])
        places = np.searchsorted(times, changes)
        is_new = times[places] != changes
        return np.insert(times, places[is_new], changes[is_new])

    def _every(self, spacing: int, through: int) -> Ints:
        return np.fromiter(range(self.first + (through - self.first) % spacing, self.last + 1, spacing), np.int64)


def repeat_interval(milliseconds: int) -> int | None:
    """How often a reply whose series last so long in all can repeat its prices between steps. None if it can't."""
    return next((every for every, most in _REPEATS if milliseconds // every <= most), None)
