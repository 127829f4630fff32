"""The audio source in the runtime, on an emulated interface."""

import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from edge.acquisition.audio_source import AudioSource
from edge.acquisition.source import SourceBusyError
from edge.cli import main
from edge.deployment.bundle import verify_files
from edge.drivers.linux import LinuxBoard
from edge.emulation.board import EmulatedBoard
from edge.emulation.scenario import Fault, FaultType, Scenario
from edge.errors import UserError
from edge.simulation.heater import HeaterSettings
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import RuntimeHarness, open_single_run

AUDIO_RIG = make_rig(sensor={"source": "audio"})
SENSOR_TEXT = '[sensor]\nsource = "audio"\n'


@pytest.mark.parametrize(
    ("kind", "expected_fault", "max_delay_s"),
    [
        (FaultType.AUDIO_UNPLUGGED, "audio_disconnected", 2),
        (FaultType.AUDIO_STALLED, "audio_stalled", 2),
        (FaultType.AUDIO_SILENCE, "audio_silence", 2),
        (FaultType.WRONG_CLOCK, "audio_clock", 7),
    ],
)
def test_fault_trips_and_capture_resumes(tmp_path, kind, expected_fault, max_delay_s):
    scenario = make_scenario(Fault(kind=kind, start_s=1, end_s=9, value=1.1), repeat_blocks=20)
    with RuntimeHarness(tmp_path, scenario, AUDIO_RIG) as harness:
        harness.arm_interlock()
        status = harness.run_until(9, should_stop=lambda: not harness.pin.high)
        assert (status.alarms, status.faults, status.state) == (("ae_lost",), (expected_fault,), "sensor_fault")
        assert 1 < harness.pin.changed_s <= 1 + max_delay_s
        status = harness.run_until(14)
        assert status.faults == () and status.hit_rate_hz > 3 and status.interlock == "tripped"


def test_overflows_are_counted_in_the_status_and_the_run(tmp_path):
    scenario = make_scenario(Fault(kind=FaultType.AUDIO_OVERFLOW, start_s=1, end_s=1.8))
    rig = make_rig(sensor={"source": "audio", "threshold_db": 10, "hlt_us": 500})
    with RuntimeHarness(tmp_path, scenario, rig, runs_directory=tmp_path / "runs") as harness:
        status = harness.run_until(2.5)
    assert status.dropped == {"overflows": 10} and status.faults == ()
    with open_single_run(tmp_path / "runs") as run:
        counters, (time_s,) = run.info.notes["counters"], run.columns("time_s")
        assert counters["overflows"] == 10 and 5 <= counters["cut_hits"] <= 10 and all(time_s[1:] > time_s[:-1])
        assert (run.info.origin, run.info.acquisition.samples_per_hit) == ("simulated", 1376)


def test_emulated_interface_follows_the_switched_heater(tmp_path):
    scenario = Scenario(heater=HeaterSettings(power=((0, 120),), chf_w_cm2=200, body_j_cm2_k=0))
    with RuntimeHarness(tmp_path, scenario, AUDIO_RIG) as harness:
        assert harness.run_until(4).hit_rate_hz == 0
        harness.arm_interlock()
        assert harness.run_until(10).hit_rate_hz > 2


@pytest.mark.parametrize("arguments", [["check"], ["scope", "--duration", "0.5"]])
def test_commands_open_no_bus_or_pin_and_import_no_sound_library(tmp_path, monkeypatch, arguments):
    for name in ("open_spi", "open_i2c", "list_gpio_chips", "open_output", "read_module_parameter"):
        monkeypatch.delattr(EmulatedBoard, name)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    (tmp_path / "rig.toml").write_text(SENSOR_TEXT)
    result = CliRunner().invoke(main, [*arguments, "--emulate", "--rig", str(tmp_path / "rig.toml")])
    assert result.exit_code == 0 and "simulated" in result.output.lower(), result.output


def test_thermocouples_may_use_the_spi_bus_of_the_absent_adc(tmp_path):
    probes = [{"position_mm": 2.54 * index, "spi_device": f"/dev/spidev0.{index}"} for index in range(2)]
    with RuntimeHarness(tmp_path, make_scenario(), make_rig(sensor={"source": "audio"}, probes=probes)) as harness:
        assert harness.run_until(0.5).reference_w_cm2 == pytest.approx(100, abs=15)


@pytest.mark.skipif(sys.platform != "linux", reason="the audio source needs Linux")
def test_second_runtime_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.acquisition.audio_source.PortAudioCapture", lambda sensor: None)
    rig = make_rig(sensor={"source": "audio", "audio_device": str(tmp_path)})
    with closing(AudioSource(rig, None, LinuxBoard())) as second_source:
        with closing(AudioSource(rig, None, LinuxBoard())) as first_source:
            first_source.open()
            with pytest.raises(SourceBusyError):
                second_source.open()
        second_source.open()


@pytest.mark.parametrize(
    ("keys_text", "expected_text"),
    [
        ("", "Set audio_device"),
        ('audio_device = "UMC"', "Set full_scale_v"),
        ('audio_device = "UMC"\nfull_scale_v = 2', "reach 96 kHz.*train --rig"),
    ],
)
def test_deployment_needs_the_keys_and_a_model_for_the_input(tmp_path, model_path, keys_text, expected_text):
    (tmp_path / "rig.toml").write_text(SENSOR_TEXT + keys_text)
    with pytest.raises(UserError, match=expected_text):
        verify_files(tmp_path / "rig.toml", model_path)
