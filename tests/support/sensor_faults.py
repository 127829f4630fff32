"""Simulated hits from a faulty AE sensor."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import HeatLoadProfile, make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits

SAMPLE_RATE_HZ = AEWIN.acquisition.sample_rate_hz


class _FaultySignal(AcousticSignal):
    def __init__(self, load: HeatLoadProfile, seed: int, fault: "SensorFault") -> None:
        super().__init__(load, seed, SAMPLE_RATE_HZ, fault.chamber)
        self._fault = fault

    def read(self, first_sample: int, sample_count: int) -> NDArray[np.float32]:
        time_s = (first_sample + np.arange(sample_count)) / SAMPLE_RATE_HZ
        return self._fault.transform(super().read(first_sample, sample_count), time_s).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class SensorFault:
    """A transformation of the sensor voltage, applied before hit detection."""

    transform: Callable[[NDArray[np.float32], NDArray[np.float64]], NDArray[np.floating]] = lambda volts, _: volts
    chamber: Chamber = dataclasses.field(default_factory=Chamber)

    def simulate_hits(self, seed: int, hit_count: int = 600) -> list[Hit]:
        """Return about `hit_count` hits, spread over a ramp from 40 to 170 W/cm²."""
        load = make_piecewise_load([(0, 40), (45, 170)])
        hits = list(record_hits(_FaultySignal(load, seed, self), load.duration_s, AEWIN))
        return hits[:: max(len(hits) // hit_count, 1)]


def _make_filter_fault(response: Callable[[NDArray[np.float64]], NDArray[np.floating]]) -> SensorFault:
    """Return a fault that applies `response`, a function from frequency in hertz to gain."""

    def apply_filter(volts, time_s):
        return np.fft.irfft(np.fft.rfft(volts) * response(np.fft.rfftfreq(volts.size, 1 / SAMPLE_RATE_HZ)), volts.size)

    return SensorFault(apply_filter)


def _make_tone_fault(amplitude_v: float, *frequencies_hz: float) -> SensorFault:
    """Return a fault that adds a tone at each of `frequencies_hz`. The nth has amplitude `amplitude_v` / n."""
    return SensorFault(
        lambda volts, time_s: (
            volts
            + sum(
                amplitude_v / harmonic * np.sin(2 * np.pi * frequency_hz * time_s)
                for harmonic, frequency_hz in enumerate(frequencies_hz, 1)
            )
        )
    )


# The threshold is 178 µV at the sensor, and a typical hit is about 55 µV RMS.
SENSOR_FAULTS = {
    "loose sensor (falls off above 10 kHz)": _make_filter_fault(
        lambda frequency_hz: 1 / np.hypot(1, frequency_hz / 10e3)
    ),
    "swapped sensor (resonant at 60 kHz)": _make_filter_fault(
        lambda frequency_hz: 1 / np.hypot(1 - (frequency_hz / 60e3) ** 2, frequency_hz / 60e3 / 4)
    ),
    "gain 20 dB too high": SensorFault(lambda volts, _: volts * 10),
    "clipping in the preamplifier, just over the threshold": SensorFault(
        lambda volts, _: (2 * volts).clip(-190e-6, 190e-6)
    ),
    "mains hum, 50 µV at 50 Hz with harmonics": _make_tone_fault(50e-6, 50, 150, 250),
    "pump, 20 µV at 2.9 kHz with harmonics": _make_tone_fault(20e-6, 2900, 5800, 8700),
}
