"""For calls that any region can answer: where one region fails, another is asked."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from collector.failures import CallFailed

T = TypeVar("T")

# What a region that isn't enabled says. It tells of the keys or the account only if every region says it.
_NOT_ENABLED_CODES = ("AuthFailure", "OptInRequired")


class Failover:
    """Asks regions in turn. One that has failed goes last from then on. Threads can share it."""

    def __init__(self, most_failures: int, final_codes: tuple[str, ...]) -> None:
        """An error whose code begins with one of `final_codes` is the account's, so no other region is asked."""
        self._most_failures = most_failures
        self._final_codes = final_codes
        self._failed: set[str] = set()

    def ask(self, regions: Iterable[str], call: Callable[[str], T]) -> T:
        """The first answer. A policy may leave few regions open, so a region's own refusal doesn't count as a try."""
        failures = []
        for region in sorted(dict.fromkeys(regions), key=lambda region: region in self._failed):
            try:
                return call(region)
            except CallFailed as failure:
                if failure.code.startswith(self._final_codes):
                    raise
                self._failed.add(region)
                failures.append(failure)
            if sum(not failure.regional for failure in failures) >= self._most_failures:
                break
        raise most_telling(failures)


def most_telling(failures: Iterable[CallFailed]) -> CallFailed:
    """Of several regions' failures, the one that the user can best act on."""
    return min(failures, key=lambda failure: (failure.code in _NOT_ENABLED_CODES, failure.regional, not failure.denied))
