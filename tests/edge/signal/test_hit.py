import math

import numpy as np
import pytest

from edge.signal.hit import compute_amplitude_db, hit_from_volts


def test_amplitude_is_referred_to_a_microvolt_at_the_sensor():
    assert compute_amplitude_db(np.array([0.1, 0.0]), 40) == pytest.approx([60, math.nan], nan_ok=True)


def test_amplitude_is_nan_without_gain():
    assert np.isnan(compute_amplitude_db(np.array([0.1]), None)).all()


def test_volts_round_trip_through_counts():
    volts = np.array([1e-7, -3e-5, 2e-6])
    hit = hit_from_volts(0, volts)
    assert hit.waveform * hit.volts_per_count == pytest.approx(volts, abs=1e-9)
