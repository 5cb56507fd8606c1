"""Makes chunks of records that name their own fields, as JSON's objects and PowerShell's lists do."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from collector.files.columns import headings, qualifiers
from collector.files.context import FAULT, MOST_COLUMNS, TABLE, Chunk, Hints, Refused, refusing_at
from collector.files.formats.text import Text

CHUNK_RECORDS = 50_000
_POOL_FIELDS = ["provider", "type", "product", "region", "zone", "zone-id"]
_LISTED_FIELD = re.compile(r"^[| ]*([A-Za-z]+) *[|:] *([^|\n]*?)[| ]*$")


class Record(NamedTuple):
    """One record and the line where it begins."""

    line: int
    values: Any  # by key. Anything but a dict makes a bad row.
    table: str = ""  # the name of the list that it is in


def chunks(records: Iterable[Record], hints: Hints) -> Iterator[Chunk]:
    """The records' values as text, in a column for each field."""
    remaining = iter(records)
    tables: dict[tuple[object, ...], str] = {}
    while batch := list(islice(remaining, CHUNK_RECORDS)):
        objects = [record.values if isinstance(record.values, dict) else {} for record in batch]
        keys = list(dict.fromkeys(key for values in objects for key in values))[:MOST_COLUMNS]
        place = f"line {batch[0].line}"
        with refusing_at(place):
            found = headings.by_name(keys, hints, partial(_column, objects[: headings.SAMPLE_ROWS], keys))
        cells = {field: _column(objects, keys, at) for field, at in found.items()}
        cells[FAULT] = [None if isinstance(one.values, dict) else "the record is not a JSON object" for one in batch]
        cells[TABLE] = [record.table for record in batch]
        rows = pl.DataFrame(cells, dict.fromkeys(cells, pl.String))
        if rows["price" if "price" in cells else "available"].str.contains(r"^[{\[]").fill_null(False).all():
            raise Refused("it holds columns, not records. From pandas, save it with orient='records'.")
        if "*" not in (hints.table or "") and not hints.is_card:
            _check_one_table(rows, tables)
        yield Chunk(rows, partial(_place, batch), place, sources=headings.sources(keys, found))


def _column(objects: list[dict[str, Any]], keys: list[str], at: int) -> list[str | None]:
    key = keys[at]
    return [as_text(values.get(key)) for values in objects]


def _check_one_table(rows: pl.DataFrame, tables: dict[tuple[object, ...], str]) -> None:
    """Lists of different pools can be joined, but not two of one pool. `tables` remembers each pool's list."""
    pools = rows.filter(pl.col(TABLE) != "")
    fields = [field for field in _POOL_FIELDS if field in rows.columns]
    for table, *pool in pools.select(TABLE, *fields).unique(maintain_order=True).iter_rows():
        if (first := tables.setdefault(tuple(pool), table)) != table:
            options = " or ".join(
                f"--table {shlex.quote(name)}" for name in (first, table) if not qualifiers.is_fixed(name)
            )
            raise Refused(
                f"the lists {first!r} and {table!r} could each be a pool's history. "
                f"Choose with {options or '--table'}. If they are parts of one, add --table '*'."
            )


def as_text(value: Any) -> str | None:
    """A value as a cell of a table."""
    if isinstance(value, dict):
        value = value.get("Value", value)  # PowerShell wraps some words as {"Value": ...}
    if value is None:
        return None
    return str(value).encode(errors="replace").decode()  # JSON can spell half a character


def _place(batch: list[Record], index: int) -> str:
    line, values, _ = batch[index]
    if len(batch) > 1 and batch[0].line == batch[1].line:
        return f"line {line}, in {json.dumps(values, default=str)[:200]}"
    return f"line {line}"


def is_listed(text: Text) -> bool:
    """Whether it has a field to a line, as PowerShell prints records, and the AWS CLI a table of one."""
    names = [field[1] for field in map(_LISTED_FIELD.match, text.head.text[:4096].splitlines()) if field]
    known = headings.known_fields(names, Hints())
    if {"time", "price", "type"} <= known:
        return True
    # A table's title can name each field once.
    is_repeated = len(set(names)) < len(names) or len(names) == len(text.head.text.strip().splitlines())
    return "type" in known and headings.names_probes(names, Hints()) and is_repeated


def listed_records(text: Text) -> Iterator[Record]:
    """The records of such a list. One ends where one of its fields comes again."""
    record = None
    for number, line in text.lines():
        field = _LISTED_FIELD.match(line)
        if field is None or field[1] == "NextToken":
            continue
        if record and field[1] in record.values:
            yield record
            record = None
        record = record or Record(number, {})
        record.values[field[1]] = field[2]
    if record:
        yield record
