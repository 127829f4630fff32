"""Finds the onset of nucleate boiling and the CHF."""

import math

import numpy as np

from host.analysis.filters import Floats, compute_running_mean, detect_spikes, estimate_noise, fit_slope, get_step_s
from host.analysis.measurements import Measurements

MAX_PEAK_NOISE_FRACTION = 0.005  # the maximum of a noisier flux would overestimate the CHF, so it is averaged first
MAX_PEAK_WINDOW_S = 4.0
SPIKE_FRACTION = 0.03
MIN_KNEE_SLOPE_RATIO = 3.0
MIN_KNEE_RISE_C = 2.0
ONSET_HIT_COUNT = 10
MIN_ONSET_RATE_HZ = 1.0
ONSET_RATE_FRACTION = 0.2  # of the hit rate in developed boiling
MIN_QUIET_S = 3.0


def find_chf_rows(measurements: Measurements) -> slice | None:
    """Return the consecutive rows whose mean flux is the highest before the departure, or None without either."""
    if measurements.departure_s is None:
        return None
    flux = measurements.flux_w_cm2[measurements.time_s <= measurements.departure_s]
    if not flux.size or measurements.departure_s - measurements.time_s[flux.size - 1] > 5 * measurements.max_gap_s:
        return None  # the flux is unknown where the peak can be
    noise, scale = estimate_noise(flux), max(float(np.percentile(flux, 95)), 1.0)
    max_row_count = min(flux.size, int(MAX_PEAK_WINDOW_S / get_step_s(measurements.time_s)))
    row_count = max(1, min(math.ceil((noise / (MAX_PEAK_NOISE_FRACTION * scale)) ** 2), max_row_count))
    flux = np.where(detect_spikes(flux, max(SPIKE_FRACTION * scale, 6 * noise)), flux.min(), flux)
    start = int(np.convolve(flux, np.ones(row_count), "valid").argmax())
    return slice(start, start + row_count)


def find_knee_s(measurements: Measurements, end_index: int) -> float | None:
    """Return the time before row `end_index` at which the wall stops following the flux, or None if it does not.

    Boiling removes far more heat for each degree than convection does, so the curve has a knee at its onset.
    """
    time_s = measurements.time_s[:end_index]
    if time_s.size < 10 or np.isnan(measurements.top_c).any():
        return None
    flux, top_c = (
        compute_running_mean(time_s, values[:end_index], 1.1)
        for values in (measurements.flux_w_cm2, measurements.top_c)
    )
    end = int(np.argmax(flux >= flux.max() - 0.05 * np.ptp(flux))) + 1
    flux, top_c = flux[:end], top_c[:end]
    if flux[-1] <= flux[0]:
        return None
    # The knee is the point that is farthest above the chord of the heating curve.
    knee = int(np.argmax(top_c - (top_c[-1] - top_c[0]) / (flux[-1] - flux[0]) * flux))
    span_w_cm2 = (flux[knee] - flux[0]) / 2
    is_near, indices = np.abs(flux - flux[knee]) <= span_w_cm2, np.arange(end)
    before, after = is_near & (indices <= knee), is_near & (indices >= knee)
    if min(before.sum(), after.sum()) < 3:
        return None
    slope_before, error_before = fit_slope(flux[before], top_c[before])
    slope_after, _ = fit_slope(flux[after], top_c[after])
    saturation_c = measurements.rig.analysis.saturation_temperature_c
    is_knee = (
        slope_before * span_w_cm2 >= MIN_KNEE_RISE_C
        and slope_before - 2 * error_before >= MIN_KNEE_SLOPE_RATIO * slope_after
        and (saturation_c is None or top_c[knee] > saturation_c)
    )
    return float(time_s[knee]) if is_knee else None


def find_ae_onset_s(hit_s: Floats) -> float | None:
    """Return the first of the times `hit_s` that starts a sustained hit rate, or None if the record starts with one."""
    if hit_s.size <= ONSET_HIT_COUNT:
        return None
    rates_hz = ONSET_HIT_COUNT / np.maximum(hit_s[ONSET_HIT_COUNT:] - hit_s[:-ONSET_HIT_COUNT], 1e-6)
    min_rate_hz = max(MIN_ONSET_RATE_HZ, ONSET_RATE_FRACTION * float(np.median(rates_hz)))
    is_sustained = (rates_hz >= min_rate_hz) & (np.diff(hit_s)[: rates_hz.size] <= 1 / min_rate_hz)
    onset_s = float(hit_s[is_sustained.argmax()])
    return onset_s if is_sustained.any() and onset_s >= MIN_QUIET_S else None
