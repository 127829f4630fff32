"""The `Board` for real hardware. Libraries are imported when a device is opened, so this module loads on any OS."""

import os
from contextlib import closing
from pathlib import Path

from edge.drivers.board import Clock


class SpidevNode:
    """An `SpiNode`. spidev configures the device; transfers use ioctl, as spidev's own are limited to 4096 bytes."""

    def __init__(self, device: str, mode: int, speed_hz: int) -> None:
        os.stat(device)  # report a missing device before a missing library
        import fcntl

        import spidev

        self._fcntl = fcntl
        self._spi = spidev.SpiDev()
        try:
            self._spi.open(*parse_spidev_path(device))
            self._spi.mode = mode
            self._spi.max_speed_hz = speed_hz
        except OSError:
            self._spi.close()
            raise

    def ioctl(self, request: int, argument: bytearray) -> int:
        return self._fcntl.ioctl(self._spi.fileno(), request, argument)

    def acquire_lock(self) -> bool:
        try:
            self._fcntl.flock(self._spi.fileno(), self._fcntl.LOCK_EX | self._fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        self._spi.close()


def parse_spidev_path(device: str) -> tuple[int, int]:
    """Return the bus number and the chip select in the spidev path `device`."""
    bus, select = device.removeprefix("/dev/spidev").split(".")
    return int(bus), int(select)


class SmbusNode:
    """An `I2cBus` implemented with smbus2."""

    def __init__(self, device: str) -> None:
        import smbus2

        self._message_type = smbus2.i2c_msg
        self._bus = smbus2.SMBus(device)

    def write(self, address: int, data: bytes) -> None:
        self._bus.i2c_rdwr(self._message_type.write(address, data))

    def read(self, address: int, byte_count: int) -> bytes:
        message = self._message_type.read(address, byte_count)
        self._bus.i2c_rdwr(message)
        return bytes(message)

    def close(self) -> None:
        self._bus.close()


class GpiodLine:
    """An `OutputLine` implemented with libgpiod."""

    def __init__(self, chip: str, line: int) -> None:
        import gpiod
        from gpiod.line import Direction, Value

        self._line, self._levels = line, (Value.INACTIVE, Value.ACTIVE)
        settings = gpiod.LineSettings(direction=Direction.OUTPUT, output_value=Value.INACTIVE)
        self._request = gpiod.request_lines(chip, consumer="hit2flux", config={line: settings})

    def set_level(self, high: bool) -> None:
        self._request.set_value(self._line, self._levels[high])

    def close(self) -> None:
        self._request.release()


class LinuxBoard:
    """A `Board` that opens Linux device nodes."""

    simulated = False
    open_spi = SpidevNode
    open_i2c = SmbusNode
    open_output = GpiodLine

    def __init__(self) -> None:
        self.clock = Clock()

    def list_gpio_chips(self) -> dict[str, str]:
        import gpiod

        chips = {}
        for path in map(str, Path("/dev").glob("gpiochip*")):
            with closing(gpiod.Chip(path)) as chip:
                chips[chip.get_info().label] = path
        return chips

    def read_module_parameter(self, module: str, name: str) -> str | None:
        try:
            return Path("/sys/module", module, "parameters", name).read_text().strip()
        except FileNotFoundError:
            return None
