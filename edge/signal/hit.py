"""A hit, and its conversions from volts and to dB AE."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Hit(NamedTuple):
    """One AE hit: its time, waveform and scale."""

    time_s: float  # of the first threshold crossing, from the start of the run
    waveform: NDArray[np.int16]  # zero-centred counts
    volts_per_count: float  # at the preamplifier's output
    clipped: bool = False  # the waveform reached the end of the recorder's range


def compute_amplitude_db(peak_v: NDArray[np.float64], gain_db: float | None) -> NDArray[np.float64]:
    """Return `peak_v` in dB AE (re 1 µV at the sensor). NaN if `gain_db` is None or the peak is zero."""
    return 20 * np.log10(np.where(peak_v > 0, peak_v, np.nan) / 1e-6) - (np.nan if gain_db is None else gain_db)


def hit_from_volts(time_s: float, volts: NDArray[np.floating], clipped: bool = False) -> Hit:
    """Return a hit at `time_s` seconds whose waveform is `volts` as int16, scaled to its peak.

    If any sample is NaN or infinite, `volts_per_count` is NaN, and `Predictor` returns `State.NO_WAVEFORM`.
    """
    volts_per_count = float(np.abs(volts).max(initial=0)) / 32767 or 1.0
    if not math.isfinite(volts_per_count):
        return Hit(time_s, np.zeros(len(volts), np.int16), math.nan, clipped)
    return Hit(time_s, np.rint(volts / volts_per_count).astype(np.int16), volts_per_count, clipped)
