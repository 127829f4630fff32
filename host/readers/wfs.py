"""AEWin .wfs streams: messages framed as in a .DTA file, which hold each channel's continuous signal."""

import logging
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edge.errors import UserError
from edge.rig.settings import SensorSettings
from edge.signal.acquisition import MAX_SAMPLES_PER_HIT
from edge.signal.detector import Detector
from edge.signal.hit import Hit
from edge.signal.stream_detector import StreamDetector
from edge.system.progress import track_progress
from host.readers.recording import LabelledHit, ReadOptions, Recording, check_hit_count, find_clipped

logger = logging.getLogger(__name__)

STEP_V = 1 / 16384
READ_BYTES = 1 << 20

MESSAGE_IDS = (173, 174)
SAMPLES, SETUP, START = 1, 42, 174  # the second byte of a message
INT16_SAMPLE_TYPE = 2
CHANNEL_OFFSET, SAMPLES_OFFSET = 8, 28

_SETUP = struct.Struct("<4xB7xI2xi")  # sample type, rate in kHz, pre-trigger (negative)
_START = struct.Struct("<13xI")  # the index of the first sample


@dataclass
class StreamLayout:
    """The setup and channels of a stream."""

    path: Path
    rate_hz: float | None = None
    first_sample_index: int = 0  # relative to the stream's trigger, which is time 0
    start_index: int = 0  # in the recorder's buffer
    record_lengths: dict[int, int] = field(default_factory=dict)  # samples in the first record, by channel


def open_wfs(path: Path, options: ReadOptions) -> list[Recording]:
    """Return one recording for each channel of `path`, with hits detected under `options.sensor`."""
    layout = read_layout(path)
    rate_hz = layout.rate_hz or options.sample_rate_hz
    if rate_hz is None:
        raise UserError(f"{path} does not record its sample rate. Give --sample-rate HZ.")
    sensor = options.sensor or SensorSettings()
    is_gain_known = options.sensor is not None or options.gain_db is not None
    if options.gain_db is not None:
        sensor = replace(sensor, gain_db=options.gain_db)
    acquisition = sensor.build_acquisition(rate_hz, STEP_V)
    if not acquisition.pretrigger_samples < acquisition.samples_per_hit <= MAX_SAMPLES_PER_HIT:
        raise UserError(
            f"{path} is sampled at {rate_hz:g} Hz, so waveform_us={sensor.waveform_us:g} gives "
            f"{acquisition.samples_per_hit:,} samples; a hit may have 1 to {MAX_SAMPLES_PER_HIT:,}."
        )
    logger.info(
        f"{path.name}: hits are detected at threshold_db={sensor.threshold_db:g} and gain_db={sensor.gain_db:g}. "
        + ("The rig file's [sensor] table sets them." if options.sensor else "Give --rig to set them in [sensor].")
    )
    return [
        Recording(
            test=path.stem,
            files=path.name,
            iter_hits=partial(_iter_hits, layout, channel, rate_hz, sensor.build_detector(acquisition)),
            samples_per_hit=acquisition.samples_per_hit,
            channel=channel,
            sample_rate_hz=rate_hz,
            pretrigger_samples=acquisition.pretrigger_samples,
            gain_db=sensor.gain_db if is_gain_known else None,
            threshold_db=sensor.threshold_db if is_gain_known else None,
            step_v=STEP_V,
            expects_metadata=True,
        )
        for channel in sorted(layout.record_lengths)
    ]


def read_layout(path: Path) -> StreamLayout:
    """Scan `path`, and return its layout. Raise UserError unless it holds one stream of 16-bit samples."""
    layout, has_start, is_restarted = StreamLayout(path), False, False
    setups: set[tuple[int, ...]] = set()
    for messages in _iter_message_batches(path, is_first_pass=True):
        for body in messages:
            if body[1] == SAMPLES and len(body) > SAMPLES_OFFSET + 1:
                if is_restarted or len(setups) > 1:
                    raise UserError(
                        f"{path} holds several streams, with an unknown time between them. Record one in each file."
                    )
                layout.record_lengths.setdefault(body[CHANNEL_OFFSET], (len(body) - SAMPLES_OFFSET) // 2)
            elif body[1] == SETUP and len(body) >= _SETUP.size:
                setups.add(setup := _SETUP.unpack_from(body))
                sample_type, rate_khz, layout.first_sample_index = setup
                if sample_type != INT16_SAMPLE_TYPE:
                    raise UserError(f"{path} has sample type {sample_type}. Only type 2 (16-bit) is supported.")
                layout.rate_hz = 1000.0 * rate_khz or None
            elif body[1] == START and len(body) >= _START.size:
                (start_index,) = _START.unpack_from(body)
                is_restarted |= has_start and bool(layout.record_lengths) and start_index != layout.start_index
                layout.start_index, has_start = start_index, True
    if not layout.record_lengths:
        raise UserError(f"{path} is not an AEWin .wfs stream, or is cut off before its first sample. Copy it again.")
    return layout


def iter_samples(layout: StreamLayout, channel: int) -> Iterator[NDArray[np.int16]]:
    """Yield the signal of `channel` in consecutive chunks, in counts of STEP_V."""
    skip_count = layout.start_index % layout.record_lengths[channel]
    for messages in _iter_message_batches(layout.path):
        records = [
            body[SAMPLES_OFFSET : len(body) // 2 * 2]
            for body in messages
            if body[1] == SAMPLES and len(body) > SAMPLES_OFFSET and body[CHANNEL_OFFSET] == channel
        ]
        if data := b"".join(records):
            yield np.frombuffer(data, "<i2")[skip_count:]
            skip_count = 0


def _iter_hits(layout: StreamLayout, channel: int, rate_hz: float, detector: Detector) -> Iterator[LabelledHit]:
    stream_detector, hit_count = StreamDetector(detector), 0
    for chunk in iter_samples(layout, channel):
        for trigger_index, waveform in stream_detector.process_chunk(chunk):
            check_hit_count(hit_count := hit_count + 1, layout.path)
            time_s = (layout.first_sample_index + trigger_index) / rate_hz
            yield Hit(time_s, waveform, STEP_V, find_clipped(waveform[None])[0]), math.nan
    if not hit_count:
        logger.info(
            f"{layout.path.name} has no hit on channel {channel} at a threshold of "
            f"{detector.threshold_counts * STEP_V:.4f} V. Check threshold_db and gain_db in the rig file's [sensor]."
        )


def _iter_message_batches(path: Path, is_first_pass: bool = False) -> Iterator[list[memoryview]]:
    """Yield the bodies of the stream messages that each read of READ_BYTES completes."""
    remainder = b""
    label = f"{'Scanning' if is_first_pass else 'Reading'} {path.name}"
    with path.open("rb") as file, track_progress(label, path.stat().st_size) as advance:
        while block := file.read(READ_BYTES):
            advance(len(block))
            data, position, messages = remainder + block, 0, []
            view, padding_index = memoryview(data), len(data.rstrip(b"\0"))
            while position + 2 <= len(data):
                if position >= padding_index:  # a crash can leave gigabytes of zeros: messages of length 0
                    position += (len(data) - position) // 2 * 2
                    break
                end = position + 2 + (data[position] | data[position + 1] << 8)
                if end > len(data):
                    break
                if end - position >= 4 and data[position + 2] in MESSAGE_IDS:
                    messages.append(view[position + 2 : end])
                position = end
            remainder = data[position:]
            yield messages
    if is_first_pass and any(remainder):
        logger.info(f"{path.name} is cut off in mid-message. Its complete records are kept.")
