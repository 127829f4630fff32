"""A Gaussian model of the log-power bands, whose mean is a smooth function of heat flux."""

from typing import NamedTuple

import numpy as np

from edge.signal.spectrum import BAND_PER_DB, FeatureDefinition
from host.training.bayes.hits import Floats, HitTable

KNOT_COUNT = 8
# Standard deviations of changes between mountings. `FilterSettings` has those that cross-validation selects.
GAIN_DB = 1.5
LOW_PASS_DB = 0.7  # of a one-pole low-pass filter's attenuation in the top band
TILT_OCTAVES = 1.0  # the correlation length of a smooth change in frequency response


class SpectrumModel(NamedTuple):
    """The expected bands, in ln V²/Hz, at evenly spaced fluxes, and the covariance of the averaged residuals."""

    knots_w_cm2: Floats
    curves: Floats  # shape (knot, band)
    covariance: Floats

    @property
    def centre(self) -> Floats:
        return self.curves.mean(axis=0)

    @property
    def signal_fractions(self) -> Floats:
        """Each band's share of power from boiling, if the noise is white and dominates the weakest band."""
        return 1 - 0.8 * np.exp(self.centre.min() - self.centre)


def compute_basis(fractions: Floats) -> Floats:
    """Return the linear interpolation weights, of shape (value, knot), for `fractions` of the flux range."""
    return (1 - np.abs(fractions[:, None] * (KNOT_COUNT - 1) - np.arange(KNOT_COUNT))).clip(0)


def get_residual_time_constant(window: int) -> float:
    """Return the time constant, in hits, of the moving average with the variance of a mean of `window` hits."""
    return (window + 1) / 2


def fit_spectrum_model(hits: HitTable, window: int, curvature_penalty: float) -> SpectrumModel:
    """Return the model of the labelled `hits`, with the covariance of residuals averaged over about `window` hits.

    Averaging first accounts for the correlation between consecutive hits, and for slow drift.
    `curvature_penalty` weights the curves' squared second differences against the mean squared residual.
    """
    min_flux, max_flux = np.nanmin(hits.labels), np.nanmax(hits.labels)
    basis = np.nan_to_num(compute_basis((hits.labels - min_flux) / (max_flux - min_flux)))
    weighted_basis, differences = basis.T * hits.weights, np.diff(np.eye(KNOT_COUNT), 2, axis=0)
    curves = np.linalg.solve(
        weighted_basis @ basis + curvature_penalty * differences.T @ differences, weighted_basis @ hits.bands
    )
    residuals = (hits.bands - basis @ curves) * np.isfinite(hits.labels)[:, None]
    averages = hits.compute_moving_average(residuals, get_residual_time_constant(window))
    weights = hits.weights * hits.select_scored(window)
    return SpectrumModel(
        np.linspace(min_flux, max_flux, KNOT_COUNT), curves, averages.T * (weights / weights.sum()) @ averages
    )


def get_relative_frequencies(features: FeatureDefinition) -> Floats:
    """Return each band's centre frequency, as a fraction of the top frequency of `features`."""
    edges = np.array(features.band_edges_hz) / features.band_edges_hz[-1]
    return (edges[1:] + edges[:-1]) / 2


def compute_mounting_covariance(model: SpectrumModel, frequencies: Floats, ripple_db: float, tilt_db: float) -> Floats:
    """Return the prior covariance of the change in the bands of `model` when the sensor is remounted.

    It has a gain, a low-pass filter before or after the noise, independent `ripple_db` in each band, and a smooth
    `tilt_db`. `frequencies` is from `get_relative_frequencies`.
    """
    octaves, low_pass = np.log2(frequencies), LOW_PASS_DB * np.log2(1 + frequencies**2)
    directions = np.array([np.full(frequencies.size, GAIN_DB), low_pass, low_pass * model.signal_fractions])
    smooth = np.exp(-0.5 * ((octaves[:, None] - octaves) / TILT_OCTAVES) ** 2)
    return BAND_PER_DB**2 * (directions.T @ directions + ripple_db**2 * np.eye(frequencies.size) + tilt_db**2 * smooth)
