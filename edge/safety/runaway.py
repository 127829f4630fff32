"""Detects the boiling crisis in the thermocouples' wall temperature and flux."""

import math
from collections import deque
from statistics import median_high

from edge.rig import Rig
from edge.thermal.readings import HeaterState

_NOISE_SIGMAS = 5.0  # the minimum fall in flux, in standard deviations of the flux's noise
_LONG_NOISE_WINDOW, _SHORT_NOISE_WINDOW = 150, 15  # readings; the short one follows a sudden increase in noise
_MEDIAN_CURVATURE_PER_SIGMA = 0.6745 * math.sqrt(6)  # of white noise's absolute second difference
_MIN_BLOCK_RISE_FRACTION = 0.5  # of `runaway_rise_c`
_MAX_CHORD_EXCESS_C = 0.5
_MAX_RESISTANCE_C_CM2_W = 0.33  # 13 mm of copper: a deeper point responds later


def _compute_resistance_c_cm2_w(rig: Rig) -> float:
    """Return the thermal resistance from the wall to the point at which the block's temperature is evaluated.

    It is the thermocouples' centroid, where the fit has the least noise, or up to the top one if they lie deep.
    """
    if rig.block is None:
        return 0.0
    resistances = 10 * rig.compute_depths_mm() / rig.block.conductivity_w_m_k
    return float(max(resistances.min(), min(resistances.mean(), _MAX_RESISTANCE_C_CM2_W)))


class RunawayDetector:
    """Finds a wall that heats while the flux falls, by the limits of `rig`, within `min_window_s` or more.

    A cut in power also lowers the flux, and can raise the extrapolated wall temperature. It is excluded by the block's
    temperature among the thermocouples: in a crisis the block stores the heat that the surface rejects, so it heats at
    an increasing rate.
    """

    def __init__(self, rig: Rig, min_window_s: float) -> None:
        self._limits, self._window_s = rig.alarms, max(rig.alarms.runaway_window_s, min_window_s)
        self._resistance_c_cm2_w = _compute_resistance_c_cm2_w(rig)
        self._history: deque[HeaterState] = deque()
        self._raw_fluxes: deque[float] = deque(maxlen=3)
        self._curvatures: deque[float] = deque(maxlen=_LONG_NOISE_WINDOW)

    def record_raw_flux(self, flux_w_cm2: float) -> None:
        """Add an unfiltered `flux_w_cm2` to the noise estimate."""
        self._raw_fluxes.append(flux_w_cm2)
        if len(self._raw_fluxes) == 3:
            first, second, third = self._raw_fluxes
            self._curvatures.append(abs(first - 2 * second + third))

    def detect_runaway(self, latest: HeaterState) -> str | None:
        """Add the filtered state `latest`, and return the alarm's cause or None."""
        history, limits = self._history, self._limits
        history.append(latest)
        while history[0].time_s < latest.time_s - self._window_s:
            history.popleft()
        for index, earlier in enumerate(history):
            rise_c, fall_w_cm2 = latest.wall_c - earlier.wall_c, earlier.flux_w_cm2 - latest.flux_w_cm2
            if (
                rise_c >= limits.runaway_rise_c
                and fall_w_cm2 >= limits.runaway_fall_w_cm2
                and fall_w_cm2 >= _NOISE_SIGMAS * self._estimate_noise_w_cm2()
                and self._is_heating_accelerating(list(history)[min(index - len(history), -3) :])  # curvature needs 3
            ):
                elapsed_s = latest.time_s - earlier.time_s
                return f"The wall rose {rise_c:.1f} C while flux fell {fall_w_cm2:.0f} W/cm2 in {elapsed_s:.1f} s."
        return None

    def _estimate_noise_w_cm2(self) -> float:
        curvatures = list(self._curvatures)
        if len(curvatures) < 3:
            return 0.0
        return (
            max(median_high(curvatures), median_high(curvatures[-_SHORT_NOISE_WINDOW:])) / _MEDIAN_CURVATURE_PER_SIGMA
        )

    def _is_heating_accelerating(self, states: list[HeaterState]) -> bool:
        """Return whether the block's temperature rises over `states`, and lies below the chord between its ends."""
        block_c = [state.wall_c + self._resistance_c_cm2_w * state.flux_w_cm2 for state in states]
        rise_c, duration_s = block_c[-1] - block_c[0], states[-1].time_s - states[0].time_s
        wall_rise_c = self._limits.runaway_rise_c
        if states[-1].wall_c < self._limits.boiling_point_c:
            # Without boiling, a cut in power leaves the block level while its gradient decays and the wall rises.
            wall_rise_c = max(wall_rise_c, states[-1].wall_c - states[0].wall_c)
        if rise_c < _MIN_BLOCK_RISE_FRACTION * wall_rise_c or duration_s <= 0:
            return False
        excesses_c = [
            celsius - block_c[0] - rise_c * (state.time_s - states[0].time_s) / duration_s
            for state, celsius in zip(states[1:-1], block_c[1:-1], strict=True)
        ]
        return sum(excesses_c) <= 0 and max(excesses_c, default=0) <= _MAX_CHORD_EXCESS_C
