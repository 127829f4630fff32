"""Detectors of a working AE input that gives no trusted flux, with and without thermocouples."""

import math
from collections.abc import Sequence

from edge.rig.settings import AlarmSettings
from edge.safety.debouncer import FaultDebouncer
from edge.safety.policy import has_ae_limit
from edge.status import HealthFault, Prediction, State

NO_TRUSTED_FLUX_TEXT = "AE gives no trusted flux"  # `backtest` finds this in stored runs, so it must not change
TRUSTED_STATES = (State.OK, State.BEYOND_RANGE)


class _LossTimer:
    """Times missing flux. Warm-up has the longer timeout, since weak coupling can give under one hit a second."""

    def __init__(self, limits: AlarmSettings) -> None:
        self._timer, self._warm_up_timer = FaultDebouncer(limits.disagreement_s), FaultDebouncer(limits.warm_up_s)

    def update_state(self, is_missing: bool, is_warming_up: bool, elapsed_s: float) -> bool:
        has_timed_out = self._timer.update_state(is_missing and not is_warming_up, elapsed_s)
        return self._warm_up_timer.update_state(is_missing, elapsed_s) or has_timed_out


class FluxLossDetector:
    """Finds the absence of a trusted flux while the thermocouples show boiling.

    It raises `ae_lost` if the hits have stopped, or if AE enforces one of `limits`. Otherwise the sensor works and the
    thermocouples protect the heater as they would with no model, so it is only a `fault`.
    """

    def __init__(self, limits: AlarmSettings) -> None:
        self._audible_threshold_w_cm2 = min(limits.audible_above_w_cm2, limits.flux_limit_w_cm2 or math.inf)
        self._has_ae_limit = has_ae_limit(limits)
        self._no_flux_timer, self._no_hits_timer = _LossTimer(limits), _LossTimer(limits)
        self._was_warming_up = False
        self.fault: HealthFault | None = None

    def detect_loss(self, state: State, reference_w_cm2: float, elapsed_s: float) -> str | None:
        """Advance the timers by `elapsed_s` in `state`, update `fault`, and return the cause of `ae_lost` or None."""
        is_audible = reference_w_cm2 > self._audible_threshold_w_cm2
        if state is not State.NO_HITS:
            self._was_warming_up = state is State.WARMING_UP
        is_missing = is_audible and state not in TRUSTED_STATES
        has_no_flux = self._no_flux_timer.update_state(is_missing, state is State.WARMING_UP, elapsed_s)
        is_silent = is_audible and state is State.NO_HITS
        has_no_hits = self._no_hits_timer.update_state(is_silent, self._was_warming_up, elapsed_s)
        if not (has_no_flux or has_no_hits):
            if not is_missing:
                self.fault = None
            return None
        text = (
            f"{NO_TRUSTED_FLUX_TEXT} ({state}) while the thermocouples read {reference_w_cm2:.0f} W/cm2. "
            "Check the AE sensor's mounting, the threshold and the thermocouples."
        )
        if has_no_hits or self._has_ae_limit:
            return text
        self.fault = HealthFault("ae_untrusted", f"{text} Only the thermocouples protect the heater.")
        return None


class OkFluxTimeout:
    """Limits how long a rig with no thermocouples heats without an `ok` flux. Its silence may be a detached sensor."""

    def __init__(self, limits: AlarmSettings, start_s: float) -> None:
        assert limits.first_ok_timeout_s is not None
        self._first_timeout_s, self._timeout_s = limits.first_ok_timeout_s, limits.disagreement_s
        self._armed_s, self._last_ok_s = start_s, -math.inf
        self._timer = FaultDebouncer(self._timeout_s)  # so that an occasional `ok` does not prevent the trip

    def record_predictions(self, time_s: float, predictions: Sequence[Prediction]) -> None:
        """Record one batch's `predictions`, the last at `time_s`."""
        if any(prediction.state is State.OK for prediction in predictions):
            self._last_ok_s = time_s

    def detect_loss(self, now_s: float, elapsed_s: float, state: State, is_armed: bool) -> str | None:
        """Advance the timers by `elapsed_s` in `state` to `now_s`, and return the cause of `ae_lost` or None."""
        if not is_armed:
            self._armed_s, self._timer = now_s, FaultDebouncer(self._timeout_s)
            return None
        if self._last_ok_s < self._armed_s:
            if now_s - self._armed_s < self._first_timeout_s:
                return None
            period_text = f"{self._first_timeout_s:g} s after arming (first_ok_timeout_s)"
        elif self._timer.update_state(state is not State.OK, elapsed_s) or now_s - self._last_ok_s >= self._timeout_s:
            period_text = f"for {self._timeout_s:g} s (disagreement_s)"
        else:
            return None
        return (
            f"{NO_TRUSTED_FLUX_TEXT} ({state}) {period_text}, and there are no thermocouples. "
            "If the surface was boiling, check the AE sensor's mounting and the threshold."
        )
