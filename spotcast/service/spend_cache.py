"""Keeps what a month's spend takes to work out, for as long as the outlook is the same."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from forecast.outlook.state import Outlook

T = TypeVar("T")

_MOST_KEPT = 8


class SpendCache:
    """Callers take turns, so that those who ask at once wait for one calculation."""

    def __init__(self) -> None:
        self._outlook: Outlook | None = None
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._turn = threading.RLock()

    def get(self, outlook: Outlook, key: Hashable, make: Callable[[], T], will_do: Callable[[T], bool] = bool) -> T:
        """What is kept under `key`, if it will do, and else what `make` gives."""
        with self._turn:
            if outlook is not self._outlook:
                self._outlook, self._kept = outlook, OrderedDict()
            if key not in self._kept or not will_do(self._kept[key]):
                self._kept[key] = make()
            self._kept.move_to_end(key)
            kept: T = self._kept[key]
            if len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)
            return kept
