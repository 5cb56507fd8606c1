"""Streams a JSON document of any size: mends what hand editing leaves, and finds its records at any depth."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise, product
from typing import Any

import ijson

from collector.files.columns import qualifiers, titles
from collector.files.context import (
    DEEPEST_JSON,
    LONGEST_LINE,
    MIB,
    MOST_COLUMNS,
    Refused,
)
from collector.files.formats.records import Record
from collector.files.formats.text import Text

COMMENT = r"[ \t]*(?://|#|```)[^\n]*"  # or a code fence
STRING = r'"(?:[^"\\\n]|\\.)*+"'
# What editing by hand, appending and Python leave in a file: a last comma, no comma between documents, and NaN.
_DAMAGE = r",(?=\s*[]}])|[]}](?=\s*[{\[])|: ?(?:NaN|-?Infinity)\b"
_REPAIRS = {",": "", "]": "],", "}": "},", ":": ":null"}  # by the first character
# A key that only counts the parts of one list, as "page2" and "2024-01" do.
_PART = r"(?i)(?:page|part|batch|chunk|run|response|result)?[\W\d_]*|\d{4}-?\d\d-?\d\dT[\d:.+-]+Z?"
_UP_TO_LAST_STRING = re.compile(rf'(?:[^"]++|{STRING}(?=[^"]*+"))*+')
_LONGEST_TITLE = 1000  # characters of a field


def too_deep(line: int) -> Refused:
    """The refusal of JSON that is nested past the limit."""
    return Refused(f"the JSON is nested over {DEEPEST_JSON} deep, which is the limit.", f"line {line}")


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


class Document:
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
            text = re.sub(f"\n{COMMENT}", "\n", held + piece.text)
            if re.search(_DAMAGE, text):
                text = re.sub(f'{STRING}|{_DAMAGE}|".*', lambda found: _REPAIRS.get(found[0][0], found[0]), text)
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
                    raise too_deep(self._line)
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
