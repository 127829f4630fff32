"""The real drivers and runtime on emulated chips, in one thread and in stepped time, which is deterministic."""

import csv
import math
from contextlib import ExitStack
from datetime import timedelta

import numpy as np

from edge.acquisition.capture_main import ERROR_RETRY_DELAY_S
from edge.app.assembly import DeviceAssembly, get_local_date, require_no_fatal_result
from edge.app.device_config import DeviceConfig
from edge.app.main_loop import READ_TIMEOUT_S
from edge.console.commands import Command, CommandName
from edge.drivers.adc import Adc
from edge.drivers.probes import POLL_INTERVAL_S
from edge.emulation.board import EmulatedBoard
from edge.emulation.clocks import SteppedClock
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType, Scenario
from edge.errors import UserError
from edge.runs import Run
from edge.simulation.load import HeatLoadProfile
from edge.status import AlarmEvent
from tests.support.emulation import make_rig, make_scenario

ZERO_LOAD = ((0, 0), (1, 0))


MAX_HIT_RATE_RIG = make_rig(sensor={"threshold_db": 10})  # under the noise, so hits are back to back
CRISIS_SCENARIO = make_scenario(load=((0, 150), (3, 160)), crisis=True, repeat_blocks=4)
PROBE_OFFSETS_C = [1.6, 0.9, -0.7, -1.8]
OFFSET_FAULTS = [
    Fault(kind=FaultType.PROBE_SHIFTED, probe=probe_number, value=offset_c)
    for probe_number, offset_c in enumerate(PROBE_OFFSETS_C, 1)
]
THERMAL_RIG = make_rig(alarms={"warn_only": ["ae_lost"]})  # for tests that never read the ADC


def open_single_run(runs_directory):
    """Open the only run in `runs_directory`."""
    (path,) = runs_directory.iterdir()
    return Run(path)


class RuntimeHarness(ExitStack):
    """A runtime and its `OutputSink`. `read_adc=False` is much faster, and requires ae_lost in the rig's warn_only."""

    def __init__(self, state_dir, scenario, rig=DEFAULT_RIG, model=None, runs_directory=None, load=None, read_adc=True):
        super().__init__()

        class SteppedConfig(DeviceConfig):
            def create_board(self, clock_type=None):
                return EmulatedBoard(rig, scenario, SteppedClock(), load)

        assembly = DeviceAssembly(SteppedConfig(rig, scenario, state_dir, model, runs_directory), self)
        try:
            require_no_fatal_result(assembly.open_and_check())
        except UserError:
            self.close()
            raise
        self._source, self._probes = assembly.source, assembly.probes
        self.clock, self.pin = assembly.board.clock, assembly.board.pin
        self.load = assembly.board.load
        self._is_audio = rig.sensor.source == "audio"
        self._adc = Adc(assembly.board, *rig.sensor.adc) if read_adc and not self._is_audio else None
        self.statuses, self.events, self.fluxes = [], [], []
        self.publish_status, self.publish_event = self.statuses.append, self.events.append
        self._next_poll_s = 0.0
        self.clock.start()
        if self._is_audio:
            self._source.start(self.clock)
        self.epoch_date = get_local_date()
        self.runtime = assembly.build_runtime(self, self._get_date)
        self.callback(self.runtime.close)
        if runs_directory:
            self.execute_command("record_start")

    def _get_date(self):
        return self.epoch_date + timedelta(seconds=self.clock.get_time_s())

    def publish_flux(self, time_s, prediction):
        self.fluxes.append((time_s, prediction))

    def get_drop_counts(self):
        return {}

    def get_faults(self):
        return []

    def execute_command(self, name, text=""):
        """Return whether the command succeeded, and its reply."""
        return self.runtime.execute_command(Command(CommandName(name), text))

    def run_until(self, time_s, should_stop=lambda: False):
        """Run until the clock reaches `time_s` or `should_stop()` is true, and return the status."""
        while self.clock.get_time_s() < time_s and not should_stop():
            if self._probes and self.clock.get_time_s() >= self._next_poll_s:
                self._next_poll_s = max(self._next_poll_s + POLL_INTERVAL_S, self.clock.get_time_s())
                self.runtime.process_reading(self._probes.read())
            if self._adc:
                transfer = self._adc.read()
                if transfer.error_code:
                    self.clock.sleep(ERROR_RETRY_DELAY_S)
                self.runtime.process_batch(self._source.process_transfer(transfer, received_s=0.0))
            elif self._is_audio:
                if batch := self._source.read(READ_TIMEOUT_S):
                    self.runtime.process_batch(batch)
            else:
                self.clock.sleep(max(self._next_poll_s - self.clock.get_time_s(), 1e-6))
            self.runtime.process_tick()
        return self.runtime.get_status()

    def arm_interlock(self):
        """Run until the sensors have started, then arm."""
        self.run_until(self.clock.get_time_s() + 0.7)
        assert self.execute_command("arm") == (True, "Armed: the heater may run.")
        assert self.pin.high

    def get_alarm_time_s(self, alarm):
        """Return when `alarm` was first raised, or infinity."""
        times_s = [event.time_s for event in self.events if isinstance(event, AlarmEvent) and event.alarm == alarm]
        return min(times_s, default=math.inf)


def run_until_trip(state_dir, load, seed, model=None):
    """Run a load with the heater armed, to its end or to a trip.

    Returns the alarm that tripped, if any, and how far the true wall had risen since the crisis.
    """
    rig = DEFAULT_RIG if model else THERMAL_RIG
    with RuntimeHarness(state_dir, Scenario(seed=seed), rig, model, load=load, read_adc=bool(model)) as harness:
        harness.arm_interlock()
        status = harness.run_until(load.duration_s, should_stop=lambda: not harness.pin.high)
        if harness.pin.high:
            return None, math.nan
        after_crisis = load.crisis_s is not None and harness.pin.changed_s > load.crisis_s
        rise_c = (
            load.get_wall_temperature_at(harness.pin.changed_s) - load.get_wall_temperature_at(load.crisis_s)
            if after_crisis
            else math.nan
        )
        return next(alarm for alarm in status.alarms if model or alarm != "ae_lost"), float(rise_c)


# When runaway must first be raised in each measured run of the BoilingLab data set.
RUNAWAY_WINDOWS_S = {416: (150, 158.5), 417: (122, 131), 412: (math.inf, math.inf)}


def load_measured_curves(shared_data, run_number):
    """Return the measured flux and wall temperature of BoilingLab run `run_number`, as a load."""
    with (shared_data / "boilinglab" / "curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["test_id"] == f"Boiling-{run_number}"]
    keys = "time_s", "heat_flux_W_cm2", "surface_temperature_C"
    return HeatLoadProfile(*(np.array([float(row[key]) for row in rows]) for key in keys))


def measure_runaway_time_s(state_dir, shared_data, run_number):
    """Return when runaway is first raised, with the measured curves of BoilingLab run `run_number` as the load."""
    load = load_measured_curves(shared_data, run_number)
    with RuntimeHarness(state_dir, Scenario(), THERMAL_RIG, load=load, read_adc=False) as harness:
        harness.run_until(load.duration_s, should_stop=lambda: harness.get_alarm_time_s("runaway") < math.inf)
        return harness.get_alarm_time_s("runaway")
