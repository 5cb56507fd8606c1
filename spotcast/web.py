"""The daemon's HTTP routes. A request reads what was last rendered, and touches neither AWS nor DuckDB."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from exporter.metrics import CONTENT_TYPE

_TEXT = "text/plain; charset=utf-8"


@dataclass(frozen=True)
class Published:
    metrics: bytes
    ready: bool


def application(latest: Callable[[], Published]) -> WSGIApplication:
    def route(method: str, path: str) -> tuple[HTTPStatus, str, bytes]:
        published = latest()
        if method not in ("GET", "HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, _TEXT, b"Use GET.\n"
        if path == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE, published.metrics
        if path == "/readyz" and not published.ready:
            return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"No outlook yet.\n"
        if path in ("/healthz", "/readyz"):
            return HTTPStatus.OK, _TEXT, b"ok\n"
        return HTTPStatus.NOT_FOUND, _TEXT, b"spotcast serves /metrics, /healthz and /readyz.\n"

    def respond(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        method = request["REQUEST_METHOD"]
        status, content_type, body = route(method, request["PATH_INFO"])
        headers = [("Content-Type", content_type), ("Content-Length", str(len(body)))]
        start_response(f"{status.value} {status.phrase}", headers)
        return [b"" if method == "HEAD" else body]

    return respond
