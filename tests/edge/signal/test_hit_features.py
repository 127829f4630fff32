import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.signal.acquisition import Acquisition
from edge.signal.batch import stack_hits
from edge.signal.hit import Hit
from edge.signal.hit_features import HitFeatures, measure_hits

# 60 dB AE through 40 dB of gain is 0.1 V.
ACQUISITION = Acquisition(sample_rate_hz=1e6, samples_per_hit=8, gain_db=40, threshold_db=60)


def make_hit(*counts, volts_per_count=0.01):
    return Hit(time_s=0.0, waveform=np.array(counts, np.int16), volts_per_count=volts_per_count)


def measure_hit(hit):
    return HitFeatures(*np.ravel(measure_hits(stack_hits([hit], hit.waveform.size), ACQUISITION)))


def test_features_match_hand_calculation():
    assert measure_hit(make_hit(0, 11, 5, -30, 12, 13, -11, 2))._asdict() == pytest.approx(
        {"peak_v": 0.3, "energy_v2_s": 1484e-10, "rise_time_s": 2e-6, "duration_s": 5e-6, "counts": 2}
    )


def test_a_sample_at_the_threshold_is_a_crossing():
    assert measure_hit(make_hit(10, 9, 10, 30, 0, -10, -9, 0))[2:] == pytest.approx((3e-6, 5e-6, 2))


def test_the_most_negative_count_does_not_overflow():
    assert measure_hit(make_hit(0, -32768, 0)).peak_v == pytest.approx(327.68)


def test_timing_is_unknown_for_a_hit_under_the_threshold():
    assert all(map(math.isnan, measure_hit(make_hit(1, 2, 3))[2:]))


@given(st.lists(st.sampled_from([0.0, 1e-9, 3e-6, 1e-3, 0.01, 1.0]), min_size=1, max_size=6))
def test_a_hit_has_the_same_features_in_any_batch(scales):
    rows = np.random.default_rng(0).integers(-200, 200, (len(scales), 8))
    hits = [make_hit(*row, volts_per_count=scale) for row, scale in zip(rows, scales, strict=True)]
    np.testing.assert_array_equal(
        np.transpose(measure_hits(stack_hits(hits, 8), ACQUISITION)), [measure_hit(hit) for hit in hits]
    )


def test_the_energy_rounds_as_scalar_arithmetic_does():
    scales = np.random.default_rng(0).uniform(1e-5, 1e-3, 10_000).tolist()
    batch = stack_hits([make_hit(1, volts_per_count=scale) for scale in scales], 1)
    assert measure_hits(batch, ACQUISITION).energy_v2_s.tolist() == [scale**2 * 1e-6 for scale in scales]
