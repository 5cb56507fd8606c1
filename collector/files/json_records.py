"""JSON Lines, and JSON documents of any size, which are cut into their records for Polars to parse."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from collector.files import columns, reading
from collector.files.reading import FAULT, MIB, Chunk, Hints, NotPrices, Refused
from collector.files.text import blocks

# Comments and code fences around the JSON.
_ASIDE = rb"[ \t]*(?://|#|```)[^\n]*"
_START = re.compile(rb'(?:\s|%s\n)*+(?=\{\s*["}]|\[\s*[]["{])' % _ASIDE)
_KEY = re.compile(rb'"([^"\\]{1,80})"\s*:')
_NOT_AN_OBJECT = "the record is not a valid JSON object"

Ints = NDArray[np.int64]


def is_json(head: bytes) -> bool:
    return bool(_START.match(head))


def chunks(head: bytes, text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    """`text` begins with `head`."""
    lines = [line.strip().rstrip(b",") for line in head[: reading.LONGEST_LINE].split(b"\n", 20)[:20]]
    lines = [line for line in lines if line and not re.fullmatch(_ASIDE, line)]
    # A document's first line opens more than it closes. A damaged first record does too, but holds a key of ours.
    opens_a_record = lines[0].startswith(b"{") and b"[" not in lines[0].partition(b",")[0]
    first_key = _record_key(lines[0], hints)
    is_flat = first_key is not None and opens_a_record and _scan(lines[0][:first_key]).depth_at_end == 1
    if is_flat and any(line.startswith(b"{") and line.endswith(b"}") for line in lines[:2]) and len(lines) > 1:
        return _of_lines(text, hints)
    return _of_document(text, hints)


class _Brackets(NamedTuple):
    """Those outside strings."""

    at: Ints
    codes: NDArray[np.uint8]
    depth: Ints  # after each
    depth_at_end: int

    def first(self, count: int) -> "_Brackets":
        return _Brackets(self.at[:count], self.codes[:count], self.depth[:count], int(self.depth[count - 1]))


def _scan(text: bytes, depth: int = 0) -> _Brackets:
    codes = np.frombuffer(re.sub(rb"\\.", b"__", text) if b"\\" in text else text, np.uint8)
    folded = codes | 0x20  # [ and ] become { and }
    at = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    at = at[np.searchsorted(np.flatnonzero(codes == ord('"')), at) % 2 == 0]
    depths = depth + np.cumsum(np.where(folded[at] == ord("{"), 1, -1))
    return _Brackets(at, codes[at], depths, int(depths[-1]) if len(at) else depth)


def _too_deep(line: int) -> Refused:
    return Refused(f"the JSON is nested over {reading.DEEPEST_JSON} deep, which is the limit.", f"line {line}")


def _record_key(text: bytes, hints: Hints) -> int | None:
    """Where the first key is that names a price."""
    prices = (key for key in _KEY.finditer(text) if "price" in columns.known_fields([key[1].decode()], hints.columns))
    return next((key.start() for key in prices), None)


def _of_lines(text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    for block in blocks(text, quoted=False):
        numbered = [
            (number, record)
            for number, line in enumerate(block.text.split(b"\n"), block.first_line)
            if (record := line.strip(b" \t,")) and (record[0] == ord("{") or not re.fullmatch(_ASIDE, record))
        ]
        if numbered:
            numbers, records = zip(*numbered, strict=True)
            # Only an unusual number of brackets calls for a look at each line.
            if block.text.count(b"{") + block.text.count(b"[") > len(records) + reading.DEEPEST_JSON // 2:
                for number, record in numbered:
                    is_busy = record.count(b"{") + record.count(b"[") > reading.DEEPEST_JSON
                    if is_busy and _scan(record).depth.max(initial=0) > reading.DEEPEST_JSON:
                        raise _too_deep(number)
            yield _parse(records, numbers, hints)


def _of_document(text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    """The records are the objects in lists, at the depth at which a price first appears."""
    rest, line, depth, record_depth, in_a_list, may_be_empty = b"", 1, 0, None, True, False
    for piece in text:
        rest += piece
        if line == 1 and (start := _START.match(rest)) and not depth:
            line, rest = line + rest.count(b"\n", 0, start.end()), rest[start.end() :]
            may_be_empty |= bool(re.match(rb"\[\s*]", rest))
        found = _scan(rest, depth)
        line_ends = np.flatnonzero(np.frombuffer(rest, np.uint8) == ord("\n"))
        lines = line + np.searchsorted(line_ends, found.at)
        if (found.depth > reading.DEEPEST_JSON).any():
            raise _too_deep(lines[(found.depth > reading.DEEPEST_JSON).argmax()])
        if (found.depth < 0).any():
            raise Refused("the JSON closes a bracket that it never opened.", f"line {lines[found.depth.argmin()]}")
        if record_depth is None:
            may_be_empty |= bool(re.search(rb'"SpotPriceHistory"\s*:\s*\[\s*]', rest))
            if (key := _record_key(rest[: 4 * MIB], hints)) is not None:
                record_depth = int(np.append(depth, found.depth)[np.searchsorted(found.at, key)])
            elif len(rest) > MIB:
                break
            else:
                continue

        # The text is used up to its last bracket outside a record.
        outside = np.flatnonzero(found.depth < record_depth)
        if len(outside):
            used = found.first(outside[-1] + 1)
            opens, closes, in_a_list = _records(used, record_depth, in_a_list)
            if len(opens):
                yield _parse(*_cut_out(rest, used.at, opens, closes, lines), hints)
            rest, line, depth = rest[used.at[-1] + 1 :], int(lines[outside[-1]]), used.depth_at_end
        if len(rest.strip()) > reading.LONGEST_LINE or len(rest) > 64 * MIB:
            message = f"a record is over {reading.LONGEST_LINE // MIB} MiB, which is the limit, or a quote is missing."
            raise Refused(message, f"line {line}")
    if record_depth is None and not may_be_empty:
        raise NotPrices("its JSON has no records with a price. If the key has another name, use --column price=KEY")
    if _scan(rest, depth).depth_at_end:
        raise Refused("the JSON is cut short, or a quote or bracket is missing. Save it again.", f"after line {line}")
    if record_depth is not None and re.sub(_ASIDE, b"", rest).strip(b" \t\n,"):
        raise Refused("something other than JSON follows the records. Remove it.", f"after line {line}")


def _records(brackets: _Brackets, record_depth: int, in_a_list: bool) -> tuple[Ints, Ints, bool]:
    """Which brackets open and close records, and whether the last parent of any is a list."""
    is_opening = (brackets.codes | 0x20) == ord("{")
    opens = np.flatnonzero(is_opening & (brackets.depth == record_depth))
    closes = np.flatnonzero(~is_opening & (brackets.depth == record_depth - 1))
    parents = np.flatnonzero(is_opening & (brackets.depth == record_depth - 1))
    is_list = np.append(in_a_list, brackets.codes[parents] == ord("["))
    # boto3's ResponseMetadata has an object at that depth too.
    listed = is_list[np.searchsorted(parents, opens)]
    if len(opens) and not listed.any() and not in_a_list and len(parents) == 0:
        raise Refused("its records are not in a list. From pandas, save them with orient='records'.")
    return opens[listed], closes[listed], bool(is_list[-1])


def _cut_out(text: bytes, at: Ints, opens: Ints, closes: Ints, lines: Ints) -> tuple[list[bytes], list[int]]:
    flat, starts, ends = text.replace(b"\n", b" "), at[opens].tolist(), (at[closes] + 1).tolist()
    records, numbers = [flat[start:end] for start, end in zip(starts, ends, strict=True)], lines[opens].tolist()
    # Whatever stands between two neighbours in a list is a record too, and a bad one.
    for n in np.flatnonzero(opens[1:] == closes[:-1] + 1).tolist():
        if between := flat[ends[n] : starts[n + 1]].strip(b" \t,"):
            records.append(between)
            numbers.append(int(lines[closes[n]]))
    return records, numbers


def _parse(records: Sequence[bytes], lines: Sequence[int], hints: Hints) -> Chunk:
    def place_of(index: int) -> str:
        shares_a_line = len(lines) > 1 and lines[0] == lines[1]
        return f"line {lines[index]}" + (f", in {records[index][:200].decode(errors='replace')}" * shares_a_line)

    text = b"\n".join(records)
    keys = _keys(records, text, hints)
    rows, faults = None, None
    try:
        if text.count(b"}\n{") == len(records) - 1:
            rows = pl.read_ndjson(text, schema=dict.fromkeys(keys, pl.String))
    except pl.exceptions.PolarsError:
        pass
    if rows is None or rows.height != len(records):
        objects = list(map(_loads, records))
        rows = pl.DataFrame(
            {key: [(each or {}).get(key) for each in objects] for key in keys}, dict.fromkeys(keys, pl.String)
        )
        faults = pl.Series([_NOT_AN_OBJECT if each is None else None for each in objects], dtype=pl.String)
    fields = columns.by_name(keys, hints.columns, f"line {lines[0]}")
    rows = rows.select(rows[:, at].alias(field) for field, at in fields.items())
    if (rows["price"].str.slice(0, 1).is_in(["{", "["])).all():
        raise Refused("it holds columns, not records. From pandas, save it with orient='records'.")
    return Chunk(rows if faults is None else rows.with_columns(faults.alias(FAULT)), place_of, f"line {lines[0]}")


def _keys(records: Sequence[bytes], text: bytes, hints: Hints) -> list[str]:
    """Later records can have keys that the first lack, such as AvailabilityZoneId."""
    keys = pl.Series([text.decode()]).str.extract_all(r'"[^"\\]{1,80}"\s*:').explode().unique(maintain_order=True)
    names = list(dict.fromkeys(key.rpartition('"')[0][1:] for key in keys.drop_nulls().head(reading.MOST_COLUMNS)))
    if text.count(b"{") == len(records):
        return names
    # Keys of nested objects are not the records' own.
    own = {key for record in records for key in _loads(record) or {}}
    return [name for name in names if name in own]


def _loads(record: bytes) -> dict[str, str | None] | None:
    try:
        parsed = json.loads(re.sub(rb",\s*}$", b"}", record), parse_float=str, parse_int=str)
    except ValueError:
        return None
    if not isinstance(parsed, dict):
        return None
    return {
        key: None if value is None else str(value).encode(errors="replace").decode() for key, value in parsed.items()
    }
