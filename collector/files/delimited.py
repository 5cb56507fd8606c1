"""Tables in text: CSV, TSV, the AWS CLI's text and table output, and their like."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from collector.files import columns, reading
from collector.files.reading import FAULT, Chunk, Hints, NotPrices, Refused
from collector.files.text import Block, blocks

_ALIGNED = "  "  # columns that line up, as in text copied from a terminal
_SEPARATORS = ("\t", ",", ";", "|", _ALIGNED)
# The CLI's text gained a column for the zone's id in 2025, and files can hold lines of both kinds.
_CLI_TAG, _CLI_LINE_WITHOUT_ID = (
    b"SPOTPRICEHISTORY\t",
    re.compile(rb"(?m)^(SPOTPRICEHISTORY\t[^\t\n]*\t)(?=[^\t\n]*\.)"),
)
_CLI_FIELDS = {"zone": 1, "zone-id": 2, "type": 3, "product": 4, "price": 5, "time": 6}
_HEAD_LINES, _SAMPLE_ROWS = 100, 50
_COLOURS = re.compile(rb"\x1b\[[0-9;]*m")
# Lines that are no rows: rules, comments, code fences, and the AWS CLI's titles and page tokens.
_DECORATION = r"(?i)^[\s|]*(?:[-+=:|\s]*$|```|(?:describe)?spotpricehistory[\s|]*$|next_?token\b|none[\s|]*$)"
_SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?]|#{3})"


@dataclass(frozen=True)
class _Layout:
    separator: str
    first_line: int  # of the rows
    width: int
    fields: dict[str, int]
    header: Sequence[str] | None


def _tidy(text: bytes, separator: str) -> bytes:
    if separator == _ALIGNED:
        return re.sub(rb" {2,}", b"\t", re.sub(rb"(?m)^ +| +$", b"", text))
    if separator == "\t" and _CLI_TAG in text:
        return _CLI_LINE_WITHOUT_ID.sub(rb"\1\t", text)
    return _COLOURS.sub(b"", text) if separator == "|" else text


def _delimiter(separator: str) -> str:
    return "\t" if separator == _ALIGNED else separator


def _cells(line: bytes, separator: str) -> list[str]:
    text = _tidy(line, separator).decode()
    try:
        return next(csv.reader([text], delimiter=_delimiter(separator), skipinitialspace=True), [])
    except csv.Error:
        return []


def _find_layout(block: Block, hints: Hints) -> _Layout:
    """The header is the line that names most fields before the first row of data. Titles can name one or two."""
    lines = block.text.split(b"\n", _HEAD_LINES + _SAMPLE_ROWS)[:-1]
    header: tuple[int, int, str] | None = None
    first_row: tuple[int, str] | None = None
    for at, line in enumerate(lines[:_HEAD_LINES]):
        # R quotes its words, and puts one space between them.
        separators = (*_SEPARATORS, " ") if b'" "' in line else _SEPARATORS
        splits = {separator: _cells(line, separator)[: reading.MOST_COLUMNS + 1] for separator in separators}
        named = {separator: len(columns.known_fields(cells, hints.columns)) for separator, cells in splits.items()}
        separator = max(separators, key=named.__getitem__)
        if named[separator] >= 2 and (header is None or named[separator] > header[0]):
            header = named[separator], at, separator
        shapes = {separator: set(map(columns.shape_of, cells)) - {None} for separator, cells in splits.items()}
        separator = max(separators, key=lambda separator: len(shapes[separator]))
        if "time" in shapes[separator] and len(shapes[separator]) >= 2:
            first_row = first_row or (at, separator)
            if "price" in shapes[separator]:  # a title can have a date and a region
                break
    if header:
        return _with_header(lines, header[1], block.first_line, header[2], hints)
    if first_row:
        return _without_known_header(lines, first_row[0], block.first_line, first_row[1], hints)
    is_page = block.text.lstrip()[:1] == b"<"
    raise NotPrices("it is a web page or XML" if is_page else "no header or row of prices was found at its start")


def _sample(lines: Sequence[bytes], separator: str) -> list[list[str]]:
    rows = (_cells(line, separator) for line in lines[:_SAMPLE_ROWS])
    return [cells for cells in rows if any(map(columns.shape_of, cells[: reading.MOST_COLUMNS]))]


def _with_header(lines: list[bytes], at: int, first_line: int, separator: str, hints: Hints) -> _Layout:
    names = _cells(lines[at], separator)
    rows = _sample(lines[at + 1 :], separator)
    # R's header has no cell above its row numbers.
    if rows and all(row[0] == str(n) and len(row) == len(names) + 1 for n, row in enumerate(rows, 1)):
        names = ["", *names]
    fields = columns.by_name(names, hints.columns, f"line {first_line + at}")
    fields |= {
        field: at
        for field, at in columns.under_other_names(rows, fields, len(names)).items()
        if field not in hints.columns
    }
    return _Layout(separator, first_line + at + 1, len(names), fields, names)


def _without_known_header(lines: list[bytes], at: int, first_line: int, separator: str, hints: Hints) -> _Layout:
    rows = _sample(lines[at:], separator)
    # Bad rows at the very start must be reported like any others, and not be passed over as titles.
    earlier = (_cells(line, separator) for line in lines[:at])
    start = next(
        (n for n, cells in enumerate(earlier) if len(cells) == len(rows[0]) and any(map(columns.shape_of, cells))), at
    )
    if lines[at].startswith(_CLI_TAG) and len(rows[0]) == len(_CLI_FIELDS) + 1:
        return _Layout(separator, first_line + start, len(rows[0]), _CLI_FIELDS, None)
    names = _cells(lines[start - 1], separator) if start else []
    fields = columns.by_content(
        rows, names if len(names) == len(rows[0]) else [], hints.columns, f"line {first_line + at}"
    )
    return _Layout(separator, first_line + start, len(rows[0]), fields, None)


def chunks(text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    stream = blocks(text, quoted=True)
    first = next(stream, None)
    if first is None:
        return
    layout = _find_layout(first, hints)
    if layout.width > reading.MOST_COLUMNS:
        raise Refused(f"it has over {reading.MOST_COLUMNS:,} columns, which is the limit. Keep those of the prices.")
    rows = Block(layout.first_line, first.text.split(b"\n", layout.first_line - first.first_line)[-1])
    for block in chain([rows], stream):
        for part in _of_bounded_size(block, layout.width):
            yield _chunk(part, layout)


def _of_bounded_size(block: Block, width: int) -> Iterator[Block]:
    """Short lines under a wide header would fill the memory with empty cells."""
    middle = block.text.find(b"\n", len(block.text) // 2) + 1
    if block.text.count(b"\n") * width < 20_000_000 or middle == len(block.text):
        yield block
    else:
        yield from _of_bounded_size(Block(block.first_line, block.text[:middle]), width)
        line = block.first_line + block.text.count(b"\n", 0, middle)
        yield from _of_bounded_size(Block(line, block.text[middle:]), width)


def _parse(block: Block, layout: _Layout) -> pl.DataFrame:
    """Two columns more than the layout has, to catch rows that are too long, and `line`."""
    text, delimiter = _tidy(block.text, layout.separator), _delimiter(layout.separator)
    schema = {str(at): pl.String for at in range(layout.width + 2)}
    line = (block.first_line + pl.int_range(pl.len())).alias("line")
    try:
        # The first line sets the width that Polars expects.
        padded = delimiter.encode() * (layout.width + 1) + b"\n" + text
        cells = pl.read_csv(padded, has_header=False, separator=delimiter, schema=schema, truncate_ragged_lines=True)
        if cells.height - 1 == text.count(b"\n"):
            return cells[1:].with_columns(line)
    except pl.exceptions.PolarsError:
        pass
    # Stray quotes, or cells of several lines, after which only the slower parser can tell the line.
    csv.field_size_limit(reading.LONGEST_LINE)
    reader = csv.reader(io.StringIO(text.decode()), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, lines_read = [], 0
    try:
        for row in reader:
            filled = [cell or None for cell in row[: len(schema)]]
            rows.append([*filled, *[None] * (len(schema) - len(filled)), block.first_line + lines_read])
            lines_read = reader.line_num
    except csv.Error as error:
        message = f"a quote is out of place, or never closed ({error}). Correct that line."
        raise Refused(message, f"line {block.first_line + lines_read}") from error
    return pl.DataFrame(rows, {**schema, "line": pl.Int64}, orient="row")


def _without_decoration(cells: pl.DataFrame, layout: _Layout) -> pl.DataFrame:
    time, price = (pl.col(str(layout.fields[field])).str.contains("[0-9]") for field in ("time", "price"))
    # Only rows that lack a digit in the time or the price can be decoration, which spares the rest a closer look.
    doubtful = cells.filter(~(time & price).fill_null(False))
    if doubtful.is_empty():
        return cells
    whole = pl.concat_str(pl.exclude("line"), separator=" ", ignore_nulls=True)
    is_comment = whole.str.contains(r"^\s*#") & ~whole.str.contains(_SPREADSHEET_ERROR) & ~price.fill_null(False)
    skipped = doubtful.filter(whole.str.contains(_DECORATION) | is_comment)["line"].to_list()
    # Files that were joined repeat their header.
    for *texts, line in doubtful.filter(~time, ~price, ~pl.col("line").is_in(skipped)).iter_rows():
        names = [(text or "").strip() for text in texts]
        if layout.header and {"time", "price"} <= columns.known_fields(names, {}):
            if any(names[at].lower() != layout.header[at].strip().lower() for at in layout.fields.values()):
                raise Refused("a second header has other columns than the first. Split the file there.", f"line {line}")
            skipped.append(line)
    return cells.filter(~pl.col("line").is_in(skipped))


def _chunk(block: Block, layout: _Layout) -> Chunk:
    cells = _without_decoration(_parse(block, layout), layout)
    overflows = pl.any_horizontal(pl.col(str(layout.width + n)).str.strip_chars() != "" for n in (0, 1))
    fault = f"the row has more than {layout.width} cells. Is a decimal comma unquoted, or were unlike files joined?"
    rows = cells.select(
        *(pl.col(str(at)).alias(field) for field, at in layout.fields.items()),
        pl.when(overflows).then(pl.lit(fault)).alias(FAULT),
    )
    lines = cells["line"]
    header_place = f"line {layout.first_line - bool(layout.header)}"
    return Chunk(rows, lambda index: f"line {lines[index]}", header_place, spreadsheet_text=True)
