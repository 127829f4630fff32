"""Mistras AEWin .DTA files: a stream of messages, each a u16 length and a body that begins with its ID."""

import logging
import math
import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.errors import UserError
from edge.signal.batch import split_batches
from edge.signal.hit import Hit
from edge.system.progress import track_progress
from host.readers.dates import DateHint, parse_date
from host.readers.recording import AEWIN_STEP_V, LabelledHit, ReadOptions, Recording, check_hit_count, find_clipped

logger = logging.getLogger(__name__)

TICK_S = 0.25e-6
MAX_SETTINGS = 1024  # combinations of channel and settings in one test

HIT, CONTINUATION, SETUP, START, WAVEFORM = 1, 8, 42, 99, 173
PREAMPLIFIER, THRESHOLD, INTERNAL_GAIN = 20, 22, 23  # in the setup: a channel, then decibels
HIT_WAVEFORM_TYPE = 1

_SCAN_BUFFER_BYTES = 512  # holds a hit message and the next header, and skips most of the samples
_MESSAGE_HEADER = struct.Struct("<HB")  # length, ID
_WAVEFORM_HEADER = struct.Struct("<BBIhBx")  # ID, type, time (low, and signed high), channel
_WAVEFORM_SETUP = struct.Struct("<9xB4xH4xh")  # channel, rate in kHz, trigger delay
_PART_NAME = re.compile(r"(.*?)(?:__(\d{1,6}))?", re.DOTALL)


class ChannelSettings(NamedTuple):
    """The settings that all hits of a run must share."""

    start: datetime | None
    channel: int
    sample_count: int
    rate_khz: int
    delay_samples: int
    gain_db: int | None


@dataclass
class WaveformIndex:
    """The times and file positions of the waveforms that have one set of settings."""

    threshold_db: int | None
    ticks: array = field(default_factory=lambda: array("q"))
    offsets: array = field(default_factory=lambda: array("q"))
    parts: array = field(default_factory=lambda: array("H"))
    internal_gain_db: array = field(default_factory=lambda: array("B"))


class DtaScanner:
    """Reads the setup and indexes the waveforms of a test's files in one pass, without reading the samples."""

    def __init__(self) -> None:
        self.start: datetime | None = None
        self.decibels: dict[tuple[int, int], int] = {}  # by sub-message and channel
        self.timing: dict[int, tuple[int, int]] = {}  # rate in kHz and trigger delay in samples, by channel
        self.indices: dict[ChannelSettings, WaveformIndex] = {}
        self.hit_count = self.waveform_count = self.other_waveform_count = 0
        self.channels_without_internal_gain: set[int] = set()

    def read(self, path: Path, part_index: int) -> None:
        """Index `path`, which is number `part_index` (from 0) of the test's files."""
        file_size, position, reported_position = path.stat().st_size, 0, 0
        with (
            path.open("rb", buffering=_SCAN_BUFFER_BYTES) as file,
            track_progress(f"Scanning {path.name}", file_size) as advance,
        ):
            while position + 3 <= file_size:
                head = file.read(2 + _WAVEFORM_HEADER.size)
                length, message_id = _MESSAGE_HEADER.unpack_from(head)
                if not length or position + 2 + length > file_size:  # a crash can leave zeros where the data should be
                    break
                if message_id == WAVEFORM and length > _WAVEFORM_HEADER.size + 1:
                    self._index_waveform(head[2:], length, position + 2, part_index, path)
                elif message_id in (CONTINUATION, SETUP, START):
                    file.seek(position + 2)
                    self._parse_setup(file.read(length))
                self.hit_count += message_id == HIT
                position = file.seek(position + 2 + length)
                if position - reported_position > 1 << 22:
                    advance(position - reported_position)
                    reported_position = position
        if not (self.timing or self.indices or self.decibels or (self.start and position == file_size)):
            raise UserError(f"{path} is not an AEWin .DTA file, or is cut off before its setup ends. Copy it again.")
        if position < file_size:
            logger.info(
                f"{path.name} is cut off in mid-message at byte {position:,} of {file_size:,}. "
                "Its complete hits are kept."
            )

    def _parse_setup(self, body: bytes) -> None:
        if body[0] == CONTINUATION:
            for nested in _iter_messages(body[9:]):
                if nested[0] != CONTINUATION:
                    self._parse_setup(nested)
        elif body[0] == START:
            self.start = _parse_start(body)
        elif body[0] == SETUP:
            for item in _iter_messages(body[4:]):
                if item[0] in (PREAMPLIFIER, THRESHOLD, INTERNAL_GAIN) and len(item) >= 3:
                    self.decibels[item[0], item[1]] = item[2]
                elif item[:2] == bytes([WAVEFORM, SETUP]) and len(item) >= _WAVEFORM_SETUP.size:
                    channel, rate_khz, delay_samples = _WAVEFORM_SETUP.unpack_from(item)
                    self.timing[channel] = rate_khz, delay_samples

    def _index_waveform(self, header: bytes, length: int, position: int, part_index: int, path: Path) -> None:
        _, waveform_type, ticks_low, ticks_high, channel = _WAVEFORM_HEADER.unpack(header)
        if waveform_type != HIT_WAVEFORM_TYPE:
            self.other_waveform_count += 1
            return
        self.waveform_count += 1
        check_hit_count(self.waveform_count, path)
        sample_count, gain_db = (length - len(header)) // 2, self.decibels.get((PREAMPLIFIER, channel))
        settings = ChannelSettings(self.start, channel, sample_count, *self.timing.get(channel, (0, 0)), gain_db)
        if (index := self.indices.get(settings)) is None:
            if len(self.indices) >= MAX_SETTINGS:
                raise UserError(
                    f"{path} is damaged: its waveforms have over {MAX_SETTINGS:,} combinations "
                    "of length, channel and settings. Copy it again."
                )
            index = self.indices[settings] = WaveformIndex(self.decibels.get((THRESHOLD, channel)))
        if (INTERNAL_GAIN, channel) not in self.decibels:
            self.channels_without_internal_gain.add(channel)
        index.ticks.append(ticks_high << 32 | ticks_low)
        index.offsets.append(position + len(header))
        index.parts.append(part_index)
        index.internal_gain_db.append(self.decibels.get((INTERNAL_GAIN, channel), 0))


def open_dta(path: Path, options: ReadOptions) -> list[Recording]:
    """Return the recordings in `path` and its continuation files."""
    return _open_parts(_find_parts(path))


def open_dta_set(paths: list[Path], options: ReadOptions) -> list[Recording]:
    """Return the recordings of every test among the .DTA files at `paths`."""
    return [recording for parts in group_by_test(paths) for recording in _open_parts(parts)]


def group_by_test(paths: list[Path]) -> list[list[Path]]:
    """Group `paths` by test: NAME.DTA, then NAME__2.DTA and later parts that have the same start or none."""
    tests: list[list[Path]] = []
    for _, same_stem_paths in groupby(sorted(paths, key=_parse_part_name), lambda path: _parse_part_name(path)[0]):
        first_path, *later_paths = same_stem_paths
        tests.append([first_path])
        for path in later_paths:
            if read_start(path) in (None, read_start(tests[-1][0])):
                tests[-1].append(path)
            else:
                tests.append([path])
    return tests


def _find_parts(path: Path) -> list[Path]:
    """Return `path` and its continuation files, in order."""
    siblings = [sibling for sibling in path.parent.iterdir() if sibling.suffix.lower() == ".dta" and sibling.is_file()]
    tests = [parts for parts in group_by_test(siblings) if _parse_part_name(parts[0])[0] == _parse_part_name(path)[0]]
    parts = next((parts for parts in tests if path in parts), [path])
    for other_path, *_ in tests:
        if _parse_part_name(other_path) > _parse_part_name(parts[-1]):
            logger.info(
                f"{other_path.name} has another start time, so it is not read as a continuation of {path.name}."
            )
    if parts[0] != path:
        logger.info(f"{path.name} continues {parts[0].name}. Give that file to read the whole test.")
    return parts[parts.index(path) :]


def _open_parts(parts: list[Path]) -> list[Recording]:
    scanner = DtaScanner()
    for part_index, path in enumerate(parts):
        scanner.read(path, part_index)
    name, part_numbers = parts[0].name, [_parse_part_name(path)[1] for path in parts]
    if missing_count := part_numbers[-1] - part_numbers[0] + 1 - len(part_numbers):
        logger.info(f"Continuation files of {name} are missing ({missing_count:,}), so their hits are not read.")
    if scanner.hit_count > scanner.waveform_count:
        logger.info(f"{name}: hits that have no waveform are skipped ({scanner.hit_count - scanner.waveform_count:,}).")
    if scanner.other_waveform_count:
        logger.info(f"{name}: waveforms that belong to no hit are skipped ({scanner.other_waveform_count:,}).")
    if scanner.channels_without_internal_gain:
        logger.info(
            f"{name} does not record the internal gain; 0 dB is assumed. If it was more, give the total with --gain-db."
        )
    return [
        Recording(
            test=parts[0].stem,
            files=", ".join(path.name for path in parts),
            iter_hits=partial(_iter_hits, parts, index, settings.sample_count),
            samples_per_hit=settings.sample_count,
            channel=settings.channel,
            start=settings.start,
            sample_rate_hz=1000.0 * settings.rate_khz or None,
            pretrigger_samples=-settings.delay_samples,
            gain_db=settings.gain_db,
            threshold_db=index.threshold_db,
            step_v=AEWIN_STEP_V / 10 ** (index.internal_gain_db[0] / 20),
            expects_metadata=True,
            primary_path=parts[0],
        )
        for settings, index in scanner.indices.items()
    ]


def _iter_hits(parts: list[Path], index: WaveformIndex, sample_count: int) -> Iterator[LabelledHit]:
    order = np.argsort(index.ticks, kind="stable")
    with track_progress(f"Reading {parts[0].name}", len(order)) as advance:
        for part_index, entries in groupby(order, index.parts.__getitem__):
            with parts[part_index].open("rb", buffering=0) as file:
                for batch_entries in split_batches(map(int, entries), sample_count):
                    waveforms = np.empty((len(batch_entries), sample_count), "<i2")
                    for entry, counts in zip(batch_entries, waveforms, strict=True):
                        file.seek(index.offsets[entry])
                        if file.readinto(counts.data) < counts.nbytes:
                            raise UserError(f"{parts[part_index]} was truncated while it was being read. Try again.")
                    advance(len(waveforms))
                    for entry, counts, clipped in zip(batch_entries, waveforms, find_clipped(waveforms), strict=True):
                        volts_per_count = AEWIN_STEP_V / 10 ** (index.internal_gain_db[entry] / 20)
                        yield Hit(index.ticks[entry] * TICK_S, counts, volts_per_count, clipped), math.nan


def _iter_messages(data: bytes) -> Iterator[bytes]:
    position = 0
    while position + 2 < len(data):
        length = int.from_bytes(data[position : position + 2], "little")
        if length:
            yield data[position + 2 : position + 2 + length]
        position += 2 + length


def _parse_start(body: bytes) -> datetime | None:
    try:
        return parse_date(body[1:].decode("latin-1").strip("\0\n "), "", DateHint())
    except UserError:
        return None


def read_start(path: Path, hint: DateHint | None = None) -> datetime | None:
    """Return the start time in the header of `path`, or None. Its format is fixed, so `hint` is unused."""
    with path.open("rb") as file:
        head = file.read(1 << 17)
    for message in _iter_messages(head):
        for item in _iter_messages(message[9:]) if message[0] == CONTINUATION else [message]:
            if item[0] == START:
                return _parse_start(item)
    return None


def _parse_part_name(path: Path) -> tuple[str, int]:
    """Return the lower-case test name and the part number (from 1) in the name of `path`."""
    match = _PART_NAME.fullmatch(path.stem.lower())
    assert match
    return match[1], int(match[2] or 1)
