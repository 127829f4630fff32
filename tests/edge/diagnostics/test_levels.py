import numpy as np
import pytest

from edge.acquisition.source import SampleBlock
from edge.diagnostics.levels import compute_background_db, counts_to_db, suggest_threshold_db
from edge.emulation.scenario import DEFAULT_RIG


def test_the_threshold_exceeds_the_noise_and_ignores_hits():
    acquisition = DEFAULT_RIG.sensor.build_acquisition()
    noise = np.random.default_rng(0).normal(0, 4, 320_000).round().astype(np.int16)
    with_hits = noise.copy()
    with_hits[:40_000] *= 20
    level_db = compute_background_db([SampleBlock(start_s=0, counts=with_hits)], acquisition)
    assert level_db == pytest.approx(counts_to_db(4, acquisition), abs=0.2)
    assert 0 < suggest_threshold_db(level_db) - counts_to_db(np.abs(noise).max(), acquisition) < 4
