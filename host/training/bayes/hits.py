"""Segments concatenated into flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from host.training.dataset import Segment

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class HitTable:
    """The hits of several segments, with one array row for each hit."""

    run_indices: NDArray[np.int64]
    history_counts: NDArray[np.int64]  # the number of earlier hits in the same segment
    time_s: Floats
    bands: Floats
    labels: Floats

    def __len__(self) -> int:
        return self.labels.size

    @cached_property
    def weights(self) -> Floats:
        """Weights that sum to 1 over the labelled hits. A run's total is proportional to the root of its hit count."""
        is_labelled = np.isfinite(self.labels)
        weights = is_labelled / np.sqrt(np.bincount(self.run_indices, is_labelled).clip(1))[self.run_indices]
        return weights / weights.sum()

    def select_scored(self, window: int) -> NDArray[np.bool_]:
        """Return a mask of the labelled hits that complete a `window` of hits."""
        return np.isfinite(self.labels) & (self.history_counts >= window - 1)

    def compute_moving_average(self, values: Floats, time_constant_hits: float, normalize: bool = True) -> Floats:
        """Return the exponential moving average of the rows of `values`, restarted at each segment.

        With `normalize`, it is an average of the rows so far. Without, it starts from zero.
        """
        decay = 1 - 1 / time_constant_hits
        averages = lfilter([1 - decay], [1, -decay], values, axis=0)
        # Subtract the decayed remainder of the preceding segments.
        previous_end_indices = np.arange(len(self)) - self.history_counts - 1
        remainder = decay ** (self.history_counts + 1.0)
        averages = averages.T - averages[previous_end_indices].T * np.where(previous_end_indices < 0, 0, remainder)
        return (averages / (1 - remainder) if normalize else averages).T


def concatenate_segments(segments: Sequence[Segment]) -> HitTable:
    """Return the hits of `segments`, in order."""
    return HitTable(
        np.concatenate([np.full(len(segment), segment.run_index) for segment in segments]),
        np.concatenate([np.arange(len(segment)) for segment in segments]),
        np.concatenate([segment.time_s for segment in segments]),
        np.concatenate([segment.bands for segment in segments]),
        np.concatenate([segment.labels for segment in segments]),
    )
