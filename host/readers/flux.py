"""Select a table's heat flux column, and convert it to W/cm²."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from host.readers.series import Column, find_column
from host.readers.units import W_CM2_PER_UNIT, get_w_cm2_per_unit, is_flux

FILL_VALUES = (-999.0, -999.9, -999.99, -9999.0, -99999.0)  # written by loggers for a missing value
MAX_UNITLESS_FLUX = 400.0  # larger values may be in kW/m²


def find_flux_index(columns: Sequence[Column], path: Path, flux_column: str | None) -> int | None:
    """Return the index of `flux_column`, or else of the only heat flux column of `path`, or None if it has none."""
    if flux_column:
        return find_column(flux_column, [column.name for column in columns], path)
    indices = [index for index, column in enumerate(columns) if is_flux(column)]
    if len(indices) > 1:
        names = ", ".join(columns[index].name for index in indices)
        raise UserError(f"{path} has several heat-flux columns: {names}. Select one with --flux-column NAME.")
    return indices[0] if indices else None


def convert_to_w_cm2(
    values: NDArray[np.float64], column: Column, path: Path, flux_unit: str | None
) -> NDArray[np.float64]:
    """Return `values` of `column` in W/cm², with NaN for FILL_VALUES. `flux_unit` overrides the column's unit."""
    values = np.where(np.isin(values, FILL_VALUES), np.nan, values)
    scale = W_CM2_PER_UNIT[flux_unit] if flux_unit else get_w_cm2_per_unit(column, path)
    if scale is None and (peak := np.fmax.reduce(np.abs(values), initial=0)) > MAX_UNITLESS_FLUX:
        raise UserError(
            f'"{column.name}" in {path} has no unit, and reaches {peak:g}. '
            f"Give --flux-unit, one of {', '.join(W_CM2_PER_UNIT)}."
        )
    return values * (scale or 1.0)
