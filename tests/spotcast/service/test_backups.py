import os
import shutil

import pytest

from spotcast.config.settings import load_settings
from spotcast.service.backups import BackupSchedule
from storage.db.store import Store
from storage.domain.errors import SpotcastError
from storage.domain.times import DAY, HOUR
from tests.prices import T0, flat
from tests.storage.db.maintenance.test_backup import flip_in_records


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "backups"


@pytest.fixture
def started(load, fill_once, folder):
    """Makes the schedule anew, as a restart does."""
    fill_once(lambda: load(flat("us-east-1a", 10)))
    return lambda keep=2: BackupSchedule.of(load_settings({"backup_dir": str(folder), "backup_keep": keep}))


def test_there_is_nothing_to_do_without_a_folder_or_a_database(folder):
    schedule = BackupSchedule.of(load_settings({"backup_dir": str(folder)}))

    assert BackupSchedule.of(load_settings({})) is None
    assert (schedule.run_if_due(T0), schedule.last_good_at(T0)) == (None, None)


def test_restarts_neither_skip_nor_multiply_backups(started, folder):
    made = {hours: started().run_if_due(T0 + hours * HOUR) for hours in (0, 1, 23, 24, 30, 100)}

    assert [hours for hours, path in made.items() if path] == [0, 24, 100]
    assert sorted(folder.iterdir()) == [made[24], made[100]]
    assert started().last_good_at(T0 + 101 * HOUR) == T0 + 100 * HOUR


def test_only_its_own_files_are_rotated(started, folder):
    first = started().run_if_due(T0)
    names = [f"{first.name}.keep", f"my-{first.name}", "prices.duckdb", "prices-00000000-20200101T000000Z.duckdb"]
    for name in [*names, first.name.replace("20240301", "20249999")]:
        shutil.copyfile(first, folder / name)
    others = set(folder.iterdir()) - {first}

    second = started(keep=1).run_if_due(T0 + DAY)

    assert set(folder.iterdir()) == {second, *others}


def test_a_bad_backup_pushes_out_no_good_one(started, folder, files):
    schedule = started(keep=1)
    good = schedule.run_if_due(T0)
    flip_in_records(files.database)

    with pytest.raises(SpotcastError, match="damaged"):
        schedule.run_if_due(T0 + DAY)

    assert list(folder.iterdir()) == [good]
    assert schedule.last_good_at(T0 + DAY) == started().last_good_at(T0 + DAY) == T0


def test_a_new_database_leaves_a_lost_ones_backups(started, folder, files):
    of_lost = started(keep=1).run_if_due(T0)
    files.database.unlink()
    Store(files).set_enabled_regions("aws", [])

    of_new = started(keep=1).run_if_due(T0 + DAY)

    assert set(folder.iterdir()) == {of_lost, of_new}


def test_a_clock_that_was_ahead_stops_no_backups(started, folder):
    from_the_future = started(keep=1).run_if_due(T0 + 900 * DAY)

    made = [started(keep=1).run_if_due(T0 + days * DAY) for days in (0, 1)]

    assert set(folder.iterdir()) == {from_the_future, made[1]}


def test_a_folder_that_cannot_be_made(started, folder):
    folder.write_text("a file")

    with pytest.raises(SpotcastError, match="Can't keep backups"):
        started().run_if_due(T0)
    assert started().last_good_at(T0) is None


def schedule_of(database, folder):
    return BackupSchedule.of(load_settings({"db": str(database), "backup_dir": str(folder), "backup_keep": 1}))


@pytest.mark.parametrize("how", ["restored", "copied with all beside it"])
def test_a_copy_elsewhere_leaves_the_originals_backups(how, started, folder, files, forecast, tmp_path):
    original = started().run_if_due(T0)
    staging = tmp_path / "staging" / files.database.name
    if how == "restored":
        forecast("restore", original, "--db", staging)
    else:
        shutil.copytree(tmp_path, staging.parent, ignore=shutil.ignore_patterns("staging", "backups"))

    assert schedule_of(staging, folder).last_good_at(T0) is None
    made = [schedule_of(staging, folder).run_if_due(T0 + hours * HOUR) for hours in (1, 25)]

    assert set(folder.iterdir()) == {original, made[1]}
    assert started().last_good_at(T0 + 2 * DAY) == T0


@pytest.mark.parametrize("how", ["restored", "copied with all beside it"])
def test_another_container_with_the_same_path_leaves_them_too(how, started, folder, files, forecast, tmp_path):
    path = tmp_path / "data" / files.database.name
    path.parent.mkdir()
    files.database.rename(path)
    original = schedule_of(path, folder).run_if_due(T0)
    first_volume = path.parent.rename(tmp_path / "first volume")
    if how == "restored":
        forecast("restore", original, "--db", path)
    else:
        shutil.copytree(first_volume, path.parent)

    of_second = schedule_of(path, folder).run_if_due(T0 + DAY)
    assert set(folder.iterdir()) == {original, of_second}

    shutil.rmtree(path.parent)
    first_volume.rename(path.parent)
    assert {schedule_of(path, folder).run_if_due(T0 + 2 * DAY), of_second} == set(folder.iterdir())


def test_a_restore_in_place_goes_on_rotating(started, folder, files, forecast):
    before = started(keep=1).run_if_due(T0)
    files.database.unlink()
    forecast("restore", before)

    assert [started(keep=1).run_if_due(T0 + DAY)] == list(folder.iterdir())


def test_a_clone_of_the_whole_disk_parts_from_the_original(started, folder, files):
    started(keep=1).run_if_due(T0)
    of_original = started(keep=1).run_if_due(T0 + DAY)
    os.utime(files.beside("series"), (T0, T0))  # as on a disk that was cloned before that backup

    of_clone = started(keep=1).run_if_due(T0 + 2 * DAY)

    assert set(folder.iterdir()) == {of_original, of_clone}
