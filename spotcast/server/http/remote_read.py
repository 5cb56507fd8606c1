"""/api/v1/read: Prometheus remote read, within limits that leave room for the collector and for scrapes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import numpy as np
from cachetools import TTLCache

from exporter import remote_protocol as protocol
from exporter.sample_times import repeat_interval
from exporter.stored_series import LABELS, RecordsOf, StoredSeries, Wanted
from forecast.offers.scope import Scope
from forecast.outlook.state import Outlook
from spotcast.service.service import NOT_READY
from storage.domain import times
from storage.domain.errors import BadInput, SpotcastError

MAX_SAMPLES = 2_000_000
MAX_SERIES = 20_000
# A long step makes few samples of many records, and all of them are read.
MAX_POOL_DAYS = 500_000
# One is answered at a time, and each of the others waits in a thread of the server's. A dashboard makes about a dozen.
MAX_READS = 200
BUSY = "The daemon is busy. Try again soon."
_LONGEST_WAIT_SECONDS = 60  # by default Prometheus waits no longer
_CACHE_BYTES, _CACHE_SECONDS = 32 * 2**20, 60


class RemoteRead:
    """Answers from the daemon's outlook and its store."""

    def __init__(
        self, outlook: Callable[[], Outlook | None], scope: Callable[[], Scope], records_of: RecordsOf
    ) -> None:
        self._outlook, self._scope, self._records_of = outlook, scope, records_of
        self._slots = threading.Semaphore(MAX_READS)
        self._queue = ThreadPoolExecutor(1, "remote-read")
        # Grafana rounds its times to the step, so everyone who has the dashboard open asks the same.
        self._replies: TTLCache[object, bytes] = TTLCache(_CACHE_BYTES, _CACHE_SECONDS, getsizeof=len)

    def respond(self, body: bytes) -> bytes:
        """The reply's body. Raises BadInput for a request that can never be answered, else SpotcastError."""
        queries = protocol.read_queries(body)
        if not self._slots.acquire(blocking=False):
            raise SpotcastError(BUSY)
        try:
            reply = self._queue.submit(self._answer, body, queries)
            wait([reply], _LONGEST_WAIT_SECONDS)
            if reply.cancel():  # which fails once its turn has come
                raise SpotcastError(BUSY)
            return reply.result()
        finally:
            self._slots.release()

    def _answer(self, body: bytes, queries: Sequence[protocol.Query]) -> bytes:
        outlook, scope = self._outlook(), self._scope()
        if outlook is None:
            raise SpotcastError(NOT_READY)
        key = (body, outlook.fingerprint, scope)
        reply = self._replies.get(key)
        if reply is None:
            stored = StoredSeries(outlook, scope, self._records_of, times.now())
            found = [list(stored.find(query.matchers, query.sampling)) for query in queries]
            _check_size(queries, found)
            reply = _reply(stored, queries, found)
            with suppress(ValueError):  # larger than the whole cache
                self._replies[key] = reply
        return reply


def _check_size(queries: Sequence[protocol.Query], found: Sequence[Sequence[Wanted]]) -> None:
    series = samples = pool_days = 0
    for query, its_series in zip(queries, found, strict=True):
        for wanted in its_series:
            series += wanted.pools.height
            if query.labels_only:
                continue
            samples += wanted.pools.height * wanted.sampling.steps
            if wanted.is_history:
                pool_days += wanted.milliseconds // (1000 * times.DAY)
    for amount, limit, unit, way_out in (
        (series, MAX_SERIES, "series", ""),
        (samples, MAX_SAMPLES, "samples", ", or take a shorter time or a longer step"),
        (pool_days, MAX_POOL_DAYS, "pool-days of history", ", or take a shorter time"),
    ):
        if amount > limit:
            raise BadInput(
                f"That asks for {amount:,} {unit}, and the limit is {limit:,}. Name fewer types or regions{way_out}."
            )


def _reply(stored: StoredSeries, queries: Sequence[protocol.Query], found: Sequence[Sequence[Wanted]]) -> bytes:
    response = protocol.ReadResponse()
    repeat_every = repeat_interval(sum(wanted.milliseconds for its_series in found for wanted in its_series))
    for query, its_series in zip(queries, found, strict=True):
        result = response.results.add()
        for wanted in its_series:
            all_labels = wanted.pools.select(LABELS).to_dicts()
            if query.labels_only:
                for labels in all_labels:
                    protocol.add_series(result, labels)
                continue
            for labels, samples in zip(all_labels, stored.samples(wanted, repeat_every), strict=True):
                if not np.isnan(samples.prices).all():
                    protocol.add_samples(protocol.add_series(result, labels), *samples)
        result.timeseries.sort(key=lambda series: [(label.name, label.value) for label in series.labels])
    return protocol.pack(response)
