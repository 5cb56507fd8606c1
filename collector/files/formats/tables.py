"""Opens text as a table of cells, whatever separates them. What the cells mean is up to the caller."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import polars as pl

from collector.files.context import LONGEST_LINE, MOST_COLUMNS, Refused
from collector.files.formats.text import Block, Text, check_line_length

_ALIGNED = "  "  # columns that line up, as in text copied from a terminal
_SEPARATORS = ["\t", ",", ";", "|", _ALIGNED]
HEAD_ROWS = 150
# Of one block. Short lines under a wide header would otherwise fill the memory with empty cells.
_MOST_CELLS = 4_000_000


class Row(NamedTuple):
    """A row near the start of a table: a title, the header, or data."""

    line: int
    next_line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Text whose separator is known. The caller finds its header among the `head` rows, and then reads the rest."""

    text: Text
    separator: str
    head: list[Row]

    def read(self, first_line: int, width: int) -> Iterator[pl.DataFrame]:
        """Frames of the text columns "0", "1" and so on, each row's `line`, and whether it `is_too_wide`."""
        if width > MOST_COLUMNS:
            raise Refused(f"it has over {MOST_COLUMNS:,} columns, which is the limit. Keep only those that count.")
        extra = [str(width), str(width + 1)]
        is_too_wide = pl.any_horizontal(pl.col(extra).str.strip_chars() != "").fill_null(False)
        for block in self.text.blocks(_MOST_CELLS // (width + 2)):
            to_skip = max(0, first_line - block.first_line)
            *skipped, text = block.text.split("\n", to_skip)
            if len(skipped) < to_skip:
                text = ""
            rows = Block(block.first_line + to_skip, _tidy(text, self.separator))
            yield _parse(rows, _delimiter(self.separator), width + 2).with_columns(is_too_wide=is_too_wide).drop(extra)


def open_table(text: Text, count_known: Callable[[Sequence[str]], int]) -> Table:
    """Splits the text by the separator under which the caller knows most cells. `count_known` counts them in a row."""
    check_line_length(text.head)
    numbered = enumerate(io.StringIO(text.head.text), text.head.first_line)
    lines = dict(islice(((number, line) for number, line in numbered if line.strip()), HEAD_ROWS))
    separators = _SEPARATORS
    if any('" "' in line for line in lines.values()):
        separators = [*_SEPARATORS, " "]  # R quotes its words, and puts one space between them
    tables = [Table(text, separator, _head_rows(lines, separator)) for separator in separators]
    return max(tables, key=lambda table: sum(count_known(row.cells) for row in table.head))


def _head_rows(lines: dict[int, str], separator: str) -> list[Row]:
    """Each line is tried as the start of a row, so that a stray quote in a title can't hide the header."""
    numbers, texts = list(lines), [_tidy(line, separator) for line in lines.values()]
    rows = []
    for at, number in enumerate(numbers):
        reader = csv.reader(texts[at:], delimiter=_delimiter(separator), skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            cells = next(reader)[: MOST_COLUMNS + 1]
            rows.append(Row(number, numbers[at + reader.line_num - 1] + 1, cells))
    return rows


def _delimiter(separator: str) -> str:
    return "\t" if separator == _ALIGNED else separator


def _tidy(text: str, separator: str) -> str:
    """Takes away padding and a terminal's colours, and ends the last line."""
    if separator == _ALIGNED:
        text = re.sub(" {2,}", "\t", re.sub("(?m)^ +| +$", "", text))
    if separator == "|":
        text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    if '"' in text and separator != " ":
        text = re.sub(f'" +(?=[{separator}\n])', '"', text)
    if text and not text.endswith("\n"):
        text += "\n"
    return text


def _parse(block: Block, delimiter: str, width: int) -> pl.DataFrame:
    """Polars is ten times as fast as `csv`, but takes only regular quoting and can't tell a row's line."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    has_padded_quotes = '"' in block.text and f"{delimiter} " in block.text and ' "' in block.text
    if not has_padded_quotes:
        with suppress(pl.exceptions.PolarsError):
            # The first line sets the width that Polars expects.
            padded = f"{delimiter * (width - 1)}\n{block.text}".encode()
            cells = pl.read_csv(
                padded, has_header=False, separator=delimiter, schema=schema, truncate_ragged_lines=True
            )
            # Without quotes, no cell can span lines.
            if '"' not in block.text or cells.height - 1 == block.text.count("\n"):
                return cells[1:].with_columns(line=block.first_line + pl.int_range(pl.len()))

    csv.field_size_limit(LONGEST_LINE)
    # A note typed by hand can begin with a quoted word, as in `"best" offer`.
    text = re.sub(rf'(?<![^{delimiter}\n])"([^"{delimiter}\n]+)"( [^"{delimiter}\n]+)', r'"\1\2"', block.text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], block.first_line
    try:
        for row in reader:
            filled = [cell or None for cell in row[:width]]
            rows.append([*filled, *[None] * (width - len(filled)), line])
            line = block.first_line + reader.line_num
    except csv.Error as error:
        message = f"a quote is out of place, or never closed ({error}). Correct that line."
        raise Refused(message, f"line {line}") from error
    return pl.DataFrame(rows, {**schema, "line": pl.Int64}, orient="row")
