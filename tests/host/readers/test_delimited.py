import re

import numpy as np
import pytest

from edge.errors import UserError
from host.readers import delimited
from tests.support.lab_files import (
    write_csv,
    write_lvm,
)
from tests.support.sample_log import START, TIME_S, VALUES, assert_log_matches, read_log

VARIANTS = {
    "semicolons and decimal commas": lambda text: re.sub(r"[\t,]", ";", text).replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "commas": lambda text: text.replace("\t", ","),
    "quotes": lambda text: re.sub(r"[^\t,\n]+", r'"\g<0>"', text),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "upper": str.upper,
    "lower": str.lower,
    "byte-order mark": lambda text: "\ufeff" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n" + ("\t" if "\t" in text else ",") * 6 + "\n"),
    "title": lambda text: "Boiling test 7, copper foam\n2 runs\n\n" + text,
    "no last line end": str.rstrip,
    "trailing separators": lambda text: text.replace("\n", "\t\n" if "\t" in text else ",\n"),
    "dotted dates": lambda text: re.sub(r"2024[-/]03[-/](\d\d)", r"\1.03.2024", text),
    "named months": lambda text: re.sub(r"2024[-/]03[-/](\d\d)", r"\1-Mar-2024", text),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("write", [write_lvm, write_csv])
def test_a_resaved_log_reads_the_same(tmp_path, monkeypatch, write, variant):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1500)
    path = write(tmp_path / "log", START, TIME_S, VALUES)
    path.write_bytes(VARIANTS[variant](path.read_text()).encode())
    assert_log_matches(path)


@pytest.mark.parametrize("write", [write_lvm, write_csv])
def test_comma_as_separator_and_decimal_mark_is_rejected(tmp_path, write):
    path = write(tmp_path / "log", START, TIME_S, VALUES)
    path.write_text(path.read_text().replace("\t", ",").replace(".", ","))
    with pytest.raises(UserError, match=r"ambiguous"):
        read_log(path)


def test_text_cells_are_nan(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Time;T1\n0;1,5\n1;OPEN\n2;#N/A\n3;2,5\n")
    np.testing.assert_array_equal(read_log(path)[2][:, 0], [1.5, np.nan, np.nan, 2.5])


def test_thousands_separator_is_rejected(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Time;T1\n0;1,5\n1;2,5\n2;1.234\n")
    with pytest.raises(UserError, match=r'"1\.234"'):
        read_log(path)
