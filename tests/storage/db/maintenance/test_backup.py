import os
import shutil
import signal
import subprocess
import sys

import duckdb
import pytest

from storage.db.engine import drafts
from storage.db.engine.files import StoreFiles
from storage.db.export.records import Export
from storage.db.maintenance import backup
from storage.db.store import Store
from storage.domain.errors import SpotcastError
from storage.domain.evidence import Evidence
from tests.conftest import duckdb_shell
from tests.prices import T0, flat


@pytest.fixture
def filled(load, fill_once, files):
    fill_once(lambda: load(flat("us-east-1a", 10)))
    files.replace_token()


@pytest.fixture
def copy(filled, store, tmp_path):
    backup.back_up(store.database, tmp_path / "copy.duckdb")
    return tmp_path / "copy.duckdb"


def run_sql(path, statement):
    with duckdb.connect(path) as connection:
        connection.execute(statement)


def commit_to_the_log(path, region):
    """Leaves what a writer leaves that is killed after its commit."""
    insert = f"INSERT INTO enabled_regions (provider, region) VALUES ('aws', '{region}')"
    run_sql(path, f"PRAGMA disable_checkpoint_on_shutdown; {insert}")
    assert path.with_name(f"{path.name}.wal").stat().st_size


def regions_in(path):
    return Store(StoreFiles.at(path)).holdings().regions


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)


def flip_in_records(path):
    with duckdb.connect(path, read_only=True) as connection:
        query = "SELECT max(block_id) FROM pragma_storage_info('records') WHERE column_name = 'time'"
        (block,) = connection.execute(query).fetchone()
    flip(path, 3 * 4096 + block * 65536 + 100)


DAMAGE = {
    "a bit of the records": flip_in_records,
    "a bit of the header": lambda path: flip(path, 4200),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "lost records": lambda path: run_sql(path, f"DELETE FROM records WHERE time = {T0 - 86400}"),
    "a lost pool": lambda path: run_sql(path, "DELETE FROM pools"),
    "a lost table": lambda path: run_sql(path, "DROP TABLE quotas"),
}
UNRECOGNISABLE = {"a bit of the magic": lambda path: flip(path, 9), "emptied": lambda path: os.truncate(path, 0)}


def hidden(folder):
    return sorted(path.name for path in folder.glob(".*"))


@pytest.mark.parametrize("damage", DAMAGE | UNRECOGNISABLE)
def test_a_damaged_database_gives_no_backup_and_can_be_restored(damage, copy, forecast, files, tmp_path):
    (DAMAGE | UNRECOGNISABLE)[damage](files.database)
    damaged = files.database.read_bytes()

    error = forecast("backup", tmp_path / "bad.duckdb", status=1).err

    assert f"{files.database} is damaged" in error
    assert "forecast restore" in error
    assert not list(tmp_path.glob("bad*"))
    row = forecast("restore", copy, json=True).rows[0]
    assert (tmp_path / row["kept"]).read_bytes() == damaged
    assert forecast("backup", tmp_path / "good.duckdb", json=True).rows[0]["records"] == row["records"] == 31
    assert hidden(tmp_path) == []


@pytest.mark.slow
def test_no_flipped_bit_reaches_the_data_of_a_backup(copy, files, tmp_path):
    def contents(path):
        with duckdb.connect(path, read_only=True) as connection:
            tables = connection.execute("SHOW TABLES").fetchall()
            return [sorted(connection.execute(f"FROM {name}").fetchall(), key=str) for (name,) in tables]

    refused = 0
    for position in [100, 4200, 8300, *range(3 * 4096 + 999, copy.stat().st_size, 65536)]:
        shutil.copyfile(copy, files.database)
        flip(files.database, position)
        try:
            backup.back_up(Store(files).database, tmp_path / f"{position}.duckdb")
        except SpotcastError:
            refused += 1
        else:  # the block was not in use
            assert contents(tmp_path / f"{position}.duckdb") == contents(copy)
    assert refused > 5


def test_other_commands_say_how_to_restore_too(filled, forecast, files, tmp_path):
    flip_in_records(files.database)

    for command in [("export", tmp_path / "all.csv"), ("history", "p4d", "--as-of", "latest")]:
        assert "forecast restore" in forecast(*command, status=1).err


def test_a_backup_holds_commits_that_were_still_in_the_log(filled, forecast, files, tmp_path):
    commit_to_the_log(files.database, "late")

    forecast("backup", tmp_path / "copy.duckdb")

    assert [path.name for path in tmp_path.glob("copy*")] == ["copy.duckdb"]
    assert regions_in(tmp_path / "copy.duckdb") == ["late"]


def test_an_unfinished_import_is_no_damage(filled, store, files, tmp_path):
    run_sql(files.database, "INSERT INTO loads VALUES (9, 'import', 'x', NULL, false, 0)")
    run_sql(files.database, "INSERT INTO records VALUES (1, 5, 1, 9)")

    assert backup.back_up(store.database, tmp_path / "copy.duckdb").records == 31


def test_a_backup_touches_no_other_file(filled, forecast, files, tmp_path):
    users = [tmp_path / name for name in ("x.part", "x.part.wal", ".x.0123abcd.part", "y.wal")]
    for path in users:
        path.write_text("mine")
    (tmp_path / "dangling").symlink_to(files.beside("wal"))

    forecast("backup", tmp_path / "x")

    assert "never replaces" in forecast("backup", tmp_path / "x", status=2).err
    assert "never replaces" in forecast("backup", tmp_path / "dangling", status=2).err
    assert "y.wal exists" in forecast("backup", tmp_path / "y", status=2).err
    assert "Can't write" in forecast("backup", tmp_path / "absent" / "x", status=1).err
    assert not (tmp_path / "absent").exists()
    assert {path.read_text() for path in users} == {"mine"}


def test_restoring_keeps_the_database_with_its_log_and_can_be_undone(copy, forecast, files, tmp_path):
    commit_to_the_log(files.database, "late")
    before = files.database.read_bytes(), files.beside("wal").read_bytes()
    files.outlook.write_text("outdated")
    files.database.chmod(0o600)
    fingerprint = files.fingerprint()

    kept = StoreFiles(tmp_path / forecast("restore", copy, json=True).rows[0]["kept"])

    assert (kept.database.read_bytes(), kept.beside("wal").read_bytes()) == before
    assert (regions_in(files.database), files.outlook.exists()) == ([], False)
    assert files.fingerprint() != fingerprint
    assert files.database.stat().st_mode & 0o777 == 0o600
    assert [path.name for path in tmp_path.glob("copy*")] == ["copy.duckdb"]
    assert forecast("restore", kept.database, json=True).rows[0]["kept"] != str(kept.database)
    assert regions_in(files.database) == ["late"]


def test_a_backup_that_was_copied_over_a_killed_writers_database(copy, store, forecast, files):
    store.set_enabled_regions("aws", ["later"])
    commit_to_the_log(files.database, "last")
    shutil.copyfile(copy, files.database)

    assert "forecast restore" in forecast("status", status=1).err
    forecast("restore", copy)
    assert forecast("status", json=True).rows[0]["records"] == 31


def test_restoring_where_there_is_no_database(copy, forecast, tmp_path):
    new = "--db", tmp_path / "new" / "prices.duckdb"

    assert forecast("restore", copy, *new, json=True).rows[0]["kept"] is None
    assert forecast("status", *new, json=True).rows[0]["records"] == 31


def as_other_programs(path):
    path.unlink()
    run_sql(path, "CREATE TABLE recipes (name TEXT)")


def as_blank(path):
    path.unlink()
    run_sql(path, "SELECT 1")


def as_the_database(path):
    path.unlink()
    path.hardlink_to(path.with_name("prices.duckdb"))


UNFIT = {
    **{name: (damage, 2, "copy.duckdb is damaged") for name, damage in DAMAGE.items()},
    "missing": (os.remove, 2, "is no backup"),
    "an export": (lambda path: path.write_text("Timestamp,SpotPrice\n"), 2, "forecast import"),
    "another program's": (as_other_programs, 2, "not a spotcast database"),
    "blank": (as_blank, 2, "not a spotcast database"),
    "newer": (lambda path: run_sql(path, "UPDATE spotcast_schema SET version = 99"), 1, "newer spotcast"),
    "simulated": (lambda path: run_sql(path, "UPDATE loads SET source = 'demo'"), 2, "holds simulated prices"),
    "the database": (as_the_database, 2, "the database itself"),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_an_unfit_backup_changes_nothing(kind, copy, forecast, files, tmp_path):
    spoil, status, cause = UNFIT[kind]
    spoil(copy)
    before = files.database.read_bytes(), files.fingerprint()

    assert cause in forecast("restore", copy, status=status).err

    assert (files.database.read_bytes(), files.fingerprint()) == before
    assert hidden(tmp_path) + list(tmp_path.glob("*replaced*")) == []


def test_only_a_database_of_the_same_kind_is_replaced(copy, forecast, files, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    Store(files.demo).add_evidence("demo", Evidence(), T0)

    assert "not replaced" in forecast("restore", copy, "--db", tmp_path / "notes.txt", status=2).err
    assert "holds real prices" in forecast("restore", copy, "--db", files.demo.database, status=2).err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_restoring_is_refused_beside_a_daemon_or_an_import(copy, store, forecast):
    with store.database.sole_daemon():
        assert "A daemon is using" in forecast("restore", copy, status=1).err
    with store.database.exclusive("import", 0):
        assert "An import" in forecast("restore", copy, status=1).err


@pytest.mark.slow
def test_restoring_is_refused_beside_a_shell(copy, files):
    with duckdb_shell(files), pytest.raises(SpotcastError, match="duckdb shell"):
        backup.restore(Store(files, timeout=0.2).database, copy, False, T0)


def test_an_export_notices_a_restore(copy, load, store):
    load(flat("us-east-1b", 11))
    export = Export(store.database, lambda types: types["instance_type"].to_list())
    backup.restore(store.database, copy, False, T0)

    with pytest.raises(SpotcastError, match="changed during the export"):
        list(export.batches())


# Runs the program, and signals it just before its Nth renaming or deletion of a file.
SIGNAL_AT_STEP = """
import os, sys
number, steps = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def count(event, arguments):
    global steps
    if event in ("os.rename", "os.remove") and os.path.lexists(arguments[0]):
        steps -= 1
        if steps == 0:
            os.kill(os.getpid(), number)
sys.dont_write_bytecode = True
sys.addaudithook(count)
from spotcast.cli.main import main
main()
"""


def signalled(number, step, *words):
    command = [sys.executable, "-c", SIGNAL_AT_STEP, str(int(number)), str(step), *map(str, words)]
    return subprocess.run(command, capture_output=True, check=False).returncode


@pytest.mark.slow
def test_a_restore_that_is_killed_at_any_step_loses_nothing(copy, files, tmp_path):
    commit_to_the_log(files.database, "late")
    outcomes = []
    for step in range(1, 30):
        place = StoreFiles(tmp_path / str(step) / "prices.duckdb")
        place.database.parent.mkdir()
        shutil.copyfile(files.database, place.database)
        shutil.copyfile(files.beside("wal"), place.beside("wal"))

        status = signalled(signal.SIGKILL, step, "restore", copy, "--db", place.database)

        outcomes.append(regions_in(place.database))
        kept = [regions_in(path) for path in place.database.parent.glob("*replaced*.duckdb")]
        assert ["late"] in [outcomes[-1], *kept]
        assert kept in ([], [["late"]])
        backup.restore(Store(place).database, copy, False, T0)
        assert hidden(place.database.parent) + list(place.database.parent.glob("*.tmp")) == []
        if status == 0:
            break
    assert (status, outcomes[:4], outcomes[-1]) == (0, [["late"]] * 4, [])


@pytest.mark.slow
@pytest.mark.parametrize("words", [("backup", "a"), ("export", "a.csv"), ("export", "a", "--partition")], ids=str)
def test_drafts_go_on_sigterm_or_with_the_next_run(words, filled, forecast, tmp_path, monkeypatch):
    folder = tmp_path / "out"
    folder.mkdir()
    monkeypatch.chdir(folder)

    assert signalled(signal.SIGTERM, 1, *words) == -signal.SIGTERM
    assert list(folder.iterdir()) == []
    assert signalled(signal.SIGKILL, 1, *words) == -signal.SIGKILL
    assert hidden(folder) != []
    forecast(*words)
    assert [path.name for path in folder.iterdir()] == [words[1]]


def test_a_draft_in_progress_is_left_alone(tmp_path):
    with drafts.scratch_folder(tmp_path) as first, drafts.scratch_folder(tmp_path) as second:
        assert (first.is_dir(), second.is_dir()) == (True, True)
    assert hidden(tmp_path) == []
