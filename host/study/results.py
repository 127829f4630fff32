"""The results of a study, with every experiment scored on the same test hits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from host.evaluation.scores import Scores, compute_scores
from host.study.dataset import TrainTestSplit
from host.study.experiment import ExperimentResult
from host.study.pca import Component
from host.study.plan import Experiment


class ResultRow(NamedTuple):
    """One experiment's result and scores."""

    result: ExperimentResult  # predicted at each AE test hit, whatever the sensor
    scores: Scores


@dataclass(frozen=True, kw_only=True)
class StudyResults:
    """Everything that the tables and the report present."""

    rows: dict[Experiment, ResultRow]
    is_scored: NDArray[np.bool_]  # for each AE test hit
    sensors: dict[str, TrainTestSplit]  # their spectra
    components: dict[str, Component]
    window: int
    seed: int
    limit_notes: list[str]  # how the study differs from the paper's, in sentences

    @property
    def simulated(self) -> bool:
        """Whether any training or test run is simulated."""
        return any(
            run.origin == "simulated"
            for split in self.sensors.values()
            for run in split.training.runs + split.test.runs
        )


def score_common_hits(
    experiment_results: Mapping[Experiment, ExperimentResult], spectra: TrainTestSplit
) -> tuple[dict[Experiment, ResultRow], NDArray[np.bool_]]:
    """Score `experiment_results` on the labelled test hits of `spectra` that every experiment predicts.

    Returns the rows, and a mask of those hits.
    """
    labels = np.concatenate([run.labels for run in spectra.test.run_segments])
    is_scored = np.isfinite(labels + np.sum([result.predicted for result in experiment_results.values()], axis=0))
    if not is_scored.any():
        raise UserError("No labelled test hit has a prediction from every model. Lower --window, or give longer runs.")
    return {
        experiment: ResultRow(result, compute_scores(result.predicted[is_scored], labels[is_scored]))
        for experiment, result in experiment_results.items()
    }, is_scored
