"""Reads a Parquet or CSV file of spot prices."""

import codecs
from pathlib import Path

import polars as pl

from collector.files.columns import Table, to_records
from collector.files.coverage import file_coverage, on_demand_changes
from storage.frames import IMPORT_ACCOUNT
from storage.problems import BadInput, Notice
from storage.store import PriceFile

_PARQUET_MAGIC = b"PAR1"


def read_price_file(path: Path, account_label: str | None, now: int) -> tuple[PriceFile, list[Notice]]:
    """Files with the same `account_label` share their zone names."""
    try:
        records, notices = to_records(_read_table(path), now)
    except OSError as error:
        raise BadInput(f"Can't read {path}: {error.strerror or error}. Check its name and permissions.") from error
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0][:200]
        raise BadInput(f"Can't read {path}: {cause}. Give a Parquet file, or a CSV file with a header.") from error
    if records.is_empty():
        notices.append(Notice("empty_file", f"{path} holds no records."))
    account = f"{IMPORT_ACCOUNT} {account_label}" if account_label else IMPORT_ACCOUNT
    return PriceFile(path.name, account, records, file_coverage(records, account), on_demand_changes(records)), notices


def _read_table(path: Path) -> Table:
    content = path.read_bytes()
    if content.startswith(_PARQUET_MAGIC):
        return Table(str(path), pl.read_parquet(content), lambda index: f"row {index + 1}")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    rows = pl.read_csv(content, infer_schema=False)
    filled = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    lines = filled.arg_true() + 2
    return Table(str(path), rows.filter(filled), lambda index: f"line {lines[index]}")
