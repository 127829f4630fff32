"""The runtime process's main thread, and the thread that polls the thermocouples."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from edge.acquisition.source import SampleSource
from edge.app.formatting import format_status
from edge.console.command_queue import CommandQueue
from edge.console.commands import Command, CommandName
from edge.drivers.board import Clock
from edge.drivers.probes import POLL_INTERVAL_S, ProbeReader
from edge.drivers.watchdog import WatchdogLine
from edge.errors import UserError
from edge.runtime.runtime import Runtime
from edge.status import HealthFault
from edge.system.systemd import notify_systemd

READ_TIMEOUT_S = 0.05
ARM_DELAY_AFTER_RESUME_S = 2.0  # the serial port's buffer may hold an `arm` from during the suspension
WATCHDOG_INTERVAL_S = 0.25


class MainLoop:
    """Passes batches and commands to a runtime, and notifies systemd's watchdog while data arrives."""

    def __init__(self) -> None:
        self.commands = CommandQueue()
        self.get_state_fault: Callable[[], HealthFault | None] = lambda: None
        self._is_stopping = False
        self._has_resumed, self._resumed_s = False, -math.inf
        self._thread_error: BaseException | None = None
        self._latency_histogram: Counter[int] = Counter()  # batch counts in bins of 0.1 ms, up to 1 s

    def request_stop(self, *_: object) -> None:
        """Make `run` return. It is usable as a signal handler."""
        self._is_stopping = True

    def report_resumption(self, *_: object) -> None:
        """Make `run` disarm, since no alarm was evaluated while the process was suspended. It handles SIGCONT."""
        self._has_resumed, self._resumed_s = True, time.monotonic()

    def report_error(self, error: BaseException) -> None:
        """Make `run` raise another thread's `error`."""
        self._thread_error = error

    def run(
        self,
        runtime: Runtime,
        source: SampleSource,
        clock: Clock,
        watchdog: WatchdogLine | None,
        duration_s: float,
    ) -> None:
        """Loop until `clock` reaches `duration_s`, or a stop is requested. Raises `UserError` if `source` fails."""
        is_ready, next_watchdog_s = False, 0.0
        execute_command = partial(self._execute_command, runtime)
        while not self._is_stopping:
            if self._has_resumed:
                self._has_resumed = False
                self.commands.disarm("The runtime was suspended or stalled")
            if watchdog:
                watchdog.reset_timers()
            if self._thread_error:
                raise self._thread_error
            if cause := source.failure:
                runtime.process_source_failure(cause)
                runtime.process_tick()
                raise UserError(f"{cause}, so the runtime has stopped. See dmesg, and start it again.")
            batch = source.read(READ_TIMEOUT_S)
            if batch:
                runtime.process_batch(batch)
            now_s = time.perf_counter()
            if batch and batch.received_s is not None:
                self._latency_histogram[min(math.ceil((now_s - batch.received_s) * 1e4), 10_000)] += 1
                if now_s >= next_watchdog_s:
                    notify_systemd("WATCHDOG=1" if is_ready else "READY=1\nWATCHDOG=1")
                    is_ready, next_watchdog_s = True, now_s + WATCHDOG_INTERVAL_S
            self.commands.execute_pending(execute_command)
            is_finished = clock.get_time_s() >= duration_s
            runtime.process_tick()
            if is_finished:
                break

    def compute_p99_latency_ms(self) -> float:
        """Return the 99th percentile of the time from a batch's arrival to the end of its processing, in ms."""
        remaining_count = 0.99 * self._latency_histogram.total()
        for bin_index, batch_count in sorted(self._latency_histogram.items()):
            if (remaining_count := remaining_count - batch_count) <= 0:
                return bin_index / 10
        return 0.0

    def _execute_command(self, runtime: Runtime, command: Command) -> tuple[bool, str]:
        if command.name is CommandName.ARM:
            if state_fault := self.get_state_fault():
                return False, state_fault.text
            if time.monotonic() < self._resumed_s + ARM_DELAY_AFTER_RESUME_S:
                return False, f"The runtime has just resumed. Arm it again after {ARM_DELAY_AFTER_RESUME_S:g} s."
        succeeded, reply = runtime.execute_command(command)
        return succeeded, format_status(runtime.get_status()) if command.name is CommandName.STATUS else reply


class ProbePoller:
    """The thermocouple thread. A hung bus blocks only this thread, and the main thread detects the stale readings."""

    def __init__(self, probes: ProbeReader, runtime: Runtime, clock: Clock, loop: MainLoop) -> None:
        self._is_closing = False
        self._thread = threading.Thread(
            target=self._poll_probes, args=(probes, runtime, clock, loop), name="probes", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop polling, and wait up to 1 s for the thread."""
        self._is_closing = True
        self._thread.join(1.0)

    def _poll_probes(self, probes: ProbeReader, runtime: Runtime, clock: Clock, loop: MainLoop) -> None:
        try:
            while not self._is_closing:
                reading = probes.read()
                runtime.process_reading(reading)
                clock.sleep(reading.time_s + POLL_INTERVAL_S - clock.get_time_s())
        except Exception as error:
            loop.report_error(error)
