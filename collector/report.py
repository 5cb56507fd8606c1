"""What is asked of a collection, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from storage.limits import Limits
from storage.problems import Notice
from storage.products import LINUX
from storage.times import DAY

# How much history AWS keeps.
RETENTION = 90 * DAY

# Called with the work done and the work in all.
Progress = Callable[[float, float], None]


def no_progress(done: float, total: float) -> None:
    pass


@dataclass(frozen=True)
class Request:
    patterns: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    product: str = LINUX
    since: int = RETENTION


@dataclass
class RegionResult:
    provider: str
    region: str
    records: int = 0
    new_records: int = 0
    error: str | None = None


@dataclass
class Report:
    regions: list[RegionResult]
    notices: list[Notice]

    @property
    def failed(self) -> list[RegionResult]:
        return [result for result in self.regions if result.error]
