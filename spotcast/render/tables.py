"""Tables for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from spotcast.render.numbers import UNKNOWN, clock, moment
from spotcast.render.text import Row, one_line, place
from storage.domain.clouds import DEFAULT_PROVIDER
from storage.domain.times import MINUTE, spell_duration

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

_GAP = "  "


class Use(IntEnum):
    """How much a reader would miss a column. In a narrow terminal, the lowest go first."""

    LOW = 0
    USUAL = 1
    HIGH = 2
    NEEDED = 3


@dataclass(frozen=True)
class Column(Generic[T_contra]):
    """A heading, and how to write a row's cell under it. Numbers are aligned to the right."""

    heading: str
    cell: Callable[[T_contra], str]
    is_number: bool = True
    use: Use = Use.USUAL


def text_column(heading: str, field: str, use: Use = Use.USUAL) -> Column[Row]:
    """Shows a field as it is."""
    return Column(heading, lambda row: row[field] or UNKNOWN, is_number=False, use=use)


def number_column(heading: str, field: str, spell: Callable[..., str], use: Use = Use.USUAL) -> Column[Row]:
    """Shows a field through one of the functions in `numbers`."""
    return Column(heading, lambda row: spell(row[field]), use=use)


def time_column(heading: str, field: str, tz: tzinfo, use: Use = Use.USUAL) -> Column[Row]:
    """Shows a field on the user's clock."""
    return Column(heading, lambda row: clock(row[field], tz), is_number=False, use=use)


def _region_with_provider(row: Row) -> str:
    if row["provider"] == DEFAULT_PROVIDER and row["region"]:
        return str(row["region"])
    return f"{row['provider']} {row['region']}"


TYPE = text_column("Type", "instance_type", Use.NEEDED)
REGION = text_column("Region", "region", Use.NEEDED)
PROVIDER_AND_REGION = Column("Region", _region_with_provider, is_number=False, use=Use.NEEDED)
ZONE = Column("Zone", place, is_number=False, use=Use.NEEDED)


class Fittable(str):
    """Text as a pipe gets it, which can also be laid out again for a terminal."""

    def fitted(self, width: int) -> str:
        """The text for a terminal of that many columns."""
        raise NotImplementedError


class Table(Fittable, Generic[T]):
    """The whole table as text."""

    rows: pl.DataFrame | Sequence[T]
    columns: Sequence[Column[T]]
    caption: str
    most_on_screen: int | None

    def fitted(self, width: int) -> str:
        """Without the least useful columns, where all would not fit. Figures are never cut short."""
        rows, notes = self.rows, []
        if self.most_on_screen and len(rows) > self.most_on_screen and not isinstance(rows, Sequence):
            rows = rows.sort("time", maintain_order=True).tail(self.most_on_screen)
            notes.append(f"These are the newest {len(rows)} of {len(self.rows):,} rows.")
        cells = _cells(rows, self.columns)
        kept, room = [], width + len(_GAP)
        # A column that is the same in every row goes first, since a note can say as much.
        same = {n for n, (heading, *own) in enumerate(cells) if heading and len(own) > 2 and len(set(own)) == 1}
        for n in sorted(range(len(cells)), key=lambda n: (n in same, -self.columns[n].use)):
            needs = max(map(len, cells[n])) + len(_GAP)
            if needs <= room or (self.columns[n].use == Use.NEEDED and n not in same):
                kept.append(n)
                room -= needs
        kept.sort()
        left_out = [n for n in range(len(cells)) if n not in kept and cells[n][0]]
        if facts := [
            f"{cells[n][0]} {cells[n][1]}" for n in left_out if n in same and cells[n][1] not in ("", UNKNOWN)
        ]:
            notes.append(f"In every row: {', '.join(facts)}.")
        if hidden := [cells[n][0] for n in left_out if n not in same]:
            notes.append(f"Hidden: {', '.join(hidden).removesuffix('.')}.")
        if hidden or len(rows) < len(self.rows):
            notes.append("A pipe gets all.")
        body = _lay_out([cells[n] for n in kept], [self.columns[n] for n in kept])
        parts = [textwrap.fill(self.caption, width), body, textwrap.fill(" ".join(notes), width)]
        return "\n".join(filter(None, parts))


@overload
def grid(rows: Sequence[T], columns: Sequence[Column[T]], title: str = "") -> Table[T]: ...
@overload
def grid(
    rows: pl.DataFrame, columns: Sequence[Column[Row]], title: str = "", most_on_screen: int | None = None
) -> Table[Row]: ...
def grid(
    rows: pl.DataFrame | Sequence[T], columns: Sequence[Column[Any]], title: str = "", most_on_screen: int | None = None
) -> Table[Any]:
    """Lays the rows out. rich would take a second per thousand rows, and cut figures short in a narrow terminal.

    With `most_on_screen`, a terminal gets only that many rows, the newest by their `time`.
    """
    title = one_line(title)
    table: Table[Any] = Table("\n".join(filter(None, [title, _lay_out(_cells(rows, columns), columns)])))
    table.rows, table.columns, table.caption, table.most_on_screen = rows, columns, title, most_on_screen
    return table


def _cells(rows: pl.DataFrame | Sequence[T], columns: Sequence[Column[Any]]) -> list[list[str]]:
    """Each column's heading and cells."""
    cells = [[one_line(column.heading)] for column in columns]
    for row in rows if isinstance(rows, Sequence) else rows.iter_rows(named=True):
        for column, own in zip(columns, cells, strict=True):
            own.append(one_line(column.cell(row)))
    return cells


def _lay_out(cells: Sequence[Sequence[str]], columns: Sequence[Column[Any]]) -> str:
    padded = []
    for column, (heading, *body) in zip(columns, cells, strict=True):
        width = max(map(len, [heading, *body]))
        align = str.rjust if column.is_number else str.ljust
        padded.append([align(cell, width) for cell in [heading, "-" * width, *body]])
    return "\n".join(_GAP.join(line).rstrip() for line in zip(*padded, strict=True))


def age_of_prices(checked_at: Iterable[int], now: int, tz: tzinfo) -> str:
    """A sentence for under a table, on the oldest price in it."""
    age = now - min(checked_at)
    words = spell_duration(age) if age >= MINUTE else "under a minute"
    return f"As of {moment(now, tz)}, prices are {words} old."
