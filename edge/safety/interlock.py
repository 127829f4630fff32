"""The heater's GPIO line, and the file lock that excludes a model switch while it is high."""

from edge.drivers.board import OutputLine
from edge.errors import UserError
from edge.system.locks import FileLock


class Interlock:
    """It starts open, and has no persistent state."""

    def __init__(self, pin: OutputLine, lock: FileLock, arming_error: str | None) -> None:
        """`arm` always fails if there is an `arming_error`."""
        self._pin, self._lock, self.arming_error = pin, lock, arming_error
        self.is_armed = False

    def arm(self) -> None:
        """Acquire the lock and drive the pin high, or raise `UserError`."""
        if self.arming_error:
            raise UserError(self.arming_error)
        if not self._lock.acquire():
            raise UserError("A model is being installed. Arm once that has finished.")
        self.is_armed = True
        self._pin.set_level(True)

    def open(self) -> None:
        """Drive the pin low, and release the lock."""
        self._pin.set_level(False)
        self.is_armed = False
        self._lock.release()
