from pathlib import Path

import numpy as np
import pytest

from edge.errors import UserError
from host.readers.flux import convert_to_w_cm2, find_flux_index
from host.readers.recording import ReadOptions
from host.readers.series import Column
from host.readers.sources import open_source
from host.readers.units import may_be_temperature

COEFFICIENT_UNITS = ["W/m2K", "W/m²K", "W/(m^2 K)", "kW/m2-K", "W/m2/K", "W m-2 K-1", "W/cm2 °C", "W/m2degC", "W/m3"]


@pytest.mark.parametrize("unit", COEFFICIENT_UNITS)
def test_heat_transfer_coefficient_is_neither_flux_nor_temperature(unit):
    for column in (Column(f"HTC ({unit})"), Column("h", unit), Column(f"h [{unit}]".upper())):
        assert find_flux_index([column, Column("Heat Flux (W/cm2)")], Path(), None) == 1
        assert find_flux_index([column], Path(), None) is None
        assert not may_be_temperature(column)
        with pytest.raises(UserError, match="is not one of"):
            convert_to_w_cm2(np.ones(1), column, Path(), None)


@pytest.mark.parametrize("name", ["q (kW/m2)", "q [kW m-2] C", "flux_kw_m2_3", "Flux kW/m² corrected", "q kW/m2 CHF"])
def test_flux_unit_is_recognised_beside_other_words(name):
    assert find_flux_index([Column("Mass flux (kg/m2s)"), Column(name)], Path(), None) == 1
    assert convert_to_w_cm2(np.array([1000.0]), Column(name), Path(), None) == [100]


def read_labels(directory, names, row, **options):
    (directory / "w.txt").write_text("0.1\n0.2\n")
    (directory / "a.csv").write_text(f"Time,Sound Paths,{names}\n1,w.txt,{row}\n")
    return [label for _, label in open_source(directory / "a.csv", ReadOptions(**options)).recordings[0].iter_hits()]


def test_data_set_takes_the_flux_and_not_the_coefficient(tmp_path):
    assert read_labels(tmp_path, "HTC (W/m2K),Heat Flux (W/cm2)", "50000,80") == [80]


def test_data_set_with_two_flux_columns_needs_a_selection(tmp_path):
    with pytest.raises(UserError, match="--flux-column"):
        read_labels(tmp_path, "Heat Flux,q (W/cm2)", "70,80")
    assert read_labels(tmp_path, "Heat Flux,q (W/cm2)", "70,80", flux_column="q") == [80]


def test_data_set_labels_have_the_range_check_of_a_log(tmp_path):
    with pytest.raises(UserError, match="--flux-unit"):
        read_labels(tmp_path, "Heat Flux", "800000")
    assert read_labels(tmp_path, "Heat Flux", "800000", flux_unit="W/m2") == [80]
    assert np.isnan(read_labels(tmp_path, "Heat Flux", "800000", ignores_labels=True)).all()
    assert np.isnan(read_labels(tmp_path, "Heat Flux", "-9999")).all()
