"""Finds the user's credentials as the AWS CLI does, and says what to do where they can't be had."""

import getpass
import os
import re
import shlex
from collections import ChainMap
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from botocore import exceptions
from botocore.credentials import create_credential_resolver
from botocore.utils import JSONFileCache

from collector.aws.error_messages import code_and_message, explain
from collector.aws.failover import Failover
from collector.failures import SEE_DOCTOR, CallFailed
from collector.redaction import redact
from collector.report import BorrowTerminal
from collector.threads import with_deadline
from storage.domain.errors import NoCredentials

# The roles that this process has assumed with an MFA code, so that it asks only once. They are never written down.
_MFA_SESSIONS: dict[str, Any] = {}
_AWS_CLI_CACHE = "~/.aws/cli/cache"
# A credential_process may ask for a password, and a person needs longer than a server.
_SECONDS_TO_TYPE = 120
_STS_OPERATIONS = ("AssumeRole", "AssumeRoleWithWebIdentity")
_CONFIG_ERRORS = (
    exceptions.ProfileNotFound,
    exceptions.ConfigParseError,
    exceptions.InvalidConfigError,
    exceptions.PartialCredentialsError,
)


class _CodeNeeded(Exception):
    """botocore wants an MFA code that hasn't been typed yet. The argument tells one device from another."""


def unusable(cause: str) -> NoCredentials:
    """The error for credentials that can't be had. `cause` is whole sentences, with the way out."""
    return NoCredentials(f"{cause} {SEE_DOCTOR}.")


def explain_settings(error: Exception) -> NoCredentials:
    """The error for AWS settings that botocore can't use."""
    if isinstance(error, exceptions.ProfileNotFound):
        remedy = "Set AWS_PROFILE to one that `aws configure list-profiles` shows."
    else:
        remedy = "Correct the AWS config file, or the AWS_ variables."
    return unusable(f"The AWS credentials can't be used: {redact(str(error)).rstrip('. ')}. {remedy}")


class SignIn:
    """Gets the credentials of one botocore session."""

    def __init__(self, botocore_session: Any, timeout: float, terminal: BorrowTerminal | None) -> None:
        self.profile: str = botocore_session.get_config_variable("profile") or "default"
        self._botocore = botocore_session
        self._timeout = timeout
        self._terminal = terminal
        self._profiles = _with_sources(self.profile, botocore_session.full_config["profiles"])
        self._codes: dict[str, str] = {}

    @property
    def role_arn(self) -> str:
        """The role that the settings say to assume, if any."""
        return str(self._botocore.get_scoped_config().get("role_arn") or os.environ.get("AWS_ROLE_ARN", ""))

    def credentials(self, sts_regions: Sequence[str], failover: Failover) -> Any:
        """Credentials that are ready to sign with. A role is assumed in the first of `sts_regions` that will."""
        with ExitStack() as stack:
            if self._terminal and self._profile_with("credential_process"):
                stack.enter_context(self._terminal())
                self._timeout = max(self._timeout, _SECONDS_TO_TYPE)
            while True:
                try:
                    return failover.ask(sts_regions, self._load_in_time)
                except _CodeNeeded as needed:
                    # Asked here, because botocore's thread has a deadline, and would be left holding the terminal.
                    self._codes[needed.args[0]] = self._ask_for_code()
                except CallFailed as failure:
                    raise self._role_refused(failure) from failure

    def _load_in_time(self, sts_region: str) -> Any:
        try:
            credentials = with_deadline(lambda: self._load(sts_region), self._timeout)
        except _CodeNeeded:
            raise
        except Exception as error:
            raise self._explain(error) from error
        if credentials is None:
            raise unusable(
                "No AWS credentials were found. Add --public for real prices with no account, "
                "or set AWS_PROFILE, or run `aws login` or `aws configure`."
            )
        return credentials

    def _load(self, sts_region: str) -> Any:
        self._botocore.set_config_variable("region", sts_region)  # renewing an `aws login` needs one too
        cache = None
        if self._profile_with("mfa_serial"):
            # A session that the AWS CLI has opened serves too. A ChainMap writes only to its first mapping.
            cache = ChainMap(_MFA_SESSIONS, JSONFileCache(str(Path(_AWS_CLI_CACHE).expanduser())))
        resolver = create_credential_resolver(self._botocore, cache, sts_region)
        resolver.get_provider("assume-role")._prompter = self._typed_code  # botocore has no public way to set it
        credentials = resolver.load_credentials()
        if credentials is not None:
            credentials.get_frozen_credentials()
            # Where renewing a login fails, botocore may go on with the expired keys.
            if credentials.method == "login" and credentials.refresh_needed(0):
                raise exceptions.LoginRefreshRequired
        return credentials

    def _typed_code(self, prompt: str) -> str:
        if prompt not in self._codes:
            raise _CodeNeeded(prompt)
        return self._codes[prompt]

    def _ask_for_code(self) -> str:
        profile = self._profile_with("mfa_serial")
        if self._terminal is None:
            raise unusable(
                f"The AWS profile {profile} needs an MFA code, and only a command at a terminal can ask for one. "
                f"Run `{_aws_command('sts get-caller-identity', profile)}` at one, and its session is used until it "
                "expires. For a daemon, use credentials that need no code, such as an instance's role."
            )
        with self._terminal():
            try:
                code = getpass.getpass(f"Enter MFA code for the AWS profile {redact(profile)}: ").replace(" ", "")
            except EOFError:
                code = ""
        if not re.fullmatch(r"[0-9]{6}", code):
            raise unusable("An MFA code has six digits. Run the command again.")
        return code

    def _explain(self, error: Exception) -> Exception:
        """CallFailed where another region's STS may do better, and otherwise NoCredentials."""
        code, message = code_and_message(error)
        operation = getattr(error, "operation_name", "")
        if isinstance(error, _CONFIG_ERRORS):
            return explain_settings(error)
        if "MultiFactorAuthentication" in message:
            return unusable("AWS refused the MFA code. Each works once, so wait for the next, and check `mfa_serial`.")
        if cause := self._explain_login(error, operation) or self._explain_process(error):
            return unusable(cause)

        failure = explain(error, f"sts:{operation}", self._timeout)
        if operation in _STS_OPERATIONS and failure.denied and not failure.regional:
            return unusable(
                f"AWS won't let these credentials assume the role ({code}). Allow sts:{operation} in their IAM policy "
                "and in the role's trust policy, which may also want `mfa_serial` or `external_id` in the profile."
            )
        if operation in _STS_OPERATIONS or (failure.unreachable and self.role_arn):
            return failure
        cause = "fetching them timed out" if isinstance(error, TimeoutError) else redact(str(error)).rstrip(". \n")
        return unusable(f"The AWS credentials can't be used: {cause}. Check the network and AWS_PROFILE, or log in.")

    def _explain_login(self, error: Exception, operation: str) -> str | None:
        """For SSO and `aws login`. The command names the profile that logs in, which may be a role's source."""
        sso_profile = self._profile_with("sso_session") or self._profile_with("sso_start_url")
        sso_login = _aws_command("sso login", sso_profile)
        if operation == "GetRoleCredentials" and code_and_message(error)[0] == "ForbiddenException":
            return f"AWS SSO gives you no such role. Check `sso_account_id` and `sso_role_name`, or run `{sso_login}`."
        if isinstance(error, exceptions.SSOError | exceptions.TokenRetrievalError) or operation == "CreateToken":
            return f"The AWS SSO session has expired, or you have not logged in. Run `{sso_login}`."
        if isinstance(error, exceptions.LoginInsufficientPermissions):
            return "The session of `aws login` can't be renewed. Allow signin:CreateOAuth2Token in the IAM policy."
        if isinstance(error, exceptions.LoginError) or operation == "CreateOAuth2Token":
            login = _aws_command("login", self._profile_with("login_session"))
            return f"The AWS session has expired, or you have not logged in. Run `{login}`."
        return None

    def _explain_process(self, error: Exception) -> str | None:
        """What a credential_process printed is never quoted, since it may be the secret."""
        profile = self._profile_with("credential_process")
        if profile and isinstance(error, exceptions.CredentialRetrievalError | OSError | ValueError):
            outcome = "timed out" if isinstance(error, TimeoutError) else "failed"
            return f"The `credential_process` of the AWS profile {profile} {outcome}. Run it yourself to see why."
        return None

    def _role_refused(self, failure: CallFailed) -> NoCredentials:
        cause = str(failure).replace(f". {SEE_DOCTOR}", "")
        if failure.unreachable:
            cause = "STS gave no answer in any region tried. Check the network, and any proxy"
        return unusable(f"The AWS role can't be assumed: {cause}.")

    def _profile_with(self, key: str) -> str:
        """The name of the profile that has a setting: the one in use, or one of its sources. Empty if none has."""
        return next((name for name, settings in self._profiles.items() if key in settings), "")


def _with_sources(name: str, profiles: dict[str, Any]) -> dict[str, Any]:
    """A profile, its source_profile, that one's, and so on."""
    chain: dict[str, Any] = {}
    while name in profiles and name not in chain:
        chain[name] = profiles[name]
        name = profiles[name].get("source_profile", "")
    return chain


def _aws_command(words: str, profile: str) -> str:
    return f"aws {words} --profile {shlex.quote(profile or 'default')}"
