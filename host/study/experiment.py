"""Trains and tests one experiment in a worker. It reads no file, so the worker may be on another machine."""

import contextlib
import io
import threading
import time
import timeit
from typing import NamedTuple

import numpy as np
from joblib import parallel_config
from numpy.typing import NDArray

from host.study.classical import fit_forest, fit_gp
from host.study.dataset import TrainTestSplit
from host.study.plan import Experiment, TrainingLimits
from host.study.ridge import fit_ridge
from host.study.windows import FittedModel
from host.training.dataset import DataSet

TIMING_REPEAT_COUNT = 41
_TRAINING_LOCK = threading.Lock()  # Keras has one seed for a process, and a Dask worker has several threads


class ExperimentResult(NamedTuple):
    """The predictions of one trained model in W/cm², and its size, prediction time and training time."""

    predicted: NDArray[np.float64]  # for each test hit; NaN until a window is complete
    size_bytes: int
    hit_us: float
    training_s: float


def run_experiment(
    experiment: Experiment, split: TrainTestSplit, limits: TrainingLimits, seed: int
) -> tuple[Experiment, ExperimentResult]:
    """Train on `split.training` within `limits`, predict `split.test`, and return `experiment` with its result."""
    # An experiment with a step limit is short, and its progress output would interleave with the study's.
    stderr_redirect = contextlib.redirect_stderr(io.StringIO()) if limits.step_count else contextlib.nullcontext()
    # scikit-learn's nested joblib calls would be queued on the Dask cluster, behind tasks that wait for the lock.
    with _TRAINING_LOCK, stderr_redirect, parallel_config("sequential"):
        start_s = time.perf_counter()
        fitted_model = _fit_model(experiment, split.training, limits, seed)
        training_s = time.perf_counter() - start_s
        segments, predicted = split.get_test_segments(), []
        for segment in segments:
            predicted += [np.full(min(experiment.window - 1, len(segment)), np.nan), fitted_model.predict(segment)]
        timing_window = max(segments, key=len)[: experiment.window]
        # The minimum excludes delays from other processes.
        hit_s = min(
            timeit.repeat(lambda: fitted_model.predict_next_hit(timing_window), number=1, repeat=TIMING_REPEAT_COUNT)
        )
    return experiment, ExperimentResult(np.concatenate(predicted), fitted_model.size_bytes, hit_s * 1e6, training_s)


def _fit_model(experiment: Experiment, dataset: DataSet, limits: TrainingLimits, seed: int) -> FittedModel:
    if experiment.model == "ridge":
        ridge = fit_ridge(dataset, experiment.window)
        return FittedModel(ridge, ridge, ridge.weights.nbytes + 8)
    if experiment.model in ("forest", "gp"):
        return {"forest": fit_forest, "gp": fit_gp}[experiment.model](dataset, experiment.window, limits, seed)

    from host.study import networks  # TensorFlow takes seconds to load

    networks.keras.backend.clear_session()
    fit_functions = {
        "mlp": networks.fit_mlp,
        "cnn": networks.fit_cnn,
        "lstm": networks.fit_lstm,
        "edge": networks.fit_edge,
    }
    return fit_functions[experiment.model](dataset, experiment.window, limits, seed)
