"""The training and test data of an experiment."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from host.training.dataset import DataSet, Segment
from host.training.loading import load_dataset


@dataclass(frozen=True)
class TrainTestSplit:
    """One sensor's training and test runs, with one input type."""

    training: DataSet
    test: DataSet

    @property
    def runs(self) -> list[Segment]:
        """The training runs, followed by the test runs."""
        return self.training.run_segments + self.test.run_segments

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of all times, inputs and labels, which is part of the cache key."""
        digest = hashlib.sha256(
            repr((len(self.training.run_segments), [run.inputs.shape for run in self.runs])).encode()
        )
        for run in self.runs:
            for array in (run.time_s, run.inputs, run.labels):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def get_test_segments(self) -> list[Segment]:
        """Return the test runs, split where a predictor trained on the training runs clears its history."""
        return self.training.split_at_gaps(self.test.run_segments)

    def replace_runs(self, runs: Sequence[Segment]) -> "TrainTestSplit":
        """Return a copy in which `runs` replaces `self.runs`."""
        training_count = len(self.training.run_segments)
        return TrainTestSplit(
            replace(self.training, run_segments=list(runs[:training_count])),
            replace(self.test, run_segments=list(runs[training_count:])),
        )

    def replace_inputs(self, inputs: Sequence[NDArray[np.floating]]) -> "TrainTestSplit":
        """Return a copy with the same hits and labels, and one array of `inputs` for each of `self.runs`."""
        pairs = zip(self.runs, inputs, strict=True)
        return self.replace_runs([replace(run, inputs=np.asarray(values, np.float32)) for run, values in pairs])

    def convert_to_bands(self) -> "TrainTestSplit":
        """Return a copy whose inputs are the log-power bands that `hit2flux train` uses."""
        bands = self.replace_inputs([run.bands for run in self.runs])
        features = msgspec.structs.replace(self.training.features, magnitude_bins=0)
        return TrainTestSplit(replace(bands.training, features=features), replace(bands.test, features=features))


def load_spectra(
    training_paths: Sequence[Path], test_paths: Sequence[Path], max_frequency_hz: float | None
) -> TrainTestSplit:
    """Return the magnitude spectra of the runs up to `max_frequency_hz`. Only the training runs define the features."""
    dataset = load_dataset(training_paths, max_frequency_hz, magnitudes=True)
    return TrainTestSplit(dataset, load_dataset(test_paths, features=dataset.features))
