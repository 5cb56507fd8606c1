"""Finds the records in JSON Lines, and in JSON documents of any size. A record is an object with a price,
or in an availability file one with a time and an available count.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import accumulate
from typing import Any

import polars as pl

from collector.files import context
from collector.files.columns import headings, titles
from collector.files.columns.values import DOLLAR_WORDS
from collector.files.context import (
    DEEPEST_JSON,
    LONGEST_LINE,
    MOST_COLUMNS,
    TABLE,
    Chunk,
    Hints,
    NotPrices,
    Refused,
)
from collector.files.formats import azure_pages, price_tables, records
from collector.files.formats.json_document import COMMENT, STRING, Document, too_deep
from collector.files.formats.records import Record
from collector.files.formats.text import Text
from storage.domain.errors import some_of

_START = re.compile(rf'(?:\s|{COMMENT}\n)*+(?=\{{\s*["}}]|\[\s*[]["{{])')
_NO_RECORDS = r'^\s*\[\s*]|"SpotPriceHistory"\s*:\s*\[\s*]'
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


def is_json(text: Text) -> bool:
    """Whether it begins like JSON, after any comments."""
    return bool(_START.match(text.head.text))


def chunks(text: Text, hints: Hints) -> Iterator[Chunk]:
    """The rows of any of the three forms: a record to a line, lists without keys, or a document."""
    head = re.sub(f"(?m)^{COMMENT}", "", text.head.text[:LONGEST_LINE]).strip()
    keys = list(dict.fromkeys(re.findall(r'"([^"\\]{1,80})"\s*:', head)))[:MOST_COLUMNS]
    if azure_pages.KEYS.issubset(keys) and not hints.columns and not hints.is_card:
        yield azure_pages.chunk(Document(text).records(azure_pages.is_item), hints)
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
    document = Document(text)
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
            brackets = re.findall(r"[][{}]", re.sub(f"{STRING}?", "", line))
            if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0) > DEEPEST_JSON:
                raise too_deep(number)
        if line.startswith("{") or (line.strip(" \t,") and not re.fullmatch(COMMENT, line)):
            yield Record(number, _load(line))
