"""Stored runs for `backtest`."""

import msgspec
import numpy as np

from edge.emulation.scenario import DEFAULT_RIG
from edge.model.file import load_model
from edge.runs import Run, RunInfo, TemperatureRow, create_run
from edge.runtime.backtest import backtest_run
from edge.status import AlarmEvent
from tests.support.runtime_harness import RuntimeHarness, open_single_run


def write_log_run(path, time_s, celsius, rig=DEFAULT_RIG, has_probes=True):
    """Write an imported run with no hits. Without `has_probes` it holds only the flux that `celsius` gives."""
    columns = tuple(f"T{number}" for number in range(len(rig.probes))) if has_probes else ()
    info = RunInfo(
        acquisition=rig.sensor.build_acquisition(),
        origin="imported",
        has_ae_input=False,
        rig=msgspec.to_builtins(rig),
        temperature_columns=columns,
        probe_columns=columns,
    )
    flux, wall_c, _ = rig.compute_reference(celsius)
    with create_run(path, info) as writer:
        wall_c = wall_c if has_probes else np.full_like(wall_c, np.nan)
        writer.add_temperatures(map(TemperatureRow, time_s.tolist(), celsius[:, : len(columns)], flux, wall_c))
    return path


def backtest_file(path, rig=DEFAULT_RIG):
    """Return the result of `backtest_run` on the run at `path`, with no model."""
    with Run(path) as run:
        return backtest_run(run, rig, None)


def get_alarm_times_s(result):
    """Return the time of each alarm in the backtest `result`, by kind."""
    return {str(alarm.kind): alarm.time_s for alarm in result.alarms}


def record_and_backtest(directory, scenario, duration_s, rig=DEFAULT_RIG, model=None):
    """Record an armed run of `scenario`, and return the live alarms' times and the backtest's, by kind."""
    with RuntimeHarness(directory, scenario, rig, model, directory / "runs") as harness:
        harness.arm_interlock()
        harness.run_until(duration_s)
    live_times_s = {str(event.alarm): event.time_s for event in harness.events if isinstance(event, AlarmEvent)}
    with open_single_run(directory / "runs") as run:
        return live_times_s, get_alarm_times_s(backtest_run(run, rig, load_model(model) if model else None))
