import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

from host.study.classical import fit_forest, fit_gp
from host.study.plan import REDUCED_LIMITS
from host.study.windows import Windows


def flatten_windows(segments, window):
    windows = Windows(segments, window)
    inputs, labels = windows.get_batch(np.arange(len(windows)))
    return inputs.reshape(len(labels), -1).astype(float), labels


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("window", [1, 5], ids=["fewer columns than rows", "more columns than rows"])
def test_gaussian_process_equals_the_unreduced_one(spectra, window):
    inputs, labels = flatten_windows(spectra.training.run_segments, window)
    test_inputs, _ = flatten_windows(spectra.test.run_segments, window)
    centre, scale = inputs.mean(axis=0), inputs.var(axis=0).sum() ** 0.5
    reference = GaussianProcessRegressor(ConstantKernel() * DotProduct() + WhiteKernel(0.1), normalize_y=True)
    expected = reference.fit((inputs - centre) / scale, labels).predict((test_inputs - centre) / scale)
    model = fit_gp(spectra.training, window, REDUCED_LIMITS, seed=0)
    assert model.predict(spectra.runs[3]) == pytest.approx(expected, abs=0.05)


def test_forest_fits_nanovolt_inputs(spectra):
    split = spectra.replace_inputs([run.inputs * 1e-4 for run in spectra.runs])
    model, test_run = fit_forest(split.training, window=3, limits=REDUCED_LIMITS, seed=0), split.runs[3]
    errors = model.predict(test_run) - test_run.labels[2:]
    assert np.sqrt(np.mean(errors**2)) < 0.5 * test_run.labels.std()
