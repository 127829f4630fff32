"""The audio capture process: opens one PortAudio stream, and forwards one channel until the stream ends.

PortAudio lists devices only as it initializes, and can block forever when a device or a sound server disappears. Each
stream therefore has its own process, which the runtime can kill. It does not import numpy. It reads its settings from
standard input, and exits at end of file.
"""

import json
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from edge.drivers.audio import AudioDevice, StreamReport, select_device
from edge.errors import UserError
from edge.system.pipes import write_or_exit
from edge.system.queues import WorkerThread

# sequence_number, overflow_count, end_index, received_s and the payload's size in bytes: see `AudioBlock`
HEADER = struct.Struct("=QQQdI")
QUEUE_BLOCKS = 32  # at least 1 s of signal
MIN_BLOCK_S = 0.032
_SAMPLE_BYTES = 4
_DEVICE_BUFFER_S = 0.16  # PortAudio divides it into about four periods


class BlockAssembler:
    """Joins PortAudio's buffers into blocks of at least `min_sample_count` samples, and passes each to `send`.

    The stream has `channel_count` channels, of which the last is kept.
    """

    def __init__(self, channel_count: int, min_sample_count: int, send: Callable[[bytes], object]) -> None:
        self._channel_count, self._min_byte_count, self._send = channel_count, min_sample_count * _SAMPLE_BYTES, send
        self._pending = bytearray()
        self._sequence_number = self._overflow_count = self._end_index = 0

    def add_buffer(self, buffer: Any, frame_count: int, _time_info: object, status: Any) -> None:
        """The stream's callback. `status.input_overflow` means that samples were lost just before `buffer`."""
        if status.input_overflow:
            self._overflow_count += 1
            self._pending.clear()
        self._pending += memoryview(buffer).cast("i")[self._channel_count - 1 :: self._channel_count].tobytes()
        self._end_index += frame_count
        if len(self._pending) >= self._min_byte_count:
            counters = self._sequence_number, self._overflow_count, self._end_index
            self._send(HEADER.pack(*counters, time.perf_counter(), len(self._pending)) + self._pending)
            self._sequence_number += 1
            self._pending.clear()


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError as error:
        raise UserError(
            f'source = "audio" needs the [audio] extra ({error}). In the project\'s directory, run: '
            'pip install --editable ".[audio]"'
        ) from error
    except OSError as error:
        raise UserError(f"{error}. Run: sudo apt install libportaudio2") from error
    return sounddevice


def _open_stream(settings: dict[str, Any]) -> tuple[StreamReport, Any]:
    """Return the report and the unstarted stream, which is None if the report has an error."""
    report = StreamReport()
    sample_rate_hz, channel_count = settings["sample_rate_hz"], settings["channel"] + 1
    try:
        sounddevice = _import_sounddevice()
        devices = tuple(
            AudioDevice(info["index"], info["name"], info["max_input_channels"])
            for info in sounddevice.query_devices()
            if info["max_input_channels"]
        )
        report = StreamReport(devices)
        device = select_device(devices, settings["query"], settings["channel"], settings["product_name"])
        sender = WorkerThread("sender", write_or_exit, QUEUE_BLOCKS)
        stream = sounddevice.RawInputStream(
            device=device.index_number,
            channels=channel_count,
            samplerate=sample_rate_hz,
            dtype="int32",
            # A blocking read reports an overflow one read late, and a fixed block size joins samples across it.
            blocksize=0,
            latency=_DEVICE_BUFFER_S,
            callback=BlockAssembler(channel_count, round(MIN_BLOCK_S * sample_rate_hz), sender.put).add_buffer,
            finished_callback=lambda: os._exit(0),
            dither_off=True,
        )
    except UserError as error:
        return report._replace(error_message=str(error)), None
    except Exception as error:  # PortAudioError, whose module may have failed to import
        text = (
            f"PortAudio cannot open the input at sample_rate_hz={sample_rate_hz:,} ({error}). "
            "Check that the interface supports that rate, and that no other program is using it."
        )
        return report._replace(error_message=text), None
    return StreamReport(devices, device, stream.samplerate), stream


def _exit_at_end_of_input() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def main() -> None:
    """Write a `StreamReport` as a line of JSON, and then each block after its `HEADER`, to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    settings = json.loads(sys.stdin.buffer.readline())
    watcher = threading.Thread(target=_exit_at_end_of_input, name="parent-watch", daemon=True)
    watcher.start()
    report, stream = _open_stream(settings)
    write_or_exit(json.dumps(report).encode() + b"\n")
    if stream is not None:
        stream.start()
        watcher.join()


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # sounddevice's exit handler calls PortAudio, which may block
