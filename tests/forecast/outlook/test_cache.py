import shutil
import subprocess
import sys

import pytest

from forecast.outlook import cache
from tests.forecast.snapshots import outlook_of
from tests.prices import flat, now

QUERY = "best-window", "p4d"


@pytest.fixture
def published(load, forecast, files):
    load(flat("us-east-1a", 10, now()))
    forecast(*QUERY)
    return files.outlook


@pytest.fixture
def file_alone(tmp_path):
    """An outlook's file with no store behind it, and the fingerprint that it carries."""
    outlook = outlook_of(flat("us-east-1a", 10))
    cache.publish(outlook, tmp_path / "outlook", tmp_path)
    return tmp_path / "outlook", outlook.fingerprint


def test_any_flipped_bit_or_lost_tail_is_noticed(file_alone):
    path, fingerprint = file_alone
    whole = path.read_bytes()
    assert cache.load(path, fingerprint).pools.height == 1

    for at in range(0, len(whole), len(whole) // 60):
        for damaged in (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], whole[:at]):
            path.write_bytes(damaged)
            assert cache.load(path, fingerprint) is None


def test_a_damaged_outlook_is_rebuilt(published, forecast, files):
    published.write_bytes(b"rubbish")

    assert forecast(*QUERY, json=True).rows[0]["cost_usd"] == 80
    assert cache.load(published, files.fingerprint())


def test_another_version_is_not_read(file_alone, monkeypatch):
    assert cache.load(*file_alone)
    monkeypatch.setattr(cache, "VERSION", -1)

    assert cache.load(*file_alone) is None


def test_new_records_and_a_restored_backup_both_outdate_it(published, load, forecast, files, tmp_path):
    shutil.copy2(files.database, tmp_path / "backup")
    load(flat("us-east-1b", 5, now()))
    assert forecast(*QUERY, json=True).rows[0]["cost_usd"] == 40

    shutil.copy2(tmp_path / "backup", files.database)
    assert forecast(*QUERY, json=True).rows[0]["cost_usd"] == 80


def test_as_of_neither_reads_nor_writes_it(load, forecast, files, monkeypatch):
    load(flat("us-east-1a", 10, now()))
    monkeypatch.delattr(cache, "load")

    forecast(*QUERY, "--as-of", "latest")
    assert not files.outlook.exists()


@pytest.mark.parametrize(("words", "unwanted"), [(QUERY, "duckdb boto3 statsmodels"), (["--help"], "polars numpy")])
def test_quick_commands_import_nothing_slow(words, unwanted, request):
    if words == QUERY:
        request.getfixturevalue("published")
    script = f"import sys; from spotcast.cli.main import run; assert run({words!r}) == 0; print(*sys.modules)"

    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert not set(unwanted.split()) & set(modules)


def test_a_query_reads_its_own_types_whole_and_a_sample_of_the_rest(load, forecast, files, monkeypatch):
    monkeypatch.setattr(cache, "_BLOCK_POOLS", 2)
    types = ["g5.xlarge", "p4d.24xlarge", "p5.48xlarge"]
    load(*(flat(f"us-east-1{zone}", 1, now(), days=2, instance_type=name) for name in types for zone in "abc"))
    whole = forecast("best-window", "h100", "p4dd", json=True)

    assert cache.load(files.outlook, None, ["h100"]).pools["instance_type"].rle().struct["len"].to_list() == [
        3,
        1,
        3,
    ]
    again = forecast("best-window", "h100", "p4dd", "--offline", json=True)
    assert ([row["availability_zone"] for row in again.rows], "Did you mean p4d" in again.err) == (
        [row["availability_zone"] for row in whole.rows],
        True,
    )
