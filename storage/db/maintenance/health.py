"""Looks a database over without changing it, migrating it or making a file beside it."""

import os
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import duckdb
from duckdb import DuckDBPyConnection

from storage.db.engine import schema
from storage.db.engine.connection import attached
from storage.db.engine.failures import Damaged, is_locked
from storage.db.engine.files import StoreFiles
from storage.db.tables import integrity

_RETRY_SECONDS = 0.1
# A collection needs about this much for its log, its checkpoint and the outlook.
_LEAST_FREE_BYTES = 20 * 2**20


class State(Enum):
    """What was found."""

    SOUND = auto()
    PARTLY_READ = auto()  # sound as far as there was time to read
    MISSING = auto()
    LOCKED = auto()
    DAMAGED = auto()
    TOO_NEW = auto()
    NOT_OURS = auto()
    UNREADABLE = auto()
    UNWRITABLE = auto()
    DISK_FULL = auto()


@dataclass(frozen=True)
class Health:
    """A database's state, and its format if that could be read."""

    state: State
    format: int | None = None


def examine(files: StoreFiles, seconds: float) -> Health:
    """Waits up to `seconds` for another program to let go of the file, and reads it for up to as long."""
    try:
        if files.database.is_dir():
            return Health(State.NOT_OURS)
        if files.is_emptied():
            return Health(State.DAMAGED)
        health = Health(State.MISSING)
        if files.exists():
            if not os.access(files.database, os.R_OK):
                return Health(State.UNREADABLE)
            health = _read(files, seconds)
        if health.state in (State.SOUND, State.PARTLY_READ, State.MISSING):
            return Health(_obstacle_to_writing(files) or health.state, health.format)
    except OSError:
        return Health(State.UNREADABLE)
    return health


def _obstacle_to_writing(files: StoreFiles) -> State | None:
    folder = next(parent for parent in files.database.parents if parent.exists())
    written = [folder, files.database, files.beside("wal"), files.beside("turn.lock"), files.beside("gate.lock")]
    if not folder.is_dir() or not all(os.access(path, os.W_OK) for path in written if path.exists()):
        return State.UNWRITABLE
    if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
        return State.DISK_FULL
    return None


def _read(files: StoreFiles, seconds: float) -> Health:
    # Our own locks are files, so this relies on DuckDB's. A writer that meets it waits.
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            with attached(files.database, True, files.beside("tmp")) as connection:
                return _read_all(connection, seconds)
        except Damaged:
            return Health(State.DAMAGED)
        except duckdb.Error as error:
            state = _state_after(error, files)
        if state is not State.LOCKED:
            return Health(state)
        time.sleep(_RETRY_SECONDS)
    return Health(State.LOCKED)


def _state_after(error: duckdb.Error, files: StoreFiles) -> State:
    if is_locked(error):
        return State.LOCKED
    if "version number" in str(error):
        return State.TOO_NEW
    if "not a valid DuckDB database" in str(error) and not files.beside("token").exists():
        return State.NOT_OURS
    return State.DAMAGED


def _read_all(connection: DuckDBPyConnection, seconds: float) -> Health:
    version = schema.stored_version(connection)
    if version is None:
        return Health(State.NOT_OURS)
    if version > len(schema.MIGRATIONS):
        return Health(State.TOO_NEW, version)
    timer = threading.Timer(seconds, connection.interrupt)
    timer.start()
    try:
        with suppress(duckdb.InterruptException):
            if version:  # a new file has no tables yet
                integrity.verify(connection, "The database")
            return Health(State.SOUND, version)
    finally:
        timer.cancel()
    return Health(State.PARTLY_READ, version)
