import numpy as np
import pytest

from edge.acquisition.audio_validator import AudioValidator
from edge.emulation.audio import encode_audio_samples
from edge.rig.settings import SensorSettings
from tests.support.audio_streams import extract_stream_hits, split_into_blocks

SENSOR = SensorSettings(source="audio", full_scale_v=10, threshold_db=30)  # a threshold of 2653 counts
ACQUISITION = SENSOR.build_acquisition()


def make_counts(peaks):
    """Return three blocks of noise with the `peaks`, which are counts by sample index."""
    counts = np.random.default_rng(0).integers(-20, 20, 3 * 7680)
    counts[list(peaks)] = list(peaks.values())
    return counts


def test_quiet_hit_across_blocks_is_exact_and_loud_hit_is_scaled_to_its_peak():
    counts = make_counts({7000: 3000, 12_000: -5_000_000})
    quiet_hit, loud_hit = extract_stream_hits(SENSOR, split_into_blocks(encode_audio_samples(counts)))
    assert quiet_hit.time_s == pytest.approx(1e-3 + 7000 / 192_000)
    assert quiet_hit.volts_per_count == 10 / 2**23 and np.array_equal(quiet_hit.waveform, counts[6996:8372])
    assert loud_hit.waveform.dtype == np.int16 and loud_hit.waveform.min() == -32_767 and not loud_hit.clipped
    assert loud_hit.volts_per_count * 32_767 == pytest.approx(5e6 * ACQUISITION.step_v)


@pytest.mark.parametrize("peak_counts", [2**23 - 1, -(2**23), 32_767 << 8])
def test_hit_that_clipped_in_the_previous_block_is_flagged(peak_counts):
    blocks = split_into_blocks(encode_audio_samples(make_counts({7000: peak_counts, 12_000: 3000})))
    assert [hit.clipped for hit in extract_stream_hits(SENSOR, blocks)] == [True, False]


@pytest.mark.parametrize(
    ("field", "expected_counts"),
    [("overflow_count", {"overflows": 1}), ("sequence_number", {"blocks": 1}), ("stream_number", {})],
)
def test_gap_is_counted_and_no_hit_spans_it(field, expected_counts):
    first_block, *blocks = split_into_blocks(encode_audio_samples(make_counts({7000: 3000, 12_000: 3000})))
    blocks = [
        block._replace(**{field: getattr(block, field) + 1}, arrival_s=block.arrival_s + 0.04) for block in blocks
    ]
    validator = AudioValidator(ACQUISITION)
    (hit,) = extract_stream_hits(SENSOR, [first_block, *blocks], validator)
    assert hit.time_s > 12_000 / 192_000 and +validator.drop_counts == expected_counts


@pytest.mark.parametrize("level_counts", [0, 2**23 - 1])
def test_constant_samples_are_a_fault_and_give_no_hits(level_counts):
    validator, blocks = (
        AudioValidator(ACQUISITION),
        split_into_blocks(encode_audio_samples(np.full(7680, level_counts))),
    )
    assert extract_stream_hits(SENSOR, blocks, validator) == [] and validator.fault.name == "audio_silence"
