"""Finds the records in JSON Lines, and in JSON documents of any size. A record is an object with a price,
or in an availability file one with a time and an available count.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import accumulate, chain, pairwise, product
from typing import Any

import ijson
import polars as pl

from collector.files import context
from collector.files.columns import headings, qualifiers, titles
from collector.files.columns.values import DOLLAR_WORDS
from collector.files.context import (
    DEEPEST_JSON,
    LONGEST_LINE,
    MIB,
    MOST_COLUMNS,
    TABLE,
    Chunk,
    Hints,
    NotPrices,
    Refused,
)
from collector.files.formats import azure_pages, price_tables, records
from collector.files.formats.records import Record
from collector.files.formats.text import Text
from storage.domain.errors import some_of

_COMMENT = r"[ \t]*(?://|#|```)[^\n]*"  # or a code fence
_START = re.compile(rf'(?:\s|{_COMMENT}\n)*+(?=\{{\s*["}}]|\[\s*[]["{{])')
_NO_RECORDS = r'^\s*\[\s*]|"SpotPriceHistory"\s*:\s*\[\s*]'
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
# What editing by hand, appending and Python leave in a file: a last comma, no comma between documents, and NaN.
_DAMAGE = r",(?=\s*[]}])|[]}](?=\s*[{\[])|: ?(?:NaN|-?Infinity)\b"
_REPAIRS = {",": "", "]": "],", "}": "},", ":": ":null"}  # by the first character
# A key that only counts the parts of one list, as "page2" and "2024-01" do.
_PART = r"(?i)(?:page|part|batch|chunk|run|response|result)?[\W\d_]*|\d{4}-?\d\d-?\d\dT[\d:.+-]+Z?"
_UP_TO_LAST_STRING = re.compile(rf'(?:[^"]++|{_STRING}(?=[^"]*+"))*+')
_LONGEST_TITLE = 1000  # characters of a field
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


def is_json(text: Text) -> bool:
    """Whether it begins like JSON, after any comments."""
    return bool(_START.match(text.head.text))


def chunks(text: Text, hints: Hints) -> Iterator[Chunk]:
    """The rows of any of the three forms: a record to a line, lists without keys, or a document."""
    head = re.sub(f"(?m)^{_COMMENT}", "", text.head.text[:LONGEST_LINE]).strip()
    keys = list(dict.fromkeys(re.findall(r'"([^"\\]{1,80})"\s*:', head)))[:MOST_COLUMNS]
    if azure_pages.KEYS.issubset(keys) and not hints.columns and not hints.is_card:
        yield azure_pages.chunk(_Document(text).records(azure_pages.is_item), hints)
        return
    price_keys = headings.price_names(keys, hints)

    @lru_cache(MOST_COLUMNS)
    def is_price(key: str) -> bool:
        return key in headings.price_names([*price_keys, key], hints)

    @lru_cache(MOST_COLUMNS)
    def names_probe(names: tuple[str, ...]) -> bool:
        return headings.names_probes(names, hints)

    # PowerShell wraps some words as {"Value": ...}, which is no price.
    is_availability_file = set(price_keys) <= {"Value"} and names_probe(tuple(keys))

    def is_record(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        return any(map(is_price, value)) or (is_availability_file and names_probe(tuple(value)))

    def is_record_line(value: Any) -> bool:
        """Among prices there can be probes without one."""
        is_flat = isinstance(value, dict) and not any(isinstance(cell, list | dict) for cell in value.values())
        return is_record(value) or (is_flat and names_probe(tuple(value)))

    if _is_json_lines(head, is_record_line):
        yield from records.chunks(_line_records(text), hints)
        return
    document = _Document(text)
    if re.match(r'\[\s*\[\s*["\d]', head):
        # Rows without keys, as the AWS CLI's --query gives them, are a table without a header.
        yield from price_tables.chunks(Text(document.lists_as_csv()), hints, "row")
        return
    try:
        found = records.chunks(_in_table(document.records(is_record), hints.table), hints)
        for chunk in _under_titles(found, document.titles, hints):
            yield _with_currency(chunk, head)
    except Refused:
        is_ours = price_keys or is_availability_file or re.search(_NO_RECORDS, head)
        if is_ours or document.has_records or document.is_too_deep:
            raise
    if not document.has_records and not re.search(_NO_RECORDS, head):
        raise NotPrices("its JSON has no records with a price or an available count under a key that we know")


def _under_titles(found: Iterator[Chunk], by_list: Mapping[str, set[str]], hints: Hints) -> Iterator[Chunk]:
    """Holds records to the fields around them. Those can come last, so `by_list` is whole only after all records."""
    read: set[tuple[str, str]] = set()
    held: list[Chunk] = []
    for chunk in found:
        if price := chunk.sources.get("price"):
            read.update((name, price) for name in chunk.rows[TABLE].unique())
        held.append(chunk)
        # Only a card's rows wait for their market, and one past the limit must be refused without reading on.
        if not hints.is_card or sum(each.rows.height for each in held) > context.MOST_CARD_ROWS:
            yield from held
            held = []
    markets = {}
    for name, price in sorted(read):
        for title in sorted(by_list.get(name, ())):
            titles.check(title, price, hints)
            if market := titles.market(title):
                markets[name] = market
    for chunk in held:
        named = pl.col(TABLE).replace_strict(markets, default=None, return_dtype=pl.String)
        yield replace(chunk, rows=chunk.rows.with_columns(named.alias(titles.MARKET)))


def _with_currency(chunk: Chunk, head: str) -> Chunk:
    """A document can name its currency once, outside its records."""
    named = {word.lower() for word in re.findall(r'(?i)"(?:billing_?)?currency(?:_?code)?"\s*:\s*"([^"]+)"', head)}
    if len(named) != 1 or "currency" in chunk.rows.columns or named <= {*DOLLAR_WORDS}:
        return chunk
    return replace(chunk, rows=chunk.rows.with_columns(currency=pl.lit(named.pop())))


def _in_table(found: Iterator[Record], wanted: str | None) -> Iterator[Record]:
    """The records of the lists that --table names: by their whole path, by its end, or with a glob."""
    if wanted is None:
        yield from found
        return
    is_wanted: dict[str, bool] = {}
    for record in found:
        if record.table not in is_wanted:
            path, name = record.table.lower(), wanted.lower()
            is_wanted[record.table] = f".{path}".endswith(f".{name}") or fnmatchcase(path, name)
        if is_wanted[record.table]:
            yield record
    if is_wanted and not any(is_wanted.values()):
        names = some_of(repr(name) for name in is_wanted if name) or "unnamed"
        raise Refused(f"it has no list {wanted!r}, which --table names. Its lists are {names}.")


def _too_deep(line: int) -> Refused:
    return Refused(f"the JSON is nested over {DEEPEST_JSON} deep, which is the limit.", f"line {line}")


def _is_json_lines(head: str, is_record: Callable[[Any], bool]) -> bool:
    first, _, rest = head.partition("\n")
    second = rest.lstrip().partition("\n")[0]
    # A document's first line opens a list. A damaged first record doesn't, and then the second one tells.
    if not first.startswith("{") or first.count("[") > first.count("]") or not second or second.startswith("["):
        return False
    return is_record(_load(first)) or is_record(_load(second))


def _load(line: str) -> Any:
    """None for what is no JSON."""
    line = line.strip(" \t,")
    if line.endswith((",}", ", }")):
        line = line.rpartition(",")[0] + "}"
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


def _line_records(text: Text) -> Iterator[Record]:
    """Each line is parsed alone, so that a damaged one is only a bad row."""
    for number, line in text.lines():
        if line.count("{") + line.count("[") > DEEPEST_JSON:
            brackets = re.findall(r"[][{}]", re.sub(f"{_STRING}?", "", line))
            if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0) > DEEPEST_JSON:
                raise _too_deep(number)
        if line.startswith("{") or (line.strip(" \t,") and not re.fullmatch(_COMMENT, line)):
            yield Record(number, _load(line))


@dataclass(slots=True)
class _Container:
    """An object or a list that is still open."""

    line: int
    key: str  # in its parent
    records_before: int
    values: dict[str, Any] | None  # None for a list
    waiting: list[Record] = field(default_factory=list)  # a list's items, until one of them proves to be a record
    holds_records: bool = False
    table: str = ""  # its name, once it holds records
    tables: set[str] = field(default_factory=set)  # the names of all the lists of records in it


class _Document:
    """Streams JSON through ijson a line at a time, since ijson itself doesn't count lines."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self._line = text.head.first_line
        self._size_since_record = 0
        self.has_records = self.is_too_deep = False
        self.titles: dict[str, set[str]] = defaultdict(set)  # by list: the fields around it that tell of its prices

    def _repaired(self) -> Iterator[str]:
        held = "\n"
        for piece in self._text.pieces:
            text = re.sub(f"\n{_COMMENT}", "\n", held + piece.text)
            if re.search(_DAMAGE, text):
                text = re.sub(f'{_STRING}|{_DAMAGE}|".*', lambda found: _REPAIRS.get(found[0][0], found[0]), text)
            # Whether the last brackets and commas need repair depends on the next piece, as does a string that is cut.
            end = max(len(text.rstrip("]}, \t\n")), len(text) - 1000)
            rest = _UP_TO_LAST_STRING.match(text, text.rfind("\n") + 1)
            if rest and 0 < len(text) - rest.end() < LONGEST_LINE:
                end = rest.end()
            yield text[:end]
            held = text[end:]
        yield held.rstrip(", \t\n")

    def _lines(self) -> Iterator[bytes]:
        self._line -= 1  # for the line end that `_repaired` begins with
        for text in self._repaired():
            for at, line in enumerate(text.split("\n")):
                if at > 0:
                    self._line += 1
                    line = f"\n{line}"
                self._size_since_record += len(line)
                yield line.encode()
                if self._size_since_record > LONGEST_LINE:
                    message = f"a record is over {LONGEST_LINE // MIB} MiB, which is the limit, or a quote is missing."
                    raise Refused(message, f"line {self._line}")

    def _parsed(self, parse: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
        """Runs an ijson parser over the file, put in a list so that it may hold several documents."""
        is_at_end = False

        def closing_bracket() -> Iterator[bytes]:
            nonlocal is_at_end
            is_at_end = True
            yield b"]"

        try:
            yield from parse(ijson.from_iter(chain([b"["], filter(None, self._lines()), closing_bracket())))
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            if is_at_end:
                message = "the JSON is cut short, or its brackets don't match. Save it again."
            else:
                cause = str(error).partition("\n")[0][:100].rstrip(".")
                message = f"the JSON is not valid ({cause}). Correct that, or save it again."
            raise Refused(message, f"line {self._line}") from error

    def lists_as_csv(self) -> Iterator[str]:
        """A line of CSV for each list in the outer list."""
        for row in self._parsed(lambda file: ijson.items(file, "item.item")):
            self._size_since_record = 0
            cells = row if isinstance(row, list) else [row]
            yield ",".join('"' + str(cell).replace('"', '""') + '"' for cell in cells) + "\n"

    def records(self, is_record: Callable[[Any], bool]) -> Iterator[Record]:
        """The records at any depth, and their neighbours in a list, which count as bad rows."""
        tree, key = _Tree(is_record, self.titles), ""
        for event, value in self._parsed(ijson.basic_parse):
            if event == "map_key":
                key = value
            elif event in ("start_map", "start_array"):
                if len(tree.stack) > DEEPEST_JSON:
                    self.is_too_deep = True
                    raise _too_deep(self._line)
                tree.stack.append(_Container(self._line, key, tree.count, {} if event == "start_map" else None))
            elif event in ("end_map", "end_array"):
                if tree.close():
                    self.has_records, self._size_since_record = True, 0
                # The latest are held back, since an object around them may yet prove to be the record.
                while len(tree.found) > MOST_COLUMNS:
                    yield tree.found.popleft()
            else:
                tree.add(self._line, key, value)
        yield from tree.found


def _titles_in(fields: Mapping[str, Any]) -> Iterator[str]:
    """Those of an object's fields that tell of its prices, like "unit: GPU-hour", also from one like `meta`."""
    for key, value in fields.items():
        inner = value if isinstance(value, dict) else {key: value}
        lines = (f"{name}: {text}"[:_LONGEST_TITLE] for name, text in inner.items() if isinstance(text, str | bool))
        yield from (line for line in lines if titles.kind(line) or titles.market(line))


class _Tree:
    """The open objects and lists of a document, and the records that were found in it."""

    def __init__(self, is_record: Callable[[Any], bool], titles_by_list: dict[str, set[str]]) -> None:
        self._is_record, self._titles = is_record, titles_by_list
        self.stack: list[_Container] = []
        self.found: deque[Record] = deque()
        self.count = 0  # with those that were taken out of `found`

    def add(self, line: int, key: str, value: Any) -> None:
        """Puts a value that is no record into the innermost container."""
        parent = self.stack[-1]
        if parent.values is not None:
            if len(parent.values) < MOST_COLUMNS:
                parent.values[key] = value
        elif parent.holds_records:
            self._keep([Record(line, value, parent.table)])
        elif len(self.stack) > 1:  # the outermost list is our own, around whole documents
            parent.waiting.append(Record(line, value))

    def close(self) -> bool:
        """Ends the innermost container, and says whether it was a record."""
        closed = self.stack.pop()
        if not self._is_record(closed.values):
            if self.stack and self.count == closed.records_before:
                self.add(closed.line, closed.key, [] if closed.values is None else closed.values)
            elif self.stack:
                self.stack[-1].tables |= closed.tables
                for title, table in product(_titles_in(closed.values or {}), closed.tables):
                    self._titles[table].add(title)
            return False
        # A price nested in a record makes no second record.
        while self.found and self.count > closed.records_before:
            self.found.pop()
            self.count -= 1
        parent = self.stack[-1]
        if not parent.holds_records:
            parent.table = self._path()
            parent.waiting = [record._replace(table=parent.table) for record in parent.waiting]
        is_market = parent.values is not None and qualifiers.are_markets([closed.key])  # as in "spot": {"price": 1}
        table = closed.key if is_market else parent.table
        self._keep([*parent.waiting, Record(closed.line, closed.values, table)])
        parent.tables.add(table)
        parent.waiting, parent.holds_records = [], len(self.stack) > 1
        # {"Value": ...} can look like a record itself, and still be a field of the real one.
        if parent.values is not None and len(parent.values) < MOST_COLUMNS:
            parent.values[closed.key] = closed.values
        return True

    def _path(self) -> str:
        """The keys that lead to the innermost container, as in data.daily. A list that has none has no name."""
        keys = [inner.key for outer, inner in pairwise(self.stack) if outer.values is not None]
        path = ".".join(key for key in keys if not re.fullmatch(_PART, key))[:200]
        if not keys and self.stack[-1].values is not None:
            return "top-level"
        return path.encode(errors="replace").decode()

    def _keep(self, new: list[Record]) -> None:
        self.found += new
        self.count += len(new)
