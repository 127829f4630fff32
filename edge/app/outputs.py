"""Publishes to the terminal, the heartbeat file and the console, each from its own thread."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from edge.app.formatting import format_event, format_status
from edge.console.link import ConsoleLink
from edge.status import HealthFault, Prediction, RuntimeEvent, Status
from edge.system.closed_pipe import is_closed_pipe
from edge.system.queues import WorkerThread
from edge.system.state_directory import write_heartbeat

QUEUE_LINES = 100
_STDOUT, _STDERR = 1, 2


class ThreadedOutputSink:
    """Implements `OutputSink`. `on_broken_pipe` is called when standard output or error has no reader."""

    def __init__(self, state_dir: Path, console: ConsoleLink | None, on_broken_pipe: Callable[[], object]) -> None:
        self._console, self._on_broken_pipe = console, on_broken_pipe
        self._stdout_worker: WorkerThread[str] = WorkerThread("stdout", partial(self._write_line, _STDOUT), QUEUE_LINES)
        self._stderr_worker: WorkerThread[str] = WorkerThread("stderr", partial(self._write_line, _STDERR), QUEUE_LINES)
        self._heartbeat_worker: WorkerThread[Status] = WorkerThread("heartbeat", partial(write_heartbeat, state_dir), 2)
        self._has_sent_status = False
        self.get_state_fault: Callable[[], HealthFault | None] = lambda: None

    def publish_status(self, status: Status) -> None:
        self._stdout_worker.put(format_status(status))
        self._heartbeat_worker.put(status)
        if self._console:
            self._console.send_status(status)
            self._has_sent_status = True

    def publish_flux(self, time_s: float, prediction: Prediction) -> None:
        if self._console and self._has_sent_status:  # the first status says whether the flux is simulated
            self._console.send_flux(time_s, prediction)

    def publish_event(self, event: RuntimeEvent) -> None:
        self._stderr_worker.put(format_event(event))
        if self._console:
            self._console.send_event(event)

    def get_drop_counts(self) -> dict[str, int]:
        return {
            "terminal_lines": self._stdout_worker.dropped + self._stderr_worker.dropped,
            "console_lines": self._console.dropped if self._console else 0,
        }

    def get_faults(self) -> list[HealthFault]:
        faults = [state_fault] if (state_fault := self.get_state_fault()) else []
        if self._console and (cause := self._console.port_error):
            text = f"The console's port is not open ({cause}). Run `hit2flux-edge check`."
            faults.append(HealthFault("console", text))
        return faults

    def close(self) -> None:
        for worker in (self._stdout_worker, self._stderr_worker, self._heartbeat_worker):
            worker.close()

    def _write_line(self, descriptor: int, line: str) -> None:
        # Bypasses sys.stdout, whose lock a blocked thread would still hold at exit.
        try:
            os.write(descriptor, f"{line}\n".encode())
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            self._on_broken_pipe()
