"""The event log of one runtime, and the commands that start, stop and annotate its runs."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta

from edge.drivers.board import Clock
from edge.errors import UserError
from edge.recording.manager import RecordingManager
from edge.runtime.sink import OutputSink
from edge.status import AlarmEvent, Event, HealthFault, RuntimeEvent

MIN_DATE_JUMP_S = 2.0


class Session:
    """Sends events to `sink` and to the active run. `get_date` returns the system's date with its time zone."""

    def __init__(
        self, sink: OutputSink, recording: RecordingManager, clock: Clock, get_date: Callable[[], datetime]
    ) -> None:
        self._sink, self._recording, self._clock, self._get_date = sink, recording, clock, get_date
        self._clock_event: Event | None = None
        self._active_fault_names: set[str] = set()
        self._epoch_date = self._compute_epoch_date()

    def publish_event(self, event: RuntimeEvent) -> None:
        """Record and publish `event`. It may be called from any thread."""
        if recorder := self._recording.active_recorder:
            recorder.add_event(event)
        self._sink.publish_event(event)

    def start_recording(
        self, latched_alarms: Iterable[AlarmEvent], get_counters: Callable[[], Mapping[str, int]]
    ) -> str:
        """Start a run whose first events are the last `clock` command and `latched_alarms`. Returns the reply."""
        recorder = self._recording.start_run(self._epoch_date, self._get_date, get_counters)
        for event in filter(None, [self._clock_event, *latched_alarms]):
            recorder.add_event(event)
        return self._log_event("recording", f"Recording {recorder.path.name}")

    def stop_recording(self) -> str:
        """Stop the active run, and return the reply."""
        return self._log_event("recording", f"Stopped {self._recording.stop_run().path.name}")

    def add_mark(self, text: str) -> str:
        """Add the user's `text` to the active run, and return the reply."""
        recorder = self._recording.active_recorder
        if cause := recorder.get_mark_error() if recorder else "Nothing is being recorded":
            raise UserError(f"{cause}, so the mark was not kept.")
        self._log_event("mark", text)
        return "Marked."

    def record_client_date(self, date_text: str) -> str:
        """Add the console client's ISO 8601 `date_text` to the active run and to later runs. Returns the reply."""
        self._clock_event = Event(self._clock.get_time_s(), "clock", date_text)
        if recorder := self._recording.active_recorder:
            recorder.add_event(self._clock_event)
        return "Noted."

    def log_new_faults(self, faults: list[HealthFault]) -> None:
        """Log an event for each of the active `faults` that was not active at the previous call."""
        for fault in faults:
            if fault.name not in self._active_fault_names:
                self._log_event("fault", fault.text)
        self._active_fault_names = {fault.name for fault in faults}

    def log_background_events(self) -> None:
        """Log a jump in the system's date, a lost run and the errors of closed runs, since the previous call."""
        epoch_date = self._compute_epoch_date()
        if abs(jump_s := (epoch_date - self._epoch_date).total_seconds()) > MIN_DATE_JUMP_S:
            self._log_event("date", f"The system's date jumped by {jump_s:+.0f} s. Times in the run are unaffected.")
        self._epoch_date = epoch_date
        while loss_fault := self._recording.poll_lost_run():
            self._active_fault_names.add(loss_fault.name)
            self._log_event("fault", loss_fault.text)
        for error_message in self._recording.remove_closed_runs():
            self._log_event("fault", error_message)

    def _compute_epoch_date(self) -> datetime:
        return self._get_date() - timedelta(seconds=self._clock.get_time_s() / self._clock.speed)

    def _log_event(self, kind: str, text: str) -> str:
        self.publish_event(Event(self._clock.get_time_s(), kind, text))
        return text
