import gzip
import json
import re
import socket
import urllib.error
import urllib.request

import jsonschema
import openapi_spec_validator
import pytest

from tests.conftest import ROOT
from tests.prices import probes
from tests.spotcast.server.conftest import METRICS

PLAN = '[[phase]]\ntype = "p4d"\nhours = 10\n'
JOBS = '[[job]]\nname = "a"\ntype = "p4d"\nzone = "use1-az1"\n'


def get(url, body=None, **headers):
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, body, headers))
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, json.load(reply)


def test_routes_give_the_commands_json(start_api, load, forecast, tmp_path, monkeypatch):
    (tmp_path / "jobs.toml").write_text(JOBS)
    (tmp_path / "plan.toml").write_text(PLAN)
    monkeypatch.setenv("SPOTCAST_CONFIG", str(tmp_path / "jobs.toml"))
    load(probes("us-east-1a", [True, False] * 9))
    url = start_api()
    monkeypatch.setenv("SPOTCAST_OFFLINE", "true")
    described = get(f"{url}/api/v1/openapi.json")[1]

    for query, words in {
        "best-window?type=p4d&duration=36h&region=eu-*&local-zones": "best-window p4d --duration 36h --region eu-*",
        "predict?type=a100&horizon=2h": "predict a100 --horizon 2h",
        "spikes?min-probability=0": "spikes --min-probability 0",
        "next?type=p4d&remaining=9h&running-in=use1-az1": "next p4d --remaining 9h --running-in use1-az1",
        "status": "status",
        "compare?type=p4d&tokens=1B&throughput=p4d%3D2500": "compare p4d --tokens 1B --throughput p4d=2500",
        "plan?area=eu": f"plan {tmp_path}/plan.toml --area eu",
        "jobs": "jobs",
        "prices?by=region": "prices --by region",
        "history?type=p4d&since=2d": "history p4d --since 2d",
        "hours?type=p4d": "hours p4d",
        "types": "types",
        "availability?nodes=2": "availability --nodes 2",
    }.items():
        status, reply = get(f"{url}/api/v1/{query}", PLAN.encode() if query.startswith("plan") else None)
        assert (status, reply) == (200, forecast(*words.split(), json=True).json)
        jsonschema.validate(reply, described["components"]["schemas"]["Reply"])
        del described["paths"][f"/api/v1/{words.split()[0]}"]
    assert described["paths"] == {}


def test_the_description_is_valid_and_offers_no_file_or_refit(start_api):
    url = start_api(token="right", ready=False)

    described = get(f"{url}/api/v1/openapi.json", Authorization="Bearer right")[1]

    openapi_spec_validator.validate(described)
    assert described["security"] == [{"token": []}]
    assert described["paths"]["/api/v1/plan"]["post"]["requestBody"]["required"]
    operations = [operation for path in described["paths"].values() for operation in path.values()]
    names = {parameter["name"] for operation in operations for parameter in operation["parameters"]}
    assert {"type", "max-price", "local-zones", "throughput"} <= names
    assert not names & {"db", "config", "plot", "rate-card", "file", "example", "as-of", "demo", "server"}


def test_the_notebook_in_the_docs(start_api):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/api.md").read_text(), re.S)[1]
    names = {}

    exec(code.replace("http://127.0.0.1:9754", start_api()), names)

    assert names["cheapest"].rows() == [("us-east-1", 10), ("eu-west-1", 11), ("eu-west-2", 12)]


def test_refusals(start_api, forecast, monkeypatch):
    url = start_api()
    monkeypatch.setattr("spotcast.service.service.MAX_SERVED_ROWS", 10)
    monkeypatch.setattr("spotcast.service.service.MAX_SERVED_POOLS", 2)

    for query, status, hint in [
        ("best-window", 400, "TYPE"),
        ("best-window?type=p4d&duration=soon", 400, "not a duration"),
        ("best-window?type=p4d&durration=1h", 400, "Did you mean duration"),
        ("best-window?type=p4d&db=other.duckdb", 400, "no parameter 'db'"),
        ("best-window?type=p4d&as-of=latest", 400, "no parameter 'as-of'"),
        ("best-window?type=" + "p" * 5000, 400, "longer than"),
        ("best-window?type=p4d&slack=1h", 400, "--slack needs --deadline"),
        ("compare?type=p4d&rate-card=card.csv", 400, "no parameter 'rate-card'"),
        ("prices", 400, "history of 3 pools"),
        ("best-window?type=--help", 404, "No prices are stored"),
        ("best-window?type=p4d&max-price=1", 404, "The closest is"),
    ]:
        found, body = get(f"{url}/api/v1/{query}")
        assert (found, body["rows"]) == (status, []), query
        assert hint in body["warnings"][-1]["message"]
    # Tables are made whole.
    for words, hint in [("predict *", "504 rows"), ("history * --area us", "31 rows"), ("history *", "of 3 pools")]:
        assert hint in forecast(*words.split(), "--server", url, status=2).err
    for query, plan, hint in [
        ("plan", "", "No plan was given"),
        ("plan?file=job.toml", PLAN, "no parameter 'file'"),
        ("plan", PLAN + "node = 2", "[[phase]] 1: unknown key 'node'. Did you mean nodes?"),
        ("plan", PLAN * 3000, "over 64 KiB"),
    ]:
        found, body = get(f"{url}/api/v1/{query}", plan.encode())
        assert (found, hint in body["warnings"][-1]["message"]) == (400, True), body


def test_a_wrong_method_is_told_the_right_one(start_api):
    url = start_api(ready=False)

    for path, method, right in [("/metrics", "OPTIONS", b"Use GET"), ("/api/v1/plan", "GET", b"Use POST")]:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urllib.request.urlopen(urllib.request.Request(url + path, method=method))
        assert (refusal.value.status, refusal.value.read().startswith(right)) == (405, True)


def test_before_the_first_outlook(start_api, forecast):
    url = start_api(ready=False)

    assert get(f"{url}/api/v1/spikes")[0] == 503
    assert "no outlook yet" in forecast("spikes", "--server", url, status=1).err


def test_a_laptop_prints_what_it_would_with_the_database(start_api, forecast, tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN, "utf-16")
    url = start_api()

    for words, status in {
        "best-window p4d --nodes 3 --deadline 2024-03-03T10:00 --slack 0h --tz Asia/Tokyo --budget 500": 0,
        "best-window ml.p4d.24xlarge --format csv --area eu --local-zones": 0,
        "best-window p4d --max-price 1 --format json": 3,
        "best-window p4d --deadline 2024-03-01": 2,
        "predict p4d --horizon 1d --zone euw1-az1": 0,
        "spikes": 0,
        "status": 0,
        "compare p4d --tokens 1B --epochs 2 --throughput p4d=2,500 --memory 1TB": 0,
        f"plan {tmp_path}/plan.toml": 0,
        f"plan {tmp_path}/none.toml": 2,
        "prices --by region --since 1w": 0,
        "history p4d --since 2d": 0,
        "hours p4d": 0,
        "types a100 --area eu": 0,
    }.items():
        local = forecast(*words.split(), *([] if words == "status" else ["--offline"]), status=status)
        assert forecast(*words.split(), "--server", url, status=status) == local


def test_a_configured_server_answers_every_served_query(start_api, forecast, tmp_path, monkeypatch):
    monkeypatch.setenv("SPOTCAST_SERVER", start_api(region="eu-west-1"))

    def regions(*words):
        return {row["region"] for row in forecast(*words, "--offline", json=True).rows}

    assert regions("best-window", "p4d") == {"eu-west-1"}
    assert regions("prices") == {"eu-west-1"}
    monkeypatch.setenv("SPOTCAST_RATE_CARD", "missing.csv")
    assert "[[phase]]" in forecast("plan", "--example").out


def test_the_daemon_uses_its_own_jobs_and_says_so(start_api, forecast, tmp_path):
    (tmp_path / "daemon.toml").write_text(JOBS)
    (tmp_path / "laptop.toml").write_text(JOBS.replace('"a"', '"b"'))

    url = start_api(config=tmp_path / "daemon.toml")
    result = forecast("jobs", "--server", url, "--config", tmp_path / "laptop.toml", json=True)

    assert [row["job_name"] for row in result.rows] == ["a"]
    assert "its own `jobs`" in result.err


def test_the_limits_of_the_daemon_the_laptop_and_the_call_all_bind(start_api, forecast, tmp_path):
    url = start_api(exclude_region=("eu-west-1",))
    (tmp_path / "laptop.toml").write_text('region = "eu-*"\nduration = "1h"')

    result = forecast(
        "best-window", "p4d", "--server", url, "--config", tmp_path / "laptop.toml", "--region", "*", json=True
    )

    assert [(row["region"], row["cost_usd"]) for row in result.rows] == [("eu-west-2", 12)]


def test_the_token(start_api, forecast, monkeypatch):
    url = start_api(token="right")

    for token, status in [("", 1), ("wrong", 1), ("right", 0)]:
        monkeypatch.setenv("SPOTCAST_TOKEN", token)
        assert ("SPOTCAST_TOKEN" in forecast("spikes", "--server", url, status=status).err) == bool(status)


def test_a_wrong_server(start_api, forecast):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert (
            "Can't ask" in forecast("status", "--server", f"http://127.0.0.1:{closed.getsockname()[1]}", status=1).err
        )
    assert "not as a daemon does" in forecast("status", "--server", f"{start_api()}/elsewhere", status=1).err
    assert "http://host:9754" in forecast("status", "--server", "127.0.0.1", status=2).err
    assert "not with --server" in forecast("spikes", "--server", start_api(), "--as-of", "latest", status=2).err


def test_metrics_are_gzipped_only_for_those_who_accept_it(start_api):
    url = start_api(ready=False)

    for accepted, coding in {
        "br, GZIP;q=0.5": "gzip",
        "gzip": "gzip",
        "gzip;q=0.0": None,
        "*": None,
        "identity": None,
    }.items():
        with urllib.request.urlopen(urllib.request.Request(f"{url}/metrics", None, {"Accept-Encoding": accepted})) as r:
            assert r.headers["Content-Encoding"] == coding
            assert (gzip.decompress(r.read()) if coding else r.read()) == METRICS
