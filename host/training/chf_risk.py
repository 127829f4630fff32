"""Fits and validates `chf_risk`: logistic regression on the moving average of the bands, less their mean."""

import logging
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from edge.model.manifest import ChfRiskValidation, ChfWarningScore
from host.evaluation.chf_warnings import score_chf_warnings
from host.training.bayes.hits import Floats, HitTable, concatenate_segments
from host.training.dataset import MAX_FOLD_COUNT, DataSet

logger = logging.getLogger(__name__)

HORIZON_S = 15.0  # hits this near a departure are the positive class
MARGIN_S = 10.0  # hits in this much time before the horizon are in neither class
POSITIVE_WEIGHT = 0.14  # the positive class's share of the loss, however many runs have no CHF
PENALTY = 0.04  # on the squared weights, for bands in natural logarithms: the variance of a ripple of 0.87 dB
NEWTON_STEP_COUNT = 15
MAX_FITTED_HITS = 100_000
# The skill that left-out runs must show.
MIN_WARNED_FRACTION = 0.5  # of the runs with a CHF
MAX_FALSE_WARNING_FRACTION = 0.25  # of all runs


class RiskClassifier(NamedTuple):
    """The risk is the sigmoid of the moving average of `bands @ weights + bias`. The weights sum to zero."""

    weights: Floats
    bias: float


def fit_chf_risk(dataset: DataSet, window: int) -> tuple[RiskClassifier | None, ChfRiskValidation | None]:
    """Return the classifier for `dataset`, averaged over `window` hits, and its scores on left-out runs.

    The classifier is None if those show no skill. Both are None without a departure, or `window` hits in each class.
    """
    departures_s = np.array([np.inf if run.departure_s is None else run.departure_s for run in dataset.runs])
    if np.isinf(departures_s).all():
        return None, None
    hits = concatenate_segments(dataset.get_segments())
    leads_s = departures_s[hits.run_indices] - hits.time_s
    shapes = hits.compute_moving_average(hits.bands - hits.bands.mean(axis=1, keepdims=True), window)
    has_value = hits.history_counts >= window - 1
    is_positive = leads_s <= HORIZON_S
    # A run without a departure is negative only where thermocouples were logged.
    is_usable = has_value & (leads_s >= 0) & (is_positive | (leads_s > HORIZON_S + MARGIN_S) & np.isfinite(hits.labels))

    def fit_classifier(is_selected: np.ndarray) -> RiskClassifier | None:
        positive_rows, negative_rows = (np.flatnonzero(is_selected & mask) for mask in (is_positive, ~is_positive))
        if min(positive_rows.size, negative_rows.size) < window:
            return None
        return _fit_logistic(shapes[positive_rows], shapes[negative_rows[:: negative_rows.size // MAX_FITTED_HITS + 1]])

    if (classifier := fit_classifier(is_usable)) is None:
        logger.warning(
            f"Warning: the model has no chf_risk. It needs {window} hits (--window) in each of two classes, and the "
            f"runs have {np.sum(is_usable & is_positive):,} in the last {HORIZON_S:g} s before a departure and "
            f"{np.sum(is_usable & ~is_positive):,} over {HORIZON_S + MARGIN_S:g} s from one. "
            "Add runs that reach the CHF, or lower --window."
        )
        return None, None
    # Runs with a CHF are first, so that the folds share them evenly.
    run_indices = sorted(
        np.unique(hits.run_indices[has_value]).tolist(), key=lambda index: np.isinf(departures_s[index])
    )
    scores: dict[int, ChfWarningScore] = {}
    for fold_index in range(min(len(run_indices), MAX_FOLD_COUNT)):
        left_out_indices = run_indices[fold_index::MAX_FOLD_COUNT]
        if fold_classifier := fit_classifier(is_usable & ~np.isin(hits.run_indices, left_out_indices)):
            risks = np.where(has_value, expit(shapes @ fold_classifier.weights + fold_classifier.bias), np.nan)
            scores |= {index: _score_run(dataset, hits, risks, index) for index in left_out_indices}
    runs = tuple(scores[index] for index in sorted(scores))
    warned = [run.lead_s is not None and not run.false_warning for run in runs if run.departure_s is not None]
    if len(warned) < 2:
        return classifier, ChfRiskValidation(status="unvalidated", runs=runs)
    if np.mean(warned) >= MIN_WARNED_FRACTION and np.mean([run.false_warning for run in runs]) <= (
        MAX_FALSE_WARNING_FRACTION
    ):
        return classifier, ChfRiskValidation(status="validated", runs=runs)
    return None, ChfRiskValidation(status="no_skill", runs=runs)


def _score_run(dataset: DataSet, hits: HitTable, risks: Floats, run_index: int) -> ChfWarningScore:
    run, is_in_run = dataset.runs[run_index], hits.run_indices == run_index
    return score_chf_warnings(run.name, hits.time_s[is_in_run], risks[is_in_run], run.departure_s)


def _fit_logistic(positives: Floats, negatives: Floats) -> RiskClassifier:
    """Return the penalized logistic regression that separates the rows of `positives` from those of `negatives`."""
    counts, centre = [len(positives), len(negatives)], negatives.mean(axis=0)
    design = np.column_stack([np.concatenate([positives, negatives]) - centre, np.ones(sum(counts))])
    targets = np.repeat([1.0, 0.0], counts)
    row_weights = np.repeat(np.divide([POSITIVE_WEIGHT, 1 - POSITIVE_WEIGHT], counts), counts)
    penalties, coefficients = np.append(np.full(centre.size, PENALTY), 1e-6), np.zeros(centre.size + 1)
    for _ in range(NEWTON_STEP_COUNT):
        risks = expit(design @ coefficients)
        hessian = design.T * (row_weights * risks * (1 - risks)) @ design + np.diag(penalties)
        coefficients -= np.linalg.solve(hessian, row_weights * (risks - targets) @ design + penalties * coefficients)
    weights = coefficients[:-1] - coefficients[:-1].mean()
    return RiskClassifier(weights, float(coefficients[-1] - centre @ weights))
