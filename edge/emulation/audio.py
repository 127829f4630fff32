"""An emulated 24-bit audio interface that samples the simulated AE signal. It uses no sound library."""

import time

import numpy as np

from edge.drivers.audio import STREAM_ENDED_TEXT, AudioBlock, AudioDevice, StreamReport, select_device
from edge.drivers.board import Clock
from edge.emulation.adc import FaultyBoilingSource
from edge.emulation.scenario import FaultType, Scenario
from edge.errors import UserError
from edge.rig.settings import AUDIO_FULL_SCALE_COUNTS, SensorSettings
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import BoilingSource, make_piecewise_load

BLOCK_S = 0.04
_CRYSTAL_ERROR = 40e-6  # of the sample period
_QUEUE_S = 1.0  # of real time: a reader that lags by more loses the oldest blocks


class EmulatedAudioCapture:
    """Implements `AudioCapture` for the input of `sensor`, on the AE signal of `load` with the faults in `scenario`.

    It has no thread: `get` sleeps on the clock until the next block is due. `clock` applies until `start`.
    """

    def __init__(self, sensor: SensorSettings, scenario: Scenario, load: BoilingSource, clock: Clock) -> None:
        self.clock = clock
        self.error_message: str | None = None
        self._sensor, self._scenario = sensor, scenario
        self._rate_hz = sensor.sample_rate_hz
        self._block_samples = round(BLOCK_S * self._rate_hz)
        self._counts_per_volt = 10 ** (sensor.gain_db / 20) / sensor.build_acquisition().step_v
        self._signal = AcousticSignal(FaultyBoilingSource(load, scenario), scenario.seed, self._rate_hz)
        self._noise_signal = AcousticSignal(make_piecewise_load([(0, 0), (1, 0)]), scenario.seed, self._rate_hz)
        self._block_cache: dict[int, bytes] = {}
        self._stream_number = self._sequence_number = self._overflow_count = 0
        self._start_s, self._signal_index = 0.0, 0  # of the next block

    def wait_for_report(self) -> StreamReport:
        device = AudioDevice(0, "Emulated interface (hw:1,0)", self._sensor.audio_channel + 1)
        devices = () if FaultType.AUDIO_UNPLUGGED in self._scenario.get_active_faults(0) else (device,)
        try:
            return StreamReport(devices, select_device(devices, "Emulated", self._sensor.audio_channel), self._rate_hz)
        except UserError as error:
            return StreamReport(devices, error_message=str(error))

    def start(self, clock: Clock) -> None:
        clock.start()
        self.clock, self._start_s, self._signal_index = clock, 0.0, 0

    def get(self, timeout_s: float) -> AudioBlock | None:
        deadline_s = self.clock.get_time_s() + timeout_s * self.clock.speed
        while True:
            faults = self._scenario.get_active_faults(self._start_s)
            time_scale = faults.get(FaultType.WRONG_CLOCK, 1.0) * (1 + _CRYSTAL_ERROR)
            end_s = self._start_s + self._block_samples / self._rate_hz * time_scale
            now_s = self.clock.get_time_s()
            self.clock.sleep(min(end_s, deadline_s) - now_s)
            if end_s > deadline_s:
                return None
            signal_index, self._start_s = self._signal_index, end_s
            self._signal_index += self._block_samples
            self.error_message = STREAM_ENDED_TEXT if FaultType.AUDIO_UNPLUGGED in faults else None
            if self.error_message or FaultType.AUDIO_STALLED in faults:
                self.restart()
            elif FaultType.AUDIO_OVERFLOW in faults and signal_index // self._block_samples % 2:
                self._overflow_count += 1
            else:
                self._sequence_number += 1
                if now_s - end_s <= _QUEUE_S * self.clock.speed:
                    counters = self._stream_number, self._sequence_number - 1, self._overflow_count
                    end_index = self._sequence_number * self._block_samples
                    raw_samples = self._get_samples(signal_index, faults)
                    return AudioBlock(*counters, end_index, end_s, time.perf_counter(), raw_samples)

    def restart(self) -> None:
        self._stream_number += 1
        self._sequence_number = self._overflow_count = 0

    def close(self) -> None:
        pass

    def _get_samples(self, signal_index: int, faults: dict[FaultType, float]) -> bytes:
        if FaultType.AUDIO_SILENCE in faults:
            return bytes(4 * self._block_samples)
        repeat_blocks = self._scenario.repeat_blocks
        cache_key = signal_index // self._block_samples % repeat_blocks if repeat_blocks and not faults else None
        if cache_key in self._block_cache:
            return self._block_cache[cache_key]
        signal = self._noise_signal if FaultType.SENSOR_DETACHED in faults else self._signal
        raw_samples = encode_audio_samples(signal.read(signal_index, self._block_samples) * self._counts_per_volt)
        if cache_key is not None:
            self._block_cache[cache_key] = raw_samples
        return raw_samples


def encode_audio_samples(counts: np.ndarray) -> bytes:
    """Return `counts`, rounded and clipped to 24 bits, as the 32-bit samples of a stream."""
    return (np.rint(counts).clip(-AUDIO_FULL_SCALE_COUNTS, AUDIO_FULL_SCALE_COUNTS - 1).astype(np.int32) << 8).tobytes()
