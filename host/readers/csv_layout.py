"""Locate the table in a CSV file from a logger or a spreadsheet: its separator, names, units and first row."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from edge.errors import UserError
from host.readers.delimited import SEPARATORS, Dialect, detect_decimal_mark, iter_line_blocks, parse_float, split_row
from host.readers.series import Column
from host.readers.text import open_text
from host.readers.time_column import DATE, TIME_OF_DAY
from host.readers.time_units import TIME_NAME, is_epoch_time, parse_time_unit

HEAD_CHARACTERS = 1 << 18
HEAD_LINES = 600

_UNIT = re.compile(
    r"\W*([hms:.dy/ -]{5,}|(deg\w*|\W*[^\x00-\x7f]{0,2})\W*[cfk]"
    r"|celsius|kelvin|fahrenheit|[km]?w\W*c?m\W*\d?\W*|m?v|a|w|k?pa|bar)\W*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CsvTable:
    """The layout of a table in a CSV file."""

    dialect: Dialect
    columns: tuple[Column, ...]
    sample: list[list[str]]  # the first rows, each of full width
    preamble: list[str]  # the lines above the names
    body_index: int  # the line number of the first row, from 0
    iter_blocks: Callable[[], Iterator[bytes]]  # streams the rows as UTF-8

    def iter_cells(self) -> Iterator[list[pa.StringArray]]:
        """Yield the columns of each block of rows, as text."""
        return map(self.dialect.split_columns, self.iter_blocks())


def read_csv_layout(path: Path) -> CsvTable:
    """Return the layout of the table in `path`. Raise UserError if it has none."""
    with open_text(path) as file:
        raw_lines = io.StringIO(file.read(HEAD_CHARACTERS), newline="").readlines()[:HEAD_LINES]
    if table := find_layout(path, raw_lines, SEPARATORS):
        return table
    raise UserError(
        f"{path} is not a file that hit2flux reads. A CSV log needs a row of column names, one of them Time or "
        "Timestamp, over rows of plain numbers with no units or thousands separators. "
        "The cells are separated by commas, semicolons or tabs."
    )


def find_layout(path: Path, raw_lines: list[str], separators: str) -> CsvTable | None:
    """Return the table in the first lines of `path`, using the one of `separators` that is most consistent, or None."""
    lines = [line.rstrip("\r\n") for line in raw_lines]
    candidates = []
    for separator in separators:
        rows = [split_row(line, separator) for line in lines]
        if row_indices := _find_table(rows):
            names, first_cells = rows[row_indices[0]], rows[row_indices[1]]
            is_named = row_indices[0] != row_indices[1]
            score = (is_named, len(names) == len(first_cells), len(names) if is_named else 0)
            candidates.append((score, separator, rows, *row_indices))
    if not candidates:
        return None
    _, separator, rows, header_index, data_index = max(candidates, key=lambda candidate: candidate[0])
    names = rows[header_index]
    widest_rows = rows[data_index:] if header_index == data_index else [names]
    width = max(index + 1 for row in widest_rows for index, cell in enumerate(row) if cell)

    def pad_row(row: list[str]) -> list[str]:
        return (row + [""] * width)[:width]

    if header_index == data_index:
        names, body_index = ["Time", *(f"Column {index + 1}" for index in range(1, width))], data_index
    else:  # between the names and the first valid row are the units, and rows without a time
        body_index = next(
            index for index in range(header_index + 1, data_index + 1) if any(map(_is_value, rows[index]))
        )
    unit_row: list[str] = next(filter(any, rows[header_index + 1 : body_index]), [])
    # A second row of names repeats the time column's name, and a dash means no unit.
    units = ["" if TIME_NAME.search(cell) and not _is_unit(cell) else cell.strip("-–") for cell in unit_row]
    return CsvTable(
        Dialect(path, separator, detect_decimal_mark(lines[data_index:], separator), width),
        tuple(map(Column, pad_row(names), pad_row(units))),
        [pad_row(row) for row in rows[data_index:] if any(row)],
        [" ".join(row).strip() for row in rows[:header_index]],
        body_index,
        partial(iter_line_blocks, path, sum(map(len, raw_lines[:body_index]))),
    )


def _find_table(rows: list[list[str]]) -> tuple[int, int] | None:
    """Return the indices of the header row and the first data row, or None. They are equal if there are no names."""
    header_index, dated_indices = None, []
    for index, row in enumerate(rows):
        if header_index is not None and _is_data_row(rows[header_index], row):
            return header_index, index
        if sum(map(bool, row)) < 2:
            continue
        if _is_absolute_time(row[0]):
            dated_indices += [index] if any(map(_is_value, row[1:])) else []
        elif header_index is None or not _is_table_row(rows[header_index], row):
            header_index = index
    return (dated_indices[0], dated_indices[0]) if len(dated_indices) > 1 else None


def _is_absolute_time(cell: str) -> bool:
    return bool(cell[:1].isdigit() and TIME_OF_DAY.search(cell)) or is_epoch_time(parse_float(cell))


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell[:40]) or parse_time_unit(cell[:40].strip("()[] ")))


def _is_table_row(names: list[str], row: list[str]) -> bool:
    """Return whether `row`, which is not valid data, belongs to the table under `names` and is no new header."""
    if not any(map(TIME_NAME.search, names)) or any(
        TIME_OF_DAY.search(name) or DATE.search(name[:60]) for name in names
    ):
        return False
    if sum(map(_is_unit, row)) > 0.6 * sum(map(bool, row)):
        return True
    # A second row of names, as Graphtec's, has units such as degC, or one unit several times, under the channels.
    units = [cell for name, cell in zip(names, row, strict=False) if name and _UNIT.fullmatch(cell[:40])]
    has_units = len(units) > len(set(units)) or any(len(unit) > 1 for unit in units)
    return len(row) == len(names) and (has_units or not any(map(TIME_NAME.search, row)))


def _is_value(cell: str) -> bool:
    return not np.isnan(parse_float(cell)) or cell.lower().endswith(".txt")


def _is_data_row(names: list[str], row: list[str]) -> bool:
    time_indices = [
        index
        for index, (name, cell) in enumerate(zip(names, row, strict=False))
        if (TIME_NAME.search(name) and (not np.isnan(parse_float(cell)) or TIME_OF_DAY.search(cell)))
        or (index == 0 and _is_absolute_time(cell))
    ]
    value_indices = [index for index, cell in enumerate(row) if _is_value(cell)]
    return bool(time_indices) and bool(set(value_indices) - {time_indices[0]})
