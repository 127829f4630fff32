"""Inter-process file locks, which the operating system releases when the holding process exits or is killed."""

import errno
import os
import threading
import time
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from edge.system.paths import is_same_file

_POLL_INTERVAL_S = 0.005


class FileLock:
    """An exclusive lock on the file `path`, which is created if absent. Any thread may acquire or release it.

    The file stays open, so `acquire` and `release` do no disk I/O. It is opened read-only, since another user may own
    it. `filelock.FileLock` is unsuitable on both counts: it opens the file for writing on every acquisition.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, _open_lock_file(path)
        self._is_locked = False
        self._mutex = threading.Lock()  # protects `_descriptor` and `_is_locked`

    def acquire(self, timeout_s: float = 0.0) -> bool:
        """Return whether the lock is held, after polling for up to `timeout_s` seconds. Acquisitions do not nest."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            with self._mutex:
                is_locked = self._is_locked = self._is_locked or lock_descriptor(self._descriptor, blocking=False)
            if is_locked or time.monotonic() >= deadline_s:
                return is_locked
            time.sleep(_POLL_INTERVAL_S)

    def release(self) -> None:
        """Release the lock if it is held."""
        with self._mutex:
            if self._is_locked:
                unlock_descriptor(self._descriptor)
                self._is_locked = False

    def restore_file(self) -> bool:
        """Move the lock to a new file if its own was deleted or replaced, and return whether it did.

        Raises `OSError` if the file cannot be created, or if the lock is held and another process holds the new one.
        """
        if is_same_file(self._path, os.fstat(self._descriptor)):
            return False
        descriptor = _open_lock_file(self._path)
        try:
            with self._mutex:
                if self._is_locked and not lock_descriptor(descriptor, blocking=False):
                    raise OSError(errno.EBUSY, "another process holds the lock", self._path.name)
                self._descriptor, descriptor = descriptor, self._descriptor
        finally:
            os.close(descriptor)
        return True

    def close(self) -> None:
        """Release the lock and close the file."""
        self.release()
        os.close(self._descriptor)


def _open_lock_file(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
