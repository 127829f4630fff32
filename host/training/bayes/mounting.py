"""Calibrates the diagnostics that the filter's residuals give: distance, coupling and estimated under-reading."""

from typing import NamedTuple

import numpy as np

from edge.model.manifest import MountingCheck
from edge.signal.spectrum import BAND_PER_DB
from host.training.bayes.cross_validation import CrossValidation, LeftOutPredictions
from host.training.bayes.flux_filter import FluxFilter
from host.training.bayes.hits import Floats, HitTable
from host.training.bayes.spectrum_model import get_residual_time_constant
from host.training.calibration import NORMAL_QUANTILE, split_flux_bands

LEVEL_QUANTILE = 0.6  # the coupling is measured in the bands above this quantile of level, where noise is negligible
MIN_COUPLING_LIMIT_DB = 3.5
DISTANCE_LIMIT_MARGIN = 1.4  # multiplies the 99th percentile of left-out runs' squared distance
COUPLING_LIMIT_MARGIN = 1.25  # multiplies the 99th percentile of left-out runs' absolute coupling
# Over the run count, this is the least distance limit for each band. Two measured runs differ by up to 2.7.
MIN_DISTANCE_PER_BAND = 3.0
DISTURBANCE_DB = 3.0
TYPICAL_GAP_FRACTION = 0.5  # of the mean gap, so that the interval is also narrower where hits are denser than usual
RAMP_QUANTILE = 0.8  # of the training runs' rates of change, for the lag when hits are sparse


class MountingCalibration(NamedTuple):
    """The parameters of the diagnostics, and the amount by which they widen the interval of each left-out hit."""

    check: MountingCheck
    weights: Floats  # shape (band, output): averaged residuals to the coupling, then each disturbance's under-reading
    allowances_w_cm2: Floats  # shape (2, hit): below, then above


def calibrate_mounting(
    validation: CrossValidation, predictions: LeftOutPredictions, flux_filter: FluxFilter
) -> MountingCalibration:
    """Return the diagnostics of `flux_filter`, calibrated on the left-out `predictions` of `validation`."""
    hits, window, is_fitted = validation.hits, validation.window, validation.is_fitted
    residuals, centre = validation.compute_residuals(predictions), flux_filter.model.centre
    is_loud = centre >= np.quantile(centre, LEVEL_QUANTILE)
    weights = np.column_stack(
        [
            is_loud / is_loud.sum() / BAND_PER_DB,
            *(
                _fit_under_reading(validation, predictions, residuals, flux_filter, disturbed_bands)
                for disturbed_bands in _disturb_bands(hits.bands, flux_filter)
            ),
        ]
    )
    outputs = hits.compute_moving_average(residuals @ weights, window)
    distances = validation.compute_distances(predictions)
    gaps_s = np.where(hits.history_counts > 0, np.diff(hits.time_s, prepend=0), np.nan)
    typical_gap_s = TYPICAL_GAP_FRACTION * float(np.nanmean(gaps_s)) if np.isfinite(gaps_s).any() else 0.0
    # The variance of the flux estimate when the whitened residuals have unit variance.
    slopes = np.diff(flux_filter.whitened_curves, axis=0) / np.diff(flux_filter.model.knots_w_cm2)[:, None]
    variance = 1 / np.median((slopes**2).sum(axis=1)).clip(np.ptp(flux_filter.model.knots_w_cm2) ** -2)
    check = MountingCheck(
        max_distance=max(
            DISTANCE_LIMIT_MARGIN * float(np.quantile(distances[is_fitted], 0.99)),
            MIN_DISTANCE_PER_BAND * centre.size / validation.run_count,
        ),
        max_coupling_change_db=max(
            COUPLING_LIMIT_MARGIN * float(np.quantile(np.abs(outputs[is_fitted, 0]), 0.99)), MIN_COUPLING_LIMIT_DB
        ),
        # A left-out part of a run also has the error of interpolating across it, which the final model does not.
        typical_distance=float(np.quantile(distances[is_fitted], 0.75 if validation.leaves_out_runs else 0.1)),
        variance_per_distance=float(NORMAL_QUANTILE**2 * variance / centre.size),
        typical_gap_s=typical_gap_s,
        lag_w_cm2_s=get_residual_time_constant(window) * _measure_ramp_rate(hits, window),
    )
    excess_gaps_s = hits.compute_moving_average(np.nan_to_num(gaps_s - typical_gap_s), window, normalize=False)
    lags = check.lag_w_cm2_s * excess_gaps_s.clip(0)
    return MountingCalibration(check, weights, np.array([lags, lags + outputs[:, 1:].max(axis=1).clip(0)]))


def _disturb_bands(bands: Floats, flux_filter: FluxFilter) -> list[Floats]:
    """Return `bands` with a weaker signal, with a stronger one, and with a low-pass filter before and after the noise.

    A higher threshold selects stronger hits, so it acts as a stronger signal.
    """
    model, low_pass_gains = flux_filter.model, 1 / (1 + flux_filter.frequencies**2)
    noise_fractions = np.exp(model.centre - bands).clip(max=1e6) * (1 - model.signal_fractions)
    signal_fractions = (1 - noise_fractions).clip(0)
    signal_gains = (10 ** (-DISTURBANCE_DB / 10), 10 ** (DISTURBANCE_DB / 10), low_pass_gains)
    return [*(bands + np.log1p(signal_fractions * (gain - 1)) for gain in signal_gains), bands + np.log(low_pass_gains)]


def _fit_under_reading(
    validation: CrossValidation,
    predictions: LeftOutPredictions,
    residuals: Floats,
    flux_filter: FluxFilter,
    disturbed_bands: Floats,
) -> Floats:
    """Return weights that estimate, from averaged residuals, the under-reading that `disturbed_bands` cause.

    The weights are a matched filter for the change in `residuals`, scaled by the worst under-reading in a flux band.
    """
    disturbed, is_fitted = validation.predict(flux_filter.settings, disturbed_bands), validation.is_fitted
    under_readings = (predictions.flux_w_cm2 - disturbed.flux_w_cm2)[is_fitted]
    worst = max(under_readings[rows].mean() for rows in split_flux_bands(validation.hits.labels[is_fitted]))
    change = (validation.compute_residuals(disturbed, disturbed_bands) - residuals)[is_fitted].mean(axis=0)
    whitened_change = change @ flux_filter.whitening
    return max(worst, 0) * flux_filter.whitening @ whitened_change / (whitened_change @ whitened_change + 0.25)


def _measure_ramp_rate(hits: HitTable, window: int) -> float:
    """Return a high quantile of the rate of change of the labels of `hits` over `window` hits, in W/cm² a second."""
    end_indices = np.flatnonzero(hits.history_counts >= window)
    durations_s = hits.time_s[end_indices] - hits.time_s[end_indices - window]
    changes = np.abs(hits.labels[end_indices] - hits.labels[end_indices - window])
    is_valid = np.isfinite(changes) & (durations_s > 0)
    return float(np.quantile(changes[is_valid] / durations_s[is_valid], RAMP_QUANTILE)) if is_valid.any() else 0.0
