"""Progress reports from long operations, sent to the callback that the application has set."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

AdvanceCallback = Callable[[float], None]
ProgressCallback = Callable[[str, float], AbstractContextManager[AdvanceCallback]]

_callbacks: list[ProgressCallback] = []


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Within the block, each long operation enters `callback(label, total)` and calls the function that it yields."""
    _callbacks.append(callback)
    try:
        yield
    finally:
        _callbacks.remove(callback)


def track_progress(label: str, total: float) -> AbstractContextManager[AdvanceCallback]:
    """Return a context manager that yields `advance(amount)`, where `amount` is in the unit of `total`."""
    return (_callbacks[-1] if _callbacks else ignore_progress)(label, total)


def ignore_progress(label: str, total: float) -> AbstractContextManager[AdvanceCallback]:
    """Report nothing. It is the default `ProgressCallback`."""
    return nullcontext(lambda amount: None)
