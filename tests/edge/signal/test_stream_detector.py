import tracemalloc

import numpy as np
import pytest

from edge.signal.detector import Detector, detect_hits, get_waveform
from edge.signal.stream_detector import StreamDetector


@pytest.mark.parametrize("max_chunk_samples", [1, 7, 60, 2000])
def test_any_chunking_gives_the_hits_of_the_whole_signal(max_chunk_samples):
    rng, hit_count = np.random.default_rng(max_chunk_samples), 0
    for _ in range(100):
        definition, lockout, max_duration, pretrigger, post_trigger = rng.integers(0, [12, 30, 50, 15, 40]).tolist()
        detector = Detector(100, definition, lockout, max_duration, pretrigger, pretrigger + post_trigger + 1)
        signal = rng.integers(-99, 100, 400, dtype=np.int16)
        signal[rng.random(400) < rng.choice([0.01, 0.1, 0.3, 1])] = rng.choice([100, -32768])
        boundaries = np.cumsum(rng.integers(0, max_chunk_samples + 1, 800))
        stream = StreamDetector(detector)
        hits = [hit for chunk in np.split(signal, boundaries[boundaries < 400]) for hit in stream.process_chunk(chunk)]
        assert [trigger for trigger, _ in hits] == detect_hits(signal, detector).triggers
        assert all(np.array_equal(waveform, get_waveform(signal, trigger, detector)) for trigger, waveform in hits)
        hit_count += len(hits)
    assert hit_count > 500


def test_a_hit_is_returned_with_the_last_sample_of_its_waveform():
    stream = StreamDetector(Detector(100, 50, 50, 500, 2, 6))
    assert stream.process_chunk(np.array([0, 0, 0, 100, 1, 2], np.int16)) == []
    ((trigger, waveform),) = stream.process_chunk(np.array([3], np.int16))
    assert (trigger, waveform.tolist()) == (3, [0, 0, 100, 1, 2, 3])


@pytest.mark.parametrize("level", [0, 200])
def test_memory_is_bounded_in_a_silent_or_saturated_signal(level):
    stream, chunk = StreamDetector(Detector(100, 80, 100, 700, 2, 700)), np.full(4000, level, np.int16)
    tracemalloc.start()
    stream.process_chunk(np.full(10, 200, np.int16))
    for _ in range(200):
        stream.process_chunk(chunk)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * chunk.nbytes
