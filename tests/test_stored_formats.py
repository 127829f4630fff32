"""Simulated files in each released format. Never regenerate them: every later release must read them in full."""

import platform
from pathlib import Path

import numpy as np
import pytest

from edge.api import Predictor, Run, State, load_model
from edge.rig import load_rig

FIXTURES_DIRECTORY = Path(__file__).with_name("fixtures")
# (flux, low, high) in W/cm² from release 0.1.0 on x86-64, for the run's six hits on their fifth repetition.
EXPECTED_PREDICTIONS = [
    (93.4054, 85.7331, 101.0776),
    (90.8279, 83.0794, 98.5763),
    (91.7321, 84.0197, 99.4445),
    (90.8946, 83.1488, 98.6404),
    (90.1093, 82.3322, 97.8863),
    (91.2330, 83.5007, 98.9653),
]


@pytest.fixture(scope="module")
def model():
    return load_model(FIXTURES_DIRECTORY / "format-1.model")


@pytest.fixture(scope="module")
def run():
    with Run(FIXTURES_DIRECTORY / "format-1.run") as stored_run:
        yield stored_run


def test_format_1_rig_loads():
    rig = load_rig(FIXTURES_DIRECTORY / "format-1.toml")
    assert (rig.sensor.threshold_db, rig.alarms.wall_limit_c) == (45, 180)


def test_format_1_model_loads(model):
    assert model.checksum[:12] == "91b8aeaa5c97"


def test_format_1_labels_load(run):
    assert run.reference() == pytest.approx([100.12, 100.21, 100.40, 100.38, 100.37, 99.77], abs=0.01)


def test_format_1_waveforms_match_stored_peaks(run):
    assert abs(run.waveforms()).max(axis=1) == pytest.approx(run.columns("peak_v")[0])


def test_format_1_temperatures_load(run):
    assert run.temperatures().celsius.shape == (6, 4)


def test_format_1_model_reproduces_released_predictions(model, run):
    predictor = Predictor(model, run.info.acquisition)
    # The run is shorter than the model's window, so its hits are repeated.
    predictions = [predictor.predict(hit._replace(time_s=0)) for hit in list(run.hits()) * 5]
    assert [prediction.state for prediction in predictions] == [State.WARMING_UP] * 24 + [State.OK] * 6
    # The kernels of other architectures round int8 arithmetic differently.
    tolerance_w_cm2 = 0.02 if platform.machine() in ("x86_64", "AMD64") else 0.01 * model.manifest.span_w_cm2
    values = [prediction[:3] for prediction in predictions[24:]]
    np.testing.assert_allclose(values, EXPECTED_PREDICTIONS, atol=tolerance_w_cm2)


def test_format_1_model_has_no_coupling_check_or_chf_risk(model, run):
    predictor = Predictor(model, run.info.acquisition)
    *_, prediction = (predictor.predict(hit._replace(time_s=0)) for hit in list(run.hits()) * 5)
    assert not (model.manifest.checks_coupling or model.manifest.has_chf_risk)
    assert np.isnan([prediction.coupling_db, prediction.chf_risk]).all()


def test_format_2_model_reproduces_its_predictions(run):
    model = load_model(FIXTURES_DIRECTORY / "format-2.model")
    predictor = Predictor(model, run.info.acquisition)
    *_, prediction = (predictor.predict(hit._replace(time_s=0)) for hit in list(run.hits()) * 5)
    assert model.checksum[:12] == "c1ea7a0354be" and prediction.state == State.OK
    assert prediction[:3] == pytest.approx((89.28, 79.37, 103.31), abs=0.3)
    assert (prediction.chf_risk, prediction.coupling_db) == pytest.approx((0.012, -1.436), abs=0.02)
