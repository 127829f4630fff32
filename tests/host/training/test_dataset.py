import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from host.training.dataset import DataSet
from tests.support.segments import make_ramp_segment


def make_dataset(hit_counts):
    segments = [make_ramp_segment(run_index=index, hit_count=hit_count) for index, hit_count in enumerate(hit_counts)]
    return DataSet(runs=(), run_segments=segments, features=None, acquisition=None)


def list_hits(segments):
    """Return (run index, hit index) for every hit of `segments`."""
    return [(segment.run_index, int(time_s)) for segment in segments for time_s in segment.time_s]


def get_run_indices(segments):
    return [segment.run_index for segment in segments]


@given(hit_counts=st.lists(st.integers(30, 400), min_size=1, max_size=8), gap_hits=st.integers(1, 25))
def test_every_hit_is_validated_once_and_separated_from_training(hit_counts, gap_hits):
    dataset = make_dataset(hit_counts)
    folds = dataset.make_folds(gap_hits)
    assert sorted(hit for fold in folds for hit in list_hits(fold.validation)) == list_hits(dataset.run_segments)
    for fold in folds:
        excluded_hits = {
            (run_index, hit_index + offset)
            for run_index, hit_index in list_hits(fold.validation)
            for offset in range(-gap_hits, gap_hits + 1)
        }
        assert excluded_hits.isdisjoint(list_hits(fold.training))
        if len(hit_counts) >= 3:
            assert set(get_run_indices(fold.training)).isdisjoint(get_run_indices(fold.validation))
        assert all((np.diff(segment.time_s) == 1).all() for segment in fold.training + fold.validation)


def test_only_run_longer_than_a_window_is_never_held_out_entirely():
    assert all(1 in get_run_indices(fold.training) for fold in make_dataset([5, 400, 8]).make_folds(gap_hits=25))


def test_run_shorter_than_a_window_is_not_a_validation_run():
    folds = make_dataset([90, 5, 90, 90]).make_folds(gap_hits=25)
    assert [get_run_indices(fold.validation) for fold in folds] == [[0], [2], [3]]


def test_segment_ends_at_a_gap():
    dataset = make_dataset([100])
    dataset.run_segments[0].time_s[60:] += 11
    assert [len(segment) for segment in dataset.get_segments()] == [60, 40]
