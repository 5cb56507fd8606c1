"""Every format, however it is saved and packed, gives the same records."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from pathlib import Path
from tempfile import gettempdir

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from collector.files.checks.checker import Checker
from collector.files.checks.spool import Spool
from collector.files.columns.values import AmbiguousDate, TimeReader, read_prices
from collector.files.context import Hints, Refused
from collector.files.formats import detection, records, text
from collector.files.sources.archives import members
from collector.files.sources.inputs import Opened
from collector.report import no_progress
from storage.db.engine.connection import in_memory
from storage.domain.products import product_name
from storage.domain.times import iso
from tests.prices import T0, now

API = ["AvailabilityZone", "InstanceType", "ProductDescription", "SpotPrice", "Timestamp"]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["us-east-1a", "eu-west-2c", "us-west-2-lax-1a", "use1-az4"]),
        st.sampled_from(["p4d.24xlarge", "g4dn.metal", "p6-b200.48xlarge"]),
        st.sampled_from(["Linux/UNIX", "Linux/UNIX (Amazon VPC)", "Red Hat Enterprise Linux"]),
        st.integers(1, 10**8).map(lambda micros: f"{micros / 1e6:.6f}"),
        st.integers(T0 - 10**7, T0).map(iso),
    ),
    min_size=1,
    max_size=5,
)


def lines(rows, separator, start=""):
    return "".join(start + separator.join(row) + "\n" for row in rows)


def objects(rows):
    return [dict(zip(API, row, strict=True)) for row in rows]


def cli_table(rows):
    rule = "|+-----+-----+|\n"
    body = "".join(f"||  {'  |  '.join(row)}  ||\n" for row in rows)
    titles = "----\n|  DescribeSpotPriceHistory  |\n+---+\n|| SpotPriceHistory ||\n"
    return f"{titles}{rule}|| {' | '.join(API)} ||\n{rule}{body}{rule}"


def boto3_reply(rows):
    return json.dumps({"ResponseMetadata": {"HTTPHeaders": {"a": 'b"}]'}}, "SpotPriceHistory": objects(rows)})


LAYOUTS = {
    "csv": lambda rows: lines([API, *rows], ","),
    "quoted, with an index": lambda rows: "".join(
        f'"{n or ""}","' + '","'.join(row) + '"\n' for n, row in enumerate([API, *rows])
    ),
    "unusual names": lambda rows: lines([["Ort", "Maschine", "System", "Price", "Time"], *rows], "\t"),
    "joined": lambda rows: "\n".join(lines([API, row], ",") for row in rows),
    "spreadsheet": lambda rows: (
        "Spot price;by zone\n;;;;\ntime;Price ($/h);OS;instance_type;AZ\n"
        + lines(((t, f"$ {p.replace('.', ',')}", o.upper(), i.upper(), z) for z, i, o, p, t in rows), ";")
    ),
    "cli text": lambda rows: "\n" + lines(rows, "\t", "SPOTPRICEHISTORY\t") + "NEXTTOKEN\tabc1\n",
    "cli text from a terminal": lambda rows: lines(rows, "    ", "SPOTPRICEHISTORY  "),
    "cli table": cli_table,
    "api tools": lambda rows: lines(
        ((p, t[:-1] + "+0000", i, o, z) for z, i, o, p, t in rows), "\t", "SPOTINSTANCEPRICE\t"
    ),
    "cli json": lambda rows: json.dumps({"NextToken": "", "SpotPriceHistory": objects(rows)}, indent=4),
    "pages": lambda rows: "".join(boto3_reply(some) + "\n" for some in ([], rows[:1], rows[1:])),
    "json array": lambda rows: json.dumps([row | {"Tags": {"value": [1]}} for row in objects(rows)]),
    "appended": lambda rows: (
        json.dumps({"SpotPriceHistory": objects(rows[:1])})
        + json.dumps(objects(rows[1:3]))
        + "".join(map(json.dumps, objects(rows[3:])))
    ),
    "by index": lambda rows: json.dumps(dict(enumerate(objects(rows)))),
    "lists": lambda rows: json.dumps(rows, indent=4),
    "powershell json": lambda rows: json.dumps(
        [
            {"InstanceType": {"Value": i}, "AZ": z, "Price": p, "Product": {"Value": o}, "Time": t}
            for z, i, o, p, t in rows
        ]
    ),
    "powershell list": lambda rows: "".join(lines(row.items(), "  : ") + "\n" for row in objects(rows)),
    "r": lambda rows: lines(
        [[f'"{cell}"' for cell in row] for row in [API, *([n, *row] for n, row in enumerate(rows, 1))]], " "
    ),
    "a dated title": lambda rows: (
        "Spot prices,us-east-1,2024-01-31\n# by us\n" + lines([["Type", *API], *(["#1", *row] for row in rows)], ",")
    ),
    "jq": lambda rows: "".join(json.dumps(row, indent=2) + "\n" for row in objects(rows)),
    "json lines": lambda rows: "".join(
        json.dumps(row | {"SpotPrice": float(row["SpotPrice"])}) + "\n" for row in objects(rows)
    ),
}


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inside", content)
    return packed.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("inside")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


PACKINGS = [
    bytes,
    gzip.compress,
    lzma.compress,
    bz2.compress,
    zipped,
    tarred,
    lambda data: pa.compress(data, "zstd", asbytes=True),
]


DATABASE = in_memory(Path(gettempdir()))


def read(content):
    checker = Checker(Hints(), None, Spool(DATABASE), now())
    for member in members(Opened(io.BytesIO(content), len(content)), Path(gettempdir()), no_progress):
        if isinstance(member.content, Refused):
            raise member.content
        for chunk in detection.chunks(member.content, Hints(), no_progress):
            checker.add(chunk)
    file = checker.finish("file").prices
    if file is None:
        return []
    stored = pl.concat(file.batches).join(file.pools, "pool")
    zone = pl.coalesce("availability_zone", "availability_zone_id")
    return sorted(stored.select(zone, "instance_type", "product", "usd_per_hour", pl.col("time")).rows())


def expected(rows):
    times = TimeReader(None, None, now()).read(pl.Series([row[4] for row in rows]))
    return sorted((z, i, product_name(o), float(p), t) for (z, i, o, p, _), t in zip(rows, times, strict=True))


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=3, phases=[Phase.generate])
@given(
    rows=ROWS,
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    pack=st.sampled_from(PACKINGS),
)
def test_detection(layout, rows, encoding, line_end, pack):
    assert read(pack(LAYOUTS[layout](rows).replace("\n", line_end).encode(encoding))) == expected(rows)


@pytest.mark.parametrize("layout", ["quoted, with an index", "cli json", "pages", "json lines", "cli text"])
def test_a_file_of_many_pieces_is_read_whole_and_its_lines_are_counted(layout, monkeypatch):
    for name, size in {"PIECE_SIZE": 101, "HEAD_SIZE": 500, "BLOCK_SIZE": 701}.items():
        monkeypatch.setattr(text, name, size)
    monkeypatch.setattr(records, "CHUNK_RECORDS", 7)
    rows = [("us-east-1a", "p4d.24xlarge", "Linux/UNIX", f"{n}.5", iso(T0 - n)) for n in range(1, 21)]
    content = LAYOUTS[layout](rows).replace("\n", "\r\n")
    assert read(content.encode()) == expected(rows)

    with pytest.raises(Refused, match="is not from") as refusal:
        read(content.replace("19.5", "-19.5").encode())
    line = content.count("\n", 0, content.index("19.5")) + 1
    assert refusal.value.place.partition(",")[0] == f"line {line - 4 * (layout == 'cli json')}"


@settings(max_examples=60, phases=[Phase.generate])
@given(
    layout=st.sampled_from(list(LAYOUTS)),
    at=st.integers(0, 400),
    lost=st.integers(0, 30),
    junk=st.text('"{}[],:\n\t\\1a\x00', max_size=4),
)
def test_damage_gives_records_or_a_message(layout, at, lost, junk):
    content = LAYOUTS[layout]([("us-east-1a", "p4d.24xlarge", "Linux/UNIX", "1.5", iso(T0))] * 3)
    at %= len(content)
    try:
        assert len(read((content[:at] + junk + content[at + lost :]).encode())) <= 3
    except Refused as refusal:
        assert str(refusal).endswith(".")  # noqa: PT017


def test_spellings_of_a_time():
    spellings = [
        "2024-03-01T00:00:00.000Z", "2024-03-01 00:00:00+00:00", "2024-03-01T02:00:00+0200", "2024-03-01T00:00Z",
        "2024-02-29 18:30:00-05:30", "2024-03-01 00:00:00 UTC", "2024-03-01", "2024/3/1 0:00", "20240301T000000Z",
        "1709251200", "1709251200.0", "1709251200000", "/Date(1709251200000)/", "45352", "01.03.2024 00:00",
        "Fri, 01 Mar 2024 00:00:00 GMT", "March 1, 2024 12:00 AM", "2/29/2024 7:00:00 PM -05:00",
        "2/29/24 7:00 p.m. -5", "3/1/24 0:00", "1. 3. 2024 0.00",
    ]  # fmt: skip

    assert TimeReader(None, None, now()).read(pl.Series(spellings)).to_list() == [T0] * len(spellings)
    assert (
        TimeReader(None, None, now())
        .read(pl.Series(["2024-02-30", "2024-03-01 25:00", "2024-03-01 00:00 EST", "17"]))
        .count()
        == 0
    )
    with pytest.raises(AmbiguousDate):
        TimeReader(None, None, now()).read(pl.Series(["13/01/2024", "01/13/2024"]))
    with pytest.raises(AmbiguousDate):
        TimeReader(None, None, now()).read(pl.Series(["24/01/13"]))


def test_spellings_of_a_price():
    assert (
        read_prices(pl.Series(["$1.5", "1,5", "1.5 USD/hr", " 15e-1", "1,234", "1.234,5"])).to_list()
        == [1.5] * 4 + [None] * 2
    )
    assert read_prices(pl.Series(["1,234", "0,5 $"])).to_list() == [1.234, 0.5]
    assert read_prices(pl.Series([32.7726], dtype=pl.Float32)).to_list() == [32.7726]


RECORD = '{"AZ": "use1-az1", "InstanceType": "p4d.24xlarge", "SpotPrice": 1.5, "Timestamp": "2024-03-01T00:00:00Z"}'
ZENODO = b"use1-az1\tp4d.24xlarge\tLinux/UNIX\t1.500000\t2024-03-01T00:00:00+00:00\n"
SAMPLES = {
    "zenodo": pa.compress(ZENODO, "zstd", asbytes=True),
    "pzstd": b"\x50\x2a\x4d\x18\x04\0\0\0\0\0\0\0" + pa.compress(ZENODO, "zstd", asbytes=True),
    "spotlake": b"Time,InstanceType,Region,AZ,SPS,IF,OndemandPrice,SpotPrice,Savings\n"
    b"2024-03-01 00:00:00,p4d.24xlarge,us-east-1,use1-az1,3,2.5,32.77,1.5,95\n",
    "pandas": b"Timestamp,InstanceType,SpotPrice,AvailabilityZone\n2024-03-01 00:00:00+00:00,p4d.24xlarge,1.5,use1-az1",
    "edited json": f'```json\n// ours\n[{RECORD[:-1]}, "Saving": NaN,}},\n]\n```'.encode(),
    "a price in a record": f'[{{"Was": {{"Price": 9}}, {RECORD[1:]}]'.encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples(name):
    assert read(SAMPLES[name]) == [("use1-az1", "p4d.24xlarge", "linux", 1.5, T0)]


def test_an_empty_reply_holds_no_records():
    assert read(b'{\n    "NextToken": "",\n    "SpotPriceHistory": []\n}\n') == []


@pytest.mark.parametrize(
    ("content", "complaint", "place"),
    [
        (f"[\n{RECORD},\n{RECORD.replace(':', '', 1)}\n]", "not valid", "line 3"),
        (f"{RECORD}\n{RECORD[:-9]}\n{RECORD}\n", "not a JSON object", "line 2"),
        (f'[{RECORD},\n{{"Note": "{"x" * 2**21}"}}]', "over 1 MiB", "line 2"),
        ("Timestamp,Region,SpotPrice\n2024-03-01 00:00:00+00:00,us-east-1,1.5\n", "with --type", "line 1"),
        ("time,price" + ",x" * 1000, "over 1,000 columns", ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_its_cause_and_line(content, complaint, place):
    with pytest.raises(Refused, match=complaint) as refusal:
        read(content.encode())
    assert refusal.value.place == place
