"""Extracts hits from the validated blocks of any sample source."""

import numpy as np

from edge.acquisition.source import Counts, SampleBlock
from edge.rig.settings import SensorSettings
from edge.signal.acquisition import Acquisition
from edge.signal.detector import detect_hits, get_waveform
from edge.signal.hit import Hit
from edge.signal.stream_detector import StreamDetector

_MAX_INT16 = 32_767


class HitExtractor:
    """Applies the detection settings of `sensor` to blocks that were sampled as `acquisition` describes."""

    def __init__(self, sensor: SensorSettings, acquisition: Acquisition) -> None:
        self.hit_count = 0
        self.cut_hit_count = 0  # hits that overlap a gap in the signal, and are not extracted
        self._acquisition = acquisition
        self._detector = sensor.build_detector(acquisition)
        self._stream = StreamDetector(self._detector)
        self._stream_index = 0  # of the next block's first sample
        self._clip_limits: tuple[int, int] | None = None

    def extract_hits(self, block: SampleBlock) -> list[Hit]:
        """Return the hits whose waveforms `block` completes, in time order. No hit spans a gap."""
        if block.is_contiguous and not block.clip_limits:  # a hit may have clipped in an earlier block
            block = block._replace(clip_limits=self._clip_limits)
        self._clip_limits = block.clip_limits
        waveforms = self._detect_in_stream(block) if block.may_continue else self._detect_in_block(block)
        self.hit_count += len(waveforms)
        return [self._make_hit(block, index, waveform) for index, waveform in waveforms]

    def _detect_in_block(self, block: SampleBlock) -> list[tuple[int, Counts]]:
        trigger_indices, cut_hit_count = detect_hits(block.counts, self._detector)
        self.cut_hit_count += cut_hit_count
        # A view would retain the block.
        return [(index, get_waveform(block.counts, index, self._detector).copy()) for index in trigger_indices]

    def _detect_in_stream(self, block: SampleBlock) -> list[tuple[int, Counts]]:
        """Return each hit's trigger index, which is negative if it is in an earlier block, and its waveform."""
        if not block.is_contiguous:
            self.cut_hit_count += self._stream.count_incomplete_hits()
            self._stream, self._stream_index = StreamDetector(self._detector), 0
        start_index, self._stream_index = self._stream_index, self._stream_index + block.counts.size
        return [(index - start_index, waveform) for index, waveform in self._stream.process_chunk(block.counts)]

    def _make_hit(self, block: SampleBlock, trigger_index: int, waveform: Counts) -> Hit:
        """Return a hit with an int16 waveform. Wider counts are exact if they fit, and else scaled to their peak."""
        time_s = block.start_s + (block.start_index + trigger_index) / self._acquisition.sample_rate_hz
        step_v, is_clipped = self._acquisition.step_v, block.is_clipped(waveform)
        if waveform.dtype != np.int16:
            scale = max(int(np.abs(waveform).max()) / _MAX_INT16, 1.0)
            waveform, step_v = np.rint(waveform / scale).astype(np.int16), step_v * scale
        return Hit(time_s, waveform, step_v, is_clipped)
