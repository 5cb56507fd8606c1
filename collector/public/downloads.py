"""The versions that were downloaded, in a folder beside the database. It is a cache, and safe to delete.

The store takes only the types that were asked for. With these, asking for another downloads nothing again.
"""

import hashlib
import io
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl

from storage.db.engine.files import replace_file

_DIGEST_BYTES = 32
_LAST_CHECK = "last-check"


class LastCheck(msgspec.Struct, frozen=True):
    """What the last look at the catalogue found."""

    addresses: tuple[str, str | None]  # of the file, and of its list of versions
    checked_at: int
    name: str  # of the newest version: a digest of its content
    time: int
    is_dated: bool  # or else `time` is only when we first saw it
    conditions: dict[str, str]
    commits: list[tuple[int, str]]
    list_failure: str | None  # why there are no commits


class Downloads:
    """What is missing, damaged or can't be written is simply downloaded again."""

    def __init__(self, database: Path) -> None:
        self._folder = database.with_name(f"{database.name}.public")

    def last_check(self) -> LastCheck | None:
        """None if there was none."""
        try:
            return msgspec.json.decode(self._read(_LAST_CHECK), type=LastCheck)
        except msgspec.DecodeError:
            return None

    def has(self, name: str) -> bool:
        """Whether a version is here, without reading it."""
        return os.path.isfile(self._folder / f"{name}.version")  # noqa: PTH113 (never raises)

    def rows(self, name: str) -> pl.DataFrame | None:
        """A version, if it is here."""
        content = self._read(f"{name}.version")
        return pl.read_parquet(content) if content else None

    def keep_rows(self, name: str, rows: pl.DataFrame) -> None:
        """Keeps a version."""
        content = io.BytesIO()
        rows.write_parquet(content)
        self._write(f"{name}.version", content.getvalue())

    def keep_check(self, check: LastCheck, rows: pl.DataFrame, last: LastCheck | None) -> None:
        """Keeps a check and its newest version, in place of the last, and deletes the versions that are past use."""
        self.keep_rows(check.name, rows)
        if check.commits:
            self.keep_rows(check.commits[-1][1], rows)  # soon it is an earlier version
        self._write(_LAST_CHECK, msgspec.json.encode(check))
        in_use = {check.name, *(sha for _, sha in check.commits)}
        with suppress(OSError):
            for path in self._folder.glob("*.version"):
                # Without a list, the earlier ones may yet be of use.
                if path.stem not in in_use and (check.commits or (last and path.stem == last.name)):
                    path.unlink()

    def _read(self, file_name: str) -> bytes:
        try:
            stored = (self._folder / file_name).read_bytes()
        except OSError:
            return b""
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else b""

    def _write(self, file_name: str, content: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            replace_file(self._folder / file_name, hashlib.sha256(content).digest() + content)
