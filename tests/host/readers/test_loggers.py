"""Files as commercial loggers write them. The flux is 80 + 2t W/cm², with t in seconds from START."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from edge.errors import UserError
from host.readers.dates import compute_seconds_between
from host.readers.units import may_be_temperature
from host.readers.waveform_text import read_columns
from tests.support import lab_files as lab
from tests.support.sample_log import read_log

START = datetime(2025, 3, 14, 10)
GRAPHTEC = (
    'Vendor,"Example"\nStart time,2025-03-14,10:00:00\nData\nNumber,Date&Time,ms,CH1,CH2,CH3,CH4,Alarm1-10,AlarmOut\n'
    'NO.,Time,ms,"degC","degC","degC","degC","A1234567890","A1234"'
)
DAQAMI = '"Start Time: 3/14/2025 10:00:00.0 AM"\n"Sample","Time (s)",A,B,C,D'
KEITHLEY = "Count,21\nIndex,A,B,C,D,Date,Time,Fractional Seconds"
# A header and a row. In a row, d is the timestamp, t the seconds, i the index, and v the four temperatures.
LOGGERS = {
    "graphtec": (GRAPHTEC, "{i:10},{d:%Y/%m/%d %T},{ms:3},{v},LLLLLLLLLL,LLLL"),
    "padded sign": (GRAPHTEC, "{i:10},{d:%Y/%m/%d %T},{ms:3},{padded},LLLLLLLLLL,LLLL"),
    "microseconds": ("Number,Date,Time,us,CH1,CH2,CH3,CH4", "{i},{d:%Y/%m/%d,%T},{d.microsecond},{v}"),
    "keithley": (KEITHLEY, "{i},{v},{d:%m/%d/%Y,%T,.%f}000"),
    "daqami": (DAQAMI, '"{i}","{minutes}:{seconds:04.1f}",{v}'),
    "benchlink": ("Name:,Trial\nScan,Time,A,B,C,D,Alarm 101", "{i},{d:%m/%d/%Y %T}:{ms:03},{v},0"),
    "labview": ("Time,A,B,C,D", "{labview},{v}"),
    "elapsed, then days": ("Time (s),Date/Time,A,B,C,D", "{late},{days:.6f},{v}"),
    "days, then elapsed": ("Date/Time,Time (s),A,B,C,D", "{days:.6f},{late},{v}"),
    "unnamed unix time": ("", "{unix},{v}"),
    "unnamed timestamps": ("", "{d:%F %T.%f},{v}"),
    "unknown time name": ("epoch,A,B,C,D", "{unix},{v}"),
}
TIME_S = np.round(0.9 + 1.2 * np.arange(60), 1)


def compute_celsius(time_s):
    return np.array([85, 80, 75, 70]) + np.outer(time_s, [0.475, 0.35, 0.225, 0.1])


def write_logger_file(path, header, row_format, encoding="utf-8"):
    lines = [header]
    for index, (t, values) in enumerate(zip(TIME_S.tolist(), compute_celsius(TIME_S), strict=True)):
        timestamp = START + timedelta(seconds=t)
        fields = {
            "v": ",".join(f"{value:.4f}" for value in values),
            "padded": ",".join(f"+{value:9.4f}" for value in values),
            "ms": timestamp.microsecond // 1000,
            "unix": timestamp.timestamp(),
            "labview": timestamp.timestamp() + 2082844800,
            "days": (timestamp - datetime(1899, 12, 30)) / timedelta(days=1),
        }
        lines.append(
            row_format.format(i=index, d=timestamp, late=t + 30, minutes=int(t // 60), seconds=t % 60, **fields)
        )
    path.write_text("\r\n".join(lines) + "\r\n", encoding, newline="")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("logger", LOGGERS)
def test_logger_file_gives_its_times_and_temperatures(tmp_path, logger, encoding):
    series, time_s, values = read_log(write_logger_file(tmp_path / "log.csv", *LOGGERS[logger], encoding))
    tolerance_s = 0.02 if "days" in logger else 1e-5
    np.testing.assert_allclose(time_s + compute_seconds_between(START, series.start), TIME_S, atol=tolerance_s)
    is_thermocouple = list(map(may_be_temperature, series.columns))
    np.testing.assert_allclose(values[:, is_thermocouple], compute_celsius(TIME_S), atol=1e-4)


def test_second_row_of_names_gives_the_units(tmp_path):
    series, _, _ = read_log(write_logger_file(tmp_path / "log.csv", *LOGGERS["graphtec"]))
    assert series.columns[1:] == tuple((f"CH{number}", "degC") for number in range(1, 5))


def test_unit_column_gives_the_unit_of_its_reading(tmp_path):
    (tmp_path / "log.csv").write_text("Time,Reading,Unit\n0,212,degF\n1,213,degF\n")
    assert read_log(tmp_path / "log.csv")[0].columns == (("Reading", "degF"),)


@pytest.mark.parametrize("next_hour", ["1:00:01.0", "00:01.0", "60:01.0"])
def test_minutes_and_seconds_continue_past_the_hour(tmp_path, next_hour):
    (tmp_path / "log.csv").write_text(f"Time,T1\n0:00.0,1\n59:59.5,2\n{next_hour},3\n")
    assert read_log(tmp_path / "log.csv")[1].tolist() == [0, 3599.5, 3601]


def test_two_part_elapsed_time_needs_its_format(tmp_path):
    for name, expected_s in [("Elapsed (mm:ss)", 2), ("Time (s)", 2), ("Elapsed (hh:mm)", 120)]:
        (tmp_path / "log.csv").write_text(f"{name},T1\n0:00,1\n0:02,2\n")
        assert read_log(tmp_path / "log.csv")[1].tolist() == [0, expected_s]
    (tmp_path / "log.csv").write_text("Elapsed,T1\n0:00,1\n0:02,2\n")
    with pytest.raises(UserError, match="ambiguous"):
        read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("name", ["degC", "T_F"])
def test_repeated_names_give_the_same_labels_when_labelled_again(tmp_path, name):
    start, time_s, celsius = lab.make_log_rows()
    values = celsius[:, :4] * 1.8 + 32 if name == "T_F" else celsius[:, :4]
    log_path = lab.write_csv(tmp_path / "log.csv", start, time_s, values, [name] * 4)
    source = lab.write_dta(tmp_path / "a.DTA", lab.make_boiling_hits())
    info, hit_s, labels = lab.import_run(source, tmp_path / "a.run", temperatures=log_path, rig="paper")
    assert info.probe_columns == tuple(f"{name} #{number}" for number in range(1, 5))
    np.testing.assert_allclose(labels, lab.compute_known_flux(hit_s), atol=0.3)
    np.testing.assert_allclose(lab.import_run(tmp_path / "a.run", rig="paper")[2], labels, atol=1e-3)


def test_hit_before_the_start_has_a_negative_time(tmp_path):
    counts = np.arange(16, dtype="<i2")
    hits = [(2**48 * 0.25e-6 - 5, counts), (2.0, counts)]
    for source in (lab.write_exports(tmp_path / "exports", hits), lab.write_dta(tmp_path / "a.DTA", hits)):
        assert lab.import_run(source)[1].tolist() == pytest.approx([-5, 2], abs=1e-6)


def test_export_that_a_spreadsheet_padded_with_commas_is_read(tmp_path):
    counts = np.arange(-8, 8, dtype="<i2")
    (path,) = lab.write_exports(tmp_path / "exports", [(2.0, counts)], column_count=1).iterdir()
    path.write_bytes(path.read_bytes().replace(b"\r\n", b",,\r\n"))
    np.testing.assert_allclose(read_columns(path), [counts * lab.STEP_V], atol=1e-8)
    assert lab.import_run(path)[1].tolist() == [2]


def test_export_with_times_in_another_unit_is_rejected(tmp_path):
    (path,) = lab.write_exports(tmp_path / "exports", lab.make_boiling_hits()[:1]).iterdir()
    path.write_bytes(path.read_bytes().replace(b"(Seconds)", b"(Microseconds)"))
    with pytest.raises(UserError, match="Microseconds"):
        lab.import_run(path)
