"""Routes blocks, temperatures and commands through the alarm pipeline to the sinks. No method waits for I/O."""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import assert_never

from edge.acquisition.hit_extractor import HitExtractor
from edge.acquisition.source import SampleBatch, SampleSource
from edge.console.commands import Command, CommandName
from edge.drivers.board import Clock
from edge.drivers.probes import ProbeReading
from edge.errors import UserError
from edge.model.predictor import Predictor
from edge.recording.manager import RecordingManager
from edge.rig import Rig
from edge.runs import TemperatureRow
from edge.runtime.alarm_pipeline import AlarmPipeline
from edge.runtime.session import Session
from edge.runtime.sink import OutputSink
from edge.safety.interlock import Interlock
from edge.safety.policy import get_trip_flux_w_cm2, has_unvalidated_chf_risk
from edge.safety.supervisor import SafetySnapshot
from edge.safety.thermal_monitor import STALE_TIMEOUT_S
from edge.status import HealthFault, RuntimeEvent, State, Status, make_nan_prediction
from edge.thermal.readings import HeaterState, ThermalReading, compute_thermal_state

STATUS_INTERVAL_S = 1.0
_HIT_RATE_WINDOW_S = 2.0


@dataclass(frozen=True, kw_only=True)
class RuntimeResources:
    """What the composition root has opened and checked."""

    rig: Rig
    clock: Clock
    simulated: bool
    source: SampleSource  # the runtime uses its attributes and counters; the main loop reads it
    predictor: Predictor | None
    model_checksum: str | None
    offsets_c: Sequence[float] | None
    reference_error_w_cm2: float  # the possible error of uncalibrated thermocouples; 0 after calibration
    interlock: Interlock | None


class Runtime:
    """Call it from one thread, apart from `process_reading` and `process_source_failure`."""

    def __init__(
        self,
        resources: RuntimeResources,
        sink: OutputSink,
        recording: RecordingManager,
        get_date: Callable[[], datetime],
    ) -> None:
        self._resources, self._sink, self._clock = resources, sink, resources.clock
        self.recording = recording
        self._session = Session(sink, recording, resources.clock, get_date)
        self._extractor = HitExtractor(resources.rig.sensor, resources.source.acquisition)
        self._pipeline = AlarmPipeline(
            resources.rig,
            resources.predictor,
            get_time_s=resources.clock.get_time_s,
            publish_event=self._publish_safety_event,
            reference_error_w_cm2=resources.reference_error_w_cm2,
            interlock=resources.interlock,
        )
        self.supervisor = self._pipeline.supervisor
        self._source_fault: HealthFault | None = None
        self._thermal: ThermalReading | None = None
        self._faulty_reading_count = 0
        self._hit_times_s: deque[float] = deque()
        self._next_status_s = STATUS_INTERVAL_S
        self._is_status_pending = False

    def process_batch(self, batch: SampleBatch) -> None:
        """Extract the hits of `batch`, predict, evaluate the alarms, and then publish and record."""
        self._source_fault = fault = batch.fault
        hits = [hit for block in batch.blocks for hit in self._extractor.extract_hits(block)]
        predictions = self._pipeline.process_hits(
            hits, has_samples=bool(batch.blocks), error_message=fault.text if fault else None
        )
        if predictions:
            self._sink.publish_flux(hits[-1].time_s, predictions[-1])
        if recorder := self.recording.active_recorder:
            for index, hit in enumerate(hits):
                recorder.add_hit(hit, predictions[index] if predictions else None)
        self._hit_times_s.extend(hit.time_s for hit in hits)

    def process_reading(self, reading: ProbeReading) -> None:
        """Compute the heater's state from `reading`, evaluate the alarms, and then record."""
        thermal = compute_thermal_state(
            reading.time_s, reading.celsius, reading.faults, self._resources.rig, self._resources.offsets_c
        )
        error_message = thermal.faults[0].text if thermal.faults else None
        if fault := self._pipeline.process_heater_state(thermal.state, error_message, reading.celsius):
            unknown_state = HeaterState(reading.time_s, math.nan, math.nan)
            thermal = thermal._replace(state=unknown_state, faults=[*thermal.faults, fault])
        self._thermal = thermal
        if thermal.faults:
            self._faulty_reading_count += 1
        if recorder := self.recording.active_recorder:
            _, flux_w_cm2, wall_c = thermal.state
            recorder.add_temperatures(
                TemperatureRow(reading.time_s, reading.celsius, flux_w_cm2, wall_c, reading.frames)
            )

    def process_source_failure(self, cause: str) -> None:
        """Raise `ae_lost` and open the interlock. `cause` is the source's `failure`."""
        self._pipeline.process_source_failure(cause)

    def process_tick(self) -> None:
        """Evaluate the alarms, and publish a status if one is due. Call it after each batch or read timeout."""
        self.supervisor.evaluate_alarms()
        now_s = self._clock.get_time_s()
        if now_s >= self._next_status_s:
            self._next_status_s = (now_s // STATUS_INTERVAL_S + 1) * STATUS_INTERVAL_S
            self._is_status_pending = True
            self._session.log_background_events()
            while self._hit_times_s and self._hit_times_s[0] < now_s - _HIT_RATE_WINDOW_S:
                self._hit_times_s.popleft()
        if self._is_status_pending:
            self._is_status_pending = False
            status, faults = self._build_status()
            self._session.log_new_faults(faults)
            self._sink.publish_status(status)

    def execute_command(self, command: Command) -> tuple[bool, str]:
        """Execute `command`. Returns whether it succeeded, and the reply."""
        if command.name != CommandName.CLOCK:
            self._is_status_pending = True
        try:
            return True, self._dispatch_command(command)
        except UserError as error:
            return False, str(error)

    def get_status(self) -> Status:
        """Return a snapshot. It evaluates no alarm, publishes no event and changes no state."""
        return self._build_status()[0]

    def get_totals(self) -> Counter[str]:
        """Return the hit and drop counts since start-up, by counter name."""
        return self._get_counters() + self.recording.drop_counts

    def close(self) -> None:
        """Open the interlock, then close the runs. Raises `UserError` if a run is incomplete."""
        self.supervisor.disarm("Stopping")
        self.recording.close()

    def _dispatch_command(self, command: Command) -> str:
        match command.name:
            case CommandName.STATUS:
                return ""
            case CommandName.ARM:
                return self.supervisor.arm()
            case CommandName.DISARM:
                return self.supervisor.disarm()
            case CommandName.ACK:
                return self.supervisor.acknowledge_alarms()
            case CommandName.MARK:
                return self._session.add_mark(command.text)
            case CommandName.RECORD_START:
                return self._session.start_recording(self.supervisor.get_snapshot().alarm_events, self._get_counters)
            case CommandName.RECORD_STOP:
                return self._session.stop_recording()
            case CommandName.CLOCK:
                return self._session.record_client_date(command.text)
            case unhandled_name:
                assert_never(unhandled_name)

    def _build_status(self) -> tuple[Status, list[HealthFault]]:
        resources, safety, thermal = self._resources, self.supervisor.get_snapshot(), self._thermal
        rig, now_s, recorder = resources.rig, safety.time_s, self.recording.active_recorder
        if thermal and now_s - thermal.state.time_s > STALE_TIMEOUT_S:
            thermal = None
        faults, predictor = self._collect_faults(safety, thermal), resources.predictor
        prediction = make_nan_prediction(State.SENSOR_FAULT) if safety.ae_error else safety.prediction
        prediction = prediction or make_nan_prediction(State.NO_HITS if predictor else State.NO_MODEL)
        recent_hit_count = sum(time_s >= now_s - _HIT_RATE_WINDOW_S for time_s in self._hit_times_s)
        status = Status(
            time_s=now_s,
            simulated=resources.simulated,
            state=prediction.state,
            flux_w_cm2=_nan_to_none(prediction.flux_w_cm2),
            low_w_cm2=_nan_to_none(prediction.low_w_cm2),
            high_w_cm2=_nan_to_none(prediction.high_w_cm2),
            coupling_db=_nan_to_none(prediction.coupling_db),
            chf_risk=_nan_to_none(prediction.chf_risk),
            chf_warning=safety.has_chf_warning,
            chf_risk_unvalidated=has_unvalidated_chf_risk(predictor.manifest if predictor else None),
            reference_w_cm2=_nan_to_none(thermal.state.flux_w_cm2) if thermal else None,
            uncalibrated=bool(rig.probes) and resources.offsets_c is None,
            limit_w_cm2=rig.alarms.flux_limit_w_cm2,
            trip_w_cm2=get_trip_flux_w_cm2(rig.alarms),
            wall_c=_nan_to_none(thermal.state.wall_c) if thermal else None,
            probes_c=tuple(map(_nan_to_none, thermal.probes_c)) if thermal else (None,) * len(rig.probes),
            hit_rate_hz=recent_hit_count / min(max(now_s, STATUS_INTERVAL_S), _HIT_RATE_WINDOW_S),
            interlock=safety.interlock_state,
            alarms=tuple(str(event.alarm) for event in safety.alarm_events),
            faults=tuple(fault.name for fault in faults),
            dropped=dict(self._get_drop_counts() + self.recording.drop_counts),
            recording=recorder.path.name if recorder else None,
            model=resources.model_checksum,
        )
        return status, faults

    def _collect_faults(self, safety: SafetySnapshot, thermal: ThermalReading | None) -> list[HealthFault]:
        faults = [*(thermal.faults if thermal else []), *self.recording.faults, *self._sink.get_faults()]
        if safety.flux_fault:
            faults.append(safety.flux_fault)
        if safety.probe_error and not thermal:
            faults.append(HealthFault("probes_silent", safety.probe_error))
        if safety.ae_error:
            timeout_fault = HealthFault(self._resources.source.timeout_fault_name, safety.ae_error)
            faults.insert(0, self._source_fault or timeout_fault)
        return faults

    def _get_drop_counts(self) -> Counter[str]:
        probe_counts = Counter(probe_readings=self._faulty_reading_count)
        return self._resources.source.get_drop_counts() + probe_counts + Counter(self._sink.get_drop_counts())

    def _get_counters(self) -> Counter[str]:
        return self._get_drop_counts() + Counter(hits=self._extractor.hit_count, cut_hits=self._extractor.cut_hit_count)

    def _publish_safety_event(self, event: RuntimeEvent) -> None:
        self._session.publish_event(event)
        self._is_status_pending = True


def _nan_to_none(value: float) -> float | None:
    return None if math.isnan(value) else value
