import tracemalloc
from datetime import timedelta

import openpyxl
import pytest

from edge.errors import UserError
from host.readers import workbook
from tests.support.lab_files import NAMES
from tests.support.sample_log import START, TIME_S, VALUES, assert_log_matches, read_log


def write_workbook(path, **rows_by_sheet):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("names", "get_cells"),
    [
        (["Time"], lambda timestamp: [timestamp]),
        (["Date", "Time"], lambda timestamp: [timestamp.date(), timestamp.time()]),
        (["Elapsed"], lambda timestamp: [timestamp - START]),
        ([None, "Time\n(min)"], lambda timestamp: [None, (timestamp - START) / timedelta(minutes=1)]),
    ],
    ids=["timestamps", "date and time", "durations", "minutes from column B"],
)
def test_log_is_found_under_a_title_on_any_sheet(tmp_path, monkeypatch, names, get_cells):
    monkeypatch.setattr(workbook, "BLOCK_ROWS", 32)
    rows = [[*get_cells(START + timedelta(seconds=t)), *row] for t, row in zip(TIME_S, VALUES.tolist(), strict=True)]
    rows[3].append('a note beside the table, with a 2" mark')
    rows.insert(7, [])
    log_rows = [["Test 7"], ["Start", START], [], [*names, *NAMES], *rows]
    assert_log_matches(write_workbook(tmp_path / "log.XLSX", Notes=[["Copper", 1]], Empty=[], Log=log_rows))


def test_sheets_with_different_tests_are_rejected(tmp_path):
    rows = [["Time", "T1"], [0, 1], [1, 2]]
    with pytest.raises(UserError, match="several logs"):
        read_log(write_workbook(tmp_path / "log.xlsx", first=rows, second=rows))


def test_error_names_the_sheet(tmp_path):
    with pytest.raises(UserError, match=r'Sheet "Log" .*fortnights'):
        read_log(write_workbook(tmp_path / "log.xlsx", Log=[["Time (fortnights)", "T1"], [0, 1], [1, 2]]))


def test_memory_is_independent_of_row_count(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "BLOCK_ROWS", 100)
    peak_bytes = []
    for row_count in (1000, 6000):
        book = openpyxl.Workbook()
        for index in range(row_count):
            book.active.append([index, 25])
            book.active.row_dimensions[index + 1].height = 12.8  # LibreOffice writes a height for every row
        book.save(tmp_path / "log.xlsx")
        tracemalloc.start()
        line_count = sum(block.count(b"\n") for block in workbook._iter_blocks(tmp_path / "log.xlsx", "Sheet", 0, 2))
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert line_count == row_count
    assert peak_bytes[1] < peak_bytes[0] + 100_000
