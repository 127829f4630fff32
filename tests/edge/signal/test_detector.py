import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.signal.detector import Detector, detect_hits, get_waveform

DETECTOR = Detector(
    threshold_counts=10,
    definition_samples=3,
    lockout_samples=4,
    max_duration_samples=20,
    pretrigger_samples=2,
    waveform_samples=6,
)


def detect_hits_with_state_machine(block, detector):
    """Return the index of every hit's first crossing, including truncated hits."""
    starts, index = [], detector.pretrigger_samples
    while index < len(block):
        if abs(int(block[index])) < detector.threshold_counts:
            index += 1
            continue
        start = last_crossing = index
        while index - last_crossing < detector.definition_samples and index - start < detector.max_duration_samples:
            index += 1
            if index < len(block) and abs(int(block[index])) >= detector.threshold_counts:
                last_crossing = index
        starts.append(start)
        index = max(index + detector.lockout_samples, start + detector.waveform_samples - detector.pretrigger_samples)
    return starts


def make_block(sample_count, crossings):
    block = np.zeros(sample_count, np.int16)
    block[crossings] = 10
    return block


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([0, 0, 0, 0, 9, -9, 10, -10, -32768]), max_size=120),
    st.builds(
        Detector,
        threshold_counts=st.just(10),
        definition_samples=st.integers(0, 6),
        lockout_samples=st.integers(0, 6),
        max_duration_samples=st.integers(0, 20),
        pretrigger_samples=st.integers(0, 3),
        waveform_samples=st.integers(4, 12),
    ),
)
def test_detector_matches_reference_state_machine(samples, detector):
    block = np.array(samples, np.int16)
    starts = detect_hits_with_state_machine(block, detector)
    complete_starts = [
        start for start in starts if start - detector.pretrigger_samples + detector.waveform_samples <= block.size
    ]
    detection = detect_hits(block, detector)
    assert detection.triggers == complete_starts
    assert detection.truncated_count >= len(starts) - len(complete_starts)


def test_triggers_match_hand_calculation():
    # 5 and 8 are one hit, which ends at 11. 14 is within the lockout. 15 starts the next.
    block = make_block(sample_count=30, crossings=[5, 8, 14, 15])
    assert detect_hits(block, DETECTOR) == ([5, 15], 0)


def test_waveform_includes_pretrigger_samples():
    block = make_block(sample_count=30, crossings=[5, 8, 14, 15])
    assert get_waveform(block, 5, DETECTOR).tolist() == [0, 0, 10, 0, 0, 10]


def test_signal_continuously_above_threshold_yields_periodic_hits():
    assert detect_hits(np.full(80, 99, np.int16), DETECTOR) == ([2, 26, 50, 74], 0)


def test_truncated_hits_are_counted():
    assert detect_hits(make_block(sample_count=30, crossings=[0, 12, 28]), DETECTOR) == ([12], 2)
