"""Short, exclusive transactions on the DuckDB file, which only one process can have open at a time."""

import logging
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection
from filelock import Timeout

from storage.db.engine import failures, schema
from storage.db.engine.connection import attached, in_memory
from storage.db.engine.drafts import put_in_place, scratch_folder
from storage.db.engine.failures import Damaged, HeldByOlderRelease, NotOurs, TooNew, Unusable
from storage.db.engine.files import StoreFiles, narrow_access
from storage.db.engine.guard import refuse_companions
from storage.db.engine.locks import database_lock, is_held, named_lock, thread_lock
from storage.db.engine.sign_in import current_sign_in
from storage.db.tables import accounts, integrity
from storage.db.tables.integrity import Contents
from storage.domain import times
from storage.domain.errors import BadInput, Busy, Hint, Remedy, SpotcastError

log = logging.getLogger("spotcast")

_RETRY_SECONDS = 0.1
_CHOOSE_DATABASE = Hint(Remedy.CHOOSE_DATABASE)


def _our_daemon() -> str:
    """The lock that a daemon holds besides "daemon", to show which format it knows."""
    return f"daemon-{len(schema.MIGRATIONS)}"


class Database:
    """Opens the file for each transaction, and explains what goes wrong. Only a write creates or migrates it."""

    def __init__(
        self,
        files: StoreFiles,
        timeout: float = 30,
        name: Path | None = None,
        is_backup: bool = False,
        sign_in: str | None = None,
    ) -> None:
        """`timeout` is how many seconds to wait for another process that is using the file.

        `name` is what messages call the file. Reading one that `is_backup` leaves no lock files beside it.
        `sign_in` chooses each transaction's account. By default it is the environment's at the time.
        """
        self.files = files
        self.name = name or files.database
        self.sign_in = sign_in
        self._timeout = timeout
        self._is_backup = is_backup
        self._is_current = False  # whether the file is known to need no migration
        self._migrated_copy: tuple[str, Database] | None = None  # with the fingerprint of its original

    def exists(self) -> bool:
        """Whether there is a database yet. One that has been emptied is damaged, and must not pass for a new one."""
        if self.files.is_emptied():
            raise Damaged(self.name, "the file is empty")
        return self.files.exists()

    def is_outdated(self) -> bool:
        """Whether the file has an older format, so that a write would migrate it."""
        return not self._is_current and self.exists() and self._version() < len(schema.MIGRATIONS)

    @contextmanager
    def read(self) -> Iterator[DuckDBPyConnection]:
        """A read-only connection. A missing database reads as an empty one, and an older one as if it were migrated."""
        with ExitStack() as stack:
            version = 0
            if self.files.database.is_dir() or self.exists():
                stack.enter_context(self.locked(to_read=True))
                version = len(schema.MIGRATIONS) if self._is_current else self._version()
            if version == 0:
                connection = stack.enter_context(in_memory(self.files.beside("tmp")))
                schema.migrate(connection, 0)
            elif version < len(schema.MIGRATIONS):
                connection = stack.enter_context(self._copy_in_current_format().read_unmigrated())
            else:
                connection = stack.enter_context(self.read_unmigrated())
            accounts.enter(connection, self.sign_in or current_sign_in())
            yield connection

    @contextmanager
    def read_unmigrated(self) -> Iterator[DuckDBPyConnection]:
        """A read-only connection to the file in the format that it has, which may be an older one."""
        with self.locked(to_read=True), self._connect(self.files.database, read_only=True) as connection:
            # A newer release may have migrated the file since we last had it open.
            self._check_version(connection)
            yield connection

    @contextmanager
    def write(self) -> Iterator[DuckDBPyConnection]:
        """One transaction. Never hold it across a network call, a file parse or a model fit."""
        with self.locked():
            if not self.exists():
                self._create()
                self._is_current = True
            self.upgrade()
            with self._connect(self.files.database, read_only=False) as connection:
                self._check_version(connection)
                connection.begin()
                accounts.enter(connection, self.sign_in or current_sign_in())
                yield connection
                # The token changes first. A crash between the two then costs a needless refit, never a stale outlook.
                self.files.replace_token()
                self.files.narrow_companions()
                connection.commit()

    def upgrade(self) -> None:
        """Migrates a file of an older format, after keeping a checked copy of it. Refuses while others rely on it."""
        if not self.is_outdated():
            return
        with self.locked(), self._without_older_release():
            version = self._version()
            if version == 0:  # it has no tables yet
                self.migrate()
            elif version < len(schema.MIGRATIONS):
                kept = self._keep_copy(version)
                log.warning(
                    "Migrating %s from format %d to %d, which older releases can't open. A checked copy is kept as %s.",
                    *(self.name, version, len(schema.MIGRATIONS), kept),
                )
                try:
                    self.files.replace_token()
                    self.migrate()
                except Exception:
                    if self._version() == version:  # or each new try would leave another copy
                        kept.unlink()
                    raise

    def migrate(self) -> None:
        """Brings the file to the current format, with no precautions. It is for copies: see `upgrade`."""
        with self.locked():
            # Read-only first: merely opening a file for writing can change it, and we may have to refuse this one.
            if (version := self._version()) < len(schema.MIGRATIONS):
                with self._connect(self.files.database, read_only=False) as connection:
                    schema.migrate(connection, version)

    def refuse_if_older_release_runs(self) -> None:
        """Raises HeldByOlderRelease where a write would."""
        if self.is_outdated() and not self.files.is_read_only():
            with self.locked(), self._without_older_release():
                pass

    def checkpoint(self) -> None:
        """Moves the commits that are still in the write-ahead log into the file itself."""
        with self.locked():
            if any(log.exists() for log in self.files.logs):
                self._version()
                with self._connect(self.files.database, read_only=False) as connection:
                    connection.execute("CHECKPOINT")

    def copy_into(self, folder: Path) -> "Database":
        """Copies the file and its logs as they stand at one moment. Nothing is checked but that the original opens."""
        copy = StoreFiles(folder / "copy.duckdb")
        with self.read_unmigrated() as connection:
            if schema.stored_version(connection) == 0:
                raise NotOurs(self.name)
            try:
                for log, log_copy in zip(self.files.logs, copy.logs, strict=True):
                    if log.exists():
                        shutil.copyfile(log, log_copy)
                # DuckDB's own lock keeps every writer out, until we close the file: that drops the lock. So it is last.
                shutil.copyfile(self.files.database, copy.database)
            except OSError as error:
                message = f"Can't copy {self.name} into {folder.parent}: {error.strerror}. Check the space there."
                raise SpotcastError(message) from error
        narrow_access(copy.database, self.files.database)
        return Database(copy, name=self.name)

    @contextmanager
    def checked_copy(self, parent: Path) -> Iterator[tuple["Database", Contents]]:
        """A copy in one file that has been read back whole. It lies hidden in `parent` while the block runs."""
        with scratch_folder(parent) as folder:
            copy = self.copy_into(folder)
            # The log is taken into the copy, not the original, whose disk may be full.
            copy.checkpoint()
            with copy.read_unmigrated() as connection:
                contents = integrity.verify(connection, self.name)
            yield copy, contents

    @contextmanager
    def locked(self, to_read: bool = False) -> Iterator[None]:
        """Holds the database lock, which a thread may take again. A reader that can't make lock files does without."""
        if self.files.database.is_dir():
            raise BadInput(f"{self.name} is a folder, and a database is a file.", _CHOOSE_DATABASE)
        lock = database_lock(self.files, self._timeout, is_optional=to_read)
        if self._is_backup:
            lock = thread_lock()
        with self.explain_errors(), lock:
            yield

    @contextmanager
    def exclusive(self, task: str, timeout: float) -> Iterator[None]:
        """Keeps other processes from the same long task, such as an import. They can still use the database."""
        with self.explain_errors(), ExitStack() as held:
            if not self.files.is_read_only():  # there, the task can change nothing that others see
                held.enter_context(named_lock(self.files, task, timeout))
            yield

    @contextmanager
    def sole_daemon(self) -> Iterator[None]:
        """Claims the database for this daemon, or fails at once if another has claimed it."""
        message = f"Another daemon is using {self.name}, and only one can. Stop it first."
        taken = SpotcastError(message, _CHOOSE_DATABASE)
        with self.refusing_if_held("daemon", taken), self.refusing_if_held(_our_daemon(), taken):
            yield

    @contextmanager
    def refusing_if_held(self, task: str, refusal: SpotcastError) -> Iterator[None]:
        """Holds a task's lock, or raises `refusal` at once if another process does."""
        with self.explain_errors():
            lock = named_lock(self.files, task, timeout=0)
            try:
                lock.acquire()
            except Timeout as error:
                raise refusal from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        """Turns the failures of DuckDB, the locks and the disk into errors that name a cause and a way out."""
        try:
            yield
        except Timeout as error:
            raise Busy(f"Another spotcast process is still busy with {self.name}. Try again later.") from error
        except (OSError, duckdb.Error) as error:
            if damage := failures.damage_in(error):
                raise Damaged(self.name, damage) from error
            if not isinstance(
                error, OSError | duckdb.IOException | duckdb.FatalException | duckdb.TransactionException
            ):
                raise
            raise Unusable(
                f"Can't use {self.name}: {error}. Check the disk's free space and the folder's permissions.",
                _CHOOSE_DATABASE,
            ) from error

    @contextmanager
    def _without_older_release(self) -> Iterator[None]:
        """Keeps out the daemons and imports that a migration would break, and refuses if one is running."""
        with ExitStack() as held:
            if not is_held(self.files, _our_daemon()):
                held.enter_context(self.refusing_if_held("daemon", HeldByOlderRelease(self.name, "daemon")))
            held.enter_context(self.refusing_if_held("import", HeldByOlderRelease(self.name, "import")))
            yield

    def _keep_copy(self, version: int) -> Path:
        kept = self.files.unused_name(f"format-{version}", times.now()).database
        try:
            with self.explain_errors(), self.checked_copy(kept.parent) as (copy, _):
                put_in_place(copy.files.database, kept)
        except SpotcastError as error:
            message = f"{self.name} must be migrated before it can be written, and was left as it is. {error}"
            raise Unusable(message, error.hint) from error
        return kept

    def _copy_in_current_format(self) -> "Database":
        """A private, migrated copy, which lasts until the original changes or we end."""
        fingerprint = self.files.fingerprint()
        if self._migrated_copy is None or self._migrated_copy[0] != fingerprint:
            with self.explain_errors(), ExitStack() as stack:
                copy = self.copy_into(stack.enter_context(scratch_folder(Path(tempfile.gettempdir()))))
                copy.migrate()
                weakref.finalize(copy, stack.pop_all().close)
            self._migrated_copy = fingerprint, copy
        return self._migrated_copy[1]

    def _create(self) -> None:
        refuse_companions(self.files.database)
        # It is built under another name, because a file cut short by a kill would never open again.
        with scratch_folder(self.files.database.parent) as folder:
            draft = folder / "new.duckdb"
            with self._connect(draft, read_only=False) as connection:
                schema.migrate(connection, 0)
            for orphan in self.files.logs:
                orphan.unlink(missing_ok=True)
            put_in_place(draft, self.files.database)

    def _version(self) -> int:
        with self.locked(to_read=True), self._connect(self.files.database, read_only=True) as connection:
            version = self._check_version(connection)
        self._is_current = version == len(schema.MIGRATIONS)
        return version

    def _check_version(self, connection: DuckDBPyConnection) -> int:
        """The schema's version. Refuses another program's database, and a newer release's."""
        version = schema.stored_version(connection)
        if version is None:
            raise NotOurs(self.name)
        if version > len(schema.MIGRATIONS):
            raise TooNew(self.name, f"format {version}; this one reads up to {len(schema.MIGRATIONS)}")
        return version

    @contextmanager
    def _connect(self, path: Path, read_only: bool) -> Iterator[DuckDBPyConnection]:
        """Connects to a file, waiting for any program that has it open without our lock."""
        deadline = time.monotonic() + self._timeout
        with ExitStack() as stack:
            while True:
                try:
                    connection = stack.enter_context(attached(path, read_only, self.files.beside("tmp")))
                    break
                except duckdb.IOException as error:
                    if not failures.is_locked(error):
                        self._refuse_unreadable(error)
                        raise
                    if time.monotonic() > deadline:
                        message = f"Another program, such as a duckdb shell, has {path} open. Close it and try again."
                        raise Busy(f"{message} ({error})") from error
                    time.sleep(_RETRY_SECONDS)
            yield connection

    def _refuse_unreadable(self, error: duckdb.IOException) -> None:
        """Explains a file whose header DuckDB rejects."""
        if "storage version number" in str(error):
            raise TooNew(self.name, "with a newer DuckDB") from error
        if "not a valid DuckDB database" in str(error):
            if self.files.token.exists():  # so we did write a database here
                raise Damaged(self.name, "it no longer begins as a database does") from error
            raise NotOurs(self.name) from error
