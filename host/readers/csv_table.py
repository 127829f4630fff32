"""Read the table in a CSV file as series."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge.errors import UserError
from host.readers.csv_layout import CsvTable, read_csv_layout
from host.readers.dates import DateHint, compute_seconds_between
from host.readers.delimited import parse_float
from host.readers.series import Column, Rows, Series
from host.readers.time_column import TimeColumn, convert_to_arrays
from host.readers.time_units import TIME_NAME, normalise_axis_name

MAX_SCAN_S = 0.5  # per-channel timestamps this close belong to one scan

_TIME_CELL = re.compile(r"^[-+ .,]*[0-9]|[0-9]:[0-9]|[0-9]{4}$")
_SCALE = r"°\s*[cfk]|[^\x00-\x7f](?-i:[CFK])\b|\bdeg(rees?)?[\W_]*[cfk]?|kelvin|fahrenheit"
_UNIT_STATEMENT = re.compile(rf"\bunits?\b|{_SCALE}", re.IGNORECASE)
# A line such as "Room: 72 °F" gives no unit for the columns.
_TEMPERATURE_READING = re.compile(rf"\d\W*({_SCALE})|({_SCALE})\W*\d", re.IGNORECASE)


def open_csv(path: Path, hint: DateHint) -> list[Series]:
    """Return one series for each time axis of the CSV file at `path`."""
    return build_series(read_csv_layout(path), hint)


def build_series(table: CsvTable, hint: DateHint) -> list[Series]:
    """Return the numeric columns of `table`, as one series for each time axis."""
    unit_line = next(
        (line for line in table.preamble if _UNIT_STATEMENT.search(line) and not _TEMPERATURE_READING.search(line)), ""
    )
    series_list = []
    for time_column, indices in _find_axes(table, hint):
        value_indices = [
            index
            for index in indices
            if table.columns[index].name
            and index not in time_column.indices
            and not TIME_NAME.search(table.columns[index].name)
            and not _is_text_column([row[index] for row in table.sample])
        ]
        if value_indices:
            columns = tuple(_get_column(table, index) for index in value_indices)
            iter_blocks = partial(_iter_blocks, table, time_column, value_indices)
            series_list.append(Series(table.dialect.path, columns, time_column.start, iter_blocks, unit_line))
    if not series_list:
        raise UserError(
            f"{table.dialect.path} has no column of numbers beside its time. Check that it is the right file."
        )
    return series_list


def _split_by_time_column(table: CsvTable) -> list[range]:
    """Return the column indices of each axis. A time column that repeats between values belongs to another axis."""
    names = [column.name for column in table.columns]
    is_time = [
        bool(TIME_NAME.search(name)) and any(row[index] for row in table.sample) for index, name in enumerate(names)
    ]
    step = -1 if is_time[-1] and not is_time[0] else 1  # from a time column to its values
    axis_names = {
        index: normalise_axis_name(name, names[index + step])
        for index, name in enumerate(names)
        if is_time[index] and 0 <= index + step < len(names) and not is_time[index + step]
    }
    boundaries = []
    for index in [index for index, name in axis_names.items() if name == axis_names[min(axis_names)]][::step][1:]:
        while is_time[index - step]:  # include a Date column beside the Time column
            index -= step
        boundaries.append(index + (step < 0))
    return [range(start, end) for start, end in pairwise([0, *sorted(boundaries), len(names)])]


def _find_axes(table: CsvTable, hint: DateHint) -> list[tuple[TimeColumn, list[int]]]:
    """Return each distinct time axis of `table`, with its column indices."""

    def build_axis(indices: range) -> tuple[TimeColumn, range]:
        sample = _skip_untimed_rows(table, indices)
        return TimeColumn(table.dialect, table.columns, sample, table.preamble, hint, indices), indices

    candidates = [build_axis(indices) for indices in _split_by_time_column(table)]
    if len({time_column.start is None for time_column, _ in candidates}) > 1:  # timestamps beside an elapsed time
        candidates = [build_axis(range(len(table.columns)))]
    axes: list[tuple[TimeColumn, list[int]]] = []
    for time_column, indices in candidates:
        if axes and _is_same_axis(table, axes[-1][0], time_column):
            axes[-1][1].extend(indices)
        else:
            axes.append((time_column, list(indices)))
    return axes


def _skip_untimed_rows(table: CsvTable, indices: range) -> list[list[str]]:
    """Return the sample from its first row with a value in each of the time columns that most rows fill."""
    time_indices = [index for index in indices if TIME_NAME.search(table.columns[index].name)]
    has_time = np.array(
        [[bool(_TIME_CELL.search(row[index][:60])) for index in time_indices] for row in table.sample[:20]], bool
    )
    return table.sample[int(has_time[:, has_time.mean(axis=0) > 0.5].all(axis=1).argmax()) :]


def _is_same_axis(table: CsvTable, first: TimeColumn, second: TimeColumn) -> bool:
    cells, tolerance_s = convert_to_arrays(table.sample), 0.0
    difference_s = second.make_parser()(cells) - first.make_parser()(cells)
    if first.start and second.start and (offset_s := compute_seconds_between(first.start, second.start)):
        difference_s, tolerance_s = difference_s + offset_s, MAX_SCAN_S
    return not np.any(np.abs(difference_s) > tolerance_s)


def _get_column(table: CsvTable, index: int) -> Column:
    """Return column `index`, with its unit from a Unit column beside it if it has none of its own."""
    column, next_name = table.columns[index], "".join(item.name for item in table.columns[index + 1 : index + 2])
    if column.unit or next_name.lower() not in ("unit", "units"):
        return column
    units = {row[index + 1] for row in table.sample} - {""}
    return column._replace(unit=units.pop()) if len(units) == 1 else column


def _iter_blocks(table: CsvTable, time_column: TimeColumn, value_indices: list[int]) -> Iterator[Rows]:
    parse_times = time_column.make_parser()
    for cells in table.iter_cells():
        time_s = parse_times(cells)
        has_time = ~np.isnan(time_s)  # excludes empty rows, totals and repeated headers
        if has_time.any():
            columns = [cells[index] if has_time.all() else cells[index].filter(has_time) for index in value_indices]
            yield Rows(time_s[has_time], np.column_stack([table.dialect.parse_numbers(column) for column in columns]))


def _is_text_column(cells: list[str]) -> bool:
    """Return whether `cells` are comments. A column of only OPEN or NaN is a failed thermocouple's, not text."""
    text_cells = [cell for cell in cells if cell and np.isnan(parse_float(cell))]
    return len(text_cells) == sum(map(bool, cells)) and not all(
        re.match(r"(?i)\W*(open|nan|over|n/?a|err|burnout)|[-+]{3}", cell) for cell in text_cells
    )
