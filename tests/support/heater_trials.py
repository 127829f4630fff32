"""Random trials of the interlock with the simulated heater in the loop."""

import math
from typing import NamedTuple

import numpy as np

from edge.emulation.scenario import Fault, FaultType, Scenario
from edge.simulation.heater import HeaterSettings, SimulatedHeater
from edge.simulation.load import SIMULATED_RIG
from edge.status import AlarmEvent
from tests.support.emulation import make_rig
from tests.support.runtime_harness import RuntimeHarness, load_measured_curves

CRISIS_TYPES = ("step", "ramp", "slow dry-out")
# By BoilingLab run: the power in W/cm², the CHF, and the end of the comparison in s. The curves give no power or
# switching time, so those two are fitted. Run 412 has no crisis, and takes the CHF of run 416.
MEASURED_HEAT_UPS = {412: (135, 188, 150), 416: (205, 188, 150), 417: (215, 191, 124)}
_SWITCH_ON_S = 11.0


class TrialResult(NamedTuple):
    alarm: str | None  # the one that tripped
    delay_s: float  # from the departure to the trip; NaN if there was no departure by then
    trip_wall_c: float  # the true wall temperature
    peak_wall_c: float  # after the trip
    has_body: bool
    had_untrusted_flux: bool = False  # a status had the fault `ae_untrusted`


def make_heater_scenario(power, *faults, seed=0, **settings):
    """Return a scenario with the (s, W/cm²) points `power`. The block has no body unless `settings` gives one."""
    heater = HeaterSettings(power=tuple(power), **{"chf_w_cm2": 190, "body_j_cm2_k": 0} | settings)
    return Scenario(heater=heater, faults=faults, seed=seed)


def compute_heat_up_errors(shared_data, run_number):
    """Return the RMS errors of the default heater's flux and wall temperature against BoilingLab run `run_number`."""
    power_w_cm2, chf_w_cm2, end_s = MEASURED_HEAT_UPS[run_number]
    measured = load_measured_curves(shared_data, run_number)
    settings = HeaterSettings(power=((0, power_w_cm2),), chf_w_cm2=chf_w_cm2, pool_c=measured.wall_c[0])
    heater = SimulatedHeater(settings, SIMULATED_RIG)
    heater.switch_power(_SWITCH_ON_S, True)
    row_mask = measured.time_s < end_s
    celsius = [heater.get_probe_temperatures_at(time_s, SIMULATED_RIG) for time_s in measured.time_s[row_mask]]
    flux, wall_c, _ = SIMULATED_RIG.compute_reference(celsius)
    errors = [flux - measured.flux_w_cm2[row_mask], wall_c - measured.wall_c[row_mask]]
    return np.sqrt(np.mean(np.square(errors), axis=1))


def make_power_steps(*steps):
    """Return the power points for `steps` of (duration in s, W/cm²)."""
    points, time_s = [], 0.0
    for duration_s, power_w_cm2 in steps:
        points += [(time_s, power_w_cm2), (time_s + duration_s - 0.01, power_w_cm2)]
        time_s += duration_s
    return points


def make_random_trial(seed, crisis):
    """Return the scenario, the depth of the top thermocouple in mm and the duration in s, drawn from `seed`."""
    rng = np.random.default_rng([seed, 12])
    chf_w_cm2, length_mm = rng.uniform(120, 195), rng.uniform(20, 40)
    settings = {
        "chf_w_cm2": chf_w_cm2,
        "length_mm": length_mm,
        "body_j_cm2_k": rng.choice([0.0, 65.0]),
        "pool_c": rng.choice([60.0, 100.0]),
    }
    depth_mm, noise_c = rng.uniform(2, 10), rng.choice([0.08, 0.25, 0.5])
    if crisis:
        crisis_type = CRISIS_TYPES[seed % len(CRISIS_TYPES)]
        if crisis_type == "step":
            power = make_power_steps((rng.uniform(10, 60), 0.6 * chf_w_cm2), (1, rng.uniform(1.1, 1.8) * chf_w_cm2))
        elif crisis_type == "ramp":
            power = [(0, 0.3 * chf_w_cm2), (1.2 * chf_w_cm2 / math.exp(rng.uniform(-1, 2)), 1.5 * chf_w_cm2)]
        else:
            power = [(0, rng.uniform(1.03, 1.1) * chf_w_cm2)]
            settings["dry_out_span_c"] = rng.uniform(150, 600)
        duration_s = 1200
    else:
        levels = rng.choice([0, 0.15, 0.95, *rng.uniform(0.1, 0.95, 3)], 8) * chf_w_cm2
        durations_s = rng.choice([2, 5, 20, 40], 8)
        power = make_power_steps((30, 0.9 * chf_w_cm2), *zip(durations_s, levels, strict=True), (30, 0))
        duration_s = power[-1][0]
    noise = Fault(kind=FaultType.PROBES_NOISY, value=noise_c)
    return make_heater_scenario(power, noise, seed=seed, **settings), depth_mm, duration_s


def run_heater_trial(state_dir, seed, crisis, model=None, read_adc=False):
    """Arm, and run the trial of `seed` to its end, or until the wall has cooled after a trip."""
    scenario, depth_mm, duration_s = make_random_trial(seed, crisis)
    rig = make_rig(
        block={"surface_position_mm": 7.62 + depth_mm}, alarms={"warn_only": [] if read_adc else ["ae_lost"]}
    )
    has_body = bool(scenario.heater.body_j_cm2_k)
    with RuntimeHarness(state_dir, scenario, rig, model, read_adc=read_adc) as harness:
        harness.arm_interlock()
        harness.run_until(duration_s, should_stop=lambda: not harness.pin.high)
        if harness.pin.high:
            had_untrusted_flux = any("ae_untrusted" in status.faults for status in harness.statuses)
            return TrialResult(None, math.nan, math.nan, math.nan, has_body, had_untrusted_flux)
        alarm = [event.alarm for event in harness.events if isinstance(event, AlarmEvent)][-1]
        trip_s, crisis_s = harness.pin.changed_s, harness.load.crisis_s
        wall_c = harness.load.get_wall_temperature_at(trip_s + np.arange(0, 60, 0.1))
        return TrialResult(str(alarm), trip_s - (crisis_s or math.nan), wall_c[0], wall_c.max(), has_body)
