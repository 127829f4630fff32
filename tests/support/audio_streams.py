"""Audio streams without a device, through the audio source's validation and hit extraction."""

from edge.acquisition.audio_validator import AudioValidator
from edge.acquisition.hit_extractor import HitExtractor
from edge.drivers.audio import AudioBlock


def split_into_blocks(raw_samples, block_samples=7680, sample_rate_hz=192_000):
    """Return the blocks of a stream of `raw_samples` that starts at 1 ms, and has no latency."""
    blocks = []
    for number, start in enumerate(range(0, len(raw_samples), 4 * block_samples)):
        payload = raw_samples[start : start + 4 * block_samples]
        end_index = (start + len(payload)) // 4
        blocks.append(AudioBlock(0, number, 0, end_index, 1e-3 + end_index / sample_rate_hz, 0.0, payload))
    return blocks


def extract_stream_hits(sensor, blocks, validator=None):
    """Return the hits that `sensor` detects in the `AudioBlock` objects `blocks`."""
    acquisition = sensor.build_acquisition()
    validator, extractor = validator or AudioValidator(acquisition), HitExtractor(sensor, acquisition)
    return [
        hit for block in blocks for valid in validator.process_block(block) for hit in extractor.extract_hits(valid)
    ]
