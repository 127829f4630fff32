"""A temperature log in memory, downsampled so that its size depends on its duration and not on its rate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from host.readers.dates import compute_seconds_between
from host.readers.series import Column, Rows, Series
from host.readers.units import is_flux, is_temperature, may_be_temperature

logger = logging.getLogger(__name__)

BIN_S = 0.05  # far shorter than a heater block's time constant
MAX_ROWS_PER_BIN = 6  # bins with more rows are averaged, so logs up to 100 Hz are unchanged
REPEAT_INTERVAL_S = 0.5  # a repeated row is kept at this interval, so that it is not treated as a gap
MAX_VALUES = 4_000_000
MAX_BIN_S = 2.0


@dataclass(frozen=True)
class Log:
    """A log's columns and rows. `time_s` counts from `start`."""

    path: Path
    columns: tuple[Column, ...]
    start: datetime | None
    time_s: NDArray[np.float64]  # increasing
    values: NDArray[np.float64]
    unit_line: str = ""


def choose_series(series_list: Sequence[Series], ae_start: datetime | None) -> Series:
    """Return the series with the most temperature and flux columns; on a tie, the one that starts near `ae_start`."""

    def compute_score(series: Series) -> tuple[int, int]:
        recognised_count = sum(is_temperature(column) or is_flux(column) for column in series.columns)
        return recognised_count, sum(map(may_be_temperature, series.columns))

    candidates = [series for series in series_list if compute_score(series) == max(map(compute_score, series_list))]
    if ae_start and len(candidates) > 1:
        candidates = [
            series
            for series in candidates
            if series.start and abs(compute_seconds_between(ae_start, series.start)) < 60
        ] or candidates
    if len(candidates) > 1:
        column_lists = "; ".join(", ".join(column.name for column in series.columns) for series in candidates[:4])
        raise UserError(
            f"{series_list[0].path} holds several logs on different clocks ({column_lists}). Save one as its own file."
        )
    if len(series_list) > 1:
        logger.info(
            f"{series_list[0].path.name} has columns on several clocks. "
            f"Using: {', '.join(column.name for column in candidates[0].columns)}."
        )
    return candidates[0]


def load_log(series: Series) -> Log:
    """Read `series` into a log with strictly increasing times and at most MAX_VALUES values."""
    path, bin_s, max_rows_per_bin = series.path, BIN_S, MAX_ROWS_PER_BIN
    retained_blocks: list[Rows] = []
    value_count = row_count = duplicate_time_count = 0
    for time_s, block in series.iter_blocks():
        has_time = np.abs(time_s) < 1e10
        rows = Rows(time_s[has_time], block[has_time])
        if not rows.time_s.size:
            continue
        row_count, duplicate_time_count = (
            row_count + rows.time_s.size,
            duplicate_time_count + int(np.sum(np.diff(rows.time_s) == 0)),
        )
        retained_blocks.append(_downsample_rows(_drop_repeated_rows(rows), bin_s, max_rows_per_bin))
        value_count += retained_blocks[-1].values.size + retained_blocks[-1].time_s.size
        while value_count > MAX_VALUES:
            bin_s, max_rows_per_bin = 2 * bin_s, 1
            if bin_s > MAX_BIN_S:
                raise UserError(
                    f"{path} is too long: over {MAX_VALUES:,} values at one row every {MAX_BIN_S:g} s. Split it."
                )
            retained_blocks = [_downsample_rows(_concatenate_rows(retained_blocks), bin_s, max_rows_per_bin)]
            value_count = retained_blocks[0].values.size + retained_blocks[0].time_s.size
    if row_count < 2:
        raise UserError(f"{path} has fewer than two rows with a time. Check that it is the whole log.")
    rows = _sort_rows(_concatenate_rows(retained_blocks), path, has_start=series.start is not None)
    rows = _average_groups(rows, np.diff(rows.time_s, prepend=-np.inf) > 0)
    if rows.time_s.size < 2 or (duplicate_time_count > 0.2 * row_count and np.median(np.diff(rows.time_s)) > 1.5):
        raise UserError(
            f"{path} gives many rows the same time, as when a spreadsheet has dropped the seconds. "
            "Use the logger's own file, or format the times as yyyy-mm-dd hh:mm:ss.000 before saving."
        )
    if duplicate_time_count > 0.2 * row_count and np.median(np.diff(rows.time_s)) > 0.5:
        logger.info(
            f"{path.name} has several rows to each whole second. They are averaged, so labels can be offset by 0.5 s."
        )
    return Log(path, series.columns, series.start, *rows, series.unit_line)


def _concatenate_rows(blocks: list[Rows]) -> Rows:
    return Rows(np.concatenate([rows.time_s for rows in blocks]), np.concatenate([rows.values for rows in blocks]))


def _drop_repeated_rows(rows: Rows) -> Rows:
    """Keep only both ends of each sequence of equal rows, which leaves every interpolated value unchanged."""
    bits = rows.values.view(np.int64)  # so that NaN equals NaN
    is_changed = (
        (bits[1:] != bits[:-1]).any(axis=1)
        | (np.diff(rows.time_s // REPEAT_INTERVAL_S) != 0)
        | (np.diff(rows.time_s) < 0)
    )
    is_retained = np.append(True, is_changed) | np.append(is_changed, True)
    return Rows(rows.time_s[is_retained], rows.values[is_retained])


def _downsample_rows(rows: Rows, bin_s: float, max_rows_per_bin: int) -> Rows:
    is_group_start = (np.diff(rows.time_s // bin_s, prepend=-np.inf) != 0) | (np.diff(rows.time_s, prepend=-np.inf) < 0)
    group_sizes = np.diff(np.flatnonzero(is_group_start), append=is_group_start.size)
    return _average_groups(rows, is_group_start | np.repeat(group_sizes <= max_rows_per_bin, group_sizes))


def _average_groups(rows: Rows, is_group_start: NDArray[np.bool_]) -> Rows:
    """Return the mean of each group of `rows`. `is_group_start` marks the first row of each."""
    if is_group_start.all():
        return rows
    starts, is_valid = np.flatnonzero(is_group_start), ~np.isnan(rows.values)
    counts = np.add.reduceat(is_valid, starts, dtype=np.float64)
    sums = np.add.reduceat(np.where(is_valid, rows.values, 0), starts)
    offsets_s = rows.time_s - rows.time_s[starts][np.cumsum(is_group_start) - 1]  # equal times stay exactly equal
    time_s = rows.time_s[starts] + np.add.reduceat(offsets_s, starts) / np.diff(starts, append=is_group_start.size)
    return Rows(time_s, sums / np.where(counts > 0, counts, np.nan))


def _sort_rows(rows: Rows, path: Path, has_start: bool) -> Rows:
    """Sort `rows` by time, and drop those after a clock restart, to which the log's start does not apply."""
    time_s, values = rows
    if np.all(np.diff(time_s) <= 0):  # newest first
        return Rows(time_s[::-1], values[::-1])
    latest_s = np.maximum.accumulate(time_s)
    restart_indices = np.flatnonzero((time_s < latest_s - 1) | ((time_s <= time_s[0]) & (latest_s > time_s[0])))
    end_index = restart_indices[0] if restart_indices.size else len(time_s)
    if restart_indices.size:
        message = f"{path.name}: time goes back from {latest_s[end_index]:g} s to {time_s[end_index]:g} s"
        if not has_start:
            raise UserError(f"{message}, so it may hold several tests. Save the right one as its own file.")
        logger.info(f"{message}. Later rows give no label.")
    order = np.argsort(time_s[:end_index], kind="stable")
    return Rows(time_s[order], values[order])
