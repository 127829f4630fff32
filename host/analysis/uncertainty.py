"""First-order propagation of a rig's uncertainties through the straight-line fit (JCGM 100, section 5)."""

from typing import NamedTuple

import numpy as np

from edge.rig import Rig
from host.analysis.filters import Floats

COVERAGE_FACTOR = 2
FIT_INPUTS = ("thermocouple_uncertainty_c", "position_uncertainty_mm", "conductivity_uncertainty_w_m_k")
INPUTS = (*FIT_INPUTS, "saturation_uncertainty_c")


class Uncertainties(NamedTuple):
    """Expanded uncertainties, and the residual, for each row of temperatures. NaN is unknown."""

    flux_w_cm2: Floats
    wall_c: Floats
    superheat_c: Floats
    htc_kw_m2_k: Floats
    residual_c: Floats  # the standard deviation about the fitted line, with n - 2 degrees of freedom


def get_omitted_inputs(rig: Rig) -> list[str]:
    """Return the keys of `INPUTS` that `rig` does not give."""
    return [key for key in INPUTS if getattr(rig.analysis, key) is None]


def propagate_uncertainties(celsius: Floats, superheat_c: Floats, rig: Rig) -> Uncertainties:
    """Return the uncertainties for `celsius`, which has a column for each probe of `rig`.

    `superheat_c` is NaN where there is no heat transfer coefficient. The uncertainties are NaN unless `rig` gives
    one of `FIT_INPUTS`: the residuals alone cannot reveal an error in the slope.
    """
    unknown = np.full(len(celsius), np.nan)
    if not rig.block:
        return Uncertainties(unknown, unknown, unknown, unknown, unknown)
    probe_count, mean_position_mm = len(rig.probes), np.mean(rig.positions_mm)
    offsets_mm = np.array(rig.positions_mm) - mean_position_mm
    weights = offsets_mm / (offsets_mm @ offsets_mm)
    slope = (celsius @ weights)[:, None]
    residuals = celsius - celsius.mean(axis=1, keepdims=True) - slope * offsets_mm
    residual_c = np.sqrt((residuals**2).sum(axis=1) / (probe_count - 2)) if probe_count > 2 else unknown
    if set(FIT_INPUTS) <= set(get_omitted_inputs(rig)):
        return Uncertainties(unknown, unknown, unknown, unknown, residual_c)

    thermocouple_c, position_mm, conductivity, saturation_c = (getattr(rig.analysis, key) or 0.0 for key in INPUTS)
    # Temperature and position errors cause the residuals, so adding these in quadrature would count them twice.
    # Residuals that the stated inputs cannot explain raise the thermocouples' uncertainty instead.
    temperature_c = np.sqrt(np.fmax(thermocouple_c**2, residual_c[:, None] ** 2 - (slope * position_mm) ** 2))

    # One column for each independent input: the change that one standard uncertainty of it causes.
    slope_terms = np.hstack(
        [weights * temperature_c, (residuals / (offsets_mm @ offsets_mm) - slope * weights) * position_mm]
    )
    mean_terms = np.repeat(np.hstack([temperature_c, -slope * position_mm]) / probe_count, probe_count, axis=1)
    surface_mm, zeros = rig.block.surface_position_mm, np.zeros_like(slope)
    extrapolation_mm = np.nan if surface_mm is None else surface_mm - mean_position_mm
    wall_terms = mean_terms + extrapolation_mm * slope_terms
    flux = -rig.block.conductivity_w_m_k * slope / 10
    flux_terms = np.hstack([-rig.block.conductivity_w_m_k * slope_terms / 10, -conductivity * slope / 10, zeros])
    superheat_terms = np.hstack([wall_terms, zeros, zeros - saturation_c])
    # The flux and the superheat share their inputs, so the terms are combined before they are squared.
    htc_terms = 10 * (flux_terms - flux / superheat_c[:, None] * superheat_terms) / superheat_c[:, None]
    flux_u, wall_u, superheat_u, htc_u = (
        COVERAGE_FACTOR * np.linalg.norm(terms, axis=1)
        for terms in (flux_terms, wall_terms, superheat_terms, htc_terms)
    )
    has_saturation = rig.analysis.saturation_temperature_c is not None
    return Uncertainties(flux_u, wall_u, superheat_u if has_saturation else unknown, htc_u, residual_c)
