"""Synthetic lab files and runs of any size, with known contents, for the benchmarks that time commands."""

import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from edge.runs import Run
from edge.status import Event
from tests.support import lab_files as lab
from tests.support import thermal_runs
from tests.support.wfs_files import encode_wfs_header, encode_wfs_records, make_burst_signal

SAMPLES_PER_HIT = 7168
LEAD_S = 3.25  # of the log over the AE record

STREAM_RATE_HZ = 1e6
STREAM_PERIOD_SAMPLES = 1 << 20
BURST_INDICES = np.arange(100, STREAM_PERIOD_SAMPLES - 12_000, 12_290)  # 81 hits a second

STEP_LEVELS_W_CM2 = [*range(15, 181, 15), *range(170, 0, -15)]
LOG_RATE_HZ, HIT_RATE_HZ = 10, 17


def compute_flux(time_s: np.ndarray, duration_s: float) -> np.ndarray:
    """Return the heat flux in W/cm² at `time_s` of a test that lasts `duration_s`."""
    return 180 * np.sin(np.pi * time_s / duration_s) ** 2


def iter_hits(hit_count: int, duration_s: float) -> Iterator[tuple[float, np.ndarray]]:
    """Yield `hit_count` evenly spaced hits while the flux is high enough to boil. Their amplitude rises with it."""
    noise = np.random.default_rng(0).normal(0, 30, 2 * SAMPLES_PER_HIT)
    time_s = np.linspace(0.1 * duration_s, 0.9 * duration_s - LEAD_S, hit_count).round(6)
    for index, (hit_s, flux) in enumerate(zip(time_s, compute_flux(time_s, duration_s), strict=True)):
        yield hit_s, (noise[index % SAMPLES_PER_HIT :][:SAMPLES_PER_HIT] * np.sqrt(1 + flux)).astype("<i2")


def make_log_rows(duration_s: float) -> tuple:
    """Return the start, times and temperatures of the log of a test that lasts `duration_s`."""
    return lab.make_log_rows(LEAD_S, duration_s, 1 / LOG_RATE_HZ, lambda time_s: compute_flux(time_s, duration_s))


def check_labels(run_path: Path, hit_count: int, duration_s: float) -> None:
    """Exit unless the imported run has `hit_count` hits, labelled with the flux of a test that lasts `duration_s`."""
    with Run(run_path) as run:
        end_s = run.columns("time_s")[0] + run.info.acquisition.label_delay_s
        error_w_cm2 = np.abs(run.reference() - compute_flux(end_s, duration_s)).max()
    if end_s.size != hit_count or not error_w_cm2 < 0.1:
        sys.exit(f"{run_path.name} has {end_s.size} of {hit_count} hits, with labels off by {error_w_cm2:.2f} W/cm².")


def make_stream_period() -> np.ndarray:
    """Return the ADC counts that a stream repeats."""
    return make_burst_signal(STREAM_PERIOD_SAMPLES, BURST_INDICES)


def write_stream(path: Path, period_count: int) -> Path:
    """Write `period_count` periods of 2.1 MB to the .wfs file `path`, and return it."""
    with path.open("wb") as file:
        file.write(encode_wfs_header())
        file.writelines([encode_wfs_records({1: make_stream_period()})] * period_count)
    return path


def check_stream_hits(run_path: Path, period_count: int) -> None:
    """Exit unless the run has one hit at the exact sample of each burst in `period_count` periods."""
    expected_indices = np.add.outer(STREAM_PERIOD_SAMPLES * np.arange(period_count), BURST_INDICES).ravel()
    with Run(run_path) as run:
        indices = np.rint(run.columns("time_s")[0] * STREAM_RATE_HZ)
    if not np.array_equal(indices, expected_indices):
        sys.exit(f"The {indices.size} hits of {run_path.name} are not at the {expected_indices.size} bursts.")


def write_stepped_run(path: Path, levels_w_cm2: Sequence[float], hold_s: float) -> Path:
    """Write a run that holds each level for `hold_s`, with hits and stored predictions but no waveforms."""
    load = thermal_runs.make_stepped_load(levels_w_cm2, hold_s, time_constant_s=hold_s / 30)
    events = [Event(index * hold_s, "mark", f"set {level} W/cm²") for index, level in enumerate(levels_w_cm2)]
    thermal_runs.write_load(path, load, LOG_RATE_HZ, noise_c=0.1, events=events)
    hit_s = np.arange(5, load.duration_s, 1 / HIT_RATE_HZ)
    flux = np.random.default_rng(0).normal(load.get_flux_at(hit_s), 5)
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            "INSERT INTO hits (time_s, volts_per_count, clipped, peak_v, flux_w_cm2, low_w_cm2, high_w_cm2, state) "
            "VALUES (?, 1e-3, 0, ?, ?, ?, ?, 'ok')",
            np.c_[hit_s, 0.02 + np.abs(flux) / 1000, flux, flux - 10, flux + 10].tolist(),
        )
    return path
