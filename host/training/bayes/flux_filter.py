"""A recursive Bayes filter over a grid of heat fluxes, each of which is steady, rising or falling."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from host.training.bayes.hits import Floats
from host.training.bayes.spectrum_model import KNOT_COUNT, SpectrumModel, compute_basis, compute_mounting_covariance

GRID_SIZE = 56
GRID_BASIS = compute_basis(np.linspace(0, 1, GRID_SIZE))
MODE_PRIOR = np.array([0.625, 0.1875, 0.1875])  # steady, rising, falling
# Probabilities for each hit.
MODE_CHANGE_PROBABILITY = 0.008
RAMP_PROBABILITY = 0.2  # of moving one grid point in the mode's direction
JUMP_PROBABILITY = 2e-4  # of moving to any flux, which sets the step response
LIKELIHOOD_FLOOR = 5e-4  # bounds the evidence of one hit, so that an outlier cannot cause a jump

# A state vector is the flattened (grid point, mode) array. Its summary is the basis weights, then the modes'.
JUMP_PRIOR = (JUMP_PROBABILITY * np.tile(MODE_PRIOR, GRID_SIZE) / GRID_SIZE).astype(np.float32)
SUMMARY_MATRIX = np.hstack([GRID_BASIS.repeat(3, axis=0), np.tile(np.eye(3), (GRID_SIZE, 1))]).astype(np.float32)

_CHUNK_HITS, _BURN_IN_HITS = 320, 160


class FilterSettings(NamedTuple):
    """The settings that cross-validation selects. The defaults are for data that cannot be split by run."""

    curvature_penalty: float = 0.05
    ripple_db: float = 0.85
    tilt_db: float = 0.0
    temperature: float = 1.0  # divides the log-likelihood
    diffusion: float = 0.15  # the probability, for each hit and direction, of moving one grid point


@dataclass(frozen=True)
class FluxFilter:
    """The filter for `model`, on windows of `window` hits. `frequencies` is from `get_relative_frequencies`."""

    model: SpectrumModel
    settings: FilterSettings
    frequencies: Floats
    window: int

    @cached_property
    def mounting_covariance(self) -> Floats:
        return compute_mounting_covariance(self.model, self.frequencies, self.settings.ripple_db, self.settings.tilt_db)

    @cached_property
    def whitening(self) -> Floats:
        """The matrix that maps a row of averaged residuals to independent standard normal values."""
        return np.linalg.inv(np.linalg.cholesky(self.model.covariance + self.mounting_covariance)).T

    @cached_property
    def whitened_curves(self) -> Floats:
        return (self.model.curves - self.model.centre) @ self.whitening

    @cached_property
    def emission(self) -> tuple[Floats, Floats]:
        """The weights and bias of one hit's log-likelihood: `(bands - centre) @ weights @ GRID_BASIS.T + bias`."""
        scale = 1 / (self.window * self.settings.temperature)
        bias = -0.5 * ((GRID_BASIS @ self.whitened_curves) ** 2).sum(axis=1)
        return scale * self.whitening @ self.whitened_curves.T, scale * bias

    def compute_likelihoods(self, bands: Floats) -> Floats:
        """Return the likelihood of each row of `bands` at each grid point."""
        weights, bias = self.emission
        log_likelihoods = ((bands - self.model.centre) @ weights @ GRID_BASIS.T + bias).astype(np.float32)
        return softmax(log_likelihoods, axis=1) + LIKELIHOOD_FLOOR

    def compute_flux(self, summaries: Floats) -> Floats:
        """Return the posterior mean, in W/cm², for each row of `summaries`."""
        return summaries[:, :KNOT_COUNT] @ self.model.knots_w_cm2

    def compute_residuals(self, bands: Floats, summaries: Floats) -> Floats:
        """Return `bands` less their expected values under the posterior `summaries`."""
        return bands - self.model.centre - summaries[:, :KNOT_COUNT] @ (self.model.curves - self.model.centre)


def build_transition_kernel(diffusion: float) -> tuple[Floats, Floats]:
    """Return the transition probabilities as a convolution kernel over the grid, and the correction at its ends.

    The kernel's shape is (source offset -1, 0 or 1; source mode; destination mode). The correction, of shape
    (grid point, mode), is the probability of a move off the grid, which stays at its end instead.
    """
    mode_changes = (1 - MODE_CHANGE_PROBABILITY) * np.eye(3) + MODE_CHANGE_PROBABILITY * MODE_PRIOR
    up, down = diffusion + RAMP_PROBABILITY * np.eye(3)[1:]
    correction = np.zeros((GRID_SIZE, 3))
    correction[0], correction[-1] = down, up
    return np.array([up, 1 - up - down, down])[:, None] * mode_changes, correction


def run_filter(likelihoods: Floats, history_counts: NDArray[np.int64], diffusion: float) -> Floats:
    """Return the posterior summary after each row of `likelihoods`. The state is reset where `history_counts` is 0.

    Chunks of hits are filtered as one batch. Each starts with a burn-in that is several times the filter's memory.
    """
    kernel, correction = build_transition_kernel(diffusion)
    transition = np.diag(correction.ravel())
    for source_offset, probabilities in zip((-1, 0, 1), kernel, strict=True):
        transition += np.kron(np.eye(GRID_SIZE, k=-source_offset), probabilities)
    transition = transition.astype(np.float32)
    hit_count, has_history = len(likelihoods), (history_counts > 0).astype(np.float32)[:, None]
    chunk_starts = np.arange(0, hit_count, _CHUNK_HITS)
    summaries = np.empty((chunk_starts.size, _CHUNK_HITS, SUMMARY_MATRIX.shape[1]), np.float32)
    state = np.zeros((chunk_starts.size, JUMP_PRIOR.size), np.float32)
    for offset in range(-_BURN_IN_HITS, _CHUNK_HITS):
        rows = (chunk_starts + offset).clip(0, hit_count - 1)
        state = (state @ transition * has_history[rows] + JUMP_PRIOR) * likelihoods[rows].repeat(3, axis=1)
        state /= state.sum(axis=1, keepdims=True)
        if offset >= 0:
            summaries[:, offset] = state @ SUMMARY_MATRIX
    return summaries.reshape(-1, SUMMARY_MATRIX.shape[1])[:hit_count]
