"""Computes the state of the heater block from thermocouple temperatures."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from edge.rig import Rig
from edge.status import HealthFault


class ProbeFault(Protocol):
    """A driver's error for one thermocouple. `str()` gives the cause and the remedy."""

    @property
    def name(self) -> str: ...


class HeaterState(NamedTuple):
    """The heater block's state according to its thermocouples. NaN is unknown."""

    time_s: float
    flux_w_cm2: float
    wall_c: float


class ThermalReading(NamedTuple):
    """One reading of all thermocouples, after calibration."""

    state: HeaterState
    probes_c: tuple[float, ...]
    faults: list[HealthFault]


def format_probe_name(rig: Rig, index: int) -> str:
    """Return the number and wiring of `rig.probes[index]`, for messages."""
    return f"Thermocouple {index + 1} ({rig.probes[index].wiring})"


def make_probe_fault(rig: Rig, index: int, fault: ProbeFault) -> HealthFault:
    """Return the status entry for a driver's `fault` at `rig.probes[index]`."""
    return HealthFault(f"probe_{index + 1}_{fault.name}", f"{format_probe_name(rig, index)}: {fault}")


def format_off_line_error(residual_c: float) -> str:
    """Return the message for a thermocouple that lies `residual_c` °C from the linear fit."""
    return (
        f"A thermocouple lies {residual_c:.1f} C off the straight line, so there is no reference flux. "
        "Check the thermocouples' positions and seating, and run `hit2flux-edge calibrate`."
    )


def compute_max_gradient_error_c_mm(rig: Rig, accuracy_c: float) -> float:
    """Return the largest gradient, in °C/mm, that thermocouple errors of ±`accuracy_c` give in an isothermal block."""
    centred_mm = np.array(rig.positions_mm) - np.mean(rig.positions_mm)
    return float(accuracy_c * np.abs(centred_mm).sum() / (centred_mm @ centred_mm))


def compute_max_flux_error_w_cm2(rig: Rig, accuracy_c: float) -> float:
    """Return the largest reference flux error, in W/cm², from errors of ±`accuracy_c`; 0 without a [block]."""
    return compute_max_gradient_error_c_mm(rig, accuracy_c) * rig.block.conductivity_w_m_k / 10 if rig.block else 0.0


def compute_thermal_state(
    time_s: float,
    celsius: tuple[float, ...],
    probe_faults: Mapping[int, ProbeFault],
    rig: Rig,
    offsets_c: Sequence[float] | None,
) -> ThermalReading:
    """Return the reading for the raw temperatures `celsius` at `time_s`, less the calibration `offsets_c`.

    The flux and wall temperature are NaN if `probe_faults`, keyed by index, is not empty.
    """
    if offsets_c is not None:
        celsius = tuple(raw_c - offset_c for raw_c, offset_c in zip(celsius, offsets_c, strict=True))
    faults = [make_probe_fault(rig, index, fault) for index, fault in probe_faults.items()]
    flux_w_cm2 = wall_c = math.nan
    if rig.block and not faults:
        flux_w_cm2, wall_c, max_residual_c = map(float, rig.compute_reference(celsius))
        if math.isnan(flux_w_cm2):
            faults = [HealthFault("probe_off_line", format_off_line_error(max_residual_c))]
    return ThermalReading(HeaterState(time_s, flux_w_cm2, wall_c), celsius, faults)
