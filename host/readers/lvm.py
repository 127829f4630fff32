"""LabVIEW measurement files (.lvm)."""

import logging
import math
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.errors import UserError
from edge.signal.interpolation import interpolate_series
from host.readers.dates import DateHint, compute_seconds_between, parse_date
from host.readers.delimited import Dialect, detect_decimal_mark, iter_line_blocks, parse_float, split_row
from host.readers.series import Column, Rows, Series
from host.readers.time_units import get_seconds_per_unit

logger = logging.getLogger(__name__)

TIME_TOLERANCE_S = 0.05
ABSOLUTE_X_S = 2e9  # a larger X counts from 1904, not from the header's clock

_KEY = re.compile(r'\W*?"?([a-z]\w*)"? *([\t;,|])', re.IGNORECASE)
_IS_HEADER_START = np.array([chr(byte).isalpha() or chr(byte) in "*#" for byte in range(256)])

Header = dict[str, list[str]]  # each line's cells, under its first cell in lower case


class Timing(NamedTuple):
    """A channel's start time, first X value and X step."""

    clock: datetime | None
    x0_s: float
    step_s: float


def open_lvm(path: Path, hint: DateHint) -> list[Series]:
    """Return one series for each group of channels in `path` that share their timing."""
    with closing(_iter_segments(path)) as segments:
        header, separator, data = next(segments, ({}, "", b""))
    names = header.get("x_value")
    if not names:
        raise UserError(f"{path} has no rows of data under a row of names that begins X_Value. Copy the whole file.")
    # Unquoted, a decimal comma leaves the line "Decimal_Separator,," and splits the time from its fraction.
    if separator == "," and (
        header.get("decimal_separator", [])[1:2] == [""] or _get_cell(header, "time", 2).isdigit()
    ):
        raise UserError(
            f"{path} has a comma as both separator and decimal mark, which is ambiguous. Save it with tabs."
        )
    sample = [line.decode() for line in data[: data.find(b"\n", 65536) + 1 or None].splitlines()[:200]]
    dialect = Dialect(path, separator, detect_decimal_mark(sample, separator), len(names), allows_trailing_cells=True)

    groups: list[tuple[Timing, list[int]]] = []
    for index, name in enumerate(names):
        if name.lower() in ("x_value", "comment", ""):
            continue
        timing = _parse_timing(header, index, path, hint)
        # A single sample is written on the row of another channel's sample.
        is_single_sample = parse_float(_get_cell(header, "samples", index)) <= 1
        group = next(
            (
                column_indices
                for group_timing, column_indices in groups
                if is_single_sample or _is_same_timing(group_timing, timing)
            ),
            None,
        )
        if group is None:
            groups.append((timing, group := []))
        group.append(index)
    if not groups:
        raise UserError(f"{path} names no channel after X_Value. Check that it is the right file.")

    start = groups[0][0].clock
    file_start = _parse_start_time(header, "file ", 1, path, hint)
    if start and file_start and abs(compute_seconds_between(file_start, start)) > 60:
        logger.info(
            f"{path.name}: its file header says {file_start:%F %T}, its channels {start:%F %T}. The latter is used."
        )
    return [
        Series(
            path,
            tuple(Column(names[index], _get_cell(header, "y_unit_label", index)) for index in column_indices),
            timing.clock,
            partial(
                _iter_blocks,
                dialect,
                names,
                column_indices,
                column_indices is groups[0][1],
                hint._replace(near=timing.clock),
            ),
        )
        for timing, column_indices in groups
    ]


def _iter_segments(path: Path) -> Generator[tuple[Header, str, bytes], None, None]:
    """Yield the current header, the separator and each segment of data. A changed header is a new object."""
    header: Header = {}
    separator, in_special_block, is_header_copied = "\t", False, False
    for block in iter_line_blocks(path):
        byte_values = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(byte_values == ord("\n")) + 1
        starts = np.concatenate([[0], ends[:-1]])
        header_line_indices = np.flatnonzero(_IS_HEADER_START[byte_values[starts + (byte_values[starts] == ord('"'))]])
        position = 0
        for start, end in [
            *zip(starts[header_line_indices].tolist(), ends[header_line_indices].tolist(), strict=True),
            (len(block),) * 2,
        ]:
            data, line, position = block[position:start], block[start:end].decode(), end
            if "x_value" in header and not in_special_block and re.search(rb"[^\s;,|\"]", data):
                is_header_copied = False
                yield header, separator, data
            if "_special*" in line.lower():
                in_special_block = "start_special" in line.lower()
            elif not in_special_block and (key := _KEY.match(line)):
                if not is_header_copied:
                    header, is_header_copied = dict(header), True
                name, cells = key[1].lower(), split_row(line.strip("\r\n"), key[2])
                if name in ("date", "time"):
                    header.setdefault(f"file {name}", cells)
                if name == "x_value":
                    separator = key[2]
                    while cells and not cells[-1]:
                        cells.pop()
                header[name] = cells


def _iter_blocks(
    dialect: Dialect, names: list[str], column_indices: list[int], is_first_group: bool, hint: DateHint
) -> Iterator[Rows]:
    x_columns = [index for index, name in enumerate(names) if name.lower() == "x_value"]
    x_indices = [max(x for x in x_columns if x < index) if x_columns else 0 for index in column_indices]
    has_x = is_first_group or len(x_columns) > 1  # a single X column is valid only for the first channel
    current_header, clock, row_count, shift_s, first_x = None, hint.near, 0, 0.0, math.nan
    for header, _, data in _iter_segments(dialect.path):
        if header["x_value"] != names:
            raise UserError(f"{dialect.path} changes its channels part-way. Split it into a file for each set.")
        cells = dialect.split_columns(data)
        has_value = np.any(
            [cells[index].is_valid() for index in column_indices + (x_indices[:1] if has_x else [])], axis=0
        )
        if not has_value.any():
            continue
        values = np.column_stack([dialect.parse_numbers(cells[index])[has_value] for index in column_indices])
        unit_s = _get_x_unit_s(header, column_indices[0], dialect.path)
        axes = {index: dialect.parse_numbers(cells[index])[has_value] * unit_s for index in set(x_indices)}
        if header is not current_header:
            timing = _parse_timing(header, column_indices[0], dialect.path, hint)
            if current_header is None or header.get("x0") is not current_header.get("x0"):
                row_count = 0
            current_header = header
        x = axes[x_indices[0]]
        if has_x and not np.isnan(x).all():
            for column, index in enumerate(x_indices):
                if np.any(np.abs(axes[index] - x) > TIME_TOLERANCE_S):
                    is_valid = ~np.isnan(axes[index])
                    values[:, column] = interpolate_series(
                        x, axes[index][is_valid], values[is_valid, column], 2 * timing.step_s
                    )
        elif timing.step_s > 0:
            x = timing.x0_s + timing.step_s * (row_count + np.arange(len(values)))
        else:
            raise UserError(f"{dialect.path} has neither X values nor Delta_X. Log it again with an X column.")
        row_count += len(values)
        if math.isnan(first_x):
            first_x = np.nanmin(x)
            if first_x > ABSOLUTE_X_S and hint.near:
                first_x, shift_s = 0.0, -first_x
        if timing.clock != clock and timing.clock and hint.near:
            # A later segment's clock is the time of its first row, whether X restarts or continues.
            clock, shift_s = timing.clock, compute_seconds_between(hint.near, timing.clock) + first_x - np.nanmin(x)
        yield Rows(x + shift_s, values)


def _get_cell(header: Header, key: str, index: int) -> str:
    return "".join(header.get(key, [])[index : index + 1])


def _parse_start_time(header: Header, prefix: str, index: int, path: Path, hint: DateHint) -> datetime | None:
    date, time = (
        _get_cell(header, prefix + key, index) or _get_cell(header, prefix + key, 1) for key in ("date", "time")
    )
    if not (date and time) or date.startswith(("1903", "1904")):  # LabVIEW's zero: the signal had no time stamp
        return None
    return parse_date(f"{date} {time}", path, hint)


def _parse_timing(header: Header, index: int, path: Path, hint: DateHint) -> Timing:
    clock = _parse_start_time(header, "", index, path, hint) or _parse_start_time(header, "file ", 1, path, hint)
    x0_s, step_s = (
        parse_float(_get_cell(header, key, index) or _get_cell(header, key, 1)) for key in ("x0", "delta_x")
    )
    step_s = _restore_step_precision(step_s) if 1e-12 < step_s < 1e6 else 0.0
    unit_s = _get_x_unit_s(header, index, path)
    return Timing(clock, float(np.nan_to_num(x0_s)) * unit_s, step_s * unit_s)


def _get_x_unit_s(header: Header, index: int, path: Path) -> float:
    unit = _get_cell(header, "x_unit_label", index)
    return get_seconds_per_unit(Column("X_Value", unit), path) if unit else 1.0


def _restore_step_precision(step_s: float) -> float:
    """Undo the rounding of Delta_X to six decimals: 3 kHz is written 0.000333, which drifts by 4 s an hour."""
    if len(f"{step_s:.6f}".replace(".", "").strip("0")) >= 3 and round(step_s, 6) == step_s:
        for digits in (-3, -2, -1, 0):
            if (rate_hz := round(1 / step_s, digits)) and round(1 / rate_hz, 6) == step_s:
                return 1 / rate_hz
    return step_s


def _is_same_timing(first: Timing, second: Timing) -> bool:
    difference_s = compute_seconds_between(first.clock, second.clock) if first.clock and second.clock else 0
    return first.step_s == second.step_s and abs(difference_s + second.x0_s - first.x0_s) <= TIME_TOLERANCE_S
