import threading
import time
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest

from spotcast.config.settings import load_settings
from spotcast.server.http import api, routes
from spotcast.service.service import Service
from storage.domain import times
from tests.prices import T0, flat

METRICS = b"spotcast_simulated 0.0\n"


def soon(holds, seconds=20):
    """Whether something that another thread or process brings about comes true."""
    deadline = time.monotonic() + seconds
    while not (result := holds()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


class Quiet(WSGIRequestHandler):
    def log_message(self, *ignored):
        pass


@pytest.fixture
def three_pools(load, fill_once, monkeypatch):
    """At $10, $11 and $12 an hour, under a clock that stands still."""
    monkeypatch.setattr(times, "now", lambda: T0 + 600)
    fill_once(
        lambda: load(
            *(flat(zone, 10 + n, on_demand=32) for n, zone in enumerate(["us-east-1a", "eu-west-1a", "eu-west-2a"]))
        )
    )


@pytest.fixture
def start_api(three_pools, files):
    """Serves the daemon's routes from this process, and gives their address."""
    servers = []

    def call(token=None, ready=True, **flags):
        outlook = Service(files).refit() if ready else None
        settings = load_settings(flags)
        queries = api.Api(settings, Service.of(settings, is_query=False), lambda: outlook, list)
        app = routes.application(lambda: routes.Published(METRICS, True), queries, token, None, None, None)
        servers.append(make_server("127.0.0.1", 0, app, handler_class=Quiet))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield call
    for server in servers:
        server.shutdown()
        server.server_close()
