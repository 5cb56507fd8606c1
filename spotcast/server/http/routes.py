"""The daemon's HTTP routes. A scrape reads what was last rendered, and touches neither a cloud nor DuckDB."""

import gzip
import hmac
import io
import json
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from itertools import chain
from urllib.parse import parse_qs

from flask import Flask, Response, request
from werkzeug.exceptions import MethodNotAllowed
from werkzeug.wsgi import wrap_file

from exporter.metrics import CONTENT_TYPE
from exporter.remote_protocol import MAX_REQUEST_BYTES
from spotcast.commands import Command, all_commands
from spotcast.pages.page import Waiting
from spotcast.pages.writer import to_html
from spotcast.render.hints import explain
from spotcast.render.printout import MEDIA_TYPE, WIDTH_HEADER
from spotcast.server.http import hosts, openapi
from spotcast.server.http.api import HTTP_STATUSES, MAX_BODY_BYTES, Api
from spotcast.server.http.ask_page import ask, query_of
from spotcast.server.http.connections import MAX_STREAMS, Outbox
from spotcast.server.http.remote_read import BUSY, RemoteRead
from spotcast.server.http.report_page import ReportPage
from storage.domain.errors import SpotcastError

# Probes carry no token.
_OPEN_PATHS = ("/healthz", "/readyz")


@dataclass
class Published:
    """The page of metrics as last rendered, and whether the daemon has anything to answer from."""

    metrics: bytes
    ready: bool
    gzipped: bytes = field(init=False)

    def __post_init__(self) -> None:
        self.gzipped = gzip.compress(self.metrics, compresslevel=3)


def _text(words: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(f"{words}\n", status, mimetype="text/plain")


def _download(file: io.BytesIO, media_type: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    """The server sends a file as the client reads it, with no copy for each client and no thread that waits."""
    headers = {"Content-Type": media_type, "Content-Length": str(file.seek(0, io.SEEK_END))}
    file.seek(0)
    return Response(wrap_file(request.environ, file), status, headers, direct_passthrough=True)


def _read_remotely(reads: RemoteRead, outbox: Outbox) -> Response:
    """Prometheus passes a refusal's first line on to whoever asked, so that is plain text."""
    try:
        file = outbox.admit(reads.respond(request.stream.read(MAX_REQUEST_BYTES + 1)))
    except SpotcastError as error:
        return _text(str(error), HTTP_STATUSES[error.exit_status])
    if file is None:
        return _text(BUSY, HTTPStatus.SERVICE_UNAVAILABLE)
    response = _download(file, "application/x-protobuf")
    response.headers["Content-Encoding"] = "snappy"
    return response


def _check_token(token: str) -> Response | None:
    """A browser can't send a bearer token, so it may give the token as a password."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        given = (request.authorization and request.authorization.password) or ""
    if hmac.compare_digest(given.encode(), token.encode()):
        return None
    refusal = _text(
        "Send the header `Authorization: Bearer TOKEN`, or give the token as the password, with any name.",
        HTTPStatus.UNAUTHORIZED,
    )
    refusal.headers.setlist("WWW-Authenticate", ["Bearer", 'Basic realm="spotcast", charset="UTF-8"'])
    return refusal


def _check_host(own_names: Collection[str] | None) -> Response | None:
    if own_names is None or hosts.is_own(request.headers.get("Host", ""), own_names):
        return None
    return _text(
        "The Host header is not a name of this daemon's, so a web page may be calling. "
        "Call it as localhost or by its IP address, add the name to `allowed_hosts`, or set SPOTCAST_TOKEN.",
        HTTPStatus.FORBIDDEN,
    )


def _page(file: io.BytesIO, status: HTTPStatus = HTTPStatus.OK) -> Response:
    response = _download(file, "text/html; charset=utf-8", status)
    response.headers["Cache-Control"] = "no-store"  # it tells what the jobs cost
    return response


def _waiting(words: str) -> Response:
    """A page that asks again by itself."""
    return _page(io.BytesIO(to_html(Waiting(words)).encode(errors="replace")), HTTPStatus.SERVICE_UNAVAILABLE)


def _report(report: ReportPage) -> Response:
    try:
        return _page(io.BytesIO(report.html()))
    except SpotcastError as error:
        return _waiting(explain(error))


def _ask(api: Api, outbox: Outbox) -> Response:
    query_string = request.query_string.decode(errors="replace")
    sent = parse_qs(query_string, keep_blank_values=True)
    typed = {name: texts for name in sent if (texts := [text for text in sent[name] if text.strip(", ")])}
    if typed != sent:  # a form sends its empty fields too, which would clutter the address
        return Response(status=HTTPStatus.SEE_OTHER, headers={"Location": f"ask?{query_of(typed)}"})
    try:
        html, status = ask(api, query_string, typed)
    except SpotcastError as error:
        return _waiting(explain(error))
    file = outbox.admit(html.encode(errors="replace"))
    return _page(file, status) if file else _waiting(BUSY)


def application(
    latest: Callable[[], Published],
    api: Api,
    token: str | None,
    reads: RemoteRead,
    report: ReportPage,
    own_names: Collection[str] | None,
) -> Flask:
    """Every route. With a token, all but the probes need it. Without, they need one of `own_names`, if given."""
    app = Flask("spotcast", static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    app.url_map.merge_slashes = False
    served = [command for command in all_commands() if command.is_served]
    openapi_json = json.dumps(openapi.document(served, needs_token=bool(token))).encode()
    outbox, streams = Outbox(), threading.Semaphore(MAX_STREAMS)

    @app.before_request
    def check_caller() -> Response | None:
        if request.path in _OPEN_PATHS:
            return None
        return _check_token(token) if token else _check_host(own_names)

    app.add_url_rule("/", "report", partial(_report, report))
    app.add_url_rule("/ask", "ask", partial(_ask, api, outbox))

    @app.get("/healthz")
    def health() -> Response:
        return _text("ok")

    @app.get("/readyz")
    def readiness() -> Response:
        return _text("ok") if latest().ready else _text("No outlook yet.", HTTPStatus.SERVICE_UNAVAILABLE)

    @app.get("/metrics")
    def metrics() -> Response:
        if "gzip" in [coding.lower() for coding, quality in request.accept_encodings if quality]:
            response = _download(io.BytesIO(latest().gzipped), CONTENT_TYPE)
            response.headers["Content-Encoding"] = "gzip"
        else:
            response = _download(io.BytesIO(latest().metrics), CONTENT_TYPE)
        response.headers["Vary"] = "Accept-Encoding"
        return response

    @app.get("/api/v1/openapi.json")
    def description() -> Response:
        return _download(io.BytesIO(openapi_json), "application/json")

    def answer(command: Command) -> Response:
        body = request.stream.read(MAX_BODY_BYTES + 1) if command.has_body else b""
        as_printout = request.headers.get("Accept") == MEDIA_TYPE
        width = max(request.headers.get(WIDTH_HEADER, 0, type=int), 0)
        query_string = request.query_string.decode(errors="replace")
        reply = api.respond(command, query_string, body, as_printout, width)
        if reply.rest is None:
            if file := outbox.admit(reply.body.encode()):
                return _download(file, reply.media_type, reply.status)
        elif streams.acquire(blocking=False):
            response = Response(chain([reply.body], reply.rest), reply.status, content_type=reply.media_type)
            response.call_on_close(streams.release)
            return response
        busy = api.busy(as_printout)
        return Response(busy.body, busy.status, content_type=busy.media_type)

    for command in served:
        method = "POST" if command.has_body else "GET"
        app.add_url_rule(f"/api/v1/{command.name}", command.name, partial(answer, command), methods=[method])

    app.add_url_rule("/api/v1/read", "read", partial(_read_remotely, reads, outbox), methods=["POST"])

    @app.errorhandler(HTTPStatus.NOT_FOUND)
    def list_routes(error: Exception) -> Response:
        return _text(f"spotcast serves {', '.join(map(str, app.url_map.iter_rules()))}.", HTTPStatus.NOT_FOUND)

    @app.errorhandler(MethodNotAllowed)
    def name_the_method(error: MethodNotAllowed) -> Response:
        methods = error.valid_methods or []
        refusal = _text(
            "Use POST, with the document as its body." if "POST" in methods else "Use GET.",
            HTTPStatus.METHOD_NOT_ALLOWED,
        )
        refusal.headers["Allow"] = ", ".join(methods)
        return refusal

    return app
