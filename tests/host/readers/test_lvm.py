import re
from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.support.lab_files import (
    NAMES,
    format_lvm_channels,
    format_lvm_header,
    format_lvm_rows,
    write_lvm,
)
from tests.support.sample_log import START, TIME_S, VALUES, assert_log_matches, read_log


@pytest.mark.parametrize(
    ("name", "row_count", "start"),
    [
        ("long_single_header_multi_ch", 16384, "2013-08-30 09:18:17.725441"),
        ("no_decimal_separator", 4, "2016-12-12 09:54:07.483999"),
        ("short", 10, "2013-02-19 09:51:40.727189"),
        ("uneven_comments", 16, "2023-10-26 11:20:12.319162"),
        ("with_comments", 9, "2020-08-07 09:47:02.101084"),
        ("with_empty_fields", 7, "2016-08-11 15:37:48.375"),
    ],
)
def test_real_lvm_files_match_a_reference_parser(shared_data, name, row_count, start):
    path = shared_data / "lvm" / f"{name}.lvm"
    lines = [line.split("\t") for line in path.read_text("latin-1").partition("\nX_Value")[2].splitlines() if line]
    value_indices = [index for index, cell in enumerate(lines[0]) if cell not in ("", "X_Value", "Comment")]
    table = np.array(
        [
            [float((row[i] if i < len(row) and row[i] else "nan").replace(",", ".")) for i in [0, *value_indices]]
            for row in lines[1:]
        ]
    )
    series, time_s, values = read_log(path)
    assert [column.name for column in series.columns] == [lines[0][index] for index in value_indices]
    assert (len(values), series.start) == (row_count, datetime.fromisoformat(start))
    np.testing.assert_array_equal(values, table[:, 1:])
    step_s = {"short": 3.90625e-5}.get(name, 1 / 1024)
    np.testing.assert_allclose(time_s, np.where(np.isnan(table[:, 0]), step_s * np.arange(row_count), table[:, 0]))


@pytest.mark.parametrize("x_mode", ["restarts", "continues", "absent"])
def test_each_lvm_segment_uses_its_own_start_time(tmp_path, x_mode):
    text = format_lvm_header(START, step_s=0.5)
    for first in range(0, 90, 30):
        x0_s = TIME_S[first] if x_mode == "continues" else 0
        text += (
            format_lvm_channels(START + timedelta(seconds=TIME_S[first]), NAMES, "Deg C", 0.5, x0_s) if first else ""
        )
        rows = format_lvm_rows(x0_s + TIME_S[:30], VALUES[first : first + 30]).replace("\n", '\ta 2" valve\n', 1)
        text += re.sub(r"(?m)^[\d.]+", "", rows) if x_mode == "absent" else rows
    (tmp_path / "log.lvm").write_text(text)
    assert_log_matches(tmp_path / "log.lvm")


def test_an_lvm_with_only_names_has_no_start(tmp_path):
    (tmp_path / "log.lvm").write_text("X_Value\tA\tB\tComment\n0\t1\tNaN\n0.5\t\t4\tnote\n")
    series, time_s, values = read_log(tmp_path / "log.lvm")
    assert (series.start, time_s.tolist()) == (None, [0, 0.5])
    np.testing.assert_array_equal(values, [[1, np.nan], [np.nan, 4]])


def test_a_rounded_step_does_not_drift(tmp_path):
    (tmp_path / "log.lvm").write_text(
        format_lvm_header(START, ["A"], step_s=1 / 3000, x_columns="No") + "\t1.0\n" * 3001
    )
    assert read_log(tmp_path / "log.lvm")[1][-1] == pytest.approx(1)


def test_times_from_the_1904_epoch_are_made_relative(tmp_path):
    assert_log_matches(write_lvm(tmp_path / "log.lvm", START, TIME_S + 3_792_528_000, VALUES))
