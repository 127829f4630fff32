"""Synthetic segments for tests of training and of the study."""

import numpy as np

from host.training.dataset import Segment


def make_ramp_segment(*, run_index, hit_count):
    """Return hits 1 s apart whose inputs are (run index, hit index), and whose labels rise from 0 to 100 W/cm²."""
    hit_indices = np.arange(hit_count, dtype=np.float64)
    inputs = np.stack([np.full(hit_count, run_index), hit_indices], axis=1).astype(np.float32)
    return Segment(run_index, time_s=hit_indices, inputs=inputs, bands=inputs, labels=hit_indices / hit_count * 100)
