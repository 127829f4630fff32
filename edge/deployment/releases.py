"""Installs a release atomically: after an interruption at any step, either the old or the new release runs.

A release is an immutable directory. A new one is staged, verified, and started through the `trial` symlink, which is
renamed to `current` only after the health check passes. `trial` is valid only while the installer holds its lock, so
after a SIGKILL or a power loss the service starts `current` again, and no recovery step is needed.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from edge.console.port_check import get_header_port, get_port_error
from edge.deployment.bundle import NO_MODEL, Bundle, read_release, verify_files
from edge.errors import UserError
from edge.rig import load_rig
from edge.safety.policy import get_arming_error
from edge.system.locks import FileLock
from edge.system.paths import (
    MODEL_FILE_NAME,
    PREVIOUS_LINK_NAME,
    RIG_FILE_NAME,
    InstallPaths,
    fsync_path,
    replace_symlink,
    resolve_symlink,
)
from edge.system.state_directory import hold_heater_lock, read_heartbeat

_TRIAL_LOCK_NAME = "trial.lock"


class Service(Protocol):
    """The service that runs the runtime."""

    def start(self, release: Path) -> str | None:
        """Restart the runtime on `release`. Return None if it is healthy, and otherwise an error message."""

    def is_running(self, release: Path) -> bool:
        """Return whether the runtime is running `release`."""


def install_release(paths: InstallPaths, bundle: Bundle, service: Service) -> str:
    """Install `bundle` under `paths`, restart `service`, and return a description of the running release."""
    with _hold_install_lock(paths):
        return _switch_release(paths, bundle, service)


def roll_back_release(paths: InstallPaths, service: Service) -> str:
    """Reinstall the previous release and return its description. The replaced release becomes the previous one."""
    with _hold_install_lock(paths):
        # After an interrupted install the trial release may still be running. The rollback target is then `current`.
        is_current_running = resolve_symlink(paths.running) in (None, resolve_symlink(paths.current))
        previous_release = resolve_symlink(paths.current / PREVIOUS_LINK_NAME if is_current_running else paths.current)
        if previous_release is None:
            raise UserError("There is no earlier deployment to roll back to. Use `hit2flux deploy`.")
        return _switch_release(paths, read_release(previous_release), service)


def select_release(paths: InstallPaths) -> Path:
    """Return the release to start (`trial` if it is locked, otherwise `current`), and link `running` to it."""
    release = resolve_symlink(paths.trial)
    if release:
        with closing(FileLock(release / _TRIAL_LOCK_NAME)) as lock:
            if lock.acquire():
                release = None
    release = release or resolve_symlink(paths.current)
    if release is None:
        raise UserError("Nothing has been deployed. Run `hit2flux deploy` on the workstation.")
    replace_symlink(paths.running, release)
    return release


def build_run_arguments(paths: InstallPaths, release: Path) -> list[str]:
    """Return the arguments of `hit2flux-edge run` for the release directory `release`."""
    options = {
        "rig": release / RIG_FILE_NAME,
        "model": find_model_path(release),
        "console": get_console_port(paths, release),
        "record": paths.runs,
        "state-dir": paths.state,
    }
    return [f"--{name}={value}" for name, value in options.items() if value]


def get_console_port(paths: InstallPaths, release: Path) -> str:
    """Return the console port in the rig file of `release`, or by default the GPIO header's serial port."""
    return load_rig(release / RIG_FILE_NAME).console.port or get_header_port(paths.root)


def find_model_path(release: Path) -> Path | None:
    """Return the path of the model file in `release`, or None if it has no model."""
    return release / MODEL_FILE_NAME if (release / MODEL_FILE_NAME).exists() else None


def verify_release(release: Path) -> str:
    """Verify `release` on this machine's TFLite interpreter, and return its description."""
    rig, model = verify_files(release / RIG_FILE_NAME, find_model_path(release))
    assert rig is not None
    rig_description = f'the rig "{rig.name}"' if rig.name else "an unnamed rig"
    if model is None:
        return f"{rig_description} with no model"
    suffix = " (trained on simulated data)" if model.manifest.simulated else ""
    return f"{rig_description} with model {model.checksum[:12]}{suffix}"


def get_release_warnings(paths: InstallPaths) -> Iterator[str]:
    """Yield a warning if the current release has no console port, or cannot arm the heater."""
    if error_message := get_port_error(get_console_port(paths, paths.current)):
        yield f"The console port is unavailable. {error_message}"
    rig, model = verify_files(paths.current / RIG_FILE_NAME, find_model_path(paths.current))
    heartbeat = read_heartbeat(paths.state)
    if rig and heartbeat and rig.interlock.gpio is not None:
        error_message = get_arming_error(rig, model.manifest if model else None, heartbeat.status.simulated)
        if error_message:
            yield f"The heater will not arm. {error_message}"


@contextmanager
def _hold_install_lock(paths: InstallPaths) -> Iterator[None]:
    if not paths.unit.exists():
        raise UserError("This Pi has not been provisioned. Run `hit2flux provision` on the workstation.")
    with hold_heater_lock(paths.state):
        _prune_releases(paths)
        try:
            yield
        finally:
            _prune_releases(paths)


def _switch_release(paths: InstallPaths, bundle: Bundle, service: Service) -> str:
    current_release = resolve_symlink(paths.current)
    installed_bundle = read_release(current_release) if current_release else Bundle(None, NO_MODEL)
    bundle = Bundle(*(old if new is None else new for new, old in zip(bundle, installed_bundle, strict=True)))
    if bundle.rig is None:
        raise UserError("This Pi has no rig file yet. Specify one with --rig.")
    is_unchanged = bundle == installed_bundle
    if current_release and is_unchanged and service.is_running(current_release):
        return f"Already running {verify_release(current_release)}."

    # If the bundle is unchanged, keep the existing `previous` link as the rollback target.
    release = _stage_release(
        paths,
        bundle,
        previous_release=resolve_symlink(paths.current / PREVIOUS_LINK_NAME) if is_unchanged else current_release,
    )
    description = verify_release(release)
    with closing(FileLock(release / _TRIAL_LOCK_NAME)) as lock:
        lock.acquire()
        # The first release has no rollback target. It stays installed, so that `check` can be run on its rig file.
        replace_symlink(paths.trial if current_release else paths.current, release)
        error_message = service.start(release)
        if error_message is None:
            if current_release:
                paths.trial.replace(paths.current)
                fsync_path(paths.home)
            return f"Now running {description}."

    if current_release is None:
        outcome = "It stays installed, and the service will keep retrying."
    elif service.start(current_release) is None:
        outcome = "The Pi rolled back to the previous release."
    else:
        outcome = "The Pi rolled back to the previous release, which also fails to start: check the wiring."
    raise UserError(f"The runtime failed its health check: {error_message}\n{outcome}")


def _stage_release(paths: InstallPaths, bundle: Bundle, previous_release: Path | None) -> Path:
    release = paths.releases.resolve() / secrets.token_hex(6)
    release.mkdir()
    for name, content in zip((RIG_FILE_NAME, MODEL_FILE_NAME), bundle, strict=True):
        if content:
            (release / name).write_bytes(content)
            fsync_path(release / name)
    if previous_release:
        replace_symlink(release / PREVIOUS_LINK_NAME, previous_release)
    fsync_path(release)
    fsync_path(paths.releases)
    return release


def _prune_releases(paths: InstallPaths) -> None:
    """Delete the `trial` link, and every release except the current, previous and running ones."""
    paths.trial.unlink(missing_ok=True)
    retained_releases = {
        resolve_symlink(link) for link in (paths.current, paths.current / PREVIOUS_LINK_NAME, paths.running)
    }
    for release in paths.releases.iterdir():
        if release.resolve() not in retained_releases:
            shutil.rmtree(release, ignore_errors=True)
