"""Records a simulated load as a run, through a digitizer and the real hit detector."""

import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.rig.settings import SensorSettings
from edge.runs import RunInfo, TemperatureRow, create_run
from edge.signal.acquisition import Acquisition
from edge.signal.batch import iter_batches
from edge.signal.detector import detect_hits, get_waveform
from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import SIMULATED_RIG, HeatLoadProfile
from edge.status import Event

_LOG_INTERVAL_S = 0.1
_PROBE_NOISE_C = 0.05


@dataclass(frozen=True)
class Digitizer:
    """A simulated recorder: a preamplifier and an ADC with a resolution of `bits`."""

    acquisition: Acquisition
    bits: int
    block_samples: int  # hits are found in each block separately

    def quantize_volts(self, sensor_v: NDArray[np.float32]) -> NDArray[np.int16]:
        """Return the ADC counts for `sensor_v`, in volts at the sensor, clipped to the ADC's range."""
        scaled = sensor_v * np.float32(10 ** ((self.acquisition.gain_db or 0) / 20) / self.acquisition.step_v)
        full_scale_counts = 1 << (self.bits - 1)
        return np.rint(scaled, out=scaled).clip(-full_scale_counts, full_scale_counts - 1, out=scaled).astype(np.int16)

    def make_hit(self, time_s: float, counts: NDArray[np.int16]) -> Hit:
        """Return a hit at `time_s` with a copy of `counts`, flagged as clipped if it reaches full scale."""
        clipped = max(int(counts.max()) + 1, -int(counts.min())) >= 1 << (self.bits - 1)
        return Hit(time_s, counts.copy(), self.acquisition.step_v, clipped)


AEWIN = Digitizer(SensorSettings().build_acquisition(1e6, 10 / 32768), bits=16, block_samples=1 << 19)
PI = Digitizer(SensorSettings().build_acquisition(), bits=12, block_samples=32_000)
DIGITIZERS = {"aewin": AEWIN, "pi": PI}


def record_hits(
    signal: AcousticSignal, duration_s: float, digitizer: Digitizer, cancel_event: threading.Event | None = None
) -> Iterator[Hit]:
    """Yield the hits that `digitizer` records in the first `duration_s` seconds of `signal`.

    Raises `CancelledError` once `cancel_event` is set.
    """
    sample_rate_hz = digitizer.acquisition.sample_rate_hz
    detector, sample_count = SensorSettings().build_detector(digitizer.acquisition), round(duration_s * sample_rate_hz)
    for first_sample in range(0, sample_count, digitizer.block_samples):
        if cancel_event and cancel_event.is_set():
            raise CancelledError
        block = digitizer.quantize_volts(
            signal.read(first_sample, min(digitizer.block_samples, sample_count - first_sample))
        )
        for trigger in detect_hits(block, detector).triggers:
            yield digitizer.make_hit((first_sample + trigger) / sample_rate_hz, get_waveform(block, trigger, detector))


def simulate_run(
    path: Path,
    load: HeatLoadProfile,
    seed: int,
    digitizer: Digitizer = AEWIN,
    signal: AcousticSignal | None = None,
    cancel_event: threading.Event | None = None,
) -> None:
    """Write a labelled run of `load` to `path`. `signal` replaces the default chamber's AE signal for `seed`.

    Setting `cancel_event` raises `CancelledError`, and leaves no file.
    """
    signal = signal or AcousticSignal(load, seed, digitizer.acquisition.sample_rate_hz, Chamber())
    columns = tuple(f"probe_{number}" for number in range(1, len(SIMULATED_RIG.probes) + 1))
    info = RunInfo(
        acquisition=digitizer.acquisition,
        origin="simulated",
        source="the boiling simulator",
        rig=msgspec.to_builtins(SIMULATED_RIG),
        temperature_columns=columns,
        probe_columns=columns,
        notes={"seed": seed},
    )
    time_s = np.arange(0, load.duration_s + _LOG_INTERVAL_S, _LOG_INTERVAL_S)
    celsius = np.random.default_rng([seed, 4]).normal(load.get_probe_temperatures_at(time_s), _PROBE_NOISE_C)
    flux, wall_c, _ = SIMULATED_RIG.compute_reference(celsius)
    digest = hashlib.sha256()
    with create_run(path, info) as writer:
        hits = record_hits(signal, load.duration_s, digitizer, cancel_event)
        for batch in iter_batches(hits, digitizer.acquisition.samples_per_hit):
            writer.add_hits(batch)
            digest.update(batch.waveforms[:, :64].tobytes())
        writer.add_temperatures(map(TemperatureRow, time_s, celsius, flux, wall_c))
        if load.crisis_s is not None:
            writer.add_event(Event(load.crisis_s, "simulation", "boiling crisis"))
        writer.update_info(id=digest.hexdigest()[:32])  # identical simulations have the same run ID
