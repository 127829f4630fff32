"""Compute a log's reference heat flux: from its thermocouples by Fourier's law, or from a heat flux column."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.rig import Rig
from host.labelling.departure import find_departure_s, select_wall_c
from host.labelling.log import Log
from host.labelling.misfit import find_misfit, format_misfit_error
from host.labelling.probes import (
    choose_probes,
    describe_probes,
    detect_dropouts,
    detect_final_freeze,
    detect_stuck_probes,
    exclude_probes,
    mask_open_circuit,
)
from host.readers.flux import convert_to_w_cm2, find_flux_index
from host.readers.series import find_column
from host.readers.units import (
    get_temperature_scale,
    get_w_cm2_per_unit,
    is_flux,
    may_be_temperature,
    parse_temperature_scale,
)

logger = logging.getLogger(__name__)

# Under boiling water the coolest probe reads under 200 in Celsius, over 212 in Fahrenheit and over 373 in kelvin.
MAX_COOLEST_PROBE_C = 200.0
# Extrapolated to no flux, it reads 100 to 125 in Celsius, and over 145 in Fahrenheit even under FC-72.
MAX_ZERO_FLUX_PROBE_C = 140.0
MAX_REVERSE_FLUX_W_CM2 = 5.0  # the probes' own offsets can explain this much
MAX_GAP_S = 30.0
_TO_CELSIUS = {"C": (0.0, 1.0), "K": (273.15, 1.0), "F": (32.0, 1.8)}


class LabelOptions(NamedTuple):
    """The user's options for interpreting a log."""

    rig: Rig | None = None
    temperature_unit: str | None = None
    flux_column: str | None = None
    flux_unit: str | None = None
    excluded_thermocouples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Labels:
    """The temperatures and the reference heat flux for each row of `log`."""

    log: Log
    names: tuple[str, ...]
    celsius: NDArray[np.float64]  # a column for each name, as logged: without offsets, and including faults
    flux_w_cm2: NDArray[np.float64]
    wall_c: NDArray[np.float64]
    probes: tuple[str, ...] = ()
    rig: Rig | None = None

    @property
    def gap_s(self) -> float:
        """The longest time step that is interpolated across: one missed row, and at most MAX_GAP_S."""
        return float(np.clip(2.5 * np.median(np.diff(self.log.time_s)), 2.0, MAX_GAP_S))

    def find_departure_s(self) -> float | None:
        """Return the departure from nucleate boiling on the log's own time axis, or None."""
        positions_mm = self.rig.positions_mm if self.rig else []
        wall_c = select_wall_c(self.wall_c, self.celsius, self.names, self.probes, positions_mm)
        return find_departure_s(self.log.time_s, self.flux_w_cm2, wall_c)


def label_log(
    log: Log, options: LabelOptions, stored_probe_columns: Sequence[str] = (), offsets_c: dict[str, float] | None = None
) -> Labels:
    """Return the labels of `log`. `stored_probe_columns` and `offsets_c` (°C by column) apply to a run's own log."""
    columns = [index for index, column in enumerate(log.columns) if may_be_temperature(column)]
    names = tuple(log.columns[index].name for index in columns)
    header_scale = parse_temperature_scale(log.unit_line)
    scales = [
        options.temperature_unit or get_temperature_scale(log.columns[index]) or header_scale for index in columns
    ]
    unit_offset, unit_scale = np.array([_TO_CELSIUS[scale or "C"] for scale in scales]).reshape(-1, 2).T
    celsius = (log.values[:, columns] - unit_offset) / unit_scale
    rig = options.rig
    has_flux = any(map(is_flux, log.columns))
    if rig is None or options.flux_column or (has_flux and len(columns) < max(len(rig.probes), 2)):
        indices = [index for index, scale in enumerate(scales) if scale]
        return _label_from_flux_column(log, options, tuple(names[index] for index in indices), celsius[:, indices])

    rig.compute_reference(np.zeros(len(rig.probes)))  # raises if the rig has no block
    corrected_celsius = mask_open_circuit(celsius) - [(offsets_c or {}).get(name, 0.0) for name in names]
    excluded = sorted({find_column(name, names, log.path) for name in options.excluded_thermocouples})
    if excluded and len(rig.probes) - len(excluded) < 2:
        raise UserError(f"--exclude-thermocouple must leave at least 2 of the rig's {len(rig.probes)} thermocouples.")
    selected_indices = choose_probes(corrected_celsius, names, rig, log.path, stored_probe_columns, excluded)
    if unused_names := [names[index] for index in excluded if index not in selected_indices]:
        raise UserError(
            f"--exclude-thermocouple names {unused_names[0]}, which is not one of the rig's thermocouples: "
            f"{describe_probes(selected_indices, names, rig)}."
        )
    rig, selected_indices = exclude_probes(rig, selected_indices, excluded)
    probes = tuple(names[index] for index in selected_indices)
    corrected_celsius[detect_dropouts(log.values[:, [columns[index] for index in selected_indices]])] = np.nan
    is_stuck = detect_stuck_probes(log.time_s, corrected_celsius[:, selected_indices])
    valid_celsius = np.where(is_stuck, np.nan, corrected_celsius[:, selected_indices])
    flux, wall_c, _ = rig.compute_reference(valid_celsius)

    is_frozen = is_stuck.all(axis=1)
    faults = {"the logger repeats one row": is_frozen} | {
        f"{name} {fault}": rows[:, probe]
        for fault, rows in (
            ("is open or empty", np.isnan(corrected_celsius[:, selected_indices])),
            ("stays constant", is_stuck & ~is_frozen[:, None]),
        )
        for probe, name in enumerate(probes)
    }
    if misfit := find_misfit(valid_celsius, probes, rig):
        faults[misfit.description] = misfit.rows
        flux[misfit.rows] = wall_c[misfit.rows] = np.nan
    fault_summary = "; ".join(
        f"{fault} in {rows.sum():,} of {len(rows):,} rows" for fault, rows in faults.items() if rows.any()
    )
    if misfit and misfit.is_persistent:
        raise UserError(format_misfit_error(misfit, log.path))
    if np.isnan(flux).all():
        raise UserError(
            f"{log.path} gives no label: {fault_summary}. Check the thermocouples, and the rig's columns and positions."
        )
    low_flux, high_flux = np.nanpercentile(flux, [2, 98])
    if -low_flux > max(high_flux, MAX_REVERSE_FLUX_W_CM2):
        raise UserError(
            f"In {log.path} heat flows away from the surface, at {-low_flux:.0f} W/cm², with "
            f"{describe_probes(selected_indices, names, rig)}. Correct the rig file: positions rise toward the surface."
        )
    if not options.temperature_unit:
        _check_scales(log, probes, [scales[index] for index in selected_indices], set(scales), valid_celsius, flux)
    logger.info(f"Thermocouples: {describe_probes(selected_indices, names, rig)}.")
    for scale, scale_name in (("K", "kelvin"), ("F", "Fahrenheit")):
        if converted := [names[index] for index in selected_indices if scales[index] == scale]:
            logger.info(f"Read as {scale_name}: {', '.join(converted)}.")
    if fault_summary:
        logger.info(f"No label where {fault_summary}.")
    return Labels(log, names, celsius, flux, wall_c, probes, rig)


def _label_from_flux_column(
    log: Log, options: LabelOptions, names: tuple[str, ...], celsius: NDArray[np.float64]
) -> Labels:
    """Return the labels in the heat flux column of `log`, whose temperature columns `names` hold `celsius`."""
    if options.excluded_thermocouples:
        raise UserError(f"{log.path} is labelled from its heat-flux column, so --exclude-thermocouple does not apply.")
    flux = _read_flux_column(log, options)
    # A constant flux column is valid by itself. Temperatures that stop with it show that the logger has frozen.
    is_frozen = detect_final_freeze(log.time_s, celsius) & detect_final_freeze(log.time_s, np.c_[celsius, flux])
    if is_frozen.any():
        logger.info(f"No label in the last {is_frozen.sum():,} rows, where the logger repeats one row.")
    return Labels(log, names, celsius, np.where(is_frozen, np.nan, flux), np.full_like(flux, np.nan))


def _check_scales(
    log: Log,
    probes: Sequence[str],
    scales: Sequence[str | None],
    log_scales: set[str | None],
    celsius: NDArray[np.float64],
    flux: NDArray[np.float64],
) -> None:
    """Raise UserError if the probes' temperature scale is ambiguous, or contradicts their readings."""
    hint = "Give --temperature-unit C, K or F."
    is_loaded = np.abs(flux) >= 0.3 * np.nanmax(np.abs(flux))
    loaded_flux, minima = flux[is_loaded], celsius[is_loaded].min(axis=1)
    min_probe_c = float(np.percentile(minima, 25))
    if "K" in scales and min_probe_c < -73:
        raise UserError(
            f"{log.path} marks its thermocouples K, but they are too low for kelvin unless cryogenic. {hint}"
        )
    if None not in scales:
        return
    unitless_probe = probes[scales.index(None)]
    if log_scales & {"K", "F"}:
        raise UserError(f"{log.path} has columns in kelvin or Fahrenheit, and no unit for {unitless_probe}. {hint}")
    if min_probe_c >= MAX_COOLEST_PROBE_C or (
        np.ptp(loaded_flux) > 0.3 * np.abs(loaded_flux).max()
        and np.polyfit(loaded_flux, minima, 1)[1] > MAX_ZERO_FLUX_PROBE_C
    ):
        raise UserError(
            f"{log.path} gives no unit for {unitless_probe}, and readings over {min_probe_c:.0f} could be kelvin or "
            f"Fahrenheit. {hint}"
        )
    logger.info(
        f"{log.path.name} gives no unit for its thermocouples. "
        "The readings are too low for boiling water in K or °F, so they are assumed to be °C."
    )


def _read_flux_column(log: Log, options: LabelOptions) -> NDArray[np.float64]:
    index = find_flux_index(log.columns, log.path, options.flux_column)
    if index is None:
        raise UserError(
            f"Labels from the temperatures in {log.path} need the block's geometry and conductivity. "
            "Give --rig FILE (`hit2flux init` writes one), or --rig paper for the published rig."
        )
    column = log.columns[index]
    flux = convert_to_w_cm2(log.values[:, index], column, log.path, options.flux_unit)
    if np.isnan(flux).all():
        raise UserError(
            f'The column "{column.name}" of {log.path} holds no numbers. Select another with --flux-column NAME.'
        )
    has_unit = options.flux_unit or get_w_cm2_per_unit(column, log.path)
    suffix = "" if has_unit else ", which has no unit and is assumed to be W/cm²"
    logger.info(f'Labels: the column "{column.name}"{suffix}.')
    return flux
