"""The workstation's side of provisioning: inspect the Pi, upload the code, and run the remote steps."""

import io
import json
import logging
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec

from edge.cli.common import LATEST_PYTHON
from edge.errors import UserError
from firmware_tools.provisioning.debian_packages import LIST_COMMAND, download_packages
from firmware_tools.provisioning.target import ProvisionRequest
from firmware_tools.provisioning.wheels import Platform, build_wheel, download_libraries, get_pinned_requirements
from firmware_tools.ssh import EXIT_SSH_ERROR, SshTarget

logger = logging.getLogger(__name__)

# This script must also run on unsupported Python versions, so that their version can be reported.
_SYSTEM_INFO_SCRIPT = """
import getpass, importlib.util, json, os, platform, sys
root = sys.argv[1]
board = os.path.join(root, "proc/device-tree/model")
print("\\n" + json.dumps({
    "board": open(board).read().strip("\\0\\n") if os.path.exists(board) else "",
    "has_boot_files": os.path.exists(os.path.join(root, "boot/firmware/config.txt")),
    "kernel_machine": platform.machine(),
    "is_64_bit": sys.maxsize > 2**32,
    "python": sys.version_info[:2],
    "executable": sys.executable,
    "glibc": os.confstr("CS_GNU_LIBC_VERSION"),
    "has_spidev": importlib.util.find_spec("spidev") is not None,
    "login": getpass.getuser(),
}))
"""
_EXTRACT_COMMAND = 'd=$(mktemp -d) && tar -xmf - -C "$d" && echo && echo "$d"'
BOOTSTRAP_SCRIPT = (
    "import sys; sys.path.insert(0, sys.argv[1]); from firmware_tools.provisioning.cli import main; main(*sys.argv[1:])"
)


class SystemInfo(msgspec.Struct, frozen=True):
    """The Pi's hardware and software, as _SYSTEM_INFO_SCRIPT reports them."""

    board: str
    has_boot_files: bool
    kernel_machine: str
    is_64_bit: bool
    python: tuple[int, int]
    executable: str
    glibc: str
    has_spidev: bool
    login: str


def select_platform(system_info: SystemInfo) -> Platform:
    """Return the platform that `system_info` describes. Raises UserError unless it is a supported Pi and OS."""
    board = system_info.board
    is_supported_board = (
        re.match(r"Raspberry Pi (Compute Module )?[45]", board) if board else system_info.has_boot_files
    )
    if not is_supported_board:
        raise UserError(f"That machine is {board or 'not a Raspberry Pi'}. Hit2Flux needs a Pi 4 or 5.")
    hint = "Flash the card with 64-bit Raspberry Pi OS, Bookworm or later."
    if system_info.python < (3, 11) or not system_info.has_boot_files:
        raise UserError(f"The Pi's OS is too old: it lacks Python 3.11 or /boot/firmware/config.txt. {hint}")
    if not system_info.is_64_bit and system_info.python > (3, 11):
        raise UserError(f"There is no TFLite interpreter for a 32-bit Python later than 3.11. {hint}")
    if system_info.python > LATEST_PYTHON:
        pi_version, latest_version = (".".join(map(str, version)) for version in (system_info.python, LATEST_PYTHON))
        raise UserError(
            f"The Pi has Python {pi_version}, and LiteRT supports up to {latest_version}. Flash Raspberry Pi OS Trixie."
        )
    return Platform(
        machine=system_info.kernel_machine if system_info.is_64_bit else "armv7l",
        python=".".join(map(str, system_info.python)),
        glibc_minor=int(system_info.glibc.split(".")[1]),
        has_spidev=system_info.has_spidev,
    )


def provision_host(target: SshTarget, wheels_directory: Path | None, emulate: bool, dry_run: bool) -> bool:
    """Provision `target`, and return whether that succeeded. The remote process prints its steps and errors.

    `wheels_directory` caches the libraries for a Pi with no internet. `emulate` makes the service use emulated chips,
    and `dry_run` only lists the steps.
    """
    # pip writes the path into a shell script, and systemd refuses a program whose path has such characters.
    if set(target.root) & set("\"'`$\\"):
        raise UserError("--root cannot contain quotes, a backslash or a dollar sign. Choose another directory.")
    script_output = target.run(shlex.join(["python3", "-I", "-", target.root]), _SYSTEM_INFO_SCRIPT.encode())
    system_info = msgspec.json.decode(_get_last_line(script_output), type=SystemInfo)
    platform = select_platform(system_info)
    logger.info(f"{target.host}: {system_info.board or 'unnamed board'}, {platform.machine}, Python {platform.python}")
    sudo = ["sudo"] if target.root == "/" and system_info.login != "root" else []
    if sudo and not sys.stdin.isatty() and target.run("sudo -n true || echo refused").endswith("refused\n"):
        raise UserError(
            f"sudo on {target.host} needs a password, and standard input is not a terminal. "
            "Run this command in a terminal, with no input redirection; on Windows, use PowerShell."
        )

    with tempfile.TemporaryDirectory() as temp_directory:
        wheel_path = build_wheel(Path(temp_directory))
        if wheels_directory and not dry_run:
            download_libraries(platform, wheels_directory, Path(temp_directory))
            if target.root == "/":  # system packages are never installed for a test root
                download_packages(target.run(LIST_COMMAND), wheels_directory, Path(temp_directory))
        upload_directory = _get_last_line(target.run(_EXTRACT_COMMAND, _create_tar_archive(Path(temp_directory))))

    request = ProvisionRequest(
        root=target.root,
        login=system_info.login,
        requirements=get_pinned_requirements(platform),
        system_packages=system_info.has_spidev,
        offline=bool(wheels_directory),
        emulate=emulate,
        dry_run=dry_run,
    )
    bootstrap_command = shlex.join(
        [
            *sudo,
            system_info.executable,
            "-I",
            "-c",
            BOOTSTRAP_SCRIPT,
            f"{upload_directory}/{wheel_path.name}",
            json.dumps(request),
        ]
    )
    command = f"{bootstrap_command}; status=$?; rm -rf {shlex.quote(upload_directory)}; exit $status"
    # With a terminal, sudo can ask for its password.
    ssh_argv = target.build_ssh_argv(command, allocate_tty=bool(sudo) and sys.stdin.isatty())
    exit_status = subprocess.run(ssh_argv).returncode
    if exit_status == EXIT_SSH_ERROR:
        raise target.make_error(exit_status, b"")
    return exit_status == 0


def _get_last_line(output: str) -> str:
    """Return the last line of `output`, which skips any output from a login script."""
    return output.splitlines()[-1]


def _create_tar_archive(directory: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in sorted(directory.iterdir()):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)
    return buffer.getvalue()
