import pytest

from host.readers.text import SAMPLE_BYTES, read_text
from tests.support import lab_files as lab
from tests.support.sample_log import START, TIME_S, VALUES, assert_log_matches, read_log

ROW = "1,2\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text", ["°C", "t (µs),T1\n", "Time,–\n", ROW * 20_000 + "°F\n"], ids=["degree", "micro", "dash", "late"]
)
def test_single_non_ascii_character_is_decoded(tmp_path, encoding, text):
    (tmp_path / "log").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "log") == text


def test_utf8_character_across_the_sample_boundary_is_decoded(tmp_path):
    text = "°" + "0" * (SAMPLE_BYTES - 3) + "°"
    (tmp_path / "log").write_bytes(text.encode())
    assert read_text(tmp_path / "log") == text


def test_byte_undefined_in_windows_1252_is_accepted(tmp_path):
    (tmp_path / "log").write_bytes(b"\x81,1\n")
    assert read_text(tmp_path / "log").endswith(",1\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_units_in_a_csv_header_are_decoded(tmp_path, encoding):
    (tmp_path / "log.csv").write_bytes("Time (µs),T1 (°F)\n0,1\n2000000,2\n".encode(encoding))
    series, time_s, _ = read_log(tmp_path / "log.csv")
    assert (series.columns[0].name, time_s.tolist()) == ("T1 (°F)", [0, 2])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_non_ascii_byte_after_the_sample_leaves_the_numbers_unchanged(tmp_path, encoding):
    rows = "".join(f"{index},5,ok\n" for index in range(30_000))
    assert len(rows) > SAMPLE_BYTES
    (tmp_path / "log.csv").write_bytes(f"Time,T1,Note\n{rows}30000,7,20 °C\n".encode(encoding))
    assert read_log(tmp_path / "log.csv")[2].ravel().tolist() == [5] * 30_000 + [7]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_a_non_ascii_character_at_the_sample_boundary_is_decoded(tmp_path, encoding):
    text = "0" * (SAMPLE_BYTES // 2 - 2) + "°C"
    (tmp_path / "log").write_bytes(f"\ufeff{text}".encode(encoding))
    assert read_text(tmp_path / "log") == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_files_are_detected_and_read(tmp_path, encoding):
    hits = lab.make_boiling_hits()[:2]
    exports = lab.write_exports(tmp_path / "exports", hits, start=None)
    lab.write_hit_table(exports / "table.TXT", hits)
    log_path = lab.write_lvm(tmp_path / "log.lvm", START, TIME_S, VALUES)
    for path in (log_path, *exports.iterdir()):
        path.write_bytes(f"\ufeff{path.read_bytes().decode()}".encode(encoding))
    assert_log_matches(log_path)
    info, time_s, _ = lab.import_run(exports)
    assert (info.start, time_s.tolist()) == (lab.START, [hit_s for hit_s, _ in hits])
