from datetime import datetime, timedelta

import pytest

from edge.errors import UserError
from host.labelling.log import load_log
from host.readers.dates import DateHint
from tests.support.lab_files import NAMES, write_csv
from tests.support.sample_log import START, TIME_S, VALUES, assert_log_matches, read_log


def test_ambiguous_date_needs_a_hint(tmp_path):
    path = write_csv(tmp_path / "log.csv", START, TIME_S[:9], VALUES[:9], time_format="%m/%d/%Y %I:%M:%S.%f %p")
    with pytest.raises(UserError, match=r"03 May 2024 or 05 March 2024.*--date-order"):
        read_log(path)
    assert read_log(path, DateHint("mdy"))[0].start == read_log(path, DateHint(near=START))[0].start == START


def test_date_change_resolves_an_ambiguous_date(tmp_path):
    assert_log_matches(write_csv(tmp_path / "log.csv", START, TIME_S, VALUES, time_format="%d/%m/%Y %H:%M:%S.%f"))


@pytest.mark.parametrize(
    ("preamble", "header", "format_time"),
    [
        pytest.param(
            "", "Date,Time", lambda t, timestamp: f"{timestamp:%Y-%m-%d},{timestamp:%H:%M:%S.%f}", id="date and time"
        ),
        pytest.param("", "", lambda t, timestamp: timestamp.isoformat() + "+01:00", id="ISO with zone"),
        pytest.param("", "Time", lambda t, timestamp: f"{timestamp:%H:%M:%S.%f}", id="time of day"),
        pytest.param("", "Time", lambda t, timestamp: f"{timestamp.timestamp():.3f}", id="Unix time"),
        pytest.param(
            "",
            "Date/Time",
            lambda t, timestamp: f"{(timestamp - datetime(1899, 12, 30)) / timedelta(days=1):.9f}",
            id="spreadsheet days",
        ),
        pytest.param(
            f"Exported,2024-04-20 10:00:00\nStart time,{START}\n",
            "Elapsed (ms)",
            lambda t, timestamp: f"{t * 1000}",
            id="elapsed ms",
        ),
        pytest.param(f"# start: {START.isoformat()}\n", "time_s", lambda t, timestamp: f"{t}", id="elapsed s"),
        pytest.param(
            f"Date,{START:%B %d %Y}\nTime,{START:%H:%M:%S.%f}\n",
            "Time [min]",
            lambda t, timestamp: f"{t / 60}",
            id="elapsed min",
        ),
        pytest.param(f"Started {START}\n", "Elapsed", lambda t, timestamp: f"00:00:{t:04.1f}", id="elapsed hh:mm:ss"),
    ],
)
def test_time_column_formats_give_the_same_times(tmp_path, preamble, header, format_time):
    rows = [
        f"{format_time(t, START + timedelta(seconds=t))},{','.join(map(str, row))}"
        for t, row in zip(TIME_S, VALUES, strict=True)
    ]
    (tmp_path / "log.csv").write_text(preamble + "\n".join([",".join([header, *NAMES]), *rows, "Total,1,2"]))
    assert_log_matches(tmp_path / "log.csv", DateHint(near=START + timedelta(minutes=2)))


@pytest.mark.parametrize("time_format", ["%Y-%m-%d %H:%M", "%M:%S.%f"])
def test_truncated_time_formats_are_rejected(tmp_path, time_format):
    path = write_csv(tmp_path / "log.csv", START, TIME_S, VALUES, time_format=time_format)
    with pytest.raises(UserError, match="hh:mm:ss"):
        load_log(read_log(path)[0])
