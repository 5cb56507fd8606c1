import json
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from types import SimpleNamespace

import duckdb
import polars as pl
import pytest

from spotcast.config.settings import load_settings
from spotcast.server.serve import _announce
from tests.conftest import duckdb_shell, program, real_data
from tests.exporter.samples import promtool_complaints, samples
from tests.fake_aws.market import Market
from tests.fake_aws.server import HISTORY
from tests.prices import P4D, flat, now, pool, together
from tests.spotcast.server.conftest import soon


class Served:
    def __init__(self, process):
        self.process = process
        line = process.stderr.readline()
        self.url = (re.search(r"http://[\d.:]+", line) or pytest.fail(line))[0]

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def scrape_until(self, holds):
        for _ in range(1500):
            if holds(text := self.get("/metrics")[1]):
                return text
            time.sleep(0.1)
        pytest.fail(f"the metrics never got there:\n{text}")


@pytest.fixture
def serve(spawn):
    return lambda *words: Served(spawn("serve", "--listen", "127.0.0.1:0", *words))


def winners(text):
    return [labels["availability_zone_id"] for labels, _ in samples(text, "best_placement_info")]


def errors(text):
    return {labels["region"]: value for labels, value in samples(text, "collect_errors_total")}


@pytest.mark.slow
def test_collects_on_schedule_while_the_command_line_keeps_working(aws, serve, forecast):
    history = together(flat("us-east-1a", 10, now() - 600, on_demand=32), flat("us-west-2a", 11, now() - 600))
    fake = aws(history)
    daemon = serve("--interval", "2s")

    text = daemon.scrape_until(winners)
    assert (winners(text), errors(text)) == (["use1-az1"], {"us-east-1": 0, "us-west-2": 0})
    assert len(samples(text, "collect_last_success_timestamp_seconds")) == 2
    assert [daemon.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert forecast("best-window", "p4d", json=True).rows[0]["availability_zone_id"] == "use1-az1"
    assert len(forecast("history", "p4d", json=True).rows) >= 60

    fake.fail("UnauthorizedOperation", "us-east-1")
    fake.market = Market.of(together(history, pool("us-west-2a", {now() - 1: 5, now(): 5})))
    text = daemon.scrape_until(lambda text: winners(text) == ["usw2-az1"] and errors(text)["us-east-1"])
    assert errors(text)["us-west-2"] == 0
    assert promtool_complaints(text) == (0, "")


@pytest.mark.slow
def test_while_aws_hangs_it_is_healthy_not_ready_and_stops_cleanly(aws, serve, forecast):
    fake = aws(flat("us-east-1a", 10, now()))
    fake.fail("hang")
    daemon = serve()
    assert fake.stuck.wait(60)

    assert [daemon.get(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200, 503, 200]
    assert "Another daemon" in daemon_refusal(forecast)
    daemon.process.terminate()
    assert daemon.process.wait(10) == 0


@pytest.mark.slow
def test_a_refit_ends_with_a_daemon_that_is_killed(load, serve, store):
    load(flat("us-east-1a", 10, now()))

    def refits():
        found = [program("pgrep"), "-f", f"spotcast.server.daemon.refit {store.database.files.database}"]
        return subprocess.run(found, capture_output=True).stdout.split()

    with store.database.exclusive("refit", timeout=1):  # so the child can only wait
        daemon = serve("--offline")
        assert soon(refits)
        daemon.process.kill()
        assert soon(lambda: not refits())


@pytest.mark.parametrize(
    ("host", "token", "warns"),
    [("0.0.0.0", "", True), ("::", "", True), ("0.0.0.0", "secret", False), ("127.0.0.1", "", False)],
)
def test_an_open_port_without_a_token_gets_a_warning(host, token, warns, monkeypatch, caplog):
    monkeypatch.setenv("SPOTCAST_TOKEN", token)

    _announce(SimpleNamespace(getsockname=lambda: (host, 9754)), load_settings({}).token)

    assert ("No token is set" in caplog.text) == warns


def daemon_refusal(forecast, *words):
    return forecast("serve", *words, status=1).err


def test_a_port_in_use(forecast):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Can't listen" in daemon_refusal(forecast, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")


@pytest.mark.slow
def test_the_demo_is_labelled(serve):
    daemon = serve("--demo")

    assert samples(daemon.scrape_until(winners), "simulated") == [({}, 1)]
    assert json.loads(daemon.get("/api/v1/best-window?type=p4d")[1])["simulated"] is True


def test_json_logs_hold_no_secrets(aws, serve, monkeypatch):
    aws(flat("us-east-1a", 10, now())).fail("RequestExpired")
    monkeypatch.setenv("SPOTCAST_TOKEN", "our-token")
    daemon = serve("--log-format", "json", "--debug", "--region", "us-east-1")

    entries = [json.loads(daemon.process.stderr.readline()) for _ in range(2)]

    assert [entry["level"] for entry in entries] == ["WARNING", "INFO"]
    assert "expired" in entries[0]["message"]
    assert not re.search("dummy|our-token|123456789012", str(entries))
    assert [daemon.get(path)[0] for path in ("/metrics", "/healthz")] == [401, 200]


@pytest.mark.slow
def test_real_prices_from_aws_to_the_command_line_and_the_metrics(aws, serve, forecast):
    file = real_data("history/gpu-2023.parquet")
    cheapest = duckdb.sql(
        """
        WITH last AS (FROM read_parquet(?) WHERE InstanceType = ? QUALIFY Timestamp = max(Timestamp) OVER ())
        SELECT AvailabilityZoneId, SpotPrice FROM last QUALIFY SpotPrice = min(SpotPrice) OVER ()
        """,
        params=[str(file), P4D],
    ).fetchall()
    assert [price for _, price in cheapest] == [3.2773, 3.2773]
    aws(market=Market.of(pl.read_parquet(file), shift_to=now()))

    text = serve("p4d").scrape_until(winners)

    best = forecast("best-window", "p4d", "--within", "0h", json=True).rows[0]
    assert winners(text) == [best["availability_zone_id"]]
    assert (winners(text)[0], samples(text, "best_placement_usd_per_hour")[0][1]) in cheapest


@pytest.mark.parametrize("words", [["p4dd"], ["--region", "us-esat-1"]])
def test_a_typo_stops_it(words, aws, serve):
    aws(flat("us-east-1a", 10, now()))
    daemon = serve(*words)

    assert daemon.process.wait(60) == 2
    assert "Did you mean" in daemon.process.stderr.read()


@pytest.mark.slow
def test_after_sigkill_in_mid_collection_a_restart_fills_the_gap_despite_a_hung_region(aws, serve, store, monkeypatch):
    fake = aws(*(flat(zone, price, now() - 600, days=80) for zone, price in (("us-east-1a", 9), ("us-west-2a", 10))))
    fake.fail("hang", "us-west-2", HISTORY, after=2, times=1)
    fake.fail("hang", "us-east-1", HISTORY)
    killed = serve()
    while not store.inventory().regions["records"].sum():
        assert killed.process.poll() is None
        time.sleep(0.05)
    killed.process.kill()
    killed.process.wait()
    assert 0 < store.inventory().regions["records"].sum() < 81

    monkeypatch.setenv("SPOTCAST_AWS_TIMEOUT", "2s")
    text = serve().scrape_until(lambda text: errors(text).get("us-east-1"))

    assert (winners(text), errors(text)) == (["usw2-az1"], {"us-east-1": 1, "us-west-2": 0})
    assert store.inventory().regions["records"].sum() == 81


@pytest.mark.slow
def test_it_starts_and_serves_while_a_shell_holds_the_file(load, forecast, serve, files):
    load(flat("us-east-1a", 10, now()))
    forecast("best-window", "p4d")

    with duckdb_shell(files):
        assert winners(serve("--offline").get("/metrics")[1]) == ["use1-az1"]
