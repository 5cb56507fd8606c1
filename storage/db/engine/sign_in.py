"""Tells one set of AWS credentials from another, without loading boto3 or asking AWS.

A collection learns which account a sign-in leads to, and the store remembers that. Queries then only look it up.

A sign-in that has not collected yet, such as renewed keys, uses no account's data until it has. If STS doesn't answer,
a known sign-in keeps its account, and a new one counts as an account of its own.
"""

import configparser
import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path

# The settings that always lead to the same account. A key's id is no secret.
_DECISIVE_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN")
_DECISIVE_KEYS = ("aws_access_key_id", "role_arn", "sso_account_id", "login_session")
# Those that lead wherever this machine takes them.
_OTHER_VARIABLES = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
_OTHER_KEYS = ("credential_process",)
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}


def current_sign_in() -> str:
    """A digest of the settings that choose the credentials. It changes whenever the account may have."""
    profile = os.environ.get("AWS_DEFAULT_PROFILE") or os.environ.get("AWS_PROFILE") or "default"
    settings = _settings_of(profile)
    decisive = [*map(os.environ.get, _DECISIVE_VARIABLES), *map(settings.get, _DECISIVE_KEYS)]
    others = [profile, *map(os.environ.get, _OTHER_VARIABLES), *map(settings.get, _OTHER_KEYS)]
    if not any(decisive):  # such as an instance's role, which a copy of the store must not take to another machine
        others.append(socket.gethostname())
    return hashlib.blake2b(repr([decisive, others]).encode(), digest_size=12).hexdigest()


def _settings_of(profile: str) -> dict[str, str]:
    """A profile's settings, from both of AWS's files."""
    settings: dict[str, str] = {}
    for variable, default in _FILES.items():
        file = configparser.RawConfigParser()
        with suppress(configparser.Error, ValueError, RuntimeError):  # a collection explains a broken file
            file.read(Path(os.path.expandvars(os.environ.get(variable, default))).expanduser())
        for section in file.sections():
            if section.removeprefix("profile ").strip(" \"'") == profile:
                settings |= file[section]
    return settings
