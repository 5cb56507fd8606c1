"""An import can't be undone, so it asks where a file has two readings, and says how it read the rest."""

import gzip
import io
import json
from datetime import datetime
from pathlib import Path
from tempfile import gettempdir
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter

from collector.files.checks.checker import Checker
from collector.files.checks.spool import Spool
from collector.files.context import Hints, Refused
from collector.files.formats import detection
from collector.files.sources.archives import members
from collector.files.sources.inputs import Opened
from collector.report import no_progress
from spotcast.config.plan_file import MOST_ENTRIES, read_plan
from storage.domain.errors import BadInput
from storage.domain.products import product_name
from storage.domain.times import DAY, HOUR
from tests.collector.files.formats.test_formats import DATABASE
from tests.conftest import real_data
from tests.prices import T0, now

POOL = {"instance_type": "g5.xlarge", "region": "us-east-1"}
AT = "2024-03-01T00:00:00Z"


def check(content, **options):
    """The file's first rows, and its warnings by code."""
    if isinstance(content, str):
        content = content.encode()
    hints = Hints(**options)
    checker = Checker(hints, None, Spool(DATABASE), now())
    for member in members(Opened(io.BytesIO(content), len(content)), Path(gettempdir()), no_progress):
        if isinstance(member.content, Refused):
            raise member.content
        for chunk in detection.chunks(member.content, hints, no_progress):
            checker.add(chunk)
    notices = checker.finish("file").notices
    return checker.first_rows(), {notice.code: notice.message for notice in notices}


def read(content, *fields, **options):
    return check(content, **options)[0].select(fields or ["time", "price"]).rows()


def saved_as(form, text):
    rows = pl.read_csv(text.encode(), infer_schema=False)
    if form == "parquet":
        rows.write_parquet(file := io.BytesIO())
        return file.getvalue()
    if form == "xlsx":
        return workbook(Sheet1=[rows.columns, *rows.rows()])
    return {"csv": text, "json": rows.write_json(), "jsonl": rows.write_ndjson()}[form].encode()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "d/m/yy h:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n, 1, row)
    return file.getvalue()


@pytest.mark.parametrize("form", ["csv", "json", "parquet", "xlsx"])
def test_two_time_columns(form):
    content = saved_as(form, "day,price,timestamp\n2024-03-01,2.5,2024-03-09 07:00\n2024-03-02,1.5,2024-03-09 07:00\n")

    with pytest.raises(Refused, match="--column time=day or --column time=timestamp"):
        read(content, **POOL)
    assert read(content, columns={"time": "day"}, **POOL) == [(T0, 2.5), (T0 + DAY, 1.5)]


@pytest.mark.parametrize(
    "text",
    [
        "date,timestamp,price\n2024-03-01,2024-03-01T05:00Z,2\n",
        "date,timestamp,price\n01/03/2024,2024-03-01T05:00Z,2\n",
        "time,timestamp,price\n2024-03-01 06:00,2024-03-01T05:00Z,2\n",
        "date,time,price\n2024-03-01,05:00,2\n",
        "time,Price,SpotPrice\n2024-03-01 05:00,9,2\n",
        "time,price,cost,value\n2024-03-01 05:00,2,2.0,high\n",
    ],
)
def test_columns_that_are_no_rivals(text):
    assert read(text, **POOL) == [(T0 + 5 * HOUR, 2)]


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (f"time,price,spot\n{AT},9,2\n", "price=spot"),
        (f"time,price,cost\n{AT},9,2\n", "price=cost"),
        (f"time,SpotPrice,spot_price_usd\n{AT},9,2\n", "price=spot_price_usd"),
        (f"time,price,from,to\n{AT},2,us-east-1,us-west-2\n", "region=from or --column region=to"),
        (f"{AT},1.5,2.5\n", "price=2 or --column price=3"),
        (f"{AT},1.5,windows\n{AT},1.5,vision\n", "product=3"),
    ],
)
def test_other_columns_with_two_readings(text, option):
    with pytest.raises(Refused, match=f"--column {option}"):
        read(text, **POOL)


def test_a_named_type_is_not_replaced_by_a_column_that_looks_like_one():
    text = f"time,price,region,instance_type,like\n{AT},2,us-east1,a2-highgpu-8g,p4d.24xlarge\n"

    assert read(text, "provider", "instance_type") == [("gcp", "a2-highgpu-8g")]


def test_only_products_are_taken_for_the_product():
    rows, warnings = check(f"{AT},g5.xlarge,us-east-1a,1.5,research\n")

    assert (rows["product"][0], list(warnings)) == ("linux", ["product_assumed"])
    assert read(f"{AT},1.5,windows\n{AT},1.5,vision\n", "product", product="rhel", **POOL) == [("rhel",)] * 2
    rows, warnings = check(f"{AT},g5.xlarge,us-east-1a,1.5,Windows with SQL Server\n")
    assert (rows["product"][0], list(warnings)) == ("windows-with-sql-server", ["odd_products"])


def test_spellings_of_a_product():
    spellings = ["Linux / UNIX", "linux_unix", "Linux/UNIX(Amazon VPC)", "Red Hat", "SLES", "Ubuntu Pro"]

    assert list(map(product_name, spellings)) == ["linux"] * 3 + ["rhel", "suse", "ubuntu-pro"]
    assert read(f"time,price,os\n{AT},2,\x1b[32mWindows\x1b[0m\n", "product", **POOL) == [("windows",)]


def test_two_lists_of_one_pool():
    lists = {"hourly": [{"time": AT, "price": 1}], "weekly": [{"time": "2024-03-02", "price": 3}]}
    content = json.dumps({"data": lists})

    with pytest.raises(Refused, match=r"--table data\.hourly or --table data\.weekly"):
        read(content, **POOL)
    with pytest.raises(Refused, match=r"Its lists are 'data\.hourly', 'data\.weekly'"):
        read(content, table="daily", **POOL)
    assert read(content, table="Hourly", **POOL) == [(T0, 1)]
    assert read(content, table="*", **POOL) == [(T0, 1), (T0 + DAY, 3)]


def test_lists_of_different_pools_and_pages_are_joined():
    by_zone = {zone: [{"time": AT, "price": 1, "az": zone}] for zone in ("us-east-1a", "us-east-1b")}
    pages = {f"page{n}": [{"time": f"2024-03-0{n}", "price": 1}] for n in (1, 2)}

    assert len(read(json.dumps(by_zone), **POOL)) == len(read(json.dumps(pages), **POOL)) == 2


def test_prices_for_one_pool_and_second():
    text = f"time,price\n{AT},1\n{AT},2\n{AT},3\n"

    with pytest.raises(Refused, match=f"g5.xlarge in us-east-1 costs both 1 and 3 at {AT}"):
        read(text, **POOL)
    assert "prices_clash" in check(text, skip_bad_rows=True, **POOL)[1]
    assert "prices_clash" in check(text + "2024-03-02,1\n2024-03-03,1\n", **POOL)[1]
    assert "prices_clash" not in check(f"time,price\n{AT},1\n{AT},1\n{AT},1\n", **POOL)[1]


@pytest.mark.parametrize(
    ("provider", "region"),
    [("", "ibm-us-east-1"), ("", "us-ashburn-1"), ("AWS", "aws-eu-west-1"), ("Azure", "JA East"), ("GCP", "eastus")],
)
def test_a_region_that_is_not_the_clouds(provider, region):
    with pytest.raises(Refused, match=f"{provider.lower() or 'aws'} has no region '{region.lower()}'"):
        read(f"time,price,type,providerID,region\n{AT},2,big,{provider},{region}\n")


def test_new_regions_and_other_providers_are_kept():
    places = ["aws,ap-southwest-9", "azure,West Europe", "azure,eastus2euap", "oci,us-ashburn-1"]
    text = "time,price,type,provider,region\n" + "".join(f"{AT},2,big,{place}\n" for place in places)

    assert read(text, "region") == [("ap-southwest-9",), ("westeurope",), ("eastus2euap",), ("us-ashburn-1",)]


def test_a_new_zone_prefix_costs_only_its_own_rows():
    text = "".join(f"{zone}\tg5.xlarge\tLinux/UNIX\t1.5\t{AT}\n" for zone in ("use1-az1", "zzq1-az1"))

    rows, warnings = check(text)

    assert rows["region"].to_list() == ["us-east-1"]
    assert "zzq1-az1" in warnings["bad_rows"]
    assert read(text, "region", region="zz-west-1") == [("us-east-1",), ("zz-west-1",)]


def test_times_that_the_clocks_skipped_or_repeated():
    berlin = {"zone": ZoneInfo("Europe/Berlin"), **POOL}

    with pytest.raises(Refused, match="the clocks skipped it"):
        read("time,price\n2023-03-26 02:30,1\n", **berlin)
    assert "2023-10-29 02:30" in check("time,price\n2023-10-29 02:30,1\n", **berlin)[1]["repeated_hour"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_snapshot(form):
    content = saved_as(form, "InstanceType,Price,SpotPrice,Region\ng5.xlarge,1,0.4,us-east-1\nu.metal,9,,us-east-1\n")

    with pytest.raises(Refused, match="--at"):
        read(content)
    assert read(content, at=T0) == [(T0, 0.4)]
    probes = saved_as(form, "Requested,Available,Zone\n4,3,us-east-1a\n")
    assert read(probes, "time", "available", at=T0, **POOL) == [(T0, 3)]


def test_a_file_with_times_is_no_snapshot():
    with pytest.raises(Refused, match="'time' and --at"):
        read(f"time,price\n{AT},1\n", at=T0, **POOL)


def azure_item(price, sku="D2 v3", series="Dv3 Series", **other):
    return {
        "currencyCode": "USD", "retailPrice": price, "armRegionName": "westus2", "effectiveStartDate": AT,
        "meterName": sku, "skuName": sku, "productName": series, "serviceName": "Virtual Machines",
        "unitOfMeasure": "1 Hour", "type": "Consumption", "armSkuName": "Standard_D2_v3", **other,
    }  # fmt: skip


def test_saved_pages_of_azures_prices():
    first = [azure_item(0.02, "D2 v3 Spot"), azure_item(0.05, "D2 v3 Spot", "Dv3 Series Windows")]
    second = [azure_item(0.1), azure_item(900, type="Reservation"), azure_item(7, serviceName="Storage")]
    second += [azure_item(0.01, "D2 v3 Low Priority"), azure_item(0.2, armRegionName="eastus")]
    pages = json.dumps({"Items": first}) + json.dumps({"Items": second})

    rows, warnings = check(pages)

    assert rows["product", "price", "on_demand"].rows() == [("linux", 0.02, 0.1), ("windows", 0.05, None)]
    assert "1 on-demand price" in warnings["rows_left_out"]
    assert read(pages, at=T0 + DAY)[:2] == [(T0, 0.02), (T0 + DAY, 0.02)]
    with pytest.raises(Refused, match="none of Azure's rows"):
        read(json.dumps({"Items": second}))


SHEET = [["Our prices"], [], ["Time", "Price"], [datetime.fromisoformat("2024-03-01 20:59:59"), 0.1 + 0.2]]


def test_a_workbook():
    counts = [["Time", "Requested", "Available"], [AT, 4, 3]]

    assert read(gzip.compress(workbook(Notes=[["Ask Kim"]], Spot=SHEET, Empty=[])), **POOL) == [(T0 + 75_599, 0.3)]
    assert read(workbook(Probes=counts), "requested", "available", **POOL) == [(4, 3)]
    with pytest.raises(Refused, match="price 'free'") as refusal:
        read(workbook(Spot=[*SHEET, [AT, "free"]]), **POOL)
    assert refusal.value.place == "line 5"


def test_several_sheets():
    content = workbook(March=SHEET, Guess=[["Time", "Price"], [AT, 7]])

    with pytest.raises(Refused, match=r"'Guess', 'March' could each be the table.*--table March"):
        read(content, **POOL)
    with pytest.raises(Refused, match="no sheet 'May'"):
        read(content, table="May", **POOL)
    assert read(content, table="guess", **POOL) == [(T0, 7)]


def test_the_limits_of_a_workbook(monkeypatch):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "Time")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(Refused, match="limit"):
        read(file.getvalue())

    monkeypatch.setattr("collector.files.context.LARGEST_WORKBOOK", 1000)
    with pytest.raises(Refused, match="which is the limit"):
        read(workbook(Spot=SHEET))


def test_a_dry_run_shows_how_a_file_is_read_and_stores_nothing(forecast, tmp_path):
    (file := tmp_path / "vms.csv").write_text("Instance,Cost,AZ\ng5.xlarge,0.4,us-east-1a\n")
    command = "import", file, "--at", AT, "--db", tmp_path / "new" / "prices.duckdb"

    out = forecast(*command, "--dry-run").out

    assert "Columns used: price=Cost, type=Instance, zone=AZ." in out
    assert "2024-03-01 00:00  g5.xlarge  us-east-1  us-east-1a  linux    0.4000" in out
    assert not (tmp_path / "new").exists()
    (row,) = forecast(*command, json=True).rows
    assert (row["new_records"], row["first_record_at"]) == (1, AT)
    assert row["columns"] == "price=Cost, type=Instance, zone=AZ"
    assert "future" in forecast("import", file, "--at", "2124-01-01", status=2).err


def test_skypilots_catalogue(forecast):
    file = real_data("replies/skypilot-vms-2024-01.csv.gz")

    (row,) = forecast("import", file, "--at", "2024-01-31", "--dry-run", json=True).rows

    assert (row["records"], row["bad_rows"], row["regions"]) == (30_752, 457, 22)


def test_a_plan_has_a_limit():
    phases = [{"type": "p4d", "hours": 1}] * MOST_ENTRIES

    assert len(read_plan({"phase": phases}, "plan").phases) == MOST_ENTRIES
    with pytest.raises(BadInput, match=f"the limit is {MOST_ENTRIES}"):
        read_plan({"phase": phases * 60}, "plan")


def listing(heading, *cells, price="price"):
    """Two days of one pool, at 0.4 and then at 1, with one more column."""
    rows = [f"2024-03-0{n + 1}T00:00:00Z,g5.xlarge,us-east-1,{(0.4, 1.0)[n]},{cell}\n" for n, cell in enumerate(cells)]
    return f"timestamp,instance_type,region,{price},{heading}\n{''.join(rows)}"


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
@pytest.mark.parametrize(
    "column",
    [
        ("lifecycle", "spot", "on-demand"),
        ("type", "Spot", "OnDemand"),
        ("spot", "true", "false"),
        ("spot", 1, 0),
        ("is_spot", 1, 0),
    ],
)
def test_rows_that_say_they_are_not_spot_are_left_out(form, column):
    rows, warnings = check(saved_as(form, listing(*column)))
    assert rows["price"].to_list() == [0.4]
    assert "not spot" in warnings["bad_rows"]


def test_a_market_is_found_without_a_header():
    assert read(listing("", "spot", "on-demand").partition("\n")[2], "price") == [(0.4,)]


@pytest.mark.parametrize(
    "text",
    [
        listing("market", "spot", "on-demand", price="spot_price"),
        listing("tier", "standard", "premium"),
        listing("unit", "USD/hour", "research"),
        listing("spot_savings", 60, 10),
    ],
)
def test_other_columns_take_no_price_away(text):
    assert read(text, "price") == [(0.4,), (1.0,)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (listing("unit", "Hrs", "1/Month"), "'1/Month' is not US dollars an hour"),
        (listing("current_spot_price", 0.2), "with --column price=current_spot_price"),
        (listing("preemptible_price", 0.2), "could each be the price"),
        (listing("effective_from", "2024-01-01T05:07:00Z"), "could each be the time"),
        ("timestamp,time_utc,price\n2024-03-01 10:00,2024-03-01 15:00,0.4\n", "could each be the time"),
        (f"Zeit,Instanz,Ort,Preis (EUR)\n{AT},g5.xlarge,us-east-1a,0.4\n", "is not in US dollars"),
        (json.dumps({"currency": "EUR", "prices": [{"time": AT, "price": 0.4}]}), "in 'eur', not USD"),
    ],
)
def test_what_a_file_says_against_its_prices_or_times_is_heeded(text, cause):
    with pytest.raises(Refused, match=cause):
        check(text, **POOL)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_time_of_day_joins_its_date_under_any_heading(form):
    text = "date,time_of_day,price,runs\n2024-03-01,02:00,0.4,1\n2024-03-01,14:00:00,0.5,2\n"

    assert read(saved_as(form, text), **POOL) == [(T0 + 2 * HOUR, 0.4), (T0 + 14 * HOUR, 0.5)]


def test_a_vendor_is_the_provider_only_if_it_names_a_cloud():
    text = f"time,vendor,type,region,price\n{AT},{{}},g5.xlarge,us-east-1,0.8\n"

    assert read(text.format("NVIDIA"), "provider") == [("aws",)]
    with pytest.raises(Refused, match="us-east-1"):
        check(text.format("Google Cloud"))


def test_azures_short_names_are_its_sizes_and_an_unknown_region_gets_a_warning():
    rows, warnings = check(f"time,provider,type,region,price\n{AT},Azure,NC24ads A100 v4,useast,0.8\n")
    assert rows["instance_type"].to_list() == ["Standard_NC24ads_A100_v4"]
    assert "'useast' is new to us" in warnings["odd_regions"]


@pytest.mark.parametrize(
    ("headings", "first", "second"),
    [
        ("recorded_at", "2024-03-20T01:02:03Z", "2024-03-20T01:02:03Z"),
        ("Time", "2024-03-01T00:00:00Z", "2024-03-02T00:00:00Z"),
        ("spot_cost", "3.2", "8"),
        ("provider_id", "1", "1"),
        ("home,backup", "us-east-1,us-west-2", "us-east-1,us-west-2"),
    ],
)
def test_columns_that_were_added_to_awss_own_change_nothing(headings, first, second):
    text = (
        f"Timestamp,InstanceType,AvailabilityZone,SpotPrice,{headings}\n"
        f"2024-03-01T00:17:22Z,g5.xlarge,us-east-1a,0.4,{first}\n2024-03-02T00:47:22Z,g5.xlarge,us-east-1a,1,{second}\n"
    )
    (start, *one), (end, *other) = read(text, "time", "provider", "region", "price")
    assert (end - start, one, other) == (DAY + HOUR / 2, ["aws", "us-east-1", 0.4], ["aws", "us-east-1", 1.0])


@pytest.mark.parametrize("keys", [("run1", "run2"), (AT, "2024-03-02T00:00:00Z")])
def test_replies_under_numbers_or_times_are_parts_of_one_list(keys):
    replies = {key: {"prices": [{"time": f"2024-03-0{n}T00:00Z", "price": n}]} for n, key in enumerate(keys, 1)}
    assert read(json.dumps(replies), "price", **POOL) == [(1.0,), (2.0,)]


def test_a_nested_column_is_no_unit():
    pl.DataFrame([{"time": AT, "price": 0.4, "unit": [1]}]).write_parquet(file := io.BytesIO())
    assert read(file.getvalue(), "price", **POOL) == [(0.4,)]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("Time (UTC+8)", ""), ("Time (JST)", ""), ("Time [Asia/Tokyo]", ""), ("time,timezone", ",Asia/Tokyo")],
)
def test_times_on_a_clock_that_the_file_names_are_not_taken_for_utc(heading, cells):
    node = {"instance_type": "p5.48xlarge", "region": "us-east-1"}

    with pytest.raises(Refused, match=r"names a time zone.*--file-tz"):
        check(f"{heading},price\n2024-02-01 10:00{cells},6.5\n", **node)
    assert read(f"{heading},price\n2024-02-01 10:00+09:00{cells},6.5\n", "price", **node) == [(6.5,)]


@pytest.mark.parametrize(
    ("heading", "cells"), [("Time (GMT)", ""), ("RECORDED AT", ""), ("Date/Time", ""), ("time,tz", ",UTC+00:00")]
)
def test_times_that_the_file_says_are_utc_are_read(heading, cells):
    content = f"{heading},price\n2024-02-01 10:00{cells},6.5\n"

    assert read(content, "price", instance_type="p5.48xlarge", region="us-east-1") == [(6.5,)]
