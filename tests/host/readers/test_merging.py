import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from edge.errors import UserError
from host.readers import tdms
from host.readers.dates import DateHint
from host.readers.sources import open_series
from tests.support.lab_files import import_run
from tests.support.sample_log import read_log

START = np.datetime64("2025-03-14T10:00:00.000")


def write_channels(path, channels):
    """Write (group, name, start in seconds, step in seconds) channels of 20 s. Each value is its own time."""
    with TdmsWriter(path) as writer:
        for group, name, start_s, step_s in channels:
            timing = {"wf_start_time": START + np.timedelta64(round(start_s * 1000), "ms"), "wf_increment": step_s}
            writer.write_segment([ChannelObject(group, name, start_s + np.arange(0, 20.01, step_s), timing)])
    return path


@pytest.mark.parametrize("group", ["Log", "Module 2"])
@pytest.mark.parametrize(("start_s", "step_s"), [(3, 1.0), (0.01, 1.0), (-3.5, 1.0), (3, 0.25), (-4, 2.0)])
def test_tdms_channels_that_start_apart_form_one_log(tmp_path, monkeypatch, group, start_s, step_s):
    monkeypatch.setattr(tdms, "BLOCK_ROWS", 4)
    path = write_channels(tmp_path / "a.tdms", [("Log", "TC1", 0, 1.0), (group, "TC2", start_s, step_s)])
    _, time_s, values = read_log(path)
    assert np.median(np.diff(time_s)) == pytest.approx(min(step_s, 1)) and np.all(np.diff(time_s) > 0)
    assert (time_s[0], time_s[-1]) == pytest.approx((min(start_s, 0), 20 + max(start_s, 0)), abs=0.02)
    for column, first_s in zip(values.T, (0, start_s), strict=True):
        np.testing.assert_allclose(column, np.where((time_s >= first_s) & (time_s <= first_s + 20), time_s, np.nan))


@pytest.mark.parametrize("channel", [("Log", "TC2", 60, 1.0), ("Other", "TC1", 3, 1.0), ("Log", "AE", 0, 1e-3)])
def test_another_test_or_an_ae_signal_is_not_merged(tmp_path, channel):
    assert len(open_series(write_channels(tmp_path / "a.tdms", [("Log", "TC1", 0, 1.0), channel]), DateHint())) == 2


@pytest.mark.parametrize("header", ["Time,T1,Time,T2", "Time T1 (s),T1 (C),Time T2 (s),T2 (C)"])
def test_csv_columns_keep_their_own_time_columns(tmp_path, header):
    (tmp_path / "log.csv").write_text(f"{header}\n0,0,1,1\n1,1,3,3\n2,2,5,5\n3,3,,\n")
    _, time_s, values = read_log(tmp_path / "log.csv")
    assert time_s.tolist() == [0, 1, 2, 3, 5]
    np.testing.assert_array_equal(values.T, [[0, 1, 2, 3, np.nan], [np.nan, 1, 2, 3, 5]])


def test_time_columns_may_follow_their_values(tmp_path):
    (tmp_path / "log.csv").write_text("T1,Time,T2,Time\n0,0,1,1\n1,1,3,3\n2,2,5,5\n")
    _, time_s, values = read_log(tmp_path / "log.csv")
    assert (time_s[1:3].tolist(), values[1:3].tolist()) == ([1, 2], [[1, 1], [2, 2]])


@pytest.mark.parametrize("cell", ["", "#N/A"])
def test_a_missing_first_time_does_not_change_the_axis(tmp_path, cell):
    (tmp_path / "log.csv").write_text(f"Time,T1,Time,T2\n{cell},0,1,1\n1,1,3,3\n2,2,5,5\n")
    _, time_s, values = read_log(tmp_path / "log.csv")
    assert (time_s[:2].tolist(), values[:2].tolist()) == ([1, 2], [[1, 1], [2, 2]])


def test_timestamps_and_a_later_elapsed_time_are_one_axis(tmp_path):
    (tmp_path / "log.csv").write_text(
        "Time,Scan,Time (s),T1\n2025-03-14 10:00:00,1,7,5\n2025-03-14 10:00:01,2,8.25,6\n"
    )
    series, time_s, _ = read_log(tmp_path / "log.csv")
    assert (str(series.start), time_s.tolist()) == ("2025-03-14 10:00:00", [0, 1.25])


def test_a_timer_among_the_columns_is_not_an_axis(tmp_path):
    (tmp_path / "log.csv").write_text("Time,T1,Heater time,T2\n0,1,50,2\n1,3,51,4\n")
    assert read_log(tmp_path / "log.csv")[2].tolist() == [[1, 2], [3, 4]]


def test_signal_is_labelled_from_a_flux_on_another_clock(tmp_path):
    index = np.arange(1024)
    table = np.column_stack([index / 256, np.sin(index), index / 250, 80 + 20 * index / 250])
    np.savetxt(tmp_path / "a.csv", table, "%.6f", ",", header="time,sound,Time (s),heat flux", comments="")
    np.testing.assert_allclose(import_run(tmp_path / "a.csv")[2], 80 + 20 * index[63::64] / 256, atol=1e-4)
    np.savetxt(tmp_path / "a.csv", table, "%.6f", ",", header="time,sound,flux 1,flux 2", comments="")
    with pytest.raises(UserError, match="several heat-flux columns"):
        import_run(tmp_path / "a.csv")
