"""Only a write migrates, after keeping a copy, and never under an older release."""

import errno
import lzma

import duckdb
import pytest
from filelock import FileLock

from storage.db.engine import schema
from tests.prices import flat, now
from tests.storage.db.maintenance.test_backup import flip_in_records
from tests.storage.test_released_formats import AS_OF, RELEASED

ANY_AGE = "--max-age", "9999d"
PRICES = RELEASED / "export-1.csv"


@pytest.fixture
def old(files):
    """A database of format 2, and its bytes."""
    files.database.write_bytes(lzma.decompress((RELEASED / "database-2.xz").read_bytes()))
    return files.database.read_bytes()


def format_of(path):
    with duckdb.connect(path, read_only=True) as connection:
        return schema.stored_version(connection)


def copies(files):
    return list(files.database.parent.glob("prices.format-*"))


def test_reading_leaves_an_older_database_alone(old, forecast, files, tmp_path, caplog):
    for command in [
        ["status"],
        ["import", PRICES, "--dry-run"],
        ["export", tmp_path / "all.csv"],
        ["backup", tmp_path / "copy.duckdb"],
        ["history", "p4d", *AS_OF],
        ["best-window", "p4d", "--offline", *ANY_AGE],
        ["prices", "p4d", *ANY_AGE],  # which finds no credentials
    ]:
        assert forecast(*command, json=True).rows, command
        assert files.database.read_bytes() == old, command
    assert (copies(files), caplog.messages) == ([], [])


def test_a_collection_that_gets_nothing_leaves_it_alone(old, aws, forecast, files):
    aws(flat("us-east-1a", 10)).fail("InternalError")

    forecast("collect", "p4d", "--region", "us-east-1", status=1)

    assert files.database.read_bytes() == old


def test_a_write_says_that_it_migrates_and_keeps_a_copy(old, forecast, files, caplog):
    forecast("import", PRICES)
    forecast("import", PRICES)

    (kept,), (message,) = copies(files), caplog.messages
    assert (kept.read_bytes(), format_of(files.database)) == (old, len(schema.MIGRATIONS))
    assert "from format 2" in message
    assert str(kept) in message


def test_without_room_for_the_copy_nothing_is_migrated(old, forecast, files, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("shutil.copyfile", full)

    assert "No space left" in forecast("import", PRICES, status=1).err
    assert (files.database.read_bytes(), copies(files)) == (old, [])


def test_a_damaged_database_is_not_migrated(load, forecast, files, monkeypatch):
    load(flat("us-east-1a", 10))
    flip_in_records(files.database)
    before = files.database.read_bytes()
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE loads ADD note TEXT"])

    assert "damaged" in forecast("import", PRICES, status=1).err
    assert (files.database.read_bytes(), copies(files)) == (before, [])


@pytest.mark.parametrize("task", ["daemon", "import"])
def test_nothing_migrates_under_an_older_release(task, old, aws, forecast, files):
    fake = aws(flat("us-east-1a", 10, now() - 60, days=1))

    with FileLock(files.beside(f"{task}.lock")):
        for command in [["import", PRICES], ["collect"]]:
            assert f"An older spotcast's {task} is using" in forecast(*command, status=1).err

    assert (files.database.read_bytes(), copies(files), fake.calls) == (old, [], [])


def test_a_query_beside_an_older_daemon_answers_and_leaves_its_caches(old, aws, forecast, files):
    aws(flat("us-east-1a", 10, now() - 60, days=1))
    for cache in (files.outlook, files.models):
        cache.write_bytes(b"the daemon's")

    with FileLock(files.beside("daemon.lock")):
        answer = forecast("best-window", "p4d", *ANY_AGE, json=True)

    assert answer.rows
    assert "Stop that daemon or upgrade it" in answer.out
    assert files.database.read_bytes() == old
    assert files.outlook.read_bytes() == files.models.read_bytes() == b"the daemon's"


def test_our_own_daemon_is_no_obstacle(old, forecast, files, store):
    with store.database.sole_daemon():
        forecast("import", PRICES)

    assert format_of(files.database) == len(schema.MIGRATIONS)
