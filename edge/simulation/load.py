"""Simulated heat loads: flux and wall temperature against time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from edge.rig import PAPER_RIG, HeaterBlockSettings, ProbeSettings, Rig

STEP_S = 0.05
BAND_COUNT = 4  # of the AE signal: 1 to 2 kHz, near 8 kHz, 20 to 25 kHz, and broadband

Seconds = Annotated[float, Meta(ge=0, le=86_400)]

# The paper's block, with a surface position and one four-select bridge.
SIMULATED_RIG = Rig(
    name="simulated",
    block=HeaterBlockSettings(conductivity_w_m_k=392.0, surface_position_mm=13.0),
    probes=tuple(
        ProbeSettings(position_mm=position_mm, address=0x28, select=index)
        for index, position_mm in enumerate(PAPER_RIG.positions_mm)
    ),
)

# The paper's test run, from switching the heater on.
_RAMP_S = (0, 14, 24, 34, 44, 64, 84, 104, 124)
_RAMP_W_CM2 = (0, 15, 47, 77, 100, 135, 158, 171, 180)


class BoilingSource(Protocol):
    """The boiling that generates an AE signal."""

    @property
    def crisis_s(self) -> float | None:
        """The time of the departure from nucleate boiling, if there is one."""

    def get_boiling_flux_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the heat flux in W/cm² that generates AE at `time_s`."""

    def get_band_gains_db_at(self, time_s: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return the signal's level relative to nucleate boiling at that flux, with shape (time, `BAND_COUNT`)."""


class HeatLoad(BoilingSource, Protocol):
    """The state of a heater block, as emulated chips measure it."""

    def get_wall_temperature_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the wall temperature in °C at `time_s`."""

    def get_probe_temperatures_at(self, time_s: float, rig: Rig) -> NDArray[np.float64]:
        """Return the noise-free temperature in °C of each thermocouple of `rig` at `time_s`."""


@dataclass(frozen=True)
class HeatLoadProfile:
    """Heat flux and wall temperature against time: interpolated between samples, and constant after the last."""

    time_s: NDArray[np.float64]
    flux_w_cm2: NDArray[np.float64]
    wall_c: NDArray[np.float64]
    crisis_s: float | None = None  # the departure from nucleate boiling

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1])

    def get_flux_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the heat flux in W/cm² at `time_s`."""
        return np.interp(np.asarray(time_s, np.float64), self.time_s, self.flux_w_cm2)

    get_boiling_flux_at = get_flux_at  # a profile has no single-phase regime

    def get_band_gains_db_at(self, time_s: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return zeros: a profile's crisis has no precursor."""
        return np.zeros((time_s.size, BAND_COUNT))

    def get_wall_temperature_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Return the wall temperature in °C at `time_s`."""
        return np.interp(np.asarray(time_s, np.float64), self.time_s, self.wall_c)

    def get_probe_temperatures_at(self, time_s: ArrayLike, rig: Rig = SIMULATED_RIG) -> NDArray[np.float64]:
        """Return the noise-free temperatures in °C at `time_s`, with the probes of `rig` on the last axis.

        If `rig` has no surface position, the top probe is at the wall temperature.
        """
        assert rig.block is not None
        gradient = self.get_flux_at(time_s) * 10 / rig.block.conductivity_w_m_k
        return self.get_wall_temperature_at(time_s)[..., None] + gradient[..., None] * rig.compute_depths_mm()


def _compute_nucleate_wall_c(flux_w_cm2: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the boiling curve of saturated water, through the measured 146 °C at 187 W/cm²."""
    return 100 + 46 * (flux_w_cm2 / 187) ** 0.6


def make_piecewise_load(points: Sequence[tuple[float, float]], crisis: bool = False) -> HeatLoadProfile:
    """Return nucleate boiling, linear between the (s, W/cm²) `points`. `crisis` appends a boiling crisis."""
    times, fluxes = np.array(points, np.float64).T
    time_s = np.arange(0, times[-1] + STEP_S / 2, STEP_S)
    flux = np.interp(time_s, times, fluxes)
    wall_c = _compute_nucleate_wall_c(flux)
    if not crisis:
        return HeatLoadProfile(time_s, flux, wall_c)
    # As measured on copper foam: in 3 s the wall rises 24 °C and flux falls 30 %. Then the surface dries out.
    since_crisis_s = np.arange(STEP_S, 10, STEP_S)
    post_crisis_flux = np.interp(since_crisis_s, (0, 3, 8), (flux[-1], 0.7 * flux[-1], 20))
    return HeatLoadProfile(
        np.append(time_s, time_s[-1] + since_crisis_s),
        np.append(flux, post_crisis_flux),
        np.append(wall_c, wall_c[-1] + 8 * since_crisis_s),
        float(time_s[-1]),
    )


def make_random_load(seed: int, crisis: bool = False) -> HeatLoadProfile:
    """Return about 200 s drawn from `seed`: the paper's ramp, a step down, a step up, and a shutdown or `crisis`."""
    rng = np.random.default_rng([seed, 1])
    peak_w_cm2, time_scale = rng.uniform(168, 192), rng.uniform(0.7, 1.1)
    points = [(0.0, 0.0)] + [
        (8 + time_scale * offset_s, ramp_w_cm2 * peak_w_cm2 / 180)
        for offset_s, ramp_w_cm2 in zip(_RAMP_S, _RAMP_W_CM2, strict=True)
    ]

    def append_exponential_step(target_w_cm2: float, time_constant_s: float, duration_s: float) -> None:
        start_s, flux = points[-1]
        points.extend(
            (start_s + offset_s, target_w_cm2 + (flux - target_w_cm2) * np.exp(-offset_s / time_constant_s))
            for offset_s in np.arange(1, duration_s)
        )

    append_exponential_step(rng.uniform(30, 90), rng.uniform(5, 10), rng.uniform(25, 35))
    if crisis:
        append_exponential_step(peak_w_cm2 * 1.05, 9, 28)
    else:
        append_exponential_step(rng.uniform(90, 150), rng.uniform(5, 10), rng.uniform(20, 30))
        append_exponential_step(0, rng.uniform(7, 11), 35)
    return make_piecewise_load(points, crisis)


def make_live_load() -> HeatLoadProfile:
    """Return 24 hours of nucleate boiling, varying sinusoidally between 45 and 150 W/cm², with no crisis."""
    time_s = np.arange(0, 86_400, 1.0)
    flux = 97.5 - 52.5 * np.cos(2 * np.pi * (time_s + 10) / 120)
    return HeatLoadProfile(time_s, flux, _compute_nucleate_wall_c(flux))
