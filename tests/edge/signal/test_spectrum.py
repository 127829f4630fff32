import numpy as np
import pytest

from edge.errors import UserError
from edge.signal.acquisition import Acquisition
from edge.signal.batch import stack_hits
from edge.signal.hit import Hit
from edge.signal.spectrum import (
    FeatureDefinition,
    FeatureExtractor,
    compute_band_edges_hz,
    compute_quantization_noise_v2_hz,
)

AEWIN = Acquisition(sample_rate_hz=1e6, samples_per_hit=7168, gain_db=40)
PI = Acquisition(sample_rate_hz=781_250, samples_per_hit=5600, gain_db=60)
BAND_EDGES_HZ = compute_band_edges_hz(AEWIN, max_frequency_hz=100e3, band_count=40)


def make_definition(**changes):
    return FeatureDefinition(
        **{"duration_s": 7.168e-3, "band_edges_hz": BAND_EDGES_HZ, "floor_v2_hz": 1e-30, "at_sensor": True} | changes
    )


def make_batch(rows, volts_per_count):
    return stack_hits([Hit(0.0, np.rint(row).astype(np.int16), volts_per_count) for row in rows], len(rows[0]))


@pytest.mark.parametrize("acquisition", [AEWIN, PI])
def test_tone_power_is_independent_of_sample_rate_and_gain(acquisition):
    frequency_hz, volts = 57 / 7.168e-3, 1e-4
    tone = np.sin(2 * np.pi * frequency_hz * np.arange(acquisition.samples_per_hit) / acquisition.sample_rate_hz)
    volts_per_count = volts * 10 ** (acquisition.gain_db / 20) / 30_000
    _, (bands,) = FeatureExtractor(make_definition(), acquisition)(make_batch([30_000 * tone], volts_per_count))
    power = np.exp(bands) * np.diff(BAND_EDGES_HZ)
    assert power.argmax() == np.searchsorted(BAND_EDGES_HZ, frequency_hz) - 1
    assert power.sum() == pytest.approx(volts**2 / 2, rel=1e-3)


def test_magnitude_features_match_published_formula():
    waveform = np.random.default_rng(1).integers(-500, 900, 7168).astype(np.int16)
    volts = waveform * 3e-4
    expected = np.abs(np.fft.fft(volts - volts.mean()))[:3584] * 2 / 7168
    (inputs,), _ = FeatureExtractor(make_definition(magnitude_bins=3584, at_sensor=False), AEWIN)(
        make_batch([waveform], 3e-4)
    )
    assert inputs == pytest.approx(expected, abs=1e-7)


def test_coarser_adc_does_not_shift_low_power_bands():
    rng, coarse_v = np.random.default_rng(2), 3.3 / 4096
    features = make_definition(floor_v2_hz=2 * compute_quantization_noise_v2_hz(coarse_v / 100, 1e6))
    signal = 0.01 * np.sin(0.05 * np.arange(7168)) * np.hanning(7168) + rng.normal(0, 4e-4, (50, 7168))
    levels = []
    for step_v in (1e-5, coarse_v):
        extract_features = FeatureExtractor(
            features, Acquisition(sample_rate_hz=1e6, samples_per_hit=7168, gain_db=40, step_v=step_v)
        )
        levels.append(extract_features(make_batch(signal / step_v, step_v)).bands[:, -8:].mean())
    assert levels[0] == pytest.approx(levels[1], abs=0.02)


def test_bands_stop_at_the_nyquist_frequency():
    assert (
        compute_band_edges_hz(
            Acquisition(sample_rate_hz=48_000, samples_per_hit=480), max_frequency_hz=100e3, band_count=40
        )[-1]
        == 24_000
    )


@pytest.mark.parametrize(
    ("acquisition", "cause"),
    [
        (Acquisition(sample_rate_hz=1e6, samples_per_hit=3072, gain_db=40), "too short"),
        (Acquisition(sample_rate_hz=48_000, samples_per_hit=4000, gain_db=40), "too narrow"),
        (Acquisition(sample_rate_hz=1e6, samples_per_hit=7168), "--gain-db"),
    ],
)
def test_incompatible_acquisition_error_names_cause(acquisition, cause):
    with pytest.raises(UserError, match=cause):
        FeatureExtractor(make_definition(), acquisition)
