"""A real Prometheus, asked the way Grafana would ask it."""

import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import yaml

from storage.domain.times import DAY, HOUR
from tests.conftest import ROOT, program

FOLDER = ROOT / "deploy" / "prometheus"
TOKEN_FILE = "/tmp/spotcast-token"


class Prometheus:
    def __init__(self, address):
        self.address = address

    def get(self, route, **parameters):
        try:
            with urllib.request.urlopen(f"http://{self.address}/api/v1/{route}?{urlencode(parameters)}") as reply:
                return json.load(reply)["data"]
        except urllib.error.HTTPError as error:
            pytest.fail(f"{parameters}: {error.read().decode()}")

    def now(self, query, **parameters):
        """(labels, value) for each series."""
        result = self.get("query", query=query, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def over(self, query, start, end, step):
        """(labels, {time: value}) for each series."""
        result = self.get("query_range", query=query, start=start, end=end, step=step)["result"]
        return [(series["metric"], {at: float(value) for at, value in series["values"]}) for series in result]

    def target(self, target, variables):
        """A panel's query. A chart's is over the dashboard's time range, by the hour."""
        query = filled(target["expr"], variables | {"__range": "37d", "__interval": "1h"})
        if target["instant"]:
            return self.now(query)
        hour = int(time.time()) // HOUR * HOUR
        return self.over(query, hour - 30 * DAY, hour + 7 * DAY, HOUR)

    def options(self, variable, variables):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        return self.get(f"label/{label}/values", **{"match[]": filled(series, variables)})


def filled(query, variables):
    """$1 is PromQL's own."""
    return re.sub(r"\$([a-z_]+)", lambda match: variables[match[1]], query)


def until(holds, what):
    for _ in range(1500):
        if found := holds():
            return found
        time.sleep(0.1)
    pytest.fail(f"gave up waiting for {what}")


@contextmanager
def prometheus(folder, targets, adjust=lambda config: None, flags=()):
    """With the committed configuration and rules, but other targets and a faster pace."""
    (folder / "token").touch()
    config = yaml.safe_load((FOLDER / "prometheus.yml").read_text().replace(TOKEN_FILE, str(folder / "token")))
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    [reader] = config["remote_read"]
    reader["url"] = reader["url"].replace("spotcast:9754", targets[0])
    reader["authorization"] = {"credentials": os.environ.get("SPOTCAST_TOKEN", "none")}
    adjust(config)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    log = folder / "prometheus.log"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"]
    command = [program("prometheus"), *options, *flags]
    with log.open("w") as sink, subprocess.Popen(command, cwd=folder, stderr=sink) as server:
        try:
            until(lambda: "Server is ready" in log.read_text() or server.poll() is not None, "Prometheus")
            assert server.poll() is None, log.read_text()
            listening = until(lambda: re.search(r"Listening on.* address=([\d.:]+)", log.read_text()), "its port")
            yield Prometheus(listening[1])
        finally:
            server.kill()
