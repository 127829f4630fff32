"""Runs as features and labels, and their splits into training and validation data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.manifest import TrainingRun
from edge.signal.acquisition import Acquisition
from edge.signal.spectrum import (
    FeatureDefinition,
)

logger = logging.getLogger(__name__)

MAX_FOLD_COUNT = 5


@dataclass(frozen=True)
class Segment:
    """Consecutive hits of one run, with one array row for each hit. No window crosses a segment boundary."""

    run_index: int  # into `DataSet.runs`
    time_s: NDArray[np.float64]
    inputs: NDArray[np.float32]
    bands: NDArray[np.float32]
    labels: NDArray[np.float64]  # W/cm²; NaN for an unlabelled hit

    def __len__(self) -> int:
        return self.time_s.size

    def __getitem__(self, hit_slice: slice | NDArray[np.intp]) -> "Segment":
        return Segment(
            self.run_index,
            self.time_s[hit_slice],
            self.inputs[hit_slice],
            self.bands[hit_slice],
            self.labels[hit_slice],
        )


@dataclass(frozen=True)
class Fold:
    """One cross-validation split."""

    training: list[Segment]
    validation: list[Segment]


@dataclass(frozen=True)
class DataSet:
    """The features and labels of a set of runs."""

    runs: tuple[TrainingRun, ...]
    run_segments: list[Segment]  # one for each run
    features: FeatureDefinition
    acquisition: Acquisition

    @property
    def flux_range_w_cm2(self) -> tuple[float, float]:
        """The minimum and maximum label."""
        labels = np.concatenate([run.labels for run in self.run_segments])
        return float(np.nanmin(labels)), float(np.nanmax(labels))

    @property
    def reset_gap_s(self) -> float:
        """The gap between hits above which the predictor clears its history."""
        return 10 * float(np.percentile(np.concatenate([np.diff(run.time_s) for run in self.run_segments]), 95))

    def exclude_post_chf(self) -> "DataSet":
        """Return a copy without the hits after each run's departure from nucleate boiling."""
        run_segments = list(self.run_segments)
        for run_index, run in enumerate(self.runs):
            if run.departure_s is not None:
                segment = run_segments[run_index]
                run_segments[run_index] = segment[: segment.time_s.searchsorted(run.departure_s)]
        if not any(np.isfinite(segment.labels).any() for segment in run_segments):
            raise UserError("Every labelled hit is after its run's CHF. Add other runs, or --keep-post-chf.")
        return replace(self, run_segments=run_segments)

    def get_segments(self) -> list[Segment]:
        """Return all runs, split at gaps longer than `reset_gap_s`."""
        return self.split_at_gaps(self.run_segments)

    def select_validation_runs(self, window: int) -> list[Segment]:
        """Return the runs with a labelled `window` of hits. A Pi also records idle runs, with a few spurious hits."""
        return [run for run in self.run_segments if np.isfinite(run.labels[window - 1 :]).any()]

    def make_folds(self, gap_hits: int, min_run_count: int = 3) -> list[Fold]:
        """Return folds that hold out whole runs in turn.

        With fewer than `min_run_count` runs, each fold holds out a part of every run, `gap_hits` hits away from the
        training data.
        """
        folds, validation_runs = [], self.select_validation_runs(gap_hits)
        if len(validation_runs) >= min_run_count:
            for fold_index in range(fold_count := min(MAX_FOLD_COUNT, len(validation_runs))):
                held_out_indices = {run.run_index for run in validation_runs[fold_index::fold_count]}
                folds.append(
                    (
                        [run for run in self.run_segments if run.run_index not in held_out_indices],
                        validation_runs[fold_index::fold_count],
                    )
                )
        else:
            for fold_index in range(MAX_FOLD_COUNT):
                training, validation = [], []
                for run in self.run_segments:
                    # Hold out two distant parts, since in a ramp one part would cover a single flux range.
                    boundaries = np.linspace(
                        0, len(run), 2 * MAX_FOLD_COUNT + 1 if len(run) >= 40 * gap_hits else MAX_FOLD_COUNT + 1
                    ).astype(int)
                    training_start = 0
                    for start_index, end_index in islice(pairwise(boundaries), fold_index, None, MAX_FOLD_COUNT):
                        training.append(run[training_start : max(start_index - gap_hits, training_start)])
                        validation.append(run[start_index:end_index])
                        training_start = end_index + gap_hits
                    training.append(run[training_start:])
                folds.append((training, validation))
        return [Fold(*map(self.split_at_gaps, fold)) for fold in folds]

    def split_at_gaps(self, parts: Sequence[Segment]) -> list[Segment]:
        """Return `parts` split at gaps longer than `reset_gap_s`, where the predictor clears its history."""
        gap_s, segments = self.reset_gap_s, []
        for part in parts:
            boundaries = [0, *(np.flatnonzero(np.diff(part.time_s) > gap_s) + 1), len(part)]
            segments += [
                part[start_index:end_index]
                for start_index, end_index in pairwise(boundaries)
                if end_index > start_index
            ]
        return segments


def get_window_labels(segments: list[Segment], window: int) -> NDArray[np.float64]:
    """Return the label, in W/cm², of each hit of `segments` that completes a window of `window` hits."""
    return np.concatenate([np.empty(0), *(segment.labels[window - 1 :] for segment in segments)])


def select_usable_folds(dataset: DataSet, window: int, min_run_count: int = 3) -> list[Fold]:
    """Return the folds that have a labelled `window` of hits on both sides, and more than one training label.

    `min_run_count` is passed to `DataSet.make_folds`.
    """
    min_flux, max_flux = dataset.flux_range_w_cm2
    if max_flux - min_flux <= 1e-6 * abs(max_flux):
        raise UserError(f"Every label is {min_flux:g} W/cm², so no model can be fitted. Add runs at other heat fluxes.")
    folds = [
        fold
        for fold in dataset.make_folds(window, min_run_count)
        if all(np.isfinite(get_window_labels(segments, window)).any() for segments in (fold.training, fold.validation))
        and np.nanstd(get_window_labels(fold.training, 1)) > 1e-9 * (max_flux - min_flux)
    ]
    if not folds and len(dataset.select_validation_runs(window)) >= min_run_count:
        return select_usable_folds(dataset, window, len(dataset.run_segments) + 1)
    if not folds:
        raise UserError(
            f"The runs are too short to train and validate on windows of {window} hits. Lower --window, or add runs."
        )
    return folds
