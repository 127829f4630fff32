"""NI measurement files (.tdms)."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager
from numpy.typing import NDArray

from edge.errors import UserError
from edge.system.progress import track_progress
from host.readers.dates import DateHint
from host.readers.series import Column, Rows, Series
from host.readers.time_units import TIME_NAME, get_seconds_per_unit, infer_time_scale, normalise_axis_name
from host.readers.units import is_flux, is_temperature

logger = logging.getLogger(__name__)

BLOCK_ROWS = 1 << 16


class Timing(NamedTuple):
    """A row's time from `start`, in seconds: `offset_s` plus `unit_s` times its value on the axis, or its index."""

    start: datetime | None
    axis_name: str | None
    offset_s: float
    unit_s: float


class _BoundedFile(io.BufferedReader):
    """Limits each read to the file size: npTDMS reads what a length field says, which damage can make gigabytes."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size = path.stat().st_size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


def open_tdms(path: Path, hint: DateHint) -> list[Series]:
    """Return one series for each group of channels in `path` that share their timing. `hint` is unused."""
    log_manager.set_level(logging.ERROR)  # its warnings repeat on every open call, and quote raw bytes
    series_list = []
    with _open_file(path) as file:
        if file.file_status.incomplete_final_segment:
            logger.info(f"{path.name} is cut off. Its complete segments are kept.")
        for group in file.groups():
            channels = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "fiuM"]
            axes = [channel for channel in channels if channel.dtype.kind == "M"]
            axes += [channel for channel in channels if TIME_NAME.search(channel.name)]
            by_timing: dict[Timing, list[TdmsChannel]] = {}
            for channel in channels:
                if not any(channel is axis for axis in axes) and (timing := _get_timing(path, channel, channels, axes)):
                    by_timing.setdefault(timing, []).append(channel)
            series_list += [
                Series(
                    path,
                    tuple(map(_get_column, members)),
                    timing.start,
                    partial(_iter_blocks, path, group.name, [channel.name for channel in members], timing),
                    group=group.name,
                )
                for timing, members in by_timing.items()
            ]
    if not series_list:
        raise UserError(f"{path} has no channel of numbers with times. Log waveforms, or add a Time channel.")
    return series_list


def _get_timing(
    path: Path, channel: TdmsChannel, channels: list[TdmsChannel], axes: list[TdmsChannel]
) -> Timing | None:
    """Return the timing of `channel`, from one of its group's `axes` or else its properties, or None if it has none."""
    start = _convert_to_utc(_get_property(channel, "wf_start_time"))
    if axes := [axis for axis in axes if len(axis) == len(channel)]:
        # Where the time channel repeats, as in Time 1, TC1, Time 2, TC2, the nearest preceding one applies.
        names = [item.name for item in channels]
        axis_name = normalise_axis_name(axes[0].name, channel.name)
        repeats = [
            axis
            for axis in axes
            if names.index(axis.name) < names.index(channel.name)
            and normalise_axis_name(axis.name, channel.name) == axis_name
        ]
        axis = (repeats or axes[:1])[-1]
        if axis.dtype.kind == "M":
            return Timing(_convert_to_utc(axis[0]), axis.name, 0.0, 1.0)
        first_values = axis[:100].astype(np.float64)
        scale = infer_time_scale(_get_column(axis), first_values, path)
        if scale.epoch:
            return Timing(
                scale.get_timestamp(first_values[0]), axis.name, -first_values[0] * scale.unit_s, scale.unit_s
            )
        return Timing(start, axis.name, 0.0, scale.unit_s)
    step = float(_get_property(channel, "wf_increment") or 0)
    x_axis = Column(*(str(_get_property(channel, key) or "") for key in ("wf_xname", "wf_xunit_string")))
    is_thermal = is_temperature(_get_column(channel)) or is_flux(_get_column(channel))
    if not 0 < step < math.inf or (x_axis.unit.lower().endswith("hz") and not is_thermal):  # a spectrum
        return None
    unit_s = get_seconds_per_unit(x_axis, path)
    return Timing(start, None, float(_get_property(channel, "wf_start_offset") or 0) * unit_s, step * unit_s)


@contextmanager
def _open_file(path: Path) -> Iterator[TdmsFile]:
    try:
        # Given a path instead of a file, npTDMS would use a stale index file.
        with _BoundedFile(path) as raw_file, TdmsFile.open(raw_file) as file:
            yield file
    except UserError:
        raise
    except Exception as error:  # npTDMS has no error class: damage raises almost any exception
        raise UserError(f"{path} is damaged or not a TDMS file ({str(error)[:100]}). Copy it again.") from error


def _get_property(channel: TdmsChannel, name: str) -> Any:
    """Return the property `name` of `channel`, in any letter case, or None."""
    return next((value for key, value in channel.properties.items() if key.lower() == name), None)


def _get_column(channel: TdmsChannel) -> Column:
    units = (_get_property(channel, name) for name in ("unit_string", "ni_unitdescription", "unit", "units"))
    return Column(channel.name, str(next(filter(None, units), "")))


def _convert_to_utc(timestamp: object) -> datetime | None:
    if not isinstance(timestamp, np.datetime64) or not np.datetime64("1980") < timestamp < np.datetime64("2200"):
        return None  # relative waveforms are stamped 1904
    return timestamp.astype("M8[us]").item().replace(tzinfo=UTC)


def _iter_blocks(path: Path, group: str, names: list[str], timing: Timing) -> Iterator[Rows]:
    """Yield the channels `names` of `group`."""
    with _open_file(path) as file, track_progress(f"Reading {path.name}", len(file[group][names[0]])) as advance:
        axis = None if timing.axis_name is None else file[group][timing.axis_name]
        streams = [_iter_chunks(file[group][name]) for name in names] + ([] if axis is None else [_iter_chunks(axis)])
        for block_index, chunks in enumerate(zip(*streams, strict=False)):
            row_count = min(map(len, chunks))
            if axis is None:
                positions = block_index * BLOCK_ROWS + np.arange(row_count)
            elif axis.dtype.kind == "M":
                positions = (chunks[-1][:row_count] - axis[0]) / np.timedelta64(1, "s")
            else:
                positions = chunks[-1][:row_count].astype(np.float64)
            time_s = timing.offset_s + timing.unit_s * positions
            values = np.column_stack([chunk[:row_count] for chunk in chunks[: len(names)]]).astype(np.float64)
            advance(row_count)
            yield Rows(np.where(np.abs(time_s) < 1e12, time_s, np.nan), np.where(np.abs(values) < 1e30, values, np.nan))


def _iter_chunks(channel: TdmsChannel) -> Iterator[NDArray[Any]]:
    """Yield `channel` in arrays of BLOCK_ROWS, whatever the file's own chunk size."""
    pending: list[NDArray[Any]] = []
    row_count = 0
    for chunk in channel.data_chunks():
        pending.append(chunk[:])
        row_count += len(chunk)
        if row_count >= BLOCK_ROWS:
            data = np.concatenate(pending) if len(pending) > 1 else pending[0]
            block_count, row_count = divmod(row_count, BLOCK_ROWS)
            yield from np.split(data[: block_count * BLOCK_ROWS], block_count)
            pending = [data[block_count * BLOCK_ROWS :]]
    if row_count:
        yield np.concatenate(pending)
