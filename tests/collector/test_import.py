import pytest

from tests.conftest import real_data
from tests.prices import T0, flat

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
    "time",
    [
        "2024-03-01T00:00:00.000Z",
        "2024-03-01 00:00:00+00:00",
        "2024-03-01T02:00:00+0200",
        "2024-03-01 00:00:00",
        "2024-03-01T00:00Z",
    ],
)
def test_spellings_of_a_time(time, forecast, write, store):
    forecast("import", write(HEADER + GOOD.replace("2024-03-01T00:00:00Z", time)), "--tz", "Asia/Tokyo")

    assert store.newest_record_time() == T0


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("10.5", "0", "SpotPrice '0'"),
        ("10.5", "-1", "SpotPrice '-1'"),
        ("10.5", "NaN", "SpotPrice 'NaN'"),
        ("10.5", "", "SpotPrice (empty)"),
        ("2024-03-01T00:00:00Z", "03/04/2024", "not an ISO 8601 time"),
        ("2024", "2124", "in the future"),
        ("p4d.24xlarge", "", "names no type"),
        ("us-east-1a", "somewhere", "names no region"),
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
    assert "no column InstanceType" in forecast("import", write("Timestamp,SpotPrice,Region\n"), status=2).err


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


@pytest.mark.parametrize(
    ("region", "complaint"), [("US East (N. Virginia)", "not a code"), ("us-west-2", "not the zone's")]
)
def test_a_region_that_cannot_be_right(region, complaint, forecast, write):
    assert complaint in forecast("import", write(f"Region,{HEADER}{region},{GOOD}"), status=2).err


def test_an_unknown_on_demand_price_is_no_bad_row(load):
    assert load(flat("us-east-1a", 10, on_demand=float("nan"))).rows[0]["new_records"] == 31
