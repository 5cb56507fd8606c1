"""`--server`: asks a daemon, which replies with what the command would have printed here."""

import json
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.parse import urlencode

from spotcast.commands import Command
from spotcast.config.settings import LIMIT_KEYS, Settings
from spotcast.config.toml_file import read_bytes
from spotcast.render.printout import CONFIG_LIMIT_PREFIX, MEDIA_TYPE, WIDTH_HEADER, Printout
from spotcast.request.options import FrontEnd
from spotcast.request.parsing import Arguments, conflict, read_values
from spotcast.request.shared import Served
from storage.domain.errors import BadInput, SpotcastError

_TIMEOUT_SECONDS = 60


def ask_daemon(command: Command, arguments: Arguments, settings: Settings, terminal_width: int | None) -> Printout:
    """The daemon's answer, in the format and time zone of `settings`. It is read as it is printed."""
    for option in command.options:
        if option.local_only and option.name in arguments:
            raise BadInput(f"{option.flag} works on a local database, and not with --server.")
    read_values(command.options, arguments, settings)  # a wrong value needs no daemon to be refused
    url = f"{settings.server}/api/v1/{command.name}?{urlencode(list(_parameters(command, arguments, settings)))}"
    printout = _fetch(url, _body(command, arguments), settings, terminal_width)

    assert issubclass(command.request_type, Served)
    ignored = [key for key in command.request_type.daemons_own if getattr(settings, key)]
    warnings = [("Warning", f"The daemon answers with its own `{key}`, and not with yours.") for key in ignored]
    return replace(printout, complaints=[*warnings, *printout.complaints])


def _parameters(command: Command, arguments: Arguments, settings: Settings) -> Iterator[tuple[str, object]]:
    """The options that were given, and the settings that bear on them."""
    yield "format", settings.format
    yield "tz", getattr(settings.tz, "key", None) or "UTC"
    for option in command.options_for(FrontEnd.HTTP):
        if option.name == "tz" or option.is_body:
            continue
        if option.name in LIMIT_KEYS:
            options, config = settings.sources
            yield from _repeated(option.parameter, options.values.get(option.name))
            yield from _repeated(CONFIG_LIMIT_PREFIX + option.name, config.values.get(option.name))
        elif option.name in arguments:
            yield from _repeated(option.parameter, arguments[option.name])
        # The daemon takes a setting for an option, so one that this question has no use for would be refused.
        elif option.is_setting and not (option.has_yielded(arguments) or conflict(option, arguments, command.options)):
            yield from _repeated(option.parameter, settings.as_written(option.name))


def _repeated(parameter: str, written: object) -> list[tuple[str, object]]:
    if written is None:
        return []
    items = written if isinstance(written, list | tuple) else [written]
    return [(parameter, item) for item in items]


def _body(command: Command, arguments: Arguments) -> bytes | None:
    """The document of a command that takes one, such as a plan."""
    if not command.has_body:
        return None
    for option in command.options:
        if option.is_body and option.name in arguments:
            value = option.kind.read(arguments[option.name], option.flag)
            return read_bytes(value, command.name) if isinstance(value, Path) else str(value).encode()
    return b""


def _fetch(url: str, body: bytes | None, settings: Settings, terminal_width: int | None) -> Printout:
    server = settings.server
    request = urllib.request.Request(url, body, {"Accept": MEDIA_TYPE})
    if body is not None:
        request.add_header("Content-Type", "application/toml")
    if terminal_width:
        request.add_header(WIDTH_HEADER, str(terminal_width))
    if settings.token:
        # A redirect must not carry the token to another host.
        request.add_unredirected_header("Authorization", f"Bearer {settings.token}")
    try:
        try:
            reply = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with ExitStack() as held:
            held.enter_context(reply)
            if reply.status == HTTPStatus.UNAUTHORIZED:
                raise SpotcastError(f"{server} wants a token, or refused this one. Set SPOTCAST_TOKEN to the daemon's.")
            if reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise BadInput(f"The file is too large for {server}. Shorten it, or run it locally.")
            if reply.headers.get_content_type() != MEDIA_TYPE:
                raise SpotcastError(
                    f"{server} answered HTTP {reply.status}, and not as a daemon does. Check --server, and that the "
                    "daemon is new enough to answer this command."
                )
            head = json.loads(reply.readline())
            held.pop_all()  # the rest is read as it is printed
            return Printout(
                _data(reply, str(server)), head["blocks"], head["complaints"], head["exit_status"], head["lead"]
            )
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise SpotcastError(f"Can't ask {server}: {cause}. Check --server, and that the daemon is running.") from error


def _data(reply: IO[bytes], server: str) -> Iterator[str]:
    """The pieces that follow a reply's first line."""
    continues = True
    with reply:
        while continues:
            try:
                fields = json.loads(reply.readline())
            except (OSError, HTTPException, ValueError) as error:
                raise SpotcastError(
                    f"The reply from {server} broke off, so the output is incomplete. See the daemon's log. "
                    "It also hangs up when the output goes unread for long, so write that to a file."
                ) from error
            continues = fields.get("continues", False)
            yield fields["data"]
