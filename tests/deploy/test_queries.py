"""Every query of the dashboard and the alerts, in a real Prometheus that scrapes the real daemon."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import polars as pl
import pytest

from deploy.dashboard.document import FILE
from exporter.daemon_health import attempt_sources
from exporter.metrics import render
from exporter.spend import spend_sources
from forecast.advice.move import Move
from forecast.offers.offer import Place
from forecast.spend.costs import JobCost, MonthsSpend, Origin
from forecast.spend.watched import WatchedJob
from storage.domain.frames import SPOT_PRICES
from storage.domain.times import DAY, HOUR
from tests.conftest import ROOT, program
from tests.deploy.prometheus import filled, prometheus, until
from tests.exporter.samples import samples
from tests.prices import P4D
from tests.spotcast.server.daemon.test_daemon import Served, winners

DASHBOARD = json.loads(FILE.read_text())
CAPTION, PURCHASE, WARNING, *TITLED = (panel for panel in DASHBOARD["panels"] if panel["type"] != "row")
PANELS = {panel["title"]: panel for panel in TITLED}
[CHART] = [panel for title, panel in PANELS.items() if title.startswith("$type: ")]
VARIABLES = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
EVERYTHING = {v["name"]: v["allValue"] for v in VARIABLES if v.get("includeAll")} | {"type": P4D, "product": "linux"}


def with_a_zoneless_provider(metrics):
    """Adds a provider with the same types and regions, so that a join that forgets the provider fails."""
    copies = {}
    for line in metrics.splitlines():
        if 'provider="aws"' in line or re.search(r'(job_name|requirement)="', line):
            series, value = line.replace('provider="aws"', 'provider="azure"').rsplit(" ", 1)
            series = re.sub(r'(job_name|requirement)="', r'\1="azure-', series)
            copies.setdefault(re.sub(r'(availability_zone\w*)="[^"]*"', r'\1=""', series), value)
    return metrics + "".join(f"{series} {value}\n" for series, value in copies.items())


def health_of_a_real_source():
    """The exporter's lines about it. The demo asks no cloud, so it has none."""
    now = int(time.time())
    attempt = {"provider": "aws", "part": SPOT_PRICES, "error": None, "attempted_at": now, "succeeded_at": now}
    page = render(attempt_sources(pl.DataFrame([attempt]), ["aws"], now)).decode()
    return "".join(line for line in page.splitlines(keepends=True) if 'provider="aws"' in line)


def state_of_a_seen_job():
    """The exporter's lines about it. The demo has no account, so none of its jobs is seen."""
    job, place = WatchedJob("seen", "p4d", "us-east-1a", 1, None, None, Move(0)), Place("aws", "p4d.24xlarge")
    progress = SimpleNamespace(remaining=60, finish_probability=1.0, must_go_on_demand=False, first_step=None)
    cost = JobCost(job, Origin.CONFIG, "on_demand", True, place, is_up=True, progress=progress)
    lines = render(spend_sources(MonthsSpend([cost], [], [], 0), None)).decode().splitlines(keepends=True)
    return "".join(line for line in lines if re.match("spotcast_job_(running|on_demand|finish|must_go)", line))


@contextmanager
def twin_of(daemon):
    """The address of a second daemon, as Prometheus sees one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = with_a_zoneless_provider(
                daemon.get("/metrics")[1] + health_of_a_real_source() + state_of_a_seen_job()
            ).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


# One test, because each worker would start the servers of a shared fixture anew.
@pytest.mark.slow
def test_every_query_returns_data(spawn, tmp_path, monkeypatch):
    program("prometheus")
    # The demo's jobs can use up its own budget late in a month, and that alert is a critical one.
    monkeypatch.setenv("SPOTCAST_MONTHLY_BUDGET", "1000000")
    config = ROOT / "deploy" / "config.demo.toml"
    options = ["--config", config, "--listen", "127.0.0.1:0", "--backup-dir", tmp_path / "backups"]
    daemon = Served(spawn("serve", "--demo", *options))
    real = daemon.url.removeprefix("http://")
    needed = ["job_info", "backup_last_success_timestamp_seconds"]
    daemon.scrape_until(lambda text: winners(text) and all(samples(text, name) for name in needed))

    with twin_of(daemon) as twin, prometheus(tmp_path, [real, twin]) as server:
        wait_for_scrapes(server, daemons=2)
        check_variables(server, real, twin)
        check_panels(server, real, twin)
        check_filters(server, real)
        check_advice(server, real, daemon)
        check_chart(server, real)
        check_rules(server)

    (tmp_path / "plain").mkdir()
    with prometheus(tmp_path / "plain", [real], lambda config: config.pop("remote_read")) as server:
        wait_for_scrapes(server, daemons=1)
        check_without_remote_read(server, daemon)


def wait_for_scrapes(server, daemons):
    # increase() needs two samples.
    twice = "count by (instance) (count_over_time(spotcast_job_info[1h]) >= 2)"
    until(lambda: len(server.now(twice)) == daemons, "two scrapes of each daemon")


def rows_of(server, title, variables):
    """A table as its transformations leave it: merged, sorted, and by heading."""
    _, sorting, layout = (step["options"] for step in PANELS[title]["transformations"])
    rows = []
    for target in PANELS[title]["targets"]:
        for labels, value in server.target(target, variables):
            if target["refId"] == "A":
                rows.append(labels)
            shared = [name for name in labels if name in layout["excludeByName"] or name in rows[0]]
            [row] = [row for row in rows if all(row.get(name, labels[name]) == labels[name] for name in shared)]
            row.update(labels | {f"Value #{target['refId']}": value})
    rows.sort(key=lambda row: row[sorting["sort"][0]["field"]])
    return [{heading: row.get(name) for name, heading in layout["renameByName"].items()} for row in rows]


def warning(server):
    [(_, value)] = server.target(WARNING["targets"][0], EVERYTHING)
    return WARNING["fieldConfig"]["defaults"]["mappings"][0]["options"][f"{value:g}"]["text"]


def lines(server, variables):
    """The chart's, by legend."""
    found = [
        (legend(target, labels), values)
        for target in CHART["targets"]
        for labels, values in server.target(target, variables)
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def legend(target, labels):
    return re.sub(r"{{(\w+)}}", lambda match: labels.get(match[1], ""), target["legendFormat"])


def check_variables(server, real, twin):
    options = {variable["name"]: server.options(variable, EVERYTHING) for variable in VARIABLES}

    assert options["daemon"] == sorted([real, twin])
    assert options["product"] == ["linux"]
    assert P4D in options["type"]
    assert "us-east-1" in options["region"]


def check_panels(server, real, twin):
    for title, panel in PANELS.items():
        if panel is CHART:
            continue  # its winner may be the twin's, which is in no store: see check_chart
        for target in panel["targets"]:
            where = f"{title}, query {target['refId']}"
            rows = [labels for labels, _ in server.target(target, EVERYTHING)]
            if title == "Named requirements" and "placement_score" in target["expr"] and real not in str(rows):
                continue  # the winner changes with the day, and some of the demo's pools have no score
            assert rows, where
            if panel["type"] != "table" or title == "Sources":
                continue
            assert {row["instance"] for row in rows} == {real, twin}, where
            if "provider" in rows[0]:
                sources = [(row["instance"], row["provider"]) for row in rows]
                assert sources.count((real, "aws")) == sources.count((twin, "aws")), where
                assert (twin, "azure") in sources, where
            layout = panel["transformations"][-1]["options"]
            assert set().union(*rows) <= {*layout["renameByName"], *layout["excludeByName"]}, where

    assert {row["Cloud"] for row in rows_of(server, "Sources", EVERYTHING)} == {"aws", "azure"}
    assert lines(server, EVERYTHING)
    assert warning(server) == "SIMULATED prices: do not act on them"
    [(labels, _)] = server.target(CAPTION["targets"][0], EVERYTHING)
    assert labels["text"] == f"Where and when to run 1 x {P4D} for 8h"
    [(labels, _)] = server.target(PURCHASE["targets"][0], EVERYTHING)
    assert labels["advice"] == "Buy on spot"


def check_filters(server, real):
    # Grafana writes several values as a regular expression.
    narrow = EVERYTHING | {"daemon": real, "type": "p5.48xlarge", "region": "(us-east-1|us-west-2)"}

    targets = [*PANELS["$type by zone"]["targets"], CHART["targets"][-1]]
    rows = [labels for target in targets for labels, _ in server.target(target, narrow)]

    seen = {name: {row[name] for row in rows if name in row} for name in ("instance", "instance_type", "region")}
    assert seen == {"instance": {real}, "instance_type": {"p5.48xlarge"}, "region": {"us-east-1", "us-west-2"}}
    # The daemon has a column only where several are chosen.
    assert {row["Daemon"] for row in rows_of(server, "Steps", narrow)} == {None}
    assert len({row["Daemon"] for row in rows_of(server, "Steps", EVERYTHING)}) == 2


def winner(server, real):
    [(labels, _)] = server.now(f'spotcast_best_window_info{{instance="{real}", instance_type="{P4D}"}}')
    return labels


def check_advice(server, real, daemon):
    """The joins pick the winner's own values."""
    chosen = EVERYTHING | {"daemon": real}
    best = winner(server, real)

    def its(name, **more):
        own = best | more | {"__name__": f"spotcast_{name}"}
        [value] = [value for labels, value in server.now(own["__name__"]) if labels.items() <= own.items()]
        return value

    # The daemon may render anew meanwhile, which moves the costs a little.
    expected = {
        "$/hour": pytest.approx(its("best_window_usd_per_hour"), rel=0.001),
        "Cost": pytest.approx(8 * its("best_window_usd_per_hour"), rel=0.001),
        "All in": pytest.approx(its("best_window_all_in_usd", bound="expected"), rel=0.05),
        "Saving": pytest.approx(
            1 - its("best_window_all_in_usd", bound="expected") / (8 * its("on_demand_usd_per_hour")), abs=0.005
        ),
        "Spike": its("spike_probability"),
        "Band": pytest.approx(50 * sum(its("interruption_ratio", bound=bound) for bound in ("low", "high"))),
    }

    [(where, _)] = server.target(PANELS["Where"]["targets"][0], chosen)
    assert where["place"] == best["availability_zone"]
    for title, value in expected.items():
        assert [shown for _, shown in server.target(PANELS[title]["targets"][0], chosen)] == [value], title
    [row] = [row for row in rows_of(server, "All types", chosen) if row["Type"] == P4D]
    assert {heading: row[heading] for heading in expected} == expected
    assert row["Buy"] == "on spot"
    start = its("best_window_start_timestamp_seconds")
    assert row["Start"] == (1000 * start if start > time.time() else 0)

    first, *others = rows_of(server, "$type by zone", chosen)
    assert first["Where"] == row["Where"] == best["availability_zone"]
    assert [row["$/hour"] for row in others] == sorted(row["$/hour"] for row in others)
    assert all(row["7 days, low"] <= row["In 7 days"] <= row["7 days, high"] for row in others)

    jobs = json.loads(daemon.get("/api/v1/jobs")[1])["rows"]
    moves = {row["Job"]: row["Move to"] for row in rows_of(server, "Watched jobs", chosen)}
    assert moves == {job["job_name"]: job["move_to_availability_zone"] or "stay" for job in jobs}


def check_chart(server, real):
    """Seconds after the first scrape, a month of prices runs into a week of forecast."""
    best = winner(server, real)

    drawn = lines(server, EVERYTHING | {"daemon": real})

    past = drawn.pop(f"{best['availability_zone']} (best)")
    low, median, high = (drawn.pop(name) for name in ("80% band, low", "forecast", "80% band, high"))
    assert len(past) > 30 * 24
    assert abs(min(median) - max(past)) <= HOUR
    assert max(median) > time.time() + 7 * DAY - 2 * HOUR
    assert all(low[at] <= median[at] <= high[at] for at in median)
    assert len(drawn) in (7, 8)
    assert best["availability_zone"] not in drawn
    # Zoomed in on a time before the first scrape.
    others = filled(CHART["targets"][-1]["expr"], EVERYTHING | {"__range": "1d", "__interval": "1h"})
    assert len(server.over(others, min(past), min(past) + DAY, HOUR)) > len(drawn)


def check_without_remote_read(server, daemon):
    prices = {
        labels["availability_zone"]: price
        for labels, price in samples(daemon.get("/metrics")[1], "price_usd_per_hour")
        if labels["instance_type"] == P4D
    }

    drawn = lines(server, EVERYTHING)

    assert len(drawn) in (8, 9)
    for name, values in drawn.items():
        assert values[max(values)] == pytest.approx(prices[name.removesuffix(" (best)")], rel=0.05)
    assert "no remote read" in warning(server)
    assert sum(row["In 1 day"] is not None for row in rows_of(server, "$type by zone", EVERYTHING)) == 3


def check_rules(server):
    def evaluated():
        rules = [rule for group in server.get("rules")["groups"] for rule in group["rules"]]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    for rule in until(evaluated, "the rules"):
        assert rule["health"] == "ok", rule
        # Silence proves nothing if the rule reads a metric that nobody publishes.
        for series in re.findall(r"spotcast_\w+|up{[^}]*}", rule["query"]):
            assert server.now(series), f"{rule['name']}: {series}"
        firing = server.now(rule["query"])
        assert not firing or rule["labels"]["severity"] != "critical", rule["name"]
