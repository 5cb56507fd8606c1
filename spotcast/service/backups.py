"""The daemon's backups: one whenever it is due, and the oldest deleted once the new one has been verified."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from spotcast.config.settings import Settings
from storage.db.engine.files import replace_file
from storage.db.maintenance.backup import back_up
from storage.db.store import Store
from storage.domain import times
from storage.domain.errors import SpotcastError

_TIME_IN_NAME = "%Y%m%dT%H%M%SZ"
_FILE_TIME_STEP = 2  # seconds, on the coarsest file systems


class BackupSchedule:
    """Keeps a folder of backups. It goes by the folder, so a restart neither skips nor adds one.

    A file's name has the database's name, its identity, its series and the time, as in
    spotcast-1f0c9a2e-77d0b3c4-20260301T093000Z.duckdb. The identity is inside the database, and tells it from a lost
    one in the same place. The series comes from a file beside it, and tells it from its own copies elsewhere.
    """

    def __init__(self, store: Store, folder: Path, every: int, keep: int) -> None:
        self._store = store
        self._files = store.database.files
        self._marker = self._files.beside("series")  # its modification time is that of the last backup begun
        self._folder = folder
        self.every = every
        self._keep = keep
        self._identity: str | None = None  # until the database has been read

    @classmethod
    def of(cls, settings: Settings) -> "BackupSchedule | None":
        """The schedule that the settings ask for, if any."""
        if settings.backup_dir is None:
            return None
        return cls(Store(settings.files), settings.backup_dir, settings.backup_every, settings.backup_keep)

    def run_if_due(self, now: int) -> Path | None:
        """Returns the new backup, if one was due. Raises SpotcastError if it could not be made, and deletes nothing."""
        label = self._store.label()
        if label is None:
            return None  # nothing has been stored yet
        self._identity = label.removeprefix("own-")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if not self._has_own_series(now):
                replace_file(self._marker, secrets.token_hex(16).encode(), like=self._files.database)
            earlier = self._backups(now)
            if earlier and now - max(earlier) < self.every:
                return None
            with suppress(PermissionError):  # another user's marker, which the next run then replaces
                os.utime(self._marker, (now, now))
            name = f"{self._files.database.stem}-{self._identity}-{self._series()}"
            path = self._folder / f"{name}-{times.to_datetime(now):{_TIME_IN_NAME}}.duckdb"
            back_up(self._store.database, path)
            for time in sorted(earlier, reverse=True)[self._keep - 1 :]:
                earlier[time].unlink(missing_ok=True)
        except OSError as error:
            message = f"Can't keep backups in {self._folder}: {error.strerror}. Check it, or change --backup-dir."
            raise SpotcastError(message) from error
        return path

    def last_good_at(self, now: int) -> int | None:
        """When the newest backup was made, if there is one. This doesn't open the database, and never fails."""
        try:
            return max(self._backups(now), default=None)
        except OSError:
            return None

    def _has_own_series(self, now: int) -> bool:
        """False before the first backup, and once a clone of the whole disk has added to the series."""
        if not self._marker.exists():
            return False
        return max(self._backups(now), default=0) <= self._marker.stat().st_mtime + _FILE_TIME_STEP

    def _series(self) -> str:
        """A copy of the marker is another file, so it begins another series even at the same path."""
        place = f"{self._marker} {self._marker.stat().st_ino} "
        return hashlib.sha256(os.fsencode(place) + self._marker.read_bytes()).hexdigest()[:8]

    def _backups(self, now: int) -> dict[int, Path]:
        """Ours, by time. One from the future is neither counted nor deleted, since either clock may be wrong."""
        stem = re.escape(self._files.database.stem)
        identity = re.escape(self._identity) if self._identity else "[0-9a-f]{8}"
        name = rf"{stem}-{identity}-{self._series()}-(\d{{8}}T\d{{6}}Z)\.duckdb"
        found = {}
        for path in self._folder.iterdir():
            match = re.fullmatch(name, path.name)
            if match and (time := _parse_time(match[1])) is not None and time <= now and path.is_file():
                found[time] = path
        return found


def _parse_time(text: str) -> int | None:
    try:
        return int(datetime.strptime(text, _TIME_IN_NAME).replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None
