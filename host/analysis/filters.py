"""Averages and noise estimates for time series."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CHUNK_ROWS = 1 << 14


def split_rows(row_count: int) -> list[slice]:
    """Return at least one slice of `CHUNK_ROWS` to cover `row_count` rows, to bound a computation's temporaries."""
    return [slice(start, start + CHUNK_ROWS) for start in range(0, max(row_count, 1), CHUNK_ROWS)]


def get_step_s(time_s: Floats) -> float:
    """Return the median interval of `time_s`, or 1 if it has no positive interval."""
    steps_s = np.diff(time_s)
    return float(np.median(steps_s[steps_s > 0])) if (steps_s > 0).any() else 1.0


def estimate_noise(values: Floats) -> float:
    """Return the standard deviation of the white noise in `values`, from their second differences.

    It is a trimmed mean, since a median would be zero for a quantized signal.
    """
    if values.size < 5:
        return 0.0
    magnitudes = np.sort(np.abs(np.diff(values, 2)))
    return float(magnitudes[: magnitudes.size * 4 // 5].mean() / (0.5591 * np.sqrt(6)))


def compute_running_mean(time_s: Floats, values: Floats, window_s: float) -> Floats:
    """Return the mean of `values`, which must be finite, over `window_s` centred on each of `time_s`."""
    starts, ends = time_s.searchsorted(time_s - window_s / 2), time_s.searchsorted(time_s + window_s / 2, "right")
    sums = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((sums[ends] - sums[starts]) / (ends - starts))


def detect_spikes(values: Floats, threshold: float) -> NDArray[np.bool_]:
    """Return which `values` differ by more than `threshold` from the median of the five around them."""
    medians = np.median(sliding_window_view(np.pad(values, 2, "edge"), 5), axis=1)
    return np.asarray(np.abs(values - medians) > threshold)


def fit_slope(x: Floats, y: Floats) -> tuple[float, float]:
    """Return the least-squares slope of `y` against `x` and its standard error. Both are 0 without 3 distinct `x`."""
    if x.size < 3 or not np.ptp(x):
        return 0.0, 0.0
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    return float(slope), float(np.sqrt(np.sum((y - slope * x) ** 2) / (x.size - 2) / (x @ x)))
