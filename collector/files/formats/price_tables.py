"""Finds the prices or probes in a table of text: CSV, TSV, the AWS CLI's text and table output, and their like."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from collector.files.columns import headings, shapes, titles
from collector.files.context import FAULT, Chunk, Hints, NotPrices, Refused, refusing_at
from collector.files.formats.tables import Row, open_table
from collector.files.formats.text import Text

_CLI_TAG = "SPOTPRICEHISTORY"
_CLI_FIELDS = {"zone": 1, "zone-id": 2, "type": 3, "product": 4, "price": 5, "time": 6}
_CLI_LINE_WITHOUT_ID = re.compile(rf"(?m)^({_CLI_TAG}\t[^\t\n]*\t)(?=[^\t\n]*\.)")
_OTHER_HEADER = "under a second header with other columns"
# Lines that are no rows: rules, comments, code fences, and the AWS CLI's titles and page tokens.
_DECORATION = r"(?i)^[\s|]*(?:[-+=:|\s]*$|```|(?:describe)?spotpricehistory[\s|]*$|next_?token\b|none[\s|]*$)"
_SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?]|#{3})"


@dataclass(frozen=True)
class _Layout:
    """Where the rows begin, and which column holds each field."""

    first_line: int
    width: int
    fields: dict[str, int]
    place: str  # of the header, or else of the first row
    header: Sequence[str] | None = None


def count_known(hints: Hints, cells: Sequence[str]) -> int:
    """How many fields a row names or holds."""
    return len(headings.known_fields(cells, hints) | _shapes(cells))


def chunks(text: Text, hints: Hints, unit: str = "line") -> Iterator[Chunk]:
    """The table's rows, without its titles, rules and comments. `unit` is what messages call one."""
    if f"{_CLI_TAG}\t" in text.head.text:
        text = Text(_with_zone_id_column(text))
    table = open_table(text, partial(count_known, hints))
    layout = _find_layout(table.head, hints)
    if layout is None and text.head.text.lstrip().startswith("<"):
        raise NotPrices("it is a web page or XML")
    if layout is None:
        raise NotPrices("no header or row of data was found at its start")
    fault = f"the row has more than {layout.width} cells. Is a decimal comma unquoted, or were unlike files joined?"
    counts_end = None
    sources = headings.sources(layout.header or [""] * layout.width, layout.fields)
    above = [(row.line, " ".join(row.cells)) for row in table.head if row.next_line < layout.first_line]
    sections = _Sections(sources.get("price"), hints)
    sections.add(above if layout.header else [])
    for all_cells in table.read(layout.first_line, layout.width):
        # A card is edited by hand, and any row of it may be commented out.
        is_comment = pl.col("0").str.contains(r"^\s*#").fill_null(False) & hints.is_card
        cells, other_header = _without_decoration(all_cells.filter(~is_comment), layout)
        counts_end = counts_end or other_header
        sections.add(_titles_among(cells, layout))
        rows = cells.select(
            *(pl.col(str(at)).alias(field) for field, at in layout.fields.items()),
            pl.when("is_too_wide").then(pl.lit(fault)).alias(FAULT),
        )
        if counts_end and "available" in layout.fields:
            is_below = pl.lit(cells["line"] > counts_end)
            rows = rows.with_columns(available=pl.when(is_below).then(pl.lit(_OTHER_HEADER)).otherwise("available"))
        if hints.is_card and sections.markets:
            rows = rows.with_columns(sections.markets_of(cells["line"]).alias(titles.MARKET))
        yield Chunk(rows, partial(_place, unit, cells["line"]), layout.place, spreadsheet_text=True, sources=sources)


class _Sections:
    """The titles that a table has had so far. Each can say what the price's own heading doesn't."""

    def __init__(self, price: str | None, hints: Hints) -> None:
        self._price, self._hints = price, hints
        self.markets: dict[int, str] = {}  # by the line that names each

    def add(self, lines: Iterable[tuple[int, str]]) -> None:
        if not self._price:  # as in an availability file
            return
        for line, title in lines:
            titles.check(title, self._price, self._hints, f"line {line}")
            if market := titles.market(title):
                self.markets[line] = market

    def markets_of(self, lines: pl.Series) -> pl.Series:
        """The last that was named above each line."""
        return pl.Series([None, *self.markets.values()]).gather(pl.Series(list(self.markets)).search_sorted(lines))


def _titles_among(cells: pl.DataFrame, layout: _Layout) -> Iterator[tuple[int, str]]:
    """The lines that only name a market, or say that prices are per GPU. Other notes are no titles."""
    lone = cells.filter(pl.all_horizontal(pl.col(str(at)).fill_null("") == "" for at in range(1, layout.width)))
    for line, text in lone.select("line", "0").drop_nulls().iter_rows():
        if titles.market(text) or titles.kind(text) == titles.PER_GPU:
            yield line, text


def _place(unit: str, lines: pl.Series, index: int) -> str:
    return f"{unit} {lines[index]}"


def _with_zone_id_column(text: Text) -> Iterable[str]:
    """The CLI's text gained a column for the zone's id in 2025, and a file can hold lines of both kinds."""
    yield "\n" * (text.head.first_line - 1)  # keeps the line numbers
    for piece in text.pieces:
        yield _CLI_LINE_WITHOUT_ID.sub("\\1\t", piece.text)


def _shapes(cells: Sequence[str]) -> set[str]:
    return {shape for cell in cells if (shape := shapes.shape_of(cell))}


def _find_layout(head: list[Row], hints: Hints) -> _Layout | None:
    """The header is the row that names most fields before the first row of data. A title can name one or two."""
    header, first_data, most_named = None, None, 1
    for at, row in enumerate(head):
        named = len(headings.known_fields(row.cells, hints))
        if named > most_named:
            header, most_named = at, named
        held = _shapes(row.cells)
        if first_data is None and len(held) >= 2 and ("time" in held or (hints.at and "price" in held)):
            first_data = at
        if {"time", "price"} <= held:  # a date and a region alone can still be a title
            break
    else:
        if header is None:  # with --type and --region, an availability file has only a time and its counts
            header = next((at for at, row in enumerate(head) if headings.names_probes(row.cells, hints)), None)
    if header is not None:
        return _layout_by_header(head[header], _sample(head[header + 1 :]), hints)
    if first_data is not None and not hints.is_card:
        return _layout_by_content(head, first_data, hints)
    return None


def _sample(rows: list[Row]) -> list[list[str]]:
    """The first rows of data, which unlike rules and most notes have several cells and a digit."""
    return [row.cells for row in rows[: headings.SAMPLE_ROWS] if row.cells[1:] and re.search(r"\d", "".join(row.cells))]


def _layout_by_header(header: Row, sample: list[list[str]], hints: Hints) -> _Layout:
    names, place = header.cells, f"line {header.line}"
    # R's header has no cell above its row numbers.
    if sample and all(row[0] == str(n) and len(row) == len(names) + 1 for n, row in enumerate(sample, 1)):
        names = ["", *names]
    with refusing_at(place):
        fields = headings.by_name(names, hints, partial(headings.cells_at, sample))
        if not hints.is_card:
            fields |= shapes.under_other_names(sample, names, fields, hints)
    return _Layout(header.next_line, len(names), fields, place, names)


def _layout_by_content(head: list[Row], first_data: int, hints: Hints) -> _Layout:
    cells = head[first_data].cells
    # Bad rows at the very start must be reported like any others, and not be passed over as titles.
    start = next(at for at, row in enumerate(head) if len(row.cells) == len(cells) and _shapes(row.cells))
    if cells[0] == _CLI_TAG and len(cells) == len(_CLI_FIELDS) + 1:
        fields = _CLI_FIELDS
        headings.check_enough(fields, hints, [""] * len(cells))
    else:
        # The row above may be a header that only --column knows.
        names = []
        if start > 0 and len(head[start - 1].cells) == len(cells):
            names = head[start - 1].cells
        with refusing_at(f"line {head[first_data].line}"):
            fields = shapes.by_content(_sample(head[first_data:]), names, hints)
    return _Layout(head[start].line, len(cells), fields, f"line {head[start].line}")


def _without_decoration(cells: pl.DataFrame, layout: _Layout) -> tuple[pl.DataFrame, int | None]:
    """The rows of data, and the line of any second header that has the same prices but other columns for counts."""
    value = "price" if "price" in layout.fields else "available"
    positions = layout.fields.get("time", layout.fields[value]), layout.fields[value]  # a snapshot has no time
    has_time, has_value = (pl.col(str(at)).str.contains("[0-9]") for at in positions)
    # Only rows that lack a digit in the time or the value can be decoration, which spares the rest a closer look.
    doubtful = cells.filter(~(has_time & has_value).fill_null(False))
    if doubtful.is_empty():
        return cells, None
    whole = pl.concat_str(pl.col(pl.String), separator=" ", ignore_nulls=True)
    is_comment = whole.str.contains(r"^\s*#") & ~whole.str.contains(_SPREADSHEET_ERROR) & ~has_value.fill_null(False)
    has_only_extra_cells = pl.col("is_too_wide") & (whole == "")
    is_decoration = (whole.str.contains(_DECORATION) & ~has_only_extra_cells) | is_comment
    skipped = doubtful.filter(is_decoration)["line"].to_list()
    lost = []
    # Files that were joined repeat their header.
    for *texts, line, _ in doubtful.filter(~has_time, ~has_value, ~is_decoration).iter_rows():
        names = [(text or "").strip() for text in texts]
        is_repeated = layout.header and all(map(_same_name, names, layout.header))
        if layout.header and (is_repeated or _is_header(names if "time" in layout.fields else ["time", *names], value)):
            moved = {field for field, at in layout.fields.items() if not _same_name(names[at], layout.header[at])}
            if moved and value == "price" and moved <= headings.COUNTS:
                # The prices go on as before, but the counts below are something else.
                lost.append(line)
            elif moved:
                raise Refused("a second header has other columns than the first. Split the file there.", f"line {line}")
            skipped.append(line)
    return cells.filter(~pl.col("line").is_in(skipped)), min(lost, default=None)


def _is_header(names: Sequence[str], value: str) -> bool:
    if value == "available" and headings.names_probes(names, Hints()):
        return True
    return {"time", "price"} <= headings.known_fields(names, Hints())


def _same_name(one: str, other: str) -> bool:
    return one.strip("# ").lower() == other.strip("# ").lower()
