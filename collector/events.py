"""What a collector's threads yield for the recorder, and the daily refresh of everything but spot prices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from collector.failures import cause_of
from storage.domain.errors import Notice
from storage.domain.frames import Attempt, Catalogue, PriceBatch
from storage.domain.times import DAY
from storage.domain.usage import Usage

CATALOGUE_LIFETIME = DAY


@dataclass(frozen=True)
class Advance:
    """Moves the progress bar."""

    region: str
    share: float  # of that region's work


Event = PriceBatch | Catalogue | Usage | Attempt | Notice | Advance


def recently_fetched(attempts: pl.DataFrame, provider: str, part: str, now: int) -> set[tuple[str, str]]:
    """The regions and subjects for which `part` was fetched within the last day."""
    is_recent = pl.col("succeeded_at").is_between(now - CATALOGUE_LIFETIME, now)
    return set(attempts.filter(is_recent, provider=provider, part=part).select("region", "subject").iter_rows())


def fetch_optional(attempt: Attempt, fetch: Callable[[], Catalogue]) -> Iterator[Event]:
    """Fetches something that a collection can do without, and says how the attempt went."""
    try:
        yield fetch()
    except Exception as error:
        yield attempt.failed(cause_of(error))
    else:
        yield attempt


def attempted(attempt: Attempt, permission: str, batches: Iterator[Event]) -> Iterator[Event]:
    """The batches, and then how reading them went. A failure names the permission."""
    try:
        yield from batches
    except Exception as error:
        cause = cause_of(error)
        yield attempt.failed(cause if permission in cause else f"{permission} failed: {cause}")
    else:
        yield attempt
