"""From a fake account to `jobs`, on 29 March 2024. p4d costs $10 on spot in zone a, $12 in b, and $30 on demand."""

import time
from itertools import count
from types import SimpleNamespace

import pytest

from collector.aws.usage import collection, trail
from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.server.config import DaemonConfig
from spotcast.server.daemon.cycle import Daemon
from storage.domain.times import DAY, HOUR, MINUTE, iso
from tests.exporter.samples import promtool_complaints, samples
from tests.fake_aws.capacity_manager import ATTRIBUTES, DATA
from tests.fake_aws.usage import (
    EVENTS,
    create_fleet,
    event,
    eviction,
    instance,
    run_instances,
    spot_request,
    state_change,
)
from tests.prices import T0, flat

pytestmark = pytest.mark.end_to_end

REGION, A, B = "us-east-1", "us-east-1a", "us-east-1b"
TODAY = T0 + 28 * DAY
SCARCE = "Server.InsufficientInstanceCapacity"


class Account:
    """What happened in the fake account, and what spotcast then says."""

    def __init__(self, fake, forecast, files, config):
        self.fake, self.meter, self.now = fake, fake.capacity_manager, TODAY
        self._forecast, self._files, self._config, self._numbers = forecast, files, config, count(1)

    def happened(self, *events):
        self.fake.account.events[REGION] += events

    def ran(self, start, until=None, nodes=2, end="evicted", spot=True, zone=A, **details):
        """With no `until`, they are running."""
        numbers = [next(self._numbers) for _ in range(nodes)]
        self.happened(run_instances(start, numbers, spot=spot, zone=zone, **details))
        if until is None and spot:
            self.fake.account.requests[REGION] += [spot_request(n, "fulfilled", start, zone=zone) for n in numbers]
        elif until is None:
            self.fake.account.instances[REGION] += [instance(number, start, zone=zone) for number in numbers]
        elif end == "evicted" and spot:
            self.happened(eviction(until, *numbers))
        elif end:
            self.happened(state_change("TerminateInstances", until, *numbers, userAgent=end))
        return numbers

    def fell_back_daily(self, refused=False):
        for day in range(T0, TODAY, DAY):
            self.ran(day, day + 8 * HOUR)
            if refused:
                self.happened(run_instances(day + 8 * HOUR + 30, counts=(2, 2), error=SCARCE))
            self.ran(day + 8 * HOUR, day + DAY if day + DAY < TODAY else None, spot=False)

    def describe(self, start, more="", nodes=2):
        job = f'[[job]]\nname = "llama"\ntype = "p4d"\nzone = "{A}"\nnodes = {nodes}\nstart = {iso(start)}\n{more}'
        self._config.write_text(f"monthly_budget = 20000\n{job}")

    def collect(self):
        return self._forecast("collect", "p4d", "--since", "30d", "--own-usage", json=True)

    def jobs(self, collect=True):
        if collect:
            self.collect()
        return self._forecast("jobs", "--offline", json=True)

    def metrics(self):
        daemon = Daemon(DaemonConfig.of(load_settings({"offline": True}), Scope(), Risk()))
        daemon.cycle()
        return daemon.published.metrics.decode()


@pytest.fixture
def account(aws, forecast, files, monkeypatch, tmp_path):
    (config := tmp_path / "c.toml").write_text("monthly_budget = 20000")
    monkeypatch.setenv("SPOTCAST_CONFIG", str(config))
    monkeypatch.setattr(trail, "SECONDS_BETWEEN_CALLS", 0)
    fake = aws(*(flat(zone, usd, TODAY + 3 * DAY, days=33, on_demand=30) for zone, usd in ((A, 10), (B, 12))))
    account = Account(fake, forecast, files, config)
    monkeypatch.setattr("storage.domain.times.now", lambda: account.now)
    for module in ("market", "server", "usage"):
        monkeypatch.setattr(
            f"tests.fake_aws.{module}.time", SimpleNamespace(time=lambda: account.now, monotonic=time.monotonic)
        )
    return account


def fields(result, *names):
    return [tuple(row[name] for name in names) for row in result.rows]


def spent(result):
    return sum(row["month_estimated_usd"] for row in result.rows)


def test_hours_on_demand_count_in_the_spend_and_never_as_evidence(account, store):
    account.fell_back_daily()
    account.ran(T0, instance_type="m5.large", until=TODAY - DAY, spot=False)  # whose prices are not collected

    result = account.jobs()

    name = "p4d.24xlarge/use1-az1/0301-0000"
    assert fields(result, "job_name", "purchase", "running", "month_estimated_usd", "month_complete") == [
        (name, "on_demand", True, 28 * 16 * 2 * 30, True),
        (name, "spot", False, 28 * 8 * 2 * 10, True),
    ]
    assert result.json["summary"].startswith("About $31,360 (157% of the budget) spent this month")
    assert "$26,880 on demand and $4,480 on spot" in result.json["summary"]
    assert "spot saved $8,960 (22%)" in result.json["summary"]
    # The three days that are left go as the last week did.
    assert sum(row["month_projected_usd"] for row in result.rows) == pytest.approx(31 * 1120, rel=0.01)
    assert store.evidence(DAY).runs.height == 56
    metrics = account.metrics()
    assert [value for _, value in samples(metrics, "month_purchase_spend_usd")] == [4480, 26880, 0]
    assert promtool_complaints(metrics) == (0, "")


def test_an_interruption_in_the_first_hour_is_free(account):
    account.ran(T0, T0 + 50 * MINUTE)
    account.ran(T0 + DAY, T0 + DAY + 30 * MINUTE, end="aws-cli")
    account.ran(T0 + 2 * DAY, T0 + 2 * DAY + 90 * MINUTE)

    assert spent(account.jobs()) == 2 * (0.5 + 1.5) * 10


def test_a_capacity_block_counts_at_the_price_that_is_known(account):
    block = {"instanceMarketOptions": {"marketType": "capacity-block"}}
    account.ran(TODAY - 2 * DAY, TODAY - DAY, spot=False, **block)
    guessed = account.jobs()
    account.meter.enable(TODAY - 3 * DAY, TODAY - HOUR)
    account.meter.ran(TODAY - 2 * DAY, TODAY - DAY, 2, "reserved", 20, reservation_type="capacity-block")
    account.now += DAY + 1

    known = account.jobs()

    assert (fields(guessed, "purchase", "month_estimated_usd"), guessed.codes) == (
        [("capacity_block", 48 * 30)],
        ["block_price_unknown"],
    )
    assert (fields(known, "purchase", "month_estimated_usd"), known.codes) == ([("capacity_block", 48 * 20)], [])


def test_spend_that_is_part_read_is_a_lower_bound_everywhere(account, forecast, monkeypatch, tmp_path):
    for hour in range(0, 28 * 24, 3):
        account.ran(T0 + hour * HOUR, T0 + (hour + 2) * HOUR, nodes=1)
    monkeypatch.setattr(collection, "FIRST_BUDGET", (6, 25))

    part = account.jobs()
    forecast("report", "--offline", "--output", tmp_path / "page.md")

    assert part.json["summary"].startswith("At least $1,000 (5% of the budget) spent this month, and at least")
    assert ("usage_incomplete" in part.codes, part.rows[0]["month_complete"]) == (True, False)
    assert "Spent so far: **At least \\$1,000**" in (tmp_path / "page.md").read_text()
    assert ({"cause": "usage_incomplete"}, 1) in samples(account.metrics(), "month_spend_incomplete")
    whole = account.jobs()
    assert (whole.json["summary"][:12], whole.codes) == ("About $4,480", [])
    account.now += DAY
    assert "usage_incomplete" in account.jobs(collect=False).codes


def test_a_day_of_collections_reads_all_the_events_of_200_nodes_an_hour():
    calls, seconds = collection.LATER_BUDGET
    pages_an_hour = 4 * 200 / 50  # a fleet's call, a launch, an eviction and a termination for each
    backlog = 90 * 24 * pages_an_hour
    read_again = (trail.OVERLAP + 15 * MINUTE) / HOUR * pages_an_hour + 6

    assert 96 * (min(calls, seconds / trail.SECONDS_BETWEEN_CALLS) - read_again) > backlog


def test_a_described_job_runs_when_and_where_it_was_seen_to(account):
    account.describe(TODAY - 2 * DAY)
    account.ran(TODAY - 2 * DAY, TODAY - 20 * HOUR)
    account.happened(*(run_instances(TODAY - n * HOUR, counts=(2, 2), error=SCARCE) for n in range(1, 20)))
    account.ran(TODAY - 3 * DAY, zone=B)  # someone else's, which was there all along

    evicted = account.jobs()
    account.ran(TODAY, zone=B)
    account.now += HOUR
    back = account.jobs()

    names = "job_name", "running", "availability_zone", "estimated_usd_per_hour", "month_estimated_usd"
    assert fields(evicted, *names, "advice")[0] == ("llama", False, A, None, 28 * 2 * 10, None)
    assert fields(back, *names)[0] == ("llama", True, B, 24, 28 * 2 * 10 + 24)
    assert len(back.rows) == 2


def test_a_described_job_that_was_never_seen_has_cost_nothing(account):
    account.describe(TODAY - DAY)

    result = account.jobs()

    assert (fields(result, "running", "month_estimated_usd"), result.codes) == ([(False, 0)], ["job_not_seen"])


def shut_down_unseen(account):
    start = TODAY - 3 * DAY + 20 * MINUTE
    numbers = account.ran(start, start, nodes=10, end=None)
    account.happened(eviction(start + 2 * HOUR, *numbers[:2]))
    return start, numbers[2:]


def test_ends_that_no_event_tells_of_are_warned_of(account):
    shut_down_unseen(account)

    result = account.jobs()

    assert result.json["summary"].startswith("At least $40")
    assert "The end of 8 instances was not seen" in result.json["warnings"][0]["message"]


@pytest.mark.parametrize("source", ["spot requests", "Capacity Manager"])
def test_those_ends_are_learnt(account, store, source):
    start, numbers = shut_down_unseen(account)
    if source == "spot requests":
        ended = [spot_request(n, "instance-terminated-by-user", start, start + 20 * HOUR) for n in numbers]
        account.fake.account.requests[REGION] = ended
    else:
        account.meter.enable(TODAY - 14 * DAY, TODAY - HOUR)
        account.meter.ran(start, start + 2 * HOUR, 2, interrupted=True)
        account.meter.ran(start + 20, start + 20 * HOUR, 8)

    result = account.jobs()

    assert (spent(result), result.rows[0]["month_complete"]) == (pytest.approx(1640, rel=0.001), True)
    assert sorted(store.evidence(DAY).runs["outcome"]) == ["interrupted"] * 2 + ["stopped"] * 8


def test_an_instance_on_demand_that_vanishes_between_collections_ended_then(account):
    account.ran(TODAY - 100 * DAY, nodes=1, spot=False)  # whose launch CloudTrail has forgotten
    account.collect()
    account.fake.account.instances.clear()
    account.now += 15 * MINUTE

    result = account.jobs()

    assert (fields(result, "running", "month_estimated_usd"), result.codes) == ([(False, 28 * 24 * 30)], [])


def test_an_instance_that_was_started_again_did_not_run_meanwhile(account):
    account.fake.account.instances[REGION] = [instance(1, TODAY - HOUR)]
    account.collect()
    account.fake.account.instances[REGION] = [instance(1, TODAY + 10 * HOUR)]
    account.now += 12 * HOUR

    result = account.jobs()

    assert (spent(result), result.codes) == ((1 + 2) * 30, ["end_not_seen"])


def test_what_both_sources_count_counts_once(account):
    account.fell_back_daily()
    account.meter.enable(TODAY - 5 * DAY, TODAY - 3 * HOUR)
    account.meter.has_organization = True
    for day in range(TODAY - 5 * DAY, TODAY, DAY):
        account.meter.ran(day + 30, day + 8 * HOUR + 30, 2, interrupted=True)
        account.meter.ran(day + 8 * HOUR + 30, day + DAY + 30, 2, "unreserved")
        account.meter.ran(day, day + DAY, 50, account_id="210987654321")
    account.collect()
    account.meter.enable(TODAY - 5 * DAY, TODAY - HOUR)

    result = account.jobs()

    assert (spent(result), result.codes) == (31_360, [])


def test_capacity_manager_stands_in_for_cloudtrail(account, store):
    account.fake.fail("AccessDeniedException", action=EVENTS)
    account.meter.enable(T0, TODAY - HOUR)
    account.meter.ran(TODAY - 2 * DAY, TODAY - DAY - 30 * MINUTE, 2, interrupted=True)
    account.meter.ran(TODAY - DAY, TODAY - 12 * HOUR, 1, "unreserved")
    account.meter.ran(TODAY - DAY, TODAY - 14 * HOUR, 1, usd_per_hour=3, instance_type="g6.xlarge")

    result = account.jobs()

    assert sorted(row["month_estimated_usd"] for row in result.rows) == [30, 12 * 30, 47 * 10]
    assert (result.codes, result.json["summary"][:5]) == (["sources_disagree"], "About")
    assert "counts 69 instance-hours, and CloudTrail and the listings 0" in result.json["warnings"][0]["message"]
    assert sorted(store.evidence(DAY).runs["outcome"]) == ["interrupted", "interrupted", "stopped"]


@pytest.mark.parametrize("action", [ATTRIBUTES, DATA, "DescribeInstances", "DescribeSubnets"])
def test_a_source_that_is_denied_fails_alone(account, action):
    account.meter.enable(TODAY - DAY, TODAY - HOUR)
    account.ran(T0, T0 + 2 * HOUR)
    account.fake.fail("UnauthorizedOperation", action=action)

    assert f"Allow ec2:{action} in the IAM policy" in account.collect().json["warnings"][0]["message"]
    assert spent(account.jobs(collect=False)) == 40


def in_subnet(at, subnet, numbers=()):
    if numbers:
        return run_instances(at, numbers, zone=None, subnetId=subnet)
    return run_instances(at, zone=None, error=SCARCE, message="There is no Spot capacity available.", subnetId=subnet)


def test_a_subnet_gives_its_zone_whenever_that_is_learnt(account, store):
    account.happened(in_subnet(T0, "subnet-a"), in_subnet(T0 + 9, "subnet-b", [1]), eviction(T0 + 2 * HOUR, 1))
    account.fake.fail("UnauthorizedOperation", action="DescribeSubnets", times=1)
    account.fake.account.subnets[REGION] = {"subnet-a": A, "subnet-b": B}

    unplaced = account.jobs()
    placed = account.jobs()

    assert fields(unplaced, "availability_zone", "month_estimated_usd") == [(None, pytest.approx(2 * 11, rel=0.01))]
    assert fields(placed, "availability_zone", "month_estimated_usd") == [(B, pytest.approx(2 * 12, rel=0.01))]
    assert store.evidence(90 * DAY).probes["availability_zone"].to_list() == [A]


def test_of_two_records_of_one_call_the_one_with_the_zone_counts(account, store):
    fleet = create_fleet(T0, 1, [(None, [1])], [(None, "InsufficientInstanceCapacity")])
    refused = create_fleet(T0 + DAY, 1, errors=[(None, "InsufficientInstanceCapacity")])
    account.happened(fleet, run_instances(T0, [1], zone=B), eviction(T0 + 2 * HOUR, 1))
    account.happened(refused, run_instances(T0 + DAY, error=SCARCE))

    assert fields(account.jobs(), "availability_zone", "month_estimated_usd") == [(B, 24)]
    assert store.evidence(90 * DAY).probes["availability_zone"].to_list() == [A]


def test_a_launch_that_was_too_large_to_record_is_missing_spend(account):
    account.ran(T0, T0 + 2 * HOUR)
    account.happened(
        event("RunInstances", T0 + DAY, responseElements=None),
        event("CreateFleet", T0 + 2 * DAY, responseElements={"omitted": True}),
    )

    result = account.jobs()

    assert (result.json["summary"][:12], result.codes) == ("At least $40", ["launch_missed"])
    assert "2 calls" in result.json["warnings"][0]["message"]


def test_a_job_with_work_is_told_what_next_would_say(account, forecast, tmp_path):
    start, deadline = TODAY - 2 * DAY, TODAY + 10 * DAY
    account.describe(start, f"work = 100\ndeadline = {iso(deadline)}")
    account.ran(start, start + 10 * HOUR + 10 * MINUTE)
    account.ran(TODAY - 30 * HOUR - 10 * MINUTE, spot=False)

    result = account.jobs()
    where = "--nodes", 2, "--on-demand-in", REGION, "--deadline", iso(deadline), "--offline"
    first = forecast("next", "p4d", "--remaining", "60h", *where, json=True).rows[0]

    assert fields(result, "purchase", "remaining_hours") == [("on_demand", 60), ("spot", 60)]
    row = result.rows[0]
    assert (row["next_action"], row["next_purchase"]) == (first["action"], first["purchase"]) == ("launch", "spot")
    assert (row["finish_probability"], row["expected_end"]) == (first["finish_probability"], first["expected_end"])
    forecast("report", "--offline", "--output", tmp_path / "page.md")
    assert "**Running on demand instead of spot: llama.**" in (tmp_path / "page.md").read_text()
    metrics = account.metrics()
    assert [labels["region"] for labels, _ in samples(metrics, "job_on_demand_info")] == [REGION]
    assert [labels["action"] for labels, _ in samples(metrics, "job_next_action_info")] == ["launch"]
    assert promtool_complaints(metrics) == (0, "")


def test_a_job_that_is_down_goes_on_demand_when_its_time_runs_short(account, forecast, tmp_path):
    start = TODAY - 40 * DAY  # before the month, and before what the outlook keeps
    account.describe(start, f'work = "30h"\ndeadline = {iso(TODAY + 3 * DAY)}')
    account.ran(start, start + 10 * HOUR + 10 * MINUTE)

    early, calm = account.jobs(), account.metrics()
    account.now += 2 * DAY + 3 * HOUR + 30 * MINUTE
    due, urgent = account.jobs(), account.metrics()
    forecast("report", "--offline", "--output", tmp_path / "page.md")
    account.now += 5 * HOUR
    late = account.jobs()

    assert early.json["summary"].startswith("Job llama is not running. Launch on spot in us-east-1a")
    assert fields(early, "remaining_hours", "next_purchase", "month_estimated_usd") == [(20, "spot", 0)]
    assert 20 * 2 * 10 < early.rows[0]["month_projected_usd"] < 20 * 2 * 30
    assert fields(due, "next_action", "next_purchase", "finish_probability") == [("launch", "on_demand", 1)]
    opening = (tmp_path / "page.md").read_text().partition("\n## ")[0]
    assert "**Job llama has no time left to wait for spot. Launch on demand in us-east-1.**" in opening
    assert "| Job llama | Launch on demand in us-east-1 |" in opening
    for name, values in {"job_running": [0, 0], "job_must_go_on_demand": [0, 1]}.items():
        assert [value for text in (calm, urgent) for _, value in samples(text, name)] == values
    assert (late.rows[0]["finish_probability"], late.codes) == (0, ["job_late"])


def test_a_spot_job_gets_no_credit_for_the_time_since_it_was_seen(account):
    account.describe(TODAY - DAY, f"work = 30\ndeadline = {iso(TODAY + 9 * HOUR)}")
    account.ran(TODAY - DAY)
    fresh = account.jobs().rows[0]
    account.now += 4 * HOUR

    old = account.jobs(collect=False).rows[0]
    account.now += 4 * HOUR

    assert (old["remaining_hours"], old["running"]) == (fresh["remaining_hours"], True)
    assert old["finish_probability"] < 0.5 < fresh["finish_probability"]
    assert samples(account.metrics(), "job_running") == []  # by now nobody knows


def test_a_job_that_has_done_its_work_raises_no_alarm(account):
    account.describe(TODAY - DAY, f"work = 10\ndeadline = {iso(TODAY - HOUR)}")
    account.ran(TODAY - DAY, TODAY - 13 * HOUR, end="aws-cli")

    assert fields(account.jobs(), "remaining_hours", "next_action", "month_projected_usd") == [(0, None, 11 * 2 * 10)]
    assert samples(account.metrics(), "job_running") == []


def believed(account, forecast, nodes=1):
    """The rows of `availability` by zone, and its warnings."""
    account.collect()
    result = forecast("availability", "p4d", "--nodes", nodes, json=True)
    return {row["availability_zone"]: row for row in result.rows}, result.codes


def test_refused_relaunches_do_not_show_that_spot_came_back_soon(account, forecast):
    account.fell_back_daily(refused=True)

    assert believed(account, forecast, nodes=2)[0][A]["available_ratio"] == pytest.approx(0.5, abs=0.1)


def test_ends_that_were_learnt_lengthen_the_life(account, forecast):
    for start in range(TODAY - 10 * DAY, TODAY, DAY):
        if start % (5 * DAY):
            [number] = account.ran(start, start, nodes=1, end=None)
            ended = spot_request(number, "instance-terminated-by-user", start, start + 20 * HOUR)
            account.fake.account.requests[REGION].append(ended)
        else:
            account.ran(start, start + 2 * HOUR, nodes=1)

    zones, codes = believed(account, forecast)

    assert (zones[A]["losses"], zones[A]["hours_up"], codes) == (2, 164, [])
    assert zones[A]["hours_between_losses"] > 20


def test_no_life_is_told_from_the_evicted_alone(account, forecast):
    shut_down_unseen(account)

    zones, codes = believed(account, forecast)

    assert (zones[A]["hours_between_losses"], zones[A]["losses"], codes) == (None, 0, ["ends_unclear"])


@pytest.mark.parametrize(("caller", "pause"), [("karpenter.sh/1.8", HOUR), ("Boto3/1.45", 0)])
def test_instances_that_their_launcher_ended_may_have_been_interrupted(account, forecast, caller, pause):
    for start in range(TODAY - 300 * HOUR, TODAY, 5 * HOUR):
        account.ran(start, start + 5 * HOUR - pause - 30, nodes=1, end=caller)

    zones, codes = believed(account, forecast)
    job = forecast("best-window", "p4d", "--zone", A, "--duration", "2d", "--offline", json=True)

    assert (zones[A]["hours_between_losses"], codes) == (None, ["ends_unclear"])
    assert job.rows[0]["expected_interruptions"] > 2
    assert "ends_unclear" in job.codes


def test_instances_that_their_owner_stopped_lasted_at_least_that_long(account, forecast):
    for start in range(TODAY - 300 * HOUR, TODAY, 10 * HOUR):
        account.ran(start, start + 8 * HOUR, nodes=1, end="aws-cli")

    zones, codes = believed(account, forecast)

    assert (zones[A]["hours_up"], codes) == (240, [])


def test_a_refusal_with_no_zone_counts_against_no_zone_that_granted(account, forecast, store):
    starts = range(TODAY - 300 * HOUR, TODAY, 10 * HOUR)
    for start in starts:
        account.ran(start, start + 2 * HOUR, nodes=1, zone=B, end="aws-cli")
    before = believed(account, forecast)[0][B]["available_ratio"]
    account.happened(*(in_subnet(start - 20, "subnet-deleted") for start in starts))
    with store.database.write() as connection:
        connection.execute("DELETE FROM usage_read")  # so that the past is read again

    zones, _ = believed(account, forecast)

    assert (zones[B]["available_ratio"], store.evidence(90 * DAY).probes.height) == (before, 30)
