"""Identify a thermocouple that is off the line through the others.

The line through all of them hides it: it absorbs 70 % of an error at either end of four, and the largest residual is
then a neighbour's. So each thermocouple is compared with the line through the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.rig import Rig

MAX_POSITION_ERROR_MM = 0.6  # what errors of ±0.2 mm in every position can add up to
MIN_TOLERANCE_RATIO = 4 / 3  # of line_tolerance_c: what the thermocouples' own offsets can add up to
MIN_FLUX_ERROR = 0.05
LOADED_FRACTION = 0.5  # of the peak gradient
PERSISTENT_FRACTION = 0.3  # of the loaded rows
AMBIGUOUS_RATIO = 0.95  # of the largest standardised residual


class Misfit(NamedTuple):
    """The thermocouple that best explains the rows that are off the line."""

    rows: NDArray[np.bool_]  # where it would make the label wrong
    description: str
    name: str  # "NAME" if the data cannot identify it
    is_persistent: bool


def find_misfit(celsius: NDArray[np.float64], names: Sequence[str], rig: Rig) -> Misfit | None:
    """Return the misfit in `celsius`, whose columns are `names` in the order of the probes of `rig`, or None."""
    assert rig.block
    if len(names) < 3:
        return None
    offsets_mm = np.array(rig.positions_mm) - np.mean(rig.positions_mm)
    slope_weights = offsets_mm / (offsets_mm @ offsets_mm)
    slopes = celsius @ slope_weights
    residuals_c = celsius - celsius.mean(axis=1, keepdims=True) - slopes[:, None] * offsets_mm
    unabsorbed = 1 - 1 / len(names) - offsets_mm * slope_weights  # 1 - leverage
    scores = np.abs(residuals_c) / np.sqrt(unabsorbed)
    # Three thermocouples have equal scores, and the middle one needs the smallest error.
    suspects = np.argmax(scores + 1e-6 * unabsorbed, axis=1)
    errors_c = residuals_c[np.arange(len(celsius)), suspects] / unabsorbed[suspects]
    is_off_line = np.abs(residuals_c).max(axis=1) > rig.block.line_tolerance_c
    is_biased = (np.abs(errors_c * slope_weights[suspects]) > MIN_FLUX_ERROR * np.abs(slopes)) | (len(names) == 3)
    is_misfit = (
        (np.abs(errors_c) > MIN_TOLERANCE_RATIO * rig.block.line_tolerance_c)
        & (np.abs(errors_c) > MAX_POSITION_ERROR_MM * np.abs(slopes))
        & (is_biased | is_off_line)
    )
    if not (rows := is_misfit | is_off_line).any():
        return None

    median_scores = np.median(scores[rows], axis=0)
    index = int(np.argmax(median_scores + 1e-6 * unabsorbed))
    error_c = float(np.median(residuals_c[rows, index]) / unabsorbed[index])
    description = (
        f"{names[index]} at {rig.positions_mm[index]:g} mm reads {abs(error_c):.1f} °C "
        f"{'below' if error_c < 0 else 'above'} the line through the others"
    )
    alternatives = [
        name
        for name, score in zip(names, median_scores, strict=True)
        if score > AMBIGUOUS_RATIO * median_scores[index] and name != names[index]
    ]
    if alternatives:
        description += f" (an error in {' or '.join(alternatives)} would look the same)"
    is_loaded = np.abs(slopes) >= LOADED_FRACTION * np.nanpercentile(np.abs(slopes), 98)
    is_persistent = bool(is_misfit[is_loaded].mean() > PERSISTENT_FRACTION)
    return Misfit(rows, description, "NAME" if alternatives else names[index], is_persistent)


def format_misfit_error(misfit: Misfit, path: object) -> str:
    """Return the message that stops an import of the log at `path`."""
    return (
        f"In {path}, {misfit.description}, so the labels would be wrong. Check its seating, and its position in the "
        f'rig file. To label from the others, add --exclude-thermocouple "{misfit.name}". If the block really has '
        "this misfit, raise line_tolerance_c."
    )
