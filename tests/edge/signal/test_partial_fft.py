import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.signal.partial_fft import PartialRfft


@given(st.integers(2, 200), st.floats(0, 1))
def test_bins_match_dft_definition(sample_count, bin_fraction):
    bin_count = max(round(bin_fraction * sample_count // 2), 1)
    waveform = np.random.default_rng(sample_count).integers(-32768, 32768, sample_count + 3).astype(np.int16)
    expected = (
        np.exp(-2j * np.pi * np.outer(np.arange(bin_count), np.arange(sample_count)) / sample_count)
        @ waveform[:sample_count]
    )
    assert PartialRfft(sample_count, bin_count)(waveform[None])[0] == pytest.approx(expected / sample_count, abs=0.02)


@pytest.mark.parametrize(
    ("sample_count", "bin_count"), [(7168, 717), (5600, 717), (5600, 1400), (28, 5), (28, 7), (7410, 741)]
)
def test_bins_match_rfft_below_and_above_decimated_nyquist_bin(sample_count, bin_count):
    waveform = np.random.default_rng(0).integers(-2000, 2000, sample_count).astype(np.int16)
    assert PartialRfft(sample_count, bin_count)(waveform[None])[0] == pytest.approx(
        np.fft.rfft(waveform)[:bin_count] / sample_count, abs=1e-3
    )
