"""Whether each command's time is in proportion to its input, and its memory flat, between sizes ten times apart.

The inputs are synthetic, and need 3 GB of temporary space. `python -m benchmarks.scaling MODEL` omits the training.
"""

import filecmp
import json
import os
import shlex
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl

from benchmarks import inputs
from benchmarks.default_model import get_default_model
from benchmarks.report import CommandCost, print_heading, report_metric, run_benchmark, run_command
from edge.runs import RunWriter
from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits
from edge.system.paths import PROGRAM_PATH, InstallPaths
from tests.support import lab_files as lab
from tests.support import thermal_runs

MAX_TIME_RATIO, MAX_MEMORY_RATIO = 12, 1.2
REPEAT_COUNT = 4
CYCLE_POINTS = [(0, 90), (15, 110), (30, 90)]  # (s, W/cm²), repeated throughout a boiling run
CYCLE_S = CYCLE_POINTS[-1][0]
PLATEAU_S = 576
ARCHIVE_TEST_S, ARCHIVE_HIT_COUNT = 120, 1000  # of each test

# Runs a command with its output in the given directory, and returns its cost. It exits if the result is wrong.
Workload = Callable[[Path], CommandCost]


def measure_scaling(label: str, prepare: Callable[[Path, int], Workload], size: int, startup_size: int) -> None:
    """Report the cost of the workload `prepare(directory, size)`, against that of a tenth of `size`.

    The time at the negligible `startup_size` is subtracted from both.
    """
    startup_s, _ = _measure_workload(prepare, startup_size)
    small_s, small_mb = _measure_workload(prepare, size // 10)
    large_s, large_mb = _measure_workload(prepare, size)
    time_ratio, memory_ratio = (large_s - startup_s) / (small_s - startup_s), large_mb / small_mb
    report_metric(label.format(f"{size // 10:,} and {size:,}"), f"start-up {startup_s:.2f} s")
    report_metric(
        "  time in proportion",
        f"{small_s:.2f} and {large_s:.2f} s: {time_ratio:.1f} times",
        f"at most {MAX_TIME_RATIO} times",
        0 < time_ratio <= MAX_TIME_RATIO,
    )
    report_metric(
        "  memory flat",
        f"{small_mb:.0f} and {large_mb:.0f} MB: {memory_ratio:.2f} times",
        f"at most {MAX_MEMORY_RATIO} times",
        memory_ratio <= MAX_MEMORY_RATIO,
    )


def _measure_workload(prepare: Callable[[Path, int], Workload], size: int) -> tuple[float, float]:
    """Return the minimum wall time in seconds, since contention only increases it, and the median peak memory in MB."""
    costs = []
    with tempfile.TemporaryDirectory() as input_directory:
        run_workload = prepare(Path(input_directory), size)
        os.sync()  # otherwise the command's fsync also waits for its inputs
        for _ in range(REPEAT_COUNT):
            with tempfile.TemporaryDirectory() as output_directory:
                costs.append(run_workload(Path(output_directory)))
    return min(cost.wall_s for cost in costs), statistics.median(cost.peak_mb for cost in costs)


@cache
def _simulate_cycle_hits() -> list[Hit]:
    signal = AcousticSignal(make_piecewise_load(CYCLE_POINTS), 70, AEWIN.acquisition.sample_rate_hz)
    return list(record_hits(signal, CYCLE_S, AEWIN))


def _write_boiling_run(path: Path, duration_s: int, has_waveforms: bool = True) -> Path:
    """Write a run that repeats `CYCLE_POINTS`, and has a boiling crisis at `duration_s`."""
    time_s = np.arange(duration_s + 1)
    flux = np.interp(time_s % CYCLE_S, *zip(*CYCLE_POINTS, strict=True))
    thermal_runs.write_load(path, make_piecewise_load(np.c_[time_s, flux].tolist(), crisis=True), inputs.LOG_RATE_HZ)
    with closing(RunWriter(path, journal=False)) as writer:
        writer.update_info(acquisition=AEWIN.acquisition)
        for start_s in range(0, duration_s, CYCLE_S):
            for hit in _simulate_cycle_hits():
                if start_s + hit.time_s < duration_s:
                    writer.add_hit(hit._replace(time_s=start_s + hit.time_s), waveform=has_waveforms)
    return path


def prepare_backtest(directory: Path, duration_s: int, model_path: Path | None = None) -> Workload:
    """Return `backtest` of a run, in which the first alarm must be the runaway at `duration_s`."""
    # Only a model reads the waveforms, which take 700 MB an hour.
    run_path = _write_boiling_run(directory / "a.run", duration_s, has_waveforms=model_path is not None)
    rig_path = directory / "rig.toml"
    rig_path.write_text(thermal_runs.RIG_TEXT)
    model_options = ("--model", model_path) if model_path else ()

    def run_backtest(_: Path) -> CommandCost:
        cost = run_command("edge", "backtest", run_path, "--rig", rig_path, "--json", *model_options)
        result = json.loads(cost.stdout)
        alarm_s = {alarm["kind"]: alarm["time_s"] for alarm in result["alarms"] if alarm["kind"] != "chf_risk"}
        is_timely = "runaway" in alarm_s and duration_s < min(alarm_s.values()) <= alarm_s["runaway"] < duration_s + 3
        if not is_timely or (model_path and "disagreement" in result["not_evaluated"]):
            sys.exit(f"The backtest of a run with a crisis at {duration_s} s is wrong:\n{cost.stdout}")
        return cost

    return run_backtest


def prepare_analysis(directory: Path, duration_s: int) -> Workload:
    """Return `analyze` of a run of steps, each of which must be found as a plateau."""
    levels_w_cm2 = np.resize(inputs.STEP_LEVELS_W_CM2, max(duration_s // PLATEAU_S, 1))
    run_path = inputs.write_stepped_run(directory / "a.run", levels_w_cm2.tolist(), duration_s / levels_w_cm2.size)

    def run_analysis(_: Path) -> CommandCost:
        cost = run_command("host", "analyze", run_path, "--json")
        means = [plateau["flux_w_cm2"] for plateau in json.loads(cost.stdout)["runs"][0]["plateaus"]]
        if len(means) != levels_w_cm2.size or not np.allclose(means, levels_w_cm2, rtol=0.01, atol=0.2):
            sys.exit(f"The plateaus are at {means} W/cm², expected {levels_w_cm2.tolist()}.")
        return cost

    return run_analysis


def prepare_archive_import(directory: Path, test_count: int) -> Workload:
    """Return `import` of tests an hour apart. Every second log has its own name, so it is paired by time.

    A `test_count` of 0 gives one test of 10 hits, for the start-up.
    """
    test_count, hit_count = (test_count, ARCHIVE_HIT_COUNT) if test_count else (1, 10)
    log_start, *rows = inputs.make_log_rows(ARCHIVE_TEST_S)
    hits = list(inputs.iter_hits(hit_count, ARCHIVE_TEST_S))
    for number in range(test_count):
        delay = timedelta(hours=number)
        shifted_hits = ((hit_s, np.roll(counts, number)) for hit_s, counts in hits)
        lab.write_dta(directory / f"run_{number}.DTA", shifted_hits, start=lab.START + delay)
        lab.write_lvm(directory / f"{'logger' if number % 2 else 'run'}_{number}.lvm", log_start + delay, *rows)

    def run_import(output_directory: Path) -> CommandCost:
        options = ("--temperatures", directory, "--rig", "paper", "-o", output_directory)
        cost = run_command("host", "import", directory, *options)
        for number in range(test_count):
            inputs.check_labels(output_directory / f"run_{number}.run", hit_count, ARCHIVE_TEST_S)
        return cost

    return run_import


def prepare_stream_import(directory: Path, period_count: int) -> Workload:
    """Return `import` of a .wfs stream of `period_count` periods."""
    source = inputs.write_stream(directory / "a.wfs", period_count)

    def run_import(output_directory: Path) -> CommandCost:
        cost = run_command("host", "import", source, "--gain-db", 40, "-o", output_directory / "a.run")
        inputs.check_stream_hits(output_directory / "a.run", period_count)
        return cost

    return run_import


def prepare_workbook_import(directory: Path, row_count: int) -> Workload:
    """Return `import` of a few hits, with a temperature log of `row_count` rows in an .xlsx workbook."""
    duration_s, hit_count = row_count / inputs.LOG_RATE_HZ, max(row_count // 100, 10)
    source = lab.write_dta(directory / "a.DTA", inputs.iter_hits(hit_count, duration_s))
    log_start, time_s, celsius = inputs.make_log_rows(duration_s)
    workbook = openpyxl.Workbook()
    workbook.active.append(["Time", *lab.NAMES])
    for row_s, row_c in zip(time_s.tolist(), celsius.round(4).tolist(), strict=True):
        workbook.active.append([log_start + timedelta(seconds=row_s), *row_c])
    workbook.save(directory / "log.xlsx")

    def run_import(output_directory: Path) -> CommandCost:
        options = ("--temperatures", directory / "log.xlsx", "--rig", "paper", "-o", output_directory / "a.run")
        cost = run_command("host", "import", source, *options)
        inputs.check_labels(output_directory / "a.run", hit_count, duration_s)
        return cost

    return run_import


def prepare_pull(root: Path, duration_s: int) -> Workload:
    """Return `pull` of one run from `root`, through an ssh that runs its command locally. It measures both ends."""
    scripts = {
        root / "bin" / "ssh": 'shift $(($# - 1)); eval "exec $1"',
        root / PROGRAM_PATH: f'exec {shlex.quote(sys.executable)} -m edge "$@"',
    }
    for path, script in scripts.items():
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    run_path = _write_boiling_run(InstallPaths(root).runs / "a.run", duration_s)

    def run_pull(output_directory: Path) -> CommandCost:
        with patch.dict(os.environ, PATH=f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"):
            cost = run_command("host", "pull", "localhost", "--root", root, "-o", output_directory)
        if not filecmp.cmp(run_path, output_directory / run_path.name, shallow=False):
            sys.exit(f"The pulled copy of a run of {duration_s} s differs from the original.")
        return cost

    return run_pull


def main() -> None:
    print_heading("Scaling of the commands, on synthetic inputs")
    measure_scaling("backtest, {} s", prepare_backtest, 4 * 3600, startup_size=5)
    with tempfile.TemporaryDirectory() as model_directory:
        prepare = partial(prepare_backtest, model_path=get_default_model(Path(model_directory)))
        measure_scaling("backtest --model, {} s", prepare, 3600, startup_size=5)
    measure_scaling("analyze, {} s", prepare_analysis, 24 * 3600, startup_size=90)
    measure_scaling("import, an archive of {} tests", prepare_archive_import, 50, startup_size=0)
    measure_scaling("import, a .wfs of {} Mi samples", prepare_stream_import, 600, startup_size=1)
    measure_scaling("import, an .xlsx log of {} rows", prepare_workbook_import, 100_000, startup_size=200)
    measure_scaling("pull, a run of {} s", prepare_pull, 3600, startup_size=5)


if __name__ == "__main__":
    run_benchmark(main)
