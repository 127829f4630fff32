import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from edge.errors import UserError
from edge.model.arrays import compute_spectra, predict_run
from edge.model.file import load_model
from edge.model.replay import replay_run
from edge.runs import Run
from host.cli import main


@pytest.fixture
def run(simulated_runs):
    with Run(simulated_runs[3]) as run:
        yield run


def test_spectra_match_numpy(run):
    frequency_hz, magnitudes_v = compute_spectra(run, 100e3)
    volts = run.waveforms()[:20]
    expected = np.abs(np.fft.rfft(volts - volts.mean(axis=1, keepdims=True)))[:, :717] * 2 / 7168
    np.testing.assert_allclose(frequency_hz, np.fft.rfftfreq(7168, 1e-6)[:717])
    np.testing.assert_allclose(magnitudes_v[:20], expected, atol=1e-7)
    with pytest.raises(UserError, match="leaves no bin"):
        compute_spectra(run, 0)


@pytest.mark.parametrize("rows", ["hits", "temperatures"])
def test_dataframe_matches_export_with_a_model(rows, run, model_path, tmp_path):
    model = load_model(model_path)
    arguments = ["export", run.path, "--model", model_path, "--rows", rows, "-o", tmp_path / "a.csv"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    exported, frame = pd.read_csv(tmp_path / "a.csv"), run.to_dataframe(rows, predict_run(model, run))
    assert list(exported) == list(frame) and frame.columns[-1] == "chf_risk" and frame.attrs["origin"] == "simulated"
    numbers = frame.select_dtypes("number")
    np.testing.assert_allclose(exported[numbers.columns], numbers, atol=0.006)
    replayed, predicted = (
        [prediction.flux_w_cm2 for _, prediction in replay_run(model, run)],
        frame["flux_w_cm2"].dropna(),
    )
    assert len(predicted) > 200 and np.isin(predicted, replayed).all()


def test_columns_include_the_exported_ones(run):
    assert list(run.columns()) == list(run.read_table())
    reference, hit_ids = run.columns("reference_w_cm2", "id")
    np.testing.assert_array_equal(reference, run.reference())
    assert hit_ids[-1] == len(run)


def test_missing_pandas_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(UserError, match="pip install pandas"):
        run.to_dataframe()
