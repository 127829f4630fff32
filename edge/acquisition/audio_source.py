"""The sample source for an audio interface."""

import hashlib
import os
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property

import numpy as np

from edge.acquisition.audio_capture import PortAudioCapture
from edge.acquisition.audio_validator import SILENCE_TEXT, AudioValidator, decode_audio_samples
from edge.acquisition.source import SampleBatch, SampleBlock, SourceBusyError
from edge.drivers.audio import AudioCapture, AudioDevice, StreamReport, format_devices
from edge.drivers.board import Board, Clock
from edge.emulation.audio import EmulatedAudioCapture
from edge.emulation.board import EmulatedBoard
from edge.emulation.scenario import Scenario
from edge.errors import UserError
from edge.rig import Rig
from edge.rig.settings import AUDIO_FULL_SCALE_COUNTS, FULL_SCALE_MISSING_TEXT
from edge.status import HealthFault
from edge.system.check_result import Severity, StartupCheck

STALL_TIMEOUT_S = 0.25  # with the default sensor_timeout_s, a stalled stream trips within 2 s
RESTART_TIMEOUT_S = 2.0  # a stream that has stalled for this long is reopened
FIRST_BLOCK_TIMEOUT_S = 10.0
_STALL_TEXT = "The audio stream has stalled. Check the interface's cable and power; capture resumes by itself."
_SETTLING_S = 0.2  # a converter is muted, and its high-pass filter settles, at the start of a stream
_TEST_SIGNAL_S = 0.4
_MAX_RATE_ERROR = 1e-3
_MAX_OFFSET_FRACTION = 0.25  # of the threshold


class AudioSource:
    """Implements `SampleSource`, which documents the methods. With a `scenario`, `board` supplies the heat load."""

    failure = None  # a stream that ends is reopened
    may_be_resampled = True

    def __init__(self, rig: Rig, scenario: Scenario | None, board: Board) -> None:
        self.acquisition = rig.sensor.build_acquisition()
        self.device_name: str = rig.sensor.audio_device or "audio"
        self.channel: int = rig.sensor.audio_channel
        self.full_scale_counts = AUDIO_FULL_SCALE_COUNTS
        self.timeout_fault_name = "audio_stalled"
        self.on_failure: Callable[[str], object] = lambda cause: None
        self._sensor, self._scenario, self._board = rig.sensor, scenario, board
        self._validator = AudioValidator(self.acquisition)
        self._resources = ExitStack()
        self._capture: AudioCapture | None = None
        self._last_block_s, self._restart_s = 0.0, FIRST_BLOCK_TIMEOUT_S

    def open(self) -> None:
        if self._scenario:
            assert isinstance(self._board, EmulatedBoard)
            self._capture = EmulatedAudioCapture(self._sensor, self._scenario, self._board.load, self._board.clock)
        else:
            self._reserve_device()
            self._capture = PortAudioCapture(self._sensor)

    def get_device_checks(self) -> list[StartupCheck]:
        return [
            StartupCheck("audio inputs", self._check_inputs),
            StartupCheck("audio device", self._check_device),
            StartupCheck("sample rate", self._check_sample_rate),
            StartupCheck("full scale", self._check_full_scale),
        ]

    def get_signal_checks(self) -> list[StartupCheck]:
        return [StartupCheck("signal", self._check_signal)]

    def read_test_blocks(self) -> list[SampleBlock]:
        return [self._test_block]

    def start(self, clock: Clock) -> None:
        self._get_capture().start(clock)

    def read(self, timeout_s: float) -> SampleBatch | None:
        capture = self._get_capture()
        block = capture.get(timeout_s)
        now_s = capture.clock.get_time_s()
        if block:
            self._last_block_s, self._restart_s = now_s, now_s + RESTART_TIMEOUT_S
            return SampleBatch(self._validator.process_block(block), self._validator.fault, block.received_s)
        if now_s >= self._restart_s:
            self._restart_s = now_s + FIRST_BLOCK_TIMEOUT_S
            capture.restart()
        if error_message := capture.error_message:
            # A new process is starting, which takes longer than RESTART_TIMEOUT_S on a slow machine.
            self._restart_s = max(self._restart_s, self._last_block_s + FIRST_BLOCK_TIMEOUT_S)
            return SampleBatch([], HealthFault("audio_disconnected", error_message), time.perf_counter())
        if now_s - self._last_block_s >= STALL_TIMEOUT_S:
            return SampleBatch([], HealthFault(self.timeout_fault_name, _STALL_TEXT), time.perf_counter())
        return None

    def send_heater_switch(self, time_s: float, is_on: bool) -> None:
        if isinstance(self._board, EmulatedBoard):
            self._board.switch_heater(time_s, is_on)

    def get_drop_counts(self) -> Counter[str]:
        return +self._validator.drop_counts.copy()

    def stop(self) -> None:
        if self._capture:
            self._capture.close()

    def close(self) -> None:
        self.stop()
        self._resources.close()

    def _reserve_device(self) -> None:
        """Exclude other runtimes. PortAudio omits a busy device from its list, and a sound server shares one."""
        if sys.platform != "linux":
            raise UserError('source = "audio" needs Linux. Use --emulate on this machine.')
        key = f"{self.device_name.casefold()} {os.environ.get('PULSE_SERVER', '')}"
        # An abstract socket's name is a lock that all users share and that needs no file. It never listens.
        lock = self._resources.enter_context(closing(socket.socket(socket.AF_UNIX)))
        try:
            lock.bind(f"\0hit2flux-audio-{hashlib.sha256(os.fsencode(key)).hexdigest()}")
        except OSError as error:
            raise SourceBusyError(
                f'Another hit2flux-edge is using the audio input "{self.device_name}". '
                "Stop it first: sudo systemctl stop hit2flux"
            ) from error

    def _get_capture(self) -> AudioCapture:
        assert self._capture is not None, "open() has not been called"
        return self._capture

    @cached_property
    def _report(self) -> StreamReport:
        return self._get_capture().wait_for_report()

    def _get_device(self) -> AudioDevice:
        if self._report.device is None:
            raise UserError(self._report.error_message)
        return self._report.device

    @cached_property
    def _test_block(self) -> SampleBlock:
        capture, raw_samples = self._get_capture(), b""
        sample_rate_hz = self.acquisition.sample_rate_hz
        test_byte_count = 4 * round(_TEST_SIGNAL_S * sample_rate_hz)
        while len(raw_samples) < test_byte_count + 4 * _SETTLING_S * sample_rate_hz:
            deadline_s = capture.clock.get_time_s() + FIRST_BLOCK_TIMEOUT_S
            while (block := capture.get(STALL_TIMEOUT_S)) is None:
                if capture.error_message or capture.clock.get_time_s() >= deadline_s:
                    raise UserError(
                        f'"{self.device_name}" opened but delivers no samples. Check its clock source, and replug it.'
                    )
            raw_samples += block.raw_samples
        return SampleBlock(0.0, decode_audio_samples(raw_samples[-test_byte_count:]))

    def _check_inputs(self) -> tuple[Severity, str]:
        if self._report.devices is None:
            raise UserError(self._report.error_message)
        suffix = ": every result is simulated" if self._scenario else ""
        return Severity.OK, format_devices(self._report.devices) + suffix

    def _check_device(self) -> tuple[Severity, str]:
        device = self._get_device()
        self.device_name = device.name
        if not device.is_hardware:
            return Severity.FAILED, (
                f'"{device.name}" is a sound server or an ALSA plugin, which can resample and rescale the signal. '
                "Set audio_device to an input whose name has (hw:N,M)."
            )
        return Severity.OK, f'"{device.name}", channel {self.channel}: direct, with no resampling'

    def _check_sample_rate(self) -> tuple[Severity, str]:
        actual_hz, expected_hz = self._report.sample_rate_hz, self.acquisition.sample_rate_hz
        if abs(actual_hz / expected_hz - 1) > _MAX_RATE_ERROR:
            raise UserError(
                f"The device runs at {actual_hz:,.0f} S/s, not sample_rate_hz={expected_hz:,.0f}. Set that."
            )
        return Severity.OK, f"{actual_hz:,.0f} S/s"

    def _check_full_scale(self) -> tuple[Severity, str]:
        if self._sensor.full_scale_v is None and not self._scenario:
            raise UserError(FULL_SCALE_MISSING_TEXT)
        return Severity.OK, f"{self.acquisition.step_v * self.full_scale_counts:g} V peak"

    def _check_signal(self) -> tuple[Severity, str]:
        counts, threshold_v = self._test_block.counts, self.acquisition.threshold_v
        assert threshold_v is not None
        if counts.min() == counts.max():
            return Severity.FAILED, SILENCE_TEXT
        offset_v = float(np.mean(counts)) * self.acquisition.step_v
        text = f"DC offset {offset_v * 1e3:z.2f} mV"
        if abs(offset_v) > _MAX_OFFSET_FRACTION * threshold_v:
            return Severity.FAILED, f"{text}, against a threshold of {threshold_v * 1e3:.3g} mV. AC-couple the input."
        return Severity.OK, text
