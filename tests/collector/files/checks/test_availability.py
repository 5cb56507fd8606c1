import gzip
import io
import json
from zoneinfo import ZoneInfo

import duckdb
import polars as pl
import pytest

from collector.files.checks.checker import Checker
from collector.files.checks.spool import Spool
from collector.files.context import Hints, Refused
from collector.files.formats import detection
from collector.files.sources.archives import members
from collector.files.sources.inputs import Opened
from collector.report import no_progress
from storage.domain.times import DAY, HOUR
from tests.prices import P4D, T0

HEADER = "Timestamp,AvailabilityZone,InstanceType,Requested,Available"
START = f"2024-03-01T00:00:00Z,us-east-1a,{P4D}"
TEXT = f"{HEADER}\n{START},4,3\n2024-03-01T01:00:00Z,us-east-1b,{P4D},2,0\n"
EXPECTED = [("us-east-1a", T0, 4, 3), ("us-east-1b", T0 + HOUR, 2, 0)]
FRAME = pl.read_csv(TEXT.encode())


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Takes a file through every stage but the store. Its batches can be read until the next call."""
    scratch = tmp_path_factory.mktemp("scratch")
    with duckdb.connect() as database:

        def call(content, **options):
            content, hints = content.encode() if isinstance(content, str) else content, Hints(**options)
            checker = Checker(hints, None, Spool(database), T0 + DAY)
            for member in members(Opened(io.BytesIO(content), len(content)), scratch, no_progress):
                for chunk in detection.chunks(member.content, hints, no_progress):
                    checker.add(chunk)
            return checker.finish("file")

        yield call


def probes(checked, *columns):
    rows = pl.concat(batch.probes for batch in checked.evidence.batches).sort("time")
    return rows.select(columns or ("availability_zone", "time", "requested", "available")).rows()


def codes(checked):
    return [notice.code for notice in checked.notices]


def parquet(frame):
    frame.write_parquet(stream := io.BytesIO())
    return stream.getvalue()


FORMS = {
    "parquet": parquet(FRAME.cast({"Requested": pl.Float32, "Available": pl.UInt8})),
    "json lines": FRAME.write_ndjson(),
    "wrapped json": json.dumps({"probes": FRAME.to_dicts()}, indent=1),
    "powershell json": json.dumps([row | {"InstanceType": {"Value": P4D}} for row in FRAME.to_dicts()]),
    "powershell list": "\n".join(f"{key} : {value}" for row in FRAME.to_dicts() for key, value in row.items()),
    "packed utf-16": gzip.compress(TEXT.replace(",", "\t").encode("utf-16")),
    "spreadsheet": "Probes\r\n\r\n" + TEXT.replace(",", "; ").replace("; 3", "; 3,0").lower(),
    "joined": TEXT.replace("4,3\n", f"4,3\n# again\n{HEADER}\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_probes(check, form):
    checked = check(FORMS[form])

    assert (probes(checked), checked.prices, codes(checked)) == (EXPECTED, None, [])


def test_options_fill_in_what_a_file_lacks(check):
    bare = "Time;Requested;Available\n2024-03-01 01:00;4;3\n"
    filled = check(bare, instance_type=P4D, region="us-east-1", zone=ZoneInfo("Europe/Berlin"))
    assert probes(filled, "instance_type", "region", "time", "available") == [(P4D, "us-east-1", T0, 3)]

    headerless = check(TEXT.partition("\n")[2], columns={"requested": "4", "available": "5"})
    assert probes(headerless) == EXPECTED

    renamed = TEXT.replace("Requested,Available", "Asked,Got").replace(f"1b,{P4D}", "1b,p5.48xlarge")
    named = check(renamed, columns={"requested": "Asked", "available": "Got"}, only=("p5",), account="lab")
    assert probes(named, "instance_type", "account", "requested") == [("p5.48xlarge", "import lab", 2)]


@pytest.mark.parametrize(
    ("cells", "site"),
    [
        ("US-Central1-A,,a3-highgpu-8g", ("gcp", "a3-highgpu-8g", "us-central1", "us-central1-a")),
        (",us-central1-a,a3-highgpu-8g", ("gcp", "a3-highgpu-8g", "us-central1", "us-central1-a")),
        ("b,us-central1,a3-highgpu-8g", ("gcp", "a3-highgpu-8g", "us-central1", "us-central1-b")),
        ("us-central1,,a3-highgpu-8g", ("gcp", "a3-highgpu-8g", "us-central1", None)),
        ("us-east7-b,,a3-highgpu-8g", ("gcp", "a3-highgpu-8g", "us-east7", "us-east7-b")),
        ("2,eastus,standard_nd96asr_v4", ("azure", "Standard_ND96asr_v4", "eastus", "2")),
        (f"cn-north-1a,,{P4D}", ("aws", P4D, "cn-north-1", "cn-north-1a")),
    ],
)
def test_any_clouds_zone_tells_its_region_and_provider(check, cells, site):
    checked = check(f"Timestamp,Zone,Region,InstanceType,Requested,Available\n{T0},{cells},1,1\n")

    assert probes(checked, "provider", "instance_type", "region", "availability_zone") == [site]


@pytest.mark.parametrize(
    ("counts", "complaint"),
    [
        ("4,-1", "available count '-1' is not a whole number"),
        ("4,0.5", "available count '0.5' is not a whole number"),
        ("4,some", "available count 'some'"),
        ("4,", "available count (empty)"),
        ("4,5", "available count '5' is more than was requested"),
        ("0,0", "requested count '0'"),
        ("1e30,1", "requested count '1e30'"),
        (",true", "requested count (empty)"),
    ],
)
def test_a_bad_count_is_a_bad_row(check, counts, complaint):
    text = f"{TEXT}{START},{counts}\n"
    with pytest.raises(Refused) as refusal:
        check(text)
    skipped = check(text, skip_bad_rows=True)

    assert f"file, line 4: the {complaint}" in refusal.value.about("file")
    assert (probes(skipped), codes(skipped)) == (EXPECTED, ["bad_rows"])


def test_yes_or_no_and_a_missing_request_are_read_with_a_warning(check):
    answers = check(f"{HEADER}\n{START},4,TRUE\n{START},4,no\n{START},1,false\n")
    assert set(probes(answers, "requested", "available")) == {(4, 4), (4, None), (1, 0)}
    assert codes(answers) == ["yes_or_no"]

    lone = f"{HEADER.replace('Requested,', '')}\n{START},1\n"
    assumed = check(lone)
    assert (probes(assumed, "requested", "available"), codes(assumed)) == ([(1, 1)], ["counts_assumed"])
    with pytest.raises(Refused, match="'3' is over 1, and no column says how many were requested"):
        check(f"{lone}{START},3\n")


def test_a_row_can_hold_a_price_a_probe_or_both(check):
    text = f"{HEADER},SpotPrice,OS\n{START},4,3,10,linux\n{START},,,11,linux\n{START},2,0,,linux\n"
    checked = check(text)

    assert set(probes(checked, "requested", "available")) == {(4, 3), (2, 0)}
    assert pl.concat(checked.prices.batches)["usd_per_hour"].to_list() == [10, 11]
    with pytest.raises(Refused, match="more than was requested"):
        check(f"{text}{START},1,2,12,linux\n")


PRICES = "Timestamp,AvailabilityZone,InstanceType,OS,SpotPrice"
PRICE = f"{START},linux,10"
PRICE_FRAME = pl.read_csv(f"{PRICES}\n{PRICE}\n{PRICE}\n".encode())
STRAYS = {
    "available": (f"{PRICES},Available\n{PRICE},yes\n{PRICE},7\n", True),
    "requested": (f"{PRICES},Requested\n{PRICE},1\n{PRICE},by Ann\n", False),
    "both": (f"{PRICES},Requested,Available\n{PRICE},1,1\n{PRICE},Monday,1\n", True),
    "twice": (f"{PRICES},Available,available\n{PRICE},1,1\n{PRICE},1,1\n", False),
    "joined": (f"{PRICES},Requested,Available\n{PRICE},1,1\n{PRICES},Available,Requested\n{PRICE},1,0\n", True),
    "nested": (parquet(PRICE_FRAME.with_columns(Requested=1, Available=[1, 2])), False),
    "wrapper": (json.dumps({"time": T0, "requested": 2, "available": 2, "data": PRICE_FRAME.to_dicts()}), False),
}


@pytest.mark.parametrize("stray", STRAYS)
def test_stray_columns_never_cost_a_price_file_its_prices(check, stray):
    content, is_warned = STRAYS[stray]
    checked = check(content)

    assert (checked.prices.pools["records"].sum(), checked.evidence) == (2, None)
    assert codes(checked) == ["availability_ignored"] * is_warned


def test_importing_twice_adds_nothing_and_a_refused_file_changes_nothing(forecast, store, tmp_path, monkeypatch):
    monkeypatch.setattr("collector.files.checks.spool._EVIDENCE_BATCH_ROWS", 1)
    (good := tmp_path / "good.csv").write_text(TEXT)
    (bad := tmp_path / "bad.csv").write_text(f"{HEADER}\n{START},9,9\n{START},1,2\n")

    reply = forecast("import", good, bad, good, json=True, status=4)

    counts = [(row["records"], row["probes"], row["new_probes"]) for row in reply.rows]
    assert counts == [(0, 2, 2), (None, None, None), (0, 2, 0)]
    assert "2 availability probes (2 new), 2 pools in 1 region, from 2024-03-01 00:00" in reply.json["summary"]
    stored = store.evidence(DAY).probes.sort("time")
    assert stored.select("availability_zone", "time", "requested", "available").rows() == EXPECTED
