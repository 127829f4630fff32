import errno
import shlex
import subprocess
import sys

import pytest

from edge.errors import UserError
from firmware_tools.ssh import SshTarget
from tests.support.windows_pipes import emulate_windows_pipe_error


@pytest.mark.parametrize("host", ["", "-oProxyCommand=x", "pi $(x)", "pi;x", "pi\x1b[2J"])
def test_host_with_option_or_shell_syntax_is_rejected(host):
    with pytest.raises(UserError, match="not a host"):
        SshTarget(host)


def test_ssh_argv_keeps_host_key_checks(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    argv = SshTarget("pi@raspberrypi.local").build_ssh_argv("true")
    assert argv == ["ssh", "-T", "-o", "ServerAliveInterval=10", "--", "pi@raspberrypi.local", "true"]


def test_edge_command_quotes_paths():
    root = '/tmp/it\'s "a" $(b) `c`; d'
    command = SshTarget("pi@raspberrypi.local", root).build_edge_command("install")
    assert shlex.split(command) == [f"{root}/opt/hit2flux/venv/bin/hit2flux-edge", "install", f"--root={root}"]
    assert subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True).endswith(f"--root={root}\n")


@pytest.fixture
def disconnected_target(monkeypatch):
    """A target whose ssh is a local process that exits as ssh does after a lost connection."""
    argv = [sys.executable, "-I", "-S", "-c", "import sys; sys.stderr.write('Connection reset'); sys.exit(255)"]
    monkeypatch.setattr(SshTarget, "build_ssh_argv", lambda *_: argv)
    return SshTarget("fake-pi")


def test_closed_pipe_on_windows_is_reported_as_a_lost_connection(disconnected_target, monkeypatch):
    with pytest.raises(UserError, match=r"(?s)Connection reset.*interrupted"), disconnected_target.open_pipes("true"):
        raise emulate_windows_pipe_error(monkeypatch)


def test_local_error_is_not_reported_as_a_lost_connection(disconnected_target):
    with pytest.raises(OSError, match="No space"), disconnected_target.open_pipes("true"):
        raise OSError(errno.ENOSPC, "No space left on device")
