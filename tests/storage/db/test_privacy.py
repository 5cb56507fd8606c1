"""Nothing that is made from a database is more open than the database."""

import lzma
import os
import stat

import pytest

from spotcast.config.settings import load_settings
from spotcast.service.backups import BackupSchedule
from storage.db.engine.files import narrow_access
from tests.prices import T0, flat
from tests.storage.test_released_formats import RELEASED

QUERY = "best-window", "p4d", "--offline", "--max-age", "9999d"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_backups_copies_and_caches_get_the_databases_mode(mode, forecast, files, tmp_path):
    files.database.write_bytes(lzma.decompress((RELEASED / "database-2.xz").read_bytes()))
    files.database.chmod(mode)

    forecast("import", RELEASED / "export-1.csv")
    forecast(*QUERY)
    forecast("backup", tmp_path / "copy.duckdb")
    BackupSchedule.of(load_settings({"backup_dir": str(tmp_path)})).run_if_due(T0)
    forecast("restore", tmp_path / "copy.duckdb", "--db", tmp_path / "restored.duckdb")

    modes = {path.name: mode_of(path) for path in tmp_path.glob("*.duckdb*")}
    assert {files.outlook.name, files.models.name} < set(modes)
    assert len(list(tmp_path.glob("*.duckdb"))) == 5
    assert modes == dict.fromkeys(modes, mode)


def test_what_was_cached_earlier_follows_the_database(load, forecast, files):
    load(flat("us-east-1a", 10))
    forecast(*QUERY)
    files.beside("public").mkdir()
    (files.beside("public") / "last-check").touch()
    files.beside("notes").touch()
    files.database.chmod(0o600)

    forecast(*QUERY)

    made = [files.outlook, files.models, files.beside("public"), files.beside("public") / "last-check"]
    assert list(map(mode_of, made)) == [0o600, 0o600, 0o700, 0o600]
    assert mode_of(files.beside("notes")) == 0o644


def test_the_log_is_private_while_it_lasts(store, files):
    store.set_enabled_regions("aws", [])
    files.database.chmod(0o600)

    with store.database.write():
        assert mode_of(files.beside("wal")) == 0o600

    assert not files.beside("wal").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_another_group_gets_only_what_anyone_does(files):
    files.database.touch(0o640)
    os.chown(files.database, -1, os.getegid() + 1)
    files.outlook.touch(0o644)

    narrow_access(files.outlook, files.database)

    assert mode_of(files.outlook) == 0o600
