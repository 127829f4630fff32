import numpy as np
import pytest

from edge.errors import UserError
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.heater import HeaterSettings, SimulatedHeater
from edge.simulation.load import SIMULATED_RIG
from tests.support.heater_trials import MEASURED_HEAT_UPS, compute_heat_up_errors, make_heater_scenario
from tests.support.runtime_harness import RuntimeHarness


def make_heater(**settings):
    return SimulatedHeater(HeaterSettings(power=((0, 300),), chf_w_cm2=150, body_j_cm2_k=0, **settings), SIMULATED_RIG)


def test_the_block_is_heated_only_while_armed(tmp_path):
    with RuntimeHarness(tmp_path, make_heater_scenario([(0, 120)])) as harness:
        status = harness.run_until(1)
        assert (status.reference_w_cm2, status.hit_rate_hz) == (pytest.approx(0, abs=3), 0)
        harness.arm_interlock()
        status = harness.run_until(10)
        assert status.reference_w_cm2 == pytest.approx(120, abs=10)
        assert status.hit_rate_hz > 3
        harness.execute_command("disarm")
        assert harness.run_until(16).reference_w_cm2 < 20


def test_a_late_switching_time_gives_the_same_state():
    on_time, late = make_heater(), make_heater()
    for heater in (on_time, late):
        heater.switch_power(0.5, True)
    late.get_flux_at(10)
    assert late.crisis_s is not None
    for heater in (on_time, late):
        heater.switch_power(1.52, False)
    assert np.array_equal(on_time.get_flux_at(np.arange(12)), late.get_flux_at(np.arange(12)))
    assert late.crisis_s is None


def test_the_crisis_has_the_measured_precursor():
    power_w_cm2, chf_w_cm2, _ = MEASURED_HEAT_UPS[416]
    settings = HeaterSettings(power=((0, power_w_cm2),), chf_w_cm2=chf_w_cm2, pool_c=60)
    heater, reference_heater = SimulatedHeater(settings, SIMULATED_RIG), SimulatedHeater(settings, SIMULATED_RIG)
    for each_heater in (heater, reference_heater):
        each_heater.switch_power(0, True)
    reference_heater.get_flux_at(180)  # a heater keeps only 30 s of history, so another one finds the crisis
    sample_rate_hz, ratios_db = 250_000, []
    signal = AcousticSignal(heater, seed=0, sample_rate_hz=sample_rate_hz)
    for time_s in reference_heater.crisis_s + np.array([-60, -45, -1, 5]):
        power = np.abs(np.fft.rfft(signal.read(round(time_s * sample_rate_hz), sample_rate_hz))) ** 2  # 1 Hz a bin
        ratios_db.append(10 * np.log10(power[500:2000].sum() / power[4000:20_000].sum()))
    assert np.subtract(ratios_db[1:], ratios_db[0]) == pytest.approx([0, 10, 20], abs=2)


def test_the_block_must_contain_the_thermocouples():
    with pytest.raises(UserError, match="length_mm=10"):
        make_heater(length_mm=10)


@pytest.mark.parametrize("run_number", MEASURED_HEAT_UPS)
def test_the_heat_up_follows_the_measured_curves(shared_data, run_number):
    flux_error_w_cm2, wall_error_c = compute_heat_up_errors(shared_data, run_number)
    assert flux_error_w_cm2 < 5
    assert wall_error_c < 5
