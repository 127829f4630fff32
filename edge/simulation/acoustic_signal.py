"""The continuous signal at an AE sensor on a boiling chamber.

Clusters of bubbles excite the chamber's modes above a steady background. Their rate and the overall level saturate as
flux rises, while the spectrum keeps shifting up. Each cluster excites the modes differently, each run has its own
coupling, and both level and spectrum drift. The constants follow the Hit2Flux lab's public data; every accuracy
figure in the docs depends on them, so they are not to be changed to improve a model's scores.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.simulation.load import BoilingSource

# The signal is overlap-added from random spectra. A hop is a whole number of samples at 1 MS/s and at 781,250 S/s,
# so one signal can be recorded at either rate.
HOP_S = 8.192e-3
_BIN_COUNT = 2048  # to 125 kHz, the front end's low-pass corner
_CLUSTER_HOPS = 3
_CHUNK_CLUSTERS = 8
_CHUNK_HOPS = _CLUSTER_HOPS * _CHUNK_CLUSTERS

_FLUX_W_CM2 = (0, 4, 10, 30, 50, 75, 105, 135, 175, 260)
_RELATIVE_RMS = (0, 0.05, 0.3, 0.9, 1.05, 1.5, 1.8, 2.1, 2.1, 2.1)  # relative whole-stream RMS
_CLUSTERS_PER_S = (0, 0, 4, 4.6, 9.4, 11, 11.3, 10.4, 10.4, 10.4)
# Power fractions: the modes at 1-2 kHz, those at 20-25 kHz, and broadband noise. The remainder is near 8 kHz.
_LOW_BAND_FRACTION = (0.24, 0.236, 0.23, 0.205, 0.185, 0.155, 0.125, 0.105, 0.085, 0.055)
_HIGH_BAND_FRACTION = (0.034, 0.035, 0.037, 0.045, 0.053, 0.068, 0.084, 0.089, 0.089, 0.09)
_BROADBAND_FRACTION = (0.003, 0.0033, 0.004, 0.0062, 0.0088, 0.0125, 0.018, 0.025, 0.036, 0.07)
# Of the outer two modes near 8 kHz, the upper one's fraction: smaller bubbles resonate at higher frequencies.
_UPPER_MODE_FRACTION = (0.2, 0.21, 0.23, 0.29, 0.355, 0.44, 0.55, 0.65, 0.76, 0.89)

_BACKGROUND_V = 9e-6  # RMS at a relative level of 1
_CLUSTER_V = 52e-6  # RMS at a relative level of 2: it just reaches 45 dB AE
_NOISE_V = 3e-6  # the preamplifier's own noise, at its input
_CRISIS_DB = 17.0
_MODE_BAND_INDICES = [0, 0, 1, 1, 1, 2, 2, 2, 3]


@dataclass(frozen=True)
class Chamber:
    """The acoustic parameters of one rig. Variations are standard deviations."""

    modes_hz: tuple[float, ...] = (1150, 1900, 5700, 7900, 10_100, 20_500, 22_800, 25_000)  # by band: 2, 3 and 3
    gain_db: float = 0.0
    cluster_level_db: float = 2.0  # from cluster to cluster
    cluster_mode_db: float = 0.5  # each mode, from cluster to cluster
    cluster_flux: float = 0.06  # the local flux at a cluster, as a fraction of the mean
    run_gain_db: float = 1.3  # the sensor's coupling, from run to run
    run_mode_db: float = 0.08  # each mode, from run to run
    run_detune: float = 0.004  # all modes' frequencies, from run to run
    drift_db: float = 0.4
    drift_flux: float = 0.015


def _convert_db_to_amplitude(decibels: NDArray[np.float64] | float) -> NDArray[np.float64]:
    return np.power(10.0, np.divide(decibels, 20))


def _compute_mode_spectra(modes_hz: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return the power in each bin, with a row for each of `modes_hz` and for broadband noise. Rows sum to one."""
    frequency_hz = np.arange(_BIN_COUNT) / (2 * HOP_S)
    widths_hz = 300 + 0.075 * modes_hz.clip(max=14_000)
    modes = (1 + ((frequency_hz - modes_hz[:, None]) / widths_hz[:, None]) ** 2) ** -2
    sensor_response = 1 + 3 / (1 + ((frequency_hz - 28_000) / 5000) ** 2)  # an R3a is resonant at 28 kHz
    spectra = (
        np.vstack([modes, sensor_response / (1 + (frequency_hz / 24_000) ** 4)])
        * frequency_hz**2
        / (frequency_hz**2 + 400**2)
    )
    return (spectra / spectra.sum(axis=1, keepdims=True)).astype(np.float32)


class AcousticSignal:
    """The sensor voltage under `load` in `chamber`. `seed` determines the signal, at any `sample_rate_hz`."""

    def __init__(self, load: BoilingSource, seed: int, sample_rate_hz: float, chamber: Chamber | None = None) -> None:
        self._load, self._seed, self._chamber = load, seed, chamber or Chamber()
        self._hop_samples = round(HOP_S * sample_rate_hz)
        rng, chamber = np.random.default_rng([seed, 2]), self._chamber
        self._gain_db = chamber.gain_db + rng.normal(0, chamber.run_gain_db)
        self._mode_db = rng.normal(0, chamber.run_mode_db, 9)
        self._mode_spectra = _compute_mode_spectra(np.array(chamber.modes_hz) * rng.normal(1, chamber.run_detune))
        self._drift_hz, self._drift_phase = 1 / rng.uniform(25, 250, (2, 4)), rng.uniform(0, 2 * np.pi, (2, 4))
        self._window = np.sin(np.pi * np.arange(2 * self._hop_samples) / (2 * self._hop_samples)).astype(np.float32)
        self._chunks: dict[int, NDArray[np.float32]] = {}

    def read(self, first_sample: int, sample_count: int) -> NDArray[np.float32]:
        """Return `sample_count` samples from index `first_sample`, in volts at the sensor."""
        volts = np.zeros(sample_count, np.float32)
        stride, end_sample = _CHUNK_HOPS * self._hop_samples, first_sample + sample_count
        # Chunk i starts one hop before i x stride, where its first frame fades in.
        for chunk_index in range(max(first_sample // stride, 0), (end_sample + self._hop_samples - 1) // stride + 1):
            if chunk_index not in self._chunks:
                self._chunks = dict(list(self._chunks.items())[-1:]) | {chunk_index: self._render_chunk(chunk_index)}
            chunk, start = self._chunks[chunk_index], chunk_index * stride - self._hop_samples
            overlap_start, overlap_end = max(first_sample, start), min(end_sample, start + chunk.size)
            overlap = chunk[overlap_start - start : overlap_end - start]
            volts[overlap_start - first_sample : overlap_end - first_sample] += overlap
        return volts

    def _render_chunk(self, chunk_index: int) -> NDArray[np.float32]:
        rng = np.random.default_rng([self._seed, 3, chunk_index])
        time_s = (chunk_index * _CHUNK_CLUSTERS + np.arange(_CHUNK_CLUSTERS)) * _CLUSTER_HOPS * HOP_S
        power = self._compute_mode_power(time_s, rng).astype(np.float32) @ self._mode_spectra + np.float32(
            _NOISE_V**2 / _BIN_COUNT
        )
        spectra = rng.standard_normal((_CHUNK_HOPS, 2 * _BIN_COUNT), np.float32).view(np.complex64)
        spectra *= np.sqrt(power).repeat(_CLUSTER_HOPS, axis=0) * np.float32(self._hop_samples)
        spectra[:, 0] = 0
        # numpy uses SIMD only for input that it does not have to pad.
        padded_spectra = np.zeros((_CHUNK_HOPS, max(self._hop_samples + 1, _BIN_COUNT)), np.complex64)
        padded_spectra[:, :_BIN_COUNT] = spectra
        frames = np.fft.irfft(padded_spectra, 2 * self._hop_samples) * self._window
        chunk = np.zeros((_CHUNK_HOPS + 1, self._hop_samples), np.float32)
        chunk[:-1] = frames[:, : self._hop_samples]
        chunk[1:] += frames[:, self._hop_samples :]
        return chunk.ravel()

    def _compute_mode_power(self, time_s: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.float64]:
        """Return the mean-square voltage of each mode, with a row for each of `time_s`."""
        chamber, cluster_count = self._chamber, time_s.size
        drift = np.sin(2 * np.pi * self._drift_hz * time_s[:, None, None] + self._drift_phase).sum(axis=2) / np.sqrt(2)
        flux = self._load.get_boiling_flux_at(time_s) * (1 + chamber.drift_flux * drift[:, 0])

        level = np.interp(flux, _FLUX_W_CM2, _RELATIVE_RMS)
        active_mask = rng.random(cluster_count) < np.interp(flux, _FLUX_W_CM2, _CLUSTERS_PER_S) * _CLUSTER_HOPS * HOP_S
        cluster_db = rng.normal(0, chamber.cluster_level_db, cluster_count)
        if self._load.crisis_s is not None:
            cluster_db += _CRISIS_DB * np.exp(-(((time_s - self._load.crisis_s - 0.7) / 0.5) ** 2))
        cluster_v = active_mask * _CLUSTER_V * (level / 2) ** 0.15 * _convert_db_to_amplitude(cluster_db)
        volts = np.hypot(_BACKGROUND_V * level, cluster_v) * _convert_db_to_amplitude(
            self._gain_db + chamber.drift_db * drift[:, 1]
        )

        local_flux = flux * rng.normal(1, chamber.cluster_flux, cluster_count)
        low, high, broadband, upper = (
            np.interp(local_flux, _FLUX_W_CM2, table)
            for table in (_LOW_BAND_FRACTION, _HIGH_BAND_FRACTION, _BROADBAND_FRACTION, _UPPER_MODE_FRACTION)
        )
        remainder = 1 - low - high - broadband
        middle = (0.6 * remainder * (1 - upper), 0.4 * remainder, 0.6 * remainder * upper)
        power_fractions = np.column_stack([*[low / 2] * 2, *middle, *[high / 3] * 3, broadband])
        excitation_db = self._mode_db + rng.normal(0, chamber.cluster_mode_db, power_fractions.shape)
        excitation_db += self._load.get_band_gains_db_at(time_s)[:, _MODE_BAND_INDICES]
        excitation = _convert_db_to_amplitude(excitation_db)
        return power_fractions * (volts[:, None] * excitation) ** 2
