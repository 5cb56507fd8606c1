"""/api/v1: the queries over HTTP, answered from the daemon's outlook."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qs

import polars as pl

from forecast.outlook.state import Outlook
from spotcast.commands import Command
from spotcast.config import kinds
from spotcast.config.settings import LIMIT_KEYS, Settings
from spotcast.config.toml_file import decode
from spotcast.render import formats
from spotcast.render.answer import Answer
from spotcast.render.hints import explain
from spotcast.render.printout import CONFIG_LIMIT_PREFIX, MEDIA_TYPE, Printout
from spotcast.request.options import FrontEnd
from spotcast.request.parsing import parse_request, settings_among
from spotcast.request.shared import Request
from spotcast.service.service import Service
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, SpotcastError, did_you_mean

MAX_QUERY_CHARACTERS = 4096
MAX_BODY_BYTES = 64 * 1024
# A longer reply is sent as it is made.
MAX_WHOLE_CHARACTERS = 32 * 2**20
MAX_AT_ONCE = 6
# By exit status.
HTTP_STATUSES = {
    0: HTTPStatus.OK,
    1: HTTPStatus.SERVICE_UNAVAILABLE,
    2: HTTPStatus.BAD_REQUEST,
    3: HTTPStatus.NOT_FOUND,
}
_BUSY = "The daemon is busy. Try again soon."
_JSON = "application/json"


class Reply(NamedTuple):
    """What to send back."""

    body: str
    status: HTTPStatus
    media_type: str
    rest: Iterator[str] | None = None  # of a long body, made as it is read


def _reply(pieces: Iterator[str], status: HTTPStatus, media_type: str) -> Reply:
    """Makes all of the usual reply now, so that its client holds no thread. Of a long one it makes the start."""
    made, size = [], 0
    for piece in pieces:
        made.append(piece)
        size += len(piece)
        if size > MAX_WHOLE_CHARACTERS:
            return Reply("".join(made), status, media_type, rest=pieces)
    return Reply("".join(made), status, media_type)


class Api:
    """Turns a URL's parameters into a command's request, and its answer into a reply."""

    def __init__(
        self,
        settings: Settings,
        service: Service,
        outlook: Callable[[], Outlook | None],
        failures: Callable[[], list[Notice]],
    ) -> None:
        self._outlook = outlook
        self.configure(settings, service)
        self._failures = failures
        # Fewer than the server's threads, so that a scrape always finds one free.
        self._slots = threading.Semaphore(MAX_AT_ONCE)

    def configure(self, settings: Settings, service: Service) -> None:
        """Sets the defaults, limits and rate card for the requests that follow."""
        self.settings = settings.as_daemons()
        self.service = service.answering_from(self._outlook)

    def respond(
        self,
        command: Command,
        query_string: str,
        body: bytes,
        as_printout: bool,
        width: int = 0,
    ) -> Reply:
        """The command's JSON, or for `--server`, what it would print, to a terminal of that width if there is one."""
        try:
            with self.admitting(query_string):
                parameters = parse_qs(query_string, keep_blank_values=True)
                limits = {
                    key: parameters.pop(CONFIG_LIMIT_PREFIX + key)
                    for key in LIMIT_KEYS
                    if CONFIG_LIMIT_PREFIX + key in parameters
                }
                format_name = parameters.pop("format", ["table"])[-1] if as_printout else "json"
                request = self.request_of(command, parameters, body, limits, format_name)
                answer = self.answer(command, request)
                status = HTTP_STATUSES[answer.exit_status]
                if not as_printout:
                    return _reply(formats.to_json(answer), status, _JSON)
                return _reply(formats.to_printout(answer, request.format, width).to_lines(), status, MEDIA_TYPE)
        except SpotcastError as error:
            return self._failure(error, as_printout)

    @contextmanager
    def admitting(self, query_string: str) -> Iterator[None]:
        """Holds one of the slots for a query. Raises if none is free, or the query is too long."""
        if len(query_string) > MAX_QUERY_CHARACTERS:
            raise BadInput(f"The query is longer than {MAX_QUERY_CHARACTERS} characters. Use globs for long lists.")
        if not self._slots.acquire(blocking=False):
            raise SpotcastError(_BUSY)
        try:
            yield
        finally:
            self._slots.release()

    def answer(self, command: Command, request: Request) -> Answer:
        """The command's answer, with a warning for each of the daemon's steps that is failing."""
        answer = command.run(request, self.service)
        return replace(answer, notices=[*self._failures(), *answer.notices])

    def busy(self, as_printout: bool) -> Reply:
        """The refusal of a request for which there is no room just now."""
        return self._failure(SpotcastError(_BUSY), as_printout)

    def _failure(self, error: SpotcastError, as_printout: bool) -> Reply:
        status = HTTP_STATUSES[error.exit_status]
        if as_printout:
            printout = Printout(complaints=[("Error", explain(error))], exit_status=error.exit_status)
            return Reply("".join(printout.to_lines()), status, MEDIA_TYPE)
        reason = Notice(Code.BAD_REQUEST if isinstance(error, BadInput) else Code.UNAVAILABLE, explain(error))
        answer = Answer(times.now(), self.settings.demo, pl.DataFrame(), error=reason)
        return Reply("".join(formats.to_json(answer)), status, _JSON)

    def request_of(
        self,
        command: Command,
        parameters: Mapping[str, Sequence[str]],
        body: bytes = b"",
        config_limits: Mapping[str, object] | None = None,
        format_name: str = "json",
    ) -> Request:
        """What the parameters ask, with the daemon's settings for the rest. `config_limits` are the caller's own."""
        if len(body) > MAX_BODY_BYTES:
            raise BadInput(f"The {command.name} is over {MAX_BODY_BYTES // 1024} KiB. Shorten it, or run it locally.")
        arguments = {"format": format_name, **_arguments(command, parameters, body)}
        settings = self.settings.overridden_by(config_limits or {}, "your config file")
        settings = settings.overridden_by(settings_among(arguments, command.options), "the options")
        return parse_request(command.request_type, arguments, settings)


def _arguments(command: Command, parameters: Mapping[str, Sequence[str]], body: bytes) -> dict[str, object]:
    offered = command.options_for(FrontEnd.HTTP)
    arguments: dict[str, object] = {option.name: decode(body, "The body") for option in offered if option.is_body}
    by_parameter = {option.parameter: option for option in offered if not option.is_body}
    for parameter, texts in parameters.items():
        if parameter not in by_parameter:
            hint = did_you_mean(parameter, by_parameter)
            raise BadInput(f"The daemon takes no parameter {parameter!r} for {command.name}.{hint}")
        option = by_parameter[parameter]
        if option.kind.is_list:
            arguments[option.name] = texts
        elif option.kind is kinds.SWITCH:
            arguments[option.name] = texts[-1] or "true"
        else:
            arguments[option.name] = texts[-1]
    return arguments
