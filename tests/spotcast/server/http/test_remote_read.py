"""/api/v1/read, asked as Prometheus asks it. tests/deploy/test_remote_read.py has the real one ask."""

import threading
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from exporter import remote_protocol as protocol
from exporter import sample_times, stored_series
from exporter.matchers import OPERATORS
from exporter.sample_times import LOOKBACK_MS, Hints, Sampling
from exporter.stored_series import HISTORY, PREDICTED
from forecast.offers.scope import Scope
from forecast.outlook.paths import predict
from spotcast.config.settings import load_settings
from spotcast.server.http import api, remote_read, routes
from spotcast.service.service import Service
from storage.domain import times
from storage.domain.limits import Limit, Limits
from storage.domain.times import DAY, HOUR, MINUTE
from tests.prices import P4D, T0, flat, pool, ramping
from tests.spotcast.server.conftest import METRICS

STALE_BITS = 0x7FF0000000000002
MOVING, RETURNED, GONE, STEADY = ZONES = ["eu-west-1a", "eu-west-3a", "us-east-1a", "us-east-1b"]


@pytest.fixture(scope="module")
def fitted():
    """Holds the outlook, so that only the first test fits it."""
    return {}


@pytest.fixture
def client(load, fill_once, fitted, files, store, monkeypatch):
    """Makes a client of the daemon's routes, over four pools and under a clock that stands still."""
    monkeypatch.setattr(times, "now", lambda: T0)
    fill_once(
        lambda: load(
            ramping(MOVING, 9, seed=1),
            flat(RETURNED, 5, until=T0 - 20 * DAY, days=10),
            flat(RETURNED, 6, days=10),
            flat(GONE, 7, until=T0 - 10 * DAY, days=20),
            flat(STEADY, 10, until=T0 - DAY),
            pool(STEADY, {T0 - 90 * 60: 11, T0: 11}),
        )
    )
    if not fitted:
        fitted["outlook"] = Service(files).refit()
    outlook = fitted["outlook"]

    def make(token=None, scope=None, records_of=store.records, is_ready=True):
        reads = remote_read.RemoteRead(lambda: outlook if is_ready else None, lambda: scope or Scope(), records_of)
        queries = api.Api(load_settings({}), Service(files), lambda: outlook, list)
        return routes.application(
            lambda: routes.Published(METRICS, True), queries, token, reads, None, None
        ).test_client()

    return make


def request(*matchers, name=HISTORY, since=T0 - HOUR, until=T0, step=HOUR, func="", lookback=LOOKBACK_MS):
    """The body that Prometheus 2 sends for a range query. A matcher is written as `region =~ eu-.*`."""
    start, end = 1000 * since - lookback, 1000 * until
    parts = [matcher.split(" ", 2) for matcher in (f"__name__ = {name}", "source = store", *matchers)]
    query = {
        "start_timestamp_ms": start,
        "end_timestamp_ms": end,
        "matchers": [{"type": OPERATORS.index(kind), "name": label, "value": value} for label, kind, value in parts],
        "hints": {"step_ms": 1000 * step, "start_ms": start, "end_ms": end, "func": func},
    }
    return protocol.pack(protocol.ReadRequest(queries=[query]))


def post(client, body, **headers):
    return client.post("/api/v1/read", data=body, headers=headers, buffered=True)


def sent(client, *matchers, **details):
    """(labels, {millisecond: price}) for each series."""
    reply = post(client, request(*matchers, **details))
    assert (reply.status_code, reply.content_encoding) == (200, "snappy"), reply.data
    unpacked = pa.decompress(reply.data, protocol.unpacked_size(reply.data), "snappy", asbytes=True)
    [result] = protocol.ReadResponse.FromString(unpacked).results
    assert all((np.diff([sample.timestamp for sample in one.samples]) > 0).all() for one in result.timeseries)
    return [
        ({label.name: label.value for label in one.labels}, {sample.timestamp: sample.value for sample in one.samples})
        for one in result.timeseries
    ]


def seen(samples, seconds, lookback=LOOKBACK_MS):
    """As Prometheus does, takes the newest sample within the lookback of each time, unless that is a stale one."""
    times, found = list(samples), {}
    for second in seconds:
        newest = bisect_right(times, 1000 * second) - 1
        if newest >= 0 and times[newest] >= 1000 * second - lookback and not np.isnan(samples[times[newest]]):
            found[second] = samples[times[newest]]
    return found


def read(client, *matchers, since=T0 - HOUR, until=T0, step=HOUR, **details):
    """(labels, {second: price}) for each series, as a range query shows it."""
    found = sent(client, *matchers, since=since, until=until, step=step, **details)
    return [(labels, seen(samples, range(since, until + 1, step))) for labels, samples in found]


def zones(client, *matchers):
    found = read(client, *matchers, since=T0 - 30 * DAY, step=DAY)
    return [labels["availability_zone"] for labels, _ in found]


def test_history_has_the_pools_labels_and_the_price_at_each_step(client):
    [(labels, prices)] = read(client(), f"availability_zone = {STEADY}", since=T0 - 3 * HOUR, until=T0 + DAY)

    assert list(labels.items()) == [
        ("__name__", "spotcast_history_usd_per_hour"),
        ("availability_zone", STEADY),
        ("availability_zone_id", "use1-az2"),
        ("instance_type", P4D),
        ("product", "linux"),
        ("provider", "aws"),
        ("region", "us-east-1"),
        ("source", "store"),
    ]
    assert prices == {T0 - 3 * HOUR: 10, T0 - 2 * HOUR: 10, T0 - HOUR: 11, T0: 11}


def test_the_forecast_stands_at_the_times_that_it_is_for(client, fitted):
    found = read(client(), f"availability_zone = {MOVING}", name=PREDICTED, since=T0 - DAY, until=T0 + 30 * DAY)
    rows = predict(fitted["outlook"].pools.filter(availability_zone=MOVING), T0, 14 * DAY)

    bounds = {labels["bound"]: prices for labels, prices in found}
    for bound, field in {"low": "low_usd_per_hour", "median": "usd_per_hour", "high": "high_usd_per_hour"}.items():
        assert list(bounds[bound]) == list(range(T0, T0 + 14 * DAY + 1, HOUR))
        assert list(bounds[bound].values()) == pytest.approx([9, *rows[field]])
    assert bounds["low"][T0 + DAY] < bounds["high"][T0 + DAY]


def test_matchers_of_all_four_kinds(client):
    daemon = client()

    for matchers, expected in [
        ([], ZONES),
        (["region = us-east-1"], [GONE, STEADY]),
        (["region != us-east-1"], [MOVING, RETURNED]),
        (["region =~ eu-.*"], [MOVING, RETURNED]),
        (["region !~ eu-.*"], [GONE, STEADY]),
        (["region =~ eu-.*", "region != eu-west-1"], [RETURNED]),
        # A regular expression must match the whole label, and an equality is no regular expression.
        (["region =~ eu|west-1"], []),
        (["region = eu-.*"], []),
        # A label that a series lacks is empty.
        (["bound = "], ZONES),
        (["bound != "], []),
        (["team =~ .+"], []),
        (["team != ours"], ZONES),
        (["source != store"], []),
        (["instance_type = it's"], []),
    ]:
        assert zones(daemon, *matchers) == expected, matchers


def test_external_labels_are_ignored(client):
    assert zones(client(), "cluster = prod", "prometheus_replica = prometheus-0") == ZONES


def test_the_limits_on_place_bind(client):
    assert zones(client(scope=Scope(limits=Limits((Limit(areas=("eu",)),))))) == [MOVING, RETURNED]


def test_withdrawn_time_is_a_gap_and_has_no_forecast(client):
    daemon = client()

    def days(zone):
        [(_, prices)] = read(daemon, f"availability_zone = {zone}", since=T0 - 22 * DAY + HOUR, step=DAY)
        return {(second - HOUR - T0) // DAY: price for second, price in prices.items()}

    # A price is trusted for two days of silence.
    assert days(RETURNED) == dict.fromkeys(range(-22, -18), 5) | dict.fromkeys(range(-10, 0), 6)
    assert days(GONE) == dict.fromkeys(range(-22, -8), 7)
    assert read(daemon, f"availability_zone = {RETURNED}", since=T0 - 15 * DAY, until=T0 - 14 * DAY) == []
    assert read(daemon, f"availability_zone = {GONE}", name=PREDICTED, until=T0 + DAY) == []


def test_a_gap_starts_with_a_staleness_marker(client):
    end = T0 - 8 * DAY

    [(_, samples)] = sent(client(), f"availability_zone = {GONE}", since=end - 90, until=end + DAY)

    *_, (last_time, last_price) = samples.items()
    assert (last_time, np.array(last_price).view(np.uint64)) == (1000 * end, STALE_BITS)


def steady_prices(seconds):
    return {second: 10 if second < T0 - 90 * MINUTE else 11 for second in seconds}


# Prometheus 3's lookback is a millisecond shorter than it is set to be.
LOOKBACKS = [60_000, LOOKBACK_MS - 1, LOOKBACK_MS, 15 * 60_000, 2 * 3_600_000 - 1]


@pytest.mark.parametrize("lookback", LOOKBACKS)
def test_the_samples_are_right_whenever_prometheus_looks(lookback, client):
    since, until = T0 - 3 * HOUR - 7, T0 - 13

    [(_, samples)] = sent(client(), f"availability_zone = {STEADY}", since=since, until=until, lookback=lookback)

    assert seen(samples, range(since, until + 1), lookback) == steady_prices(range(since, until + 1))


@pytest.mark.parametrize("lookback", [10_000, *LOOKBACKS])
def test_a_reply_too_large_to_repeat_prices_is_right_for_queries_and_subqueries(lookback, client, monkeypatch):
    monkeypatch.setattr(sample_times, "_REPEATS", ())
    since, until = T0 - DAY - 29 * MINUTE, T0 - 13

    [(_, samples)] = sent(client(), f"availability_zone = {STEADY}", since=since, until=until, lookback=lookback)

    assert len(samples) < 60
    for steps in (range(since, until, HOUR), range(T0 - DAY, until, HOUR)):
        assert seen(samples, steps, lookback) == steady_prices(steps)


def test_a_series_ends_at_the_present_however_long_the_lookback(client):
    [(_, samples)] = sent(client(), f"availability_zone = {STEADY}", until=T0 + DAY, lookback=3_600_000)

    assert seen(samples, [T0, T0 + MINUTE], 3_600_000) == {T0: 11}


def test_larger_replies_repeat_prices_less_often():
    assert [sample_times.repeat_interval(1000 * days * DAY) for days in (30, 3000, 30_000)] == [60_000, 300_000, None]


def test_a_range_selector_gets_evenly_spaced_samples():
    def spaced(*hints):
        return Sampling(Hints(*hints), *hints[:2]).times(60_000).tolist()

    assert spaced(0, 900_000, 0, 900_000) == [0, 300_000, 600_000, 900_000]
    assert spaced(0, 180_000, 120_000, 60_000) == [0, 60_000, 120_000, 180_000]


def test_it_needs_the_token(client):
    daemon = client(token="right")

    replies = [post(daemon, request(), Authorization=given) for given in ("", "Bearer wrong", "Bearer right")]

    assert [reply.status_code for reply in replies] == [401, 401, 200]


def test_limits_are_stated_before_any_price_is_read(client, monkeypatch):
    daemon = client(records_of=lambda *_: pytest.fail("prices were read"))

    def refusal(**details):
        reply = post(daemon, request(**details))
        assert reply.status_code == 400
        return reply.text

    assert "3,457,204 samples, and the limit is 2,000,000" in refusal(since=T0 - 10 * DAY, step=1)
    monkeypatch.setattr(remote_read, "MAX_POOL_DAYS", 39)
    assert "40 pool-days of history, and the limit is 39" in refusal(since=T0 - 10 * DAY, step=DAY)
    # A list of series needs no prices.
    assert [prices for _, prices in read(daemon, since=T0 - 10 * DAY, step=1, func="series")] == [{}] * 4
    monkeypatch.setattr(remote_read, "MAX_SERIES", 3)
    assert "4 series, and the limit is 3. Name fewer types" in refusal()


def test_refusals(client):
    daemon = client()

    def packed(**fields):
        return protocol.pack(protocol.ReadRequest(**fields))

    for body, words in [
        (b"", "not a snappy-compressed ReadRequest"),
        (b'{"query": "up"}', "not a snappy-compressed ReadRequest"),
        (request()[:-9], "not a snappy-compressed ReadRequest"),
        (request("region = " + "x" * 70_000), "over 64 KiB"),
        (request("region =~ eu-("), "regular expression for 'region': unclosed group"),
        (packed(accepted_response_types=[1]), "Accept the response type SAMPLES"),
        (packed(queries=[{}] * 11), "up to 10 queries"),
        (packed(queries=[{"matchers": [{"type": 4, "name": "region"}]}]), "of no known kind"),
    ]:
        reply = post(daemon, body)
        assert (reply.status_code, words in reply.text) == (400, True), reply.text
    early = post(client(is_ready=False), request())
    assert (early.status_code, "no outlook yet" in early.text) == (503, True)


def test_a_repeated_request_does_not_touch_the_store(client, store):
    calls = []
    daemon = client(records_of=lambda *words: calls.append(words) or store.records(*words))

    assert read(daemon) == read(daemon) != []
    assert len(calls) == 1


def test_the_reads_of_ten_dashboards_all_wait_their_turn(client, monkeypatch):
    all_have_come, read_queries = threading.Barrier(110, timeout=60), protocol.read_queries
    monkeypatch.setattr(protocol, "read_queries", lambda body: (all_have_come.wait(), read_queries(body))[1])
    app = client().application

    with ThreadPoolExecutor(110) as crowd:
        replies = crowd.map(lambda n: post(app.test_client(), request(since=T0 - n % 3 * DAY)), range(110))

    assert {reply.status_code for reply in replies} == {200}


def test_a_read_whose_turn_does_not_come_is_refused(client, store, monkeypatch):
    monkeypatch.setattr(remote_read, "_LONGEST_WAIT_SECONDS", 0.2)
    has_begun, may_go_on = threading.Event(), threading.Event()

    def records_of(*words):
        has_begun.set()
        may_go_on.wait(60)
        return store.records(*words)

    app = client(records_of=records_of).application
    with ThreadPoolExecutor(1) as reader:
        first = reader.submit(post, app.test_client(), request())
        assert has_begun.wait(60)
        second = post(app.test_client(), request())
        may_go_on.set()

    assert (first.result().status_code, second.status_code) == (200, 503)


def test_a_crowd_of_readers_leaves_room_for_the_collector_and_for_scrapes(client, store, load, monkeypatch):
    monkeypatch.setattr(stored_series, "_POOLS_AT_ONCE", 2)
    monkeypatch.setattr(remote_read, "MAX_READS", 3)
    batches, is_paused, may_go_on = [], threading.Event(), threading.Event()

    def records_of(pool_ids, since, until):
        batches.append(len(pool_ids))
        if len(batches) == 2:
            is_paused.set()
            may_go_on.wait(60)
        return store.records(pool_ids, since, until)

    app = client(records_of=records_of).application
    with ThreadPoolExecutor(4) as crowd:
        asked = [crowd.submit(post, app.test_client(), request(since=T0 - n * DAY)) for n in range(1, 5)]
        try:
            # One request is half answered, two wait behind it, and the fourth is turned away.
            assert is_paused.wait(60)
            assert next(as_completed(asked, 60)).result().text.strip() == remote_read.BUSY
            load(pool("us-west-2a", {T0: 123}))
            assert app.test_client().get("/metrics").data == METRICS
            assert batches == [2, 2]
        finally:
            may_go_on.set()

    assert sorted(one.result().status_code for one in asked) == [200, 200, 200, 503]
    assert store.records(range(10), T0, T0).filter(pl.col("usd_per_hour") == 123).height == 1
