import gzip
import io
import lzma
import threading
import zipfile
from collections import Counter
from functools import partial, reduce
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from collector.files.checks.coverage import on_demand_runs
from collector.files.checks.spool import Spool, scratch_database
from storage.domain.times import DAY
from tests.conftest import real_data
from tests.prices import T0, flat, now, pool

HEADER = "Timestamp,AvailabilityZone,InstanceType,ProductDescription,SpotPrice\n"
GOOD = "2024-03-01T00:00:00Z,us-east-1a,p4d.24xlarge,Linux/UNIX,10.5\n"


@pytest.fixture
def write(tmp_path):
    def call(text, name="prices.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return call


def test_csv_and_parquet_give_the_same_records(load, forecast, write):
    history = flat("us-east-1a", 10.1234)
    assert load(history).rows[0]["new_records"] == 31

    (row,) = forecast("import", write(history.write_csv(), "misnamed.parquet"), json=True).rows

    assert (row["records"], row["new_records"], row["pools"], row["regions"]) == (31, 0, 1, 1)
    assert (row["first_record_at"], row["last_record_at"]) == ("2024-01-31T00:00:00Z", "2024-03-01T00:00:00Z")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("10.5", "0", "price '0'"),
        ("10.5", "-1", "price '-1'"),
        ("10.5", "NaN", "price 'NaN'"),
        ("10.5", "", "price (empty)"),
        ("2024-03-01T00:00:00Z", "03/04/2024", "Add --date-order"),
        ("2024", "2124", "in the future"),
        ("p4d.24xlarge", "", "names no instance type"),
        ("us-east-1a", "somewhere", "not like us-east-1a"),
        ("2024-03-01T00:00:00Z", "#VALUE!", "not a time"),
        ("p4d.24xlarge", "NA", "names no instance type"),
        ("10.5", "10,5", "more than 5 cells"),
        ("10.5", "€10.5", "US dollars"),
        ("us-east-1a", "cn-north-1a", "CNY"),
        ("2024-03-01T00:00:00Z", "1.70925E+09", "not a time"),
    ],
)
def test_a_bad_row_refuses_the_whole_file(old, new, complaint, forecast, write, files):
    result = forecast("import", write(HEADER + GOOD + "\n" + GOOD.replace(old, new)), status=2)

    assert "prices.csv, line 4" in result.err
    assert complaint in result.err
    assert not files.database.exists()


@pytest.mark.parametrize("content", ["", "PAR1 cut short", "a,b\n1,2,3\n"])
def test_unreadable_files(content, forecast, write):
    assert "prices.csv" in forecast("import", write(content), status=2).err


def test_a_missing_column_is_named(forecast, write):
    assert (
        "line 1: no column holds the instance type. Give it with --type"
        in forecast("import", write("Timestamp,SpotPrice,Region\n"), status=2).err
    )


def test_one_bad_file_among_good_ones(forecast, write, tmp_path):
    result = forecast("import", tmp_path / "absent.csv", write(HEADER + GOOD), json=True, status=4)

    assert [row["new_records"] for row in result.rows] == [None, 1]
    assert "absent.csv" in result.err


def test_a_file_with_only_a_header(forecast, write):
    assert forecast("import", write(HEADER), json=True).codes == ["empty_file"]


def test_no_product_means_linux(load):
    assert load(flat("us-east-1a", 10).drop("ProductDescription")).codes == ["product_assumed"]


def test_text_from_a_file_stays_text(forecast, write):
    name = "=1+1'); drop table records; --[red]{0}\x1b[2j"
    forecast("import", write(HEADER + GOOD.replace("p4d.24xlarge", name)))
    query = "prices", "--as-of", "latest"

    assert forecast(*query, json=True).rows[0]["instance_type"] == name
    assert f"aws,'{name}," in forecast(*query, "--format", "csv").out
    assert "--[red]{0}\\x1b[2j" in forecast(*query).out
    assert "\x1b" not in forecast("best-window", "*", "--as-of", "latest").out


@pytest.mark.parametrize(
    ("name", "records", "pools"), [("eu-west-1-2022", 293_114, 1378), ("auction-2015", 156_005, 15)]
)
def test_real_histories(name, records, pools, forecast):
    (row,) = forecast("import", real_data(f"history/{name}.parquet"), json=True).rows

    assert (row["new_records"], row["pools"]) == (records, pools)


@pytest.mark.parametrize(("region", "complaint"), [("us-west-2", "not in the region")])
def test_a_region_that_cannot_be_right(region, complaint, forecast, write):
    assert complaint in forecast("import", write(f"Region,{HEADER}{region},{GOOD}"), status=2).err


def test_an_unknown_on_demand_price_is_no_bad_row(load):
    assert load(flat("us-east-1a", 10, on_demand=float("nan"))).rows[0]["new_records"] == 31


def test_bad_rows_can_be_skipped_and_are_counted(forecast, write):
    file = write(HEADER + GOOD.replace("10.5", "0") + GOOD + 2 * GOOD.replace("2024", "2124"))

    result = forecast("import", file, "--skip-bad-rows", json=True)

    assert (result.rows[0]["records"], result.rows[0]["bad_rows"]) == (1, 3)
    assert "2: the time is in the future" in result.err
    assert "At line 2: the price '0'" in result.err
    assert "none of its 1 row" in forecast("import", write(HEADER + "x,y,z,w,1\n"), "--skip-bad-rows", status=2).err


def test_options_settle_what_a_file_leaves_open(forecast, write):
    file = write("Wann;Kosten;Preis\n03/04/2024 09:00;1,5;9\n")
    hints = ["--column", "time=wann", "--column", "price=2", "--type", "P4D.24xlarge", "--region", "eu-west-1"]

    result = forecast(
        "import", file, *hints, "--product", "windows", "--date-order", "dmy", "--file-tz", "Asia/Tokyo", json=True
    )

    assert result.codes == ["no_zone"]
    (row,) = forecast("history", "p4d", "--product", "windows", "--as-of", "latest", json=True).rows
    assert (row["region"], row["time"], row["usd_per_hour"]) == ("eu-west-1", "2024-04-03T00:00:00Z", 1.5)


def test_only_some_types(load):
    history = flat("us-east-1a", 10), flat("us-east-1a", 1, instance_type="m5.large")

    assert load(*history, options=("--only", "a100")).rows[0]["pools"] == 1


def test_folders_globs_archives_stdin_and_urls(forecast, tmp_path, monkeypatch):
    def version(n):
        return (HEADER + GOOD.replace("10.5", str(n))).encode()

    folder = tmp_path / "saved [1]"
    (folder / "deeper").mkdir(parents=True)
    (folder / "README.md").write_text("Prices, by time and type.\n")
    (folder / ".DS_Store").write_bytes(bytes(99))
    (folder / "deeper" / "a").write_bytes(version(1))
    with zipfile.ZipFile(folder / "b.zip", "w") as archive:
        archive.writestr("__MACOSX/._one", bytes(99))
        archive.writestr("one", gzip.compress(version(2)))
        archive.writestr("two", version(3))
    (tmp_path / "c.csv").write_bytes(version(4))
    (tmp_path / "served").write_bytes(lzma.compress(version(5)))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(version(6))))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served"
        result = forecast("import", folder, tmp_path / "*.csv", f"{url}?signature=secret", "-", json=True)
        assert "HTTP 404" in forecast("import", f"{url}x", status=2).err
        server.shutdown()

    assert [row["new_records"] for row in result.rows] == [1] * 6
    assert result.codes == ["not_price_files"]
    assert "secret" not in result.out


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (gzip.compress((HEADER + 999 * GOOD).encode())[:-30], "cut short"),
        (pa.compress((HEADER + 999 * GOOD).encode(), "zstd", asbytes=True)[:-9], "cut short"),
        (b'{"SpotPriceHistory": [{"SpotPrice": "1", "Timestamp": "2024-03-01"', "cut short"),
        (gzip.compress(b"x" * 2**21), "line is over 1 MiB"),
        (b"[" * 10**5, "nested over 32"),
        (b'{"SpotPrice": 1}\n' * 2 + b'{"a":' * 10**5 + b"\n", "line 3: the JSON is nested"),
        (reduce(lambda packed, _: gzip.compress(packed), range(5), GOOD.encode()), "layers deep"),
        (gzip.compress(gzip.compress(b"\n" * 2**25)), "1,000 times its size"),
        ((HEADER + '"' + GOOD + GOOD).encode(), "line 2: a quote"),
        (HEADER.replace("SpotPrice", "Price (USD/month)").encode(), "US dollars an hour"),
        ((HEADER + GOOD + "Timestamp,AZ,InstanceType,SpotPrice,Price\n").encode(), "line 3: a second header"),
        (
            b'[{"Timestamp": 1709251200, "AZ": "use1-az1", "Type": "a.b", "Price": 1}, {"AZ": "use1-az1"}]',
            "time (empty)",
        ),
        (b"<!DOCTYPE html><p>Log in</p>", "web page"),
        (b"time,price,price,type,zone\n", "--column price=2"),
        (b'{"Timestamp": {"0": 1709251200000}, "SpotPrice": {"0": 1.5}}', "orient='records'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_and_limits(content, complaint, forecast, tmp_path, files, monkeypatch):
    monkeypatch.setattr("collector.files.context.RATIO_COUNTS_FROM", 2**24)
    (tmp_path / "file").write_bytes(content)

    assert complaint in forecast("import", tmp_path / "file", status=2).err
    assert not files.database.exists()


@pytest.mark.parametrize("order", [("names", "collect"), ("collect", "names"), ("names", "ids", "collect")])
def test_our_own_zone_names_join_collected_prices_and_others_never(order, aws, load, forecast):
    old = flat("us-east-1a", 10, now() - 100 * DAY)
    aws(flat("us-east-1a", 11, now(), days=2))
    steps = {
        "names": lambda: load(old.drop("AvailabilityZoneId"), options=("--account", "own")),
        "ids": lambda: load(old),
        "collect": lambda: forecast("collect"),
    }
    for step in order:
        steps[step]()
    load(flat("us-east-1a", 1, now(), days=0).drop("AvailabilityZoneId"))

    rows = forecast("history", "p4d", "--since", "200d", "--offline", json=True).rows

    assert Counter(row["availability_zone_id"] for row in rows) == {"use1-az1": 31 + 3, None: 1}
    assert forecast("status", json=True).rows[0]["records"] == 35


@pytest.mark.no_shortcuts
def test_the_real_samples(forecast):
    result = forecast("import", real_data("files"), json=True, status=4)

    assert {Path(row["file"]).name: row["records"] for row in result.rows} == {
        "api-tools.xz": 14_940,
        "archive-2022-05.tsv.zst": 33_362,
        "cli-2020-03-23.p3.2xlarge.json": 166,
        "cli-empty.json": 0,
        "cli-p3.2xlarge.json": 874,
        "cli-table.txt": 5,
        "cli-text-output.csv": 20,
        "cli-text-with-zone-ids.txt": 27,
        "cli-utf16.json": 528,
        "dataframe.csv": 869,
        "no-instance-type.csv": None,
        "spotlake.csv": 215,
    }


def test_old_and_new_cli_lines_in_one_file_and_an_hour_column(forecast, write):
    line = "SPOTPRICEHISTORY\tus-east-1a\t{}p4d.24xlarge\tLinux/UNIX\t10.5\t2024-03-01T00:00:00Z\n"
    hours = "Date,Hour,AZ,Name,Type,OS,Price\n2024-03-01,21,use1-az2,p4d.24xlarge,spot,Linux,9\n"
    forecast("import", write(line.format("") + line.format("use1-az1\t")), write(hours, "hours.csv"))

    rows = forecast("history", "p4d", "--as-of", "latest", json=True).rows

    assert {(row["availability_zone_id"], row["time"][11:13]) for row in rows} == {
        (None, "00"),
        ("use1-az1", "00"),
        ("use1-az2", "21"),
    }


def test_a_stray_repeat_withdraws_no_quiet_pool_and_a_silent_region_is_named(load, forecast):
    start = T0 - 30 * DAY
    load(pool("us-east-1a", {start: 1}), pool("us-east-1b", {start: 2, start + 75_000: 2}), pool("us-east-1c", {T0: 3}))
    assert len(forecast("prices", "--as-of", "latest", json=True).rows) == 3

    assert load(flat("us-west-2a", 1, T0 - 5 * DAY), flat("eu-west-1a", 2)).codes == ["region_silent"]


def test_pools_whose_hashes_collide_stay_apart(load, forecast, monkeypatch):
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda rows: pl.zeros(rows.height, pl.UInt64, eager=True))
    monkeypatch.setattr("collector.files.formats.detection._PARQUET_ROWS", 20)

    load(flat("us-east-1a", 10), flat("us-east-1b", 11), flat("us-west-2a", 12))

    rows = forecast("prices", "--as-of", "latest", json=True).rows
    assert [(row["availability_zone"], row["min_usd_per_hour"], row["max_usd_per_hour"]) for row in rows] == [
        ("us-east-1a", 10, 10),
        ("us-east-1b", 11, 11),
        ("us-west-2a", 12, 12),
    ]


def test_an_on_demand_price_that_changes_and_returns_makes_three_runs(files):
    with scratch_database(files) as database:
        spool = Spool(database)
        on_demand = [2.0, 1.0, 1.0, 2.0, 1.0, None, 7.0]
        spool.add(pl.DataFrame({"pool": [0] * 6 + [1], "time": [3, 1, 2, 4, 5, 6, 1], "on_demand": on_demand}))
        pools = pl.DataFrame({"pool": [0, 1], "region": ["us-east-1", "us-west-2"]}).with_columns(
            provider=pl.lit("aws"), instance_type=pl.lit("p4d.24xlarge"), product=pl.lit("linux")
        )
        runs = on_demand_runs(pools, spool).sort("region", "since")

    assert runs["usd_per_hour", "since", "confirmed_at"].rows() == [(1, 1, 2), (2, 3, 4), (1, 5, 5), (7, 1, 1)]
