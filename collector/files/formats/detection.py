"""Tells a file's format from its content, and reads it as chunks of rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from collector.files import context
from collector.files.columns import headings, qualifiers
from collector.files.context import MIB, TABLE, Chunk, Hints, NotPrices, Refused
from collector.files.formats import json_records, price_tables, records, workbooks
from collector.files.formats.text import Text, check_is_text, decode
from collector.files.sources.archives import ZIP_START, Content
from collector.report import Progress
from storage.domain.prefetch import one_ahead

_PARQUET_ROWS = 1_000_000
_NOT_WORDS = {"time", "date", "price", "on-demand", "run", "until", *headings.COUNTS}
_COUNT_TYPES = re.compile(r"u?int|float|double|decimal|bool|null|(?:dictionary<values=)?(?:large_)?string")


def chunks(content: Content | Refused, hints: Hints, progress: Progress) -> Iterator[Chunk]:
    """The file's rows, with a column for each field that it has. Their cells are not checked yet."""
    if isinstance(content, Refused):
        raise content
    start = content.peek()
    if start.startswith(b"PAR1"):
        return _parquet_chunks(content, hints, progress)
    if start.startswith(ZIP_START):
        return _workbook_chunks(content, hints)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise NotPrices("it is an old .xls, or a workbook with a password; save it as CSV or a plain .xlsx")
    if start[8:12] == b"DUCK":
        raise NotPrices("it is a DuckDB database. Use it with --db, or `forecast export` from it")
    text = Text(decode(content))
    check_is_text(text)
    if json_records.is_json(text):
        return json_records.chunks(text, hints)
    if records.is_listed(text):
        return records.chunks(records.listed_records(text), hints)
    if content.on_disk:  # a pipe or a download could keep the reading thread waiting after a refusal
        return one_ahead(price_tables.chunks(text, hints))
    return price_tables.chunks(text, hints)


def _workbook_chunks(content: Content, hints: Hints) -> Iterator[Chunk]:
    sheet, text = workbooks.read_sheet(content.read(), hints)
    for chunk in price_tables.chunks(text, hints):
        rows = chunk.rows.with_columns(pl.lit(sheet).alias(TABLE))
        yield replace(chunk, rows=rows, sources={**chunk.sources, "sheet": sheet})


def _parquet_chunks(content: Content, hints: Hints, progress: Progress) -> Iterator[Chunk]:
    with content.seekable_file() as stream:
        try:
            metadata = pq.read_metadata(stream)
            schema = metadata.schema.to_arrow_schema()
            _check_size(metadata)
            fields = _parquet_fields(schema, hints, partial(_parquet_sample, stream, schema))
            words = [name for field, name in fields.items() if field not in _NOT_WORDS]
            file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=words, pre_buffer=False, buffer_size=MIB)
            done = 0
            for batch in one_ahead(file.iter_batches(_PARQUET_ROWS, columns=list(set(fields.values())))):
                rows = pl.DataFrame({field: _series(batch[name]) for field, name in fields.items()})
                if nested := [fields[field] for field, kind in rows.schema.items() if kind.is_nested()]:
                    raise Refused(f"its column {nested[0]!r} holds lists or structures. Flatten it first.")
                yield Chunk(rows, partial(_row_place, done), sources=fields)
                done += rows.height
                progress(done, metadata.num_rows)
        except (pa.ArrowException, OSError, KeyError, pl.exceptions.PolarsError) as error:
            cause = str(error).partition("\n")[0].rstrip(". ")[:200]
            raise Refused(f"its Parquet is damaged or cut short ({cause}). Copy or download it again.") from error


def _parquet_sample(stream: IO[bytes], schema: pa.Schema, at: int) -> list[str | None]:
    batches = pq.ParquetFile(stream).iter_batches(headings.SAMPLE_ROWS, columns=[schema.names[at]])
    return [records.as_text(cell) for batch in islice(batches, 1) for cell in _series(batch[0])]


def _parquet_fields(schema: pa.Schema, hints: Hints, sample: headings.Sample) -> dict[str, str]:
    """Each field's column. Beside prices, one that can't hold counts has its name by chance."""
    fields = {}
    found = headings.by_name(schema.names, hints, sample)
    may_be_by_chance = (*headings.COUNTS, *qualifiers.FIELDS, headings.OTHER_PRICE)
    for field, at in found.items():
        if _COUNT_TYPES.match(str(schema.types[at])) or not field.startswith(may_be_by_chance):
            fields[field] = schema.names[at]
        elif field in headings.COUNTS and ("price" not in found or field in hints.columns):
            raise Refused(f"its column {schema.names[at]!r} holds {schema.types[at]}, and not counts. Convert it.")
    return fields


def _row_place(rows_before: int, index: int) -> str:
    return f"row {rows_before + index + 1}"


def _series(values: pa.Array) -> pl.Series:
    # Polars knows no time zone such as +05:30.
    if pa.types.is_timestamp(values.type) and values.type.tz:
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    return pl.Series(values)


def _check_size(metadata: pq.FileMetaData) -> None:
    unpacked = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    if metadata.num_rows > context.MOST_ROWS or unpacked > context.LARGEST_UNPACKED:
        limits = f"{context.MOST_ROWS:,} rows or {context.LARGEST_UNPACKED >> 30} GiB"
        raise Refused(f"it holds over {limits}, which is the limit. Split it.")
