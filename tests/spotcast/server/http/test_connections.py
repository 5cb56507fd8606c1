"""Idle, slow and greedy clients don't stop probes and scrapes, or fill the memory."""

import resource
import socket
import sys
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack
from http import HTTPStatus
from http.client import IncompleteRead

import pytest

from spotcast.server.http import connections, routes
from spotcast.server.http.api import Reply
from spotcast.server.http.connections import MIB, Outbox
from tests.spotcast.server.conftest import soon

LARGE = 16 * MIB  # more than the kernel's buffers take
PAGE = routes.Published(b"#" * LARGE, ready=True)
PREDICT, STATUS, STREAMED = "/api/v1/predict", "/api/v1/status", "/api/v1/history"
PIECES = 40


class FixedReplies:
    pieces_made = 0

    def _pieces(self, then_fail):
        for _ in range(PIECES):
            self.pieces_made += 1
            yield "x" * MIB
        if then_fail:
            raise RuntimeError("a test's failure")

    def respond(self, command, query_string, *ignored):
        if command.name == "history":
            return Reply("x", HTTPStatus.OK, "text/plain", self._pieces(then_fail=query_string == "fail"))
        return Reply("x" * (LARGE if command.name == "predict" else 10), HTTPStatus.OK, "text/plain")

    def busy(self, as_printout):
        return Reply("busy", HTTPStatus.SERVICE_UNAVAILABLE, "text/plain")


class Site:
    """The daemon's real server and routes."""

    def __init__(self, held):
        self._held = held
        listener = connections.listen("127.0.0.1", 0)
        self.address = listener.getsockname()
        self.api = FixedReplies()
        self.server = connections.server(routes.application(lambda: PAGE, self.api, None, None, None, None), listener)
        thread = threading.Thread(target=self.server.run, daemon=True)
        thread.start()
        held.callback(thread.join, 10)
        held.callback(self.server.trigger.pull_trigger, self._stop)

    def _stop(self):
        self.server.task_dispatcher.shutdown()
        self.server.asyncore.close_all(self.server._map)

    def connect(self, sending=""):
        client = self._held.enter_context(socket.create_connection(self.address, timeout=20))
        client.sendall(sending.encode())
        return client

    def stall(self, path, times=1):
        """Asks, reads the status, and then no more."""
        return int(self.connect(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n" * times).recv(12).split()[1])

    def get(self, path, **options):
        try:
            request = urllib.request.Request(f"http://127.0.0.1:{self.address[1]}{path}", **options)
            with urllib.request.urlopen(request, timeout=20) as reply:
                return reply.status, len(reply.read())
        except urllib.error.HTTPError as error:
            return error.code, None


@pytest.fixture
def start():
    with ExitStack() as held:
        yield lambda: Site(held)


def test_probes_and_scrapes_answer_beside_a_thousand_idle_connections(start):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))  # the usual limit, which the server has to raise
    try:
        site = start()
        for number in range(1000):
            site.connect("GET /metrics HT" if number % 2 else "")

        assert [site.get("/healthz"), site.get("/metrics")] == [(200, 3), (200, LARGE)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_stalled_scrapes_hold_no_thread_and_no_copy_of_the_page(start):
    site = start()

    assert {site.stall("/metrics", times=5) for _ in range(30)} == {200}

    assert site.get("/metrics") == (200, LARGE)
    assert sys.getrefcount(PAGE.metrics) > 30


def test_replies_that_nobody_reads_are_bounded_and_leave_room_for_small_ones(start, monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 32 * MIB + 3 * LARGE)
    site = start()

    assert [site.stall(PREDICT) for _ in range(5)] == [200, 200, 200, 503, 503]
    assert [site.get(STATUS), site.get("/metrics")] == [(200, 10), (200, LARGE)]


def test_replies_that_were_read_free_their_room(start, monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 32 * MIB + 2 * LARGE)
    site = start()

    assert [site.get(PREDICT, method=method)[0] for method in ("GET", "HEAD") * 3] == [200] * 6


def test_streams_are_few_and_wait_for_their_clients_and_end_with_them(start):
    site = start()
    clients = [site.connect(f"GET {STREAMED} HTTP/1.1\r\nHost: x\r\n\r\n") for _ in range(connections.MAX_STREAMS)]
    assert all(client.recv(12).endswith(b"200") for client in clients)

    assert [site.get(STREAMED), site.get(STATUS), site.get("/metrics")] == [(503, None), (200, 10), (200, LARGE)]
    for client in clients:
        client.close()
    assert soon(lambda: not site.server.task_dispatcher.active_count)
    assert site.api.pieces_made < PIECES  # of both together; the kernel's buffers take a few
    assert [site.get(STREAMED, method=method) for method in ("HEAD", "GET")] == [(200, 0), (200, 1 + PIECES * MIB)]


def test_a_stream_that_fails_does_not_end_as_a_whole_one_does(start):
    with pytest.raises(IncompleteRead):
        start().get(f"{STREAMED}?fail")


def test_one_reply_larger_than_the_bound_is_still_sent(monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 5)
    outbox = Outbox()

    assert outbox.admit(b"0123456789").read() == b"0123456789"
    assert outbox.admit(b"0") is None


def test_oversized_requests_are_refused(start):
    site = start()

    assert site.get("/healthz", headers={"X-Long": "x" * 33 * 1024})[0] == 431
    too_long = "POST /api/v1/plan HTTP/1.1\r\nHost: x\r\nContent-Length: 200000\r\n\r\n"
    assert b" 413 " in site.connect(too_long).recv(100)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux drops a client that has stopped reading")
def test_idle_and_stalled_clients_are_dropped(start, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 2)
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 32 * MIB + LARGE)
    site = start()
    idle = site.connect()
    assert site.stall(PREDICT) == 200

    assert idle.recv(1) == b""
    assert soon(lambda: not site.server.active_channels)
    assert site.get(PREDICT) == (200, LARGE)
