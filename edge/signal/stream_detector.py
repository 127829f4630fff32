"""Hit detection in a gapless signal that arrives in chunks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.signal.detector import Detector, detect_hits, get_waveform


class StreamDetector:
    """Finds the hits that `detect_hits` finds in the whole signal, for any chunk sizes. Use a new one after a gap.

    It retains the signal from a sample at which the detector is known to be armed, and runs `detect_hits` from there.
    At most one hit's duration, lockout and waveform are scanned twice.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._retained = np.empty(0, np.int16)
        self._start_index = 0  # of `_retained`, in the whole signal
        self._last_trigger_index = -1

    def process_chunk(self, chunk: NDArray[Any]) -> list[tuple[int, NDArray[Any]]]:
        """Return the trigger index in the whole signal and the waveform of each hit that `chunk` completes."""
        detector, block = self._detector, np.concatenate([self._retained, chunk])
        triggers = detect_hits(block, detector).triggers
        hits = [
            (self._start_index + trigger, get_waveform(block, trigger, detector).copy())
            for trigger in triggers
            if self._start_index + trigger > self._last_trigger_index
        ]
        if hits:
            self._last_trigger_index = hits[-1][0]
        post_trigger_samples = detector.waveform_samples - detector.pretrigger_samples
        max_dead_samples = max(detector.max_duration_samples + detector.lockout_samples, post_trigger_samples)
        arm_index = block.size - post_trigger_samples + 1  # every earlier trigger has a complete waveform
        if triggers and triggers[-1] + max_dead_samples > arm_index:
            arm_index = triggers[-1]
        discarded_count = max(arm_index - detector.pretrigger_samples, 0)
        self._retained = block[discarded_count:]
        self._start_index += discarded_count
        return hits

    def count_incomplete_hits(self) -> int:
        """Return the number of hits that have triggered, and whose waveforms extend beyond the last chunk."""
        return detect_hits(self._retained, self._detector).truncated_count
