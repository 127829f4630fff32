"""Reads the serial console from a script or a notebook."""

import math
import time
from collections.abc import Generator

import serial

from edge.console.protocol import MAX_LINE_BYTES, Message, decode_line
from edge.errors import UserError

READ_TIMEOUT_S = 0.05


def read_console(port: str, baud: int = 115_200, timeout_s: float | None = 5.0) -> Generator[Message, None, None]:
    """Yield each valid message that arrives on the serial `port`. Nothing is sent. Closing the generator closes `port`.

    Raises UserError if `port` fails, or if no valid message arrives within `timeout_s` (None: no limit).
    """
    try:
        with serial.Serial(str(port), baud, timeout=READ_TIMEOUT_S, exclusive=True) as connection:
            partial_line = b""
            while True:
                deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
                messages: list[Message] = []
                while not messages:
                    if time.monotonic() > deadline_s:
                        raise UserError(
                            f"No valid message arrived on {port} within {timeout_s:g} s. "
                            f"Check the cable, that the runtime is running, and that its baud rate is {baud}."
                        )
                    *raw_lines, remainder = (partial_line + connection.read(connection.in_waiting or 1)).split(b"\n")
                    partial_line = remainder[-MAX_LINE_BYTES:]
                    messages = [line.message for line in map(decode_line, raw_lines) if line]
                yield from messages
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {port}: {error}. `hit2flux monitor` lists the ports.") from error
