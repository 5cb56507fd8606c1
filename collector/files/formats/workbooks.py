"""Reads one sheet of an Excel workbook as text, so that it is a table like any other."""

import csv
import io
from collections.abc import Iterator
from datetime import MAXYEAR, datetime, timedelta
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from collector.files.columns.qualifiers import is_fixed
from collector.files.context import Hints, Refused
from collector.files.formats.price_tables import count_known
from collector.files.formats.tables import HEAD_ROWS
from collector.files.formats.text import Text
from storage.domain.errors import some_of

_ROWS_PER_PIECE = 200


def read_sheet(content: bytes, hints: Hints) -> tuple[str, Text]:
    """The name and text of the sheet that is named, or else of the only one that has a header or data."""
    named = hints.table
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in workbook.sheet_names if named is None or name.lower() == named.lower()]
        if not names:
            raise Refused(f"it has no sheet {named!r}. Its sheets are {some_of(map(repr, workbook.sheet_names))}.")
        if len(names) > 1:
            tables = [name for name in names if _is_table(_rows(workbook, name), hints)]
            if len(tables) > 1:
                way_out = f"Choose one, as with {hints.option('table', min(tables, key=is_fixed))}."
                if hints.is_card:
                    way_out = "Save the rate card's as a file of its own."
                raise Refused(f"the sheets {some_of(map(repr, tables))} could each be the table. {way_out}")
            names = tables or names
        return names[0], Text(_pieces(_rows(workbook, names[0])))
    except CalamineError as error:
        raise Refused(f"the workbook can't be read ({str(error)[:200]}). Save the sheet as CSV.") from error


def _rows(workbook: CalamineWorkbook, sheet: str) -> Iterator[list[Any]]:
    return workbook.get_sheet_by_name(sheet, load_merged_cells=False).iter_rows()


def _is_table(rows: Iterator[list[Any]], hints: Hints) -> bool:
    return any(count_known(hints, list(map(_as_text, row))) > 1 for row in islice(rows, HEAD_ROWS))


def _pieces(rows: Iterator[list[Any]]) -> Iterator[str]:
    """A line for each row, so that an error's line is the row's number."""
    while some := list(islice(rows, _ROWS_PER_PIECE)):
        piece = io.StringIO()
        csv.writer(piece, delimiter="\t", lineterminator="\n").writerows(map(_as_text, row) for row in some)
        yield piece.getvalue()


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # all the digits that Excel shows
    if isinstance(cell, datetime) and cell.year < MAXYEAR:
        # A sum of fractions of a day can fall just short of its second.
        return (cell + timedelta(milliseconds=2)).isoformat(timespec="seconds")
    return " ".join(str(cell).split())
