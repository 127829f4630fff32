"""The result type of start-up checks, which sample sources and diagnostics share."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple


class Severity(IntEnum):
    OK = 0
    SKIPPED = 1
    WARNING = 2
    FAILED = 3  # fails `check`, but `run` can still record and protect
    FATAL = 4  # also prevents `run` from starting


class CheckResult(NamedTuple):
    """One line of the output of `check`."""

    subject: str
    severity: Severity
    text: str

    def __str__(self) -> str:
        return f"{('ok', '-', 'warn', 'FAIL', 'FAIL')[self.severity]:<5} {self.subject:<14} {self.text}"


class StartupCheck(NamedTuple):
    """A named check. `run` returns a severity and a text, or raises `UserError` for a fatal failure."""

    subject: str
    run: Callable[[], tuple[Severity, str]]
