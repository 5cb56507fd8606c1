"""Connections to a database file.

Starting a DuckDB instance takes 23 ms, and attaching a file to one takes 3. So each store keeps an instance, and
attaches its file for each transaction. Detaching releases the file, as closing it would.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from storage.db.engine.files import StoreFiles, narrow_access

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "memory_limit": "1GB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Frames are registered by name, never picked up from Python variables.
    "python_enable_replacements": False,
}
# An instance holds on to some kilobytes from each use until it is closed, so it is replaced now and then.
_USES_PER_INSTANCE = 40
# A quarter of DuckDB's default, because each small table takes whole blocks, and each rewrite leaves some free.
_BLOCK_BYTES = 65_536


def in_memory(temp_directory: Path) -> DuckDBPyConnection:
    """A new, empty DuckDB instance, which spills to `temp_directory` when it runs out of memory."""
    return duckdb.connect(config=_SETTINGS | {"temp_directory": str(temp_directory)})


@dataclass
class _Instance:
    connection: DuckDBPyConnection
    uses_left: int


@lru_cache(maxsize=2)
def _instance(temp_directory: Path) -> _Instance:
    return _Instance(in_memory(temp_directory), _USES_PER_INSTANCE)


@contextmanager
def attached(path: Path, read_only: bool, temp_directory: Path) -> Iterator[DuckDBPyConnection]:
    """A connection to the file, which is created if need be. The caller must hold the database lock."""
    instance = _instance(temp_directory)
    quoted_path = str(path).replace("'", "''")  # ATTACH takes no parameters
    # The type stops DuckDB from opening a CSV, Parquet or SQLite file as if it were a database.
    options = f"TYPE duckdb, READ_ONLY {read_only}"
    if not path.exists():
        options += f", BLOCK_SIZE {_BLOCK_BYTES}"
    log = StoreFiles(path).beside("wal")
    try:
        with instance.connection.cursor() as connection:
            connection.execute(f"ATTACH '{quoted_path}' AS store ({options}); USE store")
            if not read_only:  # DuckDB would create its log for anyone to read
                log.touch()
                narrow_access(log, path)
            yield connection
    finally:
        instance.uses_left -= 1
        try:
            instance.connection.execute("DETACH DATABASE IF EXISTS store")
        except duckdb.Error:
            # A failed checkpoint can leave the instance unusable. What was committed is safe in the write-ahead log.
            instance.uses_left = 0
        if instance.uses_left <= 0:
            _instance.cache_clear()
            instance.connection.close()
        with suppress(OSError):
            if not read_only and not log.stat().st_size:
                log.unlink()
