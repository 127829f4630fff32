"""Fits a model's prediction interval and its outlier detector on held-out data."""

import logging
import math

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from edge.model.manifest import Interval, OutlierDetectorParameters
from edge.model.uncertainty import MahalanobisTracker
from edge.signal.spectrum import BAND_PER_DB
from host.training.dataset import Fold, Segment

logger = logging.getLogger(__name__)

# The probabilities that the true flux is below and above the interval. Under-reading is the hazard.
BELOW_PROBABILITY, ABOVE_PROBABILITY = 0.065, 0.025
NORMAL_QUANTILE = 1.645  # half the width of a 90 % interval, in standard deviations
FLUX_BAND_COUNT = 6
MIN_BAND_HITS = 100
MIN_RUN_ERROR_FRACTION = 0.3  # of the squared error is assumed to differ between runs: a few can agree by chance
MIN_OFFSET_FRACTION = 0.5  # of the RMS error, so that a biased band's interval still contains the prediction
MAX_LABEL_GAP_FRACTION = 1 / 3  # of the flux range
GAP_MARGIN_FRACTION = 0.1  # of a gap's width: a flux inside the gap can be predicted this far outside it

AVERAGE_HITS = 12.0
# Standard deviations of the changes from remounting a sensor, which must not be flagged as out of distribution.
GAIN_DB = 0.6
RIPPLE_DB = 0.25
LIMIT_MARGIN = 2.0  # multiplies the 99th percentile of the squared distance of held-out data


def split_flux_bands(labels: NDArray[np.floating]) -> list[NDArray[np.intp]]:
    """Return the indices of `labels` in each flux band of equal width, from the lowest. Small bands are merged."""
    order = np.argsort(labels)
    boundaries = [0]
    for boundary in labels[order].searchsorted(np.linspace(labels.min(), labels.max(), FLUX_BAND_COUNT + 1)[1:-1]):
        if boundaries[-1] + MIN_BAND_HITS <= boundary <= labels.size - MIN_BAND_HITS:
            boundaries.append(boundary)
    return np.split(order, boundaries[1:])


def fit_interval(
    predicted: NDArray[np.floating],
    labels: NDArray[np.floating],
    widening: float = 1.0,
    allowances: NDArray[np.floating] | tuple[float, float] = (0.0, 0.0),
) -> Interval:
    """Return the interval that holds in each band of the true flux, `labels`, with its offsets times `widening`.

    `allowances` is what the predictor adds below and above each hit. Units are W/cm². Each band's offset applies at
    the prediction from which it reaches that band, so a bias toward the mean widens the interval where it matters.
    """
    bands = split_flux_bands(labels)
    centres = np.array([np.median(labels[rows]) for rows in bands])
    min_offset = MIN_OFFSET_FRACTION * np.sqrt(np.mean((predicted - labels) ** 2))

    def compute_offsets(errors: NDArray[np.floating], probability: float) -> NDArray[np.float64]:
        offsets = np.array([np.quantile(errors[rows], 1 - probability) for rows in bands])
        # A band holds few independent errors, so a low quantile is averaged with that of all the bands.
        pooled_offsets = (offsets + np.quantile(errors, 1 - probability)) / 2
        return widening * np.maximum(offsets, pooled_offsets).clip(min_offset)

    below = compute_offsets(predicted - labels - allowances[0], BELOW_PROBABILITY)
    above = compute_offsets(labels - predicted - allowances[1], ABOVE_PROBABILITY)
    below_knots, above_knots = np.maximum.accumulate(centres + below), np.maximum.accumulate(centres - above)
    knots = np.union1d(below_knots, above_knots)
    offsets = (np.interp(knots, below_knots, below), np.interp(knots, above_knots, above))
    return Interval(*(tuple(values.tolist()) for values in (knots, *offsets)))


def compute_run_count_widening(
    run_indices: NDArray[np.int64], predicted: NDArray[np.floating], labels: NDArray[np.floating]
) -> float:
    """Return the factor for an interval that is fitted to the errors of only the left-out runs in `run_indices`.

    The part of the error that is linear in flux within each run has one sample for each run. Its quantile is
    therefore that of Student's t distribution, with at least 2 degrees of freedom.
    """
    errors, runs, run_sum_squares = predicted - labels, np.unique(run_indices), 0.0
    for run_index in runs:
        rows = run_indices == run_index
        design = np.vander(labels[rows] - labels[rows].mean(), 2)
        run_sum_squares += ((design @ np.linalg.lstsq(design, errors[rows], rcond=None)[0]) ** 2).sum()
    run_fraction = max(run_sum_squares / (errors @ errors or 1.0), MIN_RUN_ERROR_FRACTION)
    return math.sqrt(1 + run_fraction * ((stdtrit(max(runs.size - 1, 2), 0.95) / NORMAL_QUANTILE) ** 2 - 1))


def merge_intervals(first: Interval, second: Interval) -> Interval:
    """Return the interval whose offsets at each knot are the larger of those of `first` and `second`."""
    knots = np.union1d(first.flux_w_cm2, second.flux_w_cm2)
    offsets = [
        [np.interp(knots, interval.flux_w_cm2, side) for side in (interval.below_w_cm2, interval.above_w_cm2)]
        for interval in (first, second)
    ]
    return Interval(*(tuple(values.tolist()) for values in (knots, *np.max(offsets, axis=0))))


def widen_over_label_gaps(interval: Interval, labels: NDArray[np.floating]) -> Interval:
    """Return `interval`, extended to span each wide gap between the training `labels` (W/cm², NaN for none).

    No validation measures the error inside such a gap, as between two steady states.
    """
    levels = np.unique(labels[np.isfinite(labels)])
    for index in np.flatnonzero(np.diff(levels) > MAX_LABEL_GAP_FRACTION * np.ptp(levels)):
        low, high = levels[index : index + 2].tolist()
        logger.warning(
            f"Warning: no hit has a label between {low:.4g} and {high:.4g} W/cm², so the interval spans that whole "
            "range. Add runs in it."
        )
        margin = GAP_MARGIN_FRACTION * (high - low)
        knots = (low - 2 * margin, low - margin, low, high, high + margin, high + 2 * margin)
        above = (0.0, high - low + margin, high - low, 0.0, 0.0, 0.0)
        interval = merge_intervals(interval, Interval(knots, above[::-1], above))
    return interval


def fit_outlier_detector(segments: list[Segment], folds: list[Fold]) -> OutlierDetectorParameters:
    """Return a detector fitted to `segments`, with its limit set from the validation data of `folds`."""
    distances = []
    for fold in folds:
        parameters = _fit_band_distribution(fold.training)
        for segment in fold.validation:
            distances += list(map(MahalanobisTracker(parameters).update, segment.bands))
    return msgspec.structs.replace(
        _fit_band_distribution(segments), limit=LIMIT_MARGIN * float(np.quantile(distances, 0.99))
    )


def _fit_band_distribution(segments: list[Segment]) -> OutlierDetectorParameters:
    bands = np.concatenate([segment.bands for segment in segments]).astype(np.float64)
    centre, band_count = bands.mean(axis=0), bands.shape[1]
    averages, decay = bands - centre, 1 - 1 / AVERAGE_HITS
    for row_index in range(1, len(averages)):
        averages[row_index] = decay * averages[row_index - 1] + (1 - decay) * averages[row_index]
    covariance = averages.T @ averages / len(averages)
    covariance += (GAIN_DB * BAND_PER_DB) ** 2 + (RIPPLE_DB * BAND_PER_DB) ** 2 * np.eye(band_count)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return OutlierDetectorParameters(
        centre=tuple(centre.round(4).tolist()),
        whitening=tuple(map(tuple, whitening.round(4).tolist())),
        average_hits=AVERAGE_HITS,
        limit=math.inf,
    )
