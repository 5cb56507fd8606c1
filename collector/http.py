"""HTTP for every source that boto3 doesn't reach.

urllib sends the requests, because it follows the environment's proxy and CA settings. urllib3's Retry decides what
is tried again, and how long to wait.
"""

import io
import json
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from urllib3 import BaseHTTPResponse, HTTPResponse, Retry
from urllib3.exceptions import InvalidHeader, MaxRetryError

from collector.failures import CallFailed
from collector.redaction import redact
from collector.threads import with_deadline
from storage.domain.times import spell_duration

# Far above any real reply: the largest, the Spot Advisor's, has 1 MB.
MAX_REPLY_BYTES = 64 * 2**20
_SERVER_ERRORS = (500, 502, 503, 504)


class _Retry(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        # Azure prefixes the header's name, as in x-ms-ratelimit-retailprices-retry-after.
        for name, value in response.headers.items():
            if name.lower().endswith("retry-after"):
                try:
                    return self.parse_retry_after(value)
                except InvalidHeader:
                    return None
        return None


_RETRY = _Retry(total=3, backoff_factor=1, retry_after_max=90)


def send(url: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] = {}) -> HTTPResponse:
    """Makes one request, and returns the whole reply within `timeout` seconds, whatever its status."""

    def exchange() -> HTTPResponse:
        request = urllib.request.Request(url, body)
        for name, value in headers.items():
            request.add_unredirected_header(name, value)  # it may hold a token
        try:
            reply = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as error_reply:
            reply = error_reply
        with reply:
            content = reply.read(MAX_REPLY_BYTES + 1)
        if len(content) > MAX_REPLY_BYTES:
            raise CallFailed(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
        return HTTPResponse(
            io.BytesIO(content), dict(reply.headers), reply.status, decode_content=False, enforce_content_length=False
        )

    try:
        return with_deadline(exchange, timeout)
    except TimeoutError as error:
        raise CallFailed(f"timed out with no answer in {spell_duration(timeout)}", unreachable=True) from error
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise CallFailed(f"can't be reached. Check the network ({redact(str(cause))})", unreachable=True) from error


def fetch_json(request: Callable[[], HTTPResponse], explain: Callable[[HTTPResponse], str]) -> dict[str, Any]:
    """The JSON object that `request` gets, repeated through throttling and server errors. `explain` words a refusal."""
    reply = with_retries(request)
    if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
        raise CallFailed("it is throttling this client. Collect again later (HTTP 429)", str(reply.status))
    if reply.status != HTTPStatus.OK:
        is_denied = reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        raise CallFailed(f"{explain(reply)} (HTTP {reply.status})", str(reply.status), denied=is_denied)
    try:
        parsed = json.loads(reply.data)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise CallFailed("unexpected reply, which is not JSON. Check the address in the settings, and any proxy")
    return parsed


def with_retries(request: Callable[[], HTTPResponse], waits_if_throttled: bool = True) -> HTTPResponse:
    """The reply to `request`, which is repeated through throttling and server errors."""
    statuses = (*_SERVER_ERRORS, HTTPStatus.TOO_MANY_REQUESTS) if waits_if_throttled else _SERVER_ERRORS
    # Each try has a deadline of its own, which the waits between tries must not use up.
    retry = _RETRY
    while (reply := request()).status in statuses:
        try:
            retry = retry.increment(response=reply)
        except MaxRetryError:
            break
        retry.sleep(reply)
    return reply
