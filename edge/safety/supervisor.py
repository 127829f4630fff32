"""Latches alarms and controls the interlock.

The thread that records a measurement also evaluates the alarms and drives the pin low, so a trip is never queued. Each
evaluation checks the age of both sensors' data, so the AE thread and the thermocouple thread detect each other's stall.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from edge.errors import UserError
from edge.safety.evaluator import AlarmEvaluator
from edge.safety.interlock import Interlock
from edge.status import AlarmEvent, AlarmType, Event, HealthFault, Prediction, RuntimeEvent


class SafetySnapshot(NamedTuple):
    """The supervisor's state at `time_s` on the run clock."""

    time_s: float
    interlock_state: str  # as in `Status.interlock`
    alarm_events: tuple[AlarmEvent, ...]  # the latched alarms, in the order raised
    prediction: Prediction | None
    ae_error: str | None
    probe_error: str | None
    flux_fault: HealthFault | None
    has_chf_warning: bool


class SafetySupervisor:
    """Opens `interlock` when `evaluator` raises one of `tripping_alarms`. It is thread-safe.

    `get_time_s` returns the run clock's time. `publish_event` is called with the lock held, and must not block.
    With `assume_armed`, the alarms are evaluated as if the heater were always armed.
    """

    def __init__(
        self,
        evaluator: AlarmEvaluator,
        tripping_alarms: set[AlarmType],
        interlock: Interlock | None,
        get_time_s: Callable[[], float],
        publish_event: Callable[[RuntimeEvent], None],
        assume_armed: bool = False,
    ) -> None:
        self._assume_armed = assume_armed
        self._evaluator, self._tripping_alarms, self._interlock = evaluator, tripping_alarms, interlock
        self._get_time_s, self._publish_event = get_time_s, publish_event
        self._lock = threading.Lock()
        self._latched_events: dict[AlarmType, AlarmEvent] = {}  # each with its first cause, in the order raised

    def get_snapshot(self) -> SafetySnapshot:
        """Return the current state, without evaluating the alarms."""
        with self._lock:
            now_s = self._get_time_s()
            return SafetySnapshot(
                time_s=now_s,
                interlock_state=self._get_interlock_state(),
                alarm_events=tuple(self._latched_events.values()),
                prediction=self._evaluator.get_prediction(now_s),
                ae_error=self._evaluator.get_ae_error(now_s),
                probe_error=self._evaluator.thermal.get_reading_error(now_s),
                flux_fault=self._evaluator.flux_loss.fault,
                has_chf_warning=self._evaluator.chf_risk.is_warning,
            )

    @contextmanager
    def lock_and_evaluate(self) -> Iterator[AlarmEvaluator]:
        """Hold the lock and yield the evaluator. On exit, latch new alarms and open the interlock if one trips."""
        with self._lock:
            yield self._evaluator
            self._latch_new_alarms()

    def evaluate_alarms(self) -> None:
        """Latch new alarms, such as a sensor timeout, and open the interlock if one trips."""
        with self._lock:
            self._latch_new_alarms()

    def arm(self) -> str:
        """Arm the interlock and return the reply, or raise `UserError` with the reason for refusing."""
        if self._interlock is None:
            raise UserError("There is no interlock. Set gpio under [interlock] in the rig file.")
        with self._lock:
            self._latch_new_alarms()
            if self._interlock.is_armed:
                return "Already armed."
            if error_message := self._interlock.arming_error or self._get_arming_error():
                raise UserError(error_message)
            self._interlock.arm()
            return self._log_event("interlock", "Armed: the heater may run.")

    def disarm(self, reason: str = "Disarmed") -> str:
        """Open the interlock, and return the reply, which begins with `reason` if it was armed."""
        with self._lock:
            if self._interlock is None:
                return "There is no interlock, so the heater is not controlled from here."
            return (
                self._log_event("interlock", f"{reason}: the heater is off.")
                if self._open_interlock()
                else "Already open."
            )

    def acknowledge_alarms(self) -> str:
        """Clear the inactive alarms and return the reply; raise `UserError` if any is active. It never arms."""
        with self._lock:
            active_causes = self._latch_new_alarms()
            cleared_alarms = [alarm for alarm in self._latched_events if alarm not in active_causes]
            for alarm in cleared_alarms:
                del self._latched_events[alarm]
            text = (
                self._log_event("ack", f"Cleared {', '.join(cleared_alarms)}.")
                if cleared_alarms
                else "Nothing was cleared."
            )
            if active_causes:
                raise UserError(f"{text} Still present: {', '.join(active_causes)}.")
            return text

    def _latch_new_alarms(self) -> dict[AlarmType, str]:
        is_armed = self._assume_armed or (self._interlock is not None and self._interlock.is_armed)
        active_causes = self._evaluator.evaluate_alarms(self._get_time_s(), is_armed)
        new_alarms = [alarm for alarm in active_causes if alarm not in self._latched_events]
        new_trips = [alarm for alarm in new_alarms if alarm in self._tripping_alarms]
        has_tripped = bool(new_trips) and self._open_interlock()
        if warning_event := self._evaluator.chf_risk.update_warning(self._get_time_s()):
            self._publish_event(warning_event)
        for alarm in new_alarms:
            self._latched_events[alarm] = event = AlarmEvent(self._get_time_s(), alarm, active_causes[alarm])
            self._publish_event(event)
        if has_tripped:
            self._log_event("interlock", f"Tripped by {new_trips[0]}: the heater is off.")
        return active_causes

    def _get_interlock_state(self) -> str:
        if self._interlock is None:
            return "off"
        if self._interlock.is_armed:
            return "armed"
        return "tripped" if self._tripping_alarms & set(self._latched_events) else "open"

    def _get_arming_error(self) -> str | None:
        for alarm, event in self._latched_events.items():
            if alarm in self._tripping_alarms:
                return f"An alarm is latched; clear it with ack once its cause has gone. {event.text}"
        return self._evaluator.get_sensor_error(
            self._get_time_s(), requires_ae=AlarmType.AE_LOST in self._tripping_alarms
        )

    def _open_interlock(self) -> bool:
        """Drive the pin low, and return whether the interlock was armed."""
        if self._interlock is None:
            return False
        was_armed = self._interlock.is_armed
        self._interlock.open()
        return was_armed

    def _log_event(self, kind: str, text: str) -> str:
        self._publish_event(Event(self._get_time_s(), kind, text))
        return text
