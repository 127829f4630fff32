"""Excel workbooks (.xlsx). Each sheet is streamed as tab-separated text, and parsed as a CSV log."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import openpyxl
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet._reader import DATA_TAG, ROW_TAG, WorkSheetParser
from openpyxl.xml.functions import Element, iterparse

from edge.errors import UserError
from edge.system.progress import track_progress
from host.readers.csv_layout import HEAD_LINES, find_layout
from host.readers.csv_table import build_series
from host.readers.dates import DateHint
from host.readers.delimited import MAX_COLUMNS
from host.readers.series import Series

BLOCK_ROWS = 4096
MAX_ROWS = 1 << 20  # Excel's limit for a sheet
MAX_PART_BYTES = 64 << 20  # of the shared strings or the styles, which are loaded whole

_REPLACE_DELIMITERS = str.maketrans('\t\r\n"', "   '")


def open_workbook(path: Path, hint: DateHint) -> list[Series]:
    """Return the series of every sheet of `path` that holds a table with a time column."""
    series_list, errors = [], []
    with _load_workbook(path) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong size
            rows = sheet.iter_rows(max_row=HEAD_LINES, max_col=MAX_COLUMNS + 1, values_only=True)
            try:
                if layout := find_layout(path, [_format_row(row).rstrip("\t") for row in rows], "\t"):
                    table = replace(
                        layout,
                        dialect=replace(layout.dialect, allows_trailing_cells=True),
                        iter_blocks=partial(_iter_blocks, path, sheet.title, layout.body_index, layout.dialect.width),
                    )
                    series_list += [replace(series, group=sheet.title) for series in build_series(table, hint)]
            except UserError as error:
                errors.append(f'Sheet "{sheet.title}" of {error}')
    if errors:  # the unreadable sheet may be the log, and a readable one a summary of it
        raise UserError(errors[0])
    if not series_list:
        raise UserError(f"{path} has no sheet with a row of column names, one of them Time, over rows of numbers.")
    return series_list


@contextmanager
def _load_workbook(path: Path) -> Iterator[openpyxl.Workbook]:
    try:
        with path.open("rb") as file:
            for part in zipfile.ZipFile(file).infolist():
                if part.file_size > MAX_PART_BYTES and part.filename.endswith(("Strings.xml", "styles.xml")):
                    raise UserError(f"{path} has over {MAX_PART_BYTES >> 20} MB of text or styles. Save it as CSV.")
            warnings.filterwarnings("ignore", module="openpyxl")  # they concern features that saving would lose
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as workbook:
                yield workbook
    except UserError:
        raise
    except Exception as error:  # openpyxl has no error class for damage
        raise UserError(f"{path} is damaged or not an .xlsx workbook ({str(error)[:100]}). Save it again.") from error


def _iter_blocks(path: Path, sheet_name: str, body_index: int, width: int) -> Iterator[bytes]:
    with _load_workbook(path) as workbook:
        sheet = workbook[sheet_name]
        with track_progress(f"Reading {path.name}", sheet.max_row or MAX_ROWS) as advance:
            rows = islice(_iter_rows(sheet, width), body_index, MAX_ROWS)
            while lines := [_format_row(row) + "\n" for row in islice(rows, BLOCK_ROWS)]:
                advance(len(lines))
                yield "".join(lines).encode()


def _iter_rows(sheet: ReadOnlyWorksheet, width: int) -> Iterator[Sequence[object]]:
    """Yield the first `width` values of each row. `sheet.iter_rows` does too, but retains up to 750 bytes a row."""
    workbook, row_count = sheet.parent, 0
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        events = iterparse(source, ("start", "end"))
        sheet_data = next((element for _, element in events if element.tag == DATA_TAG), Element(DATA_TAG))
        for event, element in events:
            if event == "end" and element.tag == ROW_TAG:
                row_number, cells = parser.parse_row(element)
                parser.row_dimensions.clear()
                sheet_data.clear()
                while row_count < row_number:  # the file omits empty rows
                    row_count += 1
                    yield sheet._get_row(cells if row_count == row_number else (), max_col=width, values_only=True)


def _format_row(row: Sequence[object]) -> str:
    return "\t".join(map(_format_cell, row))


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value.translate(_REPLACE_DELIMITERS)
    if isinstance(value, datetime) and value.time() == time():  # a date column, beside a time column
        return str(value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value)
