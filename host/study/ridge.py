"""The linear baseline: ridge regression on log-power bands averaged over a window."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from edge.errors import UserError
from host.training.dataset import DataSet, Segment

PENALTIES = np.logspace(-6, 2, 17)  # per training window, so that one range suits any amount of data


@dataclass(frozen=True)
class LinearModel:
    """A linear model that predicts heat flux, in W/cm², at each hit of a segment that completes a window."""

    window: int
    weights: NDArray[np.float64]
    intercept: float

    def __call__(self, segment: Segment) -> NDArray[np.float64]:
        return _compute_window_means(segment, self.window) @ self.weights + self.intercept


def fit_ridge(dataset: DataSet, window: int) -> LinearModel:
    """Return a model for `window` hits fitted to all of `dataset`, with the penalty chosen by cross-validation."""
    errors = []
    for fold in dataset.make_folds(gap_hits=window):
        training, (bands, labels) = _build_examples(fold.training, window), _build_examples(fold.validation, window)
        if training[1].size and labels.size:
            weights, intercepts = _solve_ridge(*training)
            errors.append(((bands @ weights.T + intercepts - labels[:, None]) ** 2).sum(axis=0))
    if not errors:
        raise UserError(f"The runs are too short to validate on windows of {window} hits. Lower --window, or add runs.")
    weights, intercepts = _solve_ridge(*_build_examples(dataset.get_segments(), window))
    best_index = np.argmin(np.sum(errors, axis=0))
    return LinearModel(window, weights[best_index], float(intercepts[best_index]))


def _compute_window_means(segment: Segment, window: int) -> NDArray[np.float64]:
    if len(segment) < window:
        return np.empty((0, segment.bands.shape[1]))
    return sliding_window_view(segment.bands, window, axis=0).mean(axis=-1, dtype=np.float64)


def _build_examples(segments: list[Segment], window: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if not segments:
        return np.empty((0, 0)), np.empty(0)
    labels = np.concatenate([segment.labels[window - 1 :] for segment in segments])
    is_labelled = np.isfinite(labels)
    window_means = np.concatenate([_compute_window_means(segment, window) for segment in segments])
    return window_means[is_labelled], labels[is_labelled]


def _solve_ridge(
    bands: NDArray[np.float64], labels: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return one row of weights and one intercept for each of `PENALTIES`, which apply to standardised bands."""
    band_std = StandardScaler().fit(bands).scale_
    fitted_model = Ridge(alpha=PENALTIES * labels.size).fit(bands / band_std, np.tile(labels[:, None], PENALTIES.size))
    return fitted_model.coef_ / band_std, fitted_model.intercept_
