"""A hit's spectrum in physical units: the feature extractor for both training and prediction."""

from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.signal.acquisition import Acquisition
from edge.signal.batch import HitBatch
from edge.signal.partial_fft import PartialRfft

BAND_PER_DB = float(np.log(10)) / 10  # bands are natural logarithms of power


class FeatureDefinition(msgspec.Struct, frozen=True, kw_only=True):
    """Features in hertz and volts, so that one model serves recorders with different rates and gains."""

    duration_s: float  # of the waveform that is transformed; bins are 1 / duration_s apart
    band_edges_hz: tuple[float, ...]  # a band holds the bins from one edge up to, but not including, the next
    floor_v2_hz: float  # added to every band, so that noise below it cannot change a low-power band
    at_sensor: bool  # volts are at the sensor; with an unknown gain they are at the preamplifier's output
    magnitude_bins: int = 0  # the paper's features: this many bins of 2/L x |FFT|, which replace bands as the input

    @property
    def inputs(self) -> int:
        return self.magnitude_bins or len(self.band_edges_hz) - 1

    @property
    def max_frequency_hz(self) -> float:
        return max(self.band_edges_hz[-1], self.magnitude_bins / self.duration_s)


def compute_quantization_noise_v2_hz(step_v: float, sample_rate_hz: float) -> float:
    """Return an ideal ADC's noise density in V²/Hz: `step_v`² / 12, uniform up to half of `sample_rate_hz`."""
    return step_v**2 / 6 / sample_rate_hz


def compute_band_edges_hz(acquisition: Acquisition, max_frequency_hz: float, band_count: int) -> tuple[float, ...]:
    """Return the edges of at most `band_count` bands, log-spaced above the first few bins.

    They end at `max_frequency_hz`, or at the Nyquist frequency of `acquisition` if that is lower.
    """
    max_bin = min(round(max_frequency_hz * acquisition.duration_s), acquisition.samples_per_hit // 2)
    if max_bin < 3:
        raise UserError(
            f"Hits of {acquisition.duration_s * 1e3:.3g} ms have too few FFT bins below {max_frequency_hz:g} Hz "
            f"({max_bin}; the minimum is 3). "
            "Raise --max-frequency."
        )
    offset_bins = max_bin / 50  # below it, bands would be narrower than one or two bins
    bins = np.unique(np.rint(np.geomspace(1 + offset_bins, max_bin + offset_bins, band_count + 1) - offset_bins))
    return tuple((bins / acquisition.duration_s).tolist())


class Features(NamedTuple):
    """One row for each hit. That of a hit with no valid waveform is NaN."""

    inputs: NDArray[np.float32]  # of the network
    bands: NDArray[np.float32]  # each band's log power density, in ln V²/Hz


class FeatureExtractor:
    """Computes the features of `definition`. Raises `UserError` if `acquisition` cannot provide them."""

    def __init__(self, definition: FeatureDefinition, acquisition: Acquisition) -> None:
        sample_rate_hz = acquisition.sample_rate_hz
        sample_count = round(definition.duration_s * sample_rate_hz)
        edge_bins = [round(edge * definition.duration_s) for edge in definition.band_edges_hz]
        bin_count = max(edge_bins[-1], definition.magnitude_bins)
        if sample_count > acquisition.samples_per_hit:
            raise UserError(
                f"the hits are too short: {acquisition.duration_s * 1e3:.4g} ms, and the model needs "
                f"{definition.duration_s * 1e3:.4g} ms. Record longer waveforms, or train on hits of this length, "
                "which `train --rig FILE` does."
            )
        if bin_count > sample_count // 2:
            raise UserError(
                f"the band is too narrow: the hits reach {sample_rate_hz / 2e3:.4g} kHz, and the model needs "
                f"{bin_count / definition.duration_s / 1e3:.4g} kHz. "
                "Raise the sample rate, or train with a lower --max-frequency, which `train --rig FILE` sets."
            )
        self._gain = 1.0
        if definition.at_sensor:
            if acquisition.gain_db is None:
                raise UserError("the preamplifier's gain is unknown, and the model needs it. Import with --gain-db.")
            self._gain = 10 ** (acquisition.gain_db / 20)

        self._transform = PartialRfft(sample_count, bin_count)
        self._magnitude_bins, self._band_bin_count = definition.magnitude_bins, edge_bins[-1]
        # Offsets into the spectrum seen as (real, imaginary) pairs.
        self._band_starts = 2 * np.array(edge_bins[:-1])
        widths = np.array([high - low for low, high in pairwise(edge_bins)])
        self._density_scale = 2 * sample_count / (sample_rate_hz * widths[None] * self._gain**2)
        # The recorder's quantization noise counts toward the floor, so every recorder has the same one.
        noise_v2_hz = compute_quantization_noise_v2_hz(acquisition.step_v / self._gain, sample_rate_hz)
        # 0-d arrays, since numpy would convert a Python float on every call.
        self._floor_offset = np.array(definition.floor_v2_hz - noise_v2_hz)
        self._min_density = np.array(definition.floor_v2_hz / 2)

    def __call__(self, batch: HitBatch) -> Features:
        """Return the features of `batch`. Several threads may call this at once."""
        spectra, volts_per_count = self._transform(batch.waveforms), batch.volts_per_count[:, None]
        components = spectra[:, : self._band_bin_count].view(np.float32)
        density = np.add.reduceat(components * components, self._band_starts, axis=1).astype(np.float64)
        density *= self._density_scale
        density *= volts_per_count * volts_per_count
        density += self._floor_offset
        bands = np.log(np.maximum(density, self._min_density)).astype(np.float32)
        if not self._magnitude_bins:
            return Features(bands, bands)
        magnitudes = np.abs(spectra[:, : self._magnitude_bins])
        magnitudes[:, 0] = 0  # removing the mean changes this bin alone
        magnitudes *= (2 * volts_per_count / self._gain).astype(np.float32)
        return Features(magnitudes, bands)
