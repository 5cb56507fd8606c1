"""NodePools must be safe to apply to a cluster that is running a job."""

import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.conftest import program, real_data
from tests.prices import T0, flat
from tests.spotcast.server.conftest import start_api, three_pools  # noqa: F401 (fixtures)

AT_ONCE = ("--fallback", "at-once")
HERE = ("--region", "us-east-2")
QUESTIONS = [("best-window", "p4d"), ("next", "p4d", "--remaining", "1d")]
LONG_NAME = "p9-" + "x" * 50


@pytest.fixture
def advise(forecast):
    return lambda *words, **details: forecast(*words, "--launch", "karpenter", **details)


def specs(result):
    pools = list(yaml.safe_load_all(result.out))
    by_name = {each["metadata"]["name"]: each["spec"] for each in pools}
    assert len(by_name) == len(pools)
    return by_name


def open_pools(by_name):
    """From the highest weight down, by the ends of their names."""
    growing = {name: spec["weight"] for name, spec in by_name.items() if any(spec["limits"].values())}
    return [name.removeprefix("spotcast-p4d-24xlarge-") for name in sorted(growing, key=growing.get, reverse=True)]


def templates(by_name):
    return {name: spec["template"] for name, spec in by_name.items()}


def test_the_advised_pools_are_weighted_and_limited_and_the_others_closed(market, advise):
    result = advise("best-window", "p4d", "--nodes", 2, *AT_ONCE)
    pools = specs(result)

    assert open_pools(pools) == ["use2-az2-spot", "use2-az1-spot", "us-east-2-on-demand"]
    assert [spec["limits"] for spec in pools.values()] == 3 * [{"cpu": 192, "nodes": 2}] + 5 * [{"cpu": 0, "nodes": 0}]
    for spec in pools.values():
        assert spec["disruption"]["consolidationPolicy"] == "WhenEmpty"
        assert spec["disruption"]["budgets"] == [{"nodes": "0", "reasons": ["Drifted"]}]
        assert spec["template"]["spec"]["expireAfter"] == "Never"
    required = pools["spotcast-p4d-24xlarge-us-east-2-on-demand"]["template"]["spec"]["requirements"]
    assert [each["values"] for each in required] == [["p4d.24xlarge"], ["on-demand"], ["us-east-2"]]
    assert "toleration of nvidia.com/gpu" in result.err


def test_any_advice_on_a_type_has_the_same_names_and_templates(market, advise):
    best_window, ask_next = QUESTIONS
    advice = {
        (*best_window, *HERE): ["use2-az2-spot", "use2-az1-spot"],
        (*best_window, *HERE, "--max-price", 9, "--nodes", 3): ["use2-az2-spot"],
        (*best_window, "--zone", "use2-az1", *AT_ONCE): ["use2-az1-spot", "use2-az1-on-demand"],
        (*ask_next, *HERE, "--deadline", "24h"): ["us-east-2-on-demand"],
        (*ask_next, "--running-in", "use2-az2"): ["use2-az2-spot"],
        (*ask_next, "--on-demand-in", "us-east-2"): ["use2-az2-spot", "use2-az1-spot", "us-east-2-on-demand"],
    }

    documents = [specs(advise(*words)) for words in advice]

    assert list(map(open_pools, documents)) == list(advice.values())
    assert all(templates(each) == templates(documents[0]) for each in documents)


def test_a_zone_or_a_type_that_has_dropped_out_is_closed(load, advise):
    load(
        flat("us-east-1a", 10),
        flat("us-east-1b", 5, until=T0 - 9 * 86400),
        flat("us-east-1a", 40, instance_type="p5.48xlarge"),
        flat("us-east-1a", 1, instance_type="g5.xlarge"),
    )

    pools = specs(advise("best-window", "--gpus", 8, "--max-price", 20, "--as-of", "latest"))

    assert open_pools(pools) == ["use1-az1-spot"]
    assert {"spotcast-p4d-24xlarge-use1-az2-spot", "spotcast-p5-48xlarge-use1-az1-spot"} <= set(pools)
    assert [name for name in pools if "g5" in name] == []  # it may be another job's


def test_each_maker_has_its_taint_and_each_type_a_valid_name(load, advise):
    taints = {
        "g5.xlarge": ["nvidia.com/gpu"],
        "g4ad.xlarge": ["amd.com/gpu"],
        "trn1.2xlarge": ["aws.amazon.com/neuron"],
        "trn9.2xlarge": ["aws.amazon.com/neuron"],
        "m5.large": [],
        f"{LONG_NAME}.large": ["nvidia.com/gpu"],
        f"{LONG_NAME}.small": ["nvidia.com/gpu"],
    }
    load(*(flat("us-east-1a", 1, instance_type=name) for name in taints))

    pools = specs(advise("best-window", "*", "--as-of", "latest"))

    nodes = [spec["template"]["spec"] for spec in pools.values()]
    found = {each["requirements"][0]["values"][0]: [taint["key"] for taint in each.get("taints", [])] for each in nodes}
    assert (found, len(pools)) == (taints, 4 * len(taints))
    assert [name for name in pools if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,61}[a-z0-9]", name)] == []


def region_of(result):
    return re.search(r"For a cluster in ([a-z0-9-]+)", result.out)[1]


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_region_is_the_callers_own(market, advise, monkeypatch, tmp_path, question):
    unknown = advise(*question)
    assert (region_of(unknown), "region is not known" in unknown.err) == ("us-east-2", True)

    (tmp_path / "no-aws-config").write_text("[default]\nregion = eu-west-1\n")
    own = advise(*question)
    assert (region_of(own), "region is not known" in own.err) == ("eu-west-1", False)
    assert "taken to be in eu-west-1" in own.err

    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-west-2")
    assert region_of(advise(*question, "--region", "us-*")) == "us-west-2"
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert region_of(advise(*question)) == "eu-west-1"
    for named in ("--region", "us-west-2"), ("--zone", "us-west-2a"), ("--zone", "usw2-*"):
        assert region_of(advise(*question, *named)) == "us-west-2"


def test_a_running_job_stays_in_its_clusters_region(market, advise, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-2")

    for question in QUESTIONS:
        assert region_of(advise(*question, "--running-in", "eu-west-1a")) == "eu-west-1"


def test_a_daemon_answers_for_the_callers_region(start_api, advise, monkeypatch):  # noqa: F811
    server = start_api()
    monkeypatch.setenv("AWS_REGION", "eu-west-2")

    assert [region_of(advise(*question, "--server", server)) for question in QUESTIONS] == ["eu-west-2", "eu-west-2"]


def test_only_karpenter_needs_the_aws_settings(market, advise, forecast, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "missing")
    question = "best-window", "p4d", "--offline"

    assert "give the cluster's with --region" in advise(*question, status=2).err
    assert region_of(advise(*question, *HERE)) == "us-east-2"
    assert "aws/us-east-2" in forecast(*question, "--launch", "skypilot").out


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def kubectl(tmp_path):
    """For a real API server on the loopback address, which knows NodePools. Karpenter itself doesn't run."""
    schema = real_data("replies/karpenter-nodepool-schema.yaml")
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "key.pem").write_bytes(key)
    (tmp_path / "tokens.csv").write_text("dummy,test,1,system:masters\n")
    servers = {
        "etcd": f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
        f"--listen-peer-urls={peers}",
        "kube-apiserver": f"--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
        f"--secure-port={port} --cert-dir=certs --token-auth-file=tokens.csv --endpoint-reconciler-type=none "
        "--service-account-key-file=key.pem --service-account-signing-key-file=key.pem --service-account-issuer=test",
    }
    client = [program("kubectl"), f"--server=https://127.0.0.1:{port}", "--token=dummy", "--kubeconfig=/dev/null"]
    client.append(f"--certificate-authority={tmp_path}/certs/apiserver.crt")

    def call(*words, text=None, check=True):
        done = subprocess.run([*client, *map(str, words)], input=text, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, done.stderr
        return done

    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "servers.log").open("w"))
        for name, options in servers.items():
            server = stack.enter_context(subprocess.Popen([program(name), *options.split()], cwd=tmp_path, stderr=log))
            stack.callback(server.kill)
        give_up_at = time.monotonic() + 180
        while call("get", "--raw", "/readyz", check=False).returncode:
            assert server.poll() is None, (tmp_path / "servers.log").read_text()
            assert time.monotonic() < give_up_at
            time.sleep(1)
        call("create", "-f", schema)
        call("wait", "--for=condition=Established", "crd/nodepools.karpenter.sh")
        yield call


@pytest.mark.slow
def test_a_real_api_server_takes_newer_advice_over_older(market, load, advise, kubectl):
    def apply(result):
        assert kubectl("apply", "--validate=strict", "-f", "-", text=result.out).stderr == ""
        items = json.loads(kubectl("get", "nodepools", "-o", "json").stdout)["items"]
        return [{each["metadata"]["name"]: each[part] for each in items} for part in ("metadata", "spec")]

    first = advise("best-window", "p4d", *HERE, *AT_ONCE)
    made, older = apply(first)
    load(flat("us-east-2b", 31.5, until=T0 + 300, on_demand=32), flat("us-east-2c", 7, until=T0 + 300, on_demand=32))
    kept, newer = apply(advise("best-window", "p4d", *HERE, "--nodes", 2, "--zone", "use2-az1,use2-az2"))

    assert open_pools(older) == ["use2-az2-spot", "use2-az1-spot", "us-east-2-on-demand"]
    assert open_pools(newer) == ["use2-az1-spot"]
    assert [each["uid"] for each in kept.values()] == [each["uid"] for each in made.values()]
    assert templates(newer) == templates(older) == templates(specs(first))

    load(*(flat("us-east-2a", 1, instance_type=name) for name in ("trn1.2xlarge", f"{LONG_NAME}.large")))
    _, with_others = apply(advise("best-window", "trn1", "p9*", *HERE))
    assert len(with_others) == len(newer) + 8
    assert {name: with_others[name] for name in newer} == newer

    for right, wrong in ("expireAfter", "expiresAfter"), ("Drifted", "Drift"):
        assert wrong in kubectl("apply", "-f", "-", text=first.out.replace(right, wrong), check=False).stderr
