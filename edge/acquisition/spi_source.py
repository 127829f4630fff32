"""The sample source for an ADC128S102 on SPI."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

from edge.acquisition.capture import CaptureProcess
from edge.acquisition.source import SampleBatch, SampleBlock, SourceBusyError
from edge.acquisition.spi_validator import SpiValidator, make_sample_block
from edge.drivers.adc import Adc, AdcBlock, SpiTiming, check_clock_setting, format_clock_error, format_transfer_error
from edge.drivers.board import Board, Clock
from edge.drivers.samples import AdcSamples, InvalidSamplesError, decode_samples
from edge.emulation.scenario import Scenario
from edge.errors import UserError
from edge.rig import Rig
from edge.rig.settings import ADC_CODES
from edge.system.check_result import Severity, StartupCheck

_TEST_BLOCK_COUNT = 8
_CAPTURE_FAILURE = "The capture process died"


class SpiSource:
    """Implements `SampleSource`, which documents the methods.

    The checks use `board`. The capture process opens its own board, which is emulated if there is a `scenario`.
    """

    may_be_resampled = False

    def __init__(self, rig: Rig, scenario: Scenario | None, board: Board) -> None:
        self.acquisition = rig.sensor.build_acquisition()
        self.device_name: str = rig.sensor.spi_device
        self.channel: int = rig.sensor.adc_channel
        self.full_scale_counts = ADC_CODES // 2
        self.timeout_fault_name = "adc_silent"
        self.on_failure: Callable[[str], object] = lambda cause: None
        self._rig, self._scenario, self._board = rig, scenario, board
        self._adc: Adc | None = None
        self._capture: CaptureProcess | None = None

    @property
    def failure(self) -> str | None:
        return _CAPTURE_FAILURE if self._capture and self._capture.has_exited else None

    def open(self) -> None:
        self._adc = Adc(self._board, *self._rig.sensor.adc)
        try:
            self._adc.acquire_lock()
        except UserError as error:
            raise SourceBusyError(str(error)) from error

    def get_device_checks(self) -> list[StartupCheck]:
        return [
            StartupCheck("SPI", self._check_device),
            StartupCheck("SPI buffer", lambda: (Severity.OK, f"{self._get_adc().check_buffer_size()} bytes")),
            StartupCheck("sample rate", self._check_sample_rate),
        ]

    def get_signal_checks(self) -> list[StartupCheck]:
        return [StartupCheck("bias", self._check_bias)]

    def read_test_blocks(self) -> list[SampleBlock]:
        return [make_sample_block(start_s, samples) for start_s, samples in self._test_samples]

    def start(self, clock: Clock) -> None:
        self._capture = CaptureProcess(self._rig, self._scenario, on_exit=lambda: self.on_failure(_CAPTURE_FAILURE))
        self._capture.start(clock)

    def read(self, timeout_s: float) -> SampleBatch | None:
        assert self._capture is not None, "read() requires start()"
        received = self._capture.get(timeout_s)
        return self.process_transfer(*received) if received else None

    def process_transfer(self, transfer: AdcBlock, received_s: float) -> SampleBatch:
        """Return the batch for `transfer`, which ended at `received_s` on `time.perf_counter()`."""
        blocks = self._validator.process_transfer(transfer)
        return SampleBatch(blocks, self._validator.fault, None if transfer.error_code else received_s)

    def send_heater_switch(self, time_s: float, is_on: bool) -> None:
        if self._capture:
            self._capture.send_heater_switch(time_s, is_on)

    def get_drop_counts(self) -> Counter[str]:
        overflow_count = self._capture.dropped_block_count if self._capture else 0
        return Counter(blocks=overflow_count) + self._validator.drop_counts.copy()

    def stop(self) -> None:
        if self._capture:
            self._capture.close()

    def close(self) -> None:
        self.stop()
        if self._adc:
            self._adc.close()

    def _get_adc(self) -> Adc:
        assert self._adc is not None, "the checks require open()"
        return self._adc

    @cached_property
    def _timing(self) -> SpiTiming:
        return self._get_adc().measure_timing()

    @cached_property
    def _validator(self) -> SpiValidator:
        return SpiValidator(self._timing)

    @cached_property
    def _test_samples(self) -> list[tuple[float, AdcSamples]]:
        transfers = [self._get_adc().read() for _ in range(_TEST_BLOCK_COUNT)]
        if all(transfer.error_code for transfer in transfers):
            raise UserError(format_transfer_error(transfers[-1].error_code))
        try:
            return [
                (transfer.start_s, decode_samples(transfer.raw_samples))
                for transfer in transfers
                if not transfer.error_code
            ]
        except InvalidSamplesError as error:
            raise UserError(str(error)) from error

    def _check_device(self) -> tuple[Severity, str]:
        text = "emulated chips: every result is simulated" if self._board.simulated else self.device_name
        if self.channel:
            hint = "Wire the signal to IN0, and set adc_channel = 0."
            return Severity.WARNING, f"{text}. On channel {self.channel}, a Pi 5 can skip samples with no error. {hint}"
        return Severity.OK, text

    def _check_sample_rate(self) -> tuple[Severity, str]:
        check_clock_setting(self._rig.sensor.spi_clock_hz)
        duration_ratio = self._timing.byte_s / self._timing.nominal_byte_s
        if not self._timing.is_correct:
            raise UserError(format_clock_error(duration_ratio))
        timing_text = f"transfers take {duration_ratio:.1%} of the nominal time, including copying"
        return Severity.OK, f"{self.acquisition.sample_rate_hz:,.0f} S/s; {timing_text}"

    def _check_bias(self) -> tuple[Severity, str]:
        _, samples = self._test_samples[-1]
        bias_fraction = samples.bias / ADC_CODES
        return Severity.OK, f"{bias_fraction * self._rig.sensor.adc_supply_v:.2f} V, {bias_fraction:.0%} of the range"
