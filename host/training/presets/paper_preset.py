"""The `paper` preset: the published network and its training procedure."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.file import Model
from host.training.checkpoint import TrainingProgress, compute_job_hash, load_checkpoint, save_checkpoint
from host.training.dataset import DataSet, Fold, Segment, select_usable_folds
from host.training.framework import keras, seed_keras, tf
from host.training.network import FluxNetwork, Scaling
from host.training.options import TrainingOptions
from host.training.result import TrainingResult, calibrate_network

logger = logging.getLogger(__name__)

UNITS = (3000, 2000, 1000, 500, 2000, 1000, 600)
BATCH_SIZE = 32
STRIDE = 2
MAX_EPOCHS = 1000
EARLY_STOPPING_EPOCHS = 100
CHECKPOINT_INTERVAL_S = 30.0
LOG_INTERVAL_S = 5.0


def train_network(dataset: DataSet, options: TrainingOptions, parent: Model | None) -> TrainingResult:
    """Train and validate one network on the last fold of `dataset`. `parent` is unused."""
    folds = select_usable_folds(dataset, options.window)
    network, scaling, epoch_count = fit_paper_network(
        folds[-1], options.window, options.width, options.seed, options.epochs, options.checkpoint_path
    )
    settings = {"seed": options.seed, "width": options.width, "epochs": epoch_count}
    return calibrate_network(network, scaling, folds[-1].validation, dataset, folds, settings)


def build_paper_network(input_count: int, window: int, width: float = 1.0, units: Sequence[int] = UNITS) -> FluxNetwork:
    """Return the published network for `window` hits of `input_count` values, with `units` multiplied by `width`."""
    unit_counts = (max(round(unit_count * width), 1) for unit_count in units)

    def make_dense() -> keras.Layer:
        return keras.layers.Dense(next(unit_counts), activation="relu")

    def make_lstm() -> keras.Layer:
        return keras.layers.LSTM(next(unit_counts), return_sequences=True, unroll=True)

    def make_dropout() -> keras.Layer:
        return keras.layers.Dropout(0.2)

    return FluxNetwork(
        input_count,
        window,
        encoder=make_dense(),
        recurrent=[make_lstm(), make_dropout(), make_lstm(), make_lstm(), make_dropout()],
        head=[make_dense(), make_dropout(), make_dense(), make_dense(), make_dropout(), keras.layers.Dense(1)],
    )


class _Windows:
    """The fully labelled windows of `segments`. They are scaled once, and gathered one batch at a time."""

    def __init__(self, segments: list[Segment], window: int, scaling: Scaling) -> None:
        start_indices, offset = [], 0
        for segment in segments:
            segment_starts = range(0, len(segment) - window + 1, STRIDE)
            start_indices += [
                offset + start for start in segment_starts if np.isfinite(segment.labels[start : start + window]).all()
            ]
            offset += len(segment)
        if not start_indices:
            raise UserError(f"The runs have too few windows of {window} labelled hits. Lower --window, or add runs.")
        self.start_indices, self._hit_offsets = np.array(start_indices), np.arange(window)
        self._inputs = tf.constant(np.concatenate([scaling.scale_inputs(segment.inputs) for segment in segments]))
        self._labels = scaling.scale_labels(np.concatenate([segment.labels for segment in segments]))

    def get_batch(self, start_indices: NDArray[np.int64]) -> tuple[Any, NDArray[np.float32]]:
        hit_indices = start_indices[:, None] + self._hit_offsets
        return tf.gather(self._inputs, hit_indices), self._labels[hit_indices]


def compute_rms_scaling(segments: list[Segment]) -> Scaling:
    """Return a scaling by the RMS input and the largest label of `segments`.

    Training does not converge on unscaled spectra, which are about 1e-5 V.
    """
    mean_square = sum(float(np.vdot(segment.inputs, segment.inputs)) for segment in segments) / sum(
        segment.inputs.size for segment in segments
    )
    max_label = float(np.nanmax(np.abs(np.concatenate([segment.labels for segment in segments]))))
    return Scaling(np.zeros(1, np.float32), np.sqrt([mean_square], dtype=np.float32), 0.0, max_label)


def fit_paper_network(
    fold: Fold, window: int, width: float, seed: int, max_epochs: int = MAX_EPOCHS, checkpoint_path: Path | None = None
) -> tuple[FluxNetwork, Scaling, int]:
    """Train on `fold` with Adam and early stopping, minimising the mean absolute error at every time step.

    Returns the network with its best weights, its scaling and the epoch count. `window` is in hits, and `width`
    multiplies the layer sizes. Training resumes from `checkpoint_path` if that file exists.
    """
    seed_keras(seed)
    scaling = compute_rms_scaling(fold.training)
    training, validation = (_Windows(segments, window, scaling) for segments in (fold.training, fold.validation))
    network, optimizer = build_paper_network(fold.training[0].inputs.shape[1], window, width), keras.optimizers.Adam()
    optimizer.build(network.trainable_variables)

    @tf.function(reduce_retracing=True)
    def run_training_step(inputs: Any, labels: Any) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.abs(network(inputs, training=True) - labels))
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)

    @tf.function(reduce_retracing=True)
    def sum_absolute_errors(inputs: Any, labels: Any) -> Any:
        return tf.reduce_sum(tf.abs(network(inputs) - labels))

    variables = [*network.variables, *optimizer.variables]
    job_hash = compute_job_hash(
        window=window,
        width=width,
        seed=seed,
        scaling=scaling,
        training_window_count=len(training.start_indices),
        validation_window_count=len(validation.start_indices),
    )
    epoch, best_epoch, best_loss, best_weights = 0, 0, np.inf, network.get_weights()
    if checkpoint_path and checkpoint_path.exists():
        (epoch, best_epoch, best_loss), arrays = load_checkpoint(checkpoint_path, job_hash)
        for variable, array in zip(variables, arrays, strict=False):
            variable.assign(array)
        best_weights = arrays[len(variables) :]
        logger.info(f"Resuming from {checkpoint_path} after epoch {epoch}")

    last_save_s = last_log_s = time.monotonic()
    while epoch < max_epochs and epoch - best_epoch < EARLY_STOPPING_EPOCHS:
        shuffled_starts = np.random.default_rng([seed, epoch]).permutation(training.start_indices)
        for start in range(0, len(shuffled_starts), BATCH_SIZE):
            run_training_step(*training.get_batch(shuffled_starts[start : start + BATCH_SIZE]))
        start_indices = validation.start_indices
        loss = sum(
            float(sum_absolute_errors(*validation.get_batch(start_indices[start : start + BATCH_SIZE])))
            for start in range(0, len(start_indices), BATCH_SIZE)
        )
        loss *= scaling.flux_scale / len(start_indices) / window
        epoch += 1
        if loss < best_loss:
            best_epoch, best_loss, best_weights = epoch, loss, network.get_weights()
        if epoch == 1 or time.monotonic() - last_log_s > LOG_INTERVAL_S:
            last_log_s = time.monotonic()
            logger.info(f"Epoch {epoch}: validation MAE {loss:.2f} W/cm²; best {best_loss:.2f} at epoch {best_epoch}")
        if checkpoint_path and (epoch == 1 or time.monotonic() - last_save_s > CHECKPOINT_INTERVAL_S):
            arrays = [*(variable.numpy() for variable in variables), *best_weights]
            save_checkpoint(checkpoint_path, job_hash, TrainingProgress(epoch, best_epoch, best_loss), arrays)
            last_save_s = time.monotonic()
    network.set_weights(best_weights)
    return network, scaling, epoch
