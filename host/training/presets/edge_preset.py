"""The default preset: a Bayes filter over log-power bands, and an LSTM that corrects it."""

import logging
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.model.file import Model
from edge.model.network import Network
from host.training.bayes.cross_validation import CrossValidation
from host.training.bayes.flux_filter import FilterSettings, FluxFilter
from host.training.bayes.hits import Floats
from host.training.bayes.mounting import calibrate_mounting
from host.training.calibration import compute_run_count_widening, fit_interval
from host.training.chf_risk import fit_chf_risk
from host.training.correction import DEFAULT_STEP_COUNT, fit_correction
from host.training.dataset import DataSet
from host.training.edge_graph import EdgeGraph
from host.training.options import TrainingOptions
from host.training.quantization import export_quantized
from host.training.result import TrainingResult, ValidationPredictions

logger = logging.getLogger(__name__)

MEMORY_WINDOWS = 2
SINGLE_RUN_WIDENING = 1.35  # multiplies the interval's offsets when no whole run could be left out
FORMAT_1_SAMPLE_COUNT = 500


class _Prior(NamedTuple):
    """What adaptation takes from a parent model."""

    covariance: Floats | None = None
    settings: FilterSettings = FilterSettings()
    lstm_weights: list[NDArray[np.float32]] | None = None


def train_network(dataset: DataSet, options: TrainingOptions, parent: Model | None) -> TrainingResult:
    """Fit the filter and its correction to `dataset`, and calibrate them on left-out data. Adapts `parent`, if any."""
    prior = _load_prior(parent) if parent else _Prior()
    validation = CrossValidation(dataset, options.window, prior.covariance)
    settings = validation.select_settings(prior.settings)
    flux_filter, predictions = validation.fit_filter(settings), validation.predict(settings)
    step_count = options.steps or DEFAULT_STEP_COUNT
    correction = fit_correction(validation, predictions, options.seed, step_count, prior.lstm_weights)
    mounting = calibrate_mounting(validation, predictions, flux_filter)
    classifier, risk_validation = fit_chf_risk(dataset, options.window)
    if parent and parent.manifest.has_chf_risk and all(run.departure_s is None for run in dataset.runs):
        logger.warning("Warning: the adapted model has no chf_risk, because none of the new runs has a CHF.")

    hits, is_fitted, is_scored = validation.hits, validation.is_fitted, validation.is_scored
    predicted = predictions.flux_w_cm2 + correction.left_out_w_cm2
    widening = SINGLE_RUN_WIDENING
    if validation.leaves_out_runs:
        widening = compute_run_count_widening(hits.run_indices[is_fitted], predicted[is_fitted], hits.labels[is_fitted])
    allowances = mounting.allowances_w_cm2[:, is_fitted]
    interval = fit_interval(predicted[is_fitted], hits.labels[is_fitted], widening, allowances)
    if not validation.leaves_out_runs:
        # The sign of a left-out part's error says nothing about another run's, so the upper offset is the larger one.
        above = np.maximum(interval.above_w_cm2, interval.below_w_cm2)
        interval = msgspec.structs.replace(interval, above_w_cm2=tuple(above.tolist()))
    graph = EdgeGraph(flux_filter, correction, mounting.weights, classifier)
    return TrainingResult(
        exported=export_quantized(graph.export, dataset.get_segments(), options.window, graph.parameter_count),
        window=options.window,
        memory_hits=MEMORY_WINDOWS * options.window,
        parameter_count=graph.parameter_count,
        validation=ValidationPredictions(hits.run_indices[is_scored], predicted[is_scored], hits.labels[is_scored]),
        interval=interval,
        settings={
            "seed": options.seed,
            "steps": step_count,
            "folds": len(validation.fold_slices),
            "left_out": "runs" if validation.leaves_out_runs else "parts",
            **settings._asdict(),
            "lstm_shrinkage": round(correction.shrinkage, 3),
        },
        scores={"filter_mse": float(np.mean((predictions.flux_w_cm2 - hits.labels)[is_scored] ** 2))},
        weights=[flux_filter.model.covariance.astype(np.float32), *correction.network.get_weights()],
        mounting=mounting.check,
        chf_risk=risk_validation,
        band_importance=_compute_band_importance(flux_filter),
    )


def _compute_band_importance(flux_filter: FluxFilter) -> tuple[float, ...]:
    """Return each band's share of the filter's evidence: its weight times its change with flux."""
    changes = np.diff(flux_filter.model.curves, axis=0)
    evidence = np.abs(changes * np.diff(flux_filter.emission[0], axis=1).T).sum(axis=0)
    return tuple((evidence / (evidence.sum() or 1.0)).round(4).tolist())


def _load_prior(parent: Model) -> _Prior:
    manifest = parent.manifest
    if manifest.format_version == 1:
        return _Prior(_estimate_format_1_covariance(parent))
    covariance, *lstm_weights = parent.load_float_weights()
    return _Prior(
        covariance, FilterSettings(*(manifest.settings[name] for name in FilterSettings._fields)), lstm_weights
    )


def _estimate_format_1_covariance(parent: Model) -> Floats:
    """Return the covariance of the averaged bands at a constant flux, for a `parent` that stores only their total.

    Samples of the total distribution are labelled by the parent's network, and the part that they explain is removed.
    """
    detector, network = parent.manifest.familiarity, Network(parent.tflite)
    assert detector is not None
    noise = np.random.default_rng(0).standard_normal((len(detector.centre), FORMAT_1_SAMPLE_COUNT))
    samples = (np.linalg.solve(detector.whitening, noise).T + detector.centre).astype(np.float32)
    flux = np.array([network.run(np.tile(sample, (parent.manifest.window, 1)))[-1] for sample in samples])
    design = np.vander((flux - flux.mean()) / flux.std(), 4)
    return np.cov(samples - design @ np.linalg.lstsq(design, samples, rcond=None)[0], rowvar=False)
