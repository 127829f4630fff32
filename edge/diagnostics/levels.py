"""The AE input's background level, and the detection threshold for it."""

import math
from collections.abc import Sequence

import numpy as np

from edge.acquisition.source import Counts, SampleBlock
from edge.signal.acquisition import Acquisition

# Gaussian noise in a 125 kHz band exceeds 5.6 standard deviations about once a minute.
NOISE_MARGIN_DB = 15.0
_SEGMENT_SAMPLES = 2000
_QUANTIZATION_RMS_COUNTS = 12**-0.5


def counts_to_db(counts: float, acquisition: Acquisition) -> float:
    """Return the amplitude `counts` in dB AE at the sensor, with the quantization noise as its minimum."""
    assert acquisition.gain_db is not None
    return 20 * math.log10(max(counts, _QUANTIZATION_RMS_COUNTS) * acquisition.step_v / 1e-6) - acquisition.gain_db


def split_into_segments(blocks: Sequence[SampleBlock], sample_count: int) -> Counts:
    """Return the samples of `blocks` in rows of `sample_count`, or fewer if no gapless part is that long.

    No row spans a gap: the remainder of each gapless part is discarded.
    """
    groups: list[list[Counts]] = []
    for block in blocks:
        if not (block.is_contiguous and groups):
            groups.append([])
        groups[-1].append(block.counts)
    parts = [np.concatenate(group) for group in groups]
    sample_count = min(sample_count, max(part.size for part in parts))
    return np.concatenate([part[: part.size // sample_count * sample_count] for part in parts]).reshape(
        -1, sample_count
    )


def compute_background_db(blocks: Sequence[SampleBlock], acquisition: Acquisition) -> float:
    """Return the RMS, in dB AE, of the median segment of `blocks`. Occasional hits do not raise it."""
    segments = split_into_segments(blocks, _SEGMENT_SAMPLES).astype(np.float32)
    return counts_to_db(float(np.sqrt(np.median((segments**2).mean(axis=1)))), acquisition)


def suggest_threshold_db(background_db: float) -> int:
    """Return the lowest threshold, in dB AE, that noise with an RMS of `background_db` rarely reaches."""
    return math.ceil(background_db + NOISE_MARGIN_DB)
