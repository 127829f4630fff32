import pytest

from edge.app.device_config import DeviceConfig, load_device_config
from edge.app.diagnostic_commands import run_checks
from edge.emulation.board import EmulatedSpi
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from edge.system.check_result import Severity
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import ZERO_LOAD


def get_results(state_dir, *faults, rig=DEFAULT_RIG, model=None, runs_directory=None):
    """Return the check results by subject."""
    scenario = make_scenario(*faults, load=ZERO_LOAD)
    config = DeviceConfig(rig, scenario, state_dir, model_path=model, runs_directory=runs_directory)
    return {result.subject: result for result in run_checks(config)}


def test_a_working_rig_passes_with_one_result_per_component(tmp_path, model_path):
    results = get_results(
        tmp_path,
        Fault(kind=FaultType.PROBE_OPEN, start_s=0, end_s=0.1),
        model=model_path,
        runs_directory=tmp_path / "runs",
    )
    assert list(results) == [
        *["SPI", "SPI buffer", "sample rate", "bias", "noise", "model", "bridge 0x28"],
        *[
            "thermocouple 1",
            "thermocouple 2",
            "thermocouple 3",
            "thermocouple 4",
            "reference",
            "interlock",
            "alarms",
            "console",
            "disk",
        ],
    ]
    assert {name: result.severity for name, result in results.items() if result.severity} == {
        "reference": Severity.WARNING,
        "console": Severity.SKIPPED,
    }


@pytest.mark.parametrize(
    ("fault", "changes", "subject", "severity", "remedy"),
    [
        (Fault(kind=FaultType.SMALL_BUFSIZ), {}, "SPI buffer", Severity.FATAL, "spidev.bufsiz=65536"),
        (Fault(kind=FaultType.WRONG_CLOCK), {}, "sample rate", Severity.FATAL, "core_freq_min=500"),
        (Fault(kind=FaultType.SPI_TIMEOUT), {}, "sample rate", Severity.FATAL, "dmesg"),
        (Fault(kind=FaultType.BIAS_LOST), {}, "bias", Severity.FATAL, "bias network"),
        (Fault(kind=FaultType.BRIDGE_SILENT), {}, "bridge 0x28", Severity.FATAL, "address pins"),
        (
            Fault(kind=FaultType.PROBE_OPEN, start_s=0, end_s=9, probe=3),
            {},
            "thermocouple 3",
            Severity.FATAL,
            "connector",
        ),
        (
            Fault(kind=FaultType.PROBE_SHIFTED, start_s=0, end_s=9, probe=2, value=4),
            {},
            "reference",
            Severity.FAILED,
            "calibrate",
        ),
        (Fault(kind=FaultType.GPIO_PERSISTS), {}, "interlock", Severity.FAILED, "strict_gpiod"),
        (None, {"sensor": {"threshold_db": 20}}, "noise", Severity.FAILED, "set threshold_db to"),
        (None, {"sensor": {"threshold_db": 90}}, "noise", Severity.FATAL, "clips at 84"),
        (None, {"block": {"surface_position_mm": None}}, "interlock", Severity.FAILED, "surface_position_mm"),
        (None, {"console": {"port": "/nowhere/tty"}}, "console", Severity.FAILED, "no serial port"),
        (None, {"live": {"disk_reserve_mb": 1e9}}, "disk", Severity.FAILED, "pull --delete"),
    ],
)
def test_each_failure_gives_its_remedy(tmp_path, fault, changes, subject, severity, remedy):
    results = get_results(tmp_path, *filter(None, [fault]), rig=make_rig(**changes), runs_directory=tmp_path)
    assert {name: result.severity for name, result in results.items() if result.severity >= Severity.FAILED} == {
        subject: severity
    }
    assert remedy in results[subject].text


def test_a_truncated_model_and_an_unwritable_directory_are_fatal(tmp_path, model_path):
    (tmp_path / "cut.model").write_bytes(model_path.read_bytes()[:2000])
    results = get_results(tmp_path, model=tmp_path / "cut.model", runs_directory=tmp_path / "cut.model" / "runs")
    assert (results["model"].severity, results["disk"].severity) == (Severity.FATAL, Severity.FATAL)


def test_a_model_that_needs_longer_waveforms_is_refused(tmp_path, model_path):
    results = get_results(tmp_path, rig=make_rig(sensor={"waveform_us": 500}), model=model_path)
    assert "cannot serve" in results["model"].text


def test_an_unenforceable_flux_limit_is_a_warning_without_an_interlock(tmp_path, model_path):
    def get_alarm_result(limit, model):
        rig = make_rig(alarms={"flux_limit_w_cm2": limit, "warn_only": ["runaway"]}, interlock={"gpio": None})
        return get_results(tmp_path, rig=rig, model=model)["alarms"][1:]

    assert get_alarm_result(100, model_path) == (
        Severity.OK,
        "flux limit 100 W/cm2 (trips at 90), wall limit 180 C, runaway; only warning: runaway",
    )
    assert get_alarm_result(100, None)[0] is Severity.OK
    severity, text = get_alarm_result(900, model_path)
    assert severity is Severity.WARNING
    assert "training range" in text


def test_emulation_accepts_a_rig_without_wiring(tmp_path):
    rig = load_device_config("paper", emulate=True, scenario=None, state_dir=tmp_path).rig
    assert get_results(tmp_path, rig=rig)["thermocouple 4"].severity is Severity.OK


def test_probes_and_interlock_are_not_opened_while_the_source_is_busy(tmp_path, monkeypatch):
    monkeypatch.setattr(EmulatedSpi, "acquire_lock", lambda node: False)
    results = get_results(tmp_path)
    assert (results["SPI"].severity, results["thermocouples"].severity) == (Severity.FATAL, Severity.SKIPPED)
    assert "interlock" not in results
