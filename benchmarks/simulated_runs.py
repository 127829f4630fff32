"""The simulated runs of the accuracy benchmarks, and in-process training and evaluation.

No run here was used for tuning. They are cached in .cache/accuracy.
"""

from pathlib import Path
from typing import Any

import numpy as np

from edge.model.file import Model, load_model
from edge.runs import find_runs
from edge.simulation.acoustic_signal import Chamber
from edge.simulation.batch import simulate_runs
from host.evaluation.evaluate import summarise_traces, trace_runs
from host.evaluation.scores import Scores, compute_scores
from host.study.ridge import fit_ridge
from host.training.dataset import get_window_labels
from host.training.job import train_to_file
from host.training.loading import load_dataset

ROOT = Path(__file__).resolve().parents[1]
CACHE_DIRECTORY = ROOT / ".cache" / "accuracy"


def get_simulated_runs(name: str, run_count: int, seed: int, chamber: Chamber | None = None) -> list[Path]:
    """Return the paths of `run_count` runs, simulating them if the cache directory `name` lacks them."""
    directory = CACHE_DIRECTORY / name
    if len(list(directory.glob("*.run"))) != run_count:
        simulate_runs(directory, run_count, seed, chamber=chamber)
    return find_runs([directory])


def get_training_runs() -> list[Path]:
    """Return five runs of the default chamber. The third ends in a crisis."""
    return get_simulated_runs("training", 5, 11)


def get_test_runs() -> list[Path]:
    """Return six other runs of the default chamber."""
    return get_simulated_runs("test", 6, 13)


def train_model_file(path: Path, runs: list[Path], parent_path: Path | None = None, **options: Any) -> Model:
    """Train on `runs` as `hit2flux train` does with `options`, write the model to `path`, and return it."""
    train_to_file(runs, path, parent_path, options)
    return load_model(path)


def evaluate_model(model: Model, runs: list[Path]) -> dict[str, Any]:
    """Return what `evaluate --json` prints for `model` and `runs`."""
    return summarise_traces(model, trace_runs(model, runs))


def score_ridge(
    training_paths: list[Path], test_paths: list[Path], window: int = 25, max_frequency_hz: float | None = None
) -> Scores:
    """Return the test scores of ridge regression on windows of `window` hits."""
    dataset = load_dataset(training_paths, max_frequency_hz)
    ridge_model = fit_ridge(dataset, window)
    segments = dataset.split_at_gaps(load_dataset(test_paths, features=dataset.features).run_segments)
    predicted, labels = (
        np.concatenate([ridge_model(segment) for segment in segments]),
        get_window_labels(segments, window),
    )
    return compute_scores(predicted[np.isfinite(labels)], labels[np.isfinite(labels)])
