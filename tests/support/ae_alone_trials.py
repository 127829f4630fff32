"""Random heat-ups past the flux limit, on a rig that has no thermocouples."""

import math
from typing import NamedTuple

import numpy as np

from edge.emulation.scenario import Fault, FaultType
from edge.status import AlarmEvent
from tests.support.emulation import make_ae_alone_rig
from tests.support.heater_trials import make_heater_scenario
from tests.support.runtime_harness import RuntimeHarness

SENSOR_FAULT_TYPES = (None, FaultType.SENSOR_LOOSENING, None, FaultType.SENSOR_DETACHED)  # by seed, in turn
FIRST_OK_TIMEOUT_S = 60
_MAX_DURATION_S = 600


class HeatUpResult(NamedTuple):
    fault_type: FaultType | None
    alarm: str | None  # the one that tripped; "timeout" for `first_ok_timeout_s`
    trip_ratio: float  # the true flux at the trip, over the limit
    peak_ratio: float  # the same for the highest flux after it


def run_heat_up(state_dir, model, seed, is_step=False):
    """Arm, and heat until a trip. The power ramps at 0.5 to 3 W/cm² a second, or with `is_step` starts at its top."""
    rng = np.random.default_rng([seed, 14])
    limit_w_cm2, fault_type = rng.uniform(100, 160), SENSOR_FAULT_TYPES[seed % len(SENSOR_FAULT_TYPES)]
    top_w_cm2 = 1.5 * limit_w_cm2
    power = [(0, top_w_cm2)] if is_step else [(0, 20), ((top_w_cm2 - 20) / rng.uniform(0.5, 3), top_w_cm2)]
    settings = {
        "chf_w_cm2": limit_w_cm2 / rng.uniform(0.7, 0.85),
        "body_j_cm2_k": 65 if is_step else rng.choice([0, 65]),
    }
    faults = []
    if fault_type:
        # The fault starts at a random flux under the trip threshold. Negative draws start it before arming.
        heater, time_s = make_heater_scenario(power, **settings).make_load(), 0.0
        heater.switch_power(0.7, True)
        onset_w_cm2 = rng.uniform(-0.1, 0.8) * limit_w_cm2
        while heater.get_flux_at(time_s) < onset_w_cm2:
            time_s += 0.25
        faults.append(Fault(kind=fault_type, start_s=time_s, value=math.exp(rng.uniform(-2.3, 1.1))))
    rig = make_ae_alone_rig(flux_limit_w_cm2=limit_w_cm2, first_ok_timeout_s=FIRST_OK_TIMEOUT_S)
    with RuntimeHarness(state_dir, make_heater_scenario(power, *faults, seed=seed, **settings), rig, model) as harness:
        harness.arm_interlock()
        harness.run_until(_MAX_DURATION_S, should_stop=lambda: not harness.pin.high)
        if harness.pin.high:
            return HeatUpResult(fault_type, None, math.nan, math.nan)
        event = next(event for event in harness.events if isinstance(event, AlarmEvent))
        times_s = harness.pin.changed_s + np.arange(0, 20, 0.1)
        ratios = harness.load.get_flux_at(times_s) / limit_w_cm2
        if harness.load.crisis_s is not None:  # the flux has fallen since it reached the CHF
            ratios[times_s >= harness.load.crisis_s] = settings["chf_w_cm2"] / limit_w_cm2
        alarm = "timeout" if "first_ok_timeout_s" in event.cause else str(event.alarm)
        return HeatUpResult(fault_type, alarm, float(ratios[0]), float(ratios.max()))
