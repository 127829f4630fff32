"""The composition root: opens the devices and files that a configuration names, and builds a runtime from them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime

from edge.acquisition.audio_source import AudioSource
from edge.acquisition.source import SampleSource, SourceBusyError
from edge.acquisition.spi_source import SpiSource
from edge.app.device_config import DeviceConfig
from edge.diagnostics import checks
from edge.diagnostics.bandwidth import check_bandwidth
from edge.drivers.gpio import get_gpio_persistence_error, open_heater_pin
from edge.drivers.max31855 import ACCURACY_C
from edge.drivers.probes import ProbeReader
from edge.drivers.watchdog import WatchdogLine
from edge.emulation.board import EmulatedBoard
from edge.emulation.clocks import SteppedClock
from edge.errors import UserError
from edge.model.file import Model, load_model
from edge.model.manifest import Manifest
from edge.model.predictor import Predictor
from edge.recording.manager import RecordingManager, build_run_info
from edge.runtime.runtime import Runtime, RuntimeResources
from edge.runtime.sink import OutputSink
from edge.safety.interlock import Interlock
from edge.safety.policy import get_arming_error
from edge.system.check_result import CheckResult, Severity
from edge.system.locks import FileLock
from edge.system.state_directory import open_heater_lock
from edge.thermal.offsets import load_offsets
from edge.thermal.readings import compute_max_flux_error_w_cm2


def create_sample_source(config: DeviceConfig) -> SampleSource:
    """Return the unopened AE input of `config`. On emulated chips its checks run in stepped time."""
    source_type = AudioSource if config.rig.sensor.source == "audio" else SpiSource
    return source_type(config.rig, config.scenario, config.create_board(SteppedClock))


def get_local_date() -> datetime:
    """Return the system's date and time, with its time zone."""
    return datetime.now().astimezone()


def require_no_fatal_result(results: Iterable[CheckResult]) -> list[CheckResult]:
    """Return `results` as a list. The first fatal one raises `UserError`, and stops the iteration."""
    accepted_results = []
    for result in results:
        if result.severity is Severity.FATAL:
            raise UserError(result.text)
        accepted_results.append(result)
    return accepted_results


class DeviceAssembly:
    """The components of `config`. Each one that is opened stays open until `stack` closes.

    With `use_watchdog`, the caller must reset the timers of `watchdog` while the heater is armed.
    """

    def __init__(self, config: DeviceConfig, stack: ExitStack, *, use_watchdog: bool = False) -> None:
        self._config, self._stack, self._use_watchdog = config, stack, use_watchdog
        self.watchdog: WatchdogLine | None = None
        self.heater_lock: FileLock | None = None
        self.board = config.create_board()
        self.source = stack.enter_context(closing(create_sample_source(config)))
        if isinstance(self.board, EmulatedBoard):
            self.board.pin.listeners.append(self.source.send_heater_switch)
        self.probes: ProbeReader | None = None
        self._model: Model | None = None
        self._predictor: Predictor | None = None
        self._offsets_c: tuple[float, ...] | None = None
        self._interlock: Interlock | None = None

    def open_and_check(self) -> Iterator[CheckResult]:
        """Open each component in turn, and yield its check results. A failure to open is a fatal result."""
        config, rig = self._config, self._config.rig
        # The interpreter's log line can be suppressed only before the source starts a thread.
        model_failure = _try_open("model", self._load_model)
        source_error = _catch_user_error(self.source.open)
        has_signal = True
        for result in checks.check_source(self.source, source_error):
            has_signal &= result.severity is not Severity.FATAL
            yield result
        yield model_failure or checks.check_model(self._model, simulated_chips=self.board.simulated)
        if self.source.may_be_resampled and has_signal:
            yield check_bandwidth(self.source, self._manifest, rig.sensor.bandwidth_hz)
        if isinstance(source_error, SourceBusyError):
            text = "Not checked, nor the interlock: the other runtime is using them."
            yield CheckResult("thermocouples", Severity.SKIPPED, text)
        else:
            if failure := _try_open("thermocouples", self._open_probes):
                yield failure
            else:
                yield from checks.check_probes(self.probes, rig, self._offsets_c, self.board.clock)
            yield _try_open("interlock", self._open_interlock) or checks.check_interlock(self._interlock, rig)
        yield checks.check_alarms(rig, self._manifest)
        yield checks.check_console(rig.console.port)
        yield checks.check_disk(config.runs_directory, rig.live.disk_reserve_mb)

    def build_runtime(self, sink: OutputSink, get_date: Callable[[], datetime] = get_local_date) -> Runtime:
        """Return a runtime that publishes to `sink`. `open_and_check` must have finished with no fatal result."""
        rig, simulated, offsets_c = self._config.rig, self.board.simulated, self._offsets_c
        checksum = self._model.checksum if self._model else None
        resources = RuntimeResources(
            rig=rig,
            clock=self.board.clock,
            simulated=simulated,
            source=self.source,
            predictor=self._predictor,
            model_checksum=checksum,
            offsets_c=offsets_c,
            reference_error_w_cm2=compute_max_flux_error_w_cm2(rig, ACCURACY_C) if offsets_c is None else 0.0,
            interlock=self._interlock,
        )
        run_info = build_run_info(rig, self.source, simulated=simulated, offsets_c=offsets_c, model_checksum=checksum)
        recording = RecordingManager(self._config.runs_directory, run_info, rig.live.disk_reserve_mb)
        return Runtime(resources, sink, recording, get_date)

    @property
    def _manifest(self) -> Manifest | None:
        return self._model.manifest if self._model else None

    def _load_model(self) -> None:
        if self._config.model_path is not None:
            model = load_model(self._config.model_path)
            self._predictor, self._model = Predictor(model, self.source.acquisition), model

    def _open_probes(self) -> None:
        rig = self._config.rig
        if rig.probes:
            self.probes = self._stack.enter_context(closing(ProbeReader(self.board, rig)))
            self._offsets_c = load_offsets(self._config.offsets_path, rig)

    def _open_interlock(self) -> None:
        rig = self._config.rig
        if rig.interlock.gpio is not None:
            pin = open_heater_pin(self.board, rig.interlock.gpio)
            if self._use_watchdog:
                pin = self.watchdog = WatchdogLine(pin)
            self._stack.callback(pin.close)
            lock = self.heater_lock = self._stack.enter_context(closing(open_heater_lock(self._config.state_dir)))
            arming_error = get_gpio_persistence_error(self.board) or get_arming_error(
                rig, self._manifest, self.board.simulated
            )
            self._interlock = Interlock(pin, lock, arming_error)
            self._stack.callback(self._interlock.open)


def _catch_user_error(function: Callable[[], None]) -> UserError | None:
    try:
        function()
    except UserError as error:
        return error
    return None


def _try_open(subject: str, open_component: Callable[[], None]) -> CheckResult | None:
    """Call `open_component`, and return a fatal result for `subject` if it fails."""
    error = _catch_user_error(open_component)
    return CheckResult(subject, Severity.FATAL, str(error)) if error else None
