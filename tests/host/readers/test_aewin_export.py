import re
import shutil
from datetime import timedelta

import pytest

from edge.errors import UserError
from host.importing.options import ImportOptions
from host.inspection.summary import summarise_path
from tests.support.lab_files import (
    START,
    import_run,
    write_dta,
    write_exports,
)
from tests.support.sample_hits import HITS, assert_imported_hits


@pytest.mark.parametrize("has_old_header", [False, True])
@pytest.mark.parametrize("column_count", [1, 2])
def test_all_export_layouts_import_regardless_of_file_name(tmp_path, has_old_header, column_count):
    directory = write_exports(
        tmp_path / "w", HITS, stem="my run_7_b", has_old_header=has_old_header, column_count=column_count, suffix=".TXT"
    )
    info, _ = assert_imported_hits(directory, tmp_path / "a.run")
    assert (info.start, info.acquisition.sample_rate_hz) == (START, 1e6)
    assert info.acquisition.pretrigger_samples == (20 if column_count == 2 else 0)


@pytest.mark.parametrize("column_count", [1, 2])
@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(
            lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", re.sub(r"(\d),(-?\d)", r"\1;\2", text)), id="decimal commas"
        ),
        pytest.param(lambda text: re.sub(r"(\d),(-?\d)", r"\1\t\2", text), id="tabs"),
        pytest.param(lambda text: re.sub(r"(\d),(-?\d)", r"\1,  \2", text), id="padded commas"),
        pytest.param(lambda text: re.sub(r"(\d),(-?\d)", r"\1   \2", text), id="spaces"),
        pytest.param(lambda text: text.replace("\r\n", "\r").lower(), id="CR and lower case"),
        pytest.param(
            lambda text: "\ufeffWaveform 2024\r\n\r\n" + text.replace("\r\n", "\r\n\r\n"), id="BOM and blank lines"
        ),
        pytest.param(
            lambda text: text.replace("Tuesday, March 05, 2024", "05.03.2024").replace("23:59:20", "11:59:20 PM"),
            id="dotted date and 12-hour time",
        ),
    ],
)
def test_resaved_exports_read_the_same(tmp_path, column_count, resave):
    directory = write_exports(tmp_path / "w", HITS, column_count=column_count)
    for path in directory.iterdir():
        path.write_bytes(resave(path.read_bytes().decode()).encode())
    assert assert_imported_hits(directory, tmp_path / "a.run")[0].start == START


@pytest.fixture
def mixed_directory(tmp_path):
    """Exports of two tests, the first with two channels."""
    directory = write_exports(tmp_path / "w", HITS)
    write_exports(directory, HITS[:3], channel=2)
    return write_exports(directory, HITS[:5], stem="later", start=START + timedelta(hours=1))


def test_summary_counts_hits_of_all_tests_and_channels(mixed_directory):
    assert summarise_path(mixed_directory, ImportOptions())["hits"] == 20


def test_several_tests_require_the_test_option(mixed_directory):
    with pytest.raises(UserError, match=r'"later".*"run_7".*--test'):
        import_run(mixed_directory)


def test_several_channels_require_the_channel_option(mixed_directory):
    with pytest.raises(UserError, match=r"1, 2.*--channel"):
        import_run(mixed_directory, test="run_7")


def test_options_select_one_test_and_channel(mixed_directory):
    assert import_run(mixed_directory, test="run_7.DTA", channel=2)[1].size == 3


def test_copies_of_a_hit_count_once(tmp_path):
    directory = write_exports(tmp_path / "w", HITS)
    shutil.copy(next(directory.iterdir()), directory / "x - Copy.csv")
    assert_imported_hits(directory, tmp_path / "a.run")


def test_dta_file_takes_precedence_over_its_exports(tmp_path):
    directory = write_exports(tmp_path / "w", HITS)
    write_dta(directory / "run_7.DTA", HITS)
    assert assert_imported_hits(directory, tmp_path / "b.run")[0].acquisition.gain_db == 40


@pytest.mark.parametrize("removed_byte_count", [4, 200])
def test_truncated_export_is_named_in_the_error(tmp_path, removed_byte_count):
    path = sorted(write_exports(tmp_path / "w", HITS).iterdir())[3]
    path.write_bytes(path.read_bytes()[:-removed_byte_count])
    with pytest.raises(UserError, match=path.name):
        import_run(path.parent)
