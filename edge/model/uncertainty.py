"""Prediction intervals and out-of-distribution detection."""

from bisect import bisect

import numpy as np
from numpy.typing import NDArray

from edge.model.manifest import Interval, OutlierDetectorParameters


def interpolate_offsets(interval: Interval, flux: float) -> tuple[float, float]:
    """Return how far `interval` extends below and above `flux`, in W/cm²: `numpy.interp`, but faster for a scalar."""
    knots, below, above = interval.flux_w_cm2, interval.below_w_cm2, interval.above_w_cm2
    upper_index = bisect(knots, flux)
    if upper_index == 0:
        return below[0], above[0]
    lower_index = upper_index - 1
    if upper_index == len(knots):
        return below[-1], above[-1]
    fraction = (flux - knots[lower_index]) / (knots[upper_index] - knots[lower_index])
    return (
        below[lower_index] + fraction * (below[upper_index] - below[lower_index]),
        above[lower_index] + fraction * (above[upper_index] - above[lower_index]),
    )


class MahalanobisTracker:
    """The squared Mahalanobis distance of the recent hits' average bands from the training data."""

    def __init__(self, parameters: OutlierDetectorParameters) -> None:
        self._centre = np.array(parameters.centre, np.float32)
        self._decay = np.float32(1 - 1 / parameters.average_hits)
        self._whitening = (np.array(parameters.whitening) / parameters.average_hits).astype(np.float32)
        self._decayed_sum = np.zeros_like(self._centre)

    def reset(self) -> None:
        """Clear the moving average."""
        self._decayed_sum[:] = 0

    def update(self, bands: NDArray[np.float32]) -> float:
        """Add one hit's `bands` (ln V²/Hz) to the moving average, and return its squared distance."""
        decayed_sum = self._decayed_sum
        decayed_sum *= self._decay
        decayed_sum += bands
        decayed_sum -= self._centre
        whitened = self._whitening.dot(decayed_sum)
        return float(whitened.dot(whitened))
