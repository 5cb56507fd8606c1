import json
import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from spotcast.config.jobs import _JobTable
from spotcast.config.requirements import _RequirementTable
from spotcast.config.settings import DEFINITIONS, load_settings
from spotcast.server.daemon.reload import _FIXED
from tests.conftest import ROOT, program

CHART = ROOT / "deploy" / "helm" / "spotcast"
RULES = ROOT / "deploy" / "prometheus" / "alerts.yml"
DASHBOARD = ROOT / "deploy" / "grafana" / "dashboards" / "spotcast.json"
ROLE = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/spotcast"}
IMAGE = {"image": {"repository": "example.com/spotcast"}}
JOB = {"name": "llama", "type": "p4d", "zone": "use1-az1", "nodes": 4}
MONITORING = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
PROXY = {"to": [{"ipBlock": {"cidr": "10.0.0.8/32"}}], "ports": [{"port": 3128}]}
EVERYTHING = {
    "config": {"types": ["p4d", "g5.*"], "nodes": 4, "max_series": 20_000_000, "demo": True, "log_format": None},
    "token": {"existingSecret": "ours", "key": "bearer"},
    "serviceAccount": {"annotations": ROLE},
    "persistence": {"storageClass": "gp3"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "monitoring"}},
    "dashboard": {"enabled": True, "namespace": "monitoring", "annotations": {"grafana_folder": "Costs"}},
    "ingress": {
        "enabled": True,
        "className": "nginx",
        "annotations": {"team": "ml"},
        "hosts": ["spot.example.com", "*.spot.example.com"],
        "tls": [{"hosts": ["spot.example.com"], "secretName": "spot-tls"}],
    },
    "networkPolicy": {"enabled": True, "from": [MONITORING], "extraEgress": [PROXY]},
    "extraVolumes": [{"name": "backups", "persistentVolumeClaim": {"claimName": "backups"}}],
    "extraVolumeMounts": [{"name": "backups", "mountPath": "/backups"}],
    "extraInitContainers": [{"name": "seed", "image": "example.com/seed"}],
    "extraContainers": [{"name": "upload", "image": "example.com/upload", "args": ["{{ as written }}"]}],
    "env": [{"name": "AWS_REGION", "value": "us-east-1"}],
    "envFrom": [{"secretRef": {"name": "aws"}}],
    "imagePullSecrets": [{"name": "pull"}],
    "podAnnotations": {"team": "ml"},
    "podLabels": {"team": "ml"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
}
OPERATOR_KINDS = {"ServiceMonitor", "PrometheusRule"}


def helm(values, *words, chart=CHART):
    command = [program("helm"), *words, chart, "--namespace", "ml", "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def render(values, chart=CHART):
    """The objects by their kinds, with the dashboard's ConfigMap as "dashboard"."""
    done = helm(IMAGE | values, "template", "prod", chart=chart)
    assert done.returncode == 0, done.stderr
    items = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {"dashboard" if item["metadata"]["name"].endswith("-dashboard") else item["kind"]: item for item in items}


@pytest.fixture(scope="module")
def objects():
    return render(EVERYTHING)


def settings_of(objects, folder):
    (folder / "config.toml").write_text(objects["ConfigMap"]["data"]["config.toml"])
    return load_settings({"config": folder / "config.toml"})


def pod(objects):
    return objects["Deployment"]["spec"]["template"]


def test_lint():
    done = helm(IMAGE, "lint", "--strict")

    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("values", "more"),
    [
        ({}, {"ServiceAccount", "PersistentVolumeClaim"}),
        (
            EVERYTHING,
            {"ServiceAccount", "PersistentVolumeClaim", "Ingress", "NetworkPolicy", "dashboard", *OPERATOR_KINDS},
        ),
        ({"persistence": {"enabled": False}, "serviceAccount": {"create": False}, "config": None}, set()),
        ({"persistence": {"existingClaim": "old"}, "paused": True}, {"ServiceAccount"}),
    ],
)
def test_objects_fit_the_kubernetes_schema(values, more):
    objects = render(values)

    assert set(objects) == {"Deployment", "Service", "ConfigMap", *more}
    for kind in set(objects) - OPERATOR_KINDS:
        kubernetes_validate.validate(objects[kind], "1.33", strict=True)


def test_one_restricted_daemon_with_its_volume_and_role(objects):
    deployment, spec = objects["Deployment"]["spec"], pod(objects)["spec"]
    container = spec["containers"][0]

    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
    assert spec["enableServiceLinks"] is False
    assert spec["securityContext"]["runAsNonRoot"]
    assert "USER {runAsUser}:{fsGroup}".format(**spec["securityContext"]) in (ROOT / "deploy/Dockerfile").read_text()
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert [container[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")] == [
        "/healthz",
        "/healthz",
        "/readyz",
    ]
    claim = objects["PersistentVolumeClaim"]["metadata"]["name"]
    assert {"name": "data", "persistentVolumeClaim": {"claimName": claim}} in spec["volumes"]
    account = objects["ServiceAccount"]["metadata"]
    assert (account["name"], account["annotations"]) == (spec["serviceAccountName"], ROLE)


def test_prometheus_finds_it_even_before_it_is_ready(objects):
    service, monitor = objects["Service"], objects["ServiceMonitor"]["spec"]
    [endpoint] = monitor["endpoints"]

    assert service["spec"]["publishNotReadyAddresses"]
    assert service["spec"]["selector"].items() <= pod(objects)["metadata"]["labels"].items()
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert set(re.findall(r'\bjob="(.*?)"', RULES.read_text())) == {service["metadata"]["labels"][monitor["jobLabel"]]}
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    token = {"name": "SPOTCAST_TOKEN", "valueFrom": {"secretKeyRef": endpoint["authorization"]["credentials"]}}
    assert token in pod(objects)["spec"]["containers"][0]["env"]
    assert {objects[kind]["metadata"]["labels"]["release"] for kind in OPERATOR_KINDS} == {"monitoring"}


def test_the_packaged_chart_has_the_alerts_and_the_dashboard_that_compose_has(tmp_path):
    subprocess.run([program("helm"), "package", CHART, "--destination", tmp_path], check=True, capture_output=True)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    objects = render(EVERYTHING, tmp_path / f"spotcast-{version}.tgz")

    assert "{{ $labels." in RULES.read_text()
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(RULES.read_text())
    assert objects["dashboard"]["data"] == {"spotcast.json": DASHBOARD.read_text()}
    metadata = objects["dashboard"]["metadata"]
    assert (metadata["namespace"], metadata["labels"]["grafana_dashboard"]) == ("monitoring", "1")
    assert pod(objects)["spec"]["containers"][0]["image"] == f"example.com/spotcast:{version}"


def test_a_checkout_without_links_is_explained(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "spotcast")
    (chart / "files" / "alerts.yml").write_text(str((CHART / "files" / "alerts.yml").readlink()))

    assert "core.symlinks" in helm(IMAGE | EVERYTHING, "template", chart=chart).stderr


def test_rules_of_ones_own_replace_ours():
    rules = {"groups": [{"name": "ours", "rules": [{"alert": "Dear", "expr": "spotcast_price_usd_per_hour > 9"}]}]}

    assert render({"prometheusRule": {"rules": yaml.safe_dump(rules)}})["PrometheusRule"]["spec"] == rules


def test_extra_volumes_and_containers_join_ours(objects):
    spec = pod(objects)["spec"]
    daemon, *others = spec["containers"]

    assert (spec["initContainers"], others) == (EVERYTHING["extraInitContainers"], EVERYTHING["extraContainers"])
    names = ["data", "config", "tmp", "backups"]
    assert [each["name"] for each in spec["volumes"]] == [each["name"] for each in daemon["volumeMounts"]] == names


def test_each_host_leads_to_the_service(objects):
    ingress, service = objects["Ingress"]["spec"], objects["Service"]
    backend = {"service": {"name": service["metadata"]["name"], "port": {"name": service["spec"]["ports"][0]["name"]}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]

    assert ingress["rules"] == [{"host": host, "http": {"paths": paths}} for host in EVERYTHING["ingress"]["hosts"]]
    assert (ingress["ingressClassName"], ingress["tls"]) == ("nginx", EVERYTHING["ingress"]["tls"])


def test_the_network_policy_lets_out_dns_and_https_and_lets_in_the_chosen(objects):
    policy = objects["NetworkPolicy"]["spec"]
    port = pod(objects)["spec"]["containers"][0]["ports"][0]["containerPort"]
    usual, extra = policy["egress"]

    assert policy["podSelector"] == objects["Deployment"]["spec"]["selector"]
    assert policy["ingress"] == [{"from": [MONITORING], "ports": [{"protocol": "TCP", "port": port}]}]
    assert [(each["protocol"], each["port"]) for each in usual["ports"]] == [("UDP", 53), ("TCP", 53), ("TCP", 443)]
    assert extra == PROXY


def test_a_network_policy_without_peers_lets_nobody_in():
    policy = render({"networkPolicy": {"enabled": True, "from": []}})["NetworkPolicy"]["spec"]

    assert (policy["policyTypes"], policy.get("ingress")) == (["Ingress", "Egress"], None)


def test_a_paused_pod_has_its_volumes_but_no_daemon_to_probe(objects):
    running, paused = (pod(each)["spec"]["containers"][0] for each in (objects, render(EVERYTHING | {"paused": True})))

    assert "sleep" in paused.pop("command")[-1]
    assert paused == {key: value for key, value in running.items() if not key.endswith("Probe")}


def test_the_product_reads_the_config(objects, tmp_path):
    settings = settings_of(objects, tmp_path)

    assert [getattr(settings, key) for key in EVERYTHING["config"]] == [("p4d", "g5.*"), 4, 20_000_000, True, "text"]


def test_jobs_and_requirements_reach_the_config_file(tmp_path):
    config = {"job": [JOB | {"end": None}], "requirement": [{"name": "big", "gpus": 8}], "monthly_budget": 50_000}

    settings = settings_of(render({"config": config}), tmp_path)

    assert [(entry.name, entry.nodes) for entry in settings.jobs] == [("llama", 4)]
    assert (settings.requirements["big"].gpus, settings.monthly_budget) == (8, 50_000)


def test_only_what_the_daemon_cannot_reload_restarts_the_pod():
    reloaded = {"job": [JOB], "requirement": [{"name": "big"}], "monthly_budget": 9, "types": ["p5"], "nodes": 2}
    fixed = {"allowed_hosts": ["spotcast"], "demo": True, "interval": "1h", "log_format": "text"}
    before, after = render({}), render({"config": reloaded})

    assert before["ConfigMap"] != after["ConfigMap"]
    assert pod(before) == pod(after)
    # The chart refuses these three under `config`.
    assert set(fixed) == set(_FIXED) - {"db", "listen", "token"}
    assert [key for key, value in fixed.items() if pod(render({"config": {key: value}})) == pod(before)] == []
    mounts = pod(after)["spec"]["containers"][0]["volumeMounts"]
    assert {"name": "config", "mountPath": "/etc/spotcast", "readOnly": True} in mounts


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({}, "Set image.repository"),
        (IMAGE | {"config": {"token": "plain"}}, "Use token.existingSecret"),
        (IMAGE | {"config": {"listen": "127.0.0.1:1"}}, "The chart sets config.listen"),
        (IMAGE | {"ingress": {"enabled": True}}, "Set ingress.hosts"),
    ],
)
def test_values_that_cannot_work_are_refused(values, advice):
    done = helm(values, "template", "prod")

    assert done.returncode != 0
    assert advice in done.stderr


INGRESS = {"ingress": {"enabled": True, "hosts": ["spot.example.com"]}}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (INGRESS, "ingress.enabled"),
        ({"service": {"type": "LoadBalancer"}}, "service.type=LoadBalancer"),
        ({"service": {"type": "NodePort"}}, "service.type=NodePort"),
        (INGRESS | {"token": {"existingSecret": "ours"}, "env": [{"name": "SPOTCAST_TOKEN", "value": ""}]}, "ingress"),
    ],
)
def test_a_daemon_with_no_token_is_not_exposed_outside_the_cluster(values, cause):
    done = helm(IMAGE | values, "template", "prod")

    assert done.returncode != 0
    assert f"With {cause}" in done.stderr
    assert "token.guardedElsewhere=true" in done.stderr


@pytest.mark.parametrize(
    "guard",
    [
        {"token": {"existingSecret": "ours"}},
        {"token": {"guardedElsewhere": True}},
        {"env": [{"name": "SPOTCAST_TOKEN", "valueFrom": {"secretKeyRef": {"name": "ours", "key": "bearer"}}}]},
    ],
)
def test_a_guarded_daemon_can_be_exposed(guard):
    objects = render(INGRESS | {"service": {"type": "LoadBalancer"}} | guard)

    assert ("Ingress" in objects, objects["Service"]["spec"]["type"]) == (True, "LoadBalancer")


def test_each_typo_is_named():
    sections = [name for name, value in yaml.safe_load((CHART / "values.yaml").read_text()).items() if value]
    values = {name: {f"typo_in_{name}": 1} for name in sections}
    values["config"]["job"] = [JOB | {"nodez": 2}]
    # With its selector lost, this peer would be every pod.
    values["networkPolicy"]["from"] = [{"podSelector": {"matchLabel": {"app": "prometheus"}}}]
    values["service"]["type"] = "Loadbalancer"
    values["persistence"]["enabled"] = "flase"
    values |= {"servicemonitor": {}, "env": [{"name": "A", "vaule": "b"}], "tolerations": {"operator": "Exists"}}

    done = helm(values, "template", "prod")

    typos = ["nodez", "matchLabel", "/service/type", "/persistence/enabled", "servicemonitor", "vaule", "/tolerations"]
    assert [typo for typo in [*typos, *(f"typo_in_{name}" for name in sections)] if typo not in done.stderr] == []


def test_the_schema_knows_every_key_of_the_config_file():
    config = json.loads((CHART / "values.schema.json").read_text())["properties"]["config"]

    assert set(DEFINITIONS) <= set(config["propertyNames"]["enum"])
    for name, table in (("job", _JobTable), ("requirement", _RequirementTable)):
        assert set(table.__struct_fields__) <= set(config["properties"][name]["items"]["propertyNames"]["enum"])


def test_values_for_the_first_chart_still_work():
    values = {
        "global": {"imageRegistry": "example.com"},
        "enabled": True,
        "x-team": {"team": "ml"},
        "image": {"repository": "example.com/spotcast", "tag": 1.2, "pullPolicy": None},
        "service": {"port": "80"},
        "persistence": {"size": 5000, "storageClass": None},
        "serviceMonitor": {"enabled": "true", "labels": []},
        "token": {"existingSecret": False},
        "config": {"types": "p4d,p5", "nodes": "4"},
        "env": {},
        "podLabels": [],
        "resources": None,
        "affinity": "",
    }
    # As with `helm upgrade --reuse-values`, which leaves out the defaults of newer keys.
    newer = dict.fromkeys(["ingress", "networkPolicy", "dashboard", "paused", "extraVolumes", "extraContainers"])

    objects = render(values | newer)

    assert pod(objects)["spec"]["containers"][0]["image"] == "example.com/spotcast:1.2"
    assert (objects["Service"]["spec"]["ports"][0]["port"], "ServiceMonitor" in objects) == (80, True)
