import msgspec
import pytest

from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from tests.support.emulation import make_rig, make_scenario
from tests.support.heater_trials import make_heater_scenario, make_power_steps
from tests.support.runtime_harness import OFFSET_FAULTS, THERMAL_RIG, ZERO_LOAD, RuntimeHarness

TWO_PROBE_RIG = make_rig(alarms={"warn_only": ["ae_lost"]}, probes=msgspec.to_builtins(DEFAULT_RIG.probes[::3]))


@pytest.mark.parametrize(
    ("rig", "fault", "fault_name"),
    [
        (THERMAL_RIG, Fault(kind=FaultType.PROBES_FROZEN, start_s=3), "probes_stale"),
        (THERMAL_RIG, Fault(kind=FaultType.PROBES_FROZEN, start_s=25), "probes_stale"),
        (THERMAL_RIG, Fault(kind=FaultType.PROBES_DETACHED, start_s=25, value=0.1), "probes_detached"),
        (THERMAL_RIG, Fault(kind=FaultType.PROBES_DETACHED, start_s=25, value=8), "probes_detached"),
        (TWO_PROBE_RIG, Fault(kind=FaultType.PROBE_FROZEN, start_s=3, probe=2), "probes_stale"),
        (TWO_PROBE_RIG, Fault(kind=FaultType.PROBE_DETACHED, start_s=25, probe=2), "probes_detached"),
    ],
)
def test_thermocouples_that_stop_following_the_block_trip(tmp_path, rig, fault, fault_name):
    with RuntimeHarness(tmp_path, make_heater_scenario([(0, 120)], fault), rig, read_adc=False) as harness:
        harness.arm_interlock()
        harness.run_until(fault.start_s + 10, should_stop=lambda: not harness.pin.high)
        assert fault.start_s < harness.pin.changed_s == harness.get_alarm_time_s("probes_lost")
        status = harness.runtime.get_status()
        assert (status.reference_w_cm2, status.wall_c) == (None, None)
        assert fault_name in status.faults


@pytest.mark.parametrize("offset_faults", [[], OFFSET_FAULTS])
def test_boiling_with_no_heat_flow_trips_before_the_model_disagrees(tmp_path, model_path, offset_faults):
    scenario = make_scenario(Fault(kind=FaultType.PROBES_AMBIENT), *offset_faults, repeat_blocks=8)
    with RuntimeHarness(tmp_path, scenario, model=model_path) as harness:
        harness.arm_interlock()
        assert harness.run_until(6, should_stop=lambda: not harness.pin.high).alarms == ("probes_lost",)


@pytest.mark.parametrize(("flux_w_cm2", "expected_alarms"), [(22, ()), (0, ("probes_lost",))])
def test_uncalibrated_offsets_that_hide_the_flux_trip_only_without_superheat(tmp_path, flux_w_cm2, expected_alarms):
    offset_faults = [
        Fault(kind=FaultType.PROBE_SHIFTED, probe=number, value=offset_c)
        for number, offset_c in enumerate((-2, -0.7, 0.7, 2), 1)
    ]
    boiling_fault = Fault(kind=FaultType.OTHER_HEATER, value=100)
    load = ((0, flux_w_cm2), (10, flux_w_cm2))
    with RuntimeHarness(tmp_path, make_scenario(*offset_faults, boiling_fault, load=load, repeat_blocks=8)) as harness:
        harness.arm_interlock()
        assert harness.run_until(7).alarms == expected_alarms


@pytest.mark.parametrize(("is_armed", "other_heaters"), [(False, False), (True, True)])
def test_degassing_is_no_fault_while_disarmed_or_with_other_heaters(tmp_path, is_armed, other_heaters):
    scenario = make_scenario(Fault(kind=FaultType.OTHER_HEATER, value=100), load=ZERO_LOAD, repeat_blocks=8)
    with RuntimeHarness(tmp_path, scenario, make_rig(alarms={"other_heaters": other_heaters})) as harness:
        if is_armed:
            harness.arm_interlock()
        status = harness.run_until(8)
        assert status.hit_rate_hz > 3
        assert status.alarms == ()


def test_frames_frozen_from_the_start_trip_when_the_hit_rate_changes(tmp_path):
    scenario = make_scenario(Fault(kind=FaultType.PROBES_FROZEN), load=((0, 150), (5, 150), (5.5, 5)))
    with RuntimeHarness(tmp_path, scenario) as harness:
        harness.arm_interlock()
        assert harness.run_until(11).alarms == ("probes_lost",)


@pytest.mark.parametrize("noise_c", [0, 0.03, 0.08])
def test_repeated_frames_in_a_steady_state_do_not_trip(tmp_path, noise_c):
    scenario = make_heater_scenario([(0, 100)], Fault(kind=FaultType.PROBES_NOISY, value=noise_c))
    with RuntimeHarness(tmp_path, scenario, THERMAL_RIG, read_adc=False) as harness:
        harness.arm_interlock()
        assert harness.run_until(150).interlock == "armed"


def test_a_block_that_cools_in_a_cold_pool_does_not_trip(tmp_path):
    scenario = make_heater_scenario(make_power_steps((20, 150), (1, 0)), pool_c=50)
    with RuntimeHarness(tmp_path, scenario, THERMAL_RIG, read_adc=False) as harness:
        harness.arm_interlock()
        status = harness.run_until(60)
        assert (status.wall_c < 60, status.interlock) == (True, "armed")
