"""The Pi's end of the serial link. A reader thread and a writer thread do all port I/O, so callers never block."""

import os
import secrets
import select
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Self

import serial

from edge.console.command_queue import CommandQueue, CommandRequest
from edge.console.commands import Command, CommandName, CommandReader
from edge.console.protocol import (
    BITS_PER_BYTE,
    FluxMessage,
    Line,
    Message,
    ReplyMessage,
    encode_line,
    make_event_message,
)
from edge.console.send_queue import SendQueue
from edge.status import Prediction, RuntimeEvent, Status

RETRY_INTERVAL_S = 0.25
READ_TIMEOUT_S = 0.25
WRITE_TIMEOUT_S = 0.5  # with 0 or None, pyserial 3.5 hangs when the peer stops reading
CLOSE_TIMEOUT_S = 1.0
MAX_IDLE_WAIT_S = 60.0


class ConsoleLink:
    """Sends messages on `port` at `baud` bit/s, and submits received commands to `commands`.

    It reopens a missing or disconnected port.
    """

    def __init__(self, port: str, baud: int, commands: CommandQueue) -> None:
        self.port_error: str | None = None  # the error message, while the port is not open
        self._port_name, self._baud = port, baud
        self._session_id = secrets.token_hex(3)
        self._sent_count = 0
        self._is_simulated = False
        self._send_queue = SendQueue(baud)
        self._queue_condition = threading.Condition()  # protects `_send_queue` and `_sent_count`
        self._commands = commands
        self._close_requested = threading.Event()
        self._reader_thread = threading.Thread(target=self._run_connection_loop, name="console-read", daemon=True)
        self._reader_thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def dropped(self) -> int:
        """The number of lines that could not be sent, excluding flux values that a newer value replaced."""
        return self._send_queue.dropped_count

    def send_status(self, status: Status) -> None:
        """Enqueue `status`. Its `simulated` flag also applies to subsequent flux messages."""
        self._is_simulated = status.simulated
        self._enqueue_message(status)

    def send_flux(self, time_s: float, prediction: Prediction) -> None:
        """Enqueue the `prediction` for the hit at `time_s`. Only the latest is sent, at up to 10 Hz."""
        self._enqueue_message(
            FluxMessage(
                time_s=time_s,
                state=prediction.state,
                flux_w_cm2=prediction.flux_w_cm2,
                low_w_cm2=prediction.low_w_cm2,
                high_w_cm2=prediction.high_w_cm2,
                simulated=self._is_simulated,
            )
        )

    def send_event(self, event: RuntimeEvent) -> None:
        """Enqueue `event`. An alarm takes priority over all other messages."""
        self._enqueue_message(make_event_message(event))

    def close(self) -> None:
        """Flush the send queue and close the port, blocking for at most `CLOSE_TIMEOUT_S`."""
        with self._queue_condition:
            self._close_requested.set()
            self._queue_condition.notify()
        self._reader_thread.join(CLOSE_TIMEOUT_S)

    def _send_reply(self, command: Command, ok: bool, text: str) -> None:
        if command.name is not CommandName.STATUS or not ok:  # the next status message is its reply
            self._enqueue_message(ReplyMessage(command.keywords, ok, text))

    def _enqueue_message(self, message: Message) -> None:
        with self._queue_condition:
            if self._send_queue.put(message, time.monotonic()):
                self._queue_condition.notify()

    def _run_connection_loop(self) -> None:
        while True:
            try:
                with serial.Serial(
                    self._port_name, self._baud, timeout=READ_TIMEOUT_S, write_timeout=WRITE_TIMEOUT_S, exclusive=True
                ) as port:
                    self.port_error = None
                    self._serve_port(port)
            except Exception as error:  # pyserial raises termios.error and ValueError as well as OSError
                self.port_error = str(error)
            if self._close_requested.wait(RETRY_INTERVAL_S):
                return

    def _serve_port(self, port: serial.Serial) -> None:
        """Start the writer thread, and read commands until `port` fails or the link is closed."""
        disconnected = threading.Event()
        writer_thread = threading.Thread(
            target=self._write_lines, args=(port, disconnected), name="console-write", daemon=True
        )
        writer_thread.start()
        reader = CommandReader()
        try:
            while not disconnected.is_set():
                data = port.read(port.in_waiting or 1)
                requests = []
                for result in reader.parse_bytes(data):
                    if isinstance(result, Command):
                        requests.append(CommandRequest(result, partial(self._send_reply, result)))
                    else:
                        self._enqueue_message(result)
                self._commands.submit_requests(requests)
                # A pseudo-terminal or USB port does not enforce the baud rate, so throttle input to bound CPU use.
                disconnected.wait(len(data) * BITS_PER_BYTE / self._baud)
        finally:
            with self._queue_condition:
                disconnected.set()
                self._queue_condition.notify()
            writer_thread.join()

    def _write_lines(self, port: serial.Serial, disconnected: threading.Event) -> None:
        prefix = b"\r\n"  # terminates any partial line from an earlier write
        try:
            while line := self._wait_for_line(disconnected):
                data = prefix + encode_line(line)
                if _try_write_bytes(port, data):
                    prefix = b""
                    # Throttling to the baud rate keeps the kernel buffer empty: at most one line delays an alarm.
                    disconnected.wait(len(data) * BITS_PER_BYTE / self._baud)
                else:
                    prefix = b"\r\n"
                    with self._queue_condition:
                        self._sent_count -= 1
                        self._send_queue.dropped_count += 1
        finally:
            disconnected.set()
            port.cancel_read()

    def _wait_for_line(self, disconnected: threading.Event) -> Line | None:
        """Return the next line to send, or None once the port has failed or the link is closed."""
        with self._queue_condition:
            while not disconnected.is_set():
                now_s = time.monotonic()
                if (message := self._send_queue.get(now_s)) is not None:
                    self._sent_count += 1
                    # Dropped lines consume sequence numbers, so that the receiver can count them.
                    return Line(self._session_id, self._sent_count + self._send_queue.dropped_count, message)
                if self._close_requested.is_set():
                    break
                self._queue_condition.wait(min(self._send_queue.get_wait_time_s(now_s), MAX_IDLE_WAIT_S))
        return None


def _try_write_bytes(port: serial.Serial, data: bytes) -> bool:
    """Write `data` to `port`, and return whether that succeeded."""
    with suppress(OSError):
        # If the output buffer is full, pyserial busy-waits until its timeout.
        if os.name != "posix" or select.select([], [port], [], 0)[1]:
            port.write(data)
            return True
    return False
