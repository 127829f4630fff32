"""Drops the heater's pin if the process that owns it is suspended or hangs.

Kernel timers signal the process even while none of its threads can run, so no second process is needed. SIGCONT
resumes a suspended process, which then disarms. If it does not, SIGKILL makes the kernel release the pin.
"""

import ctypes
import os
import signal
import sys
import threading
import time

from edge.drivers.board import OutputLine

RESUME_TIMEOUT_S = 3.0
KILL_TIMEOUT_S = 4.5
_SIGEVENT_BYTES = 64


class _SignalEvent(ctypes.Structure):
    """`struct sigevent`. A `notify` of 0 is SIGEV_SIGNAL."""

    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal_number", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("padding", ctypes.c_byte * _SIGEVENT_BYTES),
    )


class _SignalTimer:
    """A one-shot POSIX timer that sends `signal_number` to this process. `setitimer` cannot choose its signal."""

    def __init__(self, signal_number: int) -> None:
        self._library, self._timer_id = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
        event = _SignalEvent(signal_number=signal_number)
        self._call_function("timer_create", time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(self._timer_id))

    def set_timeout(self, timeout_s: float) -> None:
        """Expire after `timeout_s` seconds, or never if that is 0."""
        itimerspec = (ctypes.c_long * 4)(0, 0, *divmod(round(timeout_s * 1e9), 10**9))
        self._call_function("timer_settime", self._timer_id, 0, itimerspec, None)

    def close(self) -> None:
        self._call_function("timer_delete", self._timer_id)

    def _call_function(self, name: str, *arguments: object) -> None:
        if getattr(self._library, name)(*arguments):
            raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


class WatchdogLine:
    """An `OutputLine` around `line`. While it is high, `reset_timers` must be called within `RESUME_TIMEOUT_S`.

    Outside Linux, where every line is emulated, it has no timers.
    """

    def __init__(self, line: OutputLine) -> None:
        self._line, self._is_high = line, False
        self._lock = threading.Lock()
        self._timers: list[tuple[_SignalTimer, float]] = []
        if sys.platform == "linux":
            self._timers.append((_SignalTimer(signal.SIGCONT), RESUME_TIMEOUT_S))
            self._timers.append((_SignalTimer(signal.SIGKILL), KILL_TIMEOUT_S))

    def set_level(self, high: bool) -> None:
        with self._lock:  # the timers run from before the line rises until after it has fallen
            if high:
                self._set_timers(is_running=True)
            self._line.set_level(high)
            self._is_high = high
            if not high:
                self._set_timers(is_running=False)

    def reset_timers(self) -> None:
        """Restart both timeouts if the line is high."""
        with self._lock:
            if self._is_high:
                self._set_timers(is_running=True)

    def close(self) -> None:
        """Release the line, and delete the timers."""
        self._line.close()
        while self._timers:
            self._timers.pop()[0].close()

    def _set_timers(self, is_running: bool) -> None:
        for timer, timeout_s in self._timers:
            timer.set_timeout(timeout_s if is_running else 0)
