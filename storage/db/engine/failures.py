"""Tells DuckDB's failures apart. Only their text does: most share one class, and some arrive through Arrow."""

import re

from storage.domain.errors import BadInput, Hint, Remedy, SpotcastError

_LOCKED = re.compile("Could not set lock|File is already open in|being used by another process")  # Unix, Windows
_DAMAGED = re.compile(
    "(?i)corrupt database file|corrupt file - database|database file appears to be corrupted|corrupted [\\w ]*segment"
    "|could not read enough bytes|serialization error"
)
_NOT_THE_FILES_FAULT = re.compile("(?i)permission denied|read-only file system|no space left|out of memory")


class NotOurs(BadInput):
    """A file is no spotcast database."""

    def __init__(self, name: object) -> None:
        super().__init__(f"{name} is not a spotcast database, and was left untouched.", Hint(Remedy.IMPORT_FILE))


class Unusable(SpotcastError):
    """The database can't be read or written as it is."""


class TooNew(Unusable):
    """A later release wrote the database."""

    def __init__(self, name: object, detail: str) -> None:
        self.cause = f"{name} was written by a newer spotcast ({detail})."
        super().__init__(
            f"{self.cause} It was left untouched. Upgrade spotcast to read it.", Hint(Remedy.CHOOSE_DATABASE)
        )


class Damaged(Unusable):
    """A database can't be read, or contradicts itself."""

    def __init__(self, name: object, detail: str) -> None:
        self.cause = f"{name} is damaged: {detail}."
        super().__init__(self.cause, Hint(Remedy.RESTORE_BACKUP))


class HeldByOlderRelease(Unusable):
    """A write needs a migration, which would break an older release's daemon or import."""

    def __init__(self, name: object, task: str) -> None:
        way_out = "Stop that daemon or upgrade it" if task == "daemon" else "Wait for it to end"
        super().__init__(
            f"An older spotcast's {task} is using {name}. Writing would migrate the database to a format that it "
            f"can't open, so nothing was changed. {way_out}, and then try again."
        )


def is_locked(error: Exception) -> bool:
    """Whether another process has the file open."""
    return _LOCKED.search(str(error)) is not None


def damage_in(error: Exception) -> str | None:
    """What is wrong with the file, if the error is about damage."""
    text = str(error)
    if "Failure while replaying WAL" in text and not _NOT_THE_FILES_FAULT.search(text):
        return "the write-ahead log (.wal) beside it is corrupt, or belongs to another copy of the database"
    if not _DAMAGED.search(text):
        return None
    if "Could not read enough bytes" in text:
        return "the file is cut short"
    return "a part of the file is corrupt"
