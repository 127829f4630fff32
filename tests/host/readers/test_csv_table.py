import pytest

from tests.support.sample_log import read_log


@pytest.mark.parametrize("preamble", ["", "Date,5 March 2024,\nRate,10,\n", "Timing,Probes,Probes\n"])
@pytest.mark.parametrize("untimed_row", ["", "#N/A,1,2\n", ",1,2\n"])
def test_unit_row_and_untimed_row_do_not_replace_the_header(tmp_path, preamble, untimed_row):
    (tmp_path / "log.csv").write_text(
        f"{preamble}Time,T1,Level\nms,°F,furlongs\n{untimed_row}500,3,4\n1000,5,6\n", "utf-8"
    )
    series, time_s, values = read_log(tmp_path / "log.csv")
    assert series.columns == (("T1", "°F"), ("Level", "furlongs"))
    assert (time_s.tolist(), values.tolist()) == ([0.5, 1], [[3, 4], [5, 6]])


def test_log_truncated_in_a_timestamp_keeps_complete_rows(tmp_path):
    (tmp_path / "log.csv").write_text("Time,T1\n2024-03-05 10:00:00,1\n2024-03-05 10:00:01,2\n2024-03-05")
    assert read_log(tmp_path / "log.csv")[1].tolist() == [0, 1]
