"""Spares each test the set-up that the product does once per process, and that a thousand tests would each repeat.

Child processes and tests marked `no_shortcuts` or `slow` do without these, so the product's own way is tested too.
"""

import itertools
import shutil
from contextlib import contextmanager

import pytest
from botocore.client import ClientCreator

from storage.db import database
from storage.db.engine import connection, schema

_create_client_class = ClientCreator._create_client_class
_client_classes = {}


class SharedDuckDb:
    """Starting DuckDB and creating the tables take longer than most tests' queries, so tests share that work."""

    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count()
        self._idle_stores = []
        self._idle_scratch = []
        self._template = folder / "template.duckdb"
        with self.attached(self._template, read_only=False) as template:
            schema.migrate(template, 0)

    @contextmanager
    def attached(self, path, read_only, temp_directory=None):
        """The product keeps an instance for each temporary directory, so this lends it a directory that has one."""
        with (
            _borrowed(self._idle_stores, self._new_directory) as directory,
            connection.attached(path, read_only, directory) as attached,
        ):
            yield attached

    @contextmanager
    def in_memory(self, temp_directory):
        """An empty database in an instance that is running already."""
        with _borrowed(self._idle_scratch, lambda: connection.in_memory(self._new_directory())) as instance:
            try:
                with instance.cursor() as cursor:
                    cursor.execute("ATTACH ':memory:' AS scratch; USE scratch")
                    yield cursor
            finally:
                instance.execute("DETACH scratch")

    def create(self, files):
        """Copies an empty store, and gives it an identity of its own."""
        draft = files.beside("new")
        files.beside("wal").unlink(missing_ok=True)
        shutil.copyfile(self._template, draft)
        with self.attached(draft, read_only=False) as store:
            store.execute("UPDATE identity SET own_label = 'own-' || left(uuid()::TEXT, 8)")
        draft.replace(files.database)

    def _new_directory(self):
        return self._folder / str(next(self._numbers))


@contextmanager
def _borrowed(idle, make):
    """Something that no other thread is using."""
    try:
        thing = idle.pop()
    except IndexError:
        thing = make()
    try:
        yield thing
    finally:
        idle.append(thing)


def _shared_client_class(creator, service_name, service_model):
    """botocore would define EC2's 700 methods again for each region of each collection."""
    if service_name not in _client_classes:
        _client_classes[service_name] = _create_client_class(creator, service_name, service_model)
    return _client_classes[service_name]


@pytest.fixture(scope="session")
def shared_duckdb(tmp_path_factory):
    return SharedDuckDb(tmp_path_factory.mktemp("duckdb"))


@pytest.fixture(autouse=True)
def shortcuts(request, monkeypatch, shared_duckdb):
    if request.node.get_closest_marker("no_shortcuts") or request.node.get_closest_marker("slow"):
        return
    monkeypatch.setattr(database, "attached", shared_duckdb.attached)
    monkeypatch.setattr(database, "in_memory", shared_duckdb.in_memory)
    monkeypatch.setattr("collector.files.checks.spool.in_memory", shared_duckdb.in_memory)
    monkeypatch.setattr(database.Database, "_create", lambda self: shared_duckdb.create(self.files))
    monkeypatch.setattr(connection, "_USES_PER_INSTANCE", 1000)
    monkeypatch.setattr(ClientCreator, "_create_client_class", _shared_client_class)
