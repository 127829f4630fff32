"""Stacks hits into arrays, so that one numpy call processes many. A single hit is a batch of one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.signal.hit import Hit

BATCH_SAMPLES = 1 << 19  # 73 hits of 7168 samples, whose intermediate arrays take about 10 MB
MAX_BATCH_HITS = 1024  # bounds the Python objects in a batch of short hits
MAX_VOLTS_PER_COUNT = 1e30  # a larger scale can overflow float32 features, so it is treated as infinite
_TRIM_THRESHOLD_BYTES = 32 << 20
_INT16 = np.dtype(np.int16)

T = TypeVar("T")


class HitBatch(NamedTuple):
    """Consecutive hits, with one array row for each."""

    hits: Sequence[Hit]
    waveforms: NDArray[np.int16]
    volts_per_count: NDArray[np.float64]  # NaN for a hit with no valid waveform, whose row is zeros

    @property
    def has_waveform(self) -> NDArray[np.bool_]:
        """Whether each hit has a valid waveform."""
        return ~np.isnan(self.volts_per_count)


def stack_hits(hits: Sequence[Hit], samples_per_hit: int) -> HitBatch:
    """Return `hits`, which must not be empty, as a batch.

    A hit has no valid waveform if that is empty, or if a sample, the scale or the time is not finite. Any other length
    than `samples_per_hit` raises `UserError`.
    """
    waveforms, scales = [], []
    for time_s, waveform, volts_per_count, _ in hits:
        sample_count = waveform.size
        if sample_count != samples_per_hit and sample_count:
            # A longer waveform is rejected too: it may have another sample rate, which shifts every frequency.
            raise UserError(
                f"The waveform at {time_s:g} s has length {sample_count}, but the acquisition has "
                f"samples_per_hit={samples_per_hit}. Check the recorder's waveform length and sample rate."
            )
        is_valid = (
            sample_count
            and math.isfinite(time_s)
            and abs(volts_per_count) < MAX_VOLTS_PER_COUNT
            and (waveform.dtype is _INT16 or np.isfinite(waveform).all())  # int16 samples need no scan
        )
        waveforms.append(waveform if is_valid else np.zeros(samples_per_hit, np.int16))
        scales.append(volts_per_count if is_valid else math.nan)
    return HitBatch(hits, np.array(waveforms), np.array(scales, np.float64))


def get_batch_size(samples_per_hit: int) -> int:
    """Return the number of hits of `samples_per_hit` samples in a full batch."""
    return min(max(BATCH_SAMPLES // samples_per_hit, 1), MAX_BATCH_HITS)


def split_batches(items: Iterable[T], samples_per_hit: int) -> Iterator[list[T]]:
    """Yield `items`, one for each hit of `samples_per_hit` samples, in lists of the size of a batch."""
    # Freeing one large block raises glibc's trim threshold (see mallopt(3)). Otherwise it returns every batch's arrays
    # to the kernel, and the page faults of the next batch cost more than its FFTs.
    np.empty(_TRIM_THRESHOLD_BYTES // 2, np.uint8)
    iterator, hit_count = iter(items), get_batch_size(samples_per_hit)
    while batch_items := list(islice(iterator, hit_count)):
        yield batch_items


def iter_batches(hits: Iterable[Hit], samples_per_hit: int) -> Iterator[HitBatch]:
    """Yield `hits` in batches of bounded size. They must not share a waveform buffer. See `stack_hits`."""
    return (stack_hits(batch_hits, samples_per_hit) for batch_hits in split_batches(hits, samples_per_hit))
