import json
import lzma
import os
import subprocess

import polars as pl
import pytest

from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from tests.conftest import COMMAND, program
from tests.storage.db.maintenance.test_backup import commit_to_the_log, regions_in
from tests.storage.test_released_formats import AS_OF, RELEASED

pytestmark = pytest.mark.slow


def as_plain_user(*words, status=0):
    """Root may write anywhere, so it gives up that right first."""
    prefix = []
    if os.geteuid() == 0:
        prefix = [program("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    command = [*prefix, *COMMAND, *map(str, words), "--format", "json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stderr if status else json.loads(result.stdout)["rows"]


@pytest.mark.parametrize("is_migrated", [True, False], ids=["current format, with lock files", "format 1, with none"])
def test_commands_that_only_read_work_in_a_read_only_folder(is_migrated, forecast, tmp_path, monkeypatch):
    folder, temporary = tmp_path / "snapshot", tmp_path / "temporary"
    folder.mkdir()
    temporary.mkdir()
    database = folder / "prices.duckdb"
    database.write_bytes(lzma.decompress((RELEASED / "database-1.xz").read_bytes()))
    monkeypatch.setenv("SPOTCAST_DB", str(database))
    monkeypatch.setenv("TMPDIR", str(temporary))
    if is_migrated:
        Store(StoreFiles(database)).database.migrate()
    commit_to_the_log(database, "late")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for path in before:
        path.chmod(0o444)
    folder.chmod(0o555)
    records = pl.read_csv(RELEASED / "export-1.csv").height

    assert sum(row["records"] for row in as_plain_user("status")) == records
    assert as_plain_user("export", tmp_path / "all.csv")[0]["records"] == records
    assert as_plain_user("backup", tmp_path / "copy.duckdb")[0]["records"] == records
    assert as_plain_user("best-window", "p4d", *AS_OF)
    assert as_plain_user("best-window", "p4d", "--offline", "--max-age", "9999d")
    assert "permissions" in as_plain_user("restore", tmp_path / "copy.duckdb", status=1)
    assert "Permission denied" in as_plain_user("backup", folder / "copy.duckdb", status=1)

    assert "late" in regions_in(tmp_path / "copy.duckdb")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert list(temporary.iterdir()) == []
