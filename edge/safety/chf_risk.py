"""The warning and the alarm that a model's `chf_risk` output raises."""

import math
from collections.abc import Sequence

from edge.status import CHF_RISK_THRESHOLD, CHF_WARNING_KIND, AlarmType, Event, Prediction

CLEAR_THRESHOLD = 0.35
CLEAR_DELAY_S = 5.0  # the warning ends after this long with no risk of at least `CLEAR_THRESHOLD`


class ChfRiskMonitor:
    """Compares `chf_risk` with the warning's thresholds and with `limit`. Flagged predictions count too."""

    def __init__(self, limit: float | None, is_unvalidated: bool) -> None:
        self._limit, self._suffix = limit, " The model's chf_risk is unvalidated." if is_unvalidated else ""
        self._risk = math.nan  # the highest of the last batch
        self._last_elevated_s = -math.inf
        self.is_warning = False

    def record_predictions(self, time_s: float, predictions: Sequence[Prediction]) -> None:
        """Record one batch's `predictions`, the last at `time_s`."""
        risks = (prediction.chf_risk for prediction in predictions if not math.isnan(prediction.chf_risk))
        self._risk = max(risks, default=math.nan)
        if self._risk >= CLEAR_THRESHOLD:
            self._last_elevated_s = time_s

    def evaluate_limit(self) -> dict[AlarmType, str]:
        """Return the cause of `chf_risk_limit`, if the last batch reached the limit."""
        if self._limit is None or not self._risk >= self._limit:
            return {}
        return {AlarmType.CHF_RISK_LIMIT: f"chf_risk is {self._risk:.2f}; the limit is {self._limit:g}.{self._suffix}"}

    def update_warning(self, now_s: float) -> Event | None:
        """Update `is_warning` at `now_s`, and return an event if it changed."""
        is_elevated = now_s - self._last_elevated_s < CLEAR_DELAY_S
        if is_elevated and not self.is_warning and self._risk >= CHF_RISK_THRESHOLD:
            self.is_warning = True
            text = f"The risk is {self._risk:.2f}: the boiling crisis may be near.{self._suffix}"
            return Event(now_s, CHF_WARNING_KIND, text)
        if self.is_warning and not is_elevated:
            self.is_warning = False
            value_text = f"under {CLEAR_THRESHOLD:g}" if self._risk < CLEAR_THRESHOLD else "unknown"
            return Event(now_s, "chf_risk_cleared", f"The warning has ended, because the risk is {value_text}.")
        return None
