import numpy as np
import pytest

from edge.emulation.scenario import Fault, FaultType, Scenario
from edge.errors import UserError
from edge.simulation.load import HeatLoadProfile, make_piecewise_load, make_random_load
from edge.system.state_directory import hold_heater_lock
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import (
    CRISIS_SCENARIO,
    RUNAWAY_WINDOWS_S,
    THERMAL_RIG,
    ZERO_LOAD,
    RuntimeHarness,
    measure_runaway_time_s,
    run_until_trip,
)


def test_a_trip_latches_keeps_its_first_cause_and_never_rearms(tmp_path):
    load = HeatLoadProfile(np.array([0, 3, 9, 15]), np.array([150, 150, 90, 50]), np.array([140, 140, 190, 110]))
    with RuntimeHarness(tmp_path, Scenario(repeat_blocks=2), load=load) as harness:
        assert harness.execute_command("arm")[0] is False  # nothing has been measured yet
        assert harness.run_until(1).interlock == "open"
        assert not harness.pin.high
        harness.arm_interlock()
        status = harness.run_until(9)
        assert (status.interlock, status.alarms, harness.pin.high) == ("tripped", ("runaway", "wall_limit"), False)
        assert harness.pin.changed_s == harness.get_alarm_time_s("runaway") < 4.2
        assert harness.execute_command("ack") == (False, "Nothing was cleared. Still present: runaway, wall_limit.")

        assert harness.run_until(17).alarms == ("runaway", "wall_limit")
        assert sum(event.kind == "alarm" for event in harness.events) == 2
        assert "runaway: The wall rose" in harness.execute_command("arm")[1]
        assert harness.execute_command("ack") == (True, "Cleared runaway, wall_limit.")
        assert harness.run_until(18).interlock == "open"
        assert not harness.pin.high
        harness.arm_interlock()
    assert not harness.pin.high
    with RuntimeHarness(tmp_path, make_scenario()) as restarted:
        assert restarted.run_until(1).interlock == "open"


def test_wall_limit_trips_when_runaway_is_warn_only(tmp_path):
    with RuntimeHarness(
        tmp_path, CRISIS_SCENARIO, make_rig(alarms={"warn_only": ["runaway", "ae_lost"]}), read_adc=False
    ) as harness:
        harness.arm_interlock()
        status = harness.run_until(6)
        assert "runaway" in status.alarms
        assert harness.pin.high
        harness.run_until(10)
        assert harness.pin.changed_s == harness.get_alarm_time_s("wall_limit")


def test_without_an_interlock_alarms_still_latch(tmp_path):
    with RuntimeHarness(tmp_path, CRISIS_SCENARIO, make_rig(interlock={"gpio": None}), read_adc=False) as harness:
        status = harness.run_until(6)
        assert status.interlock == "off"
        assert "runaway" in status.alarms
        assert "[interlock]" in harness.execute_command("arm")[1]


def test_arming_is_refused_when_gpio_outputs_persist(tmp_path):
    with RuntimeHarness(tmp_path, make_scenario(Fault(kind=FaultType.GPIO_PERSISTS))) as harness:
        harness.run_until(1)
        ok, reply = harness.execute_command("arm")
        assert (ok, harness.pin.high) == (False, False)
        assert "dtparam=strict_gpiod" in reply


def test_arming_is_refused_during_a_sensor_fault(tmp_path):
    with RuntimeHarness(
        tmp_path,
        make_scenario(
            Fault(kind=FaultType.PROBE_OPEN, start_s=1, end_s=2, probe=3),
            Fault(kind=FaultType.ADC_STUCK, start_s=3, end_s=4),
        ),
    ) as harness:
        harness.run_until(1.5)
        assert "Thermocouple 3" in harness.execute_command("arm")[1]
        harness.run_until(3.5)
        assert "constant" in harness.execute_command("arm")[1]
        assert not harness.pin.high


def test_arming_and_switching_model_exclude_each_other(tmp_path):
    with RuntimeHarness(tmp_path, make_scenario(load=ZERO_LOAD)) as harness:
        harness.run_until(1)
        with hold_heater_lock(tmp_path):
            assert "being installed" in harness.execute_command("arm")[1]
        harness.arm_interlock()
        with pytest.raises(UserError, match="armed"), hold_heater_lock(tmp_path):
            pass
        assert harness.execute_command("disarm") == (True, "Disarmed: the heater is off.")
        with hold_heater_lock(tmp_path):
            assert not harness.pin.high


@pytest.mark.parametrize(
    ("fault_type", "cause"),
    [
        (FaultType.PROBE_OPEN, "Thermocouple 2 (0x28 select 1): The thermocouple is broken"),
        (FaultType.PROBE_GROUNDED, "is shorted to ground"),
        (FaultType.CHIP_ZEROS, "all zeros"),
        (FaultType.CHIP_ONES, "all ones"),
        (FaultType.BRIDGE_SILENT, "0x28 does not respond"),
        (FaultType.I2C_HUNG, "No readings"),
        (FaultType.REPEATED_BYTE, "differ"),
        (FaultType.PROBE_SHIFTED, "off the straight line"),
    ],
)
def test_a_persistent_probe_fault_gives_no_reference_and_trips(tmp_path, fault_type, cause):
    with RuntimeHarness(
        tmp_path,
        make_scenario(Fault(kind=fault_type, start_s=2, end_s=99, probe=2, value=8)),
        THERMAL_RIG,
        read_adc=False,
    ) as harness:
        harness.arm_interlock()
        assert harness.run_until(1.9).reference_w_cm2 == pytest.approx(100, abs=5)
        status = harness.run_until(4)
        assert (status.reference_w_cm2, status.wall_c, status.interlock) == (None, None, "tripped")
        assert (status.probes_c[1] is None) == (fault_type != FaultType.PROBE_SHIFTED)
        assert any(event.text.startswith("probes_lost") and cause in event.text for event in harness.events)
        assert not harness.pin.high


def test_short_bursts_of_invalid_frames_are_counted_and_do_not_trip(tmp_path):
    bursts = [
        Fault(kind=FaultType.PROBE_GROUNDED, start_s=start_s - 0.05, end_s=start_s + 0.35)
        for start_s in range(2, 12, 2)
    ]
    with RuntimeHarness(tmp_path, make_scenario(*bursts), THERMAL_RIG, read_adc=False) as harness:
        harness.arm_interlock()
        assert harness.run_until(13).dropped == {"probe_readings": 10}
        assert harness.pin.high


@pytest.mark.parametrize("shift_c", [3.5, 9, -40])
def test_one_outlier_reading_raises_no_thermal_alarm(tmp_path, shift_c):
    scenario = make_scenario(Fault(kind=FaultType.PROBE_SHIFTED, start_s=2.95, end_s=3.05, probe=4, value=shift_c))
    with RuntimeHarness(tmp_path, scenario, THERMAL_RIG, read_adc=False) as harness:
        harness.arm_interlock()
        assert harness.run_until(10).alarms == ("ae_lost",)


@pytest.mark.parametrize("run_number", RUNAWAY_WINDOWS_S)
def test_runaway_on_measured_boiling_curves(tmp_path, shared_data, run_number):
    earliest_s, latest_s = RUNAWAY_WINDOWS_S[run_number]
    assert earliest_s <= measure_runaway_time_s(tmp_path, shared_data, run_number) <= latest_s


@pytest.mark.parametrize("seed", range(3))
def test_a_crisis_trips_within_15_c(tmp_path, seed):
    alarm, rise_c = run_until_trip(tmp_path, make_random_load(seed, crisis=True), seed)
    assert alarm == "runaway"
    assert rise_c < 15


@pytest.mark.parametrize("seed", range(3))
def test_a_run_without_a_crisis_does_not_trip(tmp_path, seed):
    assert run_until_trip(tmp_path, make_random_load(seed), seed)[0] is None


def test_sudden_steps_in_power_do_not_trip(tmp_path):
    load = make_piecewise_load(
        [(0, 0), (3, 0), (4, 180), (9, 180), (9.1, 40), (14, 40), (14.1, 170), (20, 170), (20.1, 0), (25, 0)]
    )
    assert run_until_trip(tmp_path, load, 0)[0] is None
