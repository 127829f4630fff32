"""Filters the thermocouples' readings, and runs the detectors that depend on them."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from edge.drivers.probes import POLL_INTERVAL_S
from edge.rig import Rig
from edge.safety.plausibility import DetachmentDetector, HeatFlowDetector, StaleFrameDetector
from edge.safety.runaway import RunawayDetector
from edge.status import AlarmType, HealthFault
from edge.thermal.readings import HeaterState

STALE_TIMEOUT_S = 0.6  # a sensor that has delivered nothing for this long is faulty
MAX_FILTERED_INTERVAL_S = 1.0  # in a slower log, a single row can hold a whole excursion


class ReadingSchedule(NamedTuple):
    """When thermocouple readings are due. The defaults are those of a live run."""

    start_s: float = 0.0
    interval_s: float = POLL_INTERVAL_S
    allows_gaps: bool = False  # missing readings are a property of the log, and no fault

    @property
    def timeout_s(self) -> float:
        """How long a reading stays valid."""
        return max(STALE_TIMEOUT_S, 1.5 * self.interval_s)

    @property
    def median_window(self) -> int:
        """The number of readings in the median filter, which keeps one wrong reading from raising an alarm."""
        return 3 if self.interval_s <= MAX_FILTERED_INTERVAL_S else 1


class ThermalMonitor:
    """Evaluates the readings of `rig`. `reference_error_w_cm2` is the possible error of uncalibrated thermocouples."""

    def __init__(self, rig: Rig, schedule: ReadingSchedule, reference_error_w_cm2: float) -> None:
        self._limits, self._schedule, self._has_probes = rig.alarms, schedule, bool(rig.probes)
        self._has_block = rig.block is not None
        self._runaway_detector = RunawayDetector(rig, schedule.timeout_s)
        self._stale_detector = StaleFrameDetector()
        self._detachment_detector = DetachmentDetector(rig.alarms, schedule.timeout_s, len(rig.probes) != 2)
        self._heat_flow_detector = HeatFlowDetector(rig, reference_error_w_cm2)
        self._raw_states: deque[HeaterState] = deque(maxlen=schedule.median_window)
        self._filtered_state: HeaterState | None = None
        self._last_reading_s = schedule.start_s
        self._reading_error: str | None = None
        self._is_ae_from_block = False
        self._stale_fault: HealthFault | None = None
        self._detachment_fault: HealthFault | None = None
        self._heat_flow_fault: HealthFault | None = None
        self._causes: dict[AlarmType, str] = {}

    @property
    def has_started(self) -> bool:
        return self._filtered_state is not None or not self._has_block

    @property
    def plausibility_fault(self) -> HealthFault | None:
        """Why valid readings do not describe the block, or None."""
        return self._stale_fault or self._detachment_fault or self._heat_flow_fault

    def record_hits(self, time_s: float, hit_count: int) -> None:
        """Record `hit_count` hits, the last at `time_s`."""
        self._stale_detector.record_hits(hit_count)
        self._heat_flow_detector.record_hit(time_s)

    def record_reading(self, state: HeaterState, error_message: str | None, chip_c: Sequence[float] = ()) -> None:
        """Record one `state`, with the thermocouples' active `error_message` and the chips' temperatures `chip_c`."""
        self._last_reading_s, self._reading_error = state.time_s, error_message
        if math.isnan(state.flux_w_cm2):
            return
        if chip_c:
            self._stale_fault = self._stale_detector.detect_fault(state.time_s, chip_c, self._is_ae_from_block)
        self._runaway_detector.record_raw_flux(state.flux_w_cm2)
        self._raw_states.append(state)
        if len(self._raw_states) < self._schedule.median_window:
            return
        self._filtered_state = filtered = HeaterState(*map(median, zip(*self._raw_states, strict=True)))
        self._detachment_fault = (
            None if math.isnan(filtered.wall_c) else self._detachment_detector.detect_fault(filtered)
        )
        self._causes = {}
        if cause := self._runaway_detector.detect_runaway(filtered):
            self._causes[AlarmType.RUNAWAY] = cause
        if filtered.wall_c >= (limit_c := self._limits.wall_limit_c):
            self._causes[AlarmType.WALL_LIMIT] = f"The wall is at {filtered.wall_c:.1f} C; the limit is {limit_c:g}."

    def get_state(self, now_s: float) -> HeaterState | None:
        """Return the filtered state, or None if the last valid reading has expired at `now_s`."""
        is_current = self._raw_states and now_s - self._raw_states[-1].time_s <= self._schedule.timeout_s
        return self._filtered_state if is_current else None

    def get_reading_error(self, now_s: float) -> str | None:
        """Return why there is no valid reading at `now_s`, or None."""
        if now_s - self._last_reading_s <= self._schedule.timeout_s:
            return self._reading_error
        if self._has_probes and not self._schedule.allows_gaps:
            return "No readings are coming from the thermocouples. Check their bus."
        return None

    def evaluate_alarms(self, now_s: float, elapsed_s: float, is_armed: bool) -> dict[AlarmType, str]:
        """Advance the timers by `elapsed_s` to `now_s`, and return the cause of each active alarm."""
        self._is_ae_from_block = is_armed and not self._limits.other_heaters
        state = self.get_state(now_s) if self._is_ae_from_block else None
        self._heat_flow_fault = self._heat_flow_detector.detect_fault(now_s, elapsed_s, state)
        fault = self.plausibility_fault
        return self._causes | ({AlarmType.PROBES_LOST: fault.text} if fault else {})
