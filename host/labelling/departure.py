"""Find the departure from nucleate boiling: the instant at which the wall starts to run away and the flux to fall.

A change of heater power moves the wall temperature and the flux in the same direction. Only a vapour film moves them
in opposite directions.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from edge.runs import Run
from host.labelling.activity import Floats

STEP_S = 0.5  # of the resampled series, unless the log is slower
MAX_GAP_S = 10.0  # unknown rows are interpolated across for this long
WINDOWS_S = (2, 4, 8, 16, 32)
MIN_WALL_RISE_C = 5.0  # measured nucleate boiling fluctuates by up to 3 °C
MIN_RELATIVE_FLUX_FALL = 0.04
MIN_FLUX_W_CM2 = 5.0  # below the CHF of dielectric fluids, and about the error that thermocouple offsets cause
MIN_NOISE_RATIO = 6.0
NOISE_BLOCK_SIZE = 48
ONSET_SLOPE_RATIO = 0.3  # the runaway starts where the wall's slope reaches this fraction of its maximum

_WALL_NAME = re.compile(r"wall|surf", re.I)
_SUPERHEAT_NAME = re.compile(r"super", re.I)


def get_departure_s(run: Run) -> float | None:
    """Return the departure stored in `run`, or else the one found in its temperatures, or None if it has none."""
    info = run.info
    if info.departure_s is not None:
        return info.departure_s
    time_s, celsius, flux_w_cm2, wall_c = run.temperatures()
    positions_mm = [probe["position_mm"] for probe in (info.rig or {}).get("probes", ())]
    wall_c = select_wall_c(wall_c, celsius, info.temperature_columns, info.probe_columns, positions_mm)
    return find_departure_s(time_s, flux_w_cm2, wall_c)


def select_wall_c(
    wall_c: Floats, celsius: Floats, names: Sequence[str], probe_names: Sequence[str], positions_mm: Sequence[float]
) -> Floats:
    """Return `wall_c`, or where it is all NaN, the column of `celsius` that is nearest the surface, if there is one.

    That is the top one of `probe_names`, which are at `positions_mm`, or else the only column named as the wall.
    """
    if not np.isnan(wall_c).all():
        return wall_c
    if probe_names and len(probe_names) == len(positions_mm):
        return celsius[:, names.index(probe_names[int(np.argmax(positions_mm))])]
    indices = [i for i, name in enumerate(names) if _WALL_NAME.search(name) and not _SUPERHEAT_NAME.search(name)]
    return celsius[:, indices[0]] if len(indices) == 1 else wall_c


def find_departure_s(time_s: ArrayLike, flux_w_cm2: ArrayLike, wall_c: ArrayLike) -> float | None:
    """Return the time of the first departure from nucleate boiling, or None.

    `time_s` increases, and NaN is unknown. `wall_c` may be the top thermocouple's reading in place of the wall's.
    """
    rows = np.array([time_s, flux_w_cm2, wall_c], np.float64)
    rows = rows[:, np.isfinite(rows).all(axis=0)]
    if rows.shape[1] < 5:
        return None
    step_s = max(STEP_S, float(np.median(np.diff(rows[0]))))
    # A log can pause for days, so each continuous segment is resampled separately.
    segment_starts = np.flatnonzero(np.diff(rows[0]) > max(MAX_GAP_S, 2.5 * step_s)) + 1
    peak_w_cm2 = 0.0
    for segment in np.split(rows, segment_starts, axis=1):
        if segment[0, -1] - segment[0, 0] < 4 * step_s:
            continue
        grid_s, flux, wall = _resample_rows(segment, step_s)
        if (index := _find_onset_index(flux, wall, step_s, peak_w_cm2)) is not None:
            return round(float(grid_s[index]), 2)
        peak_w_cm2 = max(peak_w_cm2, float(_remove_spikes(flux, step_s).max()))
    return None


def _resample_rows(rows: Floats, step_s: float) -> tuple[Floats, Floats, Floats]:
    """Return the (time, flux, wall) `rows` at intervals of `step_s`, averaging the rows of a faster log."""
    bin_indices = np.rint((rows[0] - rows[0, 0]) / step_s)
    starts = np.flatnonzero(np.diff(bin_indices, prepend=-1))
    time_s, flux, wall = np.add.reduceat(rows, starts, axis=1) / np.diff(starts, append=rows.shape[1])
    grid_s = rows[0, 0] + step_s * np.arange(bin_indices[-1] + 1)
    return grid_s, np.interp(grid_s, time_s, flux), np.interp(grid_s, time_s, wall)


def _remove_spikes(values: Floats, step_s: float) -> Floats:
    """Return the running median over ±1 s or ±1 value, which leaves monotonic sections unchanged."""
    radius = max(1, round(1 / step_s))
    return np.asarray(np.median(sliding_window_view(np.pad(values, radius, "edge"), 2 * radius + 1), axis=1))


def _estimate_noise(values: Floats) -> Floats:
    """Return the standard deviation of white noise before each of `values`, from the previous block's differences.

    It is local, because oscillation after the departure would raise an estimate over the whole log.
    """
    magnitudes = np.abs(np.diff(values, 2))
    block_size = min(NOISE_BLOCK_SIZE, magnitudes.size)
    medians = np.median(magnitudes[: magnitudes.size // block_size * block_size].reshape(-1, block_size), axis=1)
    block_indices = (np.arange(values.size) // block_size - 1).clip(0, medians.size - 1)
    return np.asarray(medians[block_indices] / (0.6745 * np.sqrt(6)))


def _find_onset_index(raw_flux: Floats, raw_wall: Floats, step_s: float, earlier_peak_w_cm2: float) -> int | None:
    """Return the index at which the first runaway starts, or None."""
    flux, wall = _remove_spikes(raw_flux, step_s), _remove_spikes(raw_wall, step_s)
    min_rise_c = np.maximum(MIN_WALL_RISE_C, MIN_NOISE_RATIO * _estimate_noise(raw_wall))
    min_fall_w_cm2 = np.maximum(MIN_RELATIVE_FLUX_FALL * flux, MIN_NOISE_RATIO * _estimate_noise(raw_flux))
    is_loaded = flux >= np.maximum(MIN_FLUX_W_CM2, 0.5 * np.maximum.accumulate(flux).clip(earlier_peak_w_cm2))
    windows = []
    for width in {max(1, round(window_s / step_s)) for window_s in WINDOWS_S}:
        starts = np.arange(2, len(wall) - width)
        rise_c = wall[starts + width] - wall[starts]
        earlier = (starts - width).clip(0)
        earlier_rise_c = (wall[starts] - wall[earlier]) * width / (starts - earlier)
        is_runaway = (
            is_loaded[starts]
            & (rise_c >= min_rise_c[starts])
            & (flux[starts] - flux[starts + width] >= min_fall_w_cm2[starts])
            # Before boiling starts, the wall goes on rising after a power cut, but it does not accelerate.
            & (rise_c >= 2 * np.abs(earlier_rise_c))
        )
        windows += [(int(start) + width, width) for start in starts[is_runaway][:1]]
    if not windows:
        return None
    end, width = min(windows)
    # The window ends as soon as the thresholds are met, which can be before the steepest rise.
    span = max(1, width // 8)
    slopes = np.diff(wall if step_s <= 1 else raw_wall)  # a slow log's median would flatten a short runaway
    slopes = np.convolve(slopes, np.ones(span) / span, "same")
    steepest = end - width + int(np.argmax(slopes[end - width : end + round(4 / step_s)]))
    slow_indices = np.flatnonzero(slopes[:steepest] < ONSET_SLOPE_RATIO * slopes[steepest])
    return max(int(slow_indices.max(initial=-1)) + 1, end - width)
