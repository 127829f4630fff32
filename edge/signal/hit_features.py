"""The classical features of a hit's waveform."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.signal.acquisition import Acquisition
from edge.signal.batch import HitBatch


class HitFeatures(NamedTuple):
    """One element for each hit. The last three are NaN if the threshold is unknown or is not reached."""

    peak_v: NDArray[np.float64]  # the largest absolute value, at the preamplifier's output
    energy_v2_s: NDArray[np.float64]  # the integral of the squared signal, at the preamplifier's output
    rise_time_s: NDArray[np.float64]  # from the first crossing to the peak
    duration_s: NDArray[np.float64]  # from the first crossing to the last
    counts: NDArray[np.float64]  # upward crossings of the positive threshold


def measure_hits(batch: HitBatch, acquisition: Acquisition) -> HitFeatures:
    """Return the features of `batch`, using the sample rate and threshold of `acquisition`."""
    _, waveforms, volts_per_count = batch
    magnitudes = compute_magnitudes(waveforms)
    peak_indices = magnitudes.argmax(axis=1)
    peak_v = magnitudes[np.arange(len(waveforms)), peak_indices] * volts_per_count
    interval_s = 1 / acquisition.sample_rate_hz
    # `float_power` rounds as a scalar's `**` does, so that a source imports to the same rows as in earlier releases.
    energy_v2_s = compute_sums_of_squares(waveforms) * np.float_power(volts_per_count, 2) * interval_s
    timing = np.full((3, len(waveforms)), np.nan)
    threshold_v = acquisition.threshold_v
    if threshold_v is not None and (reaches_threshold := peak_v >= threshold_v).any():
        # The largest count under the threshold. Single precision absorbs the rounding error of the division.
        threshold_counts = (threshold_v / volts_per_count[reaches_threshold, None]).astype(np.float32)
        max_counts = np.zeros((len(waveforms), 1), np.int16)
        max_counts[reaches_threshold] = np.ceil(threshold_counts) - 1
        is_crossing, is_positive = magnitudes > max_counts.view(np.uint16), waveforms > max_counts
        first_indices = is_crossing.argmax(axis=1)
        last_indices = np.array([row.tobytes().rfind(1) for row in is_crossing])  # a reversed argmax would copy slowly
        crossing_counts = [np.count_nonzero(row) for row in is_positive[:, 1:] > is_positive[:, :-1]]
        timing[:2] = (peak_indices - first_indices) * interval_s, (last_indices - first_indices) * interval_s
        timing[2] = crossing_counts + is_positive[:, 0]
        timing[:, ~reaches_threshold] = np.nan
    return HitFeatures(peak_v, energy_v2_s, *timing)


def compute_magnitudes(waveforms: NDArray[np.int16]) -> NDArray[np.uint16]:
    """Return the absolute values of `waveforms`. That of -32768 wraps to itself, which is 32768 when unsigned."""
    return np.abs(waveforms.astype(np.int16, casting="same_kind", copy=False)).view(np.uint16)


def compute_sums_of_squares(waveforms: NDArray[np.int16]) -> NDArray[np.float64]:
    """Return the sum of the squared counts of each row of `waveforms`."""
    counts = waveforms.astype(np.float32)
    return (counts[:, None, :] @ counts[:, :, None])[:, 0, 0].astype(np.float64)  # numpy 1 has no vecdot
