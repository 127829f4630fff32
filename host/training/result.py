"""The interface between the pipeline and a preset's `train_network`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.model.file import Model
from edge.model.manifest import ChfRiskValidation, Interval, MountingCheck, OutlierDetectorParameters
from host.training.calibration import fit_interval, fit_outlier_detector
from host.training.dataset import DataSet, Fold, Segment, get_window_labels
from host.training.network import FluxNetwork, Scaling
from host.training.options import TrainingOptions
from host.training.quantization import ExportedNetwork, export_network, predict_segments

# The published network reads raw magnitudes, so a change of coupling is most of its error between runs.
CALIBRATION_GAINS_DB = (-1.5, 1.5)
# Its interval's offsets are multiplied by 1 + this / the number of validation runs.
RUN_COUNT_WIDENING = 0.25


class ValidationPredictions(NamedTuple):
    """Labelled hits, each predicted by a model that was not trained on it. Fluxes are in W/cm²."""

    run_indices: NDArray[np.int64]
    predicted: NDArray[np.floating]
    labels: NDArray[np.floating]


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """A trained and calibrated network. Most fields are stored in the manifest, which documents them."""

    exported: ExportedNetwork
    window: int
    memory_hits: int
    parameter_count: int
    validation: ValidationPredictions
    interval: Interval
    settings: dict[str, Any]
    scores: dict[str, float] = field(default_factory=dict)  # besides those of `validation`
    weights: list[NDArray[np.float32]] = field(default_factory=list)  # for adaptation
    familiarity: OutlierDetectorParameters | None = None
    mounting: MountingCheck | None = None
    chf_risk: ChfRiskValidation | None = None
    band_importance: tuple[float, ...] = ()


# The last argument is the parent model to adapt, or None.
TrainFunction = Callable[[DataSet, TrainingOptions, Model | None], TrainingResult]


def calibrate_network(
    network: FluxNetwork,
    scaling: Scaling,
    segments: list[Segment],
    dataset: DataSet,
    folds: list[Fold],
    settings: dict[str, Any],
) -> TrainingResult:
    """Export the trained `network` on FFT magnitudes, and calibrate its interval on the held-out `segments`.

    The outlier detector is fitted to `dataset` and its `folds`.
    """
    exported, window = export_network(network, scaling, segments), network.window
    labels = get_window_labels(segments, window)
    is_labelled = np.isfinite(labels)
    run_indices = np.concatenate([np.full(len(segment), segment.run_index)[window - 1 :] for segment in segments])

    def predict_with_gain(gain_db: float) -> NDArray[np.float64]:
        scaled_segments = (replace(segment, inputs=segment.inputs * 10 ** (gain_db / 20)) for segment in segments)
        return predict_segments(exported.tflite, scaled_segments, window)[is_labelled]

    validation = ValidationPredictions(run_indices[is_labelled], predict_with_gain(0), labels[is_labelled])
    predictions = [validation.predicted, *map(predict_with_gain, CALIBRATION_GAINS_DB)]
    widening = 1 + RUN_COUNT_WIDENING / np.unique(validation.run_indices).size
    return TrainingResult(
        exported=exported,
        window=window,
        memory_hits=window,
        parameter_count=network.count_params(),
        validation=validation,
        interval=fit_interval(np.concatenate(predictions), np.tile(validation.labels, len(predictions)), widening),
        settings=settings,
        familiarity=fit_outlier_detector(dataset.get_segments(), folds),
    )
