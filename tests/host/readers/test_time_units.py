from datetime import UTC, datetime
from pathlib import Path

import pytest

from edge.errors import UserError
from host.readers.series import Column
from host.readers.time_units import get_seconds_per_unit, infer_time_scale
from tests.support import lab_files as lab
from tests.support.sample_log import START, TIME_S, VALUES, read_log

NAMES_BY_UNIT_S = {
    1e-9: ["Time (ns)", "time_ns", "Time in nanoseconds"],
    1e-6: ["Time (μs)", "Time [µs]", "Time (µs)".upper(), "time/us", "Time (usec)"],
    1e-3: ["Time (ms)", "ElapsedMs", "TimeMs", "time_ms", "Elapsed seconds (ms)", "Time (Unix) [ms]"],
    1: ["Time", "Time (s)", "Time (sec.)", "Time of day", "Time (UTC)", "Time (s since 1970)", "Time (2)", "Time D 1"],
    60: ["Time (min)", "Zeit in Minuten"],
    3600: ["Time (h)", "time_h", "Elapsed hours"],
    86400: ["Time (days)", "Time [d]", "time_days"],
}


@pytest.mark.parametrize("unit_s", NAMES_BY_UNIT_S)
def test_time_unit_is_converted(tmp_path, unit_s):
    for name in NAMES_BY_UNIT_S[unit_s]:
        (tmp_path / "log.csv").write_text(f"{name},T1\n0,1\n{3 / unit_s},2\n", "utf-8")
        assert read_log(tmp_path / "log.csv")[1].tolist() == pytest.approx([0, 3]), name


@pytest.mark.parametrize(
    "column", [("Time (m)",), ("Time [ticks]",), ("time_weeks",), ("Time (10 ms)",), ("Time", "x"), ("t (min.sec)",)]
)
def test_unknown_time_unit_is_rejected(column):
    with pytest.raises(UserError, match="time unit"):
        get_seconds_per_unit(Column(*column), Path("log.csv"))


@pytest.mark.parametrize(
    ("name", "value"),
    [("Time", 1741946400 * 10**power) for power in (0, 3, 6, 9)] + [("Time (ns)", 1741946400e9), ("Time", 3824791200)],
)
def test_epoch_time_gives_its_date(name, value):
    timestamp = infer_time_scale(Column(name), [value], Path()).get_timestamp(value)
    assert abs(timestamp - datetime(2025, 3, 14, 10, tzinfo=UTC)).total_seconds() < 1e-3


@pytest.mark.parametrize(("name", "values"), [("Time (ns)", [1.7e12, 1.8e12]), ("Time", [45730, 45730.001])])
def test_large_elapsed_time_is_not_a_date(name, values):
    assert infer_time_scale(Column(name), values, Path()).epoch is None


def test_lvm_x_unit_is_converted(tmp_path):
    path = lab.write_lvm(tmp_path / "a.lvm", START, TIME_S, VALUES)
    path.write_text(path.read_text().replace("X_Dimension", "X_Unit_Label" + "\tmin" * 6 + "\nX_Dimension"))
    assert read_log(path)[1].tolist() == (60 * TIME_S).tolist()
