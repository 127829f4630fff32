"""The interface to an audio input's stream, and device selection. It does not import numpy."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from edge.drivers.board import Clock
from edge.errors import UserError

STREAM_ENDED_TEXT = "The audio stream has ended. Check the interface's cable and power; capture resumes by itself."
# PortAudio appends the ALSA address to the name of a `hw:` device only. The card number can change on a replug.
_ALSA_ADDRESS = re.compile(r" \(hw:\d+,\d+(,\d+)?\)")


class AudioDevice(NamedTuple):
    """An input device, as PortAudio lists it."""

    index_number: int
    name: str
    channel_count: int

    @property
    def is_hardware(self) -> bool:
        """Whether it is an ALSA `hw:` device. Any other can resample, mix channels and apply a volume."""
        return bool(_ALSA_ADDRESS.search(self.name))

    @property
    def product_name(self) -> str:
        """The name without the ALSA address."""
        return _ALSA_ADDRESS.sub("", self.name)


class StreamReport(NamedTuple):
    """The result of one attempt to open a stream."""

    devices: tuple[AudioDevice, ...] | None = None  # None if PortAudio did not start
    device: AudioDevice | None = None  # the selected one
    sample_rate_hz: float = 0.0  # as negotiated with the device
    error_message: str | None = None


class AudioBlock(NamedTuple):
    """Consecutive samples of one channel. Its counters start at zero in each stream."""

    stream_number: int
    sequence_number: int  # a skipped number is a block dropped from a full queue
    overflow_count: int  # input overflows before its first sample
    end_index: int  # the samples that the device has delivered, this block's included
    arrival_s: float  # on the capture's clock
    received_s: float  # the same instant on `time.perf_counter()`
    raw_samples: bytes  # native int32, with a full scale of 2**31


class AudioCapture(Protocol):
    """An input stream that is reopened whenever it ends. Only `wait_for_report` and `get` block."""

    clock: Clock

    @property
    def error_message(self) -> str | None:
        """Why no stream is open, or None."""

    def wait_for_report(self) -> StreamReport:
        """Return the result of the first attempt to open the stream."""

    def start(self, clock: Clock) -> None:
        """Discard the blocks so far, set `clock` to zero, and time later blocks on it."""

    def get(self, timeout_s: float) -> AudioBlock | None:
        """Return the next block, or None if none arrives within `timeout_s` seconds."""

    def restart(self) -> None:
        """End the current stream, even if PortAudio is blocked, so that it is reopened."""

    def close(self) -> None:
        """End the stream permanently. Repeated calls are harmless."""


def select_device(
    devices: Sequence[AudioDevice], query: str | None, channel: int, product_name: str | None = None
) -> AudioDevice:
    """Return the one of `devices` whose name equals or contains `query`, in any letter case. Raises `UserError`.

    It must have the 0-based input `channel`, and `product_name` if that is given.
    """
    names_text = f"The inputs are: {format_devices(devices)}."
    if not query:
        raise UserError(f"Set audio_device under [sensor] to a part of the interface's name. {names_text}")
    candidates = [device for device in devices if product_name in (None, device.product_name)]
    matches = [device for device in candidates if query.casefold() == device.name.casefold()]
    matches = matches or [device for device in candidates if query.casefold() in device.name.casefold()]
    if not matches:
        raise UserError(
            f'No audio input matches audio_device="{query}". Check its cable, that no other program or sound server '
            f"is using it, and that this user is in the audio group. {names_text}"
        )
    if len(matches) > 1:
        raise UserError(f'audio_device="{query}" matches {format_devices(matches)}. Give more of the name.')
    (device,) = matches
    if channel >= device.channel_count:
        raise UserError(f'audio_channel={channel}, but "{device.name}" has channels 0 to {device.channel_count - 1}.')
    return device


def format_devices(devices: Sequence[AudioDevice]) -> str:
    """Return the quoted names of `devices`, or "none"."""
    return ", ".join(f'"{device.name}"' for device in devices) or "none"
