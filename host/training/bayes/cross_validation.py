"""Cross-validates the flux filter, and selects its settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from edge.signal.spectrum import BAND_PER_DB
from host.training.bayes.flux_filter import FilterSettings, FluxFilter, run_filter
from host.training.bayes.hits import Floats, HitTable, concatenate_segments
from host.training.bayes.spectrum_model import (
    SpectrumModel,
    compute_basis,
    fit_spectrum_model,
    get_relative_frequencies,
    get_residual_time_constant,
)
from host.training.dataset import DataSet, Fold, Segment, select_usable_folds

MAX_HITS = 200_000  # more improve nothing: the error between runs dominates
RANGE_MARGIN = 0.05  # of a fold's flux range; a label further outside it measures extrapolation
MIN_IN_RANGE_FRACTION = 0.25  # of the labelled hits, for validation on whole runs
PARENT_COVARIANCE_WEIGHT = 0.25
MIN_IMPROVEMENT = 0.02  # of the MSE, to prefer a candidate
MAX_TILT_DB = 1.5
# Runs whose tilt reaches this were remounted with another frequency response, and get this ripple prior.
REMOUNTED_TILT_DB, REMOUNTED_RIPPLE_DB = 0.5, 1.5
TILT_POLYNOMIAL_DEGREE = 5
TILT_TOLERANCE_DB = 0.3  # RMS; the other priors cover this much
TILT_PER_RMS = 3.0
# Groups of alternatives. The best of each group is kept, in order.
Candidates = tuple[dict[str, float], ...]
TILT_CANDIDATES: Candidates = ({"tilt_db": 0.5}, {"tilt_db": MAX_TILT_DB})
MEMORY_CANDIDATES: Candidates = (
    {"temperature": 0.6, "diffusion": 0.15},
    {"temperature": 0.6, "diffusion": 0.05},
    {"temperature": 0.6, "diffusion": 0.02},
    {"temperature": 0.35, "diffusion": 0.05},
    {"temperature": 0.35, "diffusion": 0.02},
)
CURVATURE_CANDIDATES: Candidates = ({"curvature_penalty": 0.01}, {"curvature_penalty": 0.001})
RIPPLE_CANDIDATES: Candidates = ({"ripple_db": 0.5}, {"ripple_db": 1.5})


@dataclass(frozen=True)
class LeftOutPredictions:
    """The filter's outputs for each hit of `CrossValidation.hits`, from the fold that was not trained on it."""

    flux_w_cm2: Floats
    summaries: Floats
    filters: list[FluxFilter]  # one for each fold


class CrossValidation:
    """The folds of `dataset` for `window` hits. `parent_covariance` is pooled with each fit's, for adaptation."""

    def __init__(self, dataset: DataSet, window: int, parent_covariance: Floats | None = None) -> None:
        self.window, self._parent_covariance = window, parent_covariance
        self._frequencies = get_relative_frequencies(dataset.features)
        dataset = _subsample_runs(dataset, window)
        self._dataset_hits = concatenate_segments(dataset.get_segments())
        folds = select_usable_folds(dataset, window, min_run_count=2)
        in_range_count = sum(_select_in_range(fold).sum() for fold in folds)
        training_run_indices = {segment.run_index for segment in folds[0].training}
        self.leaves_out_runs = folds[0].validation[0].run_index not in training_run_indices
        if (
            self.leaves_out_runs
            and in_range_count < MIN_IN_RANGE_FRACTION * np.isfinite(self._dataset_hits.labels).sum()
        ):
            self.leaves_out_runs = False
            folds = select_usable_folds(dataset, window, min_run_count=len(dataset.run_segments) + 1)
        self.hits = concatenate_segments([segment for fold in folds for segment in fold.validation])
        fold_ends = np.cumsum([sum(map(len, fold.validation)) for fold in folds]).tolist()
        self.fold_slices = [slice(start, end) for start, end in pairwise([0, *fold_ends])]
        self.is_scored = self.hits.select_scored(window)
        # The hits that settings, the correction and the interval are fitted to.
        self.is_fitted = self.is_scored & np.concatenate([_select_in_range(fold) for fold in folds])
        if not self.is_fitted.any():
            self.is_fitted = self.is_scored
        self._folds, self._models_by_penalty = folds, dict[float, list[SpectrumModel]]()

    @property
    def run_count(self) -> int:
        """The number of runs whose differences the validation errors include."""
        return np.unique(self.hits.run_indices[self.is_scored]).size if self.leaves_out_runs else 1

    def fit_filter(self, settings: FilterSettings) -> FluxFilter:
        """Return the filter with `settings`, fitted to all the runs."""
        model = self._fit_model(self._dataset_hits, settings.curvature_penalty)
        return FluxFilter(model, settings, self._frequencies, self.window)

    def predict(
        self, settings: FilterSettings, bands: Floats | None = None, smooth: bool = False
    ) -> LeftOutPredictions:
        """Return the left-out predictions of filters with `settings`, for `bands` (default: those of `self.hits`).

        With `smooth`, they are averaged with those of a pass backward in time, which cancels the lag.
        """
        bands = self.hits.bands if bands is None else bands
        if (penalty := settings.curvature_penalty) not in self._models_by_penalty:
            self._models_by_penalty[penalty] = [
                self._fit_model(concatenate_segments(fold.training), penalty) for fold in self._folds
            ]
        filters = [
            FluxFilter(model, settings, self._frequencies, self.window) for model in self._models_by_penalty[penalty]
        ]
        folds = list(zip(filters, self.fold_slices, strict=True))
        likelihoods = np.concatenate([flux_filter.compute_likelihoods(bands[rows]) for flux_filter, rows in folds])
        summaries = run_filter(likelihoods, self.hits.history_counts, settings.diffusion)
        if smooth:
            has_successor = np.roll(self.hits.history_counts, -1)[::-1]
            summaries = (summaries + run_filter(likelihoods[::-1], has_successor, settings.diffusion)[::-1]) / 2
        flux = np.concatenate([flux_filter.compute_flux(summaries[rows]) for flux_filter, rows in folds])
        return LeftOutPredictions(flux, summaries, filters)

    def compute_residuals(self, predictions: LeftOutPredictions, bands: Floats | None = None) -> Floats:
        """Return `bands` (default: those of `self.hits`) less their expected values under `predictions`."""
        bands = self.hits.bands if bands is None else bands
        folds = zip(predictions.filters, self.fold_slices, strict=True)
        return np.concatenate(
            [flux_filter.compute_residuals(bands[rows], predictions.summaries[rows]) for flux_filter, rows in folds]
        ).astype(np.float32)

    def compute_distances(self, predictions: LeftOutPredictions) -> Floats:
        """Return the squared Mahalanobis distance of the moving average of the residuals of `predictions`."""
        residuals, time_constant_hits = self.compute_residuals(predictions), get_residual_time_constant(self.window)
        averages = self.hits.compute_moving_average(residuals, time_constant_hits, normalize=False)
        folds = zip(predictions.filters, self.fold_slices, strict=True)
        return np.concatenate([((averages[rows] @ fold.whitening) ** 2).sum(axis=1) for fold, rows in folds])

    def select_settings(self, settings: FilterSettings) -> FilterSettings:
        """Return the settings with the lowest error on left-out runs, by a coordinate search from `settings`.

        Errors within a run favour settings that overfit it, so without left-out runs this returns `settings`.
        """
        if not self.leaves_out_runs:
            return settings
        # Few runs can agree in flux by chance, so the tilt is never less than their spectra show.
        settings = settings._replace(tilt_db=max(settings.tilt_db, self._measure_tilt_db(settings)))
        groups = [TILT_CANDIDATES, MEMORY_CANDIDATES, CURVATURE_CANDIDATES, RIPPLE_CANDIDATES]
        if settings.tilt_db >= REMOUNTED_TILT_DB:
            # The error is then one sample for each run, and priors that are selected on it overfit those few samples.
            settings, groups = settings._replace(ripple_db=REMOUNTED_RIPPLE_DB), [MEMORY_CANDIDATES]
        best_mse = self._compute_mse(settings)
        for group in groups:
            candidates = [settings._replace(**changes) for changes in group]
            mse, candidate = min(zip(map(self._compute_mse, candidates), candidates, strict=True))
            if mse < (1 - MIN_IMPROVEMENT) * best_mse:
                best_mse, settings = mse, candidate
        return settings

    def _measure_tilt_db(self, settings: FilterSettings) -> float:
        """Return the tilt prior for the smooth changes of shape, apart from gain, between left-out runs and models."""
        hits, residuals = self.hits, np.empty_like(self.hits.bands)
        for flux_filter, rows in zip(self.predict(settings).filters, self.fold_slices, strict=True):
            knots, curves, _ = flux_filter.model
            basis = compute_basis(((hits.labels[rows] - knots[0]) / np.ptp(knots)).clip(0, 1))
            residuals[rows] = hits.bands[rows] - basis @ curves
        run_indices = hits.run_indices[self.is_fitted]
        offsets = np.array([residuals[self.is_fitted][run_indices == index].mean(axis=0) for index in set(run_indices)])
        gains = np.vander(flux_filter.model.signal_fractions, 2)
        offsets -= (gains @ np.linalg.lstsq(gains, offsets.T, rcond=None)[0]).T
        design = np.vander(np.linspace(-1, 1, offsets.shape[1]), TILT_POLYNOMIAL_DEGREE + 1)
        smooth_offsets = design @ np.linalg.lstsq(design, offsets.T, rcond=None)[0]
        rms_db = np.sqrt(smooth_offsets.var(axis=0).mean()) / BAND_PER_DB
        return round(float(np.clip(TILT_PER_RMS * (rms_db - TILT_TOLERANCE_DB), 0, MAX_TILT_DB)), 2)

    def _compute_mse(self, settings: FilterSettings) -> float:
        errors = (self.predict(settings).flux_w_cm2 - self.hits.labels)[self.is_fitted]
        return float(np.average(errors**2, weights=self.hits.weights[self.is_fitted]))

    def _fit_model(self, hits: HitTable, curvature_penalty: float) -> SpectrumModel:
        model = fit_spectrum_model(hits, self.window, curvature_penalty)
        if self._parent_covariance is None:
            return model
        change = PARENT_COVARIANCE_WEIGHT * (self._parent_covariance - model.covariance)
        return model._replace(covariance=model.covariance + change)


def _concatenate_labels(segments: Sequence[Segment]) -> Floats:
    return np.concatenate([segment.labels for segment in segments])


def _select_in_range(fold: Fold) -> np.ndarray:
    """Return a mask of the validation hits of `fold` whose labels are within the range of its training labels."""
    training_labels, labels = _concatenate_labels(fold.training), _concatenate_labels(fold.validation)
    min_flux, max_flux = np.nanmin(training_labels), np.nanmax(training_labels)
    return np.abs(labels - (min_flux + max_flux) / 2) <= (0.5 + RANGE_MARGIN) * (max_flux - min_flux)


def _subsample_runs(dataset: DataSet, window: int) -> DataSet:
    """Return `dataset` with about `MAX_HITS` hits at most. A long run keeps evenly spaced blocks, and its extremes."""
    if sum(map(len, dataset.run_segments)) <= MAX_HITS:
        return dataset
    block_hits = max(20 * window, 500)
    block_count = max(MAX_HITS // len(dataset.run_segments) // block_hits, 2)

    def subsample_run(run: Segment) -> Segment:
        starts = np.linspace(0, max(len(run) - block_hits, 0), block_count).astype(int)
        extreme_indices = np.nan_to_num(run.labels, nan=np.inf).argmin(), np.nan_to_num(run.labels).argmax()
        starts = np.append(starts, np.subtract(extreme_indices, block_hits // 2))
        return run[np.unique((starts[:, None] + np.arange(block_hits)).clip(0, len(run) - 1))]

    return replace(dataset, run_segments=[subsample_run(run) if len(run) else run for run in dataset.run_segments])
