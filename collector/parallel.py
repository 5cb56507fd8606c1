"""Threads that can be walked away from.

concurrent.futures joins its threads at exit, so one hung region would hang the whole program.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

# Storing a batch costs about the same whatever its size.
_LINGER_SECONDS = 0.5


def with_deadline(work: Callable[[], T], seconds: float) -> T:
    """Raises TimeoutError after that long, however slowly the bytes trickle in."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)


def _gather(arrived: "queue.SimpleQueue[T | None]", running: int, most: int) -> list[T | None]:
    """Waits for one message, and a moment for more. None is the end of a source."""
    messages = [arrived.get()]
    until = time.monotonic() + _LINGER_SECONDS
    with suppress(queue.Empty):
        while messages.count(None) < running and len(messages) < most:
            messages.append(arrived.get(timeout=max(0, until - time.monotonic())))
    return messages


def interleave(sources: Sequence[Iterator[T]]) -> Iterator[list[T]]:
    """Runs each source on a thread, and yields whatever has arrived since the last time."""
    arrived: queue.SimpleQueue[list[T] | Exception | None] = queue.SimpleQueue()
    # Fast sources wait for a slow consumer, rather than fill the memory.
    room = threading.Semaphore(4 * len(sources))
    abandoned = threading.Event()

    def run(source: Iterator[T]) -> None:
        try:
            for item in source:
                room.acquire()
                if abandoned.is_set():
                    return
                arrived.put([item])
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    for source in sources:
        threading.Thread(target=run, args=(source,), daemon=True).start()
    running = len(sources)
    try:
        while running:
            messages = _gather(arrived, running, 4 * len(sources))
            running -= sum(message is None for message in messages)
            items = [item for message in messages if isinstance(message, list) for item in message]
            if items:
                room.release(len(items))
                yield items
            for message in messages:
                if isinstance(message, Exception):
                    raise message
    finally:
        abandoned.set()
        room.release(len(sources) + 1)
