"""Measures the clock check of an import: errors that it refuses, correct clocks that it accepts, and `auto`."""

import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import boilinglab
from benchmarks.report import print_heading, report_metric, run_benchmark
from edge.signal.batch import stack_hits
from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import SIMULATED_RIG, HeatLoadProfile, make_piecewise_load, make_random_load
from edge.simulation.recording import AEWIN, Digitizer, record_hits
from host.labelling.activity import Activity, ActivitySampler
from host.labelling.alignment import ClockCheck, check_clocks
from host.labelling.log import Log
from host.labelling.reference import Labels
from tests.support.lab_files import STEP_V

FIRST_SEED = 8000  # the estimator was developed on lower seeds
CLOCK_ERRORS_S = (10, 15, 20, 30, 45, 60, 90, 120, 150, 300, 600)


class Record(NamedTuple):
    """One test, with both clocks correct."""

    activity: Activity
    labels: Labels


def make_heat_up_load(seed: int) -> HeatLoadProfile:
    """Return the first 90 s of a random load: the paper's ramp, before any step down."""
    load = make_random_load(seed)
    return make_piecewise_load([(time_s, float(load.get_flux_at(time_s))) for time_s in range(91)])


def make_steady_load(seed: int) -> HeatLoadProfile:
    """Return 60 s at one flux."""
    flux_w_cm2 = np.random.default_rng(seed).uniform(30, 170)
    return make_piecewise_load([(0, flux_w_cm2), (60, flux_w_cm2)])


def make_stepped_load(seed: int) -> HeatLoadProfile:
    """Return five rising plateaus of 25 s."""
    levels = np.cumsum(np.random.default_rng(seed).uniform(15, 35, 5))
    return make_piecewise_load([(25 * index + s, level) for index, level in enumerate(levels) for s in (4, 25)])


LOADS: dict[str, tuple[int, Callable[[int], HeatLoadProfile]]] = {
    "rise and fall": (20, lambda seed: make_random_load(seed, crisis=seed % 3 == 2)),
    "heat-up": (10, make_heat_up_load),
    "steady": (10, make_steady_load),
    "stepped": (10, make_stepped_load),
}


def build_record(hits: Iterable[Hit], time_s: np.ndarray, flux_w_cm2: np.ndarray, wall_c: np.ndarray) -> Record:
    """Return the features of `hits`, and a log of `flux_w_cm2` and `wall_c` at `time_s`."""
    sampler = ActivitySampler()
    for hit in hits:
        sampler.add_hits(stack_hits([hit], hit.waveform.size))
    log = Log(Path("log"), (), None, time_s, np.empty((time_s.size, 0)))
    return Record(sampler.build_activity(), Labels(log, (), log.values, flux_w_cm2, wall_c))


def simulate_record(load: HeatLoadProfile, seed: int, digitizer: Digitizer = AEWIN) -> Record:
    """Return the simulated hits of `load`, and a 10 Hz log of four noisy thermocouples."""
    time_s = np.arange(0, load.duration_s, 0.1)
    celsius = np.random.default_rng([seed, 4]).normal(load.get_probe_temperatures_at(time_s), 0.05)
    signal = AcousticSignal(load, seed, digitizer.acquisition.sample_rate_hz)
    flux_w_cm2, wall_c, _ = SIMULATED_RIG.compute_reference(celsius)
    return build_record(record_hits(signal, load.duration_s, digitizer), time_s, flux_w_cm2, wall_c)


def build_measured_record(boiling_run: boilinglab.BoilingRun, span_s: tuple[float, float], seed: int) -> Record:
    """Return the hits of `boiling_run` in `span_s`, and its whole log, which has no wall temperature."""
    curves = boilinglab.read_curves(boilinglab.DEFAULT_DATA_DIRECTORY, boiling_run)
    waveforms = boilinglab.synthesize_hits(boilinglab.DEFAULT_DATA_DIRECTORY, boiling_run, span_s, seed)
    hits = (Hit(time_s, counts, STEP_V) for time_s, counts in waveforms)
    return build_record(hits, curves.time_s, curves.flux_w_cm2, curves.wall_c * np.nan)


def main() -> None:
    print_heading("Clock alignment")
    seeds = itertools.count(FIRST_SEED)
    records = {
        name: [simulate_record(make_load(seed), seed) for seed in itertools.islice(seeds, run_count)]
        for name, (run_count, make_load) in LOADS.items()
    }

    errors_s = [sign * error_s for error_s in CLOCK_ERRORS_S for sign in (1, -1)]
    checks = [(error_s, check_clocks(*record, error_s)) for record in records["rise and fall"] for error_s in errors_s]
    report_refusals("Rise and fall, 10 to 600 s either way: refused", [check for _, check in checks], len(checks))
    worst_s = max(abs(check.estimate.offset_s - error_s) if check.estimate else np.inf for error_s, check in checks)
    report_metric("  largest error of --clock-offset auto", f"{worst_s:.1f} s", "2 s at most", worst_s <= 2)
    heat_ups = [check_clocks(*record, s) for record in records["heat-up"] for s in CLOCK_ERRORS_S if s >= 15]
    report_refusals("Heat-up, +15 to +600 s: refused", heat_ups, len(heat_ups))

    for name, group in records.items():
        start_s = time.process_time()
        correct = [check_clocks(*record, 0) for record in group]
        cost_ms = 1000 * (time.process_time() - start_s) / len(group)
        report_refusals(f"Correct clocks, {name}: refused", correct, 0)
        report_metric("  verified; CPU time of a check", f"{sum(c.is_precise for c in correct)}; {cost_ms:.0f} ms")

    if missing_files := boilinglab.find_missing_files(boilinglab.DEFAULT_DATA_DIRECTORY):
        report_metric("Measured runs", f"skipped: no {missing_files[0]}")
        return
    measured = [
        build_measured_record(run, span_s, FIRST_SEED)
        for run in (boilinglab.RUN_416, boilinglab.RUN_417)
        for span_s in ((run.onset_s, run.crisis_s), (6, 670))
    ]
    report_refusals("Measured runs, to the crisis and whole: refused", [check_clocks(*r, 0) for r in measured], 0)
    shifted = [check_clocks(*record, s) for record in measured for s in CLOCK_ERRORS_S if s >= 15]
    report_refusals("  with errors of +15 to +600 s: refused", shifted, len(shifted))


def report_refusals(label: str, checks: list[ClockCheck], expected_count: int) -> None:
    """Report how many of `checks` found a mismatch, against `expected_count`."""
    count = sum(check.mismatch is not None for check in checks)
    report_metric(label, f"{count} of {len(checks)}", "all" if expected_count else "none", count == expected_count)


if __name__ == "__main__":
    run_benchmark(main)
