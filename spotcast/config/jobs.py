"""The config file's list of jobs to watch."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from itertools import combinations
from typing import Any

import msgspec

from spotcast.config import kinds, values
from spotcast.config.tables import Nodes, Size, Text, TypePattern, read_tables
from storage.domain.errors import BadInput
from storage.domain.times import DAY, MINUTE, YEAR

_NEVER = 2**62


@dataclass(frozen=True)
class JobEntry:
    """A job that runs, or ran, in one zone. A job that has moved has an entry for each."""

    name: str
    pattern: str
    zone: str
    nodes: int
    start: int | None
    end: int | None
    move_time: int | None
    data_gb: float | None
    areas: tuple[str, ...]
    work: int | None = None
    deadline: int | None = None

    def overlaps(self, other: "JobEntry") -> bool:
        """Whether both run at some moment."""
        return max(self.start or 0, other.start or 0) < min(self.end or _NEVER, other.end or _NEVER)


class _MoveTime(int):
    parse = staticmethod(partial(values.parse_duration, most=7 * DAY))


class _Work(int):
    @staticmethod
    def parse(text: str) -> int:
        """A bare number is hours, as in a plan."""
        return values.parse_duration(text if text.strip()[-1].isalpha() else f"{text}h", MINUTE, YEAR)


class _JobTable(msgspec.Struct):
    name: Text
    type: TypePattern
    zone: Text
    nodes: Nodes | None = None
    start: Text | None = None
    end: Text | None = None
    move_time: _MoveTime | None = None
    data: Size | None = None
    area: Any = None  # one or a list, as in the setting
    work: _Work | None = None
    deadline: Text | None = None


def read_jobs(document: Mapping[str, Any], key: str, origin: str, tz: tzinfo) -> list[JobEntry]:
    """The document's [[key]] tables. Their times without an offset are in `tz`."""
    entries = [_entry(table, where, tz) for table, where in read_tables(document, key, _JobTable, origin)]
    for one, other in combinations(entries, 2):
        if one.name == other.name and one.overlaps(other):
            raise BadInput(
                f"{origin}: two jobs named {one.name!r} run at once. Rename one, or give the earlier an end."
            )
    return entries


def _entry(table: _JobTable, origin: str, tz: tzinfo) -> JobEntry:
    start, end = _time(table.start, f"{origin}: start", tz), _time(table.end, f"{origin}: end", tz)
    if start is not None and end is not None and end <= start:
        raise BadInput(f"{origin}: end is not after start.")
    deadline = _time(table.deadline, f"{origin}: deadline", tz)
    if table.work and start is None:
        raise BadInput(f"{origin}: work needs a start, from which its hours are counted. Add one.")
    if deadline is not None and not table.work:
        raise BadInput(f'{origin}: a deadline needs work. Add the hours that it takes in all, like work = "96h".')
    if deadline is not None and deadline <= (start or 0):
        raise BadInput(f"{origin}: deadline is not after start.")
    nodes = int(table.nodes or 1)
    areas = () if table.area is None else kinds.AREA_LIST.read(table.area, f"{origin}: area")
    if table.area is not None and not areas:
        raise BadInput(f"{origin}: area: the value is empty.")
    return JobEntry(
        str(table.name),
        str(table.type),
        table.zone.lower(),
        nodes,
        start,
        end,
        table.move_time,
        table.data,
        areas,
        table.work,
        deadline,
    )


def _time(text: str | None, origin: str, tz: tzinfo) -> int | None:
    if text is None:
        return None
    try:
        return values.parse_time(text, tz)
    except ValueError as error:
        raise BadInput(f"{origin}: {error}") from error
