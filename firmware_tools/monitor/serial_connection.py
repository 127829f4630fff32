"""The workstation's end of the serial link: line framing and reconnection."""

import errno
import math
import time
from collections.abc import Callable
from contextlib import suppress

import serial
from serial.tools import list_ports

from edge.console.commands import encode_command
from edge.console.protocol import MAX_LINE_BYTES

READ_TIMEOUT_S = 0.02
RETRY_INTERVAL_S = 0.2
WRITE_TIMEOUT_S = 0.5
MAX_READ_GAP_S = 2.0  # after a longer gap between reads, the data in the system's buffers is stale
DRAIN_DURATION_S = 0.1  # sufficient to drain those buffers

_ERROR_TEXTS_BY_ERRNO = {
    errno.ENOENT: "there is no such port (`hit2flux monitor` lists them)",
    errno.EACCES: "no permission (on Linux, join the group dialout)",
    errno.EAGAIN: "another program has it open",
    errno.EBUSY: "another program has it open",
}


def format_port_listing() -> str:
    """Return a listing of the serial ports, with a suggested `monitor` command."""
    ports = sorted(list_ports.comports())
    if not ports:
        return "No serial ports were found. Plug in the USB serial adapter, and try again."
    name_width = max(len(port.device) for port in ports)
    lines = [f"{port.device:<{name_width}}  {port.description}".removesuffix("  n/a").rstrip() for port in ports]
    suggested_port = next((port for port in ports if port.vid), ports[0])  # prefer a USB adapter
    return "\n".join([*lines, "", f"Monitor one with: hit2flux monitor {suggested_port.device}"])


class SerialConnection:
    """Opens `port_name` at `baud` bit/s, and reopens it after a failure. `clock` returns monotonic seconds."""

    def __init__(self, port_name: str, baud: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.port_name = port_name
        self.port_error: str | None = None  # the error message, while the port is not open
        self._baud, self._clock = baud, clock
        self._port: serial.Serial | None = None
        self._partial_line = b""
        self._next_retry_s = self._last_read_s = self._drain_until_s = -math.inf

    @property
    def is_receiving(self) -> bool:
        """Whether the port is open and its stale input has been discarded."""
        return self._port is not None and self._last_read_s >= self._drain_until_s

    def read_lines(self) -> list[bytes]:
        """Return the non-empty lines completed since the last call, blocking for about `READ_TIMEOUT_S`."""
        try:
            data = self._read_bytes()
        except Exception as error:  # pyserial raises termios.error and ValueError as well as OSError
            self._handle_port_error(error)
            return []
        now_s = self._clock()
        if now_s - self._last_read_s > MAX_READ_GAP_S:  # the port was just opened, or this process was suspended
            self._drain_until_s = now_s + DRAIN_DURATION_S
        if self._port:
            self._last_read_s = now_s
        if now_s < self._drain_until_s:
            self._partial_line = b""
            return []
        *lines, remainder = (self._partial_line + data).split(b"\n")
        self._partial_line = remainder[-MAX_LINE_BYTES:]
        return [line for line in lines if line.strip()]

    def send_command(self, text: str) -> bool:
        """Write the command line `text`, and return whether that succeeded.

        Commands are never queued: an `arm` must not execute after a later reconnection.
        """
        if self._port is None:
            return False
        try:
            self._port.write(encode_command(text))
        except OSError as error:
            self._handle_port_error(error)
        return self._port is not None

    def close(self) -> None:
        """Close the port, if it is open."""
        if self._port:
            with suppress(OSError):
                self._port.close()
        self._port = None

    def _read_bytes(self) -> bytes:
        if self._port is None:
            if self._clock() < self._next_retry_s:
                time.sleep(READ_TIMEOUT_S)
                return b""
            self._port = serial.Serial(
                self.port_name, self._baud, timeout=READ_TIMEOUT_S, write_timeout=WRITE_TIMEOUT_S, exclusive=True
            )
            self.port_error = None
        return bytes(self._port.read(1 << 16))

    def _handle_port_error(self, error: Exception) -> None:
        was_open = self._port is not None
        self.close()
        open_error = _ERROR_TEXTS_BY_ERRNO.get(getattr(error, "errno", 0), str(error))
        self.port_error = "it was unplugged" if was_open else open_error
        self._next_retry_s, self._last_read_s = self._clock() + RETRY_INTERVAL_S, -math.inf
