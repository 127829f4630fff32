"""The interface between an AE input and the layers above it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from edge.drivers.board import Clock
from edge.errors import UserError
from edge.signal.acquisition import Acquisition
from edge.status import HealthFault
from edge.system.check_result import StartupCheck

Counts = NDArray[Any]  # int16 from the ADC, and int32 from a 24-bit audio input


class SourceBusyError(UserError):
    """Another process has exclusive use of the source's device."""


class SampleBlock(NamedTuple):
    """Validated, evenly spaced samples. `counts[i]` was sampled at `start_s + (start_index + i) / sample_rate_hz`."""

    start_s: float  # on the run clock
    counts: Counts  # zero-centred, in units of `Acquisition.step_v`
    start_index: int = 0
    is_contiguous: bool = False  # no sample is missing between the previous block and this one
    clip_limits: tuple[int, int] | None = None  # the minimum and maximum count; None if no sample reaches either
    may_continue: bool = False  # the source is a stream, so the next block can be contiguous

    def is_clipped(self, waveform: Counts) -> bool:
        """Return whether `waveform` reaches either of `clip_limits`."""
        limits = self.clip_limits
        return limits is not None and bool(waveform.min() <= limits[0] or waveform.max() >= limits[1])


class SampleBatch(NamedTuple):
    """The result of one read of a source."""

    blocks: Sequence[SampleBlock]  # in time order; empty if the data was invalid, or awaits validation
    fault: HealthFault | None  # the source's active fault
    # `time.perf_counter()` when the device delivered the data, or when a source that reopens its device found the
    # fault. None after any other I/O error, so that systemd's watchdog restarts the runtime.
    received_s: float | None


class SampleSource(Protocol):
    """An AE input. The order of calls is `open`, the device checks, `start`, `read` repeatedly, and `close`."""

    acquisition: Acquisition
    device_name: str
    channel: int
    full_scale_counts: int  # the amplitude at which the input clips
    may_be_resampled: bool  # a driver or the device can convert the sample rate, so the bandwidth must be checked
    timeout_fault_name: str  # the name in `Status.faults` while no data arrives
    on_failure: Callable[[str], object]  # called with `failure` as soon as it occurs, from any thread

    @property
    def failure(self) -> str | None:
        """Why the source has stopped permanently, as a clause with no full stop. None while it runs."""

    def open(self) -> None:
        """Open the device for exclusive use. Raises `SourceBusyError` if it is in use, else `UserError`."""

    def get_device_checks(self) -> list[StartupCheck]:
        """Return the checks that must pass before `start`. Each requires the previous one, and the first `open`."""

    def get_signal_checks(self) -> list[StartupCheck]:
        """Return the checks of the input signal, which require the device checks."""

    def read_test_blocks(self) -> Sequence[SampleBlock]:
        """Return a fraction of a second of signal, before `start`. Raises `UserError` if it is invalid."""

    def start(self, clock: Clock) -> None:
        """Start capturing, and set `clock` to zero at that instant."""

    def read(self, timeout_s: float) -> SampleBatch | None:
        """Return the next batch, or None if none arrives within `timeout_s` seconds."""

    def send_heater_switch(self, time_s: float, is_on: bool) -> None:
        """Tell an emulated input that the heater's pin changed to `is_on` at `time_s` on the run clock."""

    def get_drop_counts(self) -> Counter[str]:
        """Return the number of dropped blocks by cause. It does no I/O, and may be called from any thread."""

    def stop(self) -> None:
        """Stop capturing. The device stays reserved until `close`."""

    def close(self) -> None:
        """Stop capturing and release the device."""
