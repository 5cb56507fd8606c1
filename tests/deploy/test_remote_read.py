"""Remote read from the real daemon, by a real Prometheus with Compose's settings."""

import json
import urllib.request
from datetime import datetime
from urllib.parse import urlencode

import pytest

from storage.domain.times import DAY, HOUR, MINUTE
from tests.conftest import program
from tests.deploy.prometheus import prometheus, until
from tests.prices import flat, now, ramping
from tests.spotcast.server.daemon.test_daemon import Served

TOKEN = "sesame"
# Prometheus would add these to each selector. The second is also a label of ours.
EXTERNAL_LABELS = {"cluster": "prod", "region": "ap-south-1"}
MOVING, GONE, STEADY = ZONES = ["eu-west-1a", "us-east-1a", "us-east-1b"]


def history(*matchers):
    return f'spotcast_history_usd_per_hour{{source="store", {", ".join(matchers)}}}'


def fetch(url):
    with urllib.request.urlopen(urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})) as reply:
        return json.load(reply)


@pytest.mark.slow
def test_prometheus_reads_the_past_and_the_future(load, spawn, tmp_path, monkeypatch):
    program("prometheus")
    hour = now() // HOUR * HOUR
    moving = ramping(MOVING, 9, seed=1, until=hour, days=91)
    load(moving, flat(GONE, 7, until=hour - 10 * DAY, days=20), flat(STEADY, 10, until=hour))
    monkeypatch.setenv("SPOTCAST_TOKEN", TOKEN)
    daemon = Served(spawn("serve", "--offline", "--listen", "127.0.0.1:0"))
    targets = [daemon.url.removeprefix("http://")]
    until(lambda: daemon.get("/readyz")[0] == 200, "the outlook")

    with prometheus(tmp_path, targets, lambda c: c["global"].update(external_labels=EXTERNAL_LABELS)) as server:
        check_history(server, hour, moving)
        check_forecast(server, hour, daemon)
        check_matchers(server, hour)
        check_gap(server, hour)
        check_any_times(server, hour, moving)
        assert "the limit is 2,000,000" in warning(server, f"count_over_time({history()}[30d:1s])")

    for lookback in ("1m", "15m", "7h"):
        (tmp_path / lookback).mkdir()
        with prometheus(tmp_path / lookback, targets, flags=[f"--query.lookback-delta={lookback}"]) as server:
            check_history(server, hour, moving)
            check_forecast(server, hour, daemon)
            check_gap(server, hour)
            check_any_times(server, hour, moving)

    def with_defaults(config):
        config["global"]["external_labels"] = {"cluster": "prod"}
        del config["remote_read"][0]["filter_external_labels"]

    (tmp_path / "filtering").mkdir()
    with prometheus(tmp_path / "filtering", targets, with_defaults) as server:
        check_matchers(server, hour)

    monkeypatch.setenv("SPOTCAST_TOKEN", "wrong")
    (tmp_path / "refused").mkdir()
    with prometheus(tmp_path / "refused", targets) as server:
        assert server.now(history()) == []
        assert "401" in warning(server, history())


def warning(server, query):
    """Prometheus turns a failed remote read into a warning, and answers from what it has."""
    with urllib.request.urlopen(f"http://{server.address}/api/v1/query?{urlencode({'query': query})}") as reply:
        return json.load(reply)["warnings"][0]


def check_history(server, hour, moving):
    records = {at.timestamp(): price for at, price in moving.select("Timestamp", "SpotPrice").iter_rows()}

    [(_, prices)] = server.over(history('region="eu-west-1"'), hour - 90 * DAY, hour + 7 * DAY, 6 * HOUR)

    assert prices == {at: price for at, price in records.items() if at >= hour - 90 * DAY}
    [(_, mean)] = server.now(f"avg_over_time({history(f'availability_zone={STEADY!r}')}[7d])")
    assert mean == 10


def check_any_times(server, hour, moving):
    """Subqueries, offsets and steps that Prometheus's hints don't tell apart."""
    records = {at.timestamp(): price for at, price in moving.select("Timestamp", "SpotPrice").iter_rows()}
    selector, asked_at = history('region="eu-west-1"'), hour - DAY + 20 * MINUTE + 7

    def price(time):
        return records[max(at for at in records if at <= time)]

    for step in (7 * MINUTE, HOUR, 7 * HOUR):
        for first in (hour - 2 * DAY - 1, hour - 2 * DAY + 3 * MINUTE):
            [(_, prices)] = server.over(selector, first, asked_at, step)
            assert prices == {at: price(at) for at in range(first, asked_at + 1, step)}
        multiples = range(asked_at // step * step, asked_at - DAY, -step)
        for offset in (0, 1, 23 * MINUTE + 11):
            shifted = f"{selector} offset {offset}s" if offset else selector
            [series] = server.get("query", query=f"(1 * {shifted})[1d:{step}s]", time=asked_at)["result"]
            assert {at: float(value) for at, value in series["values"]} == {at: price(at - offset) for at in multiples}

    def days_maximum(time):
        return max(map(price, range(time // HOUR * HOUR, time - DAY, -HOUR)))

    maximum = f"max_over_time({selector}[1d:1h])"
    assert [value for _, value in server.now(maximum, time=asked_at)] == [days_maximum(asked_at)]
    [(_, maxima)] = server.over(maximum, asked_at - 5 * DAY, asked_at, 5 * HOUR)
    assert maxima == {at: days_maximum(at) for at in range(asked_at - 5 * DAY, asked_at + 1, 5 * HOUR)}
    [(_, pinned)] = server.over(f"{selector} @ {asked_at}", hour - HOUR, hour, HOUR)
    assert list(pinned.values()) == [price(asked_at)] * 2


def check_forecast(server, hour, daemon):
    rows = fetch(f"{daemon.url}/api/v1/predict?type=p4d&zone={MOVING}&horizon=7d")["rows"]
    times = [datetime.fromisoformat(row["time"]).timestamp() for row in rows]

    selector = 'spotcast_predicted_usd_per_hour{source="store", region="eu-west-1"}'
    bounds = {labels["bound"]: prices for labels, prices in server.over(selector, times[0], times[-1], HOUR)}

    assert times[-1] >= hour + 7 * DAY
    for bound, field in {"low": "low_usd_per_hour", "median": "usd_per_hour", "high": "high_usd_per_hour"}.items():
        assert bounds[bound] == {at: row[field] for at, row in zip(times, rows, strict=True)}
    assert len(server.now(f"{selector} offset -7d")) == 3


def check_matchers(server, hour):
    for matcher, zones in [
        ('product="linux"', ZONES),
        ('region="us-east-1"', [GONE, STEADY]),
        ('region!="us-east-1"', [MOVING]),
        ('availability_zone=~".*a"', [MOVING, GONE]),
        ('availability_zone!~".*a"', [STEADY]),
    ]:
        found = server.over(history(matcher), hour - 20 * DAY, hour, DAY)
        assert [labels["availability_zone"] for labels, _ in found] == zones, matcher


def check_gap(server, hour):
    """A price is trusted for two days of silence. Prometheus's lookback must not add five minutes."""
    end = hour - 8 * DAY
    for step in (60, HOUR):
        [(_, prices)] = server.over(history(f"availability_zone={GONE!r}"), end - 3 * step, end + 9 * step, step)
        assert prices == dict.fromkeys(range(end - 3 * step, end, step), 7)
