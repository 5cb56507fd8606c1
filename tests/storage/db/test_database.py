import threading

import duckdb
import polars as pl
import pytest
from filelock import FileLock, Timeout

from storage.db import database
from storage.db.engine import schema
from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from storage.domain.errors import Busy, SpotcastError
from tests.conftest import duckdb_shell
from tests.prices import flat, now

pytestmark = pytest.mark.no_shortcuts

EVERY_COMMAND = [["status"], ["best-window", "p4d", "--offline"], ["history", "p4d", "--as-of", "latest"], ["collect"]]


def test_a_newer_database_is_refused_and_left_untouched(load, forecast, files):
    load(flat("us-east-1a", 10))
    forecast("best-window", "p4d", "--offline", "--max-age", "9999d")
    with duckdb.connect(files.database) as connection:
        connection.execute("UPDATE spotcast_schema SET version = 99")
    before = files.database.read_bytes()

    for command in EVERY_COMMAND:
        assert "newer spotcast" in forecast(*command, status=1).err, command
        assert files.database.read_bytes() == before, command


def test_a_migration_keeps_what_was_stored(load, files, monkeypatch):
    load(flat("us-east-1a", 10))
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE loads ADD note TEXT DEFAULT 'new'"])

    with Store(files).database.write() as connection:
        assert connection.execute("SELECT count(*) FROM spot_prices").fetchall() == [(31,)]
        assert connection.execute("SELECT note FROM loads").fetchall() == [("new",)]
        assert schema.stored_version(connection) == len(schema.MIGRATIONS)


def test_a_failed_migration_changes_nothing(load, files, monkeypatch):
    load(flat("us-east-1a", 10))
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "DELETE FROM records", "SELECT no_such_column"])
        with pytest.raises(duckdb.BinderException):
            Store(files).set_enabled_regions("aws", [])

    assert Store(files).inventory().regions["records"].to_list() == [31]


@pytest.mark.parametrize("name", ["notes.duckdb", "prices.csv"])
def test_a_file_that_is_no_database_is_left_alone(name, forecast, tmp_path):
    path = tmp_path / name
    path.write_text("a,b\n1,2\n")

    assert "not a spotcast database" in forecast("status", "--db", path, status=2).err
    assert path.read_text() == "a,b\n1,2\n"


def test_another_programs_database_is_left_alone(forecast, files):
    with duckdb.connect(files.database) as connection:
        connection.execute("CREATE TABLE recipes (name TEXT)")

    assert "not a spotcast database" in forecast("status", status=2).err


def test_reading_creates_no_database(forecast, files):
    assert forecast("status", json=True).codes == ["no_prices"]
    assert not files.database.exists()


def test_a_shell_that_holds_the_file_is_waited_for(load, files):
    load(flat("us-east-1a", 10))
    with duckdb_shell(files) as shell:
        with pytest.raises(SpotcastError, match="duckdb shell"):
            Store(files, timeout=0.2).inventory()
        threading.Timer(0.3, shell.terminate).start()
        assert Store(files).inventory().regions.height == 1


def test_a_writer_is_not_starved_by_busy_readers(store):
    store.set_enabled_regions("aws", [])
    done = threading.Event()

    def read():
        while not done.is_set():
            store.inventory()

    readers = [threading.Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    try:
        for n in range(3):
            store.set_enabled_regions("aws", [f"us-east-{n}"])
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert store.holdings().regions == ["us-east-2"]


def test_a_failed_transaction_is_rolled_back(store):
    store.set_enabled_regions("aws", ["us-east-1"])

    def fail():
        with store.database.write() as connection:
            connection.execute("DELETE FROM enabled_regions")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert store.holdings().regions == ["us-east-1"]


def test_the_lock_files_keep_the_names_that_released_processes_use(store, files):
    with store.database.sole_daemon(), store.database.exclusive("import", 0), store.database.write():
        held = [FileLock(files.beside(f"{name}.lock"), timeout=0) for name in ("daemon", "import", "turn")]
        for lock in held:
            with pytest.raises(Timeout):
                lock.acquire()
    with FileLock(files.beside("gate.lock")), pytest.raises(Busy):
        Store(files, timeout=0).inventory()


def test_a_link_shares_the_locks_of_its_target(files, tmp_path):
    (tmp_path / "link.duckdb").symlink_to(files.database)

    assert StoreFiles.at(tmp_path / "link.duckdb") == files


@pytest.mark.parametrize(
    "text",
    [
        'IO Error: Could not set lock on file "prices.duckdb": Conflicting lock is held in duckdb (PID 7)',
        'IO Error: Cannot open file "p.duckdb": Zugriff verweigert.\n\nFile is already open in \nduckdb.exe (PID 7)',
    ],
    ids=["unix", "windows"],
)
def test_each_systems_lock_error_is_waited_out(text, store, files, monkeypatch):
    store.set_enabled_regions("aws", ["us-east-1"])
    attach, refusals = database.attached, [text] * 3

    def locked_at_first(*arguments):
        if refusals:
            raise duckdb.IOException(refusals.pop())
        return attach(*arguments)

    monkeypatch.setattr(database, "attached", locked_at_first)

    with pytest.raises(Busy, match="duckdb shell"):
        Store(files, timeout=0).holdings()
    assert Store(files).holdings().regions == ["us-east-1"]


def test_the_view_names_zones_as_our_own_account_does(aws, load, forecast, store):
    load(flat("us-east-1a", 7).with_columns(AvailabilityZone=pl.lit("us-east-1f")), flat("us-west-2b", 8))
    load(flat("eu-west-1c", 9).drop("AvailabilityZoneId"))
    aws(flat("us-east-1a", 10, now() - 60, days=2))
    forecast("collect")

    with store.database.read() as connection:
        zones = connection.execute("SELECT zone_name, zone_id, count(*) FROM spot_prices GROUP BY ALL ORDER BY 1")
        assert zones.fetchall() == [
            ("eu-west-1c", None, 31),
            ("us-east-1a", "use1-az1", 34),
            ("us-west-2b", "usw2-az2", 31),
        ]
