import numpy as np
import pytest

from edge.runs import Run
from host.study.inputs import build_ae_split, compute_cepstrum


def test_waveform_is_sensor_volts_at_the_spectrum_bandwidth(spectra_to_50_khz, tone_runs):
    waveforms = build_ae_split("waveform", spectra_to_50_khz, tone_runs.ae_paths).runs[3].inputs
    assert waveforms.shape == (80, 64)
    assert np.abs(np.fft.rfft(waveforms))[:, :32] * 2 / 64 == pytest.approx(spectra_to_50_khz.runs[3].inputs, abs=1e-9)


def test_cepstrum_peaks_at_the_echo_delay(spectra):
    signal = np.random.default_rng(0).normal(size=(20, 512))
    magnitudes = np.abs(np.fft.rfft(signal + 0.8 * np.roll(signal, 40, axis=1)))
    assert 1 + compute_cepstrum(spectra.training.features, magnitudes).mean(axis=0)[1:].argmax() == 40


def test_features_are_scaled_by_the_training_runs_only(spectra, tone_runs):
    split = build_ae_split("features", spectra, tone_runs.ae_paths)
    amplitudes_db = []
    for path in tone_runs.ae_paths:
        with Run(path) as run:
            amplitudes_db.append(20 * np.log10(run.columns("peak_v")[0]))
    expected = (amplitudes_db[3] - np.mean(amplitudes_db[:3])) / np.std(amplitudes_db[:3])
    assert split.runs[3].inputs[:, 0] == pytest.approx(expected, abs=1e-4)
