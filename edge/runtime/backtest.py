"""Passes a stored run through the live alarm pipeline, as if the heater were armed from the first valid reading."""

import heapq
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

import msgspec

from edge.drivers.max31855 import ACCURACY_C
from edge.errors import UserError
from edge.model.file import Model
from edge.model.replay import replay_run
from edge.rig import Rig
from edge.runs import Run
from edge.runtime.alarm_pipeline import AlarmPipeline
from edge.runtime.stored_readings import StoredReadings
from edge.safety.flux_loss import NO_TRUSTED_FLUX_TEXT
from edge.safety.policy import get_arming_error, get_tripping_alarms, is_protected_by_ae_alone
from edge.safety.thermal_monitor import ReadingSchedule
from edge.status import CHF_WARNING_KIND, AlarmEvent, AlarmType, Prediction, RuntimeEvent, State
from edge.system.progress import track_progress
from edge.thermal.readings import compute_max_flux_error_w_cm2

_TICK_S = 0.1  # the longest interval between evaluations
_MAX_TICKED_GAP_S = 700.0  # longer than any timer in a rig file

Step = tuple[float, Callable[[], object]]  # a time on the run clock, and the call that is due then


class BacktestAlarm(msgspec.Struct, frozen=True):
    """The first occurrence of an alarm, or of the `chf_risk` warning."""

    time_s: float
    kind: str  # an `AlarmType`, or `CHF_WARNING_KIND`
    text: str
    trips: bool


class BacktestResult(msgspec.Struct, frozen=True):
    alarms: list[BacktestAlarm]  # in time order
    not_evaluated: dict[str, str]  # by kind, with the reason
    notes: list[str]


def backtest_run(run: Run, rig: Rig, model: Model | None) -> BacktestResult:
    """Return the alarms that `rig` and `model` raise on `run`. Raises `UserError` if none can be evaluated."""
    return _Backtest(run, rig, model).evaluate_run()


def format_backtest(result: BacktestResult) -> str:
    """Return `result` as lines of text, which end with the first trip."""
    lines = [
        f"{alarm.time_s:8.1f} s  {'TRIPS' if alarm.trips else 'warns'}  {alarm.kind}: {alarm.text}"
        for alarm in result.alarms
    ]
    for reason in dict.fromkeys(result.not_evaluated.values()):
        names = ", ".join(alarm for alarm, text in result.not_evaluated.items() if text == reason)
        lines.append(f"Not evaluated: {names} ({reason}).")
    lines += [f"Note: {note}" for note in result.notes]
    if trip := next((alarm for alarm in result.alarms if alarm.trips), None):
        return "\n".join([*lines, f"The interlock would have tripped at {trip.time_s:.1f} s, on {trip.kind}."])
    return "\n".join([*lines, "None of the evaluated alarms would have tripped the interlock."])


class _Backtest:
    def __init__(self, run: Run, rig: Rig, model: Model | None) -> None:
        self._run, self._rig, self._requested_model = run, rig, model
        self._model = model if run.info.has_ae_input else None
        self._readings = readings = StoredReadings(run, rig)
        spans_s = [next(run.query(f"SELECT min(time_s), max(time_s) FROM {name}")) for name in ("hits", "temperatures")]
        self._is_live = readings.is_live or run.info.origin == "recorded" or "counters" in run.info.notes
        self._is_ae_alone = is_protected_by_ae_alone(rig)
        if self._is_ae_alone:  # silence counts too, so the run starts when it was armed
            spans_s.append(tuple(event.time_s for event in run.events() if event.kind == "interlock"))
        if not (times_s := [time_s for span_s in spans_s for time_s in span_s if time_s is not None]):
            raise UserError(f"{run.path} has no hits and no temperatures, so no alarm can be evaluated.")
        self._hit_span_s, self._end_s = spans_s[0], max(times_s)
        self._now_s = self._start_s = min(times_s)
        self._alarms: dict[str, BacktestAlarm] = {}
        self._tripping_alarms = get_tripping_alarms(rig.alarms, self._model is not None)
        self._missing_waveform_count = self._missing_risk_count = self._prediction_count = 0
        # A gap in a live run is a silent bus, unless the recorder dropped readings.
        has_drops = bool(run.info.notes.get("counters", {}).get("unrecorded_temperatures"))
        self._allows_gaps = has_drops or not (readings.is_live and readings.columns)
        self._pipeline = AlarmPipeline(
            rig,
            manifest=self._model.manifest if self._model else None,
            get_time_s=lambda: self._now_s,
            publish_event=self._record_event,
            reference_error_w_cm2=compute_max_flux_error_w_cm2(rig, ACCURACY_C) if run.info.uncalibrated else 0.0,
            schedule=ReadingSchedule(self._start_s, readings.interval_s, self._allows_gaps),
            assume_armed=True,
        )

    def evaluate_run(self) -> BacktestResult:
        reading_steps: Iterator[Step] = (
            (due_s, partial(self._pipeline.process_heater_state, state, error_message, chip_c))
            for due_s, state, error_message, chip_c in (() if self._is_ae_alone else self._readings)
        )
        steps = heapq.merge(self._iter_hit_steps(), reading_steps, self._iter_ae_fault_steps(), key=itemgetter(0))
        if not self._is_live:
            self._expect_predictions(False)  # a separate AE recorder may have started after the logger
        with track_progress("Backtesting", self._end_s - self._start_s) as advance_progress:
            for due_s, execute_step in steps:
                advance_progress(max(due_s - self._now_s, 0))
                self._advance_clock(due_s)
                execute_step()
        if self._is_live and (events := self._run.events()):
            self._advance_clock(events[-1].time_s + _TICK_S)  # a silent bus leaves no rows up to its alarm
        reasons_by_kind = self._get_unevaluated_reasons()
        not_evaluated = {kind: text for kind, text in reasons_by_kind.items() if text and kind not in self._alarms}
        if len(not_evaluated) == len(reasons_by_kind):
            reasons = "; ".join(dict.fromkeys(not_evaluated.values()))
            raise UserError(f"No alarm can be evaluated on {self._run.path}: {reasons}.")
        return BacktestResult(list(self._alarms.values()), not_evaluated, list(self._iter_notes()))

    def _record_event(self, event: RuntimeEvent) -> None:
        kind, text = (event.alarm, event.cause) if isinstance(event, AlarmEvent) else (event.kind, event.text)
        if isinstance(event, AlarmEvent) or kind == CHF_WARNING_KIND:
            alarm = BacktestAlarm(round(event.time_s, 3), kind, text, trips=kind in self._tripping_alarms)
            self._alarms.setdefault(kind, alarm)

    def _advance_clock(self, due_s: float) -> None:
        """Evaluate the timers up to `due_s`. A run stores no empty blocks, so the AE input counts as working."""
        last_tick_s = min(due_s, self._now_s + _MAX_TICKED_GAP_S)
        while self._now_s + 1.01 * _TICK_S < last_tick_s:
            self._now_s += _TICK_S
            self._pipeline.process_predictions((), ())
        self._now_s = max(self._now_s, due_s)
        self._pipeline.process_predictions((), ())

    def _expect_predictions(self, is_expected: bool) -> None:
        with self._pipeline.supervisor.lock_and_evaluate() as evaluator:
            evaluator.expects_predictions = is_expected and self._model is not None

    def _iter_hit_steps(self) -> Iterator[Step]:
        if self._model is None:
            for (time_s,) in self._run.query("SELECT time_s FROM hits ORDER BY id"):
                yield time_s, partial(self._pipeline.process_predictions, [time_s], ())
            return
        has_same_model = self._run.info.model == self._model.checksum
        stored_rows = self._run.query("SELECT flux_w_cm2, low_w_cm2, high_w_cm2, state FROM hits ORDER BY id")
        for (time_s, prediction), (*values, state) in zip(replay_run(self._model, self._run), stored_rows, strict=True):
            # The live predictions survive dropped waveforms, and include the hits from before `record start`.
            # They are stored without chf_risk or a bound during warm-up, so those are always recomputed.
            if has_same_model and state is not None and not state == prediction.state == State.WARMING_UP:
                flux, low, high = (math.nan if value is None else value for value in values)
                self._missing_risk_count += prediction.state is State.NO_WAVEFORM and self._model.manifest.has_chf_risk
                prediction = Prediction(flux, low, high, State(state), prediction.chf_risk)
            yield time_s, partial(self._process_prediction, time_s, prediction)
        if not self._is_live and self._hit_span_s[1] is not None:
            yield self._hit_span_s[1], partial(self._expect_predictions, False)

    def _process_prediction(self, time_s: float, prediction: Prediction) -> None:
        has_waveform = prediction.state is not State.NO_WAVEFORM
        self._prediction_count += has_waveform
        self._missing_waveform_count += not has_waveform
        self._expect_predictions(has_waveform)
        self._pipeline.process_predictions([time_s], [prediction])

    def _iter_ae_fault_steps(self) -> Iterator[Step]:
        """Yield the first recorded failure of the AE input. Its invalid blocks were not stored."""
        for time_s, kind, text in self._run.events():
            alarm, _, cause = text.partition(": ")
            if kind == "alarm" and alarm == AlarmType.AE_LOST and not cause.startswith(NO_TRUSTED_FLUX_TEXT):
                yield time_s, partial(self._pipeline.process_source_failure, cause.removesuffix("."))
                return

    def _get_unevaluated_reasons(self) -> dict[str, str | None]:
        """Return, for each kind of alarm, why the run cannot test it, or None if it can."""
        readings, thermal_reason, wall_reason, ae_reason = self._readings, None, None, None
        if not readings.has_flux:
            thermal_reason = (
                "the run has no thermocouple readings" if self._rig.block else "the rig file has no [block]"
            )
        elif not readings.has_wall:
            wall_reason = (
                "the rig file has no surface_position_mm" if readings.columns else "the run has no wall temperature"
            )
        if not self._run.info.has_ae_input:
            ae_reason = "the run has no AE input"
        elif self._model is None:
            ae_reason = "there is no --model"
        elif not self._prediction_count and (self._missing_waveform_count or not self._is_live):
            ae_reason = "the run has no waveforms"
        flux_reason = thermal_reason and ae_reason and f"{thermal_reason}, and {ae_reason}"
        if self._rig.alarms.flux_limit_w_cm2 is None:
            flux_reason = "the rig file has no flux_limit_w_cm2"
        reasons: dict[str, str | None] = {
            AlarmType.RUNAWAY: thermal_reason or wall_reason,
            AlarmType.WALL_LIMIT: thermal_reason or wall_reason,
            AlarmType.FLUX_LIMIT: flux_reason,
            AlarmType.FLUX_NEAR: flux_reason,
            AlarmType.DISAGREEMENT: ae_reason or thermal_reason,
            AlarmType.AE_LOST: None if self._is_live else ae_reason or (None if self._is_ae_alone else thermal_reason),
            AlarmType.PROBES_LOST: thermal_reason or (None if readings.columns else "only the stored flux was used"),
        }
        has_chf_risk = self._requested_model is not None and self._requested_model.manifest.has_chf_risk
        if has_chf_risk:
            reasons[CHF_WARNING_KIND] = ae_reason
        if self._rig.alarms.chf_risk_limit is not None:
            reasons[AlarmType.CHF_RISK_LIMIT] = ae_reason or (None if has_chf_risk else "the model has no chf_risk")
        return reasons

    def _iter_notes(self) -> Iterator[str]:
        readings, model = self._readings, self._requested_model
        if error_message := get_arming_error(self._rig, model.manifest if model else None, simulated_chips=True):
            yield f"A live runtime would refuse to arm. {error_message}"
        if model and model.manifest.simulated and self._run.info.origin != "simulated":
            yield "The model was trained on simulated data, and this run is not simulated."
        if readings.has_flux and not readings.columns:
            yield "The run's stored flux and wall temperature were used, and not the rig file's geometry."
        if readings.has_changed_flux:
            yield "The rig file's geometry or conductivity differs from the run's, so the flux was recomputed."
        if readings.has_flux and readings.interval_s > 1:
            yield f"The log has a row every {readings.interval_s:.3g} s. A live runtime can trip that much earlier."
        if readings.gap_s and self._allows_gaps:
            yield f"The log has {readings.gap_s:.1f} s of gaps, in which no thermocouple alarm was evaluated."
        if self._missing_waveform_count:
            yield f"{self._missing_waveform_count} hits have no waveform, so AE alarms were not evaluated there."
        if self._missing_risk_count:
            yield f"{self._missing_risk_count} hits have no waveform, so chf_risk was not evaluated there."
        first_s, last_s = self._hit_span_s
        if self._prediction_count and not self._is_live and readings.has_flux:
            yield f"The model's alarms were evaluated from the first hit to the last: {first_s:.1f} to {last_s:.1f} s."
