import pytest

from edge.app.device_config import DeviceConfig
from edge.app.diagnostic_commands import calibrate_probes
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from edge.errors import UserError
from edge.runs import Run
from tests.support.emulation import make_scenario
from tests.support.runtime_harness import OFFSET_FAULTS, ZERO_LOAD, RuntimeHarness


def test_calibration_subtracts_the_offsets_and_clears_uncalibrated(tmp_path):
    boiling_scenario = make_scenario(*OFFSET_FAULTS, repeat_blocks=1)
    with RuntimeHarness(tmp_path, boiling_scenario) as harness:
        status = harness.run_until(1)
        assert (status.uncalibrated, status.reference_w_cm2) == (True, pytest.approx(118, abs=4))
    calibrate_probes(DeviceConfig(DEFAULT_RIG, make_scenario(*OFFSET_FAULTS, load=ZERO_LOAD), tmp_path), 20)
    with RuntimeHarness(tmp_path, boiling_scenario, runs_directory=tmp_path / "runs") as harness:
        assert not harness.run_until(3).uncalibrated
    with Run(next((tmp_path / "runs").iterdir())) as run:
        temperatures, offsets = run.temperatures(), run.info.notes["offsets_c"]
        assert not run.info.uncalibrated
    assert offsets == pytest.approx([1.6, 0.9, -0.7, -1.8], abs=0.08)
    assert temperatures.reference_w_cm2.mean() == pytest.approx(100, abs=1.5)
    assert DEFAULT_RIG.compute_reference(temperatures.celsius - offsets).flux_w_cm2 == pytest.approx(
        temperatures.reference_w_cm2
    )


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (make_scenario(load=((0, 6), (60, 5))), "drifting"),
        (
            make_scenario(
                Fault(kind=FaultType.PROBE_SHIFTED, start_s=30, end_s=99, probe=2, value=0.7), load=ZERO_LOAD
            ),
            "drifting",
        ),
        (
            make_scenario(Fault(kind=FaultType.PROBE_SHIFTED, start_s=20, end_s=40, probe=2, value=2), load=ZERO_LOAD),
            "unsteady",
        ),
        (make_scenario(), "more than offsets"),
        (make_scenario(load=((0, 35), (1, 35))), "heat is flowing"),
        (make_scenario(Fault(kind=FaultType.PROBE_OPEN, start_s=10, probe=4), load=ZERO_LOAD), "Thermocouple 4"),
    ],
)
def test_calibration_refuses_a_non_isothermal_block_and_keeps_the_old_offsets(tmp_path, scenario, message):
    calibrate_probes(config := DeviceConfig(DEFAULT_RIG, make_scenario(load=ZERO_LOAD), tmp_path), 20)
    before = config.offsets_path.read_bytes()
    with pytest.raises(UserError, match=message):
        calibrate_probes(DeviceConfig(DEFAULT_RIG, scenario, tmp_path), 60)
    assert config.offsets_path.read_bytes() == before
