import numpy as np
import pytest
from sklearn.linear_model import Ridge

from host.study import ridge


def compute_trailing_means(run):
    return np.array([run.bands[end - 4 : end].mean(axis=0, dtype=float) for end in range(4, len(run) + 1)])


def test_ridge_is_a_regression_on_trailing_means(spectra, monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([1e4, 0.01]))
    bands = np.concatenate(list(map(compute_trailing_means, spectra.training.run_segments)))
    labels = np.concatenate([run.labels[3:] for run in spectra.training.run_segments])
    reference = Ridge(0.01 * labels.size).fit(bands / bands.std(axis=0), labels)
    expected = reference.predict(compute_trailing_means(spectra.runs[3]) / bands.std(axis=0))
    assert ridge.fit_ridge(spectra.training, window=4)(spectra.runs[3]) == pytest.approx(expected)


def test_segment_shorter_than_the_window_has_no_predictions(spectra):
    assert ridge.fit_ridge(spectra.training, window=4)(spectra.runs[3][:3]).size == 0
