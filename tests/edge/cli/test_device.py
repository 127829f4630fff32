"""The commands as users call them. Tests that signal or suspend a running process are in tests/system."""

import csv
import io
import os
import sys

import pytest

from edge.runs import Run
from tests.support.live_process import MAX_HIT_RATE_RIG_TEXT, make_rig_text


@pytest.fixture(autouse=True)
def isolated_state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def test_a_live_run_reports_records_and_replays_the_same(hit2flux_edge, tmp_path, model_path):
    (tmp_path / "rig.toml").write_text(MAX_HIT_RATE_RIG_TEXT)
    options = ["--rig", tmp_path / "rig.toml", "--model", model_path, "--record", tmp_path / "runs"]
    lines = hit2flux_edge("run", "--emulate", *options, "--duration", 2).stdout.splitlines()
    assert len(lines) >= 2
    assert all(line.endswith("SIMULATED") for line in lines)
    (path,) = (tmp_path / "runs").iterdir()
    replayed = list(csv.DictReader(io.StringIO(hit2flux_edge("replay", model_path, path).stdout)))
    with Run(path) as run:
        stored = list(run.query("SELECT flux_w_cm2, state FROM hits"))
    assert [row["state"] for row in replayed] == [state for _, state in stored]
    fluxes = [float(row["flux_w_cm2"]) for row in replayed if row["flux_w_cm2"]]
    assert fluxes
    assert fluxes == pytest.approx([flux for flux, _ in stored if flux is not None], abs=0.006)


@pytest.mark.skipif(os.path.exists("/dev/spidev9.9"), reason="the device exists")
@pytest.mark.parametrize("command", ["run", "scope", "calibrate"])
def test_no_spi_device_is_one_message_and_no_output(hit2flux_edge, tmp_path, command):
    (tmp_path / "rig.toml").write_text(make_rig_text('[sensor]\nspi_device = "/dev/spidev9.9"'))
    record = ["--record", tmp_path / "runs"] if command == "run" else []
    result = hit2flux_edge(command, "--rig", tmp_path / "rig.toml", *record, ok=False)
    (message,) = result.stderr.splitlines()
    assert "no SPI device /dev/spidev9.9" in message
    assert "--emulate" in message
    assert not (tmp_path / "runs").exists()


def test_a_small_spi_buffer_fails_check_and_stops_run(hit2flux_edge, tmp_path):
    (tmp_path / "faults.toml").write_text('[[faults]]\nkind = "small_bufsiz"')
    assert "FAIL  SPI buffer" in hit2flux_edge("check", "--scenario", tmp_path / "faults.toml", ok=False).stdout
    result = hit2flux_edge("run", "--scenario", tmp_path / "faults.toml", "--record", tmp_path / "runs", ok=False)
    assert "spidev.bufsiz=65536" in result.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_misspelt_rig_key_is_one_message_and_no_output(hit2flux_edge, tmp_path, command):
    (tmp_path / "rig.toml").write_text(make_rig_text("[alarms]\nflux_limt_w_cm2 = 90"))
    options = ["--emulate", "--rig", tmp_path / "rig.toml", "--record", tmp_path / "runs"]
    result = hit2flux_edge(command, *options, ok=False)
    (message,) = result.stderr.splitlines()
    assert "flux_limt_w_cm2" in message
    assert (result.stdout, (tmp_path / "runs").exists()) == ("", False)


def test_a_misspelt_scenario_is_refused(hit2flux_edge, tmp_path):
    (tmp_path / "faults.toml").write_text("crises = true")
    assert "crises" in hit2flux_edge("run", "--scenario", tmp_path / "faults.toml", ok=False).stderr


def test_calibrating_satisfies_check_and_does_not_modify_the_rig_file(hit2flux_edge, tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text(make_rig_text("# my notes"))
    assert "Thermocouple 4" in hit2flux_edge("calibrate", "--emulate", "--rig", rig).stdout
    assert "ok    reference" in hit2flux_edge("check", "--emulate", "--rig", rig).stdout
    assert rig.read_text() == make_rig_text("# my notes")


def test_scope_shows_levels_and_suggests_a_threshold(hit2flux_edge):
    output = hit2flux_edge("scope", "--emulate", "--duration", 1.5).stdout
    assert "hits/s  SIMULATED" in output
    assert "Suggested threshold_db" in output


@pytest.mark.skipif(sys.platform != "linux", reason="the control socket needs Linux")
def test_send_needs_a_runtime_and_a_known_command(hit2flux_edge):
    assert "No runtime" in hit2flux_edge("send", "arm", "--emulate", ok=False).stderr
    assert "record start" in hit2flux_edge("send", "launch", "--emulate", ok=False).stderr


def test_interlock_off_without_an_interlock_succeeds(hit2flux_edge):
    assert "no interlock" in hit2flux_edge("interlock-off", "--rig", "paper").stdout
