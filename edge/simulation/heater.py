"""A heater block with transient conduction and a boiling curve, powered only while it is switched on."""

import math
import threading
from collections import deque
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from edge.errors import UserError
from edge.rig import Rig
from edge.rig.settings import SettingsSection
from edge.simulation.load import SIMULATED_RIG, STEP_S, Seconds

DEPARTURE_C = 138.0  # the wall temperature at the CHF

_NODE_COUNT = 41
_HISTORY_STEPS = 600  # how far back a query or a switching time may lie
_COPPER_J_CM3_K = 3.45
_CONVECTION_W_CM2_K = 0.45
_ONSET_C = 105.0
# Nucleate boiling of water, as (wall °C, fraction of the CHF), after BoilingLab runs 416 and 417.
_NUCLEATE_CURVE = ((107, 0.35), (111, 0.55), (116, 0.72), (122, 0.86), (131, 0.96), (DEPARTURE_C, 1.0))
# The precursor in those runs: 0.5 to 2 kHz gains 10 dB against 4 to 20 kHz over the last 25 to 45 s, and 10 dB more at
# the crisis, where 30 to 100 kHz loses 5 to 8 dB. In their simulated heat-ups the wall reaches 130 °C that early.
_PRECURSOR_C = (130.0, DEPARTURE_C, DEPARTURE_C + 4)
_PRECURSOR_GAINS_DB = ((0, 8, 15), (0, -2, -5), (0, -2, -5), (0, -2, -6.5))  # for each band, at those temperatures
_FILM_W_CM2 = 20.0
_FILM_W_CM2_K = 0.03
_DEFAULT_LENGTH_MM = 20.0


class HeaterSettings(SettingsSection, frozen=True):
    """A scenario's [heater] table. Power and heat capacity are per cm² of boiling surface."""

    power: Annotated[tuple[tuple[Seconds, Annotated[float, Meta(ge=0, le=600)]], ...], Meta(min_length=1)]
    chf_w_cm2: Annotated[float, Meta(ge=60, le=400)]
    length_mm: Annotated[float, Meta(ge=2, le=2500)] | None = None  # from the heated end to the boiling surface
    body_j_cm2_k: Annotated[float, Meta(ge=0, le=1000)] = 65.0  # lumped at the heated end
    pool_c: Annotated[float, Meta(ge=50, le=100)] = 100.0  # also the block's initial temperature
    dry_out_span_c: Annotated[float, Meta(ge=30, le=1000)] = 60.0  # the wall's rise from the CHF to film boiling

    def __post_init__(self) -> None:
        times_s = [time_s for time_s, _ in self.power]
        if times_s != sorted(set(times_s)):
            raise ValueError(f"the power's times must rise strictly, but are {times_s}")


def _make_boiling_curve(settings: HeaterSettings) -> NDArray[np.float64]:
    """Return two rows: wall temperatures in °C, and the surface flux at each in W/cm²."""
    film_c = DEPARTURE_C + settings.dry_out_span_c
    onset_w_cm2 = _CONVECTION_W_CM2_K * (_ONSET_C - settings.pool_c)
    points = [
        (settings.pool_c, 0.0),
        (_ONSET_C, onset_w_cm2),
        *((wall_c, max(fraction * settings.chf_w_cm2, onset_w_cm2)) for wall_c, fraction in _NUCLEATE_CURVE),
        (film_c, _FILM_W_CM2),
        (film_c + 1e5, _FILM_W_CM2 + 1e5 * _FILM_W_CM2_K),
    ]
    return np.array(points).T


class SimulatedHeater:
    """A `HeatLoad` for the block of `rig`, integrated on demand by the backward Euler method. It is thread-safe.

    Its state depends only on `settings` and the switching times, so two processes can each compute a copy.
    """

    def __init__(self, settings: HeaterSettings, rig: Rig) -> None:
        rig = rig if rig.block else SIMULATED_RIG
        assert rig.block is not None
        deepest_mm = float(rig.compute_depths_mm().max())
        length_mm = settings.length_mm or max(_DEFAULT_LENGTH_MM, 1.5 * deepest_mm)
        if length_mm < deepest_mm:
            raise UserError(
                f"The scenario's length_mm={length_mm:g} is less than the deepest thermocouple's depth, "
                f"{deepest_mm:g} mm. Increase it."
            )
        self._node_depths_mm = np.linspace(0, length_mm, _NODE_COUNT)
        spacing_cm = self._node_depths_mm[1] / 10
        capacities = np.full(_NODE_COUNT, _COPPER_J_CM3_K * spacing_cm)
        capacities[[0, -1]] /= 2
        capacities[-1] += settings.body_j_cm2_k
        difference = np.diff(np.eye(_NODE_COUNT), axis=0)
        conductances = rig.block.conductivity_w_m_k / 100 / spacing_cm * difference.T @ difference
        response = np.linalg.inv(np.diag(capacities / STEP_S) + conductances)  # °C per W/cm² into each node
        self._propagator = response * capacities / STEP_S
        self._surface_response, self._power_response = response[:, 0], response[:, -1]
        self._curve_c, self._curve_w_cm2 = _make_boiling_curve(settings)
        # The surface flux is solved implicitly, as a function of the temperature that an insulated wall would reach.
        self._insulated_curve_c = np.maximum.accumulate(self._curve_c + response[0, 0] * self._curve_w_cm2)
        self._power_times_s, self._power_w_cm2 = np.array(settings.power, np.float64).T

        self._lock = threading.Lock()
        self._states = deque([np.full(_NODE_COUNT, settings.pool_c)], maxlen=_HISTORY_STEPS)
        self._step_index = 0  # of the last state
        self._switches = deque([(-math.inf, False)], maxlen=_HISTORY_STEPS)
        self.crisis_s: float | None = None  # the first departure from nucleate boiling

    def switch_power(self, time_s: float, is_on: bool) -> None:
        """Connect or disconnect the power from `time_s`. States already computed beyond it are discarded."""
        with self._lock:
            self._switches.append((time_s, is_on))
            while self._step_index * STEP_S > time_s and len(self._states) > 1:
                self._states.pop()
                self._step_index -= 1
            if self.crisis_s is not None and self.crisis_s > self._step_index * STEP_S:
                self.crisis_s = None

    def get_flux_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the heat flux through the surface in W/cm² at `time_s`."""
        return np.interp(self.get_wall_temperature_at(time_s), self._curve_c, self._curve_w_cm2)

    def get_boiling_flux_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the flux that generates AE: none below the onset of boiling."""
        return np.where(self.get_wall_temperature_at(time_s) > _ONSET_C, self.get_flux_at(time_s), 0.0)

    def get_band_gains_db_at(self, time_s: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return the precursor of the crisis, which depends on the wall temperature and so recedes as it cools."""
        wall_c = self.get_wall_temperature_at(time_s)
        return np.column_stack([np.interp(wall_c, _PRECURSOR_C, gains_db) for gains_db in _PRECURSOR_GAINS_DB])

    def get_wall_temperature_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the wall temperature in °C at `time_s`."""
        return np.reshape([self._compute_state(value)[0] for value in np.ravel(time_s)], np.shape(time_s))

    def get_probe_temperatures_at(self, time_s: float, rig: Rig) -> NDArray[np.float64]:
        """Return the noise-free temperature in °C of each thermocouple of `rig` at `time_s`."""
        return np.interp(rig.compute_depths_mm(), self._node_depths_mm, self._compute_state(time_s))

    def _compute_state(self, time_s: float) -> NDArray[np.float64]:
        """Return the node temperatures, from the surface down, at the step nearest to `time_s`."""
        step_index = round(time_s / STEP_S)
        with self._lock:
            while self._step_index < step_index:
                self._advance_step()
            return self._states[max(step_index - self._step_index - 1, -len(self._states))]

    def _advance_step(self) -> None:
        start_s = self._step_index * STEP_S
        celsius = self._propagator @ self._states[-1]
        if next((is_on for switch_s, is_on in reversed(self._switches) if switch_s <= start_s), False):
            celsius += self._power_response * np.interp(start_s, self._power_times_s, self._power_w_cm2)
        celsius -= self._surface_response * np.interp(celsius[0], self._insulated_curve_c, self._curve_w_cm2)
        self._states.append(celsius)
        self._step_index += 1
        if self.crisis_s is None and celsius[0] > DEPARTURE_C:
            self.crisis_s = self._step_index * STEP_S
