"""Records written a field to a line, as PowerShell prints them, and the AWS CLI a table of one."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from collector.files import columns
from collector.files.reading import Chunk, Hints
from collector.files.text import blocks

_FIELD = re.compile(r"^[| ]*([A-Za-z]+) *[|:] *([^|\n]*?)[| ]*$")
_HEAD_BYTES = 4096


def is_listed(head: bytes) -> bool:
    fields = map(_FIELD.match, head[:_HEAD_BYTES].decode(errors="replace").splitlines())
    return {"time", "price", "type"} <= columns.known_fields([field[1] for field in fields if field], {})


def chunks(text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    """A record ends where one of its fields comes again."""
    records: list[dict[str, str]] = []
    lines: list[int] = []
    for block in blocks(text, quoted=False):
        for number, line in enumerate(block.text.decode().split("\n"), block.first_line):
            if (field := _FIELD.match(line)) and field[1] != "NextToken":
                if not records or field[1] in records[-1]:
                    records.append({})
                    lines.append(number)
                records[-1][field[1]] = field[2]
        if len(records) > 1:
            yield _chunk(records[:-1], lines[:-1], hints)
            records, lines = records[-1:], lines[-1:]
    if records:
        yield _chunk(records, lines, hints)


def _chunk(records: list[dict[str, str]], lines: list[int], hints: Hints) -> Chunk:
    rows = pl.DataFrame(records, infer_schema_length=None)
    fields = columns.by_name(rows.columns, hints.columns, f"line {lines[0]}")
    return Chunk(rows.select(rows[:, at].alias(field) for field, at in fields.items()), lambda at: f"line {lines[at]}")
