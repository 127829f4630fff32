import math
from functools import partial

import pytest

from edge.errors import UserError
from host.api import analyze_runs, import_runs, train_model, write_analysis
from tests.support import lab_files as lab


def test_archive_is_imported_and_analyzed(tmp_path):
    for name in ("ae", "logs"):
        (tmp_path / name).mkdir()
    lab.write_dta(tmp_path / "ae/a.DTA", lab.make_boiling_hits())
    lab.write_lvm(tmp_path / "logs/a.lvm", *lab.make_log_rows())
    paths = import_runs(str(tmp_path / "ae"), tmp_path / "runs", temperatures=str(tmp_path / "logs"), rig="paper")
    assert paths == [tmp_path / "runs/a.run"]
    assert analyze_runs(paths, rig="paper")[0].summary["max_flux_w_cm2"] > 50


def test_invalid_arguments_are_named(tmp_path):
    with pytest.raises(UserError, match="runs is empty"):
        analyze_runs([])
    with pytest.raises(UserError, match="report_path or output_directory"):
        write_analysis([])
    with pytest.raises(UserError, match="preset must be"):
        train_model(tmp_path, tmp_path / "a.model", preset="large")
    with pytest.raises(UserError, match="window must be positive"):
        train_model(tmp_path, tmp_path / "a.model", window=0)


@pytest.fixture
def import_labelled_run(tmp_path):
    """Imports a .DTA file and its log with the given options, to a.run."""
    lab.write_dta(tmp_path / "a.DTA", lab.make_boiling_hits())
    lab.write_lvm(tmp_path / "a.lvm", *lab.make_log_rows())
    return partial(import_runs, tmp_path / "a.DTA", tmp_path / "a.run", temperatures=tmp_path / "a.lvm", rig="paper")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature_unit", "kelvin"),
        ("flux_unit", "W/in2"),
        ("date_order", "day first"),
        ("gain_db", math.nan),
        ("gain_db", -40),
        ("sample_rate", 0),
        ("clip_samples", -1),
        ("clock_offset", math.inf),
        ("clock_offset", "estimate"),
        ("chf_time", "end"),
    ],
)
def test_invalid_import_option_is_named(import_labelled_run, tmp_path, name, value):
    with pytest.raises(UserError, match=f"Invalid {name}"):
        import_labelled_run(**{name: value})
    assert not (tmp_path / "a.run").exists()


def test_import_choices_ignore_case_as_the_flags_do(import_labelled_run, tmp_path):
    assert import_labelled_run(temperature_unit="c", date_order="YMD", clock_offset="Auto") == [tmp_path / "a.run"]
