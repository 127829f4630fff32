"""The `edge` preset's LSTM, which learns the flux filter's error on left-out data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.system.progress import track_progress
from host.training.bayes.cross_validation import CrossValidation, LeftOutPredictions
from host.training.bayes.flux_filter import SUMMARY_MATRIX
from host.training.bayes.hits import Floats
from host.training.framework import keras, seed_keras, tf
from host.training.network import FluxNetwork

UNIT_COUNT = 16  # with fewer, the converter would leave the matrices in floating point
DEFAULT_STEP_COUNT = 200
BATCH_SIZE = 64
PREDICTION_BATCH_SIZE = 1024
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.1
# One hit's inputs are its band residuals, the posterior summary, and the flux less each of its moving averages.
RESIDUAL_SCALE, SUMMARY_SCALE, TREND_SCALE = 0.5, 2.0, 20.0  # the last is for a change of the whole flux range
TREND_TIME_CONSTANTS_HITS = (4, 12, 40, 120)
OTHER_INPUT_COUNT = SUMMARY_MATRIX.shape[1] + len(TREND_TIME_CONSTANTS_HITS)
GROUP_COUNT = 2  # the folds are merged into this many for validating the LSTM
MIN_SHRINKAGE = 0.1


class Correction(NamedTuple):
    """`network` times `scale_w_cm2` is added to the filter's flux."""

    network: FluxNetwork
    trend_scale: float  # from W/cm² to the network's inputs
    scale_w_cm2: float
    shrinkage: float  # the factor in `scale_w_cm2` that validation selected
    left_out_w_cm2: Floats  # for each validation hit, from a network that was not trained on its fold


def build_correction_network(band_count: int, window: int) -> FluxNetwork:
    """Return an untrained network that reads `window` hits, each with `band_count` residuals."""
    return FluxNetwork(
        band_count + OTHER_INPUT_COUNT,
        window,
        encoder=keras.layers.Dense(UNIT_COUNT),
        recurrent=[keras.layers.LSTM(UNIT_COUNT, return_sequences=True)],
        head=[keras.layers.Dense(1, kernel_initializer="zeros")],
    )


def fit_correction(
    validation: CrossValidation,
    predictions: LeftOutPredictions,
    seed: int,
    step_count: int,
    initial_weights: list[NDArray[np.float32]] | None = None,
) -> Correction:
    """Return the correction of the left-out `predictions` of `validation`, trained for `step_count` steps.

    It is shrunk by n / (n + 1) for n runs, and by its regression slope on folds that it was not trained on. That slope
    is multiplied by `GROUP_COUNT`, because the final network is trained on that many times the data.
    """
    errors = np.nan_to_num(validation.hits.labels - predictions.flux_w_cm2) * validation.is_fitted
    if validation.leaves_out_runs:
        # A run's mean error comes from its mounting. Fitting it would teach the network to identify the run.
        run_indices, is_fitted = validation.hits.run_indices, validation.is_fitted
        errors -= (np.bincount(run_indices, errors) / np.bincount(run_indices, is_fitted).clip(1))[
            run_indices
        ] * is_fitted
    error_rms = float(np.sqrt(np.mean(errors[validation.is_fitted] ** 2))) or 1.0
    flux, span_w_cm2 = predictions.flux_w_cm2, np.ptp(validation.hits.labels[validation.is_scored]) or 1.0
    trends = [flux - validation.hits.compute_moving_average(flux, hits) for hits in TREND_TIME_CONSTANTS_HITS]
    inputs = np.column_stack(
        [
            RESIDUAL_SCALE * validation.compute_residuals(predictions),
            SUMMARY_SCALE * predictions.summaries,
            TREND_SCALE / span_w_cm2 * np.transpose(trends),
        ]
    ).astype(np.float32)
    trainer = _Trainer(validation, inputs, errors / error_rms, predictions.filters[0].mounting_covariance, seed)
    group_indices, outputs = np.empty(errors.size, int), np.zeros(errors.size)
    for fold_index, rows in enumerate(validation.fold_slices):
        group_indices[rows] = fold_index % GROUP_COUNT
    with track_progress("Training", (GROUP_COUNT + 1) * step_count) as advance:
        for group_index in range(GROUP_COUNT):
            is_training = validation.is_fitted & (group_indices != group_index)
            end_indices = np.flatnonzero(validation.is_scored & (group_indices == group_index))
            if is_training.any() and end_indices.size:
                trainer.fit(is_training, step_count, initial_weights, advance)
                outputs[end_indices] = error_rms * trainer.predict(end_indices)
        trainer.fit(validation.is_fitted, step_count, initial_weights, advance)
    weighted_outputs = outputs * validation.hits.weights * validation.is_fitted
    slope = float(weighted_outputs @ errors / (weighted_outputs @ outputs or 1.0))
    shrinkage = max(min(GROUP_COUNT * slope, 1.0) * validation.run_count / (validation.run_count + 1), MIN_SHRINKAGE)
    if not validation.leaves_out_runs:
        shrinkage = MIN_SHRINKAGE  # parts of a run share its time course, so their slope overstates the gain
    return Correction(
        trainer.network, float(TREND_SCALE / span_w_cm2), shrinkage * error_rms, shrinkage, shrinkage * outputs
    )


class _Trainer:
    """Reuses one network for every fit, since compiling the training step takes longer than a fit."""

    def __init__(
        self, validation: CrossValidation, inputs: Floats, targets: Floats, mounting_covariance: Floats, seed: int
    ) -> None:
        seed_keras(seed)
        self.network = network = build_correction_network(len(mounting_covariance), validation.window)
        self._inputs, self._targets, self._weights = inputs, targets.astype(np.float32), validation.hits.weights
        self._window_offsets, self._seed = np.arange(1 - validation.window, 1), seed
        # Each sequence gets a random change of mounting, so that the network cannot identify a run by its residuals.
        self._offset_factor = RESIDUAL_SCALE * np.pad(
            np.linalg.cholesky(mounting_covariance).T, [(0, 0), (0, OTHER_INPUT_COUNT)]
        )
        optimizer = keras.optimizers.AdamW(LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        optimizer.build(network.trainable_variables)
        self._variables = [*network.variables, *optimizer.variables]
        self._initial_values = [variable.numpy() for variable in self._variables]

        @tf.function(jit_compile=True, autograph=False)
        def run_training_step(windows: Any, targets: Any, learning_rate: Any) -> None:
            with tf.GradientTape() as tape:
                loss = keras.losses.huber(targets, network(windows)[:, -1], delta=3.0)
            optimizer.learning_rate.assign(learning_rate)
            optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)

        self._run_training_step = run_training_step
        self._predict_batch = tf.function(
            lambda windows: network(windows)[:, -1], autograph=False, reduce_retracing=True
        )

    def fit(
        self,
        is_training: NDArray[np.bool_],
        step_count: int,
        initial_weights: list[NDArray[np.float32]] | None,
        advance: Callable[[float], None],
    ) -> None:
        """Train on the windows that end where `is_training` is true, calling `advance(1)` after each step."""
        for variable, value in zip(self._variables, self._initial_values, strict=True):
            variable.assign(value)
        if initial_weights:
            self.network.set_weights(initial_weights)
        rng, cumulative_weights = np.random.default_rng(self._seed), np.cumsum(self._weights * is_training)
        for step_index in range(step_count):
            end_indices = cumulative_weights.searchsorted(rng.random(BATCH_SIZE) * cumulative_weights[-1], "right")
            offsets = rng.standard_normal((BATCH_SIZE, 1, len(self._offset_factor))) @ self._offset_factor
            self._run_training_step(
                self._inputs[end_indices[:, None] + self._window_offsets] + offsets.astype(np.float32),
                self._targets[end_indices],
                np.array(LEARNING_RATE * (1 - step_index / step_count), np.float32),
            )
            advance(1)

    def predict(self, end_indices: NDArray[np.int64]) -> Floats:
        """Return the network's output for the window that ends at each of `end_indices`."""
        batch_count = -(-end_indices.size // PREDICTION_BATCH_SIZE)
        batches = np.resize(end_indices, (batch_count, PREDICTION_BATCH_SIZE, 1))  # one shape needs one trace
        outputs = [self._predict_batch(self._inputs[batch + self._window_offsets]) for batch in batches]
        return np.concatenate(outputs)[: end_indices.size]
