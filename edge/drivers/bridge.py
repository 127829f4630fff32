"""Driver for the SC18IS606 and SC18IS602B bridges, which connect the SPI-only MAX31855 to I²C."""

from collections.abc import Callable
from typing import TypeVar

from edge.drivers.board import Clock, I2cBus
from edge.drivers.max31855 import FRAME_BYTES, ProbeFaultError

CONFIGURE_COMMAND = bytes([0xF0, 0x01])  # mode 0, most significant bit first, about 460 kHz
RETRY_TIMEOUT_S = 0.03
_RETRY_INTERVAL_S = 0.001

T = TypeVar("T")


class Bridge:
    """The bridge at the I²C `address` on `bus`."""

    def __init__(self, bus: I2cBus, address: int, clock: Clock) -> None:
        self._bus, self._address, self._clock = bus, address, clock
        self._is_configured = False

    def read_frame(self, select: int) -> bytes:
        """Return the frame of the MAX31855 on chip select `select`. Raises ProbeFaultError on a bus error."""
        bus, address = self._bus, self._address
        if not self._is_configured:
            self._retry_until_deadline(lambda: bus.write(address, CONFIGURE_COMMAND))
            self._is_configured = True
        # SPI starts at the write's STOP, so the read has to be a separate call.
        self._retry_until_deadline(lambda: bus.write(address, bytes([1 << select]) + b"\xff" * FRAME_BYTES))
        frame = self._retry_until_deadline(lambda: bus.read(address, FRAME_BYTES))
        # I²C has no checksum, and a repeated byte can decode as a plausible temperature. Reading does not change
        # the bridge's buffer, so a second read must match.
        if frame != self._retry_until_deadline(lambda: bus.read(address, FRAME_BYTES)):
            raise ProbeFaultError(
                "garbled", f"Two reads of the bridge at {address:#04x} differ. Shorten SDA and SCL, or slow the bus."
            )
        return frame

    def _retry_until_deadline(self, operation: Callable[[], T]) -> T:
        """Return the result of `operation`. A busy bridge and an absent one both NACK; a timeout distinguishes them."""
        deadline_s = self._clock.get_time_s() + RETRY_TIMEOUT_S
        while True:
            is_last_attempt = self._clock.get_time_s() >= deadline_s
            try:
                return operation()
            except OSError as error:
                if is_last_attempt:
                    self._is_configured = False  # it may have lost power
                    raise ProbeFaultError(
                        "no_answer",
                        f"The bridge at {self._address:#04x} does not respond (errno {error.errno}). "
                        "Check its power, its address pins, SDA and SCL.",
                    ) from error
            self._clock.sleep(_RETRY_INTERVAL_S)
