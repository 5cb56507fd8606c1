import json
import subprocess
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT, program
from tests.prices import flat, now


def test_the_iam_policy_allows_exactly_the_calls_made(aws, forecast, monkeypatch):
    monkeypatch.setattr("collector.aws.usage.trail.SECONDS_BETWEEN_CALLS", 0)
    fake = aws(flat("us-east-1a", 10, now(), on_demand=32))
    fake.capacity_manager.enable(now() - 7200, now())
    forecast("collect", "--since", "1d", "--scores", "p4d", "--own-usage")
    fake.market.hyperpod["us-east-1", "ml.p4d.24xlarge"] = 37
    forecast("best-window", "p4d", "ml.p4d", "--capacity-blocks")
    statements = json.loads((ROOT / "deploy" / "iam-policy.json").read_text())["Statement"]

    allowed = {action for statement in statements for action in statement["Action"]}

    assert allowed == {f"{call.service}:{call.action}" for call in fake.calls if call.service not in ("feed", "sts")}


def test_alert_rules():
    command = [program("promtool"), "test", "rules", ROOT / "tests" / "deploy" / "alerts_test.yml"]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def project_requirements(*extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *(line for extra in extras for line in project["optional-dependencies"][extra])]
    return {canonicalize_name(each.name): each.specifier for each in map(Requirement, lines)}


def test_the_images_pins_are_names_and_versions_that_the_project_allows():
    _, *lines = (ROOT / "deploy" / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(name, validate=True): version for name, version in (line.split("==") for line in lines)}

    required = project_requirements("gcp", "mcp", "plot")
    assert [name for name, allowed in required.items() if name not in pins or pins[name] not in allowed] == []


def test_libraries_whose_internals_are_used_have_upper_bounds():
    for name in ("botocore", "waitress"):
        assert "<" in {clause.operator for clause in project_requirements()[name]}
