import polars as pl
import pytest

from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from storage.domain.evidence import INTERRUPTED, PROBES, RUNNING, RUNS, Evidence
from storage.domain.frames import RECORDS, ZONES, Catalogue, PriceBatch
from storage.domain.times import DAY, HOUR
from tests.prices import P4D, T0

OWN = "aws", P4D, "us-east-1", "us-east-1a", None, "own"
SEEN = Evidence(
    pl.DataFrame(
        [
            (*OWN, T0, 8, None),
            ("aws", P4D, "us-east-1", "us-east-1b", None, "import =lab", T0, 1, None),
            ("aws", "p5.48xlarge", "us-west-2", None, None, "", T0 + DAY, 4, 0),
            ("gcp", "a3-highgpu-8g", "us-central1", "us-central1-a", None, "import", T0 + HOUR, 4, 3),
        ],
        PROBES,
        orient="row",
    ),
    pl.DataFrame(
        [(*OWN, "windows", "0012", T0, T0 + HOUR, INTERRUPTED), (*OWN, None, "ab", T0, T0, RUNNING)], RUNS, orient="row"
    ),
)


@pytest.fixture
def full(store):
    """A store with that evidence, one price, and the id of our own zone."""
    zones = pl.DataFrame([("aws", "us-east-1", "us-east-1a", "use1-az6", None)], ZONES, orient="row")
    price = pl.DataFrame([("aws", "g5.xlarge", "linux", *OWN[2:4], "use1-az6", T0, 0.5)], RECORDS, orient="row")
    batch = PriceBatch("aws", "us-east-1", "linux", ("g5.xlarge",), T0, T0 + DAY, price)
    store.add_collected("aws", T0 + DAY, [batch], [Catalogue("aws", "us-east-1", zones=zones)])
    store.add_evidence("aws", SEEN, T0)
    return store


def evidence_in(database):
    seen = Store(StoreFiles.at(database)).evidence(9 * DAY)
    return [sorted(rows.rows(), key=str) for rows in (seen.probes, seen.runs)]


@pytest.mark.parametrize(
    ("words", "companion"),
    [
        (["out.csv"], "out.availability.csv"),
        (["out.jsonl"], "out.availability.jsonl"),
        (["lake", "--partition"], "lake.availability.parquet"),
    ],
)
def test_the_price_file_brings_the_same_evidence_back(words, companion, full, files, forecast, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("storage.db.export.availability._BATCH_ROWS", 5)

    written = forecast("export", *words, json=True)
    read = forecast("import", words[0], "--db", "new.duckdb", json=True)

    assert [(row["records"], row["probes"]) for row in written.rows + read.rows] == [(1, 0), (0, 4)] * 2
    assert (written.rows[1]["file"], read.codes) == (companion, [])
    assert evidence_in(tmp_path / "new.duckdb") == evidence_in(files.database)


def test_the_companion_is_read_once_and_missed_when_it_is_gone(full, forecast, tmp_path):
    prices, companion = tmp_path / "out.csv", tmp_path / "out.availability.csv"
    forecast("export", prices)
    assert ",'=lab,refused," in companion.read_text()

    again = forecast("import", prices, companion, json=True)
    assert [row["new_probes"] for row in again.rows] == [0, 0]
    assert "2 instance runs (0 new)" in again.json["summary"]

    companion.unlink()
    assert forecast("import", prices, json=True).codes == ["availability_missing"]


def test_only_an_exported_companion_is_replaced_or_removed(full, forecast, tmp_path):
    prices, companion = tmp_path / "out.csv", tmp_path / "out.availability.csv"
    companion.write_text("Timestamp,Requested,Available\n")
    assert "Choose another name" in forecast("export", prices, status=2).err
    assert not prices.exists()
    forecast("export", prices, "g5")
    assert companion.read_text() == "Timestamp,Requested,Available\n"

    companion.unlink()
    assert forecast("export", prices, "g5", "p5", json=True).rows[1]["probes"] == 1
    assert forecast("export", prices, "g5", json=True).codes == ["availability_removed"]
    assert not companion.exists()
    assert "availability" not in pl.read_csv(prices)["Provenance"][0]


def test_evidence_without_prices_is_exported_and_backed_up(store, files, forecast, tmp_path):
    store.add_evidence("aws", SEEN, T0)

    (row,) = forecast("export", tmp_path / "out.parquet", json=True).rows
    forecast("import", tmp_path / "out.parquet", "--account", "own", "--only", "p4d", "--db", tmp_path / "new.duckdb")
    forecast("backup", tmp_path / "copy.duckdb")

    probes, runs = evidence_in(files.database)
    assert row["file"] == str(tmp_path / "out.availability.parquet")
    assert evidence_in(tmp_path / "new.duckdb") == [probes[:2], runs]
    assert evidence_in(tmp_path / "copy.duckdb") == [probes, runs]
    assert "4 availability probes and 2 instance runs" in forecast("status").text


def test_simulated_evidence_never_enters_a_real_store(store, forecast, tmp_path):
    store.add_evidence("demo", SEEN, T0)
    forecast("export", tmp_path / "out.csv")

    refusal = forecast("import", tmp_path / "out.availability.csv", "--db", tmp_path / "new.duckdb", status=2)

    assert "simulated" in refusal.err
