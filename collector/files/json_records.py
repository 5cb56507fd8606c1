"""JSON Lines, and JSON documents of any size, which are cut into their records for Polars to parse."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from collector.files import columns, delimited, reading
from collector.files.reading import FAULT, MIB, Chunk, Hints, NotPrices, Refused
from collector.files.text import blocks

# Comments and code fences around the JSON.
_ASIDE = rb"[ \t]*(?://|#|```)[^\n]*"
_START = re.compile(rb'(?:\s|%s\n)*+(?=\{\s*["}]|\[\s*[]["{])' % _ASIDE)
_KEY = r'"[^"\\]{1,80}"\s*:'
_EMPTY = rb'^\[\s*]|"SpotPriceHistory"\s*:\s*\[\s*]'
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
    keys = _price_keys(lines[0], _keys_in(lines[0]), hints)
    is_flat = len(keys) == 1 and opens_a_record and _scan(lines[0][: keys[0]]).depth_at_end == 1
    if is_flat and len(lines) > 1 and not lines[1].startswith(b"[") and any(line.endswith(b"}") for line in lines[:2]):
        return _of_lines(text, hints)
    if re.match(rb'\s*\[\s*\[\s*["\d]', head):
        return _of_lists(text, hints)
    return _of_document(text, hints)


class _Brackets(NamedTuple):
    """Those outside strings."""

    at: Ints
    codes: NDArray[np.uint8]
    depth: Ints  # after each
    depth_at_end: int


def _scan(text: bytes, depth: int = 0) -> _Brackets:
    codes = np.frombuffer(re.sub(rb"\\.", b"__", text) if b"\\" in text else text, np.uint8)
    folded = codes | 0x20  # [ and ] become { and }
    at = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    at = at[np.searchsorted(np.flatnonzero(codes == ord('"')), at) % 2 == 0]
    depths = depth + np.cumsum(np.where(folded[at] == ord("{"), 1, -1))
    return _Brackets(at, codes[at], depths, int(depths[-1]) if len(at) else depth)


def _too_deep(line: int) -> Refused:
    return Refused(f"the JSON is nested over {reading.DEEPEST_JSON} deep, which is the limit.", f"line {line}")


def _keys_in(text: bytes) -> list[str]:
    keys = pl.Series([text.decode(errors="replace")]).str.extract_all(_KEY).explode().unique(maintain_order=True)
    return list(dict.fromkeys(key.rpartition('"')[0][1:] for key in keys.drop_nulls().head(reading.MOST_COLUMNS)))


def _price_keys(text: bytes, keys: Sequence[str], hints: Hints) -> Ints:
    """Where the keys are that name a price."""
    names = [re.escape(name.encode()) for name in columns.price_names(keys, hints.columns)]
    found = re.finditer(rb'"(?:%s)"\s*:' % b"|".join(names), text) if names else ()
    return np.fromiter((key.start() for key in found), np.int64)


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
            yield _parse(records, numbers, _keys_in(block.text), hints)


def _of_lists(text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    """Rows without keys, as the AWS CLI's --query gives them, are a table without a header."""

    def as_lines() -> Iterator[bytes]:
        rest = b""
        for piece in text:
            whole, end, rest = (rest + piece).rpartition(b"]")
            yield b"".join(row.replace(b"\n", b"") + b"\n" for row in re.findall(rb"\[([^][]*)]", whole + end))
            if len(rest) > reading.LONGEST_LINE:
                break
        if rest.strip():
            raise Refused("the JSON is cut short, or a bracket is missing. Save it again.")

    for chunk in delimited.chunks(as_lines(), hints):
        yield replace(chunk, place_of=lambda at, place_of=chunk.place_of: place_of(at).replace("line", "row"))  # type: ignore[misc]


def _of_document(text: Iterable[bytes], hints: Hints) -> Iterator[Chunk]:
    """A record is an object with a price, at any depth. `rest` begins after the last one that was whole."""
    rest, line, depth, any_records = b"", 1, 0, False
    for piece in text:
        rest += piece
        if not any_records and (start := _START.match(rest)):
            line, rest = line + rest.count(b"\n", 0, start.end()), rest[start.end() :]
        found = _scan(rest, depth)
        lines = line + np.searchsorted(np.flatnonzero(np.frombuffer(rest, np.uint8) == ord("\n")), found.at)
        if (found.depth > reading.DEEPEST_JSON).any():
            raise _too_deep(lines[(found.depth > reading.DEEPEST_JSON).argmax()])
        if (found.depth < 0).any():
            raise Refused("the JSON closes a bracket that it never opened.", f"line {lines[found.depth.argmin()]}")
        keys = _keys_in(rest)
        opens, closes = _records(found, depth, _price_keys(rest, keys, hints))
        if len(opens):
            yield _parse(*_cut_out(rest, found.at, opens, closes, lines), keys, hints)
            last, any_records = closes.max(), True
            rest, line, depth = rest[found.at[last] + 1 :], int(lines[last]), int(found.depth[last])
        if len(rest.strip()) > reading.LONGEST_LINE or len(rest) > 64 * MIB:
            if not any_records and not len(_price_keys(rest, keys, hints)):
                break
            message = f"a record is over {reading.LONGEST_LINE // MIB} MiB, which is the limit, or a quote is missing."
            raise Refused(message, f"line {line}")
    if not any_records and not len(_price_keys(rest, _keys_in(rest), hints)) and not re.search(_EMPTY, rest):
        raise NotPrices("its JSON has no records with a price. If the key has another name, use --column price=KEY")
    if _scan(rest, depth).depth_at_end:
        raise Refused("the JSON is cut short, or a quote or bracket is missing. Save it again.", f"after line {line}")
    if re.sub(_ASIDE, b"", re.split(rb"[]}]", rest)[-1]).strip(b" \t\n,"):
        raise Refused("something other than JSON follows the records. Remove it.", f"after line {line}")


def _records(brackets: _Brackets, depth: int, prices: Ints) -> tuple[Ints, Ints]:
    """The brackets that open and close whole records: objects with a price, and their neighbours in a list."""
    is_opening = (brackets.codes | 0x20) == ord("{")
    before = np.searchsorted(brackets.at, prices)
    levels = np.append(depth, brackets.depth)[before]
    spans = [np.empty((2, 0), np.int64)]
    for level in np.unique(levels):
        opens = np.flatnonzero(is_opening & (brackets.depth == level))
        closes = np.flatnonzero(~is_opening & (brackets.depth == level - 1))
        closes = closes[closes > opens[0]] if len(opens) else closes[:0]
        priced = np.isin(np.arange(len(opens)), np.searchsorted(opens, before[levels == level]) - 1)
        parents = np.flatnonzero(is_opening & (brackets.depth == level - 1))
        parent = np.searchsorted(parents, opens)
        is_list = np.append(level > 1, brackets.codes[parents] == ord("["))
        chosen = (priced | (is_list[parent] & np.isin(parent, parent[priced])))[: len(closes)]
        spans.append(np.stack([opens[: len(closes)][chosen], closes[chosen]]))
    opens, closes = (found := np.concatenate(spans, axis=1))[:, np.argsort(found[0])]
    # A price nested in a record makes no second one.
    outermost = closes == np.maximum.accumulate(closes)
    return opens[outermost], closes[outermost]


def _cut_out(text: bytes, at: Ints, opens: Ints, closes: Ints, lines: Ints) -> tuple[list[bytes], list[int]]:
    flat, starts, ends = text.replace(b"\n", b" "), at[opens].tolist(), (at[closes] + 1).tolist()
    records, numbers = [flat[start:end] for start, end in zip(starts, ends, strict=True)], lines[opens].tolist()
    # Whatever stands between two neighbours is a record too, and a bad one, unless it is the second's key.
    for n in np.flatnonzero(opens[1:] == closes[:-1] + 1).tolist():
        if (between := flat[ends[n] : starts[n + 1]].strip(b" \t,")) and not between.endswith(b":"):
            records.append(between)
            numbers.append(int(lines[closes[n]]))
    return records, numbers


def _parse(records: Sequence[bytes], lines: Sequence[int], keys: Sequence[str], hints: Hints) -> Chunk:
    def place_of(index: int) -> str:
        shares_a_line = len(lines) > 1 and lines[0] == lines[1]
        return f"line {lines[index]}" + (f", in {records[index][:200].decode(errors='replace')}" * shares_a_line)

    text = b"\n".join(records)
    if text.count(b"{") == len(records):
        keys = [key for key in keys if b'"%s"' % key.encode() in text]
    else:  # the keys of nested objects are not the records' own
        keys = list(dict.fromkeys(key for record in records for key in _loads(record) or {}))[: reading.MOST_COLUMNS]
    rows, faults = None, None
    try:
        if text.count(b"}\n{") == len(records) - 1 and b'"Value"' not in text:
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


def _loads(record: bytes) -> dict[str, str | None] | None:
    try:
        parsed = json.loads(re.sub(rb",\s*}$", b"}", record), parse_float=str, parse_int=str)
    except ValueError:
        return None
    if not isinstance(parsed, dict):
        return None
    # PowerShell wraps some words as {"Value": ...}.
    plain = {key: value.get("Value", value) if isinstance(value, dict) else value for key, value in parsed.items()}
    return {
        key: None if value is None else str(value).encode(errors="replace").decode() for key, value in plain.items()
    }
