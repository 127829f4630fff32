"""Hit detection in one block of evenly spaced samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Detector:
    """Hit detection settings. The threshold is in ADC counts, and everything else in samples."""

    threshold_counts: int
    definition_samples: int  # HDT: a hit ends once the signal has not reached the threshold for this long
    lockout_samples: int  # HLT: no hit starts for this long after one ends
    max_duration_samples: int  # ends a hit in a signal that stays above the threshold
    pretrigger_samples: int
    waveform_samples: int  # of the waveform that is kept, pre-trigger included


class Detection(NamedTuple):
    """The complete and truncated hits of one block."""

    triggers: list[int]  # the first crossing of each hit whose waveform is entirely inside the block
    truncated_count: int  # hits whose waveform does not fit in the block


def detect_hits(block: NDArray[np.int16], detector: Detector) -> Detection:
    """Return the hits in `block`, an array of zero-centred ADC counts, under the settings `detector`.

    The detector re-arms after the lockout, and never before the waveform is complete. It first arms once the
    pre-trigger has filled, so that a continuously high signal still yields hits throughout each block.
    """
    # As bytes, a crossing and a gap are both substrings, and the search for one stops as soon as it is found.
    gap_pattern = bytes(detector.definition_samples)
    threshold_counts = detector.threshold_counts
    crossing_mask = ((block >= threshold_counts) | (block <= -threshold_counts)).tobytes() + gap_pattern
    post_trigger_samples = detector.waveform_samples - detector.pretrigger_samples
    arm_index, triggers = detector.pretrigger_samples, []
    early_crossing_index = crossing_mask.find(1, 0, arm_index)  # a hit that ends within the pre-trigger is truncated
    truncated_count = int(
        early_crossing_index >= 0
        and crossing_mask.find(gap_pattern, early_crossing_index + 1, arm_index + detector.definition_samples) >= 0
    )
    while (start := crossing_mask.find(1, arm_index)) >= 0:
        gap_index = crossing_mask.find(gap_pattern, start + 1, start + detector.max_duration_samples)
        end = gap_index - 1 + detector.definition_samples if gap_index >= 0 else start + detector.max_duration_samples
        if start + post_trigger_samples <= block.size:
            triggers.append(start)
        else:
            truncated_count += 1
        arm_index = max(end + detector.lockout_samples, start + post_trigger_samples)
    return Detection(triggers, truncated_count)


def get_waveform(block: NDArray[np.int16], trigger: int, detector: Detector) -> NDArray[np.int16]:
    """Return a view of `block` that holds the waveform of the hit at sample index `trigger`."""
    start = trigger - detector.pretrigger_samples
    return block[start : start + detector.waveform_samples]
