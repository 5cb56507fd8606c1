"""The requests for the catalogue: its newest file, the list of its versions, and each of those."""

import json
import re
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from urllib3 import HTTPResponse

from collector import http
from collector.failures import CallFailed
from collector.public.layout import Refused

# About ten times the real file.
MAX_FILE_BYTES = 32 * 2**20
# One page of GitHub's list, which at four a day is 25 days.
MAX_VERSIONS = 100
_ON_BRANCH = re.compile(r"(?P<repository>.+?)/(?:refs/heads/)?(?:master|main)/(?P<path>[^?]+)")
# Where SkyPilot's own client turns when GitHub limits it. A user's own address has no mirror.
MIRRORS = {
    "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs/v8/aws/vms.csv": (
        "https://skypilot-catalog.s3.us-east-1.amazonaws.com/catalogs/v8/aws/vms.csv"
    )
}
# GitHub's API says 403 for its hourly limit.
_LIMITED = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.FORBIDDEN)
_GZIP = b"\x1f\x8b"


class Commit(NamedTuple):
    """One version of the file."""

    time: int
    sha: str


class Download(NamedTuple):
    """The newest file. It has no `content` if it has not changed."""

    content: bytes | None
    modified_at: int | None
    conditions: dict[str, str]  # the headers that ask for it only if it changes again
    is_mirrored: bool = False


def fetch_newest(url: str, timeout: float, conditions: Mapping[str, str]) -> Download:
    """The file at its standing address, unless `conditions` show that we have it. Past a rate limit, its mirror's."""
    mirror = MIRRORS.get(url)
    # The limit lasts up to an hour, so where there is a mirror it is not waited for.
    reply = http.with_retries(lambda: _get(url, timeout, conditions), waits_if_throttled=not mirror)
    if mirror and reply.status in _LIMITED:
        try:
            # One server's conditions mean nothing to another.
            return fetch_newest(mirror, timeout, {})._replace(conditions={}, is_mirrored=True)
        except CallFailed as failure:
            raise CallFailed(f"is rate limited (HTTP {reply.status}), and its mirror {failure}") from failure
    if reply.status == HTTPStatus.NOT_MODIFIED and conditions:
        return Download(None, None, dict(conditions))
    content = _content(reply)
    validators = {"If-None-Match": reply.headers.get("ETag"), "If-Modified-Since": reply.headers.get("Last-Modified")}
    try:
        modified_at = _seconds(parsedate_to_datetime(reply.headers.get("Last-Modified", "")))
    except ValueError:
        modified_at = None
    return Download(content, modified_at, {name: value for name, value in validators.items() if value})


def list_commits(url: str, history_url: str, timeout: float) -> list[Commit]:
    """The latest versions of the file at `url`, oldest first."""
    address = urlsplit(history_url)
    # The path is always that of `url`, or another file's commits could make a frozen one look new.
    query = dict(parse_qsl(address.query)) | {"path": _on_branch(url)["path"], "per_page": str(MAX_VERSIONS)}
    content = _content(_get(address._replace(query=urlencode(query)).geturl(), timeout))
    try:
        commits = [
            Commit(_seconds(datetime.fromisoformat(item["commit"]["committer"]["date"])), item["sha"])
            for item in json.loads(content)
        ]
        # A commit's name goes into an address and a file's name.
        is_sound = all(re.fullmatch(r"[0-9A-Za-z]{1,64}", commit.sha) for commit in commits)
    except (ValueError, LookupError, TypeError, RecursionError):
        commits, is_sound = [], False
    if not (commits and is_sound):
        raise CallFailed("is not a list of that file's commits. Check `public_history_url`, or set it to off")
    return sorted(commits)[-MAX_VERSIONS:]


def fetch_version(url: str, commit: Commit, timeout: float) -> bytes:
    """The file at `url` as it was at a commit."""
    parts = _on_branch(url)
    return _content(_get(f"{parts['repository']}/{commit.sha}/{parts['path']}", timeout))


def _on_branch(url: str) -> re.Match[str]:
    parts = _ON_BRANCH.fullmatch(url)
    if parts is None:
        raise CallFailed("needs a `public_url` with /master/ or /main/ in it. Set `public_history_url` to off")
    return parts


def _seconds(time: datetime) -> int:
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _get(url: str, timeout: float, headers: Mapping[str, str] = {}) -> HTTPResponse:
    return http.send(url, timeout, headers={"Accept-Encoding": "gzip", **headers})


def _content(reply: HTTPResponse) -> bytes:
    if reply.status in _LIMITED:
        raise CallFailed(f"is rate limited or refused. Try again in an hour (HTTP {reply.status})", denied=True)
    if reply.status != HTTPStatus.OK:
        raise CallFailed(f"answered HTTP {reply.status}. Check the address in the settings, or try again later")
    content = reply.data
    length = reply.headers.get("Content-Length", "")
    if length.isdecimal() and len(content) < int(length):
        raise Refused(f"is cut short: {len(content):,} of {int(length):,} bytes arrived")
    if content.startswith(_GZIP):
        content = _unpacked(content)
    if len(content) > MAX_FILE_BYTES:
        raise Refused(f"is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return content


def _unpacked(packed: bytes) -> bytes:
    """Stops just past the size limit."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        content = unpacker.decompress(packed, MAX_FILE_BYTES + 1)
    except zlib.error as error:
        raise Refused("is damaged, and can't be unpacked") from error
    if not unpacker.eof and len(content) <= MAX_FILE_BYTES:
        raise Refused("is cut short, and can't be unpacked")
    return content
