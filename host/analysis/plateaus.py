"""Finds the intervals in which the heat flux and the wall temperature are steady."""

from collections import deque
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from host.analysis.filters import Floats, compute_running_mean, estimate_noise, fit_slope, get_step_s
from host.analysis.measurements import Measurements

MIN_DURATION_S = 15.0
MIN_ROW_COUNT = 5
MIN_FLUX_W_CM2 = 1.0  # below it the heater is off
SMOOTHING_WINDOW_S = 2.0
BAND_FRACTION = 0.02  # the band's full width, relative to the flux
MIN_BAND_W_CM2 = 0.2
NOISE_RANGE_RATIO = 8  # the band is widened by this many standard deviations
MAX_DRIFT_FRACTION = 0.2  # of the band, over 50 to 90 % of the interval, where a ramp drifts by 0.4
MAX_WALL_DRIFT_C_S = 1 / 60
MIN_WALL_DRIFT_C = 0.5
MAX_GAP_S = 10.0


def find_plateaus(measurements: Measurements) -> list[slice]:
    """Return the rows of each plateau, in time order."""
    time_s, flux = measurements.time_s, measurements.flux_w_cm2
    smoothed = compute_running_mean(time_s, flux, SMOOTHING_WINDOW_S)
    noise = estimate_noise(flux) / np.sqrt(max(1, SMOOTHING_WINDOW_S / get_step_s(time_s)))
    bands = np.maximum(BAND_FRACTION * np.abs(smoothed), MIN_BAND_W_CM2)
    earliest_starts = _find_earliest_starts(smoothed, bands + NOISE_RANGE_RATIO * noise)
    gap_indices = np.flatnonzero(np.diff(time_s) > max(MAX_GAP_S, measurements.max_gap_s)) + 1
    pending_ranges, plateaus = list(pairwise([0, *gap_indices.tolist(), time_s.size])), []
    # The longest interval within the band is taken first, so that the edge of a step cannot split a plateau.
    while pending_ranges:
        low, high = pending_ranges.pop()
        if high - low < MIN_ROW_COUNT:
            continue
        starts = earliest_starts[low:high].clip(low)
        durations_s = time_s[low:high] - time_s[starts]
        longest = int(durations_s.argmax())
        if durations_s[longest] < MIN_DURATION_S:
            continue
        start, end = int(starts[longest]), low + longest + 1
        pending_ranges += [(low, start), (end, high)]
        row_count = end - start
        level, band = np.median(smoothed[start + row_count // 2 : end]), float(np.median(bands[start:end]))
        late_rows = slice(start + row_count // 2, end - row_count // 10)
        if level < MIN_FLUX_W_CM2 or _has_drift(time_s[late_rows], flux[late_rows], MAX_DRIFT_FRACTION * band):
            continue
        if _continues_ramp(flux, start, end, band + NOISE_RANGE_RATIO * noise):
            continue
        # The approach to the level, and the start of the next step, are left out.
        settled_indices = start + np.flatnonzero(np.abs(smoothed[start:end] - level) <= band / 4 + noise)
        if settled_indices.size < MIN_ROW_COUNT:
            continue
        rows = slice(int(settled_indices[0]), int(settled_indices[-1]) + 1)
        duration_s = float(np.ptp(time_s[rows]))
        max_wall_drift_c = max(MIN_WALL_DRIFT_C, MAX_WALL_DRIFT_C_S * duration_s)
        if not (duration_s < MIN_DURATION_S or _has_drift(time_s[rows], measurements.top_c[rows], max_wall_drift_c)):
            plateaus.append(_truncate_approach(time_s, flux, rows))
    return _exclude_approaches(sorted(plateaus, key=lambda rows: rows.start), flux, bands + NOISE_RANGE_RATIO * noise)


def _truncate_approach(time_s: Floats, flux: Floats, rows: slice) -> slice:
    """Return `rows` from the start, within their first half, that minimises the standard error of the mean `flux`."""
    deviations, counts = (flux[rows] - flux[rows].mean())[::-1], np.arange(1, rows.stop - rows.start + 1)
    variances = np.cumsum(deviations**2) / counts - (np.cumsum(deviations) / counts) ** 2
    durations_s = time_s[rows.stop - 1] - time_s[rows][::-1]
    is_allowed = (counts >= max(MIN_ROW_COUNT, counts.size / 2)) & (durations_s >= MIN_DURATION_S)
    return slice(rows.stop - 1 - int(np.where(is_allowed, variances / counts, np.inf).argmin()), rows.stop)


def _exclude_approaches(plateaus: list[slice], flux: Floats, max_ranges: Floats) -> list[slice]:
    """Return `plateaus` without those that lead to a much longer one at nearly the same `flux`.

    Noise can hide the drift in a short part of a slow approach.
    """
    retained = plateaus[-1:]
    for rows in reversed(plateaus[:-1]):
        following = retained[-1]
        is_near = abs(flux[rows].mean() - flux[following].mean()) < 2 * max_ranges[following].mean()
        if not (is_near and following.stop - following.start > 2 * (following.start - rows.start)):
            retained.append(rows)
    return retained[::-1]


def _continues_ramp(flux: Floats, start: int, end: int, max_range: float) -> bool:
    """Return whether rows `start` to `end` of `flux` are part of a slow ramp, even if noise hides their own drift.

    On a ramp, the equally long intervals before and after them differ from them by up to `max_range`, in one direction.
    """
    row_count = end - start
    intervals = (flux[max(0, start - row_count) : start], flux[start:end], flux[end : end + row_count])
    changes = np.diff([values.mean() for values in intervals if values.size >= row_count / 2]) / max_range
    return bool(changes.size and any(((sign * changes > 0.05) & (sign * changes < 1.3)).all() for sign in (1, -1)))


def _has_drift(time_s: Floats, values: Floats, max_drift: float) -> bool:
    """Return whether the line fitted to `values` changes by significantly more than `max_drift`. NaN does not."""
    slope, standard_error = fit_slope(time_s, values)
    return bool((abs(slope) - 2.5 * standard_error) * np.ptp(time_s) > max_drift)


def _find_earliest_starts(values: Floats, max_ranges: Floats) -> NDArray[np.intp]:
    """Return for each index the earliest start from which the range of `values` is within its `max_ranges`."""
    value_list, starts, start = values.tolist(), [], 0
    maxima: deque[int] = deque()
    minima: deque[int] = deque()
    for index, (value, max_range) in enumerate(zip(value_list, max_ranges.tolist(), strict=True)):
        while maxima and value_list[maxima[-1]] <= value:
            maxima.pop()
        while minima and value_list[minima[-1]] >= value:
            minima.pop()
        maxima.append(index)
        minima.append(index)
        while value_list[maxima[0]] - value_list[minima[0]] > max_range:
            start = (maxima if maxima[0] < minima[0] else minima).popleft() + 1
        starts.append(start)
    return np.array(starts, np.intp)
