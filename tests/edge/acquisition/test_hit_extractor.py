import numpy as np
import pytest

from edge.acquisition.hit_extractor import HitExtractor
from edge.acquisition.source import SampleBlock
from edge.emulation.scenario import DEFAULT_RIG


def test_hits_are_timed_and_flagged_from_the_block_at_any_sample_rate():
    sensor = DEFAULT_RIG.sensor
    extractor = HitExtractor(sensor, sensor.build_acquisition(sample_rate_hz=192_000, step_v=1e-4))
    counts = np.zeros(19_200, np.int16)
    counts[[1920, 9600]] = 1000, 32_767
    hits = extractor.extract_hits(SampleBlock(start_s=2.0, counts=counts, clip_limits=(-32_768, 32_767)))
    assert [hit.time_s for hit in hits] == pytest.approx([2.01, 2.05])
    assert [hit.clipped for hit in hits] == [False, True]
