import re
import subprocess
from pathlib import Path
from unittest import mock

import msgspec
import pytest
from packaging.requirements import Requirement

from edge.errors import UserError
from firmware_tools.provisioning.wheels import Platform, get_pinned_requirements
from firmware_tools.provisioning.workstation import SystemInfo, provision_host, select_platform
from firmware_tools.ssh import SshTarget

PLATFORM_32_BIT = Platform(machine="armv7l", python="3.11", glibc_minor=41, has_spidev=False)
PI_5 = SystemInfo(
    board="Raspberry Pi 5 Model B",
    has_boot_files=True,
    kernel_machine="aarch64",
    is_64_bit=True,
    python=(3, 13),
    executable="/usr/bin/python3",
    glibc="glibc 2.41",
    has_spidev=True,
    login="pi",
)


def test_root_with_shell_metacharacters_is_rejected(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(UserError, match="--root cannot"):
        provision_host(SshTarget(host="fake-pi", root="/tmp/$(x)"), wheels_directory=None, emulate=False, dry_run=True)


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"board": "Raspberry Pi 3 Model B Plus"}, "needs a Pi 4 or 5"),
        ({"board": "", "has_boot_files": False}, "not a Raspberry Pi"),
        ({"python": (3, 9)}, "too old"),
        ({"is_64_bit": False}, "32-bit"),
        ({"python": (3, 15)}, "Python 3.15"),
    ],
)
def test_unsupported_system_is_rejected(changes, expected_error):
    with pytest.raises(UserError, match=expected_error):
        select_platform(msgspec.structs.replace(PI_5, **changes))


def get_library_names(platform):
    return {Requirement(pin).name for pin in get_pinned_requirements(platform)}


def test_32_bit_os_on_64_bit_kernel_selects_armv7l():
    system_info = msgspec.structs.replace(PI_5, is_64_bit=False, python=(3, 11), has_spidev=False)
    assert select_platform(system_info) == PLATFORM_32_BIT


def test_requirements_match_platform():
    names_32_bit, names_64_bit = get_library_names(PLATFORM_32_BIT), get_library_names(select_platform(PI_5))
    assert "ai-edge-litert" in names_64_bit - names_32_bit
    assert names_32_bit - names_64_bit == {"tflite-runtime", "spidev"}


def test_requirements_exclude_host_libraries():
    names = get_library_names(select_platform(PI_5))
    assert {"gpiod", "smbus2", "numpy"} <= names
    assert not {"hit2flux", "tensorflow", "matplotlib"} & names


@pytest.fixture
def provision_mock_pi(monkeypatch):
    """Provisions a mock of PI_5, and returns the ssh argument vector of the privileged command."""

    def provision(needs_password, has_terminal):
        def run_ssh(argv, **_):
            if argv[-1].startswith("sudo -n"):
                stdout = b"refused\n" if needs_password else b""
            else:
                stdout = msgspec.json.encode(PI_5) if argv[-1].startswith("python3") else b"/tmp/upload\n"
            return subprocess.CompletedProcess(argv, 0, stdout, b"")

        run_mock = mock.Mock(side_effect=run_ssh)
        monkeypatch.setattr("subprocess.run", run_mock)
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr("sys.stdin", mock.Mock(isatty=lambda: has_terminal))
        assert provision_host(SshTarget("fake-pi"), wheels_directory=None, emulate=False, dry_run=False)
        return run_mock.call_args.args[0]

    return provision


@pytest.mark.parametrize(("has_terminal", "tty_option"), [(True, "-t"), (False, "-T")])
def test_sudo_gets_a_terminal_if_there_is_one(provision_mock_pi, has_terminal, tty_option):
    argv = provision_mock_pi(needs_password=has_terminal, has_terminal=has_terminal)
    assert (argv[1], argv[-1].split()[0]) == (tty_option, "sudo")


def test_sudo_password_without_a_terminal_is_refused_with_a_remedy(provision_mock_pi):
    with pytest.raises(UserError, match=r"sudo on fake-pi needs a password.*terminal"):
        provision_mock_pi(needs_password=True, has_terminal=False)


def test_documented_remote_sudo_commands_allocate_a_terminal():
    pages = (Path(__file__).parents[3] / "docs").glob("*.md")
    commands = [line for page in pages for line in re.findall(r"(?m)^ssh .* sudo .*", page.read_text(encoding="utf-8"))]
    assert commands
    assert [command for command in commands if not command.startswith("ssh -t ")] == []
