"""Simulates a directory of runs."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edge.runs import SUFFIX
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.hydrophone import simulate_hydrophone
from edge.simulation.load import HeatLoadProfile, make_random_load
from edge.simulation.recording import AEWIN, Digitizer, simulate_run
from edge.system.files import check_output_path
from edge.system.progress import track_progress

MAX_RUNS = 1000
MAX_THREADS = 4


def plan_runs(run_count: int, seed: int) -> Iterator[tuple[str, int, HeatLoadProfile]]:
    """Yield the file name, seed and load of `run_count` runs. Every third run ends in the boiling crisis."""
    for index in range(run_count):
        run_seed = seed * MAX_RUNS + index
        yield f"simulated-{seed}-{index + 1:02}{SUFFIX}", run_seed, make_random_load(run_seed, crisis=index % 3 == 2)


def simulate_runs(
    output_directory: Path,
    run_count: int,
    seed: int,
    digitizer: Digitizer = AEWIN,
    chamber: Chamber | None = None,
    hydrophone: bool = False,
) -> list[Path]:
    """Write `run_count` runs, generated from `seed`, to `output_directory`, and return the paths.

    `hydrophone` adds a hydrophone run for each, in a subdirectory, so that `output_directory` lists only AE runs.
    """
    plan = list(plan_runs(run_count, seed))
    paths = [output_directory / name for name, _, _ in plan]
    if hydrophone:
        paths += [_get_hydrophone_path(path) for path in paths]
    for path in paths:
        check_output_path(path)
    cancel_event = threading.Event()

    def write_run(name: str, run_seed: int, load: HeatLoadProfile) -> None:
        path = output_directory / name
        signal = AcousticSignal(load, run_seed, digitizer.acquisition.sample_rate_hz, chamber)
        simulate_run(path, load, run_seed, digitizer, signal, cancel_event)
        if hydrophone:
            simulate_hydrophone(_get_hydrophone_path(path), path, load, run_seed, chamber)

    # Most of the time is in numpy's random numbers and FFTs, which release the GIL.
    executor = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))
    try:
        with track_progress("Simulating", run_count) as advance:
            for future in [executor.submit(write_run, *arguments) for arguments in plan]:
                future.result()
                advance(1)
    finally:
        cancel_event.set()  # after an error or Ctrl-C, `shutdown` would wait for the runs in progress to finish
        executor.shutdown(cancel_futures=True)
    return paths


def _get_hydrophone_path(path: Path) -> Path:
    return path.parent / "hydrophone" / f"{path.stem}-hydrophone{SUFFIX}"
