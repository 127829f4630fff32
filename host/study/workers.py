"""Runs the uncached experiments through joblib, in local processes or on a Dask cluster."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from joblib import Parallel, cpu_count, delayed, parallel_config

from edge import __version__
from edge.errors import UserError
from host.study.cache import ExperimentCache
from host.study.dataset import TrainTestSplit
from host.study.experiment import ExperimentResult, run_experiment
from host.study.plan import Experiment

logger = logging.getLogger(__name__)

MAX_DEFAULT_JOBS = 4  # each process holds TensorFlow and a copy of its experiment's data
CONNECT_TIMEOUT_S = 10
_RESUME_HINT = "Finished experiments are cached: repeat the command to resume."


def run_experiments(
    splits: Mapping[Experiment, TrainTestSplit],
    cache: ExperimentCache,
    job_count: int | None,
    cluster_address: str | None,
) -> dict[Experiment, ExperimentResult]:
    """Return the result of each experiment in `splits`, from `cache` or by training it.

    Training uses the Dask scheduler at `cluster_address`, or else `job_count` local processes. Each result is cached on
    completion, so an interruption loses only the running experiments.
    """
    experiment_results = {
        experiment: result for experiment, split in splits.items() if (result := cache.load(experiment, split))
    }
    # Schedule the slowest experiments first, to balance the load across workers.
    pending = sorted(
        (experiment for experiment in splits if experiment not in experiment_results), key=_get_schedule_priority
    )
    if experiment_results:
        logger.info(f"Experiments cached in {cache.directory}: {len(experiment_results)} of {len(splits)}.")
    if pending:
        with (
            _use_cluster(cluster_address)
            if cluster_address
            else _use_local_processes(job_count, len(pending)) as location
        ):
            logger.info(f"Experiments to train {location}: {len(pending)}. Repeat the command to resume.")
            calls = (
                delayed(run_experiment)(experiment, splits[experiment], cache.limits, cache.seed)
                for experiment in pending
            )
            for experiment, result in Parallel(batch_size=1, return_as="generator_unordered")(calls):
                cache.store(experiment, splits[experiment], result)
                experiment_results[experiment] = result
                logger.info(f"[{len(experiment_results)}/{len(splits)}] {experiment}: {result.training_s:.0f} s")
    return experiment_results


def _get_schedule_priority(experiment: Experiment) -> tuple[bool, bool, int]:
    return experiment.model != "edge", experiment.model != "lstm", -experiment.window


@contextmanager
def _use_local_processes(job_count: int | None, experiment_count: int) -> Iterator[str]:
    job_count = min(job_count or min(cpu_count(), MAX_DEFAULT_JOBS), experiment_count)
    # Workers inherit these. Without them each would use every core, and allocate all of a GPU's memory.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(cpu_count() // job_count, 1)))
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    try:
        with parallel_config("loky", n_jobs=job_count, max_nbytes=None), warnings.catch_warnings():
            # joblib replaces a worker whose memory has grown, as it does on loading TensorFlow. No work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield f"locally, {job_count} at a time"
    except (BrokenExecutor, MemoryError) as error:
        raise UserError(
            f"A worker was killed, or ran out of memory. Lower --jobs or --width. {_RESUME_HINT}"
        ) from error


@contextmanager
def _use_cluster(address: str) -> Iterator[str]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, TypeError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler responds at {address}. Give the address that `dask scheduler` prints."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
        except TimeoutError as error:
            raise UserError(f"The cluster at {address} has no workers. Start them with `dask worker`.") from error
        try:
            versions = set(client.run(_get_version).values())
        except ImportError:
            versions = set()
        if versions != {__version__}:
            raise UserError(
                f"Install hit2flux {__version__}, with [host] and [cluster], on every machine of the cluster."
            )
        try:
            with parallel_config("dask", n_jobs=-1), warnings.catch_warnings():
                # Each task includes its own data, so that the workers need no shared disk.
                warnings.filterwarnings("ignore", "Sending large graph")
                yield f"on {address}"
        except KilledWorker as error:
            raise UserError(
                f"Dask workers were killed, probably from lack of memory. Raise their --memory-limit. {_RESUME_HINT}"
            ) from error


def _get_version() -> str:
    return __version__
