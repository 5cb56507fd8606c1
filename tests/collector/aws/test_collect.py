import signal
from functools import partial

import polars as pl
import pytest

from collector.aws import price_pages
from storage.domain import times
from storage.domain.times import DAY, HOUR
from tests.fake_aws.market import Market
from tests.fake_aws.server import HISTORY
from tests.prices import P4D, flat, now, pool, ramping, together

QUOTAS = "ListServiceQuotas"


def ramps(zones, days):
    return together(*(ramping(zone, 10 + n, n, now() - 60, days, on_demand=32.7726) for n, zone in enumerate(zones)))


@pytest.fixture
def history():
    """Short enough for one listing."""
    return ramps(["us-east-1a", "us-east-1b"], days=8)


@pytest.fixture
def two_regions():
    return ramps(["us-east-1a", "eu-west-1a"], days=8)


@pytest.fixture
def collect(forecast):
    """Collects just far enough back for those."""
    return partial(forecast, "collect", "--since", "10d")


def stored(store):
    """Every physical record, so that a duplicate would show."""
    with store.database.read() as connection:
        query = "SELECT zone_id, instance_type, time, usd_per_hour::DOUBLE FROM records JOIN pools USING (pool_id)"
        return sorted(connection.execute(query).fetchall())


def expected(history):
    seconds = pl.col("Timestamp").dt.epoch("s")
    return sorted(history.select("AvailabilityZoneId", "InstanceType", seconds, "SpotPrice").rows())


@pytest.mark.no_shortcuts
def test_stores_every_record_through_short_and_empty_pages(aws, forecast, store):
    history = ramps(["us-east-1a", "us-east-1b", "us-west-2a", "eu-west-1a"], days=20)
    fake = aws(history)
    fake.page_size = 20

    report = forecast("collect", "--since", "25d", json=True)

    assert stored(store) == expected(history)
    assert {row["region"]: row["new_records"] for row in report.rows} == {
        "eu-west-1": 80,
        "us-east-1": 160,
        "us-west-2": 80,
    }
    assert report.codes == []


def test_reaches_back_90_days_and_keeps_the_price_in_force_then(aws, forecast, store):
    end = now() - HOUR
    aws(flat("us-east-1a", 10, end, days=120))

    assert "since_cut" in forecast("collect", "--since", "365d", json=True).codes
    assert [row[2] for row in stored(store)] == [end - day * DAY for day in range(90, -1, -1)]


def test_a_later_run_fetches_only_the_overlap_and_finds_late_records(aws, two_regions, collect, store):
    fake = aws(two_regions)
    collect()
    history = together(two_regions, pool("us-east-1a", {now() - HOUR: 11.5}))
    fake.market, fake.calls = Market.of(history), []

    assert sum(row["new_records"] for row in collect(json=True).rows) == 1
    assert stored(store) == expected(history)
    assert [call.action for call in fake.calls] == [
        "GetCallerIdentity",
        "DescribeRegions",
        *2 * [HISTORY],
        *2 * [QUOTAS],
    ]
    assert min(call.time("StartTime", 0) for call in fake.listings()) > now() - 3 * DAY


def test_a_new_type_and_a_longer_since_are_backfilled(aws, history, forecast, store):
    history = together(history, ramping("us-east-1a", 50, 9, now() - 60, days=20, instance_type="p5.48xlarge"))
    aws(history)

    forecast("collect", "p4d", "--since", "5d")
    assert {row[1] for row in stored(store)} == {P4D}
    assert min(row[2] for row in stored(store)) > now() - 6 * DAY
    forecast("collect", "--since", "25d")
    assert stored(store) == expected(history)


@pytest.mark.parametrize("calls_before", [0, 3, 11])
@pytest.mark.slow
def test_the_run_after_a_kill_leaves_no_hole_and_no_duplicate(calls_before, aws, forecast, spawn, store):
    history = ramps(["us-east-1a", "us-east-1b", "eu-west-1a"], days=40)
    fake = aws(history)
    fake.page_size = 40
    fake.fail("hang", "us-east-1", HISTORY, after=calls_before)
    child = spawn("collect", "--since", "45d")
    assert fake.stuck.wait(60)
    child.kill()
    assert child.wait() == -signal.SIGKILL

    fake.faults.clear()
    forecast("collect", "--since", "45d")
    assert stored(store) == expected(history)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("hang", "timed out"),
        ("trickle", "timed out"),
        ("RequestLimitExceeded", "throttling"),
        ("AuthFailure", "not enabled"),
        ("OptInRequired", "not signed up"),
        ("UnauthorizedOperation", "ec2:DescribeSpotPriceHistory"),
        ("RequestExpired", "expired"),
        ("InternalError", "InternalError"),
        ("garbage", "unexpected reply"),
        ("same-token", "repeated a page token"),
    ],
)
@pytest.mark.slow
def test_a_failing_region_costs_only_itself(fault, cause, aws, two_regions, collect, forecast, store, monkeypatch):
    fake = aws(two_regions)
    # This is also the first region to be asked for the list of regions.
    fake.fail(fault, "us-east-1", HISTORY if fault == "same-token" else None)
    if fault in ("hang", "trickle"):
        monkeypatch.setattr("collector.aws.regions._LISTING_SECONDS", 1)
        monkeypatch.setenv("SPOTCAST_AWS_TIMEOUT", "2s")

    result = collect(status=4)

    assert any(line.startswith("Warning: us-east-1: ") and cause in line for line in result.err.splitlines())
    assert stored(store) == expected(two_regions.filter(pl.col("Region") != "us-east-1"))
    assert cause in next(row for row in forecast("status", json=True).rows if row["region"] == "us-east-1")["error"]

    fake.faults.clear()
    collect()
    assert stored(store) == expected(two_regions)
    assert [row["error"] for row in forecast("status", json=True).rows] == [None] * 2


@pytest.mark.parametrize(("fault", "times"), [("RequestLimitExceeded", 3), ("InvalidPaginationToken", 1)])
def test_a_transient_fault_is_retried(fault, times, aws, history, collect, store):
    fake = aws(history)
    fake.page_size = 20
    fake.fail(fault, "us-east-1", HISTORY, after=1, times=times)

    collect()
    assert stored(store) == expected(history)


def test_failing_everywhere_is_a_failure(aws, history, collect):
    aws(history).fail("UnauthorizedOperation")

    assert "123456789012" not in collect("--region", "us-east-1", status=1).err


def test_wrong_credentials_are_not_blamed_on_regions(aws, history, collect):
    aws(history).fail("AuthFailure")

    assert "rejected the credentials" in collect(status=1).err


def test_a_region_that_is_not_enabled_is_skipped_unless_named(aws, two_regions, collect):
    aws(two_regions)

    assert "af-south-1" not in collect().out
    result = collect("--region", "af-south-1", "--region", "us-east-1", status=4)
    assert "af-south-1: the region is not enabled" in result.err


def test_one_permission_is_enough(aws, two_regions, collect, forecast, store):
    fake = aws(two_regions, flat("us-east-1a", 0.1, now(), instance_type="m5.large"))
    for action in ("DescribeRegions", "DescribeAvailabilityZones", "DescribeInstanceTypes"):
        fake.fail("UnauthorizedOperation", action=action)
    fake.fail("AccessDeniedException", action="GetProducts")

    result = collect("--region", "us-east-1")

    assert stored(store) == expected(two_regions.filter(Region="us-east-1"))
    for permission in ("ec2:DescribeAvailabilityZones", "ec2:DescribeInstanceTypes", "pricing:GetProducts"):
        assert permission in result.err
        assert permission in forecast("status").err
    row = forecast("best-window", "a100", "--offline", json=True).rows[0]
    assert (row["on_demand_cost_usd"], row["quota_vcpus"], row["accelerator_count"]) == (None, None, 8)


def test_replies_without_zone_ids_get_them_from_the_zone_list(aws, history, collect, store):
    aws(history).sends_zone_ids = False

    collect()
    assert stored(store) == expected(history)


def test_a_type_that_a_region_rejects_costs_only_that_type(aws, history, collect, store):
    aws(history).rejects_unknown_types = True

    assert collect("p4d", "p9.mega", json=True).codes == ["unknown_type"]
    assert stored(store) == expected(history)


def test_both_spellings_of_a_product_and_no_other_product(aws, forecast):
    end = now() - HOUR
    aws(
        pool("us-east-1a", {end - HOUR: 10}, product="Linux/UNIX (Amazon VPC)", on_demand=32),
        pool("us-east-1a", {end: 11}),
        pool("us-east-1a", {end: 15}, product="Windows"),
    )

    assert [row["usd_per_hour"] for row in forecast("history", "p4d", json=True).rows] == [10, 11]
    windows = forecast("prices", "p4d", "--product", "windows", json=True).rows
    assert [(row["usd_per_hour"], row["on_demand_usd_per_hour"]) for row in windows] == [(15, 40)]


def test_a_price_of_zero_is_never_stored(aws, collect, store):
    aws(pool("us-east-1a", {now() - 2 * HOUR: 10, now() - HOUR: 0}))

    assert collect(json=True).codes == ["unusable_records"]
    assert [row[3] for row in stored(store)] == [10]


def test_stores_zones_specs_and_dated_on_demand_prices(aws, collect, store):
    aws(
        flat("us-west-2a", 10, now(), on_demand=32.7726),
        flat("us-west-2-lax-1a", 5, now()),
        flat("us-west-2a", 5, now(), instance_type="trn1.32xlarge"),
    )

    collect()

    held = store.holdings()
    assert sorted(held.zones["name", "zone_id", "kind"].rows()) == [
        ("us-west-2-lax-1a", "usw2-lax1-az1", "local-zone"),
        ("us-west-2a", "usw2-az1", "availability-zone"),
    ]
    assert sorted(held.specs.drop("provider", "network_gbps", "efa", "architecture", "accelerator_vendor").rows()) == [
        (P4D, 96, 1_179_648, "A100", 8, 40_960),
        ("trn1.32xlarge", 96, 1_179_648, "Trainium", 16, 32_768),
    ]
    (dated,) = store.snapshot(0).on_demand["since", "usd_per_hour"].rows()
    assert (times.iso(dated[0]), dated[1]) == ("2020-01-01T00:00:00Z", 32.7726)


def test_a_star_collects_every_type_in_one_listing(aws, forecast):
    fake = aws(*(flat("us-east-1a", 1, now(), instance_type=f"m5.{n}xlarge", on_demand=2) for n in range(12)))

    forecast("collect", "*", "--since", "10d")

    assert [call.listed("InstanceType") for call in fake.listings()] == [[]]
    assert [row["saving_ratio"] for row in forecast("prices", "m5", json=True).rows] == [0.5] * 12
    assert len(fake.listings()) == 1


@pytest.mark.parametrize(
    ("words", "hint"),
    [(["p4x"], "Did you mean p4d"), (["--region", "us-esat-1"], "us-east-1"), (["--product", "windos"], "windows")],
)
def test_typos(words, hint, aws, history, collect):
    aws(history)

    assert hint in collect(*words, status=2).err


def test_without_credentials(forecast, monkeypatch):
    assert "No AWS credentials" in forecast("collect", status=1).err
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    assert "nobody" in forecast("collect", status=1).err


def test_pools_collected_before_their_zone_ids_were_known_keep_their_history(aws, history, collect, store):
    fake = aws(history)
    fake.sends_zone_ids = False
    fake.fail("UnauthorizedOperation", action="DescribeAvailabilityZones")
    collect()

    fake.faults.clear()
    collect()
    assert stored(store) == expected(history)


def test_regions_with_nothing_to_ask_neither_soften_nor_erase_a_failure(aws, two_regions, collect, forecast):
    aws(two_regions, flat("ca-central-1a", 1, now(), instance_type="g5.xlarge")).fail(
        "UnauthorizedOperation", None, HISTORY
    )

    assert "no spot prices" not in collect("p4d", status=1).err
    collect("p4dd", status=2)
    assert sum(bool(row["error"]) for row in forecast("status", json=True).rows) == 2


@pytest.mark.parametrize("way", ["quick", "no such event", "an unknown form of time"])
def test_the_quick_parser_and_botocores_agree(way, aws, history, collect, store, monkeypatch):
    aws(history).page_size = 20
    if way == "no such event":
        monkeypatch.setattr(price_pages, "EVENT", "renamed")
    if way == "an unknown form of time":
        monkeypatch.setattr("tests.fake_aws.replies.TIME", "%a, %d %b %Y %H:%M:%S GMT")
    parsed_by_botocore, to_frame = [], price_pages.to_frame

    def spy(replies):
        parsed_by_botocore.extend(item for reply in replies for item in reply[price_pages.KEY])
        return to_frame(replies)

    monkeypatch.setattr(price_pages, "to_frame", spy)
    collect()

    assert stored(store) == expected(history)
    assert bool(parsed_by_botocore) == (way != "quick")
