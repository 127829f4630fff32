import numpy as np

from edge.model.manifest import Interval
from host.training.calibration import compute_run_count_widening, fit_interval, merge_intervals, widen_over_label_gaps

RNG_SEED = 0


def test_upper_end_holds_in_every_band_when_predictions_are_biased_toward_the_mean():
    rng = np.random.default_rng(RNG_SEED)
    labels = rng.uniform(20, 180, 30_000)
    predicted = rng.normal(100 + 0.85 * (labels - 100), labels / 25)
    interval = fit_interval(predicted, labels)
    is_above = labels > predicted + np.interp(predicted, interval.flux_w_cm2, interval.above_w_cm2)
    is_below = labels < predicted - np.interp(predicted, interval.flux_w_cm2, interval.below_w_cm2)
    assert all(is_above[np.abs(labels - centre) < 16].mean() < 0.08 for centre in range(36, 180, 32))
    assert 0.87 < 1 - np.mean(is_above | is_below) < 0.97
    assert interval.above_w_cm2[-1] > 2 * interval.below_w_cm2[-1]


def test_widening_grows_with_the_error_between_runs_and_falls_with_the_run_count():
    def compute_widening(run_count, run_bias):
        rng, run_indices = np.random.default_rng(RNG_SEED), np.arange(run_count).repeat(1000)
        labels = rng.uniform(20, 180, run_indices.size)
        return compute_run_count_widening(run_indices, rng.normal(labels + run_bias * (-1) ** run_indices, 5), labels)

    assert compute_widening(3, run_bias=0) < 1.3
    assert compute_widening(3, run_bias=10) > 1.5 > compute_widening(5, run_bias=10) > compute_widening(20, run_bias=10)


def test_merged_interval_contains_both():
    merged = merge_intervals(Interval((0.0, 100.0), (2.0, 8.0), (9.0, 1.0)), Interval((50.0,), (4.0,), (6.0,)))
    assert merged == Interval((0.0, 50.0, 100.0), (4.0, 5.0, 8.0), (9.0, 6.0, 6.0))


def test_interval_is_unchanged_by_labels_without_a_wide_gap():
    interval = Interval((50.0,), (4.0,), (6.0,))
    assert widen_over_label_gaps(interval, np.array([20, 60, np.nan, 100, 140])) == interval
