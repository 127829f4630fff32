import numpy as np
import pytest

from edge.acquisition.sample_clock import SampleClock


def feed_blocks(arrivals_s):
    """Return the clock, the mapped end time of each 40 ms block that arrives at `arrivals_s`, and the loss count."""
    clock, times_s, loss_count = SampleClock(192_000, 2e-3), [], 0
    for number, arrival_s in enumerate(arrivals_s.tolist(), 1):
        loss_count += clock.record_arrival(number * 7680, arrival_s)
        times_s.append(clock.get_time_s(number * 7680))
    return clock, np.array(times_s), loss_count


@pytest.mark.parametrize("drift", [-200e-6, 200e-6])
def test_times_follow_the_run_clock_for_an_hour_despite_drift_and_late_blocks(drift):
    true_s = np.arange(1, 90_001) * 0.04 * (1 + drift)
    delays_s = np.random.default_rng(0).exponential(0.005, true_s.size)
    delays_s[::5000] = 0.6
    clock, times_s, loss_count = feed_blocks(np.maximum.accumulate(true_s + delays_s))
    assert np.abs(times_s - true_s)[400:].max() < 0.005 and np.diff(times_s).min() > 0.0379
    assert (loss_count, clock.rate_error) == (0, None)


def test_unreported_loss_is_detected_once_and_is_not_a_rate_error():
    true_s = np.arange(1, 301) * 0.04 + 0.3 * (np.arange(300) > 110)
    clock, times_s, loss_count = feed_blocks(true_s)
    assert (loss_count, clock.rate_error) == (1, None) and times_s[-1] == pytest.approx(true_s[-1])


@pytest.mark.parametrize("actual_hz", [48_000, 176_400, 200_000])
def test_wrong_sample_rate_is_measured(actual_hz):
    clock, _, _ = feed_blocks(np.arange(1, 200) * 7680 / actual_hz)
    assert 192_000 * (1 + clock.rate_error) == pytest.approx(actual_hz, rel=0.01)
