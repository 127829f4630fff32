import configparser
import subprocess
import sys
from pathlib import Path
from unittest import mock

import msgspec
import pytest

from edge.errors import UserError
from firmware_tools.provisioning import target
from firmware_tools.provisioning.target import ProvisionRequest
from firmware_tools.provisioning.wheels import build_wheel
from firmware_tools.provisioning.workstation import BOOTSTRAP_SCRIPT
from tests.support.fake_pi import create_fake_root, snapshot_directory


def test_dry_run_needs_only_standard_library_and_changes_nothing(tmp_path):
    wheel, root = build_wheel(tmp_path), create_fake_root(tmp_path / "pi")
    initial_snapshot = snapshot_directory(root)
    request_json = msgspec.json.encode(
        ProvisionRequest(
            root=str(root),
            login="pi",
            requirements=[],
            system_packages=True,
            offline=False,
            emulate=False,
            dry_run=True,
        )
    )
    steps = subprocess.check_output(
        [sys.executable, "-I", "-S", "-c", BOOTSTRAP_SCRIPT, wheel, request_json], text=True
    ).splitlines()
    assert snapshot_directory(root) == initial_snapshot
    assert "Would add pi to the groups hit2flux,i2c,gpio,audio" in steps
    assert f"Would write {root}/boot/firmware/config.txt.before-hit2flux" in steps


@pytest.fixture
def root(tmp_path):
    return create_fake_root(tmp_path / "pi")


@pytest.fixture
def provision_root(root, tmp_path, monkeypatch):
    """Provisions `root` and returns the messages. The environment is this process's, and no system tool runs."""
    run_command = target._run_command

    def run_test_command(*command, **options):
        if "venv" in command:
            command[-1].mkdir(parents=True)
        elif "firmware_tools.provisioning.self_test" in command:
            return run_command(sys.executable, *command[2:], **options)  # without -I, so that PYTHONPATH applies
        return ""

    def provision():
        messages, wheel_path = [], tmp_path / "empty.whl"
        wheel_path.touch()
        request = ProvisionRequest(str(root), "pi", [], False, offline=False, emulate=True, dry_run=False)
        target.provision_system(wheel_path, request, messages.append)
        return messages

    monkeypatch.setattr(target, "_run_command", run_test_command)
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setattr("os.sync", lambda: None)
    return provision


def test_journal_and_governor_settings_override_those_of_pi_os(provision_root, root):
    provision_root()
    (journal_path,) = (root / "etc/systemd/journald.conf.d").glob("*.conf")
    journal_settings = configparser.ConfigParser()
    journal_settings.read(journal_path)
    assert journal_settings["Journal"]["Storage"] == "persistent"
    (rule_path,) = (root / "etc/udev/rules.d").glob("*.rules")
    assert 'ATTR{cpufreq/scaling_governor}="performance"' in rule_path.read_text()
    # Both kinds of file are applied in the order of their names, and the last assignment wins.
    assert journal_path.name > "40-rpi-volatile-storage.conf"
    assert rule_path.name > "60-ondemand-governor.rules"


def test_provisioning_ends_with_the_result_of_loading_a_model(provision_root):
    *_, self_test_message, reboot_message = provision_root()
    assert self_test_message.startswith("A test model gives its known outputs, with ai_edge_litert and numpy ")
    assert "ssh -t" in reboot_message


def test_environment_that_cannot_load_a_model_is_not_activated(provision_root, root, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise ImportError('libopenblas.so.0: cannot open shared object file')")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(target.__file__).parents[2]}")
    with pytest.raises(UserError, match=r"(?s)libopenblas\.so\.0.*apt install libopenblas0"):
        provision_root()
    assert not (root / "opt/hit2flux/venv").is_symlink()


def test_governor_of_the_raspi_config_init_script_is_set_once(provision_root, root):
    settings_path = root / "etc/default/cpu_governor"
    settings_path.parent.mkdir()
    settings_path.write_text('# CPU_DEFAULT_GOVERNOR="performance"\nCPU_DEFAULT_GOVERNOR="ondemand"')
    provision_root()
    assert not any(message.startswith("Write") for message in provision_root())
    script = '. "$0"; echo $CPU_DEFAULT_GOVERNOR'
    assert subprocess.check_output(["sh", "-c", script, settings_path], text=True) == "performance\n"


@pytest.mark.parametrize(
    ("is_installed", "offline", "has_package", "expected_tools", "has_warning"),
    [
        (True, False, False, [], False),
        (False, False, False, ["apt-get", "apt-get"], False),
        (False, True, True, ["dpkg"], False),
        (False, True, False, [], True),
    ],
)
def test_portaudio_is_installed_if_it_is_missing(
    tmp_path, monkeypatch, is_installed, offline, has_package, expected_tools, has_warning
):
    monkeypatch.setattr(target, "find_library", lambda name: is_installed)
    monkeypatch.setattr(target, "_run_command", run_command := mock.Mock())
    if has_package:
        (tmp_path / "libportaudio2.deb").touch()
    messages = []
    for step in target._plan_portaudio(tmp_path, offline, messages.append):
        step.action()
    assert [call.args[0] for call in run_command.call_args_list] == expected_tools
    assert any("sudo apt install libportaudio2" in message for message in messages) == has_warning


def test_failure_to_install_portaudio_does_not_stop_provisioning(tmp_path, monkeypatch):
    monkeypatch.setattr(target, "find_library", lambda name: None)
    monkeypatch.setattr("subprocess.run", lambda argv, **_: subprocess.CompletedProcess(argv, 100, "", "E: no route"))
    messages = []
    (step,) = target._plan_portaudio(tmp_path, False, messages.append)
    step.action()
    assert "E: no route\nWarning: an audio rig needs PortAudio" in messages[0]
