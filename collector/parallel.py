"""Threads that can be walked away from.

concurrent.futures joins its threads at exit, so one hung region would hang the whole program.
"""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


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
            messages = [arrived.get(), *(arrived.get() for _ in range(arrived.qsize()))]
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
