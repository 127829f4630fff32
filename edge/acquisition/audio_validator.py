"""Decodes an audio stream's blocks, times them on the run clock, and detects gaps and invalid samples."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from edge.acquisition.sample_clock import SampleClock
from edge.acquisition.source import SampleBlock
from edge.drivers.audio import AudioBlock
from edge.rig.settings import AUDIO_FULL_SCALE_COUNTS
from edge.signal.acquisition import Acquisition
from edge.status import HealthFault

# -0.1 dBFS: a 16-bit device, and a converter's decimation filter, saturate below the largest 24-bit code.
CLIP_COUNTS = round(0.99 * AUDIO_FULL_SCALE_COUNTS)
SILENCE_TEXT = (
    "The audio input is digitally silent: its samples are constant, with no noise. "
    "Check audio_channel, and that the input is not muted in alsamixer."
)
_MAX_CLOCK_STEP_S = 2e-3


def decode_audio_samples(raw_samples: bytes) -> NDArray[np.int32]:
    """Return the 32-bit `raw_samples` as 24-bit counts."""
    return np.frombuffer(raw_samples, np.int32) >> 8


class AudioValidator:
    """Converts the blocks of successive streams that were sampled as `acquisition` describes."""

    def __init__(self, acquisition: Acquisition) -> None:
        self.fault: HealthFault | None = None
        self.drop_counts: Counter[str] = Counter()
        self._sample_rate_hz = acquisition.sample_rate_hz
        self._max_step_s = min(_MAX_CLOCK_STEP_S, acquisition.label_delay_s / 2)
        self._sample_clock = SampleClock(self._sample_rate_hz, self._max_step_s)
        self._previous_block: AudioBlock | None = None
        self._is_previous_valid = False
        self._end_s = 0.0  # of the last valid block

    def process_block(self, block: AudioBlock) -> list[SampleBlock]:
        """Return `block` decoded, or nothing if it is invalid, and update `fault` and `drop_counts`."""
        is_contiguous = self._track_stream(block) and self._is_previous_valid
        self._is_previous_valid = False
        if (rate_error := self._sample_clock.rate_error) is not None:
            self.fault = HealthFault(
                "audio_clock",
                f"The audio input delivers about {self._sample_rate_hz * (1 + rate_error):,.0f} S/s, not "
                f"sample_rate_hz={self._sample_rate_hz:,.0f}. Check the interface's clock source and its USB port.",
            )
            self.drop_counts["mistimed_blocks"] += 1
            return []
        counts = decode_audio_samples(block.raw_samples)
        min_count, max_count = int(counts.min()), int(counts.max())
        self.fault = HealthFault("audio_silence", SILENCE_TEXT) if min_count == max_count else None
        if self.fault and max_count:  # zeros are kept: they trigger nothing, and may complete a hit's waveform
            self.drop_counts["bad_blocks"] += 1
            return []
        start_s = self._sample_clock.get_time_s(block.end_index - counts.size)
        if not is_contiguous and start_s < self._end_s:
            return []  # it began before the run, or its time overlaps the previous stream's
        self._is_previous_valid, self._end_s = True, start_s + counts.size / self._sample_rate_hz
        clip_limits = (-CLIP_COUNTS, CLIP_COUNTS) if max(max_count, -min_count) >= CLIP_COUNTS else None
        return [SampleBlock(start_s, counts, is_contiguous=is_contiguous, clip_limits=clip_limits, may_continue=True)]

    def _track_stream(self, block: AudioBlock) -> bool:
        """Update the sample clock and the counters, and return whether no sample is missing before `block`."""
        previous_block, self._previous_block = self._previous_block, block
        dropped_count, is_gapless = 0, False
        if previous_block and previous_block.stream_number == block.stream_number:
            dropped_count = block.sequence_number - previous_block.sequence_number - 1
            overflow_count = block.overflow_count - previous_block.overflow_count
            self.drop_counts["blocks"] += dropped_count
            self.drop_counts["overflows"] += overflow_count
            is_gapless = not overflow_count
        if not is_gapless:  # the number of lost samples is unknown
            self._sample_clock = SampleClock(self._sample_rate_hz, self._max_step_s)
        if self._sample_clock.record_arrival(block.end_index, block.arrival_s):
            self.drop_counts["overflows"] += 1  # a sound server does not report its own
            return False
        return is_gapless and not dropped_count
