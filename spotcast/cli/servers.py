"""`forecast serve` and `forecast mcp`, which give no answer themselves: each starts another front end."""

from importlib.util import find_spec
from pathlib import Path

from spotcast.cli.terminal import print_error
from spotcast.config.settings import Settings, load_settings
from spotcast.render.hints import explain
from spotcast.request import shared
from spotcast.request.options import setting
from spotcast.request.parsing import Arguments, parse_request
from storage.domain.errors import SpotcastError


@shared.request
class ServeRequest(shared.Sources, shared.Interruptions, shared.Evidence, shared.Pools, shared.PublicOrDemo):
    """Collect on a schedule, refit, and serve a page, Prometheus metrics and the API."""

    examples = ("serve p4d p5 --listen 0.0.0.0:9754",)

    types: tuple[str, ...] = shared.types_argument(required=False)
    listen: tuple[str, int] = setting("Where to serve the metrics and the API.")
    interval: int = setting("How often to collect.")
    max_series: int = setting("The most per-pool series to publish.")
    log_format: str = setting("How to write the log. Each line of json has time, level and message.")
    backup_dir: Path | None = setting("Keep checked backups of the database in this folder.")
    backup_every: int = setting("How often to make a backup.")
    backup_keep: int = setting("How many backups to keep.")


def serve(arguments: Arguments) -> int:
    """Runs the daemon until it is stopped."""
    request = parse_request(ServeRequest, arguments, load_settings(arguments))
    for notice in request.notices:
        print_error("Warning", explain(notice))
    from forecast.advice.job import Risk
    from forecast.offers.scope import Scope
    from spotcast.server.serve import run

    def read_settings() -> tuple[Settings, Scope, Risk]:
        current = parse_request(ServeRequest, arguments, load_settings(arguments))
        return current.settings, current.scope, current.risk

    return run(read_settings, request.debug)


@shared.request
class McpRequest(shared.Offline, shared.PublicOrDemo):
    """Let an assistant ask the queries, as an MCP server on stdin and stdout."""

    examples = ("mcp", "mcp --server http://spotcast.internal:9754")

    server: str | None = setting("Ask a daemon, instead of the local database and AWS.")


def mcp(arguments: Arguments) -> int:
    """Answers an assistant until it closes stdin."""
    settings = load_settings(arguments)  # a wrong one should stop the server, and not fail each of its tools
    if settings.server:
        arguments = {**arguments, "server": settings.server}
    if find_spec("mcp") is None:
        raise SpotcastError("This needs the MCP SDK. Install spotcast with its `mcp` extra: pipx install '.[mcp]'")
    from spotcast.server.mcp import serve as serve_tools

    serve_tools(arguments)
    return 0


SERVERS = {"serve": (ServeRequest, serve), "mcp": (McpRequest, mcp)}
