"""Reads a run's heat flux and temperatures, with the rig settings that apply to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.rig import HeaterBlockSettings, ProbeSettings, Rig
from edge.rig.settings import AnalysisSettings
from edge.runs import Run
from host.analysis.filters import Floats, get_step_s, split_rows
from host.labelling.departure import STEP_S, find_departure_s, select_wall_c
from host.labelling.probes import mask_open_circuit

LOADED_FRACTION = 0.5  # of the peak flux


@dataclass(frozen=True)
class Measurements:
    """The readings that have a heat flux. A log faster than 2 Hz is averaged over intervals of `STEP_S`."""

    time_s: Floats
    flux_w_cm2: Floats
    wall_c: Floats  # NaN is unknown
    top_c: Floats  # the wall temperature, or else the top thermocouple's: all finite, or all NaN
    celsius: Floats  # a column for each probe of `rig`, less its offset; no columns if the flux was not fitted
    rig: Rig  # only `block`, `probes` and `analysis` are set
    departure_s: float | None
    max_gap_s: float  # a longer interval between rows is a gap in the log
    log_end_s: float  # the time of the last reading, with or without a heat flux

    @property
    def has_final_fault(self) -> bool:
        """Whether the valid readings stop under load while the log continues, so that a departure can be missed."""
        return bool(
            self.time_s.size
            and self.log_end_s - self.time_s[-1] > self.max_gap_s
            and self.flux_w_cm2[-1] >= LOADED_FRACTION * self.flux_w_cm2.max()
        )


def read_measurements(run: Run, given_rig: Rig | None, saturation_temperature_c: float | None) -> Measurements:
    """Return the measurements of `run`. `saturation_temperature_c` overrides `given_rig`, and that the stored rig."""
    info, rig = run.info, _merge_rigs(run, given_rig, saturation_temperature_c)
    time_s, celsius, flux, wall_c = run.temperatures()
    log_end_s = float(time_s.max(initial=-np.inf))
    if np.isnan(flux).all():  # a data set labels each hit, and has no log
        time_s, flux = run.columns("time_s", "label_w_cm2")
        wall_c = top_c = np.full(time_s.size, np.nan)
        celsius, rig = np.empty((time_s.size, 0)), Rig(analysis=rig.analysis)
    elif rig.block:
        offsets_c = run.get_offsets_c()
        celsius = celsius[:, [info.temperature_columns.index(name) for name in info.probe_columns]]
        celsius -= [offsets_c.get(name, 0.0) for name in info.probe_columns]
        if np.isnan(wall_c).all():
            for chunk_rows in split_rows(time_s.size):
                wall_c[chunk_rows] = rig.compute_reference(celsius[chunk_rows]).wall_c
        top_c = select_wall_c(wall_c, celsius, info.probe_columns, info.probe_columns, rig.positions_mm)
    else:
        wall_c = top_c = select_wall_c(wall_c, mask_open_circuit(celsius), info.temperature_columns, (), ())
        celsius = np.empty((time_s.size, 0))
    departure_s = find_departure_s(time_s, flux, top_c) if info.departure_s is None else info.departure_s

    is_valid = np.isfinite(flux)
    if np.isfinite(top_c[is_valid]).any():
        is_valid &= np.isfinite(top_c)
    rows = _stack_rows([time_s, flux, wall_c, top_c, *celsius.T], is_valid, departure_s or 0)
    max_gap_s = max(info.label_gap_s, 2.5 * get_step_s(rows[:, 0]))
    return Measurements(
        rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3], rows[:, 4:], rig, departure_s, max_gap_s, log_end_s
    )


def _stack_rows(columns: Sequence[Floats], is_valid: NDArray[np.bool_], departure_s: float) -> Floats:
    """Return the valid rows of `columns`, whose first is the time. A fast log is averaged over intervals of `STEP_S`.

    The intervals are aligned with `departure_s`, so that none averages across it.
    """
    if get_step_s(columns[0][is_valid]) >= 0.8 * STEP_S:
        return np.column_stack([column[is_valid] for column in columns])
    starts = np.flatnonzero(np.diff(np.floor((columns[0][is_valid] - departure_s) / STEP_S + 1e-6), prepend=-np.inf))
    rows = np.column_stack([np.add.reduceat(column[is_valid], starts) for column in columns])
    rows /= np.diff(starts, append=np.count_nonzero(is_valid))[:, None]
    return rows


def _merge_rigs(run: Run, given_rig: Rig | None, saturation_temperature_c: float | None) -> Rig:
    stored = run.info.rig or {}
    given_settings = msgspec.to_builtins(given_rig.analysis) if given_rig else {}
    settings = {
        key: value
        for source in (
            stored.get("analysis", {}),
            given_settings,
            {"saturation_temperature_c": saturation_temperature_c},
        )
        for key, value in source.items()
        if value is not None
    }
    try:
        analysis = msgspec.convert(settings, AnalysisSettings)
    except msgspec.ValidationError as error:
        raise UserError(f"{run.path} cannot be analyzed with these settings: {error}.") from error
    if not (stored.get("block") and run.info.probe_columns):
        return Rig(analysis=analysis)
    block = msgspec.convert(stored["block"], HeaterBlockSettings)
    probes = tuple(ProbeSettings(position_mm=probe["position_mm"]) for probe in stored["probes"])
    if given_rig and given_rig.block:
        surface_mm = given_rig.block.surface_position_mm
        if (
            given_rig.block.conductivity_w_m_k != block.conductivity_w_m_k
            or not {probe.position_mm for probe in probes} <= set(given_rig.positions_mm)
            or len({surface_mm, block.surface_position_mm} - {None}) > 1
        ):
            raise UserError(
                f"The conductivity or positions in --rig differ from those that gave the heat flux of {run.path}. "
                "Label it again first (hit2flux import RUN --rig FILE -o NEW.run), or give only an [analysis] table."
            )
        if surface_mm is not None:
            block = msgspec.structs.replace(block, surface_position_mm=surface_mm)
    return Rig(block=block, probes=probes, analysis=analysis)
