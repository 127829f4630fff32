"""Runs the audio capture process, receives its blocks, and replaces it whenever it ends."""

import subprocess
import threading
from contextlib import suppress
from itertools import count
from typing import IO

import msgspec

from edge.acquisition import audio_main
from edge.acquisition.audio_main import HEADER, QUEUE_BLOCKS
from edge.drivers.audio import STREAM_ENDED_TEXT, AudioBlock, StreamReport
from edge.drivers.board import Clock
from edge.rig.settings import SensorSettings
from edge.system.pipes import start_module
from edge.system.queues import DroppingQueue

REOPEN_DELAY_S = 1.0
REPORT_TIMEOUT_S = 30.0


class PortAudioCapture:
    """Implements `AudioCapture`, which documents the methods, for the device that `sensor` names."""

    def __init__(self, sensor: SensorSettings) -> None:
        self.clock = Clock()
        self.error_message: str | None = None
        self._settings = {
            "query": sensor.audio_device,
            "channel": sensor.audio_channel,
            "sample_rate_hz": sensor.sample_rate_hz,
            "product_name": None,
        }
        self._queue: DroppingQueue[AudioBlock] = DroppingQueue(QUEUE_BLOCKS)
        self._first_report: StreamReport | None = None
        self._has_report, self._is_closing = threading.Event(), threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run_streams, name="receiver", daemon=True)
        self._thread.start()

    def wait_for_report(self) -> StreamReport:
        self._has_report.wait(REPORT_TIMEOUT_S)
        text = f"PortAudio did not respond within {REPORT_TIMEOUT_S:g} s. Replug the interface."
        return self._first_report or StreamReport(error_message=text)

    def start(self, clock: Clock) -> None:
        self._queue = DroppingQueue(QUEUE_BLOCKS)
        clock.start()
        self.clock = clock

    def get(self, timeout_s: float) -> AudioBlock | None:
        block = self._queue.get(timeout_s)
        return block._replace(arrival_s=block.received_s - self.clock.epoch) if block else None

    def restart(self) -> None:
        if process := self._process:
            process.kill()

    def close(self) -> None:
        self._is_closing.set()
        self.restart()
        self._thread.join(2)  # the process may be blocked in the kernel

    def _run_streams(self) -> None:
        for stream_number in count():
            try:
                error_message = self._run_stream(stream_number)
            except OSError as error:
                error_message = f"The audio capture process failed: {error}."
            self.error_message = error_message
            self._set_first_report(StreamReport(error_message=error_message))
            if self._is_closing.wait(REOPEN_DELAY_S):
                return

    def _run_stream(self, stream_number: int) -> str:
        """Run one capture process until it ends, and return why it did."""
        # ALSA writes to standard error on every attempt to open a missing device.
        with start_module(audio_main.__name__, stderr=subprocess.DEVNULL) as process:
            assert process.stdin and process.stdout
            self._process = process
            try:
                if self._is_closing.is_set():
                    return STREAM_ENDED_TEXT
                process.stdin.write(msgspec.json.encode(self._settings) + b"\n")
                process.stdin.flush()
                with suppress(msgspec.DecodeError):  # the process ended before its report
                    report = msgspec.json.decode(process.stdout.readline(), type=StreamReport)
                    self._set_first_report(report)
                    if report.device is None:
                        return report.error_message or STREAM_ENDED_TEXT
                    # After a replug, an ALSA address in the query may belong to another card.
                    self._settings["product_name"] = report.device.product_name
                    self._receive_blocks(process.stdout, stream_number)
                return STREAM_ENDED_TEXT
            finally:
                process.kill()

    def _receive_blocks(self, pipe: IO[bytes], stream_number: int) -> None:
        while len(header := pipe.read(HEADER.size)) == HEADER.size:
            sequence_number, overflow_count, end_index, received_s, byte_count = HEADER.unpack(header)
            if len(raw_samples := pipe.read(byte_count)) == byte_count:
                self.error_message = None
                self._queue.put(
                    AudioBlock(stream_number, sequence_number, overflow_count, end_index, 0.0, received_s, raw_samples)
                )

    def _set_first_report(self, report: StreamReport) -> None:
        self._first_report = self._first_report or report
        self._has_report.set()
