"""The state directory: the runtime's heartbeat, and the locks that exclude a model switch while the heater is armed."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from edge.errors import UserError
from edge.status import Status
from edge.system.files import delete_temp_files, write_atomically
from edge.system.locks import FileLock
from edge.system.paths import InstallPaths

_RUNTIME_LOCK = "runtime.lock"
_HEATER_LOCK = "heater.lock"
_STATUS_FILE = "status.json"


class Heartbeat(msgspec.Struct, frozen=True):
    """The latest status of the runtime with process ID `pid`."""

    pid: int
    status: Status
    written_s: float  # on the system's monotonic clock

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.written_s


def get_default_state_dir(emulated: bool = False) -> Path:
    """Return the service's state directory on a provisioned Pi, and otherwise the user's.

    All commands thus share one runtime and one set of offsets. `emulated` selects a separate per-user directory.
    """
    if not emulated and InstallPaths().home.is_dir():
        return InstallPaths().state
    directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "hit2flux"
    return directory / "emulated" if emulated else directory


def read_heartbeat(state_dir: Path) -> Heartbeat | None:
    """Return the latest heartbeat in `state_dir`, or None if no runtime is running or it has not yet written one."""
    if not (state_dir / _RUNTIME_LOCK).exists():
        return None
    with closing(FileLock(state_dir / _RUNTIME_LOCK)) as lock:
        if lock.acquire(timeout_s=0.02):  # another reader holds it only briefly
            return None
    try:
        return msgspec.json.decode((state_dir / _STATUS_FILE).read_bytes(), type=Heartbeat)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_heartbeat(state_dir: Path, status: Status) -> None:
    """Atomically replace the heartbeat in `state_dir` with `status`. The caller holds the runtime lock."""
    with write_atomically(state_dir / _STATUS_FILE, overwrite=True, fsync=False) as temp_path:
        temp_path.write_bytes(msgspec.json.encode(Heartbeat(os.getpid(), status, time.monotonic())))


@contextmanager
def hold_runtime_lock(state_dir: Path) -> Iterator[FileLock]:
    """Hold the runtime lock of `state_dir` within the block. Raises `UserError` if another runtime holds it."""
    with closing(FileLock(state_dir / _RUNTIME_LOCK)) as lock:
        if not lock.acquire(timeout_s=0.5):
            raise UserError(f"Another runtime is using {state_dir}. Stop it first.")
        (state_dir / _STATUS_FILE).unlink(missing_ok=True)  # a killed runtime leaves its last status
        delete_temp_files(state_dir / _STATUS_FILE)
        try:
            yield lock
        finally:
            with suppress(FileNotFoundError, NotADirectoryError):
                (state_dir / _STATUS_FILE).unlink()


def open_heater_lock(state_dir: Path) -> FileLock:
    """Return the unacquired heater lock of `state_dir`, which either an armed interlock or a model switch holds."""
    return FileLock(state_dir / _HEATER_LOCK)


@contextmanager
def hold_heater_lock(state_dir: Path) -> Iterator[None]:
    """Hold the heater lock of `state_dir`, which prevents arming. Raises `UserError` if it is already held."""
    with closing(open_heater_lock(state_dir)) as lock:
        if not lock.acquire():
            raise UserError("The heater is armed, or another install is in progress. Disarm it, and try again.")
        yield
