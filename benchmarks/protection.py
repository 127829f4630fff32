"""The reliability and latency of interlock trips: `python -m benchmarks.protection [MODEL]`."""

import math
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.default_model import get_default_model
from benchmarks.report import print_heading, report_metric, run_benchmark
from edge.emulation.scenario import Fault, FaultType, Scenario
from tests.conftest import SHARED_DATA
from tests.support.ae_alone_trials import SENSOR_FAULT_TYPES, HeatUpResult, run_heat_up
from tests.support.backtesting import backtest_file, get_alarm_times_s, record_and_backtest, write_log_run
from tests.support.emulation import make_rig
from tests.support.heater_trials import (
    CRISIS_TYPES,
    MEASURED_HEAT_UPS,
    TrialResult,
    compute_heat_up_errors,
    make_heater_scenario,
    run_heater_trial,
)
from tests.support.process_scenarios import measure_trip_delays_s
from tests.support.runtime_harness import RUNAWAY_WINDOWS_S, THERMAL_RIG, RuntimeHarness, load_measured_curves

# No model is trained on these seeds, and no threshold was chosen on them.
CRISIS_SEEDS = range(771_000, 771_100)
SAFE_SEEDS = range(773_000, 773_100)
MODEL_SAFE_SEEDS = range(774_000, 774_050)
AE_ALONE_SEEDS = range(777_000, 777_040)
AE_ALONE_STEP_SEEDS = range(776_000, 776_012)
MAX_TRIP_RATIO = 1.05
CYCLE_COUNT = 8
STEADY_STATE_S = 3600


def run_trial(directory: Path, model: Path | None, read_adc: bool, seed: int) -> TrialResult:
    return run_heater_trial(directory / f"state-{seed}", seed, seed in CRISIS_SEEDS, model, read_adc)


def run_trials(directory: Path, seeds: range, model: Path | None = None, read_adc: bool = False) -> list[TrialResult]:
    with ProcessPoolExecutor(2) as pool:
        return list(pool.map(partial(run_trial, directory, model, read_adc), seeds))


def report_crises(directory: Path) -> None:
    results = dict(zip(CRISIS_SEEDS, run_trials(directory, CRISIS_SEEDS), strict=True))
    trip_count = sum(result.delay_s >= 0 for result in results.values())  # a trip before the departure has no delay
    report_metric("crises that tripped", f"{trip_count}", f"{len(results)}", trip_count == len(results))
    for index, crisis_type in enumerate(CRISIS_TYPES):
        for has_body in (False, True):
            group = [
                result
                for seed, result in results.items()
                if seed % len(CRISIS_TYPES) == index and result.has_body == has_body
            ]
            delays_s, trip_c, peak_c = np.array([result[1:4] for result in group]).T
            report_metric(
                f"{crisis_type}, {'with' if has_body else 'without'} a body",
                f"{dict(Counter(result.alarm for result in group))}; median and worst: "
                + ", ".join(
                    f"{label} {np.median(values):.1f} and {values.max():.1f}"
                    for label, values in (("delay", delays_s), ("wall at the trip", trip_c), ("peak", peak_c))
                ),
            )


def report_safe_runs(directory: Path, seeds: range, model: Path | None = None, read_adc: bool = False) -> None:
    results = run_trials(directory, seeds, model, read_adc)
    false_trips = [
        f"{result.alarm} at seed {seed}" for seed, result in zip(seeds, results, strict=True) if result.alarm
    ]
    report_metric(f"false trips in {len(seeds)} safe runs", ", ".join(false_trips) or "0", "0", not false_trips)
    if model:
        report_metric("of them with the fault ae_untrusted", f"{sum(result.had_untrusted_flux for result in results)}")


def run_ae_alone_trial(directory: Path, model: Path, seed: int) -> HeatUpResult:
    return run_heat_up(directory / f"state-{seed}", model, seed, is_step=seed in AE_ALONE_STEP_SEEDS)


def report_ae_alone(directory: Path, model: Path) -> None:
    for label, seeds in (("ramps", AE_ALONE_SEEDS), ("power steps", AE_ALONE_STEP_SEEDS)):
        with ProcessPoolExecutor(2) as pool:
            results = list(pool.map(partial(run_ae_alone_trial, directory, model), seeds))
        count = sum(result.alarm == "timeout" or result.trip_ratio <= MAX_TRIP_RATIO for result in results)
        target = (f"{len(seeds)}", count == len(seeds)) if seeds is AE_ALONE_SEEDS else ()
        report_metric(
            f"of {len(seeds)} {label}, tripped within 5 % of the limit or at the timeout", f"{count}", *target
        )
        for fault_type in dict.fromkeys(SENSOR_FAULT_TYPES):
            group = [result for result in results if result.fault_type == fault_type]
            for alarm in dict.fromkeys(result.alarm for result in group):
                trip, peak = np.array([result[2:] for result in group if result.alarm == alarm]).T
                report_metric(
                    f"  {fault_type or 'healthy sensor'}: {trip.size} by {alarm}",
                    f"at {trip.min():.0%} to {trip.max():.0%} of the limit; peak {peak.max():.0%}",
                )


def report_steady_state(directory: Path) -> None:
    for noise_c in (0, 0.08):
        scenario = make_heater_scenario([(0, 100)], Fault(kind=FaultType.PROBES_NOISY, value=noise_c))
        with RuntimeHarness(directory, scenario, THERMAL_RIG, read_adc=False) as harness:
            harness.arm_interlock()
            state = harness.run_until(STEADY_STATE_S).interlock
        report_metric(f"after {STEADY_STATE_S} s of steady state, noise {noise_c} °C", state, "armed", state == "armed")


def report_measured_curves(directory: Path) -> None:
    if not SHARED_DATA.is_dir():
        report_metric("skipped: the BoilingLab curves are absent", "")
        return
    for number, (earliest_s, latest_s) in RUNAWAY_WINDOWS_S.items():
        load = load_measured_curves(SHARED_DATA, number)
        path = write_log_run(directory / f"{number}.run", load.time_s, load.get_probe_temperatures_at(load.time_s))
        times_s = get_alarm_times_s(backtest_file(path))
        report_metric(
            f"alarms in run {number}",
            f"{times_s or 'none'}",
            "none" if latest_s == math.inf else f"runaway alone, by {latest_s} s",
            earliest_s <= times_s.get("runaway", math.inf) <= latest_s and set(times_s) <= {"runaway"},
        )
    for number in MEASURED_HEAT_UPS:
        flux_error_w_cm2, wall_error_c = compute_heat_up_errors(SHARED_DATA, number)
        report_metric(
            f"the simulated heater's RMS error in run {number}", f"{flux_error_w_cm2:.1f} W/cm², {wall_error_c:.1f} °C"
        )


def report_backtest_agreement(directory: Path, model: Path) -> None:
    rig = make_rig(alarms={"flux_limit_w_cm2": 160})
    scenarios: list[Scenario] = [make_heater_scenario([(0, 60), (15, 260)], chf_w_cm2=170)] + [
        make_heater_scenario([(0, 100)], Fault(kind=FaultType(kind), start_s=12))
        for kind in ("sensor_detached", "adc_stuck", "bridge_silent", "probes_frozen", "probes_detached", "probe_open")
    ]
    differences_s = []
    for index, scenario in enumerate(scenarios):
        live_s, backtest_s = record_and_backtest(directory / f"live-{index}", scenario, 25, rig, model)
        differences_s += [
            abs(live_s.get(kind, math.inf) - backtest_s.get(kind, -math.inf)) for kind in live_s | backtest_s
        ]
    worst_s = max(differences_s)
    label = f"backtest against live, worst of {len(differences_s)} alarms in {len(scenarios)} runs"
    report_metric(label, f"{worst_s:.2f} s", "at most 0.3 s", worst_s <= 0.3)


def report_trip_latency(directory: Path, model: Path) -> None:
    for alarm, reading in (("wall_limit", "thermocouple reading"), ("flux_limit", "hit")):
        (directory / alarm).mkdir()
        delays_s = measure_trip_delays_s(directory / alarm, model, alarm, CYCLE_COUNT)
        worst_ms = 1e3 * max(delays_s, default=math.nan)
        label = f"from the deciding {reading} to the pin, worst of {len(delays_s)}"
        report_metric(label, f"{worst_ms:.1f} ms", "at most 100 ms", worst_ms <= 100)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        model = get_default_model(directory)
        print_heading("Measured boiling curves, through backtest")
        report_measured_curves(directory)
        print_heading("A simulated heater in the loop, on emulated chips: default limits, thermocouples alone")
        report_crises(directory)
        report_safe_runs(directory, SAFE_SEEDS)
        report_steady_state(directory)
        print_heading("Other safe runs, with the AE signal and a model")
        report_safe_runs(directory, MODEL_SAFE_SEEDS, model, read_adc=True)
        report_backtest_agreement(directory, model)
        print_heading("Heat-ups past the flux limit, with no thermocouples")
        report_ae_alone(directory, model)
        print_heading("The running program on emulated chips, in real time")
        report_trip_latency(directory, model)


if __name__ == "__main__":
    run_benchmark(main)
