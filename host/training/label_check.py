"""Detects a run whose labels contradict its spectra, by predicting it from the other runs."""

from typing import NamedTuple

import numpy as np

from edge.errors import UserError
from host.training.bayes.cross_validation import CrossValidation
from host.training.bayes.flux_filter import FilterSettings
from host.training.bayes.hits import Floats
from host.training.dataset import DataSet

MIN_RUN_COUNT = 3  # with two runs, either could be the wrong one
MAX_POINTS = 1000
MIN_SPAN_FRACTION = 0.25  # of the flux range; a steadier run's labels cannot be checked
MIN_ERROR_FRACTION = 0.06  # of the flux range; a smaller RMS error does little harm
MIN_SHIFT_S = 5.0  # thermocouples in a block lag the surface by a few seconds
MAX_SHIFT_FRACTION = 0.4  # of the run's duration
SHIFT_COUNT = 161
MIN_SHIFT_GAIN = 2.0  # the ratio of the RMS errors without and with the shift
# A run whose spectra are further from the others' model than both of these is another setup, which it cannot judge.
MAX_DISTANCE_RATIO, MAX_DISTANCE_PER_BAND = 5.0, 2.0
MAX_UNRELATED_CORRELATION = 0.3
MIN_RELATED_CORRELATION = 0.8


class _RunComparison(NamedTuple):
    run_index: int
    rmse_w_cm2: float
    correlation: float
    delay_s: float  # of the labels, if a shift in time explains the error; otherwise 0


def check_labels(dataset: DataSet, window: int) -> None:
    """Raise `UserError`, naming one run, if its labels are shifted in time or unrelated to its spectra.

    A different mounting distorts the predictions by a monotonic function of flux, so a shift must also reduce the
    error after a cubic fit, which absorbs that distortion.
    """
    if len(dataset.select_validation_runs(window)) < MIN_RUN_COUNT:
        return
    validation = CrossValidation(dataset, window)
    if not validation.leaves_out_runs:
        return
    hits, predictions = validation.hits, validation.predict(FilterSettings(tilt_db=0.5), smooth=True)
    predicted, distances = predictions.flux_w_cm2, validation.compute_distances(predictions)
    span_w_cm2, comparisons = float(np.ptp(dataset.flux_range_w_cm2)), []
    for run_index in np.unique(hits.run_indices).tolist():
        rows = np.flatnonzero(validation.is_fitted & (hits.run_indices == run_index))
        rows = rows[:: rows.size // MAX_POINTS + 1]
        other_distances = distances[hits.run_indices != run_index]
        max_distance = max(MAX_DISTANCE_RATIO * np.median(other_distances), MAX_DISTANCE_PER_BAND * hits.bands.shape[1])
        if (
            rows.size >= 4 * window
            and np.ptp(np.quantile(hits.labels[rows], [0.05, 0.95])) >= MIN_SPAN_FRACTION * span_w_cm2
            and np.median(distances[rows]) <= max_distance
        ):
            comparisons.append(_compare_run(run_index, hits.time_s[rows], predicted[rows], hits.labels[rows]))
    for run in sorted(comparisons, key=lambda comparison: -comparison.rmse_w_cm2):
        other_correlations = [other.correlation for other in comparisons if other is not run]
        if run.rmse_w_cm2 < MIN_ERROR_FRACTION * span_w_cm2:
            return
        if run.delay_s:
            cause = f"are about {abs(run.delay_s):.0f} s {'late' if run.delay_s > 0 else 'early'} for its hits"
        elif (
            run.correlation < MAX_UNRELATED_CORRELATION
            and len(other_correlations) >= MIN_RUN_COUNT - 1
            and np.median(other_correlations) > MIN_RELATED_CORRELATION
        ):
            cause = f"do not follow its hits (correlation {run.correlation:.2f})"
        else:
            continue
        raise UserError(
            f"The labels of {dataset.runs[run.run_index].name} {cause}, judged by a model of the other runs "
            f"(RMS error {run.rmse_w_cm2:.0f} W/cm²). Check its temperature log and --clock-offset, omit it, "
            "or add --trust-labels."
        )


def _compare_run(run_index: int, time_s: Floats, predicted: Floats, labels: Floats) -> _RunComparison:
    def compute_errors(candidate_labels: Floats, is_overlap: np.ndarray) -> Floats:
        """Return the RMS error of the predictions, and the same after a cubic fit."""
        values, targets = candidate_labels[is_overlap], predicted[is_overlap]
        design = np.vander((values - labels.mean()) / labels.std(), 4)
        fitted = design @ np.linalg.lstsq(design, targets, rcond=None)[0]
        return np.sqrt(np.mean((targets - np.array([values, fitted])) ** 2, axis=1))

    def shift_labels(delay_s: float) -> Floats:
        return np.interp(time_s + delay_s, time_s, labels, left=np.nan, right=np.nan)

    def compute_shift_error(delay_s: float) -> float:
        errors = predicted - shift_labels(delay_s)
        return float(np.nanstd(errors)) if np.isfinite(errors).mean() >= 0.4 else np.inf

    delays_s = np.linspace(-MAX_SHIFT_FRACTION, MAX_SHIFT_FRACTION, SHIFT_COUNT) * np.ptp(time_s)
    delay_s = float(min(delays_s, key=compute_shift_error))
    shifted_labels = shift_labels(delay_s)
    is_overlap = np.isfinite(shifted_labels)
    unshifted_errors = compute_errors(labels, np.isfinite(labels))
    is_explained = (unshifted_errors > MIN_SHIFT_GAIN * compute_errors(shifted_labels, is_overlap)).all()
    return _RunComparison(
        run_index,
        float(unshifted_errors[0]),
        float(np.corrcoef(predicted, labels)[0, 1]) if np.ptp(predicted) else 0.0,
        delay_s if abs(delay_s) >= MIN_SHIFT_S and is_explained else 0.0,
    )
