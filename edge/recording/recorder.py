"""Records one run, from a dedicated thread, so that a slow or full disk blocks no other."""

import shutil
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

from edge.recording.run_file import ActiveRunFile
from edge.runs import RunInfo, RunWriter, TemperatureRow, create_run
from edge.signal.batch import split_batches, stack_hits
from edge.signal.hit import Hit
from edge.status import HealthFault, Prediction, RuntimeEvent

COMMIT_INTERVAL_S = 0.4  # including the commit's duration, a power failure loses under 1 s
RETRY_INTERVAL_S = 2.0
QUEUE_BYTES = 20_000_000  # of hits: 14 s at 120 hits a second
QUEUE_ROWS = 3000  # of temperatures, and of events
MAX_QUEUED_MARKS = 2500  # the remainder of the event buffer is reserved for alarms and other events
_RESERVE_HYSTERESIS_FACTOR = 1.2
_STATE_EVENT_KINDS = ("clock", "alarm", "ack", "interlock")  # a replacement run repeats the latest of these
_MAX_STATE_EVENTS = 100

T = TypeVar("T")


class _WriteBuffer(Generic[T]):
    """Holds up to `capacity` rows until they are committed, so that a failed write can be retried."""

    def __init__(self, capacity: int) -> None:
        self.rows: deque[T] = deque()
        self.drop_count = 0
        self._capacity = capacity

    def put(self, row: T) -> None:
        if len(self.rows) < self._capacity:
            self.rows.append(row)
        else:
            self.drop_count += 1

    def remove_oldest(self, row_count: int) -> None:
        for _ in range(row_count):
            self.rows.popleft()


def get_free_space_mb(directory: Path) -> float:
    """Return the free space, in MB, of the file system that contains `directory`."""
    return shutil.disk_usage(directory).free / 1e6


def make_low_disk_fault(free_mb: float, reserve_mb: float) -> HealthFault:
    """Return the fault for a disk whose `free_mb` is under `reserve_mb`."""
    return HealthFault(
        "disk_low",
        f"Only {free_mb:.0f} MB is free, against a reserve of {reserve_mb:g}, so hits are stored without waveforms. "
        "Free some with `hit2flux pull --delete`.",
    )


class Recorder:
    def __init__(
        self,
        allocate_run: Callable[[], tuple[Path, RunInfo]],
        reserve_mb: float,
        get_counters: Callable[[], Mapping[str, int]],
    ) -> None:
        """Create a run with the path and metadata that `allocate_run` returns, and another if that one is lost.

        Waveforms are omitted while under `reserve_mb` MB is free. `get_counters` returns the runtime's totals, and the
        run stores their increase.
        """
        self.path, self._info = allocate_run()
        self.write_error: str | None = None  # of the latest commit attempt
        self.loss_messages: deque[str] = deque()  # one for each lost run; the caller removes them
        self._allocate_run, self._reserve_mb = allocate_run, reserve_mb
        self._state_events: deque[RuntimeEvent] = deque(maxlen=_MAX_STATE_EVENTS)
        self._committed_counters: Counter[str] = Counter()
        self._lost_run_counters: Counter[str] = Counter()
        self._get_counters, self._initial_counters = get_counters, Counter(get_counters())
        self._hits: _WriteBuffer[tuple[Hit, Prediction | None]] = _WriteBuffer(
            QUEUE_BYTES // (2 * self._info.acquisition.samples_per_hit + 600)
        )
        self._temperatures: _WriteBuffer[TemperatureRow] = _WriteBuffer(QUEUE_ROWS)
        self._events: _WriteBuffer[RuntimeEvent] = _WriteBuffer(QUEUE_ROWS)
        self.add_temperatures, self.add_event = self._temperatures.put, self._events.put
        self._omitted_waveform_count = 0
        self._low_disk_fault: HealthFault | None = None
        self._file: ActiveRunFile | None = None
        self._close_requested = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, name="recorder", daemon=True)
        self._thread.start()

    def add_hit(self, hit: Hit, prediction: Prediction | None) -> None:
        """Queue `hit` and its `prediction` for the next commit."""
        self._hits.put((hit, prediction))

    def get_mark_error(self) -> str | None:
        """Return why a mark could not be stored now, as a clause, or None."""
        if self.write_error:
            return "The run cannot be written"
        return (
            f"{MAX_QUEUED_MARKS} events are waiting for the disk"
            if len(self._events.rows) >= MAX_QUEUED_MARKS
            else None
        )

    @property
    def fault(self) -> HealthFault | None:
        """The active disk fault."""
        error_message = self.write_error
        return HealthFault("disk_failed", error_message) if error_message else self._low_disk_fault

    @property
    def drop_counts(self) -> Counter[str]:
        return Counter(
            unrecorded_hits=self._hits.drop_count,
            unrecorded_waveforms=self._omitted_waveform_count,
            unrecorded_temperatures=self._temperatures.drop_count,
            unrecorded_events=self._events.drop_count,
        )

    def request_close(self) -> None:
        """Commit the queued rows and close the file, in the background."""
        final_counters = dict(self._get_counters())
        self._get_counters = lambda: final_counters
        self._close_requested.set()

    def wait_until_closed(self, timeout_s: float) -> bool:
        """Return whether the file is closed, after waiting up to `timeout_s` seconds."""
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _write_until_closed(self) -> None:
        while True:
            is_final = self._close_requested.is_set()
            try:
                self._write_pending_rows(is_final)
                self.write_error, interval_s = None, COMMIT_INTERVAL_S
            except Exception as error:  # any error must be reported, and its lost rows counted
                text = f"{self.path} cannot be written ({error}). Free some space, or replace the card."
                self.write_error, interval_s = text, RETRY_INTERVAL_S
            if is_final:
                break
            self._close_requested.wait(interval_s)
        for buffer in (self._hits, self._temperatures, self._events):
            buffer.drop_count += len(buffer.rows)
            buffer.rows.clear()

    def _write_pending_rows(self, is_final: bool) -> None:
        if self._file and (cause := self._file.find_loss()):
            self._replace_lost_run(self._file, cause)
        if not self._file and not self.path.exists():
            with create_run(self.path, self._info):
                pass
        file = self._file = self._file or ActiveRunFile(self.path)
        try:
            self._commit_buffers(file.writer)
        except Exception:
            file.writer.rollback()
            raise
        finally:
            if is_final:
                file.close()

    def _replace_lost_run(self, lost_file: ActiveRunFile, cause: str) -> None:
        """Direct the uncommitted rows, and all later ones, to a new run."""
        self._file = None
        self.path, self._info = self._allocate_run()
        self._lost_run_counters = self._committed_counters
        self._events.rows.extendleft(reversed(self._state_events))
        self._state_events.clear()
        self.loss_messages.append(f"{cause} during recording, which continues in {self.path.name}.")
        lost_file.close_after_loss()

    def _commit_buffers(self, writer: RunWriter) -> None:
        free_mb = get_free_space_mb(self.path.parent)
        is_disk_low = free_mb < self._reserve_mb * (_RESERVE_HYSTERESIS_FACTOR if self._low_disk_fault else 1)
        self._low_disk_fault = make_low_disk_fault(free_mb, self._reserve_mb) if is_disk_low else None
        hits, temperatures, events = self._hits.rows.copy(), self._temperatures.rows.copy(), self._events.rows.copy()
        samples_per_hit = self._info.acquisition.samples_per_hit
        for rows in split_batches(hits, samples_per_hit):
            batch_hits, predictions = zip(*rows, strict=True)
            writer.add_hits(stack_hits(batch_hits, samples_per_hit), predictions=predictions, waveforms=not is_disk_low)
        writer.add_temperatures(temperatures)
        for event in events:
            writer.add_event(event)
        omitted_count = len(hits) if is_disk_low else 0
        counters = Counter(self._get_counters()) - self._initial_counters + self.drop_counts
        counters += Counter(unrecorded_waveforms=omitted_count)
        writer.update_info(notes=self._info.notes | {"counters": dict(counters - self._lost_run_counters)})
        writer.commit()
        self._committed_counters = counters
        self._state_events.extend(event for event in events if event.kind in _STATE_EVENT_KINDS)
        self._omitted_waveform_count += omitted_count
        self._hits.remove_oldest(len(hits))
        self._temperatures.remove_oldest(len(temperatures))
        self._events.remove_oldest(len(events))
