"""Trains a preset, and packages it as a model."""

import msgspec
import numpy as np

from edge.model.file import Model, build_model
from edge.model.manifest import Manifest, TrainingRun
from host.evaluation.scores import compute_scores
from host.training.calibration import merge_intervals, widen_over_label_gaps
from host.training.dataset import DataSet
from host.training.framework import keras, tf
from host.training.options import PresetName, TrainingOptions
from host.training.presets import PRESETS
from host.training.quantization import log_float32_fallback
from host.training.result import TrainingResult, ValidationPredictions


def train_model(dataset: DataSet, options: TrainingOptions, parent: Model | None = None) -> Model:
    """Return a model trained on `dataset` with `options`. To adapt `parent`, `dataset` must have its features."""
    preset = PRESETS[options.preset]
    if preset.excludes_post_chf and not options.keep_post_chf:
        dataset = dataset.exclude_post_chf()
    return package_model(dataset, preset.load_train_function()(dataset, options, parent), options.preset, parent)


def package_model(
    dataset: DataSet,
    training_result: TrainingResult,
    preset: PresetName,
    parent: Model | None = None,
    flux_range_w_cm2: tuple[float, float] | None = None,
) -> Model:
    """Return the model for `training_result`, which was trained on `dataset`.

    `flux_range_w_cm2` defaults to the range of the labels in `dataset`. `parent` is the model that was adapted.
    """
    interval, validation, exported = training_result.interval, training_result.validation, training_result.exported
    interval = widen_over_label_gaps(interval, np.concatenate([run.labels for run in dataset.run_segments]))
    if parent and parent.manifest.interval:
        # One or two runs cannot measure the between-run error, which the parent's interval includes.
        interval = merge_intervals(interval, parent.manifest.interval)
    log_float32_fallback(exported)
    scores = msgspec.structs.asdict(compute_scores(validation.predicted, validation.labels))
    runs = tuple(_add_left_out_scores(run, run_index, validation) for run_index, run in enumerate(dataset.runs))
    manifest = Manifest(
        preset=preset,
        window=training_result.window,
        memory_hits=training_result.memory_hits,
        reset_gap_s=dataset.reset_gap_s,
        features=dataset.features,
        acquisition=dataset.acquisition,
        flux_range_w_cm2=flux_range_w_cm2 or dataset.flux_range_w_cm2,
        weights=exported.weights,
        parameters=training_result.parameter_count,
        interval=interval,
        familiarity=training_result.familiarity,
        mounting=training_result.mounting,
        chf_risk=training_result.chf_risk,
        band_importance=training_result.band_importance,
        scores={f"validation_{name}": value for name, value in scores.items() if value is not None}
        | training_result.scores
        | {"int8_loss_w_cm2": exported.loss_w_cm2},
        runs=(parent.manifest.runs if parent else ()) + runs,
        settings=training_result.settings | {"tensorflow": tf.__version__, "keras": keras.__version__},
        parent=parent.checksum if parent else None,
    )
    reference_inputs = max(dataset.run_segments, key=len).inputs[-2 * training_result.window :]
    return build_model(manifest, exported.tflite, reference_inputs, training_result.weights)


def _add_left_out_scores(run: TrainingRun, run_index: int, validation: ValidationPredictions) -> TrainingRun:
    if not (is_in_run := validation.run_indices == run_index).any():
        return run
    scores = compute_scores(validation.predicted[is_in_run], validation.labels[is_in_run])
    return msgspec.structs.replace(run, left_out_rmse_w_cm2=scores.rmse_w_cm2, left_out_bias_w_cm2=scores.bias_w_cm2)
