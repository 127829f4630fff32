"""Overlaps a computation that releases the GIL with the code that consumes its results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetch_results(function: Callable[[T], R], items: Iterable[T]) -> Generator[tuple[T, R], None, None]:
    """Yield each of `items` with `function(item)`, which a worker thread computes one item ahead.

    `items` is iterated in the caller's thread. `Executor.map` would consume all of it at once before Python 3.14.
    """
    pending: deque[tuple[T, Future[R]]] = deque()
    with ThreadPoolExecutor(max_workers=1) as executor:
        for next_item in items:
            pending.append((next_item, executor.submit(function, next_item)))
            if len(pending) > 1:
                item, future = pending.popleft()
                yield item, future.result()
        for item, future in pending:
            yield item, future.result()
