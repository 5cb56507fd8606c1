"""Prices from the public catalogue, with no account."""

import gzip
import shutil
from itertools import pairwise

import polars as pl
import pytest

from collector.public import remote, thinning
from collector.public.layout import Refused, check_whole, read_rows
from exporter.sources import collection_sources
from exporter.table import Source
from forecast.offers.scope import Scope
from forecast.outlook.state import describe
from spotcast.config.settings import Settings
from storage.domain import times
from storage.domain.times import DAY, HOUR, MINUTE
from tests import prices
from tests.conftest import real_data

pytestmark = pytest.mark.end_to_end

HEADER = (
    "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone,Arch"
)
GPU = "\"{'Gpus': [{'Name': 'X9', 'Manufacturer': 'NVIDIA', 'Count': 2, 'MemoryInfo': {'SizeInMiB': 49152}}]}\""


def version(p4d=10.0, on_demand=32.77):
    return f"""{HEADER}
a1.large,,,2.0,4.0,,0.051,0.02,us-east-1,use1-az2,arm64
f1.2xlarge,Virtex UltraScale (VU9P),1.0,8.0,122.0,,1.65,0.5,us-east-1,use1-az2,x86_64
g99.xlarge,X9,2.0,4.0,16.0,{GPU},3.0,1.0,us-east-1,use1-az2,x86_64
inf2.xlarge,Inferentia,1.0,4.0,16.0,,0.76,0.1,us-east-1,use1-az2,x86_64
p4d.24xlarge,A100,8.0,96.0,1152.0,,40.0,25.0,af-south-1,afs1-az1,x86_64
p4d.24xlarge,A100,8.0,96.0,1152.0,,{on_demand},{p4d},us-east-1,use1-az2,x86_64
p4d.24xlarge,A100,8.0,96.0,1152.0,,{on_demand},20.0,us-east-1,use1-az4,x86_64
p4de.24xlarge,A100-80GB,8.0,96.0,1152.0,,40.97,,us-east-1,use1-az4,x86_64
z1d.xlarge,,,4.0,32.0,,0.372,0.11,us-east-1,use1-az2,x86_64
"""


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = times.now()

    monkeypatch.setattr(times, "now", lambda: Clock.now)
    return Clock


@pytest.fixture
def built(catalogue, clock):
    """The times of four versions, oldest first. There is also one that is too old to read."""
    found = [clock.now - hours * HOUR for hours in (20, 14, 8, 2)]
    catalogue.publish(clock.now - 22 * DAY, version(1))
    for number, time in enumerate(found):
        catalogue.publish(time, version(10 + number))
    return found


def stored(store, instance_type="p4d.24xlarge", zone_id="use1-az2"):
    pools = store.holdings().pools.filter(instance_type=instance_type, availability_zone_id=zone_id)
    return store.records(pools["pool_id"].to_list(), 0, 2**40).select("time", "usd_per_hour").rows()


def note(result):
    return next(warning["message"] for warning in result.json["warnings"] if warning["code"] == "public_prices")


def test_a_first_answer_from_an_empty_store(forecast, store, catalogue, built, monkeypatch):
    monkeypatch.setattr("collector.aws.auth.client.Session.__init__", lambda *_: pytest.fail("looked for credentials"))
    result = forecast("best-window", "p4d", "--public", json=True)

    best = result.rows[0]
    assert (best["availability_zone"], best["availability_zone_id"]) == (None, "use1-az2")
    assert best["on_demand_cost_usd"] == pytest.approx(8 * 32.77)
    assert note(result) == f"Prices are from SkyPilot's public catalogue of {times.iso(built[-1])}, 2h ago."
    assert stored(store) == list(zip(built, [10, 11, 12, 13], strict=True))
    assert sorted(catalogue.asked()) == ["list", "newest", "version", "version", "version"]

    for words in (["prices", "p4d", "--offline"], ["history", "p4d", "--public"], ["types", "--public"], ["status"]):
        assert "Note: Prices are from SkyPilot's public catalogue" in forecast(*words, "--format", "csv").err
    assert "opt_in_region" in forecast("best-window", "p4d", "--public", "--area", "africa", json=True).codes
    assert catalogue.asked() == []


def test_only_what_is_new_is_fetched(forecast, store, catalogue, built, clock):
    forecast("collect", "--public")
    catalogue.asked()
    assert stored(store, "a1.large") == []

    assert forecast("prices", "--arch", "arm", "--public", json=True).rows[0]["instance_type"] == "a1.large"
    assert len(stored(store, "a1.large")) == 4
    assert catalogue.asked() == []

    clock.now += 3 * HOUR
    assert "Stored 0 new records" in forecast("collect", "--public").out
    assert catalogue.requests[0]["unchanged"]
    assert catalogue.asked() == ["newest", "list"]
    # What the alert on stale prices reads.
    health = collection_sources(store.holdings().attempts, Scope(), {})
    assert health[Source.COLLECTIONS]["succeeded_at"].to_list() == [clock.now, clock.now]

    clock.now += 2 * HOUR
    catalogue.publish(clock.now - HOUR, version(14, on_demand=22))
    row = forecast("prices", "p4d", "--public", "--zone", "use1-az2", json=True).rows[0]
    assert (row["usd_per_hour"], row["on_demand_usd_per_hour"]) == (14, 22)
    assert catalogue.asked() == ["newest", "list"]
    assert store.gaps().is_empty()


@pytest.mark.slow
def test_stored_versions_are_not_fetched_again_without_the_cache(forecast, files, catalogue, built):
    forecast("collect", "--public")
    shutil.rmtree(f"{files.database}.public")
    catalogue.asked()

    assert "Stored 0 new records" in forecast("collect", "--public").out
    assert catalogue.asked() == ["newest", "list", "version"]  # one, to judge the newest against


@pytest.mark.parametrize(("fault", "where"), [("denied", "list"), ("garbage", "list"), ("throttle", "version")])
def test_the_newest_file_serves_alone_and_the_rest_follows(forecast, store, catalogue, built, fault, where):
    catalogue.fail(fault, where)
    result = forecast("prices", "p4d", "--public", json=True)

    assert "source_unavailable" in result.codes
    assert ("may be older" in note(result)) == (where == "list")
    assert [price for _, price in stored(store)] == [13]

    catalogue.faults.clear()
    forecast("collect", "--public")
    assert stored(store)[:4] == list(zip(built, [10, 11, 12, 13], strict=True))


@pytest.fixture
def three_weeks(catalogue, clock):
    """The times of 84 versions, at the catalogue's own uneven hours."""
    found = sorted(clock.now - day * DAY - hours * HOUR for day in range(21) for hours in (1, 8, 15, 22))
    for number, time in enumerate(found):
        catalogue.publish(time, version(10 + number / 100))
    return found


@pytest.fixture
def mirror(catalogue, monkeypatch):
    monkeypatch.setattr(remote, "MIRRORS", {catalogue.environment["SPOTCAST_PUBLIC_URL"]: catalogue.mirror_url})


def test_a_first_run_takes_one_version_a_day(forecast, store, catalogue, three_weeks):
    result = forecast("prices", "p4d", "--public", json=True)

    asked, got = catalogue.asked(), [time for time, _ in stored(store)]
    assert (asked[0], len(asked)) == ("newest", 24)
    assert got == [three_weeks[0], *three_weeks[3::4]]
    assert "source_unavailable" not in result.codes

    forecast("prices", "a1", "--public")
    assert (catalogue.asked(), len(stored(store, "a1.large"))) == ([], len(got))


@pytest.mark.slow
def test_later_collections_fill_in_the_history_within_the_hourly_limit(forecast, store, catalogue, three_weeks):
    requests = []
    for _ in range(7):
        forecast("collect", "--public")
        requests.append(len(catalogue.asked()))

    assert (max(requests) <= 30, sum(requests[:4]) < 60) == (True, True)
    assert stored(store) == [(time, pytest.approx(10 + number / 100)) for number, time in enumerate(three_weeks)]
    assert store.gaps().is_empty()


@pytest.mark.parametrize("hours_apart", [1, 6, 7, 14, 19])
@pytest.mark.parametrize("is_first", [True, False])
def test_thinning_fits_the_allowance_at_any_pace(hours_apart, is_first):
    commits = [remote.Commit(time, str(time)) for time in range(0, 21 * DAY, hours_apart * HOUR)][-100:]

    chosen = sorted(commit.time for commit in thinning.choose(commits, commits, 21 * DAY, is_first))

    assert 0 < len(chosen) <= thinning.MOST_DOWNLOADS
    assert max(later - time for time, later in pairwise([*chosen, 21 * DAY])) <= 26 * HOUR


def test_the_default_address_alone_has_a_mirror(forecast, catalogue, built):
    assert list(remote.MIRRORS) == [Settings().public_url]
    catalogue.raw_files_left = 0

    assert "is rate limited or refused" in forecast("collect", "--public", status=1).err
    assert set(catalogue.asked()) == {"newest"}


def test_past_the_limit_the_newest_file_comes_from_the_mirror(forecast, store, catalogue, built, mirror):
    catalogue.raw_files_left = 0
    result = forecast("prices", "p4d", "--public", json=True)

    assert catalogue.asked() == ["newest", "mirror", "list"]
    assert stored(store) == [(built[-1], 13)]
    assert "source_unavailable" in result.codes

    catalogue.raw_files_left = 60
    forecast("collect", "--public")
    assert "If-None-Match" not in catalogue.requests[0]["headers"]
    assert stored(store) == list(zip(built, [10, 11, 12, 13], strict=True))


def test_a_mirror_that_is_behind_keeps_its_own_date(forecast, store, catalogue, built, mirror):
    catalogue.raw_files_left, catalogue.mirror_lag = 0, 1
    forecast("collect", "--public")
    assert stored(store) == [(built[-2], 12)]

    catalogue.raw_files_left = 60
    forecast("collect", "--public")
    catalogue.raw_files_left = 0
    assert f"catalogue of {times.iso(built[-1])}" in forecast("collect", "--public").err
    assert stored(store) == list(zip(built, [10, 11, 12, 13], strict=True))


def test_a_mirror_that_fails_too_is_named(forecast, catalogue, built, mirror):
    catalogue.raw_files_left = 0
    catalogue.fail("error", "mirror")

    assert "(HTTP 429), and its mirror answered HTTP 500" in forecast("collect", "--public", status=1).err


def test_a_file_that_lags_behind_its_commit_is_not_given_that_date(forecast, store, catalogue, built, clock):
    catalogue.newest = version(13).encode()
    catalogue.publish(clock.now - MINUTE, version(14))
    forecast("collect", "--public")

    assert stored(store)[-2:] == [(built[-1], 13), (clock.now - MINUTE, 14)]


def test_with_no_list_a_version_has_its_last_modified_time(forecast, store, catalogue, built, clock, monkeypatch):
    monkeypatch.setenv("SPOTCAST_PUBLIC_HISTORY_URL", "off")
    catalogue.modified_at = clock.now - 9 * HOUR
    forecast("collect", "--public")
    catalogue.newest, catalogue.modified_at = version(14).encode(), built[-1]
    forecast("collect", "--public")

    assert stored(store) == [(clock.now - 9 * HOUR, 13), (built[-1], 14)]
    assert store.gaps().is_empty()
    assert catalogue.asked() == ["newest", "newest"]


@pytest.mark.parametrize("dated_by", ["commit", "header", "nothing"])
def test_a_frozen_file_is_refused(forecast, catalogue, built, clock, monkeypatch, dated_by):
    if dated_by != "commit":
        monkeypatch.setenv("SPOTCAST_PUBLIC_HISTORY_URL", "off")
    if dated_by == "header":
        catalogue.modified_at = built[-1]
    if dated_by == "nothing":
        forecast("collect", "--public")
    clock.now += 3 * DAY

    assert "is frozen" in forecast("collect", "--public", status=1).err


def test_a_bad_file_leaves_the_store_untouched(forecast, files, catalogue, built):
    catalogue.newest = version().partition("p4de")[0].encode()
    assert "is cut short" in forecast("prices", "p4d", "--public", status=3).err
    assert not files.exists()

    catalogue.newest = None
    forecast("collect", "--public")
    before = files.fingerprint()
    for content, cause in [
        (version().partition("z1d")[0], "cut short: it ends at p4de"),
        (version()[:-4], "cut short"),
        ("<html>Log in</html>\n", "another layout"),
    ]:
        catalogue.newest = content.encode()
        assert cause in forecast("collect", "--public", status=1).err
    catalogue.newest, catalogue.newest_headers = version(5).encode(), {"Content-Length": 5000}
    assert "of 5,000 bytes arrived" in forecast("collect", "--public", status=1).err
    assert files.fingerprint() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no column"),
        (f"{HEADER}\n", "no spot prices"),
        (version().replace("SpotPrice", "Spot"), "no column SpotPrice"),
        (version().replace("use1-az2", "us-east-1a"), "zone id"),
        (version().replace(",20.0,", ",$20,"), "number"),
        (version().replace(",20.0,", ",20,0,"), "not rows of one table"),
        (version().partition("p4de")[0], "go on to z1d"),
    ],
)
def test_refusals(content, cause):
    with pytest.raises(Refused, match=cause):
        check_whole(read_rows(content.encode()), None)


def test_a_few_odd_rows_are_left_out_with_a_warning(forecast, catalogue, clock):
    rows = [f"g5.{size}xlarge,,,,,,2,1,us-east-1,use1-az2," for size in range(200)]
    catalogue.publish(clock.now - HOUR, "\n".join([HEADER, *rows, "g6.xlarge,,,,,,2,N/A,us-east-1,use1-az2,", ""]))
    result = forecast("collect", "--public", json=True)

    assert (result.rows[0]["new_records"], result.codes) == (200, ["unusable_records", "public_prices"])


def test_columns_are_read_by_name():
    table = pl.read_csv(version().encode(), infer_schema=False)
    other = table.select(*reversed(table.columns), New=1).write_csv(include_bom=True, line_terminator="\r\n")

    assert read_rows(other.encode()).equals(read_rows(version().encode()))


def test_a_file_that_unpacks_past_the_limit_is_refused(forecast, catalogue, built, monkeypatch):
    monkeypatch.setattr(remote, "MAX_FILE_BYTES", 2**20)
    catalogue.newest = gzip.compress(bytes(2**22))

    assert "over the limit of 1 MiB" in forecast("collect", "--public", status=1).err


def test_specs_only_fill_gaps(forecast, catalogue, built):
    rows = {row["instance_type"]: row for row in forecast("types", "*", "--public", json=True).rows}

    assert (rows["inf2.xlarge"]["accelerator"], rows["p4d.24xlarge"]["efa"]) == ("Inferentia2", True)
    assert (rows["f1.2xlarge"]["accelerator"], rows["a1.large"]["architecture"]) == (None, "arm")
    new = rows["g99.xlarge"]
    assert (new["accelerator_count"], new["accelerator_memory_gib"], new["accelerator_vendor"]) == (2, 48, "nvidia")
    assert rows["p4d.24xlarge"]["regions"] == ["af-south-1", "us-east-1"]


def test_wrong_requests(forecast, catalogue, built):
    assert "only Linux" in forecast("prices", "p4d", "--public", "--product", "windows", status=2).err
    assert "not both" in forecast("prices", "p4d", "--public", "--demo", status=2).err
    assert "no prices for sa-east-1" in forecast("collect", "--public", "--region", "sa-east-1", status=2).err
    assert "Did you mean p4d" in forecast("collect", "p4dd", "--public", status=2).err


def test_an_unreachable_catalogue_is_not_asked_by_every_query(forecast, catalogue, built, clock):
    forecast("collect", "--public")
    clock.now += 2 * HOUR
    catalogue.fail("error")

    assert {"not_collected", "public_prices"} <= set(forecast("prices", "p4d", "--public", json=True).codes)
    catalogue.asked()
    assert "not_collected" in forecast("prices", "p4d", "--public", json=True).codes
    assert catalogue.asked() == []


@pytest.mark.slow
def test_an_account_takes_over_and_backfills(forecast, store, catalogue, built, aws, clock):
    forecast("collect", "--public")
    aws(prices.flat("us-east-1b", 15, until=clock.now - HOUR, days=80, on_demand=32.77))
    result = forecast("prices", "p4d", "--region", "us-east-1", "--zone", "use1-az2", json=True)

    assert [(row["availability_zone"], row["usd_per_hour"]) for row in result.rows] == [("us-east-1b", 15)]
    assert "public_prices" not in result.codes
    assert len(stored(store)) == 81 + 4

    specs, before = store.holdings().specs.filter(instance_type=prices.P4D), stored(store)
    catalogue.publish(clock.now - 30 * MINUTE, version(99))  # from a time that the account has listed
    forecast("collect", "--public")
    assert stored(store) == before
    assert store.holdings().specs.filter(instance_type=prices.P4D).equals(specs)

    clock.now += 7 * HOUR
    catalogue.publish(clock.now - HOUR, version(16))
    result = forecast("prices", "p4d", "--zone", "us-east-1b", "--public", json=True)
    assert (result.rows[0]["usd_per_hour"], "public_prices" in result.codes) == (16, True)


def test_a_pool_that_a_version_leaves_out_is_not_confirmed_by_it(forecast, store, catalogue, built, clock):
    catalogue.publish(clock.now - HOUR, version().replace(",20.0,", ",,"))
    forecast("collect", "--public")
    pools = describe(store.snapshot(0), clock.now).pools.filter(instance_type=prices.P4D, region="us-east-1")

    assert pools["price_checked_at"].to_list() == [clock.now - HOUR, built[-1]]


def test_no_credentials_offers_it_first(forecast):
    message = forecast("prices", "p4d", status=3).err

    assert message.index("--public") < message.index("AWS_PROFILE") < message.index("--demo")


@pytest.mark.slow
def test_an_export_keeps_the_source(forecast, catalogue, built, tmp_path):
    forecast("collect", "--public")
    forecast("export", tmp_path / "all.csv")
    forecast("import", tmp_path / "all.csv", "--db", tmp_path / "other.duckdb")
    here, there = (
        forecast("prices", "p4d", "--offline", "--db", tmp_path / name, json=True)
        for name in ("prices.duckdb", "other.duckdb")
    )

    assert (there.rows, note(there)) == (here.rows, note(here))


def test_doctor_skips_a_list_of_versions_whose_address_is_wrong(forecast, catalogue, built, monkeypatch):
    monkeypatch.setenv("SPOTCAST_PUBLIC_HISTORY_URL", "nonsense")
    monkeypatch.setattr(remote, "list_commits", lambda *_: pytest.fail("asked for the list"))

    found = {row["check"]: row["status"] for row in forecast("doctor", "--public", json=True, status=1).rows}

    assert [found[name] for name in ("settings", "public catalogue", "earlier versions")] == ["failed", "ok", "skipped"]


def test_doctor(forecast, files, catalogue, built):
    found = {row["check"]: row["status"] for row in forecast("doctor", "--public", json=True).rows}
    assert (found["credentials"], found["public catalogue"], found["earlier versions"]) == ("skipped", "ok", "ok")

    catalogue.newest = b"Gone\n"
    assert "another layout" in forecast("doctor", "--public", status=1).text
    assert not files.exists()


@pytest.mark.slow
def test_the_real_file(forecast, catalogue, clock):
    content = gzip.decompress(real_data("replies/skypilot-vms-2024-01.csv.gz").read_bytes())
    lines = content.splitlines(keepends=True)
    for share in (0.001, 0.5, 0.97):
        with pytest.raises(Refused, match="cut short"):
            check_whole(read_rows(b"".join(lines[: int(share * len(lines))])), None)

    catalogue.publish(clock.now - HOUR, content)
    rows = forecast("prices", "--gpus", "8", "--gpu-memory", "80GB", "--public", json=True).rows
    assert {row["instance_type"] for row in rows} == {"p5.48xlarge"}
