"""Lock files beside the database, through which spotcast's processes share it.

Processes of different releases can share one database, so the names of these files must never change.
"""

import errno
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from storage.db.engine.files import StoreFiles, narrow_access

_DATABASE_LOCK = "turn"
_QUEUE_LOCK = "gate"
_POLL_SECONDS = 0.02
_MAY_NOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS)

_holders: set[tuple[int, Path]] = set()  # each thread that has a database's lock, and that database
_between_threads = threading.RLock()


def named_lock(files: StoreFiles, name: str, timeout: float) -> FileLock:
    """The lock of that name, not yet acquired. Acquiring it raises filelock.Timeout after `timeout` seconds."""
    files.database.parent.mkdir(parents=True, exist_ok=True)
    path = files.beside(f"{name}.lock")
    if not path.exists():
        with suppress(OSError):  # acquiring it says what is wrong
            path.touch()
            narrow_access(path, files.database)
    return FileLock(path, timeout=timeout)


def is_held(files: StoreFiles, name: str) -> bool:
    """Whether some process, which may be this one, holds the lock of that name."""
    if not files.beside(f"{name}.lock").exists():
        return False
    try:
        with named_lock(files, name, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def thread_lock() -> Iterator[None]:
    """For a reader without lock files. This keeps our threads apart, and DuckDB's own lock keeps writers out."""
    with _between_threads:
        yield


@contextmanager
def database_lock(files: StoreFiles, timeout: float, is_optional: bool) -> Iterator[None]:
    """Gives the caller's thread sole use of the database file. A reader's lock `is_optional` in a read-only folder."""
    holder = threading.get_ident(), files.database
    if holder in _holders:
        yield
        return
    with ExitStack() as held:
        try:
            lock = named_lock(files, _DATABASE_LOCK, timeout)
            # Whoever holds the queue lock goes next, so a stream of short readers can't starve a writer.
            with named_lock(files, _QUEUE_LOCK, timeout):
                held.enter_context(lock.acquire(poll_interval=_POLL_SECONDS))
        except OSError as error:
            if not (is_optional and error.errno in _MAY_NOT_WRITE):
                raise
            held.enter_context(thread_lock())
        _holders.add(holder)
        held.callback(_holders.discard, holder)
        yield
