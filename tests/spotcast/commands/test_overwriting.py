"""No option that writes a file can be pointed at what the user means to keep."""

import os
from pathlib import Path

import numpy as np
import pytest

from storage.db.store import Store
from tests.prices import flat, probes
from tests.storage.db.maintenance.test_backup import run_sql

WRITERS = {
    "out.png": ("history", "p4d", "--as-of", "latest", "--plot"),
    "out.csv": ("export",),
    "out.duckdb": ("backup",),
    "out.toml": ("plan", "--example"),
}


@pytest.fixture
def filled(load, fill_once, files):
    fill_once(lambda: load(flat("us-east-1a", 10)))
    Store(files).set_enabled_regions("aws", [])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("link", "victim"),
    [
        (Path.symlink_to, "prices.duckdb"),
        (Path.hardlink_to, "prices.duckdb"),
        (Path.symlink_to, "prices.duckdb.wal"),
        (Path.symlink_to, "prices.duckdb.turn.lock"),
        (Path.symlink_to, "prices.duckdb.outlook"),
        (Path.hardlink_to, "prices.duckdb.token"),
        (Path.symlink_to, "backup"),
    ],
)
def test_a_link_to_a_databases_file_is_refused(name, link, victim, filled, forecast, files, tmp_path):
    (tmp_path / "backup").write_bytes(files.database.read_bytes())
    link(tmp_path / name, tmp_path / victim)
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}

    forecast(*WRITERS[name], tmp_path / name, status=2)

    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


@pytest.mark.no_shortcuts
def test_the_name_of_a_log_is_refused_while_there_is_none(filled, forecast, files, tmp_path):
    flat("us-east-1a", 1).write_csv(tmp_path / "more.csv")

    for words in [
        ("backup",),
        ("plan", "--example"),
        ("export", "--partition"),
        ("import", tmp_path / "more.csv", "--db"),
    ]:
        assert "a file of the database" in forecast(*words, files.beside("wal"), status=2).err
    assert not files.beside("wal").exists()


def test_a_picture_replaces_a_picture_through_a_link_but_no_export(filled, forecast, tmp_path):
    forecast("export", tmp_path / "all.csv")
    (tmp_path / "export.svg").symlink_to(tmp_path / "all.csv")
    (tmp_path / "old.svg").write_text("<svg/>")
    (tmp_path / "latest.svg").symlink_to(tmp_path / "old.svg")

    assert "no picture" in forecast(*WRITERS["out.png"], tmp_path / "export.svg", status=2).err
    forecast(*WRITERS["out.png"], tmp_path / "latest.svg")
    assert "p4d" in (tmp_path / "old.svg").read_text()


def test_an_export_does_not_replace_a_pipe(filled, forecast, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")

    assert "only an exported file" in forecast("export", tmp_path / "pipe.csv", status=2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_simulated_data_never_replaces_a_real_export(suffix, filled, load, forecast, files, tmp_path):
    files.demo.database.write_bytes(files.database.read_bytes())
    run_sql(files.demo.database, "UPDATE loads SET source = 'demo'")
    simulated = "--db", files.demo.database
    load(probes("us-east-1a", np.ones(5)))
    prices, evidence = tmp_path / f"out.{suffix}", tmp_path / f"out.availability.{suffix}"
    forecast("export", prices)
    before = prices.read_bytes(), evidence.read_bytes()

    assert "holds real data" in forecast("export", prices, *simulated, status=2).err
    assert prices.read_bytes() == before[0]

    prices.unlink()
    forecast("export", prices, *simulated)
    forecast("export", prices, *simulated)
    assert evidence.read_bytes() == before[1]
    forecast("export", prices)
    assert b"Simulated" not in prices.read_bytes()
