"""Detects an audio input that carries nothing in the upper part of its band, as after resampling from a lower rate."""

from collections.abc import Sequence

import numpy as np

from edge.acquisition.source import SampleBlock, SampleSource
from edge.diagnostics.levels import split_into_segments
from edge.model.manifest import Manifest
from edge.system.check_result import CheckResult, Severity

_FFT_SIZE = 1024
_BINS_PER_BAND = 8  # 1.5 kHz at 192 kS/s
_MIN_PASSBAND_BANDS = 4
_TRANSITION_BANDS = 4
_MIN_DROP_DB = 25.0  # across the transition; no sensor's or amplifier's response falls this steeply
_QUANTIZATION_MARGIN_DB = 6.0  # a real 24-bit converter's noise is at least 20 dB above its quantization noise


def find_cutoff_hz(blocks: Sequence[SampleBlock], sample_rate_hz: float) -> float | None:
    """Return the frequency above which the 24-bit `blocks` hold not even analogue noise, or None if there is none."""
    window = np.blackman(_FFT_SIZE)
    spectra = np.fft.rfft(split_into_segments(blocks, _FFT_SIZE) * window)[:, 1:]
    # The median over time and over each band's bins excludes hits and tones. 0 dB is the quantization noise.
    power = (np.abs(spectra) ** 2 * 12 / (window @ window)).reshape(len(spectra), -1, _BINS_PER_BAND)
    levels_db = 10 * np.log10(np.maximum(np.median(power, axis=(0, 2)), 1.0))
    passband_db = np.minimum.accumulate(levels_db)
    stopband_db = np.maximum.accumulate(levels_db[::-1])[::-1]
    for band_index, level_db in enumerate(stopband_db):
        passband_index = band_index - _TRANSITION_BANDS - 1
        if level_db < _QUANTIZATION_MARGIN_DB or (
            passband_index >= _MIN_PASSBAND_BANDS - 1 and level_db < passband_db[passband_index] - _MIN_DROP_DB
        ):
            return band_index * _BINS_PER_BAND * sample_rate_hz / _FFT_SIZE
    return None


def check_bandwidth(source: SampleSource, manifest: Manifest | None, usable_hz: float) -> CheckResult:
    """Return whether `source` has a signal wherever the model of `manifest` reads it, or else up to `usable_hz`."""
    blocks = source.read_test_blocks()
    if all(block.counts.min() == block.counts.max() for block in blocks):
        return CheckResult("bandwidth", Severity.SKIPPED, "Needs signal.")
    required_hz = manifest.features.max_frequency_hz if manifest else usable_hz
    cutoff_hz = find_cutoff_hz(blocks, source.acquisition.sample_rate_hz)
    # A converter's own filter attenuates the band above `usable_hz`.
    if cutoff_hz is None or cutoff_hz >= min(required_hz, usable_hz):
        return CheckResult("bandwidth", Severity.OK, f"signal or noise up to {required_hz / 1e3:.0f} kHz")
    text = f"The input is empty above about {cutoff_hz / 1e3:.0f} kHz"
    hint = "It is resampled or filtered: use the interface's hw: device, at its native sample_rate_hz."
    if manifest:
        text += f", and the model reads up to {required_hz / 1e3:.0f} kHz"
    return CheckResult("bandwidth", Severity.FATAL if manifest else Severity.FAILED, f"{text}. {hint}")
