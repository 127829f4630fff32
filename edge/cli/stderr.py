"""Writes the library's log records and progress reports to standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from edge.system.progress import AdvanceCallback, use_progress_callback
from edge.system.text import escape_control_characters

logger = logging.getLogger(__name__)

LOG_INTERVAL_S = 5.0
_PACKAGES = ("edge", "firmware_tools", "host")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up for each record, since a progress bar redirects it while it is drawn.
        print(escape_control_characters(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def report_to_stderr() -> Iterator[None]:
    """Within the block, write log records of level INFO and above, and progress, to standard error."""
    handler, loggers = _StderrHandler(), list(map(logging.getLogger, _PACKAGES))
    for package_logger in loggers:
        package_logger.setLevel(logging.INFO)
        package_logger.addHandler(handler)
        package_logger.propagate = False  # TensorFlow's absl adds a handler to the root logger
    try:
        with use_progress_callback(_draw_progress_bar if sys.stderr.isatty() else _log_progress):
            yield
    finally:
        for package_logger in loggers:
            package_logger.removeHandler(handler)
            package_logger.propagate = True


@contextmanager
def _draw_progress_bar(label: str, total: float) -> Iterator[AdvanceCallback]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(escape_control_characters(label)), total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _log_progress(label: str, total: float) -> Iterator[AdvanceCallback]:
    completed, next_log_s = 0.0, time.monotonic() + 1

    def add_progress(amount: float) -> None:
        nonlocal completed, next_log_s
        completed += amount
        if time.monotonic() >= next_log_s:
            next_log_s = time.monotonic() + LOG_INTERVAL_S
            logger.info(f"{label}: {min(completed / max(total, 1), 1):.0%}")

    yield add_progress
