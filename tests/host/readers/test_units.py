import pytest

from host.readers.units import get_temperature_scale, parse_temperature_scale
from tests.support.sample_log import read_log


@pytest.mark.parametrize("encoding", ["mac_roman", "cp437", "gbk", "shift_jis", "euc_kr"])
@pytest.mark.parametrize("scale", ["C", "F"])
@pytest.mark.parametrize("header", ["Time,T1 (°{})", "Time,Temp°{}", "Time,T1\ns,°{}"])
def test_degree_sign_in_another_code_page_gives_the_scale(tmp_path, encoding, scale, header):
    (tmp_path / "log.csv").write_bytes(f"{header.format(scale)}\n0,1\n1,2\n".encode(encoding))
    series, _, _ = read_log(tmp_path / "log.csv")
    assert get_temperature_scale(series.columns[0]) == scale


@pytest.mark.parametrize("name", ["Prüf 1", "Oberfläche", "STÜCK"])
def test_accented_letter_in_a_name_gives_no_scale(name):
    assert parse_temperature_scale(name) is None
