import csv
from itertools import count

import duckdb
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from storage.domain.times import DAY, HOUR
from tests.prices import T0, flat, now, pool, together

pytestmark = pytest.mark.end_to_end

TARGETS = [("out.parquet",), ("out.csv",), ("out.jsonl",), ("out", "--partition")]


def contents(forecast, db):
    forecast("export", db.with_suffix(".jsonl"), "--db", db)
    return db.with_suffix(".jsonl").read_text()


def every_kind_of_pool(aws, load, forecast):
    start = now() - 40 * DAY
    aws(flat("us-east-1a", 10, now() - 60, on_demand=32), flat("us-east-1b", 1, now() - 9 * DAY))  # withdrawn
    forecast("collect")
    load(pool("us-west-2a", {start: 5, start + 20 * DAY: 6}), pool("us-west-2b", {start: 4, now() - HOUR: 7}))  # quiet
    for account in ("ann", "bob"):
        load(flat("eu-west-1a", 8, now() - HOUR).drop("AvailabilityZoneId"), options=("--account", account))
    load(flat("eu-west-2a", 9, now() - HOUR, days=1).drop("AvailabilityZoneId"), options=("--account", "own"))


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target[0])
def test_a_round_trip_gives_the_same_answers(target, aws, load, fill_once, forecast, files, tmp_path):
    fill_once(lambda: every_kind_of_pool(aws, load, forecast))
    copy = tmp_path / "copy.duckdb"

    exported = forecast("export", tmp_path / target[0], *target[1:], json=True).rows[0]["records"]

    assert forecast("import", tmp_path / target[0], "--db", copy, json=True).rows[0]["new_records"] == exported == 130
    original, again = (
        forecast("prices", "--as-of", "latest", "--db", db, json=True).rows for db in (files.database, copy)
    )
    assert (len(original), original) == (6, again)
    assert contents(forecast, copy) == contents(forecast, files.database)
    assert forecast("import", tmp_path / target[0], json=True).rows[0]["new_records"] == 0


NAMES = st.text("=+-@'\",;\t\n\\#|aé日", min_size=1, max_size=4).map(lambda name: f"{name}x")
POINTS = st.dictionaries(
    st.integers(T0 - 9 * DAY, T0), st.integers(1, 10**10).map(lambda n: n / 1e6), min_size=1, max_size=4
)
POOLS = st.builds(
    pool, st.sampled_from(["us-east-1a", "eu-west-1b"]), POINTS, NAMES, st.sampled_from([None, 3.0, 4.0]), NAMES
)


@pytest.mark.slow
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(pools=st.lists(POOLS, min_size=2, max_size=3), target=st.sampled_from(TARGETS))
def test_neither_the_order_of_imports_nor_a_round_trip_changes_anything(pools, target, forecast, tmp_path):
    folder = next(tmp_path / str(n) for n in count() if not (tmp_path / str(n)).exists())
    folder.mkdir()
    names = [folder / f"{n}.in" for n in range(len(pools))]
    for name, history in zip(names, pools, strict=True):
        history.write_parquet(name)

    forecast("import", *names, "--db", folder / "a")
    forecast("import", *reversed(names), names[0], "--db", folder / "b")
    forecast("export", folder / target[0], *target[1:], "--db", folder / "a")
    forecast("import", folder / target[0], "--db", folder / "c")

    assert contents(forecast, folder / "a") == contents(forecast, folder / "b") == contents(forecast, folder / "c")


def test_it_holds_what_was_imported_in_many_batches(load, forecast, tmp_path, monkeypatch):
    monkeypatch.setattr("storage.db.export.records._BATCH_ROWS", 25)
    history = together(flat("us-east-1a", 10, days=70, on_demand=32), flat("eu-west-1a", 0.000001, days=70))
    load(history, flat("us-east-1a", 1, instance_type="m5.large"))

    forecast("export", tmp_path / "lake", "a100", "--partition")

    lake = duckdb.read_parquet(str(tmp_path / "lake/*/*/*.parquet"), hive_partitioning=True).to_arrow_table()
    found = pl.DataFrame(lake).rename({"region": "Region"}).select(history.columns)
    assert sorted(found.rows(), key=str) == sorted(history.cast(found.schema).rows(), key=str)
    assert len(list(tmp_path.glob("lake/region=*/month=202?-??/prices.parquet"))) == 2 * 4


def test_an_export_that_was_cut_vouches_only_for_its_rows(load, forecast, tmp_path):
    load(flat("us-east-1a", 10))
    forecast("export", tmp_path / "all.csv")
    pl.read_csv(tmp_path / "all.csv").head(5).write_csv(tmp_path / "some.csv")

    assert forecast("import", tmp_path / "some.csv", "--db", tmp_path / "b", json=True).codes == ["export_changed"]
    assert forecast("status", "--db", tmp_path / "b", json=True).rows[0]["price_checked_at"] == "2024-02-04T00:00:00Z"


def test_a_spreadsheet_runs_nothing(load, forecast, tmp_path):
    load(pool("us-east-1a", {T0: 1}, instance_type="=cmd|'/c calc'!a0", product="@sum(1)"))
    forecast("export", tmp_path / "out.csv")

    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())

    assert (row["InstanceType"], row["ProductDescription"]) == ("'=cmd|'/c calc'!a0", "'@sum(1)")


def test_refusals_leave_no_trace(load, forecast, tmp_path):
    assert "nothing to export" in forecast("export", tmp_path / "out.csv", status=3).err
    load(flat("us-east-1a", 10))

    assert "only an exported file" in forecast("export", tmp_path / "0.parquet", status=2).err
    (tmp_path / "notes.csv").write_text("Dataset,Provenance\nmine,the only copy\n")
    assert "only an exported file" in forecast("export", tmp_path / "notes.csv", status=2).err
    for name in 2 * ["again.csv", "again.parquet", "again.jsonl"]:
        forecast("export", tmp_path / name)
    assert ".jsonl" in forecast("export", tmp_path / "out.xlsx", status=2).err
    assert "Did you mean p4d" in forecast("export", tmp_path / "out.csv", "p4dd", status=3).err
    assert forecast("export", tmp_path / "out.csv", "p4dd", json=True, status=3).codes == ["no_prices"]
    assert list(tmp_path.glob("*out*")) == []


def test_simulated_prices_are_labelled_and_never_imported(forecast, tmp_path):
    forecast("export", tmp_path / "demo.csv", "p5en", "--demo")

    assert "simulated prices" in forecast("import", tmp_path / "demo.csv", status=2).err


def test_a_small_export_is_not_said_to_be_empty(load, forecast, tmp_path):
    load(pool("us-east-1a", {T0: 10}))

    said = forecast("export", tmp_path / "out.csv").text

    assert f"({(tmp_path / 'out.csv').stat().st_size} bytes)" in said


@pytest.mark.parametrize("target", [["out.csv"], ["out", "--partition"]])
def test_an_export_is_no_more_open_than_its_store(load, forecast, files, tmp_path, target):
    load(flat("us-east-1a", 10))
    files.database.chmod(0o600)

    forecast("export", tmp_path / target[0], *target[1:])

    assert (tmp_path / target[0]).stat().st_mode & 0o077 == 0
