"""Bounded queues that never block their producer."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class DroppingQueue(Generic[T]):
    """A queue of at most `max_size` items. `dropped` counts the items discarded on overflow."""

    def __init__(self, max_size: int) -> None:
        self._items: queue.SimpleQueue[T] = queue.SimpleQueue()
        self._max_size = max_size
        self.dropped = 0

    def put(self, item: T) -> None:
        """Append `item`, discarding the oldest item if the queue is full."""
        if self._items.qsize() >= self._max_size:
            with suppress(queue.Empty):
                self._items.get_nowait()
                self.dropped += 1
        self._items.put(item)

    def get(self, timeout_s: float | None = None) -> T | None:
        """Return the oldest item, or None after `timeout_s` seconds. A timeout of None waits indefinitely."""
        try:
            return self._items.get(timeout=timeout_s)
        except queue.Empty:
            return None


class WorkerThread(Generic[T]):
    """A thread that calls `handler` on each item given to `put`, through a queue of `max_size` items.

    `put` never blocks. An item whose handler raises `OSError` counts as dropped.
    """

    def __init__(self, name: str, handler: Callable[[T], object], max_size: int) -> None:
        self._queue: DroppingQueue[T | None] = DroppingQueue(max_size)
        self._handler = handler
        self._failure_count = 0
        self.put: Callable[[T], None] = self._queue.put
        self._thread = threading.Thread(target=self._process_items, name=name, daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        return self._queue.dropped + self._failure_count

    def close(self, timeout_s: float = 1.0) -> None:
        """Handle the queued items and stop the thread, waiting at most `timeout_s` seconds."""
        self._queue.put(None)
        self._thread.join(timeout_s)

    def _process_items(self) -> None:
        while (item := self._queue.get()) is not None:
            try:
                self._handler(item)
            except OSError:
                self._failure_count += 1
