"""The path from hits and heater states to predictions and alarms. It depends on no sample source or recording."""

from collections.abc import Callable, Sequence

from edge.model.manifest import Manifest
from edge.model.predictor import Predictor
from edge.rig import Rig
from edge.safety.evaluator import LIVE_SCHEDULE, AlarmEvaluator
from edge.safety.interlock import Interlock
from edge.safety.policy import get_tripping_alarms
from edge.safety.supervisor import SafetySupervisor
from edge.safety.thermal_monitor import ReadingSchedule
from edge.signal.hit import Hit
from edge.status import HealthFault, Prediction, RuntimeEvent
from edge.thermal.readings import HeaterState


class AlarmPipeline:
    """Evaluates the alarms of `rig` on live or stored measurements.

    `get_time_s` returns the run clock's time, and `publish_event` must not block. `reference_error_w_cm2` is the
    possible error of uncalibrated thermocouples, whose readings follow `schedule`.

    For stored runs, `manifest` is that of the caller's predictions, and `assume_armed` replaces `interlock`.
    """

    def __init__(
        self,
        rig: Rig,
        predictor: Predictor | None = None,
        *,
        manifest: Manifest | None = None,
        get_time_s: Callable[[], float],
        publish_event: Callable[[RuntimeEvent], None],
        reference_error_w_cm2: float = 0.0,
        interlock: Interlock | None = None,
        schedule: ReadingSchedule = LIVE_SCHEDULE,
        assume_armed: bool = False,
    ) -> None:
        self._predictor, self._get_time_s = predictor, get_time_s
        manifest = predictor.manifest if predictor else manifest
        evaluator = AlarmEvaluator(rig, manifest, reference_error_w_cm2=reference_error_w_cm2, schedule=schedule)
        tripping_alarms = get_tripping_alarms(rig.alarms, has_model=manifest is not None)
        self.supervisor = SafetySupervisor(
            evaluator, tripping_alarms, interlock, get_time_s, publish_event, assume_armed
        )

    def process_hits(
        self, hits: Sequence[Hit], *, has_samples: bool = True, error_message: str | None = None
    ) -> list[Prediction]:
        """Evaluate the alarms on one batch of `hits`, and return their predictions: none without a model.

        `has_samples` is whether the source delivered valid samples, and `error_message` is its active fault.
        """
        predictions = self._predictor.predict_batch(hits) if self._predictor else []
        hit_times_s = [hit.time_s for hit in hits]
        self.process_predictions(hit_times_s, predictions, has_samples=has_samples, error_message=error_message)
        return predictions

    def process_predictions(
        self,
        hit_times_s: Sequence[float],
        predictions: Sequence[Prediction],
        *,
        has_samples: bool = True,
        error_message: str | None = None,
    ) -> None:
        """Evaluate the alarms as `process_hits` does, on hits at `hit_times_s` whose `predictions` already exist."""
        with self.supervisor.lock_and_evaluate() as evaluator:
            if has_samples or error_message:
                evaluator.record_block(self._get_time_s(), error_message)
            if hit_times_s:
                evaluator.thermal.record_hits(hit_times_s[-1], len(hit_times_s))
            if predictions:
                evaluator.record_predictions(hit_times_s[-1], predictions)

    def process_heater_state(
        self, state: HeaterState, error_message: str | None = None, chip_c: Sequence[float] = ()
    ) -> HealthFault | None:
        """Evaluate the alarms on one thermocouple `state`, and return why it does not describe the block, or None.

        `error_message` is the thermocouples' active fault, and `chip_c` the MAX31855s' temperatures.
        """
        with self.supervisor.lock_and_evaluate() as evaluator:
            evaluator.thermal.record_reading(state, error_message, chip_c)
            return evaluator.thermal.plausibility_fault

    def process_source_failure(self, cause: str) -> None:
        """Raise `ae_lost` and open the interlock. `cause` is a clause with no full stop."""
        with self.supervisor.lock_and_evaluate() as evaluator:
            evaluator.record_source_failure(f"{cause}.")
        self.supervisor.disarm(cause)
