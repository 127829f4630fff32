"""Interpolation of time series that have gaps."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def interpolate_series(at_s: ArrayLike, time_s: ArrayLike, values: ArrayLike, max_gap_s: float) -> NDArray[np.float64]:
    """Return the series (`time_s`, `values`) linearly interpolated at the times `at_s`.

    `time_s` must increase. The result is NaN outside it, next to a NaN, and inside a gap longer than `max_gap_s`.
    """
    query_times, times = np.asarray(at_s, dtype=np.float64), np.asarray(time_s, dtype=np.float64)
    if times.size < 2:
        return np.full(query_times.shape, np.nan)
    interpolated = np.interp(query_times, times, np.asarray(values, dtype=np.float64), left=np.nan, right=np.nan)
    next_indices = times.searchsorted(query_times).clip(1, times.size - 1)
    return np.where(times[next_indices] - times[next_indices - 1] <= max_gap_s, interpolated, np.nan)
