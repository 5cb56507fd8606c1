"""What a release stored must open in every later one. The files hold made-up prices, and are never changed."""

import lzma
from pathlib import Path

import duckdb
import polars as pl
import pytest

from storage.db.engine import schema
from storage.domain.evidence import PROBES, Evidence
from storage.domain.times import DAY, WEEK
from tests.prices import T0

RELEASED = Path(__file__).with_name("released")
AS_OF = "--as-of", "2024-03-01T00:00:00Z"


@pytest.fixture(params=range(1, len(schema.MIGRATIONS) + 1))
def export(request, files, monkeypatch):
    """That format's export of its database, which is put in place."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")  # which collected it
    files.database.write_bytes(lzma.decompress((RELEASED / f"database-{request.param}.xz").read_bytes()))
    return RELEASED / f"export-{request.param}.csv"


def assert_same_export(again, released):
    """Compares the prices, and the availability file of formats that have one. Later releases may add columns."""
    for path in RELEASED.glob(f"{released.stem}.*"):
        then = pl.read_csv(path)
        now = pl.read_csv(again.with_name(path.name.replace(released.stem, again.stem)))
        assert now.select(then.columns).rows() == then.rows()


def test_a_released_database_opens_whole(export, forecast, tmp_path):
    forecast("export", tmp_path / "again.csv")
    best = forecast("best-window", "p4d", "--region", "us-west-2", *AS_OF, json=True).rows[0]

    assert_same_export(tmp_path / "again.csv", export)
    assert [best[field] for field in ("interruption_high_ratio", "placement_score", "quota_vcpus")] == [0.1, 9, 192]
    assert forecast("types", "p4d", "--offline", json=True).rows[0]["vcpus"] == 96


def test_a_released_export_imports_whole(export, forecast, tmp_path):
    new = "--db", tmp_path / "new.duckdb"

    assert forecast("import", export, *new, json=True).codes == []

    history = "history", "*", "--provider", "aws,azure,gcp", *AS_OF
    assert forecast(*history, *new, json=True).rows == forecast(*history, json=True).rows


@pytest.mark.parametrize("export", [2], indirect=True)
def test_a_released_export_brings_its_evidence(export, forecast, tmp_path):
    new = "--db", tmp_path / "new.duckdb"

    forecast("import", export, *new)
    forecast("export", tmp_path / "again.csv", *new)

    then = pl.read_csv(export.with_suffix(".availability.csv"))
    assert pl.read_csv(tmp_path / "again.availability.csv").select(then.columns).rows() == then.rows()


@pytest.mark.parametrize("export", [2, 3], indirect=True)
def test_what_no_export_holds_is_read_too(export, store):
    snapshot = store.snapshot(DAY, T0)

    assert store.usage_held("aws").covered == {("us-east-1", "spot requests"): [(T0 - 3 * DAY, T0)]}
    assert sorted(store.reserved_rates(T0)["usd_per_hour"]) == [12.125, 12.125, 24.5, 24.5]
    assert snapshot.interruption_rates.filter(provider="gcp")["high_ratio"].to_list() == [0.1875]
    assert snapshot.specs.select("architecture", "accelerator_vendor").rows() == [("x86", "nvidia")]
    assert sorted(snapshot.regions) == ["us-east-1", "us-west-2"]
    with store.database.read() as connection:
        assert [name for name in schema.tables_of(2) if not connection.execute(f"FROM {name}").fetchall()] == []


@pytest.mark.parametrize("export", [3], indirect=True)
def test_a_released_database_keeps_its_accounts_apart(export, store, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")

    snapshot = store.snapshot(DAY, T0)

    assert (snapshot.regions, snapshot.quotas["vcpus"].to_list()) == (["us-west-2"], [768])
    assert snapshot.evidence.runs.is_empty()


def test_a_released_database_accepts_evidence(export, store):
    probe = ("aws", "p4d.24xlarge", "us-west-2", None, "usw2-az1", "", T0, 4, 3)
    before = store.evidence(WEEK).probes.rows()

    assert store.add_evidence("import", Evidence(pl.DataFrame([probe], PROBES, orient="row")), T0) == 1
    assert sorted(store.evidence(WEEK).probes.rows()) == sorted([*before, probe])
    assert store.inventory().regions["records"].sum() == pl.read_csv(export).height


def test_a_failed_migration_leaves_a_released_database_as_it_was(export, files, store, monkeypatch):
    def contents():
        with duckdb.connect(files.database, read_only=True) as connection:
            tables = connection.execute("SHOW TABLES").fetchall()
            return {
                name: connection.execute(f"SELECT count(*), bit_xor(hash(t)) FROM {name} t").fetchall()
                for (name,) in tables
            }

    before = contents()
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "SELECT no_such_column"])

    with pytest.raises(duckdb.BinderException):
        store.set_enabled_regions("aws", [])

    assert contents() == before
    assert list(files.database.parent.glob("*.duckdb")) == [files.database]


def test_the_view_of_a_released_database_gets_zone_names(export, store):
    with store.database.read() as connection:
        names = connection.execute("SELECT zone_name FROM spot_prices WHERE zone_id IS NOT NULL").fetchall()

    exported = pl.read_csv(export).drop_nulls("AvailabilityZoneId")["AvailabilityZone"]
    assert names
    assert sorted(name for (name,) in names) == sorted(exported)


def test_a_released_backup_is_restored_in_the_current_format(export, forecast, files, tmp_path):
    before = files.database.read_bytes()
    forecast("backup", tmp_path / "old.duckdb")

    restored = forecast("restore", tmp_path / "old.duckdb", "--db", tmp_path / "new.duckdb", json=True).rows[0]

    assert restored["records"] == pl.read_csv(export).height
    assert files.database.read_bytes() == (tmp_path / "old.duckdb").read_bytes() == before
    with duckdb.connect(tmp_path / "new.duckdb", read_only=True) as connection:
        assert schema.stored_version(connection) == len(schema.MIGRATIONS)
