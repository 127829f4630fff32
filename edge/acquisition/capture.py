"""Starts the capture process, and receives its blocks."""

import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from edge.acquisition import capture_main
from edge.acquisition.capture_main import HEADER, QUEUE_BLOCKS, READY
from edge.drivers.adc import AdcBlock
from edge.drivers.board import Clock
from edge.emulation.scenario import Scenario
from edge.errors import UserError
from edge.rig import Rig
from edge.system.pipes import start_module
from edge.system.queues import DroppingQueue

START_TIMEOUT_S = 60.0


class ReceivedBlock(NamedTuple):
    block: AdcBlock
    received_s: float  # `time.perf_counter()` when its transfer ended


class CaptureProcess:
    def __init__(self, rig: Rig, scenario: Scenario | None, on_exit: Callable[[], object]) -> None:
        """The process captures nothing until `start`. The receiving thread calls `on_exit` if it terminates."""
        self._process = start_module(capture_main.__name__)
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._queue: DroppingQueue[ReceivedBlock] = DroppingQueue(QUEUE_BLOCKS)
        self._child_drop_count = 0
        self._ready = threading.Event()
        self._on_exit = on_exit
        self.has_exited = False
        self._send_line(msgspec.json.encode({"rig": rig, "scenario": scenario}))
        self._thread = threading.Thread(target=self._receive_blocks, name="receiver", daemon=True)
        self._thread.start()

    @property
    def dropped_block_count(self) -> int:
        return self._queue.dropped + self._child_drop_count

    def start(self, clock: Clock) -> None:
        """Start capturing, and set `clock` to zero at that instant."""
        if not self._ready.wait(START_TIMEOUT_S) or self.has_exited:
            raise UserError("The capture process did not start. Run `hit2flux-edge check`.")
        clock.start()
        self._send_line(repr(clock.epoch).encode())

    def send_heater_switch(self, time_s: float, is_on: bool) -> None:
        """Tell the process's emulated board that the heater's pin changed to `is_on` at `time_s`."""
        self._send_line(msgspec.json.encode([time_s, is_on]))

    def get(self, timeout_s: float) -> ReceivedBlock | None:
        """Return the next block, or None if none arrives within `timeout_s` seconds."""
        return self._queue.get(timeout_s)

    def close(self) -> None:
        """Kill the process without calling `on_exit`. Repeated calls are harmless."""
        self._on_exit = lambda: None
        self._process.kill()
        with suppress(subprocess.TimeoutExpired, OSError):  # it may be blocked in the kernel
            self._process.wait(2)
            self._stdin.close()
            self._thread.join(2)

    def _send_line(self, line: bytes) -> None:
        with suppress(OSError):  # the receiving thread detects the exit
            self._stdin.write(line + b"\n")
            self._stdin.flush()

    def _receive_blocks(self) -> None:
        with self._stdout as pipe:
            if pipe.read(1) == READY:
                self._ready.set()
                while len(header := pipe.read(HEADER.size)) == HEADER.size:
                    start_s, duration_s, error, received_s, self._child_drop_count, byte_count = HEADER.unpack(header)
                    if len(raw_samples := pipe.read(byte_count)) == byte_count:
                        self._queue.put(ReceivedBlock(AdcBlock(start_s, duration_s, error, raw_samples), received_s))
        try:
            self._on_exit()
        finally:
            self.has_exited = True
            self._ready.set()
