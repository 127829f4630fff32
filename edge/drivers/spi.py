"""Opens SPI devices, and repeats a transfer with preallocated buffers."""

import errno
import os
import struct
from array import array

from edge.drivers.board import Board, SpiNode
from edge.errors import UserError

SPI_IOC_MESSAGE_1 = 0x40206B00
# struct spi_ioc_transfer: tx, rx, length, speed_hz, delay, bits_per_word, then five bytes that stay zero.
DESCRIPTOR = struct.Struct("=QQIIHB5x")


def open_spi(board: Board, device: str, mode: int, speed_hz: int) -> SpiNode:
    """Open and return the spidev path `device` with the SPI `mode` and `speed_hz`. Raises UserError on failure."""
    try:
        return board.open_spi(device, mode, speed_hz)
    except FileNotFoundError as error:
        bus = device.removeprefix("/dev/spidev").partition(".")[0]
        setting = "dtparam=spi=on" if bus == "0" else f"an overlay for that bus, such as dtoverlay=spi{bus}-3cs,"
        raise UserError(
            f"There is no SPI device {device}. On a Pi, add {setting} to /boot/firmware/config.txt and reboot. "
            "Without hardware, use --emulate."
        ) from error
    except OSError as error:
        raise UserError(
            f"Cannot open {device}: {error.strerror}. Add this user to the group spi, and log in again."
        ) from error


class Transfer:
    """A repeatable transfer of `byte_count` bytes on `node` at `speed_hz`. It is receive-only without `sent`."""

    def __init__(self, node: SpiNode, byte_count: int, speed_hz: int, sent: bytes | None = None) -> None:
        assert sent is None or len(sent) == byte_count
        self._node, self._speed_hz = node, speed_hz
        self._tx_buffer = None if sent is None else array("B", sent)
        self._rx_buffer = array("B", bytes(byte_count))

    def __call__(self) -> bytes:
        """Run the transfer and return the received bytes. Raises OSError if it fails or is short."""
        tx_address = 0 if self._tx_buffer is None else self._tx_buffer.buffer_info()[0]
        rx_address, byte_count = self._rx_buffer.buffer_info()
        descriptor = bytearray(DESCRIPTOR.pack(tx_address, rx_address, byte_count, self._speed_hz, 0, 8))
        if self._node.ioctl(SPI_IOC_MESSAGE_1, descriptor) != byte_count:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return self._rx_buffer.tobytes()
