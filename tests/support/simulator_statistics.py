"""Published AE statistics of the Hit2Flux lab, and the same statistics of the simulator."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits

SAMPLE_RATE_HZ = AEWIN.acquisition.sample_rate_hz
# Whole-stream averages of two runs on flat copper, at the middle of each band of flux.
FLUX_W_CM2 = (30, 50, 75, 105, 135, 175)
RMS_MV = (0.9, 1.0, 1.5, 1.8, 2.2, 2.0)
CENTROID_KHZ = (7.2, 7.5, 8.2, 9.0, 9.3, 9.7)
HIT_RATE_HZ = ((30, 45, 60, 75, 90, 214), (3, 7, 10, 12, 15, 16))  # of a steady-state series, against flux


class SignalStatistics(NamedTuple):
    """At each of FLUX_W_CM2, the mean over the seeds."""

    rms_mv: NDArray[np.float64]
    centroid_khz: NDArray[np.float64]
    hit_rate_hz: NDArray[np.float64]


def make_steady_signal(flux: float, seed: int) -> AcousticSignal:
    """Return the AE signal for `seed` at a constant `flux` in W/cm²."""
    return AcousticSignal(make_piecewise_load([(0, flux), (1, flux)]), seed, SAMPLE_RATE_HZ)


def measure_simulator(seeds: Iterable[int], duration_s: int) -> SignalStatistics:
    """Return the statistics of `duration_s` seconds of signal, averaged over `seeds`."""

    def measure_signal(flux: float, seed: int) -> tuple[float, float, float]:
        signal = make_steady_signal(flux, seed)
        volts = signal.read(0, int(duration_s * SAMPLE_RATE_HZ))
        signal.read = lambda first_sample, sample_count: volts[first_sample:][:sample_count]  # render it only once
        millivolts = volts.reshape(-1, 8000) * 1e5  # after 40 dB
        power = (np.abs(np.fft.rfft(millivolts)) ** 2).sum(axis=0)
        hit_count = sum(1 for _ in record_hits(signal, duration_s, AEWIN))
        return (
            millivolts.std(),
            np.average(np.fft.rfftfreq(8000, 1e3 / SAMPLE_RATE_HZ), weights=power),
            hit_count / duration_s,
        )

    return SignalStatistics(*np.mean([[measure_signal(flux, seed) for flux in FLUX_W_CM2] for seed in seeds], axis=0).T)
