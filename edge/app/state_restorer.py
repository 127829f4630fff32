"""Restores the state directory if it, or a file in it, is deleted or replaced under a running runtime."""

import stat
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from edge.status import HealthFault
from edge.system.files import write_atomically

CHECK_INTERVAL_S = 0.25


class RestorableFile(Protocol):
    """A lock or a socket that this process has open."""

    def restore_file(self) -> bool:
        """Recreate the file if its path no longer names it, and return whether it did. Raises `OSError` on failure."""


class StateRestorer:
    """Checks `files` and the offsets at `offsets_path` from its own thread, since the disk can stall.

    `files` are restored in order, up to the first failure. While that lasts, `disarm(reason)` is called at each check,
    because neither `send disarm` nor an installer could detect the armed runtime. `log_event` reports a restoration.
    """

    def __init__(
        self,
        offsets_path: Path,
        files: Sequence[RestorableFile],
        disarm: Callable[[str], object],
        log_event: Callable[[str], object],
    ) -> None:
        self.fault: HealthFault | None = None
        self._directory, self._offsets_path, self._files = offsets_path.parent, offsets_path, files
        self._disarm, self._log_event = disarm, log_event
        self._directory_mode = stat.S_IMODE(self._directory.stat().st_mode)
        self._offsets_bytes: bytes | None = None
        self._restore_offsets()
        self._close_requested = threading.Event()
        self._thread = threading.Thread(target=self._check_until_closed, name="state-restorer", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop checking, and wait up to 1 s for the thread."""
        self._close_requested.set()
        self._thread.join(1.0)

    def _check_until_closed(self) -> None:
        while not self._close_requested.wait(CHECK_INTERVAL_S):
            self._restore_directory()
        with suppress(OSError):
            self._restore_offsets()

    def _restore_directory(self) -> None:
        try:
            restored_count = sum(file.restore_file() for file in self._files) + self._restore_offsets()
        except OSError as error:
            self.fault = HealthFault(
                "state_directory",
                f"{self._directory} cannot be restored ({error}), so the heater cannot be armed. "
                "Make it a writable directory that no other runtime or install is using.",
            )
            self._disarm("The state directory was lost")
            return
        self.fault = None
        if restored_count:
            with suppress(OSError):  # another user may have recreated it
                self._directory.chmod(self._directory_mode)
            self._log_event(f"Files in {self._directory} were deleted or replaced, and have been restored.")

    def _restore_offsets(self) -> bool:
        try:
            self._offsets_bytes = self._offsets_path.read_bytes()
        except FileNotFoundError:
            if self._offsets_bytes is not None:
                with write_atomically(self._offsets_path, overwrite=True) as temp_path:
                    temp_path.write_bytes(self._offsets_bytes)
                return True
        return False
