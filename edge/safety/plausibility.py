"""Detectors of thermocouples whose frames are valid, but which no longer measure the block."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from edge.rig import Rig
from edge.rig.settings import AlarmSettings
from edge.safety.debouncer import FaultDebouncer
from edge.status import HealthFault
from edge.thermal.readings import HeaterState

_MIN_STALE_S = 3.0
_CHANGE_HISTORY = 50  # readings
_MIN_CHANGE_HISTORY = 5
_TREND_HISTORY = 10
_MIN_NOISE_FRACTION = 0.4  # of readings in which noise reverses a thermocouple's direction
_STALE_REVERSALS = 25  # the number of expected reversals whose absence shows that the frames are stale
_MAX_LONE_CHANGE_C = 5.0  # at one thermocouple, while another repeats its value
_HIT_BIN_S = 5.0
_MAX_ROOT_COUNT_CHANGE = 3.0  # the square root of a Poisson count has a standard deviation of 0.5

_FALL_WINDOW_S = 5.0
_MAX_COOLING_C_S = 4.0  # without boiling. A 20 mm copper block in cold water reaches about 3 °C/s
_SINGLE_PHASE_MARGIN_C = 10.0  # below the boiling point, for the error of the extrapolated wall temperature
_QUENCH_RISE_W_CM2 = 10.0

_NO_HEAT_FLOW_S = 4.0
_MIN_BOILING_FLUX_W_CM2 = 5.0
_COLD_WALL_MARGIN_C = 50.0  # below the boiling point
_SUPERHEAT_MARGIN_C = 4.0  # above the boiling point: twice the chips' tolerance
_MAX_HIT_INTERVAL_S = 0.5


class StaleFrameDetector:
    """Finds readings that repeat when they should change. A repeat alone is no fault: a steady block gives them too."""

    def __init__(self) -> None:
        self._celsius: Sequence[float] = ()
        self._directions: list[float] = []  # each thermocouple's last non-zero change
        self._last_changes: list[tuple[float, Sequence[float]]] = []  # the time and all values at that change
        self._changes: deque[tuple[bool, bool]] = deque(maxlen=_CHANGE_HISTORY)  # (any change, any reversal)
        self._repeat_count = 0
        self._hit_count = 0
        self._bin_end_s = math.inf
        self._mean_bin_hits, self._bin_count = 0.0, 0
        self._has_hit_rate_changed = False

    def record_hits(self, hit_count: int) -> None:
        """Add `hit_count` hits to the current hit-rate bin."""
        self._hit_count += hit_count

    def detect_fault(self, time_s: float, celsius: Sequence[float], is_ae_from_block: bool) -> HealthFault | None:
        """Add the valid reading `celsius` at `time_s`, and return the fault or None.

        `is_ae_from_block` is whether a change in the hit rate implies a change in the block's temperatures.
        """
        if celsius != self._celsius:
            self._record_change(time_s, celsius)
            return self._detect_single_stale_probe(time_s)
        self._repeat_count += 1
        if time_s >= self._bin_end_s:
            self._close_hit_bin(time_s, is_ae_from_block)
        repeat_s = time_s - max(changed_s for changed_s, _ in self._last_changes)
        if self._has_hit_rate_changed and is_ae_from_block:
            evidence = "while the hit rate changed"
        elif repeat_s >= _MIN_STALE_S and self._repeat_count * self._estimate_change_probability() >= _STALE_REVERSALS:
            evidence = "although they varied until then"
        else:
            return None
        text = f"The thermocouples' frames have not changed for {repeat_s:.0f} s, {evidence}. Power-cycle their chips."
        return HealthFault("probes_stale", text)

    def _record_change(self, time_s: float, celsius: Sequence[float]) -> None:
        if not self._celsius:
            self._directions, self._last_changes = [0.0] * len(celsius), [(time_s, celsius)] * len(celsius)
        has_reversal = False
        for index, previous_c in enumerate(self._celsius):
            if change_c := celsius[index] - previous_c:
                has_reversal |= change_c * self._directions[index] < 0
                self._directions[index], self._last_changes[index] = change_c, (time_s, celsius)
        self._changes.extend([(False, False)] * min(self._repeat_count, _CHANGE_HISTORY) + [(True, has_reversal)])
        self._celsius, self._repeat_count = celsius, 0
        self._hit_count = self._bin_count = 0
        self._bin_end_s, self._has_hit_rate_changed = time_s + _HIT_BIN_S, False

    def _estimate_change_probability(self) -> float:
        """Return the probability that a reading differs from the previous one, or 0 if it may be low."""
        changes = list(self._changes)
        if len(changes) < _MIN_CHANGE_HISTORY:
            return 0.0
        if all(has_changed for has_changed, _ in changes[-_TREND_HISTORY:]):
            return 1.0  # a block's temperature cannot stop changing at once
        reversal_fraction = fmean(has_reversal for _, has_reversal in changes)
        return reversal_fraction if reversal_fraction >= _MIN_NOISE_FRACTION else 0.0

    def _close_hit_bin(self, time_s: float, is_ae_from_block: bool) -> None:
        if not is_ae_from_block:
            self._bin_count = 0
        else:
            if self._bin_count:
                root_change = abs(math.sqrt(self._hit_count) - math.sqrt(self._mean_bin_hits))
                self._has_hit_rate_changed |= root_change > _MAX_ROOT_COUNT_CHANGE
            self._bin_count += 1
            self._mean_bin_hits += (self._hit_count - self._mean_bin_hits) / self._bin_count
        self._hit_count, self._bin_end_s = 0, time_s + _HIT_BIN_S

    def _detect_single_stale_probe(self, time_s: float) -> HealthFault | None:
        for number, (changed_s, earlier_c) in enumerate(self._last_changes, 1):
            if time_s - changed_s >= _MIN_STALE_S:
                change_c = max(abs(now_c - then_c) for now_c, then_c in zip(self._celsius, earlier_c, strict=True))
                if change_c >= _MAX_LONE_CHANGE_C:
                    text = (
                        f"Thermocouple {number}'s frame has not changed for {time_s - changed_s:.0f} s, "
                        f"while another moved {change_c:.0f} C. Power-cycle its chip."
                    )
                    return HealthFault("probes_stale", text)
        return None


class DetachmentDetector:
    """Finds a wall temperature that falls faster than a block can cool below the boiling point in `limits`.

    Above it there is no limit: a wall that rewets after a crisis falls at 29 °C/s. `has_line_check` is whether there
    are enough thermocouples for one that detaches alone to lie off the line of the others.
    """

    def __init__(self, limits: AlarmSettings, min_window_s: float, has_line_check: bool) -> None:
        self._ceiling_c = limits.boiling_point_c - _SINGLE_PHASE_MARGIN_C
        self._window_s, self._has_line_check = max(_FALL_WINDOW_S, min_window_s), has_line_check
        self._history: deque[HeaterState] = deque()

    def detect_fault(self, latest: HeaterState) -> HealthFault | None:
        """Add the filtered state `latest`, and return the fault or None."""
        self._history.append(latest)
        while self._history[0].time_s < latest.time_s - self._window_s:
            self._history.popleft()
        max_fall_c = _MAX_COOLING_C_S * self._window_s
        if latest.wall_c > self._ceiling_c - max_fall_c:
            return None
        hottest = max(self._history, key=lambda state: state.wall_c)
        is_quench = self._has_line_check and latest.flux_w_cm2 > hottest.flux_w_cm2 + _QUENCH_RISE_W_CM2
        if hottest.wall_c - latest.wall_c < max_fall_c or is_quench:
            return None
        text = (
            f"The thermocouples show the wall falling from {hottest.wall_c:.0f} to {latest.wall_c:.0f} C in "
            f"{latest.time_s - hottest.time_s:.1f} s, faster than a block can cool. Check that they are in the block."
        )
        return HealthFault("probes_detached", text)


class HeatFlowDetector:
    """Finds sustained AE activity while the thermocouples, within `reference_error_w_cm2`, show no heat flow."""

    def __init__(self, rig: Rig, reference_error_w_cm2: float) -> None:
        self._boiling_point_c = rig.alarms.boiling_point_c
        # From the wall to the thermocouples' centroid.
        self._resistance_c_cm2_w = (
            10 * float(rig.compute_depths_mm().mean()) / rig.block.conductivity_w_m_k if rig.block else 0.0
        )
        self._reference_error_w_cm2 = reference_error_w_cm2
        self._last_hit_s = -math.inf
        self._timer = FaultDebouncer(_NO_HEAT_FLOW_S)

    def record_hit(self, time_s: float) -> None:
        """Record the latest hit's `time_s`."""
        self._last_hit_s = time_s

    def detect_fault(self, now_s: float, elapsed_s: float, state: HeaterState | None) -> HealthFault | None:
        """Advance the timer by `elapsed_s`, and return the fault or None. A `state` of None is not evaluated."""
        is_active = False
        if state and now_s - self._last_hit_s <= _MAX_HIT_INTERVAL_S:
            is_active = state.flux_w_cm2 < self._compute_min_flux_w_cm2(state)
        if not (self._timer.update_state(is_active, elapsed_s) and state):
            return None
        text = (
            f"AE shows boiling, but the thermocouples show no heat flow ({state.flux_w_cm2:z.0f} W/cm2). Check that "
            "they are in the block, and threshold_db. If another heater boils the pool, set other_heaters = true."
        )
        return HealthFault("probes_no_heat_flow", text)

    def _compute_min_flux_w_cm2(self, state: HeaterState) -> float:
        """Return the lowest plausible flux reading in boiling. Offsets can add a false flux, or cancel a true one."""
        if state.wall_c < self._boiling_point_c - _COLD_WALL_MARGIN_C:
            return _MIN_BOILING_FLUX_W_CM2 + self._reference_error_w_cm2
        mean_c = state.wall_c + self._resistance_c_cm2_w * state.flux_w_cm2
        if mean_c > self._boiling_point_c + _SUPERHEAT_MARGIN_C:  # so the thermocouples are not in the pool
            return _MIN_BOILING_FLUX_W_CM2 - self._reference_error_w_cm2
        return _MIN_BOILING_FLUX_W_CM2
