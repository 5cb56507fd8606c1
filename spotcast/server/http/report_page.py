"""`GET /`: the report, which is written for the first reader and kept for the next."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from forecast.outlook.state import Outlook
from spotcast.pages.builder import build_report
from spotcast.pages.context import Context
from spotcast.pages.form import Form
from spotcast.pages.writer import to_html
from spotcast.render.text import sentences
from spotcast.server.config import DaemonConfig
from spotcast.server.http.ask_page import OPTIONS
from spotcast.service.service import NOT_READY
from spotcast.service.view import View
from storage.domain import times
from storage.domain.errors import Notice, SpotcastError

# Even with no new prices, "now" moves on and the old ones go stale.
KEPT_SECONDS = 5 * 60
# While a page is being written, other readers get the last one, unless it is older than this.
_STAND_IN_SECONDS = 60 * 60
# Those who wait for a page. Each has a thread of the server's.
MAX_READERS = 32
_LONGEST_WAIT_SECONDS = 120
_BUSY = "The report is being written. Try again soon."


class State(NamedTuple):
    """All of the daemon that a report depends on."""

    config: DaemonConfig
    outlook: Outlook | None
    failures: list[Notice]


class _Written(NamedTuple):
    state: State
    at: float
    html: bytes


class ReportPage:
    """The cache of one page. It is written anew when the prices, the settings or the daemon's troubles change."""

    def __init__(self, state: Callable[[], State]) -> None:
        self._state = state
        self._written: _Written | None = None
        self._writing = threading.Lock()
        self._readers = threading.Semaphore(MAX_READERS)

    def html(self) -> bytes:
        """Raises SpotcastError where there is none to be had just now."""
        last = self._written
        if last and self._will_do(last):
            return last.html
        if not self._readers.acquire(blocking=False):
            raise SpotcastError(_BUSY)
        try:
            return self._newer_than(last)
        finally:
            self._readers.release()

    def _will_do(self, written: _Written) -> bool:
        old, state, age = written.state, self._state(), time.monotonic() - written.at
        if old.config is not state.config:
            return False  # it may advise a place that the settings now rule out
        if self._writing.locked():
            return age <= _STAND_IN_SECONDS
        return age <= KEPT_SECONDS and old.outlook is state.outlook and old.failures == state.failures

    def _newer_than(self, last: _Written | None) -> bytes:
        if not self._writing.acquire(timeout=_LONGEST_WAIT_SECONDS):
            raise SpotcastError(_BUSY)
        try:
            written = self._written
            if written and written is not last and written.state.config is self._state().config:
                return written.html
            return self._write()
        finally:
            self._writing.release()

    def _write(self) -> bytes:
        state = self._state()
        if state.outlook is None:
            raise SpotcastError(sentences(NOT_READY, *(each.message for each in state.failures)))
        config, view = state.config, View(state.outlook, times.now(), state.failures)
        context = Context(config.settings, config.service, view, config.job)
        page = replace(build_report(context, config.scope).page, form=Form(OPTIONS, config.settings, {}))
        html = to_html(page).encode(errors="replace")
        self._written = _Written(state, time.monotonic(), html)
        return html
