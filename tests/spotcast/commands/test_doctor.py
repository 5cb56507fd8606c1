import csv
import json
import os

import duckdb
import pytest

from collector.report import CollectRequest
from spotcast.commands import load_command
from spotcast.config.salvage import salvage_settings
from spotcast.service.service import Service
from storage.db.maintenance.health import State, examine
from tests.conftest import ROOT, duckdb_shell
from tests.fake_aws.identity import ACCOUNT, PERSON, ROLE_KEY, SECRET, TOKEN
from tests.fake_aws.server import ADVISOR, HISTORY
from tests.prices import flat, now

POLICY = json.loads((ROOT / "deploy/iam-policy.json").read_text())
PERMISSIONS = [action for statement in POLICY["Statement"] for action in statement["Action"]]


@pytest.fixture
def fake(aws):
    return aws(flat("us-east-1a", 10, now(), days=2), flat("eu-west-1a", 10, now(), days=2))


@pytest.fixture
def doctor(forecast):
    """The rows, by their check."""

    def call(*words, status=0):
        rows = forecast("doctor", *words, json=True, status=status).rows
        assert all(bool(row["remedy"]) == (row["status"] in ("failed", "warning")) for row in rows)
        return {row["check"]: row for row in rows}

    return call


def not_ok(rows):
    return {name: row["status"] for name, row in rows.items() if row["status"] != "ok"}


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_working_account_passes_every_line_of_the_policy_and_nothing_is_stored(fake, doctor, tmp_path):
    rows = doctor("--db", tmp_path / "new" / "prices.duckdb")

    assert not_ok(rows) == {}
    assert sorted(name for name in rows if ":" in name) == sorted(PERMISSIONS)
    assert {call.action for call in fake.calls} >= {name.partition(":")[2] for name in PERMISSIONS}
    assert "environment variables, an IAM user, account ending in 9012" in rows["AWS credentials"]["detail"]
    assert "missing" in rows["database"]["detail"]
    assert "botocore" in rows["versions"]["detail"]
    assert (snapshot(tmp_path), fake.configurations) == ({}, set())


def test_only_the_price_permission_is_required(fake, doctor):
    optional = [name for name in PERMISSIONS if HISTORY not in name]
    for name in optional:
        fake.fail("because no identity-based policy allows it", action=name.partition(":")[2])
    fake.fail("garbage", action=ADVISOR)

    rows = doctor("--region", "us-east-1")
    assert not_ok(rows) == dict.fromkeys([*optional, "Spot Advisor feed"], "warning")
    assert [rows[name]["remedy"] for name in optional] == [f"Allow {name} in the IAM policy." for name in optional]

    fake.faults.clear()
    fake.fail("UnauthorizedOperation", action=HISTORY)
    assert not_ok(doctor(status=1)) == {f"ec2:{HISTORY}": "failed"}


def test_a_closed_region_is_a_warning(fake, doctor):
    fake.allowed_regions = ["eu-west-1", "eu-central-1"]

    rows = doctor()

    assert not_ok(rows) == {"AWS regions": "warning"}
    assert rows["AWS regions"]["detail"].startswith("us-east-1: ")
    assert "--region" in rows["AWS regions"]["remedy"]


@pytest.mark.slow
def test_rejected_and_missing_credentials(fake, doctor, monkeypatch):
    fake.fail("ExpiredToken")
    expired = doctor("--region", "us-east-1", status=1)["AWS credentials"]
    assert (expired["status"], expired["remedy"]) == ("failed", "Renew them, or set the clock.")

    fake.faults.clear()
    fake.fail("AuthFailure")
    assert "AWS_REGION" in doctor(status=1)["AWS credentials"]["remedy"]

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    rows = doctor(status=1)
    assert rows["AWS credentials"]["remedy"] == (
        "Add --public for real prices with no account, or set AWS_PROFILE, or run `aws login` or `aws configure`."
    )
    assert {rows[name]["status"] for name in PERMISSIONS} == {"skipped"}


@pytest.mark.slow
def test_a_network_that_never_answers(fake, doctor, monkeypatch):
    fake.fail("hang")
    monkeypatch.setenv("SPOTCAST_AWS_TIMEOUT", "1s")

    assert "network" in doctor(status=1)[f"ec2:{HISTORY}"]["remedy"]


@pytest.mark.parametrize(
    "format_name", [pytest.param("table", marks=pytest.mark.slow), pytest.param("json", marks=pytest.mark.slow), "csv"]
)
def test_the_output_is_safe_to_paste(format_name, fake, forecast, tmp_path, monkeypatch):
    (tmp_path / "aws").write_text(
        f"[profile jbloggs-{ACCOUNT}]\nrole_arn = arn:aws:iam::{ACCOUNT}:role/Reader\nsource_profile = keys\n"
        "[profile keys]\naws_access_key_id = dummy\naws_secret_access_key = dummy-secret\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    monkeypatch.setenv("AWS_PROFILE", f"jbloggs-{ACCOUNT}")
    monkeypatch.setenv("USER", "jbloggs")
    monkeypatch.setenv("SPOTCAST_TOKEN", "sesame-seed")
    monkeypatch.setenv("HTTPS_PROXY", "http://jbloggs:hunter2@127.0.0.1:9")
    monkeypatch.setenv("SPOTCAST_ADVISOR_URL", "http://127.0.0.1:9/feed?signature=opensesame")
    fake.refusal_text = f"No. {PERSON} (jo.bloggs) of {ACCOUNT} used {ROLE_KEY} at https://me:hunter3@x.invalid/"
    fake.fail("SomethingNew", action="DescribeInstanceTypes")

    result = forecast("doctor", "--format", format_name)

    private = [ACCOUNT, "bloggs", "example.com", ROLE_KEY, SECRET, TOKEN, "dummy", "hunter", "sesame", str(tmp_path)]
    assert [word for word in private if word in result.out + result.err] == []
    for word in ("an assumed role", "role Reader", "SomethingNew", "HTTPS_PROXY", "~/prices.duckdb"):
        assert word in result.text
    if format_name == "csv":
        assert next(csv.reader(result.out.splitlines())) == ["check", "status", "required", "detail", "remedy"]


@pytest.mark.parametrize(
    ("config", "variable", "cause"),
    [("nodes = [", "", "not valid TOML"), ("rate_card = 'gone.csv'", "", "gone.csv"), ("", "many", "SPOTCAST_NODES")],
)
def test_wrong_settings_are_reported_with_the_rest(config, variable, cause, fake, doctor, tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text(config)
    monkeypatch.setenv("SPOTCAST_NODES", variable)

    rows = doctor("--config", tmp_path / "config.toml", status=1)

    assert not_ok(rows) == {"settings": "failed"}
    assert cause in rows["settings"]["detail"]


@pytest.fixture
def asked(monkeypatch):
    """The addresses that were asked for over HTTP. No request is sent, so a default address can't be reached."""
    addresses = []

    def refuse(request, **options):
        addresses.append(request.full_url)
        raise ConnectionRefusedError

    monkeypatch.setattr("urllib.request.urlopen", refuse)
    return addresses


@pytest.mark.parametrize(
    ("key", "provider", "public", "check"),
    [
        ("advisor_url", "aws", False, "Spot Advisor feed"),
        ("advisor_url", "aws", True, "Spot Advisor"),
        ("public_url", "aws", True, "public catalogue"),
        ("azure_prices_url", "azure", False, "Azure prices"),
        ("gcp_compute_url", "gcp", False, "compute.advice.capacityHistory"),
    ],
)
def test_a_wrong_address_skips_its_check(key, provider, public, check, asked, monkeypatch):
    monkeypatch.setenv(f"SPOTCAST_{key.upper()}", "nonsense")

    settings, [problem] = salvage_settings({"public": public})

    # Before any check runs, so that none can ever be given the default.
    assert getattr(settings, key) == ""
    findings = Service.of(settings, is_query=False).check_clouds(CollectRequest(providers=(provider,)))
    assert key.upper() in problem
    assert [(one.status, one.detail) for one in findings if one.check == check] == [
        ("skipped", "its address needs the settings")
    ]
    assert [address for address in asked if not address.startswith("http://127.0.0.1:9")] == []


def test_a_wrong_config_file_hides_the_addresses_that_no_variable_gives(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text("advisor_url = 'off'\nnodes = 'many'")
    monkeypatch.delenv("SPOTCAST_ADVISOR_URL")

    settings, _ = salvage_settings({"config": tmp_path / "config.toml"})

    assert (settings.advisor_url, settings.azure_prices_url) == ("", "http://127.0.0.1:9")


def test_a_wrong_option_is_still_a_wrong_call(forecast):
    assert "--format" in forecast("doctor", "--format", "xml", status=2).err


@pytest.mark.slow
def test_the_other_clouds(azure, gcp, doctor):
    gcp.sell("a2-highgpu-1g", {"us-central1": (now() - 86_400, 1.0)})
    clouds = ["--provider", "azure", "--provider", "gcp"]

    rows = doctor(*clouds)
    assert not_ok(rows) == {}
    assert "AWS credentials" not in rows

    azure.fail("garbage")
    gcp.fail("denied", "us-central1")
    assert not_ok(doctor(*clouds, status=1)) == {"Azure prices": "failed", "compute.advice.capacityHistory": "failed"}


def test_it_is_offered_only_on_the_command_line():
    assert not load_command("doctor").is_query


@pytest.fixture
def filled(load, files, fill_once):
    fill_once(lambda: load(flat("us-east-1a", 10, now(), days=20)))
    for companion in files.database.parent.glob("prices.duckdb.*"):
        companion.unlink()
    return files


def test_a_database_is_read_and_left_as_it_was(filled, tmp_path):
    before = snapshot(tmp_path)

    assert examine(filled, 30).state is State.SOUND
    assert snapshot(tmp_path) == before


def test_a_damaged_database(filled, azure, doctor):
    content = bytearray(filled.database.read_bytes())
    filled.database.write_bytes(content[: len(content) // 2])
    assert "`forecast restore FILE`" in doctor("--provider", "azure", status=1)["database"]["remedy"]

    # Damage that only a read of the records meets.
    filled.database.write_bytes(content)
    with duckdb.connect(filled.database, read_only=True) as connection:
        (block,) = connection.execute("SELECT max(block_id) FROM pragma_storage_info('records')").fetchone()
        (size,) = connection.execute("SELECT block_size FROM pragma_database_size()").fetchone()
    content[3 * 4096 + block * size + 100] ^= 1
    filled.database.write_bytes(content)
    assert examine(filled, 30).state is State.DAMAGED


def test_a_newer_database_and_other_files(filled):
    with duckdb.connect(filled.database) as connection:
        connection.execute("UPDATE spotcast_schema SET version = 99")
    assert examine(filled, 30).state is State.TOO_NEW

    filled.database.write_text("Timestamp,SpotPrice\n" * 1000)
    assert examine(filled, 30).state is State.NOT_OURS


def test_an_unwritable_database(filled, monkeypatch):
    # Root may write anywhere, so the folder's mode would show nothing.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or path != filled.database.parent)

    assert examine(filled, 30).state is State.UNWRITABLE


@pytest.mark.slow
def test_a_locked_database(filled):
    with duckdb_shell(filled):
        assert examine(filled, 0.3).state is State.LOCKED


def test_a_database_that_was_emptied_is_damaged_and_not_missing(filled):
    filled.replace_token()
    filled.database.write_bytes(b"")
    assert examine(filled, 30).state is State.DAMAGED
