"""Files that appear whole or not at all, and leave nothing behind.

A draft is written in a hidden folder beside its target. Its writer holds a lock beside that folder, which tells a draft
in progress from one whose process was killed.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOCK_NAME = ".spotcast-{}.part.lock"
_ID_DIGITS = 16
_locks_held: set[Path] = set()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`, for as long as the block runs. Those of killed processes are deleted first."""
    from filelock import FileLock  # slow to import, and every command imports this module

    parent.stat()  # or FileLock would create a mistyped folder
    for abandoned in parent.glob(_LOCK_NAME.format("[0-9a-f]" * _ID_DIGITS)):
        with suppress(OSError):  # in use, or another user's
            with FileLock(abandoned, timeout=0):
                _delete_folder(abandoned)
            abandoned.unlink()

    lock = parent / _LOCK_NAME.format(secrets.token_hex(_ID_DIGITS // 2))
    _locks_held.add(lock)
    try:
        # Where no file can be made, FileLock would try for ever.
        with FileLock(lock, timeout=5):
            folder = lock.with_suffix("")
            folder.mkdir(mode=0o700)
            yield folder
    finally:
        _discard(lock)


def discard_all() -> None:
    """Deletes this process's drafts. Call it before an exit that skips `finally` blocks."""
    for lock in list(_locks_held):
        _discard(lock)


def put_in_place(draft: Path, target: Path) -> None:
    """Renames a draft, a file or a folder, once it is on the disk. A power cut then can't leave an empty target."""
    for file in [draft, *draft.rglob("*")]:
        if file.is_file():
            _flush(file, os.O_RDWR)
    draft.replace(target)
    flush_folder(target.parent)


def flush_folder(folder: Path) -> None:
    """Makes the renames and deletions in a folder survive a power cut, where the system has a way to."""
    with suppress(OSError):
        _flush(folder, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _delete_folder(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


def _discard(lock: Path) -> None:
    # The lock goes last, since it is how the next run would find the folder.
    _delete_folder(lock)
    with suppress(OSError):
        lock.unlink()
    _locks_held.discard(lock)
