import pytest

from edge.emulation.scenario import Fault, FaultType
from tests.support.heater_trials import make_heater_scenario, make_power_steps, run_heater_trial
from tests.support.runtime_harness import THERMAL_RIG, RuntimeHarness


@pytest.mark.parametrize("length_mm", [20, 40])
@pytest.mark.parametrize("noise_c", [0.08, 0.5])
@pytest.mark.parametrize("pool_c", [60, 100])
def test_power_steps_and_noise_do_not_trip(tmp_path, length_mm, noise_c, pool_c):
    power = make_power_steps((3, 180), (15, 30), (3, 180), (15, 30), (20, 180), (15, 30), (20, 150), (15, 0))
    noise = Fault(kind=FaultType.PROBES_NOISY, value=noise_c)
    scenario = make_heater_scenario(power, noise, length_mm=length_mm, pool_c=pool_c)
    with RuntimeHarness(tmp_path, scenario, THERMAL_RIG, read_adc=False) as harness:
        harness.arm_interlock()
        assert harness.run_until(power[-1][0]).alarms == ("ae_lost",)


@pytest.mark.parametrize("seed", [772_021, 772_097])
def test_a_power_cut_below_the_boiling_point_does_not_trip(tmp_path, seed):
    assert run_heater_trial(tmp_path, seed, crisis=False).alarm is None


@pytest.mark.parametrize("seed", [4, 9, 15])
def test_a_crisis_with_the_heater_in_the_loop_trips(tmp_path, seed):
    result = run_heater_trial(tmp_path, seed, crisis=True)
    assert result.alarm == "runaway"
    assert 0 < result.delay_s < 8
