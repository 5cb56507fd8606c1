"""Collecting the account's own launches, refusals and interruptions."""

import time
from itertools import permutations

import pytest

from collector.aws.auth.client import Session
from collector.aws.usage import collection, trail
from collector.aws.usage.spot_requests import read_requests
from collector.aws.usage.trail_events import read_event
from collector.aws.usage.usage_fields import UNKNOWN_SHAPE
from collector.recorder import Recorder
from collector.report import Access
from storage.domain.evidence import GONE, INTERRUPTED, RUNNING, STOPPED, Evidence
from storage.domain.limits import Limits
from storage.domain.times import DAY, HOUR
from storage.domain.usage import REFUSED, SPOT_REQUESTS, Usage, UsageHeld, digest, runs_of
from tests.fake_aws import usage as fake_usage
from tests.fake_aws.usage import (
    EVENTS,
    REQUESTS,
    create_fleet,
    event,
    eviction,
    run_instances,
    spot_request,
    state_change,
)
from tests.prices import P4D, flat, now
from tests.prices import T0 as T

REGION, A, B = "us-east-1", "us-east-1a", "us-east-1b"
SCARCE = "InsufficientInstanceCapacity"
PERSISTENT = {"Type": "persistent"}


def told(*events):
    return [sighting for one in events for sighting in read_event(one["EventName"], one)]


def listed(at, *requests, last_refused=None):
    sightings, skipped = read_requests(requests, last_refused or {}, at)
    assert skipped == 0
    return sightings


def spans(runs, since=T):
    return sorted((start - since, until - since, how) for start, until, how in runs["start", "until", "outcome"].rows())


def terminated(at, number=1, was="running"):
    return state_change("TerminateInstances", at, number, was=was)


LAUNCH = told(run_instances(T, [1]))


@pytest.mark.parametrize(
    ("call", "refusals"),
    [
        (run_instances(T, error=f"Server.{SCARCE}"), [(A, 1, 0)]),
        (run_instances(T, counts=(4, 8), error=f"Server.{SCARCE}"), [(A, 4, None)]),
        (run_instances(T, counts=(1, 4), error=f"Server.{SCARCE}", zone=None), [(None, 4, 0)]),
        (run_instances(T, error=SCARCE, zone=None, message=f"Availability Zone you requested ({B})."), [(B, 1, 0)]),
        (run_instances(T, error=SCARCE, spot=False, message="There is no Spot capacity available."), [(A, 1, 0)]),
        (run_instances(T, [1, 2], counts=(1, 5)), [(A, 5, 2)]),
        (run_instances(T, [1, 2]), []),
        (create_fleet(T, 4, [(B, [1, 2, 3, 4])], [(A, SCARCE), (A, SCARCE)]), [(A, 4, 0)]),
        (create_fleet(T, 4, [(A, [1])], [(A, SCARCE)]), [(A, 4, 1)]),
        (create_fleet(T, 4, errors=[(A, "UnfulfillableCapacity")], least=4), [(A, 4, None)]),
    ],
)
def test_refusals(call, refusals):
    assert [(one.site.zone, one.requested, one.available) for one in told(call) if one.kind == REFUSED] == refusals


def test_what_is_no_evidence():
    codes = ["DryRunOperation", "MaxSpotInstanceCountExceeded", "VcpuLimitExceeded", "SpotMaxPriceTooLow"]
    calls = [
        *(run_instances(T, error=f"Client.{code}") for code in codes),
        run_instances(T, error=SCARCE, spot=False),
        create_fleet(T, 2, errors=[(B, SCARCE)], market="on-demand"),
        create_fleet(T, 2, errors=[(A, "MaxSpotInstanceCountExceeded"), (B, "UnfulfillableCapacity")]),
        event("TerminateInstances", T, errorCode="Client.DryRunOperation"),
        state_change("StartInstances", T, 1, was="running"),
    ]

    assert told(*calls) == []
    assert listed(T, spot_request(1, "price-too-low", T, launched=False, State="open")) == []


@pytest.mark.parametrize(
    "odd",
    [
        event("RunInstances", T, responseElements={"omitted": True}),
        event("BidEvictedEvent", T, serviceEventDetails={"instanceIdSet": [7]}),
        event("CreateFleet", T, responseElements=[]),
        run_instances(T, error=SCARCE, counts=(10**30, 10**30)),
        run_instances(T, [1], instance_type="arn:aws:iam::123456789012:root"),
        eviction(T, 1) | {"CloudTrailEvent": "{"},
    ],
)
def test_unknown_shapes(odd):
    with pytest.raises(UNKNOWN_SHAPE):
        told(odd)


def ended(code, at=T + 900, **fields):
    return listed(T + DAY, spot_request(1, code, T + 1, at, **fields))


def running(at, updated=T + 2, **fields):
    return listed(at, spot_request(1, "fulfilled", T + 1, updated, **fields))


@pytest.mark.parametrize(
    ("sightings", "listed_at", "runs"),
    [
        (LAUNCH, 0, [(0, 0, RUNNING)]),
        (LAUNCH, T + 10, [(0, 0, RUNNING)]),  # too new to be listed
        (LAUNCH, T + 80 * DAY, [(0, 0, GONE)]),
        (LAUNCH + running(T + 600), T + 600, [(0, 600, RUNNING)]),
        (LAUNCH + running(T + 600), T + DAY, [(0, 600, GONE)]),
        (told(eviction(T, 1)), 0, []),
        (LAUNCH + told(eviction(T + 900, 1), terminated(T + 930)), 0, [(0, 900, INTERRUPTED)]),
        (LAUNCH + told(terminated(T + 840), eviction(T + 900, 1)), 0, [(0, 840, INTERRUPTED)]),
        (LAUNCH + told(terminated(T + 900)) + running(T + 910), T + 910, [(0, 900, STOPPED)]),
        (LAUNCH + told(terminated(T + 50 * DAY, was="stopped")), 0, [(0, 0, GONE)]),
        (LAUNCH + told(eviction(T + 999, 1)) + ended("instance-terminated-no-capacity"), 0, [(0, 900, INTERRUPTED)]),
        (LAUNCH + told(eviction(T + 890, 1)) + ended("instance-terminated-by-price"), 0, [(0, 890, STOPPED)]),
        (ended("instance-stopped-no-capacity", **PERSISTENT), 0, [(1, 900, INTERRUPTED)]),
        (ended("marked-for-termination") + told(terminated(T + 910)), 0, [(1, 900, INTERRUPTED)]),
        (ended("spot-instance-terminated-by-user"), 0, [(1, 900, STOPPED)]),
        (ended("instance-terminated-by-service"), 0, [(1, 900, STOPPED)]),
        (
            ended("instance-stopped-by-user", **PERSISTENT) + running(T + 5000, T + 4000, **PERSISTENT),
            T + 5000,
            [(1, 900, STOPPED), (4000, 5000, RUNNING)],
        ),
        (
            LAUNCH + told(state_change("StartInstances", T + 4000, 1, was="stopped"), eviction(T + 5000, 1)),
            0,
            [(0, 0, GONE), (4000, 5000, INTERRUPTED)],
        ),
        (running(T + 5000, T + 4000, **PERSISTENT), T + 5000, [(4000, 5000, RUNNING)]),
    ],
)
def test_an_instances_runs(sightings, listed_at, runs):
    for order in permutations(sightings):
        found = runs_of("aws", REGION, order, {SPOT_REQUESTS: [(listed_at, listed_at)]})
        assert spans(found) == runs
        assert found["run_id"].is_unique().all()


def test_instances_of_one_call_share_their_start():
    requests = listed(T + 60, *(spot_request(number, "fulfilled", T + number) for number in (1, 2)))
    calls = told(create_fleet(T + 4, 2, [(A, [1, 2])]), run_instances(T, [1]), run_instances(T + 1, [2]))

    assert spans(runs_of("aws", REGION, requests, {})) == [(1, 60, RUNNING)] * 2
    assert spans(runs_of("aws", REGION, requests + calls, {})) == [(4, 60, RUNNING)] * 2


def test_a_request_that_waits_is_refused_hourly_and_runs_from_its_fulfilment():
    waits = listed(T + 2 * HOUR + 5, spot_request(1, "capacity-not-available", T, launched=False, State="open"))
    request = spot_request(1, "fulfilled", T, T + 3 * HOUR)
    runs = listed(T + 4 * HOUR, request, last_refused={digest("sir-fake1"): T + 2 * HOUR})

    assert [one.time - T for one in waits] == [0, 2 * HOUR]
    assert spans(runs_of("aws", REGION, runs, {})) == [(3 * HOUR, 4 * HOUR, RUNNING)]


def test_later_collections_correct_what_is_stored(store):
    def add(sightings, listed_at=None):
        part, covered = (SPOT_REQUESTS, [(listed_at, listed_at)]) if listed_at else ("RunInstances", [])
        store.add_usage("aws", [Usage("aws", REGION, part, sightings, covered)], T + DAY)
        seen = store.evidence(DAY)
        return spans(seen.runs), sorted(seen.probes["requested", "available"].rows(), key=str)

    refused = [spot_request(n, "capacity-not-available", T + 2, launched=False) for n in (7, 8)]
    assert add(running(T + 600) + listed(T + 600, *refused), T + 600) == ([(1, 600, RUNNING)], [(2, 0)])
    assert add(running(T + 900), T + 900)[0] == [(1, 900, RUNNING)]
    calls = told(run_instances(T, counts=(2, 2), error=SCARCE), run_instances(T, error=SCARCE, zone=B))
    assert add(LAUNCH + calls) == ([(0, 900, RUNNING)], [(1, 0), (2, None)])
    assert add(listed(T + DAY, *refused), T + DAY) == ([(0, 900, GONE)], [(1, 0), (2, None)])
    assert add(told(eviction(T + 1000, 1)))[0] == [(0, 1000, INTERRUPTED)]

    imported = runs_of("aws", REGION, told(run_instances(T + 5, [2]), eviction(T + 50, 2)), {})
    store.add_evidence("import", Evidence(runs=imported), T)
    assert add(told(run_instances(T + 5, [2])))[0] == [(0, 1000, INTERRUPTED), (5, 50, INTERRUPTED)]


@pytest.fixture
def fake(aws, monkeypatch):
    monkeypatch.setattr(trail, "SECONDS_BETWEEN_CALLS", 0)
    return aws(flat(A, 10, now(), days=1))


def read_usage(store, **access):
    """Without the prices. Returns the warnings."""
    recorder = Recorder(store, "aws", now())
    usage = collection.OwnUsage(
        Session(30, Limits(), None),
        [REGION],
        store.usage_held("aws"),
        store.holdings().attempts,
        Access(**access),
        recorder.now,
    )
    recorder.run(usage.sources())
    return {notice.code: notice.message for notice in [*recorder.report().notices, *usage.notices()]}


def test_collecting_and_keeping_no_identities(fake, forecast, store, files):
    start = now() - 5 * DAY
    fake.account.requests[REGION] = [spot_request(3, "fulfilled", start + 1), {"SpotInstanceRequestId": "sir-odd"}]
    fake.account.events[REGION] = [
        run_instances(start, [1, 2, 3]),
        run_instances(start - 80 * DAY, [4], instance_type="m5.large"),
        run_instances(start + 60, error=SCARCE, zone=None),
        eviction(start + HOUR, 1),
        terminated(start + DAY, 2),
        event("CreateFleet", start),
    ]
    forecast("collect", "--since", "1d")
    assert [call for call in fake.calls if call.action in (EVENTS, REQUESTS)] == []

    result = forecast("collect", "--since", "1d", "--own-usage", json=True)

    assert [warning["message"] for warning in result.json["warnings"]] == [
        "Skipped 2 events of an unknown shape in your own usage."
    ]
    seen = store.evidence(90 * DAY)
    assert seen.probes.rows() == [("aws", P4D, REGION, None, None, "", start + 60, 1, 0)]
    *over, current = spans(seen.runs, start)
    assert over == [(-80 * DAY, -80 * DAY, GONE), (0, HOUR, INTERRUPTED), (0, DAY, STOPPED)]
    assert current == (0, pytest.approx(5 * DAY, abs=120), RUNNING)
    assert set(seen.runs["availability_zone_id", "product"].rows()) == {("use1-az1", "linux")}

    fake.fail("SomethingNew", action=EVENTS)  # whose message names the caller
    assert "cloudtrail:LookupEvents failed" in read_usage(store)["source_unavailable"]
    stored = b"".join(path.read_bytes() for path in files.database.parent.glob(f"{files.database.name}*"))
    with store.database.read() as connection:  # the file's bytes may be compressed
        for (table,) in connection.execute("SHOW TABLES").fetchall():
            stored += str(connection.execute(f"FROM {table}").fetchall()).encode()
    assert b"m5.large" in stored
    secrets = [fake_usage.ACCOUNT, fake_usage.USER, fake_usage.KEY, fake_usage.ADDRESS, "feedc0de", "sir-", "arn:"]
    assert [secret for secret in secrets if secret.encode() in stored] == []


@pytest.mark.parametrize(
    ("action", "code", "permission", "start"),
    [(REQUESTS, "UnauthorizedOperation", "ec2", 0), (EVENTS, "AccessDeniedException", "cloudtrail", 1)],
)
def test_each_source_fails_alone(fake, forecast, store, action, code, permission, start):
    launched = now() - DAY
    fake.account.requests[REGION] = [spot_request(1, "fulfilled", launched + 1)]
    fake.account.events[REGION] = [run_instances(launched, [1])]
    fake.fail(code, action=action)

    for command in (["collect", "--since", "1d", "--own-usage"], ["status"]):
        (warning,) = forecast(*command, json=True).json["warnings"]
        assert f"Allow {permission}:{action} in the IAM policy" in warning["message"]
    assert store.evidence(DAY).runs["start"].to_list() == [launched + start]


def test_a_backfill_is_bounded_and_resumes_with_no_hole(fake, store):
    newest = now() - DAY
    # Three to a second, so that pages end within one.
    fake.account.events[REGION] = [run_instances(newest - n // 3 * 6 * HOUR, [n]) for n in range(300)]

    warnings = read_usage(store, is_query=True)
    # Its five pages of launches have 50, 0, 26, 50 and 50, which reach 58 steps of 6 hours back from a day ago.
    assert len(fake.account.lookup_times[REGION]) == 10
    assert store.evidence(DAY).runs.height == 176
    assert warnings["usage_incomplete"].startswith("Up to 74d12h of CloudTrail's events are still to be read in us-e")

    fake.fail("ThrottlingException", action=EVENTS, after=7, times=5)
    assert "throttling" in read_usage(store)["source_unavailable"]
    assert store.evidence(DAY).runs.height == 224

    fake.account.events[REGION].append(run_instances(now() - 1800, [999]))  # which appears late
    assert read_usage(store) == {}
    assert store.evidence(DAY).runs.height == 301

    fake.forget()
    read_usage(store)
    starts = [call.parameters["StartTime"] for call in fake.calls if call.action == EVENTS]
    assert starts == [pytest.approx(now() - HOUR, abs=120)] * 6


def test_calls_and_retries_keep_to_the_rate_limit(aws):
    fake = aws(flat(A, 10, now(), days=1))
    fake.fail("ThrottlingException", action=EVENTS, times=1)
    fake.account.lookups_per_second = 2
    answer, delays = fake.LookupEvents, [0.3]

    def arrives_late_at_first(call):
        time.sleep(delays.pop() if delays else 0)
        return answer(call)

    fake.LookupEvents = arrives_late_at_first
    reading = trail.Trail(Session(30, Limits(), None).trail(REGION), REGION, UsageHeld({}, {}), now())

    assert len(list(reading.read(3, 60))) == 3
    assert (len(fake.calls), fake.account.throttled) == (4, 0)
