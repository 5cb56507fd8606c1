"""The paths of the database and of the files beside it. This module does not load DuckDB."""

import glob
import os
import re
import secrets
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

# DuckDB's write-ahead log, and the two that it has while a checkpoint or a recovery is under way.
_LOGS = ("wal", "wal.checkpoint", "wal.recovery")
_LOCKS = ("turn.lock", "gate.lock", "daemon.lock", "import.lock", "refit.lock")
# The endings of the files that belong beside a database.
COMPANIONS = (*_LOGS, *_LOCKS, "outlook", "models", "token", "series", "tmp", "public")
_READ_AND_WRITE = 0o666
_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def replace_file(path: Path, content: bytes, like: Path | None = None) -> None:
    """Writes a file atomically: readers see the old content or the new, never a part.

    It is no more open than the file `like`. The caller holds the lock that covers the file, so any other draft of it
    is one that a kill left.
    """
    for abandoned in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        abandoned.unlink(missing_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if like:
                narrow_access(draft, like)
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def narrow_access(path: Path, like: Path) -> None:
    """Takes from a file or folder any access that the file `like` doesn't give. It never adds any."""
    with suppress(OSError):  # either is missing, it is another user's, or the file system has no modes
        status, limit = path.lstat(), like.stat()
        allowed = limit.st_mode & _READ_AND_WRITE
        if status.st_gid != limit.st_gid:  # then its group may do only what anyone may
            allowed = allowed & ~stat.S_IRWXG | (allowed & stat.S_IRWXO) << 3
        if stat.S_ISDIR(status.st_mode):
            allowed |= (allowed & 0o044) >> 2  # whoever may read may enter
        if (too_wide := status.st_mode & _GROUP_AND_OTHERS & ~allowed) and not stat.S_ISLNK(status.st_mode):
            path.chmod(status.st_mode & ~too_wide)


@dataclass(frozen=True)
class StoreFiles:
    """Where one store's files are."""

    database: Path

    @classmethod
    def at(cls, path: Path) -> "StoreFiles":
        """The files of the database at `path`. Links are resolved, so that all its names lead to the same locks."""
        return cls(Path(os.path.realpath(path.expanduser())))

    def beside(self, suffix: str) -> Path:
        """A file next to the database, such as prices.duckdb.wal."""
        return self.database.with_name(f"{self.database.name}.{suffix}")

    @property
    def outlook(self) -> Path:
        """Where the outlook is cached for the first AWS account, or while there is none."""
        return self.beside("outlook")

    def outlook_of(self, account: str | None) -> Path:
        """Where an account's outlook is cached. All unknown accounts share one place."""
        if account == "own":
            return self.outlook
        return self.beside(f"outlook-{account or 'unknown'}")

    def outlooks(self) -> list[Path]:
        """Every account's cached outlook, newest first."""
        written_at = {}
        for path in self.database.parent.glob(f"{glob.escape(self.outlook.name)}*"):
            with suppress(OSError):
                if re.fullmatch(r"\.outlook(-unknown|-own-[0-9a-f]+)?", path.suffix):
                    written_at[path] = path.stat().st_mtime_ns
        return sorted(written_at, key=written_at.__getitem__, reverse=True)

    @property
    def models(self) -> Path:
        """Where the trained models are cached."""
        return self.beside("models")

    @property
    def logs(self) -> list[Path]:
        """Where DuckDB has the commits that are not yet in the file itself. Only a killed writer leaves any."""
        return [self.beside(suffix) for suffix in _LOGS]

    @property
    def token(self) -> Path:
        """The file that every writer changes."""
        return self.beside("token")

    @property
    def demo(self) -> "StoreFiles":
        """The separate store that holds simulated prices."""
        return StoreFiles(self.database.with_name(f"{self.database.stem}.demo.duckdb"))

    def exists(self) -> bool:
        """Whether there is a database yet. An empty file is not one."""
        return self.database.is_file() and self.database.stat().st_size > 0

    def size(self) -> int | None:
        """The bytes of the database and its log, or None if it is not there."""
        try:
            size = self.database.stat().st_size
        except OSError:
            return None
        with suppress(OSError):  # the log comes and goes
            size += self.beside("wal").stat().st_size
        return size

    def is_emptied(self) -> bool:
        """Whether the file is empty, although we have written a database there."""
        return self.database.is_file() and self.database.stat().st_size == 0 and self.token.exists()

    def is_read_only(self) -> bool:
        """Whether there is a database, and we may not write it or its folder."""
        return self.exists() and not all(os.access(path, os.W_OK) for path in (self.database, self.database.parent))

    def narrow_companions(self) -> None:
        """Makes the files beside the database as private as it is, which it may have become after they were made."""
        for path in self.database.parent.glob(f"{glob.escape(self.database.name)}.*"):
            ending = path.name.removeprefix(f"{self.database.name}.")
            if ending in COMPANIONS or re.fullmatch(r"outlook-.+|daemon-\d+\.lock", ending):
                for one in [path, *path.glob("*")]:
                    narrow_access(one, self.database)

    def unused_name(self, why: str, now: int) -> "StoreFiles":
        """Where to keep a copy of the database beside it, such as prices.replaced-20260301T093000Z.duckdb."""
        stem = f"{self.database.stem}.{why}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(now))}"
        names = (f"{stem}-{number}.duckdb" if number > 1 else f"{stem}.duckdb" for number in count(1))
        places = (StoreFiles(self.database.with_name(name)) for name in names)
        return next(place for place in places if not any(map(os.path.lexists, [place.database, *place.logs])))

    def replace_token(self) -> None:
        """Changes the fingerprint. Every writer does this before it commits."""
        replace_file(self.token, secrets.token_hex(16).encode(), like=self.database)

    def fingerprint(self) -> str:
        """Changes whenever the stored data may have.

        The token catches our own commits, which can stay in the write-ahead log and leave the file's times alone.
        The file's size and time catch a restored backup or an edit from a shell.
        """
        try:
            token = self.token.read_bytes().hex()
        except OSError:
            token = ""
        if not self.exists():
            return token
        status = self.database.stat()
        return f"{token}:{status.st_size}:{status.st_mtime_ns}"
