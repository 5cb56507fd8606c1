"""The HTTP server, and the limits that keep one client from stopping the others or filling the memory."""

import copy
import io
import socket
import sys
import threading
from wsgiref.types import WSGIApplication

from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server
from waitress.task import WSGITask

from spotcast.server.http.api import MAX_AT_ONCE, MAX_BODY_BYTES
from spotcast.server.http.remote_read import MAX_READS
from spotcast.server.http.report_page import MAX_READERS
from storage.domain.errors import SpotcastError

MIB = 2**20
MAX_CONNECTIONS = 2000
MAX_HEADER_BYTES = 32 * 1024
# For a client that sends nothing, and for one that has stopped reading.
IDLE_SECONDS = 30
MAX_UNSENT_BYTES = 200 * MIB
# Replies that are sent as they are made. Each holds a thread, and some 100 MB, until its client has read it.
MAX_STREAMS = 2
# Kept for the usual small replies, so that stalled downloads don't shut them out.
_RESERVE_BYTES, _SMALL_REPLY_BYTES = 32 * MIB, MIB
# The database, the clouds' connections and the libraries need files too.
_OTHER_FILES = 500


class Outbox:
    """Keeps count of the replies that their clients have yet to read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sizes: dict[io.BytesIO, int] = {}

    def admit(self, body: bytes) -> io.BytesIO | None:
        """The reply as a file, which the server closes once it is sent or its client is gone. None if we are full."""
        with self._lock:
            self._sizes = {file: size for file, size in self._sizes.items() if not file.closed}
            room = MAX_UNSENT_BYTES - sum(self._sizes.values())
            if len(body) > _SMALL_REPLY_BYTES:
                room -= _RESERVE_BYTES
            if self._sizes and len(body) > room:
                return None
            file = io.BytesIO(body)
            self._sizes[file] = len(body)
            return file


class _PacedTask(WSGITask):
    """Makes a reply of unknown length no faster than its client reads, or it would pile up in a temporary file."""

    def build_response_header(self) -> bytes:
        if self.content_length is None:
            # Waitress has these settings only for a whole server. The connection closes after such a reply.
            self.channel.adj = copy.copy(self.channel.adj)
            self.channel.adj.outbuf_high_watermark = 1  # each piece waits until the last is sent
            self.channel.adj.outbuf_overflow = sys.maxsize  # and stays in memory
        return super().build_response_header()


class _Channel(HTTPChannel):
    task_class = _PacedTask


def listen(host: str, port: int) -> socket.socket:
    """Takes the port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SpotcastError(f"Can't listen on {host}:{port}: {error.strerror}. Choose another --listen.") from error


def server(routes: WSGIApplication, listener: socket.socket) -> BaseWSGIServer:
    """The HTTP server, which has yet to be run. One thread does all its reading and writing, and never waits."""
    if sys.platform == "linux":
        # Waitress times out only connections that it can write to. The kernel drops those that have stopped reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, IDLE_SECONDS * 1000)
    made = create_server(
        routes,
        sockets=[listener],
        ident="spotcast",
        threads=MAX_AT_ONCE + MAX_READS + MAX_READERS + MAX_STREAMS + 4,
        connection_limit=_allow_connections(),
        asyncore_use_poll=True,  # select() can't watch over 1,024 files
        channel_timeout=IDLE_SECONDS,
        cleanup_interval=1,
        max_request_header_size=MAX_HEADER_BYTES,
        # Over the API's own limit, whose refusal says more.
        max_request_body_size=2 * MAX_BODY_BYTES,
        # Past this mark a worker would wait for its client. The Outbox keeps the bound instead.
        outbuf_high_watermark=sys.maxsize,
        log_socket_errors=False,
    )
    assert isinstance(made, BaseWSGIServer)  # as there is one socket
    made.channel_class = _Channel
    return made


def _allow_connections() -> int:
    """Raises the process's limit of open files, which is often 1,024, and says how many connections fit in it."""
    if sys.platform == "win32":
        return 500  # the most that its select() takes is 512
    import resource

    wanted = MAX_CONNECTIONS + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - _OTHER_FILES, allowed // 2)
