"""A job whose cost is watched, and the month that it is counted in."""

from dataclasses import dataclass, replace
from datetime import timedelta

from forecast.advice.move import Move
from forecast.offers.scope import Scope
from storage.domain.limits import Limit
from storage.domain.times import Interval, to_datetime


@dataclass(frozen=True)
class WatchedJob:
    """A job that is running, has run or will run."""

    name: str
    pattern: str
    zone: str
    nodes: int
    start: int | None
    end: int | None
    move: Move
    areas: tuple[str, ...] = ()  # where it may run, within the limits of all jobs
    work: int | None = None  # how long it would take from its start if it were never interrupted
    deadline: int | None = None
    is_mixed: bool = False  # it stands for unrelated launches in one pool

    def is_running(self, now: int) -> bool:
        """Whether it has started and not ended. With no start it always has, and with no end it never does."""
        has_started = not self.start or self.start <= now
        has_ended = self.end is not None and self.end <= now
        return has_started and not has_ended

    def overlaps(self, period: Interval) -> bool:
        """Whether it runs at some moment of a period."""
        return (self.start or 0) < period[1] and (self.end is None or self.end > period[0])

    def ended_if_done(self, restart_time: int, now: int) -> "WatchedJob":
        """For a job of which nothing can be seen. With no end of its own, it ends once its work is done."""
        if self.end is not None or self.start is None or not self.work:
            return self
        done_at = self.start + restart_time + self.work
        return replace(self, end=done_at) if done_at <= now else self

    def narrow(self, scope: Scope) -> Scope:
        """The scope, within the job's own areas."""
        if not self.areas:
            return scope
        layers = (*scope.limits.layers, Limit(areas=self.areas, origin=f"job {self.name}"))
        return replace(scope, limits=replace(scope.limits, layers=layers))


def this_month(now: int) -> Interval:
    """The calendar month in UTC, which is how clouds bill."""
    first = to_datetime(now).replace(day=1, hour=0, minute=0, second=0)
    next_first = (first + timedelta(days=32)).replace(day=1)
    return int(first.timestamp()), int(next_first.timestamp())
