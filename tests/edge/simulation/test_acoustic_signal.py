"""Compares the simulator with the published measurements. Every accuracy figure depends on it."""

import numpy as np
import pytest

from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from tests.support.simulator_statistics import CENTROID_KHZ, FLUX_W_CM2, HIT_RATE_HZ, RMS_MV, measure_simulator


@pytest.fixture(scope="module")
def statistics():
    return measure_simulator(seeds=range(3), duration_s=6)


def test_spectral_centroid_increases_as_measured(statistics):
    # At the two lowest fluxes the preamplifier's white noise raises the simulated centroid; docs/figures.md shows it.
    np.testing.assert_allclose(statistics.centroid_khz[2:], CENTROID_KHZ[2:], atol=0.5)
    assert (np.diff(statistics.centroid_khz[1:]) > 0).all()


def test_rms_saturates_as_measured(statistics):
    level_db = 20 * np.log10(statistics.rms_mv / np.array(RMS_MV))
    assert np.abs(level_db - level_db.mean()).max() < 3.5  # the difference between the two measured runs


def test_hit_rate_saturates_as_measured(statistics):
    assert statistics.hit_rate_hz[0] < statistics.hit_rate_hz[-1] / 2
    assert statistics.hit_rate_hz[-1] == pytest.approx(np.interp(FLUX_W_CM2[-1], *HIT_RATE_HZ), rel=0.5)


def test_signal_is_independent_of_read_size():
    load = make_piecewise_load([(0, 100), (1, 100)])
    expected, signal = (
        AcousticSignal(load, seed=3, sample_rate_hz=1e6).read(0, 600_000),
        AcousticSignal(load, seed=3, sample_rate_hz=1e6),
    )
    np.testing.assert_array_equal(np.concatenate([signal.read(0, 123_457), signal.read(123_457, 476_543)]), expected)


def test_signal_depends_on_seed():
    load = make_piecewise_load([(0, 100), (1, 100)])
    assert not np.allclose(*(AcousticSignal(load, seed, sample_rate_hz=1e6).read(0, 600_000) for seed in (3, 4)))
