"""An on-demand price, a price per GPU, or a machine without its GPUs never becomes a node's spot price."""

import json
import re

import pytest

from collector.files.context import Refused
from tests.collector.files.columns.test_no_guessing import AT, POOL, check, read, saved_as, workbook
from tests.prices import T0

NODE = {"instance_type": "p5.48xlarge", "region": "us-east-1"}
SPLIT = (
    "InstanceType,AcceleratorName,AcceleratorCount,Region,SpotPrice\n"
    "n2-standard-4,,,us-east1,0.1\na3-highgpu-8g,,,us-east1,2\n,H100,8,us-east1,18\n"
)


@pytest.mark.parametrize(
    "options", [{}, {"skip_bad_rows": True}, {"instance_type": "a3-highgpu-8g"}, {"only": ("a3*",)}]
)
@pytest.mark.parametrize(
    "content",
    [
        SPLIT,
        saved_as("parquet", SPLIT),
        SPLIT.rpartition(",H100")[0],
        SPLIT.replace("AcceleratorName,AcceleratorCount", "Chip,Chips"),
        "InstanceType,Region,SpotPrice\na3-highgpu-8g,us-east1,2\nnvidia-h100-80gb,us-east1,2.2\n",
        "InstanceType,Region,SpotPrice,GPU spot price\na3-highgpu-8g,us-east1,2,18\n",
        "InstanceType,Region,SpotPrice,Component\na3-highgpu-8g,us-east1,2,VM\na3-highgpu-8g,us-east1,18,GPU\n",
    ],
    ids=["csv", "parquet", "machines alone", "other headings", "GPUs as types", "a column of their own", "components"],
)
def test_gpus_that_are_priced_apart(content, options):
    with pytest.raises(Refused, match="GPUs are priced apart"):
        check(content, at=T0, **options)


def test_a_row_of_gpus_is_not_given_the_type_of_the_hint():
    assert read(SPLIT, "price", at=T0, only=("n2*",), instance_type="n2-standard-2", skip_bad_rows=True) == [(0.1,)]


def test_whole_machines_pass():
    assert read(f"time,gpu_node\n{AT},20\n", "price", columns={"price": "gpu_node"}, **NODE) == [(20,)]
    assert read(SPLIT, "price", at=T0, only=("n2*",), skip_bad_rows=True) == [(0.1,)]
    whole = "type,gpu,gpus,region,price\na3-highgpu-8g,H100,8,us-east1,20\np5.48xlarge,,,us-east-1,21\n"
    assert read(whole, "price", at=T0) == [(20,), (21,)]


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
@pytest.mark.parametrize(
    "heading",
    [
        "usd_per_gpu_hour",
        "spotPricePerGPU",
        "Spot price ($/GPU/hr)",
        "gpu_price",
        "gpu_hourly",
        "price_1gpu",
        "list_usd",
        "standard_price",
        "retail_price",
        "MSRP",
        "undiscounted_usd",
        "capacity_block_price",
        "OnDemandPrice",
        "Price (on-demand)",
        "list_price",
        "reserved_1yr",
        "non_spot_price",
        "price_eur",
        "spot_per_vcpu",
    ],
)
def test_a_heading_of_another_kind_is_refused_even_if_named(form, heading):
    content = saved_as(form, f"time,type,region,{heading}\n{AT},p5.48xlarge,us-east-1,6.5\n")

    with pytest.raises(Refused) as refusal:
        check(content)
    assert not re.search(r"price=(?!NAME)", str(refusal.value))
    with pytest.raises(Refused, match="not a whole machine's spot price"):
        check(content, columns={"price": heading}, skip_bad_rows=True)


@pytest.mark.parametrize(
    ("headings", "cells", "options"),
    [
        ("tier", "list_on_demand", {}),
        ("option", "Reserved 1 year", {}),
        ("type", "OnDemand", {}),
        ("is_on_demand", "true", {}),
        ("tier,is_spot", "on-demand,true", {}),
        ("basis", "per GPU-hour", {}),
        ("unit", "GPU", {}),
        ("gpu_model", "H100", {}),
        ("sku", "H100 SXM", {}),
        ("on_demand", "1", {}),
        ("priority", "Regular", {}),
        ("provisioning_model", "STANDARD", {}),
        ("market", "capacity-block", {}),
        ("market", "dedicated", {}),
        ("price_type", "Consumption", {}),
        ("instance_type,gpu_count", "p5.48xlarge,1", {}),
        ("chip", "H100", {"columns": {"type": "chip"}}),
    ],
)
def test_a_row_of_another_kind_is_never_imported(headings, cells, options):
    with pytest.raises(Refused, match="none of its 1 row"):
        check(f"time,price,{headings}\n{AT},6.5,{cells}\n", skip_bad_rows=True, **NODE, **options)


@pytest.mark.parametrize(
    "title",
    ["On-demand prices", "# spot prices in USD per GPU-hour", "On-demand", "Unit: GPU-hour", "Market: reserved"],
)
def test_a_title_that_names_another_kind(title):
    with pytest.raises(Refused, match="its title says"):
        check(f"{title}\ntime,price\n{AT},6.5\n", **NODE)


def test_a_section_of_another_kind_is_no_bad_row_to_skip():
    with pytest.raises(Refused, match="its title says that its prices are on-demand"):
        check(f"time,price\n{AT},6.5\n\nOn-demand\ntime,price\n{AT},22\n", skip_bad_rows=True, **NODE)


@pytest.mark.parametrize("count", [1, 1500])
@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize(
    "around",
    [
        {"pricing": "on-demand"},
        {"unit": "USD per GPU-hour"},
        {"meta": {"unit": "month"}},
        {"is_spot": False},
        {"note": "All prices are per GPU"},
    ],
)
def test_fields_around_the_records_that_name_another_kind(around, comes_first, count):
    prices = {"prices": [{"time": T0 - n, "price": 6.5} for n in range(count)]}

    with pytest.raises(Refused, match="its title says"):
        check(json.dumps(around | prices if comes_first else prices | around), **NODE)


def test_fields_around_another_list_say_nothing_of_the_chosen_one():
    lists = {
        name: {"market": market, "unit": "USD per hour", "rows": [{"time": AT, "price": price}]}
        for name, market, price in [("a", "on-demand", 22), ("b", "spot", 6.5)]
    }

    assert read(json.dumps(lists), "price", table="b.rows", **NODE) == [(6.5,)]


@pytest.mark.parametrize("heading", ["spot_savings_pct", "Spot discount", "Spot price (% of on-demand)"])
def test_a_share_is_never_offered_or_taken_as_the_price(heading):
    content = f"time,{heading},od_price\n{AT},60,55\n"

    with pytest.raises(Refused) as refusal:
        check(content, **NODE)
    assert "Name one of" not in str(refusal.value)
    with pytest.raises(Refused, match="a share or a saving"):
        check(content, columns={"price": heading}, **NODE)


@pytest.mark.parametrize("heading", ["Linux Spot Minimum", "Spot cost/hr", "Preemptible"])
def test_only_the_spot_price_is_offered_beside_a_plain_one(heading):
    with pytest.raises(Refused, match=r"Choose the spot price with --column price=(3|Preemptible)\."):
        check(f"time,Price,{heading}\n{AT},9,2.5\n", **NODE)


def test_a_market_that_is_first_named_far_down():
    rows = [f"{T0 + n},1,\n" for n in range(60)] + [f"{T0 + 60},9,on-demand\n{T0 + 61},2,spot\n"]

    assert read("time,price,lifecycle\n" + "".join(rows), "price", **NODE) == [(2,)]


def test_a_spot_flag_outweighs_a_tier_that_names_no_market():
    rows = ["p5.48xlarge,marketplace,true,20", "p4d.24xlarge,spot,true,8", "g5.xlarge,on-demand,false,1"]

    assert read("\n".join(["type,tier,is_spot,price", *rows]), "price", at=T0, region="us-east-1") == [(20,), (8,)]


def test_the_sheet_or_list_of_on_demand_prices_is_not_offered_or_imported():
    lists = {"on_demand": [{"time": AT, "price": 9}], "spot": [{"time": AT, "price": 2}]}
    sheets = workbook(**{name: [list(rows[0]), list(rows[0].values())] for name, rows in lists.items()})

    for content in json.dumps(lists), sheets:
        with pytest.raises(Refused, match=r"with --table spot\."):
            check(content, **NODE)
        with pytest.raises(Refused, match="is not spot"):
            check(content, table="on_demand", **NODE)
    assert read(json.dumps(lists), "price", table="*", **NODE) == [(2,)]
    assert read('{"on_demand": {"price": 9}, "spot": {"price": 2}}', "price", at=T0, table="*", **NODE) == [(2,)]


def test_the_highest_of_clashing_prices_is_offered_only_under_a_spot_heading():
    rows = f"{AT},2,a\n{AT},9,b\n{AT},8,c\n"

    with pytest.raises(Refused, match="may be an on-demand price"):
        check(f"time,price,tier\n{rows}", skip_bad_rows=True, **NODE)
    with pytest.raises(Refused, match="--skip-bad-rows"):
        check(f"time,spot_price,tier\n{rows}", **NODE)


def test_a_plain_price_beside_the_spot_price():
    dated = f"time,Price,SpotPrice\n{AT},21,23\n"

    assert read("Price,SpotPrice,Region\n21,23,us-east-1\n", "price", "on_demand", at=T0, **NODE) == [(23, 21)]
    assert "--column on-demand=Price" in check(dated, **NODE)[1]["price_ignored"]
    assert read(dated, "price", "on_demand", columns={"on-demand": "Price"}, **NODE) == [(23, 21)]
    with pytest.raises(Refused, match="beside a spot price"):
        check(dated, columns={"price": "Price"}, **NODE)


def test_an_on_demand_price_per_gpu_is_not_the_nodes():
    text = f"time,SpotPrice,On-demand (per GPU)\n{AT},20,7\n"

    assert "on_demand" not in check(text, **NODE)[0].columns
    with pytest.raises(Refused, match="whole machine"):
        check(text, columns={"on-demand": "3"}, **NODE)


@pytest.mark.parametrize("text", ["a [b] [c]", "a, ]", "{}{}", 'say \\"x\\": NaN'])
@pytest.mark.parametrize("piece_size", [7, 16_384])
def test_json_is_repaired_only_outside_its_strings(text, piece_size, monkeypatch):
    monkeypatch.setattr("collector.files.formats.text.PIECE_SIZE", piece_size)
    monkeypatch.setattr("collector.files.formats.text.LONGEST_LINE", 0 if piece_size == 7 else 2**20)
    record = f'[{{"time": "{AT}", "Price [USD] [hour]": 2, "account": "{text}", "odd": NaN,}}]'

    rows, _ = check(record + record, columns={"price": "Price [USD] [hour]"}, **POOL)

    assert rows["price"].to_list() == [2, 2]
    assert rows["account"][0].endswith(json.loads(f'"{text}"'))


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_a_trace_of_two_columns(form):
    trace = saved_as(form, "date,availability\n2024-03-01 00:00:00,1\n2024-03-01 00:10:00,0\n")

    assert read(trace, "time", "requested", "available", **NODE) == [(T0, 1, 1), (T0 + 600, 1, 0)]
