"""Each way of signing in works, or gets the remedy that helps."""

import hashlib
import json
import os
import pty
import select
import subprocess
import sys
import termios
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta

import botocore.session
import pytest
from botocore.utils import JSONFileCache
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from collector.aws.auth import credentials
from collector.aws.auth.client import Session
from storage.domain.errors import NoCredentials
from storage.domain.limits import Limits
from tests.conftest import COMMAND
from tests.fake_aws.identity import ACCOUNT, MFA_CODE, ROLE_KEY, SSO_TOKEN
from tests.fake_aws.server import SCP
from tests.prices import flat, now

KEYS = "[profile keys]\naws_access_key_id = dummy\naws_secret_access_key = dummy-secret\n"
ROLE = f"role_arn = arn:aws:iam::{ACCOUNT}:role/Reader\nsource_profile = keys\n"
MFA = f"mfa_serial = arn:aws:iam::{ACCOUNT}:mfa/jo\n"
START_URL = "https://example.invalid/start"
SSO_ROLE = f"sso_account_id = {ACCOUNT}\nsso_role_name = Reader\n"
SSO_PORTAL = f"sso_start_url = {START_URL}\nsso_region = eu-west-1\n"
SSO = f"sso_session = corp\n{SSO_ROLE}[sso-session corp]\n{SSO_PORTAL}"
LOGIN_SESSION = f"arn:aws:iam::{ACCOUNT}:user/jo"


@pytest.fixture
def fake(aws):
    return aws(flat("us-east-1a", 10, now(), days=2))


@pytest.fixture
def profile(fake, tmp_path, monkeypatch):
    """Writes the profile `work`, and makes it the only source of credentials."""
    monkeypatch.setattr(credentials, "_MFA_SESSIONS", {})
    # botocore works these out once, when it is imported.
    for name in ("credentials.SSOProvider._SSO_TOKEN_CACHE_DIR", "tokens.SSOTokenProvider._SSO_TOKEN_CACHE_DIR"):
        monkeypatch.setattr(f"botocore.{name}", str(tmp_path / ".aws/sso/cache"))

    def write(settings):
        (tmp_path / "aws-config").write_text(f"{KEYS}[profile work]\n{settings}")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
        monkeypatch.setenv("AWS_PROFILE", "work")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)

    return write


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


def signing_key(fake, terminal=None):
    Session(30, Limits(), terminal).ec2("us-east-1").call("DescribeRegions")
    return fake.calls[-1].key


def refusal(terminal=None):
    with pytest.raises(NoCredentials) as raised:
        Session(30, Limits(), terminal)
    message = str(raised.value)
    assert "`forecast doctor`" in message
    assert ACCOUNT not in message
    return message


def sts_regions(fake):
    return [call.region for call in fake.calls if call.action == "AssumeRole"]


@pytest.mark.parametrize("setting", ["", "sts_regional_endpoints = legacy\n"])
def test_a_role_without_a_region_is_assumed_at_a_regional_endpoint(setting, profile, monkeypatch):
    profile(ROLE + setting)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    addresses = []

    def send(self, request):  # in place of the network
        addresses.append(request.url)
        raise botocore.exceptions.EndpointConnectionError(endpoint_url=request.url)

    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", send)

    assert "STS gave no answer" in refusal()
    regions = ["us-east-1", "us-west-2", "eu-west-1"]
    assert list(dict.fromkeys(addresses)) == [f"https://sts.{region}.amazonaws.com/" for region in regions]


@pytest.mark.parametrize("fault", ["RegionDisabledException", SCP, "InternalError"])
def test_another_regions_sts_is_asked(fault, fake, profile):
    profile(ROLE + "region = eu-central-1\n")
    fake.fail(fault, "eu-central-1")

    assert signing_key(fake) == ROLE_KEY
    assert list(dict.fromkeys(sts_regions(fake))) == ["eu-central-1", "us-east-1"]


def test_a_roles_arn_tells_its_partition(fake, profile):
    profile(ROLE.replace("arn:aws:", "arn:aws-us-gov:"))
    fake.identity.partition = "aws-us-gov"

    assert Session(30, Limits(), None).partition == "aws-us-gov"
    assert sts_regions(fake) == ["us-gov-east-1"]


def test_a_role_that_does_not_trust_the_user(fake, profile):
    profile(ROLE)
    fake.fail("AccessDenied", action="AssumeRole")

    assert "trust policy" in refusal()
    assert len(fake.calls) == 1


@pytest.mark.parametrize("settings", [ROLE + MFA, f"{ROLE.replace('keys', 'inner')}[profile inner]\n{ROLE}{MFA}"])
def test_an_mfa_code_is_asked_for_once(settings, fake, profile, monkeypatch, tmp_path):
    profile(settings)
    fake.fail("RegionDisabledException", "us-east-1", "AssumeRole")
    prompts = []
    monkeypatch.setattr("getpass.getpass", lambda prompt: prompts.append(prompt) or "246 810")

    assert [signing_key(fake, terminal=nullcontext) for _ in range(2)] == [ROLE_KEY] * 2
    assert len(prompts) == 1
    assert [call for call in fake.calls if call.parameters.get("TokenCode") == MFA_CODE]
    assert not (tmp_path / ".aws").exists()


@pytest.mark.parametrize(("typed", "remedy"), [("135791", "wait for the next"), ("", "six digits")])
def test_a_wrong_mfa_code(typed, remedy, fake, profile, monkeypatch):
    profile(ROLE + MFA)
    fake.identity.needs_mfa = True
    monkeypatch.setattr("getpass.getpass", lambda prompt: typed)

    assert remedy in refusal(terminal=nullcontext)
    assert len(fake.calls) <= 1


def test_without_a_terminal_mfa_gets_a_remedy_that_works(fake, profile, forecast, tmp_path):
    profile(ROLE + MFA + "region = us-east-1\n")
    assert "aws sts get-caller-identity --profile work" in forecast("collect", status=1).err
    assert fake.calls == []

    # What the AWS CLI does then.
    cli = botocore.session.get_session()
    provider = cli.get_component("credential_provider").get_provider("assume-role")
    provider.cache, provider._prompter = JSONFileCache(str(tmp_path / ".aws/cli/cache")), lambda prompt: MFA_CODE
    cli.get_credentials().get_frozen_credentials()

    assert signing_key(fake) == ROLE_KEY


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "status"), [(f"{MFA_CODE}\n", 0), ("\x03", 130)])
def test_the_mfa_prompt_at_a_real_terminal(typed, status, fake, profile):
    profile(ROLE + MFA)
    fake.identity.needs_mfa = True
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", take_terminal, *COMMAND, "collect", "--since", "1d"]
    environment = os.environ | {"TERM": "xterm", "SPOTCAST_AWS_TIMEOUT": "5s"}
    child = subprocess.Popen(command, stdin=theirs, env=environment)
    os.close(theirs)
    try:
        shown = b""
        while not shown.endswith(b"profile work: "):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)
        # Nothing is drawn over the prompt, and the timeout doesn't apply to a person.
        assert select.select([ours], [], [], 6)[0] == []
        os.write(ours, typed.encode())
        with suppress(OSError):
            while select.select([ours], [], [], 30)[0] and (chunk := os.read(ours, 4096)):
                shown += chunk
        assert child.wait(10) == status, shown
        assert termios.tcgetattr(ours)[3] & termios.ECHO
    finally:
        child.kill()
        os.close(ours)
    assert b"Collecting" in shown
    assert shown.count(b"MFA code") == 1
    assert MFA_CODE.encode() not in shown


@pytest.mark.parametrize(("settings", "name"), [(SSO, "corp"), (SSO_ROLE + SSO_PORTAL, START_URL)])
def test_sso(settings, name, fake, profile, tmp_path):
    profile(settings)
    cache, key = JSONFileCache(str(tmp_path / ".aws/sso/cache")), hashlib.sha1(name.encode()).hexdigest()
    remedy = "`aws sso login --profile work`"

    assert remedy in refusal()
    cache[key] = {"accessToken": SSO_TOKEN, "expiresAt": in_hours(-1)}
    assert remedy in refusal()
    cache[key] = {"accessToken": "revoked", "expiresAt": in_hours(1)}
    assert remedy in refusal()
    cache[key] = {"accessToken": SSO_TOKEN, "expiresAt": in_hours(1)}
    assert signing_key(fake) == ROLE_KEY
    fake.fail("ForbiddenException", action="GetRoleCredentials")
    assert "sso_role_name" in refusal()


def test_the_remedy_names_the_profile_that_logs_in(profile):
    profile(f"{ROLE.replace('keys', 'portal')}[profile portal]\n{SSO}")

    assert "`aws sso login --profile portal`" in refusal()


def test_aws_login(fake, profile, tmp_path):
    profile(f"login_session = {LOGIN_SESSION}\n")
    assert "`aws login --profile work`" in refusal()

    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    proof_key = ec.generate_private_key(ec.SECP256R1()).private_bytes(*form).decode()

    def log_in(hours):
        keys = {"accessKeyId": "logged-in", "secretAccessKey": "dummy", "sessionToken": "dummy", "accountId": ACCOUNT}
        token = {"refreshToken": "dummy", "clientId": "dummy", "dpopKey": proof_key}
        cache = JSONFileCache(str(tmp_path / ".aws/login/cache"))
        name = hashlib.sha256(LOGIN_SESSION.encode()).hexdigest()
        cache[name] = token | {"accessToken": keys | {"expiresAt": in_hours(hours)}}

    log_in(hours=1)
    assert signing_key(fake) == "logged-in"
    log_in(hours=-1)
    assert signing_key(fake) == ROLE_KEY
    log_in(hours=-1)
    fake.fail("AccessDeniedException", action="CreateOAuth2Token")
    assert "`aws login --profile work`" in refusal()


@pytest.mark.slow
def test_a_credential_process_works_and_is_never_quoted(fake, profile):
    keys = json.dumps({"Version": 1, "AccessKeyId": "from-process", "SecretAccessKey": "dummy"})
    profile(f"credential_process = echo '{keys}'\n")
    assert signing_key(fake) == "from-process"

    for command in ("sh -c 'echo hunter2 >&2; exit 1'", "echo hunter2", "no-such-program"):
        profile(f"credential_process = {command}\n")
        message = refusal()
        assert "credential_process" in message
        assert "hunter2" not in message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (ROLE.replace("keys", "gone"), "gone"),
        ("[broken\n", "parse"),
        ("aws_access_key_id = a\n", "aws_secret_access_key"),
    ],
)
def test_wrong_aws_settings(settings, cause, profile):
    profile(settings)

    assert cause in refusal()
