"""End-to-end tests of `train` and `import-weights`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge.model.file import load_model
from edge.model.network import Network
from edge.runs import Run
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import simulate_run
from host.training.keras2 import read_weights
from host.training.published import UNSCALED, build_published_network
from host.training.tflite_export import export_tflite
from tests.support.live_process import wait_until

PAPER_OPTIONS = ("--preset", "paper", "--width", 0.01, "--window", 5, "--max-frequency", 30_000, "--epochs", 25)

# The published layers with fewer units, built and saved by Keras 2. The weights are scaled for spectra in volts.
KERAS_2_SCRIPT = """
import numpy as np, tf_keras as keras
keras.utils.set_random_seed(0)
make_dense = lambda units: keras.layers.Dense(units, "relu")
make_lstm = lambda units: keras.layers.LSTM(units, return_sequences=True)
make_dropout = lambda: keras.layers.Dropout(0.2)
model = keras.Sequential([
    keras.Input((25, 3584)), make_dense(60),
    make_lstm(40), make_dropout(), make_lstm(20), make_lstm(10), make_dropout(),
    make_dense(40), make_dropout(), make_dense(20), make_dense(12), make_dropout(), keras.layers.Dense(1),
])
weights = model.get_weights()
model.set_weights([weights[0] * 1e4, *weights[1:-2], weights[-2] * 1e3, weights[-1] + 90])
model.save_weights("weights.h5")
spectra = np.load("spectra.npy")
windows = np.stack([spectra[end - 25 : end] for end in range(25, len(spectra) + 1)])
np.save("expected.npy", model(windows)[:, -1, 0])
"""


@pytest.fixture
def evaluate_model(hit2flux):
    return lambda *paths: json.loads(hit2flux("evaluate", *paths, "--json").stdout)


def test_the_same_seed_gives_the_same_model(hit2flux, simulated_runs, model_path, tmp_path):
    hit2flux("train", *simulated_runs[:3], "-o", tmp_path / "retrained.model", "--steps", 100)
    assert (tmp_path / "retrained.model").read_bytes() == model_path.read_bytes()


def test_paper_training_resumes_to_the_same_model(hit2flux, simulated_runs, evaluate_model, tmp_path):
    command, checkpoint_path = (
        ("train", *simulated_runs[:3], *PAPER_OPTIONS, "-o"),
        tmp_path / "resumed.model.checkpoint",
    )
    with subprocess.Popen([sys.executable, "-m", "host", *map(str, command), tmp_path / "resumed.model"]) as process:
        wait_until(checkpoint_path.exists, 120)
        process.terminate()
    assert list(tmp_path.iterdir()) == [checkpoint_path]
    assert "other runs or settings" in hit2flux(*command, tmp_path / "resumed.model", "--seed", 1, ok=False).stderr
    assert "Resuming" in hit2flux(*command, tmp_path / "resumed.model").stderr and not checkpoint_path.exists()
    hit2flux(*command, tmp_path / "uninterrupted.model")
    assert (tmp_path / "resumed.model").read_bytes() == (tmp_path / "uninterrupted.model").read_bytes()
    assert evaluate_model(tmp_path / "uninterrupted.model", simulated_runs[3])["r2"] > 0.5


def test_adapting_to_a_shifted_rig_halves_the_error(hit2flux, model_path, evaluate_model, tmp_path):
    load, chamber = (
        make_piecewise_load([(0, 30), (30, 180), (45, 40)]),
        Chamber(modes_hz=(1400, 2300, 6700, 9300, 11_900, 24_000, 26_800, 29_400)),
    )
    for seed in (10, 11):
        simulate_run(tmp_path / f"{seed}.run", load, seed, signal=AcousticSignal(load, seed, 1e6, chamber))
    hit2flux("train", tmp_path / "10.run", "--from", model_path, "-o", tmp_path / "adapted.model")
    before, after = (evaluate_model(model, tmp_path / "11.run") for model in (model_path, tmp_path / "adapted.model"))
    assert after["rmse_w_cm2"] < before["rmse_w_cm2"] / 2
    assert before["states"]["unfamiliar"] > 0.9 * before["scored"] and after["states"]["ok"] > 0.6 * after["scored"]
    assert load_model(tmp_path / "adapted.model").manifest.parent == load_model(model_path).checksum


@pytest.fixture(scope="module")
def keras_2_directory(simulated_runs, tmp_path_factory):
    """A directory with weights.h5, spectra.npy, and the outputs of Keras 2 in expected.npy."""
    directory = tmp_path_factory.mktemp("keras-2")
    with Run(simulated_runs[3]) as run:
        volts = run.waveforms().astype(np.float64)
    spectra = (np.abs(np.fft.rfft(volts - volts.mean(axis=1, keepdims=True)))[:, :3584] * 2 / 7168).astype(np.float32)
    np.save(directory / "spectra.npy", spectra)
    subprocess.run([sys.executable, "-c", KERAS_2_SCRIPT], cwd=directory, check=True, capture_output=True)
    return directory


def test_float_export_of_keras_2_weights_equals_its_outputs(keras_2_directory):
    spectra, expected = (np.load(keras_2_directory / name) for name in ("spectra.npy", "expected.npy"))
    network = build_published_network(read_weights(keras_2_directory / "weights.h5"), "weights.h5", 25)
    float_predictions = Network(export_tflite(network, UNSCALED, int8=False)).run(spectra)[24:]
    assert np.abs(float_predictions - expected).max() < 1e-4 * np.ptp(expected)


def test_uncalibrated_import_predicts_flux_without_an_interval(
    hit2flux, hit2flux_edge, simulated_runs, keras_2_directory, tmp_path
):
    expected = np.load(keras_2_directory / "expected.npy")
    assert (
        "no interval"
        in hit2flux("import-weights", keras_2_directory / "weights.h5", "-o", "uncalibrated.model", cwd=tmp_path).stderr
    )
    rows = hit2flux_edge("replay", tmp_path / "uncalibrated.model", simulated_runs[3]).stdout.splitlines()[25:]
    flux, low, high = np.array([row.split(",")[1:4] for row in rows]).T
    assert np.sqrt(np.mean((flux.astype(float) - expected) ** 2)) < 0.01 * np.ptp(expected)
    assert {*low, *high} == {""}


def test_calibrated_import_has_an_interval_that_covers_the_labels(
    hit2flux, simulated_runs, evaluate_model, keras_2_directory, tmp_path
):
    calibration_options = [argument for run in simulated_runs[:3] for argument in ("--calibrate", run)]
    hit2flux(
        "import-weights", keras_2_directory / "weights.h5", "-o", "calibrated.model", *calibration_options, cwd=tmp_path
    )
    assert evaluate_model(tmp_path / "calibrated.model", simulated_runs[3])["coverage"] > 0.7


def test_model_of_real_pencil_breaks_has_r2_of_at_least_0_9(hit2flux, shared_data, evaluate_model, tmp_path):
    for part in ("train", "test"):
        hit2flux("import", shared_data / "pencil-breaks" / part, "-o", tmp_path / part, "--sample-rate", 1e7)
    hit2flux("train", "train", "-o", "pencil.model", "--window", 5, "--max-frequency", 1e6, cwd=tmp_path)
    summary = evaluate_model(tmp_path / "pencil.model", tmp_path / "test")
    assert summary["r2"] >= 0.9 and summary["scored"] >= 0.8 * (summary["hits"] - 4 * len(summary["runs"]))
    assert not summary["simulated"] and load_model(tmp_path / "pencil.model").manifest.acquisition.gain_db is None


def test_format_1_model_adapts_to_format_2(hit2flux, simulated_runs, evaluate_model, tmp_path):
    parent_path = Path(__file__).parents[1] / "fixtures" / "format-1.model"
    hit2flux("train", simulated_runs[0], "--from", parent_path, "-o", tmp_path / "adapted.model", "--steps", 20)
    manifest = load_model(tmp_path / "adapted.model").manifest
    assert manifest.parent == load_model(parent_path).checksum and manifest.checks_coupling
    assert evaluate_model(tmp_path / "adapted.model", simulated_runs[3])["r2"] > 0.9
