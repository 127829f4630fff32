"""WAV, RF64 and FLAC audio files."""

import io
import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from edge.errors import UserError
from edge.system.progress import track_progress
from host.readers.audio import get_clip_length, iter_clips
from host.readers.recording import ReadOptions, Recording
from host.readers.series import Rows

logger = logging.getLogger(__name__)

_PCM_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_RAW_SUBTYPES = {*_PCM_BITS, "FLOAT", "DOUBLE", "ULAW", "ALAW"}
_CHUNK_HEADER = struct.Struct("<4sI")
_MAX_HEADER_CHUNKS = 64


class _FileTail(io.FileIO):
    """The part of a file from byte `offset`, as a file of its own."""

    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path)
        self._offset = offset
        self.seek(0)

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(position + (self._offset if whence == io.SEEK_SET else 0), whence) - self._offset

    def tell(self) -> int:
        return super().tell() - self._offset


def _find_unfinished_data(path: Path) -> int | None:
    """Return the offset of the samples if they continue past the size in the header of `path`, else None."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        for _ in range(_MAX_HEADER_CHUNKS if head.startswith((b"RIFF", b"RF64")) else 0):
            name, size = _CHUNK_HEADER.unpack(file.read(8).ljust(8, b"\0"))
            offset = file.tell()
            if name == b"data":
                break
            file.seek(size + size % 2, io.SEEK_CUR)
        else:
            return None
        if head.startswith(b"RF64"):  # the size is in the ds64 chunk, which is the first
            file.seek(28)
            size = int.from_bytes(file.read(8), "little")
        elif size and int.from_bytes(head[4:8], "little") + 8 == file_size:
            return None
        if (end := offset + size + size % 2) + 8 > file_size:
            return None
        file.seek(end)
        name, size = _CHUNK_HEADER.unpack(file.read(8))
    is_chunk = re.fullmatch(rb"[\w ]{4}", name) and end + 8 + size <= file_size
    return None if is_chunk or name.startswith((b"ID3", b"TAG")) else offset


@contextmanager
def _open_samples(path: Path, data_offset: int | None) -> Iterator[soundfile.SoundFile]:
    """Open `path`. With `data_offset`, every byte from there is a sample, whatever size the header gives."""
    with soundfile.SoundFile(path) as file:
        if data_offset is None:
            yield file
            return
        with (
            _FileTail(path, data_offset) as tail,
            soundfile.SoundFile(tail, "r", file.samplerate, file.channels, file.subtype, "LITTLE", "RAW") as raw_file,
        ):
            yield raw_file


def open_wav(path: Path, options: ReadOptions) -> list[Recording]:
    """Return one recording for each channel of `path`. Full scale is 1 V, since the file has no calibration."""

    def make_read_error(error: Exception) -> UserError:
        return UserError(f"{path} is damaged or not an audio file ({error}). Save it again as WAV.")

    try:
        info = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise make_read_error(error) from error
    data_offset = _find_unfinished_data(path) if info.subtype in _RAW_SUBTYPES else None
    if data_offset is not None:
        logger.info(f"{path.name} has an unfinished header, with too small a data size. All its samples are read.")
    elif any(line.startswith("data") and "should be" in line for line in info.extra_info.splitlines()):
        logger.info(f"{path.name} is cut off. Its complete samples are kept.")
    rate_hz = options.sample_rate_hz or float(info.samplerate)
    clip_length = get_clip_length(rate_hz, options.clip_samples)
    step_v = 2.0 ** (1 - _PCM_BITS[info.subtype]) if info.subtype in _PCM_BITS else 0.0

    def iter_blocks(channel: int) -> Iterator[Rows]:
        try:
            with (
                _open_samples(path, data_offset) as file,
                track_progress(f"Reading {path.name}", file.frames) as advance,
            ):
                frame_count = 0
                while len(frames := file.read((1 << 18) // info.channels + 1, always_2d=True)):
                    signal = np.where(np.abs(frames[:, channel]) < 1e30, frames[:, channel], np.nan)
                    yield Rows((frame_count + np.arange(len(frames))) / rate_hz, signal[:, None])
                    frame_count += len(frames)
                    advance(len(frames))
        except soundfile.SoundFileError as error:
            raise make_read_error(error) from error

    return [
        Recording(
            test=path.stem,
            files=path.name,
            iter_hits=partial(
                iter_clips,
                path,
                partial(iter_blocks, channel),
                clip_length,
                1 / rate_hz,
                1 - step_v if step_v else math.inf,
            ),
            samples_per_hit=clip_length,
            channel=channel + 1,
            sample_rate_hz=rate_hz,
            step_v=step_v,
        )
        for channel in range(info.channels)
    ]
