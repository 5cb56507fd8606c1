"""boto3 clients whose every call ends in time, and fails with an explanation."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import botocore.session
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from botocore.loaders import create_loader
from botocore.utils import parse_timestamp

from collector.aws import price_pages
from collector.aws.auth.credentials import SignIn, explain_settings
from collector.aws.auth.partitions import Partitions
from collector.aws.auth.region import own_region
from collector.aws.error_messages import explain
from collector.aws.failover import Failover
from collector.failures import CallFailed
from collector.redaction import redact
from collector.report import BorrowTerminal
from collector.threads import with_deadline
from storage.domain.errors import BadInput
from storage.domain.limits import Limits

Reply = dict[str, Any]

_MAX_TRIES = 5
_CONNECT_SECONDS = 5
_TRIES_IN_A_HURRY = 2
_REGIONS_TO_TRY = 3
# Each collection has a new session, to pick up new credentials. They share one loader, which caches the API models:
# reading EC2's takes half a second.
_MODEL_LOADER = create_loader(os.environ.get("AWS_DATA_PATH"))


@dataclass(frozen=True)
class Client:
    """One service in one region. Threads can share it."""

    boto: Any
    service: str  # as IAM names it
    timeout: float  # for one call, with botocore's retries

    def with_timeout(self, timeout: float) -> "Client":
        """The same client, with another deadline for its calls."""
        return replace(self, timeout=timeout)

    def before_each_try(self, hook: Callable[..., None]) -> None:
        """Has `hook` called before every request is sent, including botocore's retries."""
        self.boto.meta.events.register("before-send", hook)

    def call(self, action: str, **parameters: object) -> Reply:
        """Makes one call. Any error becomes CallFailed."""
        method = getattr(self.boto, xform_name(action))
        try:
            return with_deadline(lambda: dict(method(**parameters)), self.timeout)
        except Exception as error:
            raise explain(error, f"{self.service}:{action}", self.timeout) from error

    def items(self, action: str, key: str, **parameters: object) -> Iterator[Any]:
        """The items under `key`, from every page."""
        for page in self.pages(action, key, **parameters):
            yield from page[key]

    def pages(self, action: str, key: str, **parameters: object) -> Iterator[Reply]:
        """Every page of a listing. An empty page does not end it; only an empty or missing token does."""
        seen_tokens: set[str] = set()
        while True:
            page = self.call(action, **parameters)
            if key not in page:
                raise CallFailed(f"unexpected reply to {action}, with no {key}. Check AWS_ENDPOINT_URL and any proxy")
            yield page
            token = page.get("NextToken")
            if not token:
                return
            if token in seen_tokens:
                raise CallFailed("AWS repeated a page token. `forecast collect` fetches what is missing")
            seen_tokens.add(token)
            parameters["NextToken"] = token


class Session:
    """One collection's credentials, and the clients that use them. Threads can share it."""

    def __init__(self, timeout: float, limits: Limits, terminal: BorrowTerminal | None, hurry: bool = False) -> None:
        """Signs in, or raises NoCredentials. With `hurry`, a call that fails is given up sooner."""
        self.timeout = timeout
        self._limits = limits
        self._hurry = hurry
        self._clients: dict[tuple[str, str], Client] = {}
        self._building = threading.Lock()
        try:
            self._botocore = self._new_botocore_session()
            sign_in = SignIn(self._botocore, timeout, terminal)
            role_arn = sign_in.role_arn
        except BotoCoreError as error:
            raise explain_settings(error) from error
        self.profile = sign_in.profile
        self.home_region = own_region(self._botocore)
        self.partitions = Partitions(self._botocore)
        # A guess, until a region has taken the credentials.
        self.partition = self.partitions.guess(self.home_region, role_arn, limits)

        credentials = sign_in.credentials(self.regions_to_ask(), self.failover())
        self.credential_source: str = credentials.method  # botocore's name for it
        self._botocore.register_component("credential_provider", _Loaded(credentials))
        self._botocore.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
        self._botocore.register(price_pages.EVENT, price_pages.read_quickly)

    def regions_to_ask(self) -> list[str]:
        """For a call that any region can answer: the user's own regions, and then the partition's usual ones."""
        usual = self.partitions.usual_regions(self.partition)
        named = sorted(self._limits.named_regions.intersection(self.partitions.endpoints("ec2", self.partition)))
        in_order = [self.home_region, *named[:2], *filter(self._limits.allows_region, usual), *usual]
        return list(dict.fromkeys(filter(None, in_order)))

    def pricing_regions(self) -> list[str]:
        """The partition's endpoints of the Pricing API, the user's own first. Each has every region's prices."""
        endpoints = self.partitions.endpoints("pricing", self.partition)
        return sorted(endpoints, key=lambda name: (name != self.home_region, not self._limits.allows_region(name)))

    def failover(self, final_codes: tuple[str, ...] = ()) -> Failover:
        """For one kind of call that any region can answer."""
        return Failover(_TRIES_IN_A_HURRY if self._hurry else _REGIONS_TO_TRY, final_codes)

    def type_names(self) -> list[str]:
        """The instance types that this botocore has heard of, for accounts that may not describe them."""
        return list(self._botocore.get_service_model("ec2").shape_for("InstanceType").enum)

    def ec2(self, region: str) -> Client:
        """A client for spot prices, zones, specs and placement scores."""
        return self._client("ec2", region)

    def pricing(self, region: str) -> Client:
        """A client for on-demand and Reserved prices."""
        return self._client("pricing", region)

    def quotas(self, region: str) -> Client:
        """A client for the account's quotas."""
        return self._client("service-quotas", region)

    def sagemaker(self, region: str) -> Client:
        """A client for training plans."""
        return self._client("sagemaker", region)

    def trail(self, region: str) -> Client:
        """A client for the account's past calls."""
        return self._client("cloudtrail", region)

    def sts(self, region: str) -> Client:
        """A client that tells whose the credentials are."""
        return self._client("sts", region)

    def _new_botocore_session(self) -> Any:
        session = botocore.session.get_session()
        session.register_component("data_loader", _MODEL_LOADER)
        # The tokens of the global endpoint fail in opt-in regions.
        session.set_config_variable("sts_regional_endpoints", "regional")
        config = Config(
            retries={"mode": "standard", "total_max_attempts": _TRIES_IN_A_HURRY if self._hurry else _MAX_TRIES},
            connect_timeout=min(_CONNECT_SECONDS, self.timeout),
            read_timeout=self.timeout if self._hurry else self.timeout / 2,
        )
        session.set_default_client_config(config)
        return session

    def _client(self, service: str, region: str) -> Client:
        # Building a client is slow, so each is built once, when it is first needed.
        with self._building:
            if (service, region) not in self._clients:
                try:
                    boto = self._botocore.create_client(service, region_name=region)
                except (BotoCoreError, ValueError) as error:
                    cause = redact(str(error))
                    raise BadInput(f"Can't address {service} in {region}: {cause}. Check the AWS settings.") from error
                self._clients[service, region] = Client(boto, boto.meta.service_model.signing_name, self.timeout)
            return self._clients[service, region]


@dataclass(frozen=True)
class _Loaded:
    """Hands botocore the credentials that were found, which go on refreshing themselves."""

    credentials: Any

    def load_credentials(self) -> Any:
        return self.credentials


def _parse_time(value: Any) -> datetime:
    """A quicker parser of times than botocore's own, for the pages that `price_pages` leaves to botocore."""
    try:
        parsed = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        parsed = parse_timestamp(value)
    if parsed.tzinfo is None:
        return parsed.replace(tzinfo=UTC)
    return parsed
