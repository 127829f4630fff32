"""Runs a command with /dev/spidev0.0, /dev/spidev1.0 and /dev/i2c-1 emulated by umockdev.

Run it with the system's Python, under umockdev-wrapper. The chips are written from their datasheets and share no code
with edge.emulation, so that a mistake in both the driver and that emulator is still detected.
"""

import errno
import math
import struct
import subprocess
import sys
import time
from pathlib import Path

import gi

gi.require_version("UMockdev", "1.0")
from gi.repository import UMockdev  # noqa: E402

SPI_IOC_MESSAGE_1 = 0x40206B00
SPI_IOC_WR_MODE, SPI_IOC_RD_MODE = 0x40016B01, 0x80016B01
I2C_FUNCS, I2C_RDWR, I2C_M_RD = 0x0705, 0x0707, 1
SIGNAL_CONTROL_WORDS = None, bytes([2 << 3, 0])  # a receive-only transfer, which reads channel 0, and channel 2
BRIDGED_C = [139.25, 132.75, 126.25]
DIRECT_C = 119.75


def encode_max31855_frame(hot_c):
    return struct.pack(">I", int(hot_c * 4) << 18 | 0x190 << 4)


def make_adc_words():
    """Return one block of low-level noise around mid-scale, with two bursts of one tone."""
    codes = [2048 + index % 3 - 1 for index in range(32_000)]
    for start_index in (3000, 16_000):
        for index in range(3000):
            codes[start_index + index] += round(60 * math.sin(2 * math.pi * index / 100))
    return struct.pack(">32000H", *codes)


def read_bytes(data):
    return bytes(data.retrieve())


class SpiHandler(UMockdev.IoctlBase):
    def __init__(self, mode, exchange):
        super().__init__()
        self.expected_mode, self.mode, self.exchange = mode, 0, exchange

    def do_handle_ioctl(self, client):
        start_s, request, result = time.perf_counter(), client.get_request(), 0
        if request == SPI_IOC_MESSAGE_1:
            descriptor = client.get_arg().resolve(0, 32)
            result, speed_hz = struct.unpack_from("=II", read_bytes(descriptor), 16)
            # Only the first word is fetched, since copying more would add time that depends on the size.
            has_tx_buffer = any(read_bytes(descriptor)[:8])
            sent = read_bytes(descriptor.resolve(0, 2)) if has_tx_buffer else None
            received = descriptor.resolve(8, result)
            reply = self.exchange(sent)[:result] if self.mode == self.expected_mode else b"\xff" * result
            received.update(0, reply)
            time.sleep(max(start_s + result * 8 / speed_hz - time.perf_counter(), 0))
        elif request == SPI_IOC_WR_MODE:
            self.mode = read_bytes(client.get_arg().resolve(0, 1))[0]
        elif request == SPI_IOC_RD_MODE:
            client.get_arg().resolve(0, 1).update(0, bytes([self.mode]))
        client.complete(result, 0)
        return True


class BridgeHandler(UMockdev.IoctlBase):
    """An SC18IS606 at 0x28. It NACKs the first read after each SPI exchange."""

    buffer, is_busy = b"", False

    def do_handle_ioctl(self, client):
        error_code = 0
        if client.get_request() == I2C_FUNCS:
            client.get_arg().resolve(0, 4).update(0, struct.pack("=I", 1))
        elif client.get_request() == I2C_RDWR:
            rdwr_arguments = client.get_arg().resolve(0, 12)
            message = rdwr_arguments.resolve(0, 16)
            address, flags, length = struct.unpack_from("=HHH", read_bytes(message))
            data = message.resolve(8, length)
            if address != 0x28 or self.is_busy or struct.unpack_from("=I", read_bytes(rdwr_arguments), 8) != (1,):
                error_code, self.is_busy = errno.EREMOTEIO, False
            elif flags & I2C_M_RD:
                data.update(0, self.buffer[:length])
            elif (function_id := read_bytes(data)[0]) != 0xF0:
                self.buffer, self.is_busy = encode_max31855_frame(BRIDGED_C[[1, 2, 4].index(function_id)]), True
        client.complete(-1 if error_code else 1, error_code)
        return True


def main(bufsiz, *command):
    testbed, words = UMockdev.Testbed.new(), make_adc_words()
    handlers = {
        "spidev0.0": SpiHandler(3, lambda sent: words if sent in SIGNAL_CONTROL_WORDS else bytes(len(words))),
        "spidev1.0": SpiHandler(0, lambda sent: encode_max31855_frame(DIRECT_C)),
        "i2c-1": BridgeHandler(),
    }
    for name, handler in handlers.items():
        testbed.add_from_string(f"P: /devices/{name}\nN: {name}=00\nE: SUBSYSTEM=misc\nE: DEVNAME=/dev/{name}\n")
        testbed.attach_ioctl(f"/dev/{name}", handler)
    parameters = Path(testbed.get_sys_dir(), "module/spidev/parameters")
    parameters.mkdir(parents=True)
    (parameters / "bufsiz").write_text(f"{bufsiz}\n")
    return subprocess.call(["env", f"UMOCKDEV_DIR={testbed.get_root_dir()}", *command])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
