"""The system calls that the drivers make. A failed call raises OSError with the kernel's errno."""

import time
from typing import Protocol


class Clock:
    """A monotonic clock, `speed` times as fast as real time. Processes that share an epoch read the same time."""

    def __init__(self, speed: float = 1.0) -> None:
        self.speed = speed  # over 1 only on emulated chips
        self.start()

    def start(self, epoch: float | None = None) -> None:
        """Set time zero to `epoch`, a `time.perf_counter` value, or by default to the present."""
        # perf_counter is CLOCK_MONOTONIC on Linux, and the only high-resolution monotonic clock on Windows.
        self.epoch = time.perf_counter() if epoch is None else epoch

    def get_time_s(self) -> float:
        """Return the seconds since the epoch."""
        return (time.perf_counter() - self.epoch) * self.speed

    def sleep(self, seconds: float) -> None:
        """Block for `seconds` of this clock's time."""
        if seconds > 0:
            time.sleep(seconds / self.speed)


class SpiNode(Protocol):
    """An open spidev device."""

    def ioctl(self, request: int, argument: bytearray) -> int:
        """Issue the ioctl `request` with the buffer `argument`, and return its result."""

    def acquire_lock(self) -> bool:
        """Lock the device for this process until it is closed. Return False if another process holds the lock."""

    def close(self) -> None:
        """Release the device."""


class I2cBus(Protocol):
    """An open I²C bus. Each call is one I2C_RDWR with one message, so it ends in a STOP."""

    def write(self, address: int, data: bytes) -> None:
        """Write `data` to the device at the 7-bit `address`."""

    def read(self, address: int, byte_count: int) -> bytes:
        """Return `byte_count` bytes from the device at the 7-bit `address`."""

    def close(self) -> None:
        """Release the device."""


class OutputLine(Protocol):
    """A GPIO line that is configured as an output."""

    def set_level(self, high: bool) -> None:
        """Drive the line high if `high` is true, and otherwise low."""

    def close(self) -> None:
        """Release the device."""


class Board(Protocol):
    """The devices and the clock of a real or emulated Pi."""

    clock: Clock
    simulated: bool

    def open_spi(self, device: str, mode: int, speed_hz: int) -> SpiNode:
        """Open and return the spidev path `device` with the SPI `mode` and `speed_hz`."""

    def open_i2c(self, device: str) -> I2cBus:
        """Open and return the i2c-dev path `device`."""

    def list_gpio_chips(self) -> dict[str, str]:
        """Return the device path of each GPIO chip, keyed by its label."""

    def open_output(self, chip: str, line: int) -> OutputLine:
        """Request `line` of the GPIO chip at the path `chip` as an output that is initially low."""

    def read_module_parameter(self, module: str, name: str) -> str | None:
        """Return the parameter `name` of the kernel module `module`, or None if it does not exist."""
