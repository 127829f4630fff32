"""Maps a stream's sample indices to the run clock, from which its crystal drifts by up to a second in three hours."""

import math

MAX_DRIFT = 500e-6  # a USB device's clock tolerance
RATE_TOLERANCE = 0.02
_WINDOW_S = 1.0
_MAX_LATENESS_S = 0.05  # if every block of a window is later than this, samples were lost
_MISTIMED_WINDOW_COUNT = 3


class SampleClock:
    """Estimates the time of sample 0 of a gapless stream at `sample_rate_hz`.

    A block can arrive late but never early, so the estimate follows the lower envelope of the arrival times. It rises
    by at most `MAX_DRIFT`, and falls by at most `max_step_s` a block, which keeps the hits in time order.
    """

    def __init__(self, sample_rate_hz: float, max_step_s: float) -> None:
        self._sample_rate_hz, self._max_step_s = sample_rate_hz, max_step_s
        self._origin_s = self._last_end_s = self._window_start_s = math.nan
        self._window_minimum = self._previous_minimum = (math.inf, 0.0)  # of (implied origin, arrival time)
        self._rate_errors: list[float] = []  # of consecutive mistimed windows

    @property
    def rate_error(self) -> float | None:
        """The relative error of the delivered sample rate, if it has persistently exceeded `RATE_TOLERANCE`."""
        return self._rate_errors[-1] if len(self._rate_errors) >= _MISTIMED_WINDOW_COUNT else None

    def get_time_s(self, sample_index: int) -> float:
        """Return the run clock's time of `sample_index`."""
        return self._origin_s + sample_index / self._sample_rate_hz

    def record_arrival(self, end_index: int, arrival_s: float) -> bool:
        """Record that the samples before `end_index` had arrived at `arrival_s`. Returns whether any were lost."""
        end_s = end_index / self._sample_rate_hz
        origin_s = arrival_s - end_s
        if math.isnan(self._origin_s):
            self._origin_s, self._window_start_s = origin_s, arrival_s
        else:
            max_rise_s = MAX_DRIFT * (end_s - self._last_end_s)
            self._origin_s += min(max(origin_s - self._origin_s, -self._max_step_s), max_rise_s)
        self._last_end_s = end_s
        self._window_minimum = min(self._window_minimum, (origin_s, arrival_s))
        return arrival_s - self._window_start_s >= _WINDOW_S and self._close_window(arrival_s)

    def _close_window(self, arrival_s: float) -> bool:
        (origin_s, time_s), (previous_origin_s, previous_time_s) = self._window_minimum, self._previous_minimum
        self._previous_minimum, self._window_minimum = self._window_minimum, (math.inf, 0.0)
        self._window_start_s = arrival_s
        if math.isfinite(previous_origin_s):
            rate_error = (previous_origin_s - origin_s) / max(time_s - previous_time_s, _WINDOW_S)
            same_sign_errors = [
                error for error in self._rate_errors[-_MISTIMED_WINDOW_COUNT:] if error * rate_error > 0
            ]
            self._rate_errors = [*same_sign_errors, rate_error] if abs(rate_error) > RATE_TOLERANCE else []
        has_lost_samples = origin_s - self._origin_s > _MAX_LATENESS_S
        if has_lost_samples or self.rate_error is not None:
            self._origin_s = origin_s
        return has_lost_samples
