"""Makes a backup, and puts one back. Either way the copy is read back whole before it takes its name."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from storage.db.database import Database
from storage.db.engine.drafts import flush_folder, put_in_place
from storage.db.engine.failures import Damaged, NotOurs, TooNew
from storage.db.engine.files import StoreFiles
from storage.db.engine.guard import refuse_database_files
from storage.db.tables import loads
from storage.db.tables.integrity import Contents
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Hint, NoAnswer, Remedy, SpotcastError


@dataclass(frozen=True)
class Restored:
    """What a restore did."""

    contents: Contents
    kept: Path | None  # the database that it replaced, if there was one


def back_up(database: Database, target: Path) -> Contents:
    """Writes a backup. It is one file, with no write-ahead log, and appears whole or not at all."""
    if not database.exists():
        message = f"There is no database at {database.files.database} to copy."
        raise NoAnswer(Code.NO_PRICES, message, hint=Hint(Remedy.CHOOSE_DATABASE))
    _check_name_is_free(target)
    try:
        with database.checked_copy(target.parent) as (copy, contents):
            _check_name_is_free(target)  # again, since copying takes a while
            put_in_place(copy.files.database, target)
    except OSError as error:
        raise SpotcastError(f"Can't write {target}: {error.strerror}. Choose another place.") from error
    return contents


def restore(database: Database, backup: Path, is_demo: bool, now: int) -> Restored:
    """Replaces the database with a backup. A kill at any point leaves either the old one or the new one in place."""
    files = database.files
    source = Database(StoreFiles.at(backup), name=backup, is_backup=True)
    if not source.files.exists():
        raise BadInput(f"{backup} is no backup: it is missing, empty or a folder. Nothing was changed.")
    if files.exists() and files.database.samefile(backup):
        raise BadInput(f"{backup} is the database itself. Name a backup of it.")

    has_daemon = SpotcastError(f"A daemon is using {files.database}. Stop it, and then restore.")
    has_import = SpotcastError(f"An import into {files.database} is running. Restore once it has ended.")
    with (
        database.refusing_if_held("daemon", has_daemon),
        database.refusing_if_held("import", has_import),
        database.explain_errors(),
        _ready_to_restore(source, files.database.parent) as (copy, contents),
        database.locked(),
    ):
        is_simulated = is_demo or _holds_simulated(database)
        if contents.simulated and not is_simulated:
            raise BadInput(f"{backup} holds simulated prices, and {files.database} is for real ones.")
        if is_simulated and not contents.simulated:
            raise BadInput(f"{backup} holds real prices, and {files.database} is for simulated ones.")
        return Restored(contents, _replace(database, copy.files.database, now))


def _check_name_is_free(target: Path) -> None:
    if os.path.lexists(target):
        raise BadInput(f"{target} exists, and a backup never replaces a file. Choose another name.")
    refuse_database_files(target)
    for log in StoreFiles(target).logs:
        if os.path.lexists(log):
            raise BadInput(f"{log} exists, and would be taken for a part of the backup. Choose another name.")


@contextmanager
def _ready_to_restore(source: Database, parent: Path) -> Iterator[tuple[Database, Contents]]:
    """A sound copy of a backup, in the current format. What is wrong with a backup has other remedies than usual."""
    with ExitStack() as stack:
        try:
            copy, contents = stack.enter_context(source.checked_copy(parent))
        except Damaged as error:
            raise BadInput(f"{error.cause} Nothing was changed. Restore another backup.") from error
        except TooNew as error:
            raise SpotcastError(f"{error.cause} Nothing was changed. Upgrade spotcast to restore it.") from error
        except NotOurs as error:
            message = f"{source.name} is not a spotcast database. Nothing was changed."
            raise BadInput(message, Hint(Remedy.IMPORT_INSTEAD)) from error
        copy.migrate()
        copy.checkpoint()
        yield copy, contents


def _holds_simulated(database: Database) -> bool:
    """False where that can't be told. This also refuses another program's file, and waits for a shell to close ours."""
    if not database.files.exists():
        return False
    try:
        with database.read_unmigrated() as connection:
            return loads.is_simulated(connection)
    except (Damaged, TooNew):
        return False
    except NotOurs as error:
        message = f"{database.name} is not a spotcast database, so it was not replaced. Move it away first."
        raise BadInput(message, Hint(Remedy.CHOOSE_DATABASE)) from error


def _replace(database: Database, draft: Path, now: int) -> Path | None:
    """The caller holds the database lock. Returns where the old database is kept."""
    files = database.files
    kept = None
    if files.database.exists() or any(log.exists() for log in files.logs):
        kept = _keep(files, draft.parent, now)

    # A log must be gone before the new file comes, or it would be replayed into that. Its commits go into the old file
    # first, so that a kill between the two steps loses none.
    if files.exists():
        with suppress(Damaged, TooNew):
            database.checkpoint()
    for stale in [*files.logs, *files.outlooks()]:
        stale.unlink(missing_ok=True)
    flush_folder(files.database.parent)
    files.replace_token()
    if files.database.exists():
        _copy_access(files.database, draft)
    put_in_place(draft, files.database)
    files.narrow_companions()
    return kept


def _keep(files: StoreFiles, scratch: Path, now: int) -> Path:
    """Copies the database and its logs byte for byte, under names by which they still open together."""
    kept = files.unused_name("replaced", now)

    # The database comes last, so that it is never there without its log.
    for original, target in zip([*files.logs, files.database], [*kept.logs, kept.database], strict=True):
        if original.exists():
            draft = scratch / "kept"
            shutil.copyfile(original, draft)
            _copy_access(original, draft)
            put_in_place(draft, target)
    return kept.database


def _copy_access(original: Path, draft: Path) -> None:
    """So that a private database stays private, and a daemon can still write one that root has restored."""
    status = original.stat()
    draft.chmod(status.st_mode | stat.S_IWUSR)
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(draft, status.st_uid, status.st_gid)
