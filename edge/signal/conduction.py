"""Reference heat flux from thermocouples in the heater block, by Fourier's law."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Reference(NamedTuple):
    """The results of the linear fit, with one value for each row of temperatures."""

    flux_w_cm2: NDArray[np.float64]  # NaN when a temperature is unknown or its residual exceeds the tolerance
    wall_c: NDArray[np.float64]  # the fit extrapolated to the surface; NaN as above, and without a surface position
    max_residual_c: NDArray[np.float64]  # the largest absolute residual of the linear fit


def compute_reference_flux(
    celsius: ArrayLike,
    positions_mm: Sequence[float],
    conductivity_w_m_k: float,
    surface_mm: float | None,
    tolerance_c: float,
) -> Reference:
    """Return q = -k dT/dz by least squares, with k = `conductivity_w_m_k`.

    The last axis of `celsius` follows `positions_mm`, which increase toward the surface at `surface_mm`. A row with a
    residual above `tolerance_c` gives NaN.
    """
    temperatures = np.asarray(celsius, dtype=np.float64)
    mean_position_mm = float(np.mean(positions_mm))
    offsets_mm = np.asarray(positions_mm) - mean_position_mm
    mean_c = temperatures.mean(axis=-1)
    slope = temperatures @ (offsets_mm / (offsets_mm @ offsets_mm))
    max_residual_c = np.abs(temperatures - mean_c[..., None] - slope[..., None] * offsets_mm).max(axis=-1)
    slope = np.where(max_residual_c <= tolerance_c, slope, np.nan)
    wall_c = mean_c + slope * (np.nan if surface_mm is None else surface_mm - mean_position_mm)
    return Reference(-conductivity_w_m_k * slope / 10, wall_c, max_residual_c)  # W/(m K) x K/mm is 0.1 W/cm²
