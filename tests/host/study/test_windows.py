import numpy as np
import pytest

from edge.errors import UserError
from host.study.windows import Windows, subsample_segments
from host.training.dataset import Segment


def make_counter_segment(*, start, hit_count, run_index=0):
    """Return a segment whose times, inputs and labels all count up from `start`."""
    values = np.arange(start, start + hit_count, dtype=float)
    return Segment(run_index, time_s=values, inputs=values[:, None], bands=values[:, None], labels=values.copy())


def test_windows_stay_inside_a_segment_and_end_on_a_label():
    segments = [
        make_counter_segment(start=0, hit_count=4),
        make_counter_segment(start=50, hit_count=2),
        make_counter_segment(start=10, hit_count=4),
    ]
    segments[2].labels[2] = np.nan
    windows = Windows(segments, window=3)
    inputs, labels = windows.get_batch(np.arange(len(windows)))
    assert inputs[..., 0].tolist() == [[0, 1, 2], [1, 2, 3], [11, 12, 13]] and labels.tolist() == [2, 3, 13]


def test_window_longer_than_every_segment_is_rejected():
    with pytest.raises(UserError, match="Lower --window"):
        Windows([make_counter_segment(start=0, hit_count=4)], window=5)


def test_subsampling_respects_max_hits_and_covers_every_run():
    segments = [make_counter_segment(start=0, hit_count=5000, run_index=index) for index in range(3)]
    parts = subsample_segments(segments, max_hits=1500, window=25)
    assert sum(map(len, parts)) == 1500
    assert [part.run_index for part in parts] == [0] * 5 + [1] * 5 + [2] * 5
    assert all((np.diff(part.labels) == 1).all() for part in parts)
