"""An `edge` model trained on synthetic bands, through its TFLite graph."""

import numpy as np
import pytest

from edge.model.network import Network
from edge.model.uncertainty import interpolate_offsets
from host.evaluation.chf_warnings import score_chf_warnings
from host.training.bayes.cross_validation import CrossValidation
from host.training.bayes.flux_filter import FilterSettings, run_filter
from host.training.job import describe_saved_model
from host.training.options import TrainingOptions
from host.training.pipeline import train_model
from tests.support.band_runs import make_band_dataset, make_band_run

DEPARTURE_S = 120.0
RAMP = ((0, 20), (60, 150))


@pytest.fixture(scope="module")
def dataset():
    runs = [make_band_run(seed, precursor_db=8 * (seed < 2)) for seed in range(3)]
    runs[0].labels[-10:] = 400
    return make_band_dataset(runs, {0: DEPARTURE_S - 1, 1: DEPARTURE_S})


@pytest.fixture(scope="module")
def model(dataset):
    return train_model(dataset, TrainingOptions(steps=30))


def run_network(model, run):
    """Return arrays of the flux, distance, coupling, estimated under-reading and CHF risk after the first window."""
    network = Network(model.tflite)
    return np.array([(network.step(bands), *network.get_diagnostics(), network.get_chf_risk()) for bands in run.bands])[
        24:
    ].T


def test_hits_after_the_departure_do_not_train_the_flux(model):
    assert model.manifest.flux_range_w_cm2 == (20, 180)


def test_graph_is_the_filter_plus_a_small_correction(model, dataset):
    settings = FilterSettings(*(model.manifest.settings[name] for name in FilterSettings._fields))
    flux_filter, run = CrossValidation(dataset.exclude_post_chf(), 25).fit_filter(settings), make_band_run(9)
    summaries = run_filter(flux_filter.compute_likelihoods(run.bands), np.arange(len(run)), settings.diffusion)
    flux = run_network(model, run)[0]
    assert 0.01 < np.std(flux - flux_filter.compute_flux(summaries)[24:]) < 0.7 * np.std(flux - run.labels[24:]) < 5


def test_coupling_change_is_measured_in_db(model):
    usual, weaker = (run_network(model, make_band_run(9, response_db=gain_db)) for gain_db in (0, -6))
    assert np.median(weaker[2] - usual[2]) == pytest.approx(-6, abs=0.5)
    assert np.abs(weaker[4] - usual[4]).max() < 1e-3


def test_chf_risk_warns_of_the_precursor_alone(model):
    safe, crisis = (make_band_run(9, precursor_db=precursor_db) for precursor_db in (0, 8))
    score = score_chf_warnings("", crisis.time_s[24:], run_network(model, crisis)[4], DEPARTURE_S)
    assert model.manifest.has_chf_risk and 10 < score.lead_s < 20 and run_network(model, safe)[4].max() < 0.5


def test_description_has_each_left_out_score_and_lead_time(model, tmp_path):
    (tmp_path / "m").touch()
    text = describe_saved_model(model, tmp_path / "m")
    assert all(f"{run.left_out_rmse_w_cm2:.1f}" in text and run.name in text for run in model.manifest.runs)
    assert f"1.run: a warning {model.manifest.chf_risk.runs[1].lead_s:.1f} s before" in text
    assert "false warning in 0 of 3 runs" in text


def test_interval_holds_between_two_steady_states():
    runs = [make_band_run(seed, ((0, flux), (30, flux))) for seed, flux in enumerate((20, 20, 150))]
    steady_model, ramp = train_model(make_band_dataset(runs), TrainingOptions(steps=5)), make_band_run(9, RAMP)
    flux = Network(steady_model.tflite).run(ramp.bands)
    above = np.array([interpolate_offsets(steady_model.manifest.interval, value)[1] for value in flux])
    assert np.mean((ramp.labels > flux + above)[24:]) <= 0.08
