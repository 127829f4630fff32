import dataclasses

import numpy as np
import pytest

from host.training.bayes import cross_validation
from host.training.bayes.cross_validation import CrossValidation
from host.training.bayes.flux_filter import FilterSettings, run_filter
from host.training.bayes.hits import concatenate_segments
from tests.support.band_runs import POSITIONS, make_band_dataset, make_band_run


def make_steady_run(seed, flux):
    return make_band_run(seed, ((0, flux), (30, flux)))


def predict_run(validation, run, settings=None):
    flux_filter = validation.fit_filter(settings or FilterSettings())
    likelihoods = flux_filter.compute_likelihoods(run.bands)
    return flux_filter.compute_flux(run_filter(likelihoods, np.arange(len(run)), flux_filter.settings.diffusion))


@pytest.fixture(scope="module")
def validation():
    return CrossValidation(make_band_dataset([make_band_run(seed) for seed in range(3)]), window=25)


def test_moving_average_restarts_at_each_segment():
    first, second = make_band_run(0)[:30], make_band_run(1)[:30]
    hits, second_hits = concatenate_segments([first, second]), concatenate_segments([second])
    averages = hits.compute_moving_average(hits.bands, 12)[30:]
    np.testing.assert_allclose(averages, second_hits.compute_moving_average(second.bands, 12), rtol=1e-6)
    np.testing.assert_allclose(averages[0], second.bands[0], rtol=1e-6)


def test_step_is_followed_within_30_hits(validation):
    flux = predict_run(validation, make_band_run(9, ((0, 60), (10, 60), (10.01, 150), (20, 150))))
    assert np.abs(flux[50:100] - 60).max() < 20 and np.abs(flux[130:] - 150).max() < 20


def test_one_extreme_hit_does_not_cause_a_jump(validation):
    run = make_steady_run(9, 150)
    run.bands[200] -= 8 * np.sin(20 * POSITIONS)
    assert np.abs(predict_run(validation, run)[50:] - 150).max() < 20


@pytest.mark.parametrize(("fluxes", "leaves_out_runs"), [((50, 150), False), ((40, 80, 120, 160), True)])
def test_steady_runs_are_interpolated(fluxes, leaves_out_runs):
    validation = CrossValidation(make_band_dataset([make_steady_run(*pair) for pair in enumerate(fluxes)]), window=25)
    assert validation.leaves_out_runs == leaves_out_runs
    assert predict_run(validation, make_steady_run(9, 100))[50:].mean() == pytest.approx(100, abs=10)


def test_unlabelled_hits_and_a_run_shorter_than_a_window_are_tolerated():
    run = make_band_run(0)
    run = dataclasses.replace(run, labels=np.where(np.abs(run.time_s - 100) < 10, np.nan, run.labels))
    validation = CrossValidation(make_band_dataset([run, make_band_run(1)[:5]]), window=25)
    assert predict_run(validation, make_steady_run(9, 100))[50:].mean() == pytest.approx(100, abs=10)


def test_tilt_prior_follows_the_differences_between_runs(validation):
    runs = [make_band_run(seed, response_db=tilt_db * np.sin(6 * POSITIONS)) for seed, tilt_db in enumerate((-2, 0, 2))]
    assert CrossValidation(make_band_dataset(runs), window=25).select_settings(FilterSettings()).tilt_db >= 1.5
    assert validation.select_settings(FilterSettings()).tilt_db < 1.5


def test_subsampling_keeps_the_flux_range(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_HITS", 2000)
    dataset = make_band_dataset([make_band_run(0, hit_rate_hz=100)])
    validation = CrossValidation(dataset, window=25)
    knots = validation.fit_filter(FilterSettings()).model.knots_w_cm2
    assert len(validation.hits) < 3500 and (knots[0], knots[-1]) == dataset.flux_range_w_cm2
