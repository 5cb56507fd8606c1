"""Two accounts on one store share its prices, and nothing else."""

import lzma

import polars as pl
import pytest

from forecast.outlook import cache
from forecast.outlook.state import describe
from storage.db.engine.sign_in import current_sign_in
from storage.domain.times import DAY, HOUR
from tests.fake_aws.server import HISTORY
from tests.fake_aws.usage import run_instances, spot_request
from tests.prices import P4D, flat, now
from tests.storage.test_released_formats import RELEASED

pytestmark = pytest.mark.end_to_end

REGION, P_QUOTA = "us-east-1", "All P Spot Instance Requests"
LAUNCH = "best-window", "p4d", "--launch", "skypilot"
STS = "GetCallerIdentity"


@pytest.fixture
def use(aws, monkeypatch, tmp_path):
    """Switches to a profile, and gives its fake. The zone use1-az1 is us-east-1a for A, and us-east-1d for B."""
    prices = flat("us-east-1a", 10, now() - 60, days=2)
    a, b = aws(prices), aws(prices.with_columns(AvailabilityZone=pl.lit("us-east-1d")))
    b.identity.account = "210987654321"
    a.market.quotas[REGION, P_QUOTA], b.market.quotas[REGION, P_QUOTA] = 192, 768
    fakes = {"a": a, "b": b, "also-a": a}
    keys = (f"[{name}]\naws_access_key_id = key-{name}\naws_secret_access_key = dummy\n" for name in fakes)
    (tmp_path / "credentials").write_text("".join(keys))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    def switch(profile):
        monkeypatch.setenv("AWS_PROFILE", profile)
        monkeypatch.setenv("AWS_ENDPOINT_URL", fakes[profile].environment["AWS_ENDPOINT_URL"])
        fakes[profile].forget()
        return fakes[profile]

    return switch


def seen(store):
    snapshot = store.snapshot(DAY)
    return snapshot.pools["availability_zone"].to_list(), snapshot.quotas.filter(series="p")["vcpus"].to_list()


def test_each_profile_launches_by_its_own_zone_names(use, forecast, monkeypatch):
    use("a")
    assert "us-east-1a" in forecast(*LAUNCH).out
    use("b")
    unknown = forecast(*LAUNCH, "--offline")
    assert "us-east-1a" not in unknown.out
    assert "nothing was collected with these AWS settings" in unknown.err
    assert "us-east-1d" in forecast(*LAUNCH).out
    use("a")
    assert "us-east-1a" in forecast(*LAUNCH).out

    monkeypatch.setattr("storage.db.store.Store", None)  # from here on, each has a fresh outlook
    for profile, zone in [("b", "us-east-1d"), ("a", "us-east-1a")]:
        fake = use(profile)
        assert zone in forecast(*LAUNCH).out
        assert fake.calls == []


def test_quotas_scores_regions_and_usage_are_kept_by_account(use, forecast, store, files, tmp_path):
    a, launched = use("a"), now() - 5 * HOUR
    a.market.scores[REGION, "use1-az1", P4D] = 9
    a.account.requests[REGION] = [spot_request(1, "fulfilled", launched)]
    a.account.events[REGION] = [run_instances(launched, error="InsufficientInstanceCapacity")]
    forecast("collect", "--own-usage", "--scores", "p4d")
    of_a, records = store.snapshot(DAY), store.inventory().regions["records"].sum()

    use("b").fail("UnauthorizedOperation", action="DescribeRegions")
    forecast("collect", "--own-usage", "--region", REGION)
    of_b = store.snapshot(DAY)
    assert seen(store) == (["us-east-1d"], [768])
    assert (of_b.scores.height, of_b.evidence.runs.height, of_b.evidence.probes.height, of_b.regions) == (0, 0, 0, [])
    assert store.inventory().regions["records"].sum() == records
    assert forecast("export", tmp_path / "b.csv", json=True).codes == ["other_accounts"]
    assert "us-east-1a" not in (tmp_path / "b.csv").read_text()

    use("a")
    again = store.snapshot(DAY)
    assert seen(store) == (["us-east-1a"], [192])
    assert (again.scores.height, again.evidence.probes.height, again.regions) == (1, 1, [REGION])
    assert again.evidence.runs.rows() == of_a.evidence.runs.rows()
    assert again.evidence.runs["outcome"].to_list() == ["running"]
    assert a.identity.account.encode() not in files.database.read_bytes()


def test_the_account_is_the_one_that_aws_names(use, forecast, store):
    use("a")
    forecast("collect")

    fake = use("also-a")
    forecast("collect")
    assert seen(store) == (["us-east-1a"], [192])
    assert "DescribeAvailabilityZones" not in {call.action for call in fake.calls}

    fake.identity.account, fake.market.quotas[REGION, P_QUOTA] = "999999999999", 96
    forecast("collect")
    assert seen(store)[1] == [96]
    use("a")
    assert seen(store)[1] == [192]


def test_the_price_permission_is_enough_to_keep_accounts_apart(use, forecast, store):
    for profile in "ab":
        for action in (STS, "DescribeRegions", "DescribeAvailabilityZones", "ListServiceQuotas"):
            use(profile).fail("AccessDenied", action=action)
        forecast("collect", "--region", REGION)
    assert seen(store) == (["us-east-1d"], [])

    use("a").faults.clear()
    assert seen(store) == (["us-east-1a"], [])
    forecast("collect")
    use("also-a")
    forecast("collect")
    assert store.snapshot(0).account.name == "own"


def test_a_zone_known_only_by_anothers_name_is_foreign(use, forecast, store, tmp_path):
    for profile in "ab":
        fake = use(profile)
        fake.sends_zone_ids = False
        fake.fail("UnauthorizedOperation", action="DescribeAvailabilityZones")
        forecast("collect")
    forecast("export", tmp_path / "all.csv")
    forecast("import", tmp_path / "all.csv", "--account", "own", "--db", tmp_path / "new.duckdb")

    pools = store.snapshot(0).pools
    assert pools["availability_zone", "name_is_foreign"].rows() == [("us-east-1a", True), ("us-east-1d", False)]
    assert "us-east-1a" not in forecast(*LAUNCH, "--offline", "--db", tmp_path / "new.duckdb").out


def test_an_older_stores_data_goes_to_the_first_account_that_collects(use, forecast, store, files):
    files.database.write_bytes(lzma.decompress((RELEASED / "database-2.xz").read_bytes()))
    runs = store.evidence(DAY).runs.height
    for action in (STS, "DescribeRegions", HISTORY):
        use("also-a").fail("AccessDenied", action=action)
    forecast("collect", "--region", REGION, status=1)
    use("a").faults.clear()
    cache.publish(describe(store.snapshot(0), now()), files.outlook, files.database)

    held = {}
    for profile in "ba":
        use(profile)
        forecast("collect")
        held[profile] = store.evidence(DAY).runs.height, bool(store.usage_held("aws").covered)

    assert runs
    assert held == {"b": (runs, True), "a": (0, False)}
    assert cache.find(files, current_sign_in(), fingerprint=None) is None  # which A's daemon would start on


def test_runs_are_not_imported_for_an_unknown_account(use, forecast):
    use("a")
    forecast("collect")
    use("b")

    assert "Collect once" in forecast("import", RELEASED / "export-2.availability.csv", status=2).err
