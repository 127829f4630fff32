"""Starts and stops runs, and tracks those that are still closing."""

import socket
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import msgspec

from edge.acquisition.source import SampleSource
from edge.errors import UserError
from edge.recording.recorder import Recorder
from edge.rig import Rig
from edge.runs import SUFFIX, RunInfo
from edge.status import HealthFault

CLOSE_TIMEOUT_S = 20.0
_MAX_CLOSING_RUNS = 3


def build_run_info(
    rig: Rig, source: SampleSource, *, simulated: bool, offsets_c: Sequence[float] | None, model_checksum: str | None
) -> RunInfo:
    """Return the metadata that all runs of one runtime share. `offsets_c` is None for uncalibrated probes."""
    columns = tuple(probe.column or f"probe_{number}" for number, probe in enumerate(rig.probes, 1))
    return RunInfo(
        acquisition=source.acquisition,
        origin="simulated" if simulated else "recorded",
        source="emulated chips" if simulated else f"{source.device_name} on {socket.gethostname()}",
        channel=source.channel,
        rig=msgspec.to_builtins(rig),
        temperature_columns=columns,
        probe_columns=columns,
        uncalibrated=bool(columns) and offsets_c is None,
        model=model_checksum,
        notes={} if offsets_c is None else {"offsets_c": list(offsets_c)},
    )


class RecordingManager:
    """Creates runs with the metadata `info` in `runs_directory`, each with a disk reserve of `reserve_mb` MB."""

    def __init__(self, runs_directory: Path | None, info: RunInfo, reserve_mb: float) -> None:
        self._runs_directory, self._info, self._reserve_mb = runs_directory, info, reserve_mb
        self.active_recorder: Recorder | None = None
        self._closing_recorders: list[Recorder] = []
        self._closed_drop_counts: Counter[str] = Counter()
        self._loss_fault: HealthFault | None = None  # active until the replacement run is stopped

    @property
    def drop_counts(self) -> Counter[str]:
        return sum((recorder.drop_counts for recorder in self._get_open_recorders()), self._closed_drop_counts)

    @property
    def faults(self) -> list[HealthFault]:
        return list(filter(None, [self._loss_fault, *(recorder.fault for recorder in self._get_open_recorders())]))

    def start_run(
        self, epoch_date: datetime, get_date: Callable[[], datetime], get_counters: Callable[[], Mapping[str, int]]
    ) -> Recorder:
        """Start a run named after `get_date()`, and return its recorder. `epoch_date` is the run clock's zero."""
        if self._runs_directory is None:
            raise UserError("There is no directory for runs. Start the runtime with --record DIR.")
        if self.active_recorder:
            raise UserError(f"Already recording {self.active_recorder.path.name}.")
        if len(self._closing_recorders) >= _MAX_CLOSING_RUNS:
            raise UserError("The disk is still busy with earlier runs. Try again in a few seconds.")
        allocate_run = partial(self._allocate_run, self._runs_directory, epoch_date, get_date)
        self.active_recorder = Recorder(allocate_run, self._reserve_mb, get_counters)
        return self.active_recorder

    def stop_run(self) -> Recorder:
        """Start closing the active run in the background, and return its recorder."""
        if self.active_recorder is None:
            raise UserError("Nothing is being recorded.")
        recorder, self.active_recorder = self.active_recorder, None
        self._loss_fault = None
        self._closing_recorders.append(recorder)
        recorder.request_close()
        return recorder

    def poll_lost_run(self) -> HealthFault | None:
        """Return a fault if the active run was deleted, renamed or replaced since the previous call."""
        if not (self.active_recorder and self.active_recorder.loss_messages):
            return None
        self._loss_fault = HealthFault("run_lost", self.active_recorder.loss_messages.popleft())
        return self._loss_fault

    def remove_closed_runs(self, timeout_s: float = 0.0) -> list[str]:
        """Wait up to `timeout_s` seconds for each closing run, and return the errors of those that closed."""
        error_messages: list[str] = []
        for recorder in [recorder for recorder in self._closing_recorders if recorder.wait_until_closed(timeout_s)]:
            self._closing_recorders.remove(recorder)
            self._closed_drop_counts += recorder.drop_counts
            error_messages += recorder.loss_messages
            if recorder.write_error:
                lost_count = recorder.drop_counts["unrecorded_hits"]
                error_messages.append(
                    f"{recorder.write_error} It lacks {lost_count} {'hit' if lost_count == 1 else 'hits'}."
                )
        return error_messages

    def close(self) -> None:
        """Close every run. Raises `UserError` if one is incomplete."""
        if self.active_recorder:
            self.stop_run()
        error_messages = self.remove_closed_runs(CLOSE_TIMEOUT_S)
        error_messages += [
            f"The disk is not responding, so {recorder.path} lacks its end. Check the card."
            for recorder in self._closing_recorders
        ]
        if error_messages:
            raise UserError("\n".join(error_messages))

    def _allocate_run(
        self, directory: Path, epoch_date: datetime, get_date: Callable[[], datetime]
    ) -> tuple[Path, RunInfo]:
        info = msgspec.structs.replace(self._info, id=uuid.uuid4().hex, start=epoch_date)
        # A Pi 4's date can repeat after a reboot, so the name does not depend on the date alone.
        suffix = f"-simulated{SUFFIX}" if info.origin == "simulated" else SUFFIX
        return directory / f"{get_date():%Y%m%d-%H%M%S}-{info.id[:8]}{suffix}", info

    def _get_open_recorders(self) -> list[Recorder]:
        return [*self._closing_recorders, self.active_recorder] if self.active_recorder else self._closing_recorders
