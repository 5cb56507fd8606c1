"""Says whose credentials are in use, in words that are safe to show to others."""

from dataclasses import dataclass
from functools import partial

from collector.aws.auth.client import Session
from collector.aws.auth.partitions import title_of
from collector.failures import CallFailed
from collector.redaction import login_names, redact, without_names
from storage.domain.usage import digest

# A network may let EC2 through and not STS, and prices must not wait long for it.
_STS_SECONDS = 3
# By botocore's names.
_SOURCES = {
    "env": "keys in environment variables",
    "container-role": "the container's role",
    "iam-role": "the instance's role",
    "assume-role-with-web-identity": "a web identity token",
    "assume-role": "an assumed role",
    "sso": "SSO",
    "login": "`aws login`",
    "custom-process": "a credential_process",
    "shared-credentials-file": "keys in the credentials file",
    "config-file": "keys in the config file",
}


@dataclass(frozen=True)
class Identity:
    """The parts of the caller's ARN. All are empty if STS didn't say."""

    account: str = ""
    kind: str = ""  # such as assumed-role or user
    role: str = ""
    person: str = ""  # a user's name, or a role's session name, which is often an e-mail address
    failure: CallFailed | None = None  # why it didn't

    def hide_person(self, text: str) -> str:
        """Text from AWS or its settings, without the names that the user goes by."""
        return without_names(redact(text), {self.person, self.person.partition("@")[0], *login_names()})


def identify(session: Session) -> Identity:
    """Asks STS, which takes no permission."""
    try:
        arn = session.failover().ask(session.regions_to_ask(), partial(_caller_arn, session))
    except CallFailed as failure:
        return Identity(failure=failure)
    *_, account, resource = arn.split(":", 5)
    kind, *path = resource.split("/")
    role = path[0] if kind == "assumed-role" else ""
    return Identity(account, kind, role, path[-1] if path else "")


def account_digest(session: Session) -> str | None:
    """What stands for the account's id in the store. None if STS didn't say."""
    account = identify(session).account
    return digest(account) if account else None


def describe(session: Session, identity: Identity) -> str:
    """The source, the profile, the role, the account's last digits and the region."""
    parts = [_SOURCES.get(session.credential_source, session.credential_source)]
    if session.credential_source not in ("env", "container-role", "iam-role"):
        parts.append(f"profile {identity.hide_person(session.profile)}")
    if identity.role:
        role = redact(identity.role)
        if identity.role != identity.person:  # a session that is named after its role names no person
            role = identity.hide_person(role)
        parts.append(f"role {role}")
    elif identity.kind:
        parts.append("the root user" if identity.kind == "root" else "an IAM user")
    if identity.account:
        parts.append(f"account ending in {identity.account[-4:]}")
    else:
        parts.append("not confirmed by STS")
    parts.append(title_of(session.partition))
    parts.append(f"default region {session.home_region}" if session.home_region else "no default region")
    return ", ".join(parts)


def _caller_arn(session: Session, region: str) -> str:
    sts = session.sts(region).with_timeout(min(session.timeout / 2, _STS_SECONDS))
    arn = str(sts.call("GetCallerIdentity").get("Arn"))
    if not arn.startswith("arn:") or arn.count(":") < 5:
        raise CallFailed("unexpected reply to GetCallerIdentity")
    return arn
