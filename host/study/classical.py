"""The random forest and the Gaussian process. Each reads a flattened window, and trains on all training runs."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

from host.study.plan import TrainingLimits
from host.study.windows import FittedModel, Windows, sample_evenly, wrap_window_model
from host.training.dataset import DataSet


def fit_forest(dataset: DataSet, window: int, limits: TrainingLimits, seed: int) -> FittedModel:
    """Return a random forest fitted to windows of `window` hits of `dataset`, within `limits`."""
    rows, labels = _sample_flat_windows(dataset, window, limits.max_forest_windows)
    # Trees treat values within 1e-7 of each other as equal, and much of a spectrum in volts is smaller than that.
    scale = np.float32(1 / (rows.std() or 1))
    forest = RandomForestRegressor(limits.tree_count, max_features="sqrt", random_state=seed).fit(rows * scale, labels)
    tree_states = [tree.tree_.__getstate__() for tree in forest.estimators_]
    size_bytes = sum(state["nodes"].nbytes + state["values"].nbytes for state in tree_states)
    return wrap_window_model(lambda windows: forest.predict(_flatten_windows(windows) * scale), window, size_bytes)


def fit_gp(dataset: DataSet, window: int, limits: TrainingLimits, seed: int) -> FittedModel:
    """Return a Gaussian process fitted to windows of `window` hits of `dataset`, within `limits`.

    The kernel is dot product plus white noise, and its three constants maximise the marginal likelihood.
    """
    rows, labels = _sample_flat_windows(dataset, window, limits.max_gp_windows)
    centre = rows.mean(axis=0)
    rows -= centre
    scale = float(np.linalg.norm(rows)) / len(rows) ** 0.5 or 1.0
    rows /= scale
    # The kernel uses only dot products, so shorter rows with the same Gram matrix give the same process faster.
    reduced_rows = rows.astype(np.float64) if rows.shape[1] <= len(rows) else _factor_gram_matrix(rows)
    label_mean, label_std = labels.mean(), labels.std() or 1.0
    process = GaussianProcessRegressor(ConstantKernel() * DotProduct() + WhiteKernel(0.1), random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process.fit(reduced_rows, (labels - label_mean) / label_std)
    # The posterior mean is linear in the input, so one weight for each value replaces the training rows.
    constant, dot_product = process.kernel_.k1.k1, process.kernel_.k1.k2
    dual_coefficients = process.alpha_ * constant.constant_value * label_std
    weights = (dual_coefficients.astype(np.float32) @ rows) / np.float32(scale)
    offset = label_mean + dual_coefficients.sum() * dot_product.sigma_0**2 - float(centre @ weights)
    return wrap_window_model(lambda windows: _flatten_windows(windows) @ weights + offset, window, weights.nbytes + 4)


def _factor_gram_matrix(rows: NDArray[np.float32]) -> NDArray[np.float64]:
    eigenvalues, eigenvectors = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    return eigenvectors * np.sqrt(eigenvalues.clip(0))


def _sample_flat_windows(
    dataset: DataSet, window: int, max_count: int | None
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    windows = Windows(dataset.get_segments(), window)
    inputs, labels = windows.get_batch(sample_evenly(range(len(windows)), max_count))
    return _flatten_windows(inputs), labels


def _flatten_windows(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    return windows.reshape(len(windows), -1)
