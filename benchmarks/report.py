"""Measures commands and reports metrics against their targets, for every benchmark."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge.model.benchmark import time_calls

FFT_SAMPLE_COUNT = 7168  # one AEWin hit

# A process inherits its parent's peak memory, so a minimal launcher process starts the command.
_LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
open(sys.argv[1], "w").write(f"{wall} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss * 1024 / 1e6}")
sys.exit(status)
"""

_missed_targets: list[str] = []


class CommandCost(NamedTuple):
    """A command's wall time, CPU time, peak memory and output."""

    wall_s: float
    cpu_s: float
    peak_mb: float
    stdout: str


def run_command(package: str, *args: object) -> CommandCost:
    """Run `hit2flux` (`package` "host") or `hit2flux-edge` ("edge") with `args`, and return its cost."""
    with tempfile.NamedTemporaryFile("r") as metrics_file:
        command = [
            sys.executable,
            "-S",
            "-c",
            _LAUNCHER_SOURCE,
            metrics_file.name,
            sys.executable,
            "-m",
            package,
            *map(str, args),
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"{package} {args} failed:\n{result.stderr}")
        wall_s, cpu_s, peak_mb = map(float, metrics_file.read().split())
    return CommandCost(wall_s, cpu_s, peak_mb, result.stdout)


def measure_in_ffts(measure_wall_s: Callable[[], float], repeat_count: int) -> tuple[float, float]:
    """Return the minimum of `repeat_count` calls of `measure_wall_s`: in seconds, and in FFTs.

    One FFT is the minimum, over short intervals after each call, of the median time of numpy's `rfft` of one int16 hit.
    An FFT that is timed under contention would understate the command's cost.
    """
    waveforms = list(np.random.default_rng(0).normal(0, 20, (64, FFT_SAMPLE_COUNT)).astype(np.int16))
    wall_times_s, fft_times_us = [], []
    for _ in range(repeat_count):
        wall_times_s.append(measure_wall_s())
        fft_times_us += [time_calls((np.fft.rfft, waveforms), seconds=0.1)[0][0] for _ in range(10)]
    return min(wall_times_s), min(wall_times_s) / min(fft_times_us) * 1e6


def print_heading(title: str) -> None:
    """Print `title` with the architecture, core count and date."""
    print(f"\n{title} ({os.uname().machine}, {os.cpu_count()} cores, {time.strftime('%Y-%m-%d')})", flush=True)


def report_metric(label: str, measured: str, target: str = "", met: bool | None = None) -> None:
    """Print `label`, its `measured` value and `target`, and record a miss. Omit `met` if there is no target."""
    if met is not None and not met:
        _missed_targets.append(f"{label.strip()}: {measured} (target: {target})")
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"  {label:<62} {measured:<30} {target:<26} {verdict}".rstrip(), flush=True)


def run_benchmark(main: Callable[[], None]) -> None:
    """Run `main` to its end, then exit with status 1 if it reported a missed target."""
    main()
    if _missed_targets:
        sys.exit("\n  ".join(["Missed targets:", *_missed_targets]))
