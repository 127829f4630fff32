"""The study's neural networks. The MLP and the CNN share the LSTM's head, loss and validation runs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.model.network import Network
from host.study.plan import TrainingLimits
from host.study.windows import FittedModel, Windows, subsample_segments, wrap_window_model
from host.training.dataset import DataSet, Fold, select_usable_folds
from host.training.framework import keras, seed_keras, tf
from host.training.network import Scaling
from host.training.options import TrainingOptions
from host.training.pipeline import train_model
from host.training.presets.paper_preset import (
    BATCH_SIZE,
    EARLY_STOPPING_EPOCHS,
    MAX_EPOCHS,
    STRIDE,
    build_paper_network,
    compute_rms_scaling,
    fit_paper_network,
)
from host.training.tflite_export import export_tflite

VALIDATION_HIT_DIVISOR = 8  # the validation hit limit is the training hit limit divided by this
FILTER_COUNTS = (128, 256, 256)


class _TrainingPlan(NamedTuple):
    fold: Fold
    epoch_count: int


def fit_edge(dataset: DataSet, window: int, limits: TrainingLimits, seed: int) -> FittedModel:
    """Return the `edge` preset, trained on `dataset` as `hit2flux train` does, for `window` hits."""
    return _wrap_tflite(
        train_model(dataset, TrainingOptions(window=window, seed=seed, steps=limits.edge_step_count)).tflite, window
    )


def fit_lstm(dataset: DataSet, window: int, limits: TrainingLimits, seed: int) -> FittedModel:
    """Return the paper's LSTM for `window` hits, trained on `dataset` within `limits`."""
    fold, epoch_count = _plan_training(dataset, window, limits)
    network, scaling, _ = fit_paper_network(fold, window, limits.width, seed, epoch_count)
    return _wrap_tflite(export_tflite(network, scaling, int8=False), window)


def fit_mlp(dataset: DataSet, window: int, limits: TrainingLimits, seed: int) -> FittedModel:
    """Return an MLP for `window` hits, trained on `dataset` within `limits`."""
    return _fit_feedforward_network(dataset, window, limits, seed, filter_counts=())


def fit_cnn(dataset: DataSet, window: int, limits: TrainingLimits, seed: int) -> FittedModel:
    """Return a CNN for `window` hits, trained on `dataset` within `limits`."""
    filter_counts = tuple(math.ceil(filter_count * limits.width) for filter_count in FILTER_COUNTS)
    return _fit_feedforward_network(dataset, window, limits, seed, filter_counts)


def _wrap_tflite(tflite: bytes, window: int) -> FittedModel:
    network = Network(tflite)
    return FittedModel(
        lambda segment: network.run(segment.inputs)[window - 1 :],
        lambda segment: network.step(segment.inputs[-1]),
        len(tflite),
    )


def _plan_training(dataset: DataSet, window: int, limits: TrainingLimits) -> _TrainingPlan:
    """Return the fold of `train --preset paper`, subsampled, and the epoch count nearest to `limits.step_count`."""
    full_fold, max_hits = select_usable_folds(dataset, window)[-1], limits.max_network_hits
    fold = Fold(
        subsample_segments(full_fold.training, max_hits, window),
        subsample_segments(full_fold.validation, max_hits and max_hits // VALIDATION_HIT_DIVISOR, window),
    )
    if limits.step_count is None:
        return _TrainingPlan(fold, MAX_EPOCHS)
    batch_count = math.ceil(len(Windows(fold.training, window, STRIDE)) / BATCH_SIZE)
    return _TrainingPlan(fold, int(np.clip(round(limits.step_count / batch_count), 1, MAX_EPOCHS)))


def _fit_feedforward_network(
    dataset: DataSet, window: int, limits: TrainingLimits, seed: int, filter_counts: tuple[int, ...]
) -> FittedModel:
    """Train a network with one 2-D convolution for each of `filter_counts`, followed by dense layers."""
    seed_keras(seed)
    fold, epoch_count = _plan_training(dataset, window, limits)
    scaling, shape = compute_rms_scaling(fold.training), (window, fold.training[0].inputs.shape[1])
    # Centre the inputs: thousands of positive inputs would leave most ReLU units of a narrow layer inactive.
    scaling = scaling._replace(input_offset=np.concatenate([segment.inputs for segment in fold.training]).mean(axis=0))
    layers = [keras.Input(shape), keras.layers.Reshape((*shape, 1))]
    for filter_count in filter_counts:
        kernel, strides = (min(shape[0], 3), min(shape[1], 8)), (2, 4 if shape[1] > 32 else 1)
        layers.append(keras.layers.Conv2D(filter_count, kernel, strides, padding="same", activation="relu"))
        shape = (math.ceil(shape[0] / strides[0]), math.ceil(shape[1] / strides[1]))
    head = [layer.from_config(layer.get_config()) for layer in build_paper_network(1, 1, limits.width).head]
    model = keras.Sequential([*layers, keras.layers.Flatten(), *head])
    _train_keras_model(
        model,
        Windows(fold.training, window, STRIDE),
        Windows(fold.validation, window, STRIDE),
        scaling,
        epoch_count,
        seed,
    )

    @tf.function(input_signature=[tf.TensorSpec(model.input_shape)])
    def predict_flux(windows: Any) -> Any:
        return scaling.unscale_flux(model(scaling.scale_inputs(windows))[:, 0])

    return wrap_window_model(lambda windows: predict_flux(windows).numpy(), window, 4 * model.count_params())


def _train_keras_model(
    model: keras.Model, training: Windows, validation: Windows, scaling: Scaling, epoch_count: int, seed: int
) -> None:
    def make_batches(windows: Windows) -> Any:
        def gather_batch(window_indices: NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            inputs, labels = windows.get_batch(window_indices)
            return scaling.scale_inputs(inputs), scaling.scale_labels(labels)

        def load_batch(window_indices: Any) -> Any:
            inputs, labels = tf.numpy_function(gather_batch, [window_indices], (tf.float32, tf.float32))
            return tf.ensure_shape(inputs, model.input_shape), tf.reshape(labels, (-1, 1))

        return tf.data.Dataset.range(len(windows)).shuffle(len(windows), seed).batch(BATCH_SIZE).map(load_batch)

    model.compile("adam", "mae", jit_compile=False, steps_per_execution=32)
    early_stopping = keras.callbacks.EarlyStopping(patience=EARLY_STOPPING_EPOCHS, restore_best_weights=True)
    model.fit(
        make_batches(training),
        validation_data=make_batches(validation),
        epochs=epoch_count,
        callbacks=[early_stopping],
        verbose=0,
    )
