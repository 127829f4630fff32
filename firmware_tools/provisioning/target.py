"""The provisioning steps that run on the Pi, as root, directly from the uploaded wheel.

Only the standard library is available until the virtual environment exists. Every step is planned from the current
state, so provisioning is idempotent and the next run completes an interrupted one.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from ctypes.util import find_library
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edge.errors import UserError
from edge.system.files import write_atomically
from edge.system.paths import (
    PROGRAM_PATH,
    SERVICE_USER,
    SOFTWARE_DIRECTORY,
    UNIT_NAME,
    InstallPaths,
    fsync_path,
    replace_symlink,
    resolve_symlink,
)
from firmware_tools.provisioning.boot import DROP_IN_FILES, update_cmdline_txt, update_config_txt, update_cpu_governor
from firmware_tools.provisioning.unit import DEVICE_GROUPS, SUDOERS, render_unit

BACKUP_SUFFIX = ".before-hit2flux"
PORTAUDIO_PACKAGE = "libportaudio2"
_DIRECTORY_MODE = 0o2775  # setgid: new files inherit the directory's group

ReportCallback = Callable[[str], None]


class ProvisionRequest(NamedTuple):
    """The options that the workstation sends to the Pi."""

    root: str
    login: str  # the ssh user, who will deploy and pull
    requirements: list[str]
    system_packages: bool  # expose the OS's site-packages, for its compiled spidev
    offline: bool  # the requirements are in the wheel's directory
    emulate: bool
    dry_run: bool


class Step(NamedTuple):
    """One change to the system."""

    description: str  # an imperative phrase in lower case
    action: Callable[[], object]
    needs_reboot: bool = False


def provision_system(wheel_path: Path, request: ProvisionRequest, report: ReportCallback) -> None:
    """Install `wheel_path` and configure the system as `request` specifies. `report` receives each progress message."""
    paths = InstallPaths(Path(request.root).resolve())
    fingerprint = hashlib.sha256(wheel_path.read_bytes() + sys.version.encode()).hexdigest()[:12]
    venv_directory = paths.root / SOFTWARE_DIRECTORY / f"venv-{fingerprint}"
    # Building the environment is the slowest step and the most likely to fail, so it precedes every other change.
    setup_steps = [
        *_plan_venv(venv_directory, wheel_path, request),
        *([] if paths.has_custom_root else _plan_portaudio(wheel_path.parent, request.offline, report)),
        *_plan_accounts(paths, request.login),
        *_plan_directories(paths),
    ]
    activation_steps = [*_plan_boot_files(paths), *_plan_service(paths, venv_directory, request.emulate, report)]

    steps = setup_steps + activation_steps
    if request.dry_run:
        report("\n".join(f"Would {step.description}" for step in steps) or "Nothing to change.")
        return
    _run_steps(setup_steps, report)
    # This precedes activation, so that a broken environment never replaces a working one.
    self_test_result = _run_self_test(venv_directory)
    if activation_steps:
        with _verify_release_and_lock_heater(paths, venv_directory):
            _run_steps(activation_steps, report)
    report(self_test_result if steps else "Nothing to change.")
    if any(step.needs_reboot for step in activation_steps):
        report("Reboot the Pi, so that the boot settings take effect: ssh -t HOST sudo reboot")


def _run_self_test(venv_directory: Path) -> str:
    """Load a model in the environment `venv_directory`, and return the result. Raises UserError if that fails."""
    hint = (
        "The Pi's libraries cannot load a model. If a shared library is missing, install its package (on a 32-bit OS: "
        f"sudo apt install libopenblas0). Otherwise delete {venv_directory}. Then provision again."
    )
    command = venv_directory / "bin/python", "-I", "-m", "firmware_tools.provisioning.self_test"
    return _run_command(*command, hint=hint).strip()


def _run_steps(steps: list[Step], report: ReportCallback) -> None:
    for step in steps:
        report(step.description[0].upper() + step.description[1:])
        step.action()


def _plan_venv(venv_directory: Path, wheel_path: Path, request: ProvisionRequest) -> list[Step]:
    """Each version of the code has a separate environment, so that a failed upgrade leaves the old one intact."""
    completion_marker_path = venv_directory / "finished"

    def build_venv() -> None:
        venv_options = ["--clear", "--system-site-packages"] if request.system_packages else ["--clear"]
        _run_command(sys.executable, "-m", "venv", *venv_options, venv_directory, hint="Install python3-venv.")
        python_path = f"{venv_directory}/bin/python"
        pip_install = [python_path, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        index_options = (
            ["--no-index", "--find-links", wheel_path.parent.as_uri()] if request.offline else ["--prefer-binary"]
        )
        hint = "If the Pi has no internet, add --wheels DIR. If spidev did not build, install python3-spidev on it."
        _run_command(*pip_install, *index_options, *request.requirements, hint=hint)
        # Always install by path: hit2flux is not on any index, so anyone could register the name.
        _run_command(*pip_install, "--no-index", "--no-deps", wheel_path)
        os.sync()
        completion_marker_path.touch()

    if completion_marker_path.exists():
        return []
    return [Step(f"install hit2flux and its libraries in {venv_directory}", build_venv)]


def _plan_portaudio(upload_directory: Path, offline: bool, report: ReportCallback) -> list[Step]:
    """A later deployment can select the audio source. A failure is only a warning, since SPI does not need it."""
    warning = f"Warning: an audio rig needs PortAudio. With the Pi online, run: sudo apt install {PORTAUDIO_PACKAGE}"
    package_paths = sorted(upload_directory.glob("*.deb"))

    def install_package() -> None:
        try:
            if offline:
                _run_command("dpkg", "--install", *package_paths, hint=warning)
            else:
                _run_command("apt-get", "update", hint=warning)
                _run_command("apt-get", "install", "--yes", "--no-install-recommends", PORTAUDIO_PACKAGE, hint=warning)
        except UserError as error:
            report(str(error))

    if find_library("portaudio"):
        return []
    if offline and not package_paths:
        report(warning)
        return []
    return [Step(f"install {PORTAUDIO_PACKAGE}", install_package)]


def _plan_accounts(paths: InstallPaths, login: str) -> list[Step]:
    users, groups = _read_account_database(paths, "passwd"), _read_account_database(paths, "group")
    prefix_options = ["--prefix", str(paths.root)] if paths.has_custom_root else []

    def make_step(description: str, tool: str, *arguments: str) -> Step:
        return Step(description, partial(_run_command, f"/usr/sbin/{tool}", *prefix_options, *arguments))

    required_groups = (SERVICE_USER, *DEVICE_GROUPS)
    steps = [
        make_step(f"add the group {name}", "groupadd", "--system", name)
        for name in required_groups
        if name not in groups
    ]
    if SERVICE_USER not in users:
        options = "--system", "--gid", SERVICE_USER, "--no-create-home", "--home-dir", str(InstallPaths().home)
        steps.append(
            make_step(f"add the user {SERVICE_USER}", "useradd", *options, "--shell", "/usr/sbin/nologin", SERVICE_USER)
        )
    missing_groups = ",".join(
        name for name in required_groups if name not in groups or login not in groups[name][3].split(",")
    )
    if missing_groups and login in users and login != "root":
        description = f"add {login} to the groups {missing_groups}"
        steps.append(make_step(description, "usermod", "--append", "--groups", missing_groups, login))
    return steps


def _read_account_database(paths: InstallPaths, file_name: str) -> dict[str, list[str]]:
    """Return the fields of each line of /etc/`file_name`, keyed by the user or group name."""
    rows = (line.split(":") for line in (paths.root / "etc" / file_name).read_text(errors="replace").splitlines())
    return {row[0]: row for row in rows}


def _plan_directories(paths: InstallPaths) -> list[Step]:
    def create_directory(directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:
            os.chown(directory, *map(int, _read_account_database(paths, "passwd")[SERVICE_USER][2:4]))
        directory.chmod(_DIRECTORY_MODE)

    return [
        Step(f"create {directory}", partial(create_directory, directory))
        for directory in (paths.home, paths.releases, paths.runs, paths.state)
        if not directory.exists() or directory.stat().st_mode & 0o7777 != _DIRECTORY_MODE
    ]


def _plan_boot_files(paths: InstallPaths) -> list[Step]:
    steps = []
    updaters = {"boot/firmware/config.txt": update_config_txt, "boot/firmware/cmdline.txt": update_cmdline_txt}
    # Where this file exists, raspi-config's init script sets the governor from it, after udev.
    if (paths.root / "etc/default/cpu_governor").exists():
        updaters["etc/default/cpu_governor"] = update_cpu_governor
    for name, update_text in updaters.items():
        path = paths.root / name
        old_text = path.read_bytes().decode("latin-1")  # round-trips any bytes
        new_text = update_text(old_text)
        if new_text != old_text:
            backup_path = path.with_name(path.name + BACKUP_SUFFIX)
            if not backup_path.exists():
                steps += _plan_file(backup_path, old_text.encode("latin-1"))
            steps += _plan_file(path, new_text.encode("latin-1"), needs_reboot=True)
    for name, text in DROP_IN_FILES.items():
        steps += _plan_file(paths.root / name, text.encode(), needs_reboot=True)
    return steps


def _plan_service(paths: InstallPaths, venv_directory: Path, emulate: bool, report: ReportCallback) -> list[Step]:
    venv_link, command_link = paths.root / SOFTWARE_DIRECTORY / "venv", paths.root / "usr/local/bin/hit2flux-edge"
    loaded_unit_path = venv_directory / "loaded.service"  # a copy of the unit that systemd last loaded
    unit_bytes = render_unit(paths, emulate).encode()
    steps = [
        *_plan_file(paths.root / "etc/sudoers.d/hit2flux", SUDOERS.encode(), mode=0o440),
        *_plan_file(paths.unit, unit_bytes),
    ]

    def create_command_symlink() -> None:
        command_link.parent.mkdir(parents=True, exist_ok=True)
        command_link.unlink(missing_ok=True)
        command_link.symlink_to(paths.root / PROGRAM_PATH)

    def activate_service() -> None:
        replace_symlink(venv_link, venv_directory)
        _run_command("systemctl", f"--root={paths.root}", "--quiet", "enable", UNIT_NAME)
        if not paths.has_custom_root:
            _run_command("systemctl", "daemon-reload")
        if paths.current.exists():
            from edge.deployment.service import SystemdService

            if error_message := SystemdService(paths).start(paths.current.resolve()):
                report(f"Warning: the runtime is not healthy: {error_message}")
        loaded_unit_path.write_bytes(unit_bytes)
        for directory in venv_directory.parent.glob("venv-*"):
            if directory != venv_directory:
                shutil.rmtree(directory)

    if not command_link.is_symlink():
        steps.append(Step(f"link {command_link}", create_command_symlink))
    is_unit_loaded = loaded_unit_path.exists() and loaded_unit_path.read_bytes() == unit_bytes
    if resolve_symlink(venv_link) != venv_directory or not is_unit_loaded:
        steps.append(Step(f"{'restart' if paths.current.exists() else 'enable'} {UNIT_NAME}", activate_service))
    return steps


def _verify_release_and_lock_heater(paths: InstallPaths, venv_directory: Path) -> AbstractContextManager[None]:
    """Check that the new code can run the current release, and return a context that holds the heater lock."""
    if not paths.current.exists():
        return nullcontext()
    sys.path.insert(1, sysconfig.get_path("platlib", "venv", {"base": venv_directory, "platbase": venv_directory}))
    from edge.deployment.releases import verify_release
    from edge.system.state_directory import hold_heater_lock

    verify_release(paths.current)
    return hold_heater_lock(paths.state)


def _plan_file(path: Path, content: bytes, mode: int | None = None, needs_reboot: bool = False) -> list[Step]:
    def write_file() -> None:
        # The built-in fsync reopens the file for writing, which a read-only `mode` forbids unless the user is root.
        with write_atomically(path, overwrite=True, fsync=False) as temp_path:
            temp_path.write_bytes(content)
            if mode:
                temp_path.chmod(mode)
            fsync_path(temp_path)
        fsync_path(path.parent)

    return [] if path.exists() and path.read_bytes() == content else [Step(f"write {path}", write_file, needs_reboot)]


def _run_command(*command: str | Path, hint: str = "") -> str:
    """Run `command` and return its standard output. On failure, raises UserError with its last lines and `hint`."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if result.returncode:
        output_tail = "\n".join((result.stdout + result.stderr).strip().splitlines()[-12:])
        raise UserError(
            f"{Path(command[0]).name} failed with status {result.returncode}:\n{output_tail}\n{hint}".rstrip()
        )
    return result.stdout
