"""Keeps what a month's spend takes to work out, so that it is done once for each outlook."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from forecast.outlook.state import Outlook

T = TypeVar("T")

_MOST_KEPT = 8


class SpendCache:
    """One caller works at a time. The others get the last result if it will do, and else wait."""

    def __init__(self) -> None:
        self._outlook: Outlook | None = None
        self._kept: dict[Hashable, Any] = {}
        self._earlier: dict[Hashable, Any] = {}  # for the outlook before
        self._turn = threading.RLock()

    def get(
        self, outlook: Outlook, key: Hashable, make: Callable[[], T], will_do: Callable[[T], bool] = lambda _: True
    ) -> T:
        """What is kept under `key`, if it will do, and else what `make` gives."""
        if not self._turn.acquire(blocking=False):
            last: T | None = self._kept.get(key) or self._earlier.get(key)
            if last is not None and will_do(last):
                return last
            self._turn.acquire()
        try:
            if outlook is not self._outlook:
                self._outlook, self._earlier, self._kept = outlook, self._kept, {}
            kept: T | None = self._kept.get(key)
            if kept is None or not will_do(kept):
                kept = make()
            others = [item for item in self._kept.items() if item[0] != key]
            self._kept = dict([*others, (key, kept)][-_MOST_KEPT:])
            return kept
        finally:
            self._turn.release()
