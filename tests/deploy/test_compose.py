import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from spotcast.config.settings import load_settings
from tests.conftest import ROOT, program
from tests.deploy.prometheus import TOKEN_FILE, until
from tests.deploy.prometheus import prometheus as running_prometheus

DEPLOY = ROOT / "deploy"


@pytest.fixture
def compose(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.delenv("GRAFANA_ADDRESS", raising=False)

    def config(*names):
        command = [program("docker-compose"), *(f"--file={DEPLOY / name}" for name in names), "config", "--format=json"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return config


def mounted(service, path):
    """The file of ours that a container sees at this path."""
    [volume] = [v for v in service["volumes"] if v["type"] == "bind" and Path(path).is_relative_to(v["target"])]
    return Path(volume["source"]) / Path(path).relative_to(volume["target"])


def read(service, path):
    return yaml.safe_load(mounted(service, path).read_text())


def test_the_services_find_each_other_and_their_files(compose, tmp_path):
    services = compose("compose.yaml")["services"]
    daemon, prometheus, grafana = (services[name] for name in ("spotcast", "prometheus", "grafana"))

    assert Path(daemon["build"]["context"], daemon["build"]["dockerfile"]).is_file()
    assert load_settings({"config": mounted(daemon, daemon["environment"]["SPOTCAST_CONFIG"])}).nodes == 1
    config = prometheus["command"][0].removeprefix("--config.file=")
    # The token's file exists only in the container.
    copy = shutil.copytree(mounted(prometheus, config).parent, tmp_path / "prometheus") / "prometheus.yml"
    copy.write_text(copy.read_text().replace(TOKEN_FILE, os.devnull))
    checked = subprocess.run([program("promtool"), "check", "config", copy], capture_output=True)
    assert (checked.returncode, b"rules found" in checked.stdout) == (0, True)
    [job] = read(prometheus, config)["scrape_configs"]
    assert job["job_name"] == "spotcast"
    assert job["static_configs"] == [{"targets": [f"spotcast:{daemon['ports'][0]['target']}"]}]
    [source] = read(grafana, "/etc/grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{prometheus['ports'][0]['target']}"
    [provider] = read(grafana, "/etc/grafana/provisioning/dashboards/spotcast.yml")["providers"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert list(mounted(grafana, provider["options"]["path"]).iterdir()) == [mounted(grafana, home)]


def test_prometheus_finds_the_alertmanager_that_is_added(compose, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", "http://127.0.0.1:9/hook")
    services = compose("compose.yaml", "compose.alerts.yaml")["services"]
    prometheus, alertmanager = services["prometheus"], services["alertmanager"]

    [source] = read(prometheus, "/etc/prometheus/prometheus.yml")["alerting"]["alertmanagers"]
    [port] = alertmanager["ports"]
    targets = source["file_sd_configs"][0]["files"][0].replace("*", "targets")
    assert read(prometheus, targets) == [{"targets": [f"alertmanager:{port['target']}"]}]
    [receiver] = read(alertmanager, alertmanager["command"][0].removeprefix("--config.file="))["receivers"]
    assert f"> {receiver['slack_configs'][0]['api_url_file']} " in alertmanager["entrypoint"][2]
    assert port["host_ip"] == "127.0.0.1"


def test_ports_are_on_loopback(compose):
    services = compose("compose.yaml")["services"].values()

    assert [port["host_ip"] for service in services for port in service["ports"]] == ["127.0.0.1"] * 3


def test_the_images_are_exact_versions_of_supported_lines():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]

    for name, oldest_supported in (("prometheus", (3, 13)), ("grafana", (13, 4))):
        version = re.fullmatch(r".+:v?(\d+)\.(\d+)\.\d+", services[name]["image"])
        assert tuple(map(int, version.groups())) >= oldest_supported


def test_the_daemon_is_told_the_name_that_prometheus_calls_it_by(compose, monkeypatch):
    environment = compose("compose.yaml")["services"]["spotcast"]["environment"]
    monkeypatch.setenv("SPOTCAST_ALLOWED_HOSTS", environment["SPOTCAST_ALLOWED_HOSTS"])

    assert load_settings({}).allowed_hosts == ("spotcast",)


def test_the_demo_has_no_keys_and_volumes_of_its_own(compose):
    stacks = compose("compose.yaml"), compose("compose.yaml", "compose.demo.yaml")
    real, demo = (stack["services"]["spotcast"]["environment"] for stack in stacks)

    assert (real["AWS_ACCESS_KEY_ID"], real.get("SPOTCAST_DEMO")) == ("dummy", None)
    assert (demo["AWS_ACCESS_KEY_ID"], demo["SPOTCAST_DEMO"]) == ("", "true")
    assert mounted(stacks[1]["services"]["spotcast"], demo["SPOTCAST_CONFIG"]) == DEPLOY / "config.demo.toml"
    assert len({volume["name"] for stack in stacks for volume in stack["volumes"].values()}) == 6


def test_the_token_the_proxy_and_the_region_are_passed_on_only_if_set(compose, monkeypatch):
    proxy = {"HTTPS_PROXY": "http://127.0.0.1:9", "http_proxy": "http://127.0.0.1:9", "NO_PROXY": "example.com"}
    given = proxy | {"SPOTCAST_TOKEN": "sesame", "AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "us-west-2"}
    unset = compose("compose.yaml")["services"]["spotcast"]["environment"]
    for name, value in given.items():
        monkeypatch.setenv(name, value)

    services = compose("compose.yaml")["services"]

    assert {unset.get(name) for name in given} == {None}
    assert given.items() <= services["spotcast"]["environment"].items()
    assert proxy.items() <= services["spotcast"]["build"]["args"].items()
    assert services["prometheus"]["environment"] == {"SPOTCAST_TOKEN": "sesame"}


def test_prometheus_sends_the_token_with_all_that_it_asks_the_daemon():
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())

    for client in [*config["scrape_configs"], *config.get("remote_read", [])]:
        assert client.get("authorization") == {"credentials_file": TOKEN_FILE}


@pytest.mark.slow
@pytest.mark.parametrize("token", ["", "%s'$HOME\"`\\n"])
def test_prometheus_scrapes_with_the_token_that_its_entrypoint_writes(token, compose, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("SPOTCAST_TOKEN", token)
    # `config` prints each $ doubled, as a Compose file has it.
    words = [word.replace("$$", "$") for word in compose("compose.yaml")["services"]["prometheus"]["entrypoint"]]
    entrypoint = [word.replace(TOKEN_FILE, str(tmp_path / "token")) for word in words]
    started = subprocess.run([*entrypoint, "--version"], capture_output=True, text=True, check=True)
    assert "prometheus, version" in started.stdout + started.stderr
    daemon = spawn("serve", "--offline", "--listen", "127.0.0.1:0")
    address = re.search(r"Serving http://([\d.:]+)", daemon.stderr.readline())[1]

    with running_prometheus(tmp_path, [address]) as server:
        [(_, is_up)] = until(lambda: server.now("up"), "a scrape")

    assert (is_up, (tmp_path / "token").read_text()) == (1, token)


def test_the_build_context_has_every_package():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]

    assert {f"!{name}" for name in wheel["packages"]} <= set((ROOT / ".dockerignore").read_text().split())


def test_the_public_mode_has_no_keys(compose):
    environment = compose("compose.yaml", "compose.public.yaml")["services"]["spotcast"]["environment"]

    assert (environment["AWS_ACCESS_KEY_ID"], environment["SPOTCAST_PUBLIC"]) == ("", "true")
