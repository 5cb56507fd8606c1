"""Writes an export's rows as Parquet, CSV or JSON Lines. A file appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import polars as pl
import polars.selectors as cs
import pyarrow.parquet as pq

from spotcast.render.formats import ISO_TIME, guard_formulas
from storage.db.engine.drafts import put_in_place, scratch_folder
from storage.db.engine.files import narrow_access
from storage.db.engine.guard import refuse_database_files
from storage.domain.errors import BadInput, SpotcastError

Batches = Iterable[pl.DataFrame]


class _ParquetFiles(ExitStack):
    """Parquet files that are each opened at their first rows."""

    def __init__(self) -> None:
        super().__init__()
        self._writers: dict[Path, pq.ParquetWriter] = {}

    def write(self, path: Path, rows: pl.DataFrame) -> None:
        table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        if path not in self._writers:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writers[path] = self.enter_context(pq.ParquetWriter(path, table.schema, compression="zstd"))
        self._writers[path].write_table(table)

    def finish_folders_before(self, name: str) -> None:
        for path in [path for path in self._writers if path.parent.name < name]:
            self._writers.pop(path).close()


def _write_parquet(batches: Batches, path: Path) -> None:
    with _ParquetFiles() as files:
        for batch in batches:
            files.write(path, batch)


def _write_partitions(batches: Batches, folder: Path) -> None:
    with _ParquetFiles() as files:
        for batch in batches:
            dated = batch.with_columns(month=pl.col("Timestamp").dt.truncate("1mo"))
            # Batches come in time order, so a month that has passed is finished.
            files.finish_folders_before(f"month={dated['month'][0]:%Y-%m}")
            for (region, month), rows in dated.partition_by("Region", "month", as_dict=True, include_key=False).items():
                files.write(
                    folder / f"region={quote(region, safe='')}" / f"month={month:%Y-%m}" / "prices.parquet", rows
                )


def _write_csv(batches: Batches, path: Path) -> None:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            rows = guard_formulas(batch)
            rows.write_csv(file, include_header=number == 0, datetime_format=ISO_TIME, float_scientific=False)


def _write_json_lines(batches: Batches, path: Path) -> None:
    with path.open("wb") as file:
        for batch in batches:
            batch.with_columns(cs.datetime().dt.strftime(ISO_TIME)).write_ndjson(file)


_WRITERS = {".parquet": _write_parquet, ".csv": _write_csv, ".jsonl": _write_json_lines}


class Target(NamedTuple):
    """A file that an export writes, or with `partition` a folder."""

    path: Path
    columns: Sequence[str]  # which mark an earlier export of the same kind
    partition: bool = False
    simulated: bool = False


def check_target(target: Target) -> None:
    """Refuses a name that tells no format, or that an export must not replace."""
    path, partition = target.path, target.partition
    suffix = path.suffix.lower()
    if partition and suffix in (".csv", ".jsonl"):
        raise BadInput("--partition writes a folder of Parquet files. Give the folder's name.")
    if not partition and suffix not in _WRITERS:
        raise BadInput(
            f"{path} must end in {', '.join(_WRITERS)}, which chooses the format. For a folder, add --partition."
        )
    if not path.parent.is_dir():
        raise BadInput(f"The folder {path.parent} does not exist.")
    refuse_database_files(path)
    try:
        if path.exists():
            _check_replaceable(target)
    except OSError as error:
        raise _cannot_write(path, error) from error


def remove_earlier(target: Target) -> bool:
    """Deletes the file if an export that this one may replace wrote it, and says whether it did."""
    try:
        if not os.path.isfile(target.path):  # noqa: PTH113 (never raises)
            return False
        refuse_database_files(target.path)
        _check_replaceable(target)
        target.path.unlink()
    except (OSError, BadInput):
        return False  # an import won't look for it
    return True


def _check_replaceable(target: Target) -> None:
    """Only an earlier export may be replaced. Any other file may be the last copy of its history."""
    path = target.path
    if target.partition:
        if path.is_dir() and not any(path.iterdir()):
            return
    elif path.is_file():
        if path.stat().st_size == 0:
            return
        names = _column_names(path)
        if names[: len(target.columns)] == list(target.columns):
            if target.simulated and "Simulated" not in names:
                raise BadInput(f"{path} holds real data, which simulated data never replaces. Choose another name.")
            return
    raise BadInput(f"{path} exists, and only an exported file or an empty folder is replaced. Choose another name.")


def _column_names(path: Path) -> list[str]:
    """Empty for a file that is no table."""
    with path.open("rb") as file:
        head = file.read(4)
        file.seek(0)
        try:
            if head == b"PAR1":
                rows = pl.scan_parquet(file)
            elif head.startswith(b"{"):
                rows = pl.scan_ndjson(file)
            else:
                rows = pl.scan_csv(file)
            return rows.collect_schema().names()
        except pl.exceptions.PolarsError:
            return []


def write_export(parts: Sequence[tuple[Target, Batches]], like: Path) -> list[int]:
    """Returns the bytes written to each. None replaces an earlier file until all are written.

    They are no more open than the file `like`, since they can hold what an account ran.
    """
    sizes = []
    with ExitStack() as drafts:
        for target, batches in parts:
            draft = drafts.enter_context(_draft_of(target.path))
            write = _write_partitions if target.partition else _WRITERS[target.path.suffix.lower()]
            write(batches, draft)
            narrow_access(draft, like)
            sizes.append(sum(file.stat().st_size for file in [draft, *draft.rglob("*")] if file.is_file()))
    return sizes


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A place to write, which takes the name `path` if all goes well."""
    target = Path(os.path.realpath(path))
    try:
        with scratch_folder(target.parent) as folder:
            yield folder / target.name
            put_in_place(folder / target.name, target)
    except OSError as error:
        raise _cannot_write(path, error) from error


def _cannot_write(path: Path, error: OSError) -> SpotcastError:
    return SpotcastError(f"Can't write {path}: {error.strerror or error}. Choose another place.")
