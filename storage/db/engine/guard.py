"""Keeps the files that users ask for, such as pictures and exports, from landing on a database's own."""

import os
from pathlib import Path

from storage.db.engine.files import COMPANIONS, StoreFiles
from storage.domain.errors import BadInput

_MAGIC, _MAGIC_OFFSET = b"DUCK", 8


def refuse_database_files(path: Path) -> None:
    """Refuses a name that leads to any database or backup, or to a file that belongs beside one."""
    real = Path(os.path.realpath(path))
    if os.path.isfile(real) and _is_database(real):  # noqa: PTH113 (never raises)
        raise BadInput(f"{path} would overwrite the database {real}. Choose another name.")
    refuse_companions(path)


def refuse_companions(path: Path) -> None:
    """Refuses a name that leads to a database's log, locks or outlook, whether or not that file is there now."""
    real = Path(os.path.realpath(path))
    for suffix in COMPANIONS:
        # Some file systems ignore letter case.
        if real.name.lower().endswith(f".{suffix}"):
            database = real.parent / real.name[: -len(suffix) - 1]
            if _is_database(database):
                raise BadInput(
                    f"{path} would take the place of a file of the database {database}. Choose another name."
                )


def _is_database(path: Path) -> bool:
    """By its first bytes or, since those may be damaged, by the token that our writers leave."""
    try:
        if StoreFiles(path).token.exists():
            return True
        if not path.is_file():
            return False
        with path.open("rb") as file:
            file.seek(_MAGIC_OFFSET)
            return file.read(len(_MAGIC)) == _MAGIC
    except (OSError, ValueError):
        return False
