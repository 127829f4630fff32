"""Runs the commands of docs/deployment.md against a real sshd, with a fake Pi root and emulated chips.

Provisioning builds a real virtual environment, from wheels that pip downloads. Only sudo and systemd are fakes.
"""

import csv
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import pytest

from edge.model.file import load_model
from edge.runs import Run
from edge.system.paths import PROGRAM_PATH, SERVICE_USER, InstallPaths, resolve_symlink
from edge.system.state_directory import read_heartbeat
from firmware_tools.pull.client import pull_runs
from tests.support.fake_pi import (
    CMDLINE_TXT,
    CONFIG_TXT,
    create_fake_root,
    require_tools,
    snapshot_directory,
    start_sshd,
)
from tests.support.fake_systemd import read_account_ids
from tests.support.live_process import make_rig_text, wait_for_status, wait_until
from tests.support.null_modem import NullModem

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fake Pi needs Linux")

HOST, PORT = "pi@raspberrypi.local", "/dev/ttyUSB0"
DEPLOYMENT_DOC = Path(__file__).parents[2] / "docs/deployment.md"
SPECIAL_CHARACTERS = "=1+1 'a' \"b\" $(touch pwned) ../c [red]d"
# CPU starvation on the test machine must not trigger the sensor timeout.
RIG_TEXT = make_rig_text("[alarms]\nsensor_timeout_s = 10\n")


class Lab:
    """A workstation directory, and a fake Pi that is connected by ssh and a null modem."""

    def __init__(self, hit2flux, work_directory, root, ssh_config, null_modem):
        self._hit2flux, self.work_directory, self.root = hit2flux, work_directory, root
        self.ssh_config, self.null_modem = ssh_config, null_modem
        self.paths, self.executed_commands = InstallPaths(root), set()

    def build_arguments(self, command_line):
        tokens = shlex.split(command_line)[1:]
        ssh_options = ["--ssh-config", str(self.ssh_config), "--root", str(self.root)] if HOST in tokens else []
        return [
            {HOST: "fake-pi", PORT: str(self.null_modem.laptop.path)}.get(token, token) for token in tokens
        ] + ssh_options

    def __call__(self, command_line, ok=True):
        """Run the documented `command_line` against the fake Pi. `ok` is whether it must succeed."""
        self.executed_commands.add(command_line)
        return self._hit2flux(*self.build_arguments(command_line), ok=ok, cwd=self.work_directory, timeout=600)

    def control_service(self, action):
        subprocess.run([self.root / "usr/bin/sudo", action], check=True)

    def get_status(self):
        """Return the monitor's output for the `status` command."""
        return self(f"hit2flux monitor {PORT} --send status").stdout

    def get_running_release(self):
        """Return the running rig file's text and the running model's checksum."""
        return (self.paths.running / "rig.toml").read_text(), wait_for_status(self.paths.state).model

    def deploy_rig(self, text, ok=True):
        (self.work_directory / "other.toml").write_text(text)
        return self(f"hit2flux deploy {HOST} --rig other.toml --no-model", ok=ok)


@pytest.fixture(scope="module")
def lab(hit2flux, tmp_path_factory):
    require_tools("/usr/bin/python3", "/usr/sbin/useradd", "systemctl", "gcc")
    # The service's user cannot access pytest's temporary directory.
    with tempfile.TemporaryDirectory() as temp_directory, start_sshd(tmp_path_factory.mktemp("ssh")) as ssh_config:
        os.chmod(temp_directory, 0o755)
        root, work_directory = (
            create_fake_root(Path(temp_directory).resolve() / "pi root"),
            tmp_path_factory.mktemp("workstation"),
        )
        with NullModem(root / "dev/serial0", work_directory / "ttyUSB0") as null_modem:
            lab = Lab(hit2flux, work_directory, root, ssh_config, null_modem)
            initial_snapshot = snapshot_directory(root)
            assert "has not been provisioned" in lab(f"hit2flux pull {HOST}", ok=False).stderr
            assert "Would write" in lab(f"hit2flux provision {HOST} --dry-run").stdout
            assert snapshot_directory(root) == initial_snapshot
            provision_output = lab(f"hit2flux provision {HOST} --wheels wheels --emulate").stdout
            assert re.search("A test model gives its known outputs.*\nReboot", provision_output)
            try:
                yield lab
            finally:
                lab.control_service("stop")


def test_provisioning_keeps_backups_and_is_idempotent(lab):
    boot_directory = lab.root / "boot/firmware"
    backups = [(boot_directory / f"{name}.txt.before-hit2flux").read_text() for name in ("config", "cmdline")]
    assert backups == [CONFIG_TXT, CMDLINE_TXT]
    assert "spidev.bufsiz=65536" in (boot_directory / "cmdline.txt").read_text()
    assert (lab.root / "etc/systemd/system/multi-user.target.wants/hit2flux.service").is_symlink()
    assert not list((lab.work_directory / "wheels").glob("hit2flux*"))
    previous_snapshots = snapshot_directory(lab.root / "etc"), snapshot_directory(boot_directory)
    assert lab(f"hit2flux provision {HOST} --wheels wheels --emulate").stdout == "Nothing to change.\n"
    assert (snapshot_directory(lab.root / "etc"), snapshot_directory(boot_directory)) == previous_snapshots


def test_documented_workflow_runs_end_to_end(lab):
    lab("hit2flux init rig.toml")
    (lab.work_directory / "rig.toml").write_text(RIG_TEXT)
    assert "with no model" in lab(f"hit2flux deploy {HOST} --rig rig.toml").stdout
    if os.geteuid() == 0:
        owner_uid = Path(f"/proc/{read_heartbeat(lab.paths.state).pid}").stat().st_uid
        assert owner_uid == read_account_ids(lab.root, "passwd")[SERVICE_USER] != 0

    # An armed heater blocks deployment and provisioning.
    lab(f"hit2flux monitor {PORT} --send arm --send {shlex.quote(f'mark {SPECIAL_CHARACTERS}')}")
    assert "interlock armed" in lab.get_status()
    assert "heater is armed" in lab.deploy_rig(f'name = "other"\n{RIG_TEXT}', ok=False).stderr
    assert "heater is armed" in lab(f"hit2flux provision {HOST} --wheels wheels", ok=False).stderr
    lab(f'hit2flux monitor {PORT} --send disarm --send "mark end of ramp"')

    # Pull the run while it is recorded, and again once it is closed.
    wait_for_status(lab.paths.state, lambda status: status.time_s > 25)
    assert lab(f"hit2flux pull {HOST} -o runs").stdout.startswith("snapshot")
    lab(f'hit2flux monitor {PORT} --send "record stop"')
    (remote_path,) = wait_until(lambda: len(run_paths := list(lab.paths.runs.iterdir())) == 1 and run_paths)
    assert lab(f"hit2flux pull {HOST} -o runs").stdout.startswith("fetched")
    assert "Already here: 1" in lab(f"hit2flux pull {HOST} -o runs").stderr
    (local_path,) = (lab.work_directory / "runs").iterdir()
    assert local_path.read_bytes() == remote_path.read_bytes()
    with Run(local_path) as run:
        events = run.events()
    assert [event.text for event in events if event.kind == "mark"] == [SPECIAL_CHARACTERS, "end of ramp"]
    assert all(datetime.fromisoformat(event.text).tzinfo for event in events if event.kind == "clock")
    assert "clock" in {event.kind for event in events}

    lab("hit2flux train runs -o copper.model --steps 50")
    checksum = load_model(lab.work_directory / "copper.model").checksum
    assert checksum[:12] in lab(f"hit2flux deploy {HOST} --model copper.model").stdout
    wait_for_status(lab.paths.state, lambda status: status.flux_w_cm2)
    lines = lab(f"hit2flux monitor {PORT} --csv log.csv --duration 5").stdout
    assert re.search(r"FLUX .* flux [\d.]+ W/cm2 .* SIMULATED", lines)
    with (lab.work_directory / "log.csv").open(encoding="utf-8", newline="") as file:
        assert {row["model"] for row in csv.DictReader(file) if row["line"] == "status"} == {checksum}

    (lab.work_directory / "short.toml").write_text(f"{RIG_TEXT}[sensor]\nwaveform_us = 500.0\n")
    assert "incompatible with the rig" in lab(f"hit2flux deploy {HOST} --rig short.toml", ok=False).stderr
    assert lab.get_running_release() == (RIG_TEXT, checksum)
    assert "with no model" in lab(f"hit2flux rollback {HOST}").stdout
    assert lab.get_running_release() == (RIG_TEXT, None)
    assert "no_model" in lab.get_status()

    # Install the same model from a bundle file.
    lab("hit2flux deploy --model copper.model --rig rig.toml --bundle copper.zip")
    install_command = [
        lab.root / PROGRAM_PATH,
        "install",
        "--bundle",
        lab.work_directory / "copper.zip",
        "--root",
        lab.root,
    ]
    subprocess.run(install_command, check=True)
    assert lab.get_running_release() == (RIG_TEXT, checksum)

    assert f"deleted  fake-pi:{remote_path.name}" in lab(f"hit2flux pull {HOST} -o runs --delete").stdout
    assert (remote_path.exists(), local_path.exists()) == (False, True)

    documented_commands = re.findall(r"(?m)^hit2flux .*?(?=\s+#|$)", DEPLOYMENT_DOC.read_text(encoding="utf-8"))
    assert len(documented_commands) > 5
    assert [
        command_line
        for command_line in documented_commands
        if not any(command.startswith(command_line) for command in lab.executed_commands)
    ] == []


def test_failed_release_is_rolled_back_and_cause_is_reported(lab):
    assert "The heater will not arm" in lab.deploy_rig(RIG_TEXT.replace("surface_position_mm = 13\n", "")).stderr
    lab.deploy_rig(RIG_TEXT)
    message = lab.deploy_rig(f"{RIG_TEXT}[sensor]\nthreshold_db = 110\n", ok=False).stderr
    assert "no hit can reach threshold_db" in message
    assert "rolled back to the previous release." in message
    assert lab.get_running_release() == (RIG_TEXT, None)


def test_old_release_starts_after_installer_is_killed(lab):
    lab.deploy_rig(RIG_TEXT)
    rig_path = lab.work_directory / "trial.toml"
    rig_path.write_text(f'name = "trial"\n{RIG_TEXT}')
    with subprocess.Popen([lab.root / PROGRAM_PATH, "install", "--rig", rig_path, "--root", lab.root]) as installer:
        wait_until(lambda: resolve_symlink(lab.paths.trial) == resolve_symlink(lab.paths.running))
        installer.send_signal(signal.SIGKILL)
    assert lab.get_running_release()[0] == rig_path.read_text()
    lab.control_service("boot")
    assert lab.get_running_release() == (RIG_TEXT, None)


def test_group_member_can_stage_release_and_pull_open_run(lab, tmp_path):
    if os.geteuid():
        pytest.skip("only root can act as another user")
    lab.deploy_rig(RIG_TEXT)
    member_options = {
        "user": 1000,
        "group": 1000,
        "extra_groups": [read_account_ids(lab.root, "group")[SERVICE_USER]],
        "cwd": "/",
    }
    command = [lab.root / PROGRAM_PATH, "send-runs", "--root", lab.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **member_options) as server:
        results = list(pull_runs(server.stdin, server.stdout, tmp_path))
    assert {result.error_message for result in results} == {None}
    assert "snapshot" in {result.outcome for result in results}

    # The fake sudo cannot grant root privileges, so the restart fails for this user.
    sudo_path, rig_path = lab.root / "usr/bin/sudo", lab.root / "member.toml"
    rig_path.write_text(f'name = "member"\n{RIG_TEXT}')
    sudo_path.chmod(0o744)
    command = [lab.root / PROGRAM_PATH, "install", "--rig", rig_path, "--root", lab.root]
    result = subprocess.run(command, capture_output=True, text=True, **member_options)
    sudo_path.chmod(0o755)
    assert "failed its health check" in result.stderr
    assert lab.get_running_release() == (RIG_TEXT, None)


def test_unknown_host_key_is_rejected(lab):
    known_hosts = lab.ssh_config.with_name("known_hosts")
    moved_path = shutil.move(known_hosts, lab.work_directory)
    try:
        assert "Host key verification failed" in lab(f"hit2flux rollback {HOST}", ok=False).stderr
    finally:
        shutil.move(moved_path, known_hosts)
