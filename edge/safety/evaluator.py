"""Combines the alarm detectors. It does no I/O and has no clock: every time is an argument."""

import math
from collections.abc import Sequence

from edge.model.manifest import Manifest
from edge.rig import Rig
from edge.safety.chf_risk import ChfRiskMonitor
from edge.safety.debouncer import FaultDebouncer
from edge.safety.flux_limit import evaluate_flux_limit
from edge.safety.flux_loss import TRUSTED_STATES, FluxLossDetector, OkFluxTimeout
from edge.safety.policy import has_unvalidated_chf_risk, is_protected_by_ae_alone
from edge.safety.thermal_monitor import STALE_TIMEOUT_S, ReadingSchedule, ThermalMonitor
from edge.status import AlarmType, Prediction, State

LIVE_SCHEDULE = ReadingSchedule()


class AlarmEvaluator:
    """Compares the recorded measurements with the limits of `rig`. Thermocouple readings follow `schedule`.

    `manifest` describes the model, if there is one.
    `reference_error_w_cm2`, the possible error of uncalibrated thermocouples, is added to the disagreement tolerance.
    """

    def __init__(
        self,
        rig: Rig,
        manifest: Manifest | None,
        *,
        reference_error_w_cm2: float = 0.0,
        schedule: ReadingSchedule = LIVE_SCHEDULE,
    ) -> None:
        self._limits = limits = rig.alarms
        self._expiry_s, self._start_s = rig.live.flux_expiry_s, schedule.start_s
        self.thermal = ThermalMonitor(rig, schedule, reference_error_w_cm2)
        self.expects_predictions = manifest is not None  # `backtest` clears it where a run holds no waveforms
        self._tolerance_w_cm2 = limits.disagreement_w_cm2 + reference_error_w_cm2
        self.chf_risk = ChfRiskMonitor(limits.chf_risk_limit, has_unvalidated_chf_risk(manifest))
        self.flux_loss = FluxLossDetector(limits)
        self._ok_timeout = OkFluxTimeout(limits, schedule.start_s) if is_protected_by_ae_alone(rig) else None
        self._last_evaluation_s = self._last_block_s = schedule.start_s
        self._last_prediction_s = -math.inf
        self._source_failure: str | None = None
        self._ae_error: str | None = None
        self._prediction: Prediction | None = None
        self._upper_bound_w_cm2 = math.nan
        self._ae_fault_timer = FaultDebouncer(limits.sensor_timeout_s)
        # One faulty reading never raises an alarm, even in a slow log.
        self._probe_fault_timer = FaultDebouncer(max(limits.sensor_timeout_s, 1.75 * schedule.interval_s))
        self._disagreement_timer = FaultDebouncer(limits.disagreement_s)

    def record_block(self, now_s: float, error_message: str | None) -> None:
        """Record that the AE input delivered data at `now_s`. `error_message` is its active fault."""
        self._last_block_s, self._ae_error = now_s, error_message
        if error_message:
            self._prediction = None

    def record_source_failure(self, error_message: str) -> None:
        """Record that the AE input has stopped permanently, which raises `ae_lost` with no timeout."""
        self._source_failure = error_message

    def record_predictions(self, time_s: float, predictions: Sequence[Prediction]) -> None:
        """Record one batch's `predictions`, the last at `time_s`. Flagged values count against the limit too."""
        self._last_prediction_s, self._prediction = time_s, predictions[-1]
        upper_bounds = map(self._get_upper_bound_w_cm2, predictions)
        self._upper_bound_w_cm2 = max((bound for bound in upper_bounds if not math.isnan(bound)), default=math.nan)
        self.chf_risk.record_predictions(time_s, predictions)
        if self._ok_timeout:
            self._ok_timeout.record_predictions(time_s, predictions)

    def get_sensor_error(self, now_s: float, requires_ae: bool) -> str | None:
        """Return why the thermocouples, or the AE input if `requires_ae`, cannot protect a heater, or None."""
        error_message = (self.get_ae_error(now_s) if requires_ae else None) or self.thermal.get_reading_error(now_s)
        has_started = self.thermal.has_started and (self._last_block_s > self._start_s or not requires_ae)
        return error_message or (None if has_started else "The sensors are still starting. Try again in a second.")

    def get_prediction(self, now_s: float) -> Prediction | None:
        """Return the latest prediction, or None if it has expired at `now_s`."""
        return self._prediction if now_s - self._last_prediction_s <= self._expiry_s else None

    def get_ae_error(self, now_s: float) -> str | None:
        """Return the AE input's fault at `now_s`, or None."""
        if self._source_failure:
            return self._source_failure
        if now_s - self._last_block_s > STALE_TIMEOUT_S:
            return "No usable data is coming from the AE input."
        return self._ae_error

    def evaluate_alarms(self, now_s: float, is_armed: bool = False) -> dict[AlarmType, str]:
        """Advance the timers to `now_s`, and return the cause of each active alarm, the most severe first."""
        elapsed_s, self._last_evaluation_s = now_s - self._last_evaluation_s, now_s
        prediction, state = self.get_prediction(now_s), self.thermal.get_state(now_s)
        reference = state.flux_w_cm2 if state else math.nan
        causes = self.thermal.evaluate_alarms(now_s, elapsed_s, is_armed)
        causes |= evaluate_flux_limit(self._limits, self._upper_bound_w_cm2 if prediction else math.nan, reference)
        if prediction:
            causes |= self.chf_risk.evaluate_limit()
        causes |= self._compare_sources(prediction, reference, elapsed_s)
        ae_state, is_expected = prediction.state if prediction else State.NO_HITS, self.expects_predictions
        if self._ok_timeout:
            loss_cause = self._ok_timeout.detect_loss(now_s, elapsed_s, ae_state, is_armed and is_expected)
        else:
            loss_cause = self.flux_loss.detect_loss(ae_state, reference if is_expected else math.nan, elapsed_s)
        if loss_cause:
            causes[AlarmType.AE_LOST] = loss_cause
        for alarm, timer, error_message in (
            (AlarmType.AE_LOST, self._ae_fault_timer, self.get_ae_error(now_s)),
            (AlarmType.PROBES_LOST, self._probe_fault_timer, self.thermal.get_reading_error(now_s)),
        ):
            if timer.update_state(error_message is not None, elapsed_s) and error_message:
                causes[alarm] = error_message
        if self._source_failure:
            causes[AlarmType.AE_LOST] = self._source_failure
        return causes

    def _get_upper_bound_w_cm2(self, prediction: Prediction) -> float:
        # Weak coupling can prolong the warm-up past the limit, and with no thermocouples nothing else enforces it.
        if self._ok_timeout and prediction.state is State.WARMING_UP:
            return prediction.warm_up_high_w_cm2
        return prediction.flux_w_cm2 if math.isnan(prediction.high_w_cm2) else prediction.high_w_cm2

    def _compare_sources(
        self, prediction: Prediction | None, reference: float, elapsed_s: float
    ) -> dict[AlarmType, str]:
        """Return the alarms for a `prediction` that contradicts the `reference` flux. Either sensor may be at fault."""
        causes = {}
        confident = prediction if prediction and prediction.state in TRUSTED_STATES else None
        disagrees = confident is not None and self._detect_disagreement(confident, reference)
        if self._disagreement_timer.update_state(disagrees, elapsed_s) and confident:
            causes[AlarmType.DISAGREEMENT] = (
                f"AE reads {confident.flux_w_cm2:.0f} W/cm2 and the thermocouples {reference:z.0f}. Check the "
                "thermocouples' seating and calibration, the AE sensor's coupling, and that the model is for this rig."
            )
        return causes

    def _detect_disagreement(self, prediction: Prediction, reference: float) -> bool:
        low, high = prediction.low_w_cm2, prediction.high_w_cm2
        if math.isnan(low):
            low = high = prediction.flux_w_cm2
        return reference < low - self._tolerance_w_cm2 or reference > high + self._tolerance_w_cm2
