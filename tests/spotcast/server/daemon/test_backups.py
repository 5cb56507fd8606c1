import pytest

from tests.prices import flat, now


@pytest.mark.slow
def test_the_daemon_backs_up_and_a_restore_waits_for_it_to_stop(load, spawn, forecast, tmp_path):
    load(flat("us-east-1a", 10, now()))
    folder = tmp_path / "backups"
    options = "--backup-dir", folder, "--backup-every", "1s", "--backup-keep", "1", "--interval", "1s"
    daemon = spawn("serve", "--offline", "--listen", "127.0.0.1:0", *options)
    made = (line.split()[-1] for line in daemon.stderr if "Backed up to" in line)
    first, second = next(made), next(made)

    assert "A daemon is using" in forecast("restore", tmp_path / "0.parquet", status=1).err
    daemon.terminate()
    assert daemon.wait(30) == 0
    newest = max(folder.glob("*.duckdb"))
    assert first < second <= str(newest)
    assert not (folder / first).exists()
    assert forecast("restore", newest, json=True).rows[0]["records"] == 31
