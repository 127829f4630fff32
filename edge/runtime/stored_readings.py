"""Converts a stored run's temperature log to the readings that a runtime with a given rig would have evaluated."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from edge.drivers.probes import POLL_INTERVAL_S
from edge.errors import UserError
from edge.rig import Rig
from edge.runs import Run
from edge.safety.thermal_monitor import MAX_FILTERED_INTERVAL_S, ReadingSchedule
from edge.thermal.readings import HeaterState, format_off_line_error

_CHUNK_ROWS = 4096


class StoredReading(NamedTuple):
    """The arguments of `AlarmPipeline.process_heater_state`, to be passed at `due_s` on the run clock."""

    due_s: float
    state: HeaterState
    error_message: str | None
    chip_c: Sequence[float]


def _match_columns(run: Run, rig: Rig) -> list[str]:
    """Return the column of `run` for each thermocouple of `rig`, or none if the stored flux must be used."""
    info, names = run.info, [probe.column or "" for probe in rig.probes]
    if rig.block is None:
        return []
    if set(names) <= set(info.temperature_columns):
        return names
    if not info.probe_columns:
        return []
    if len(info.probe_columns) != len(rig.probes):
        raise UserError(
            f"The rig file has {len(rig.probes)} thermocouples, and {run.path} has {len(info.probe_columns)}. "
            f"Give each [[probes]] its column, from: {', '.join(info.temperature_columns)}."
        )
    # Two rig files may list the same thermocouples in different orders, so they are paired by depth.
    stored_mm = [probe["position_mm"] for probe in (info.rig or {}).get("probes", ())]
    if len(stored_mm) != len(names):
        return list(info.probe_columns)
    return [info.probe_columns[index] for index in np.argsort(stored_mm)[np.argsort(np.argsort(rig.positions_mm))]]


class StoredReadings:
    """The temperature log of `run`, interpreted with the geometry of `rig`. Iterate once, in constant memory."""

    def __init__(self, run: Run, rig: Rig) -> None:
        self._run, self._rig = run, rig
        self.columns = _match_columns(run, rig)
        first_rows = list(run.query(f"SELECT time_s, frames FROM temperatures ORDER BY rowid LIMIT {_CHUNK_ROWS}"))
        self.is_live = any(frames for _, frames in first_rows)
        intervals_s = np.diff(np.unique([time_s for time_s, _ in first_rows]))
        log_interval_s = float(np.median(intervals_s)) if intervals_s.size and not self.is_live else POLL_INTERVAL_S
        self._stride = max(round(POLL_INTERVAL_S / log_interval_s), 1)
        self.interval_s = self._stride * log_interval_s
        self.has_flux = self.has_wall = self.has_changed_flux = False  # these and `gap_s` are final after iteration
        self.gap_s = 0.0

    def __iter__(self) -> Iterator[StoredReading]:
        # The median filter delays by one reading. A slow log is passed one row early, so that its delay is not added.
        is_slow = 1.5 * POLL_INTERVAL_S < self.interval_s <= MAX_FILTERED_INTERVAL_S
        lead_s, timeout_s = self.interval_s * is_slow, ReadingSchedule(interval_s=self.interval_s).timeout_s
        previous = None
        for reading in self._iter_readings():
            if previous and (step_s := reading.due_s - previous.due_s) > timeout_s:
                self.gap_s += step_s
            yield reading._replace(due_s=reading.due_s - lead_s)
            previous = reading
        if previous and is_slow:
            yield previous

    def _iter_readings(self) -> Iterator[StoredReading]:
        sql = "SELECT time_s, celsius, reference_w_cm2, wall_c FROM temperatures ORDER BY rowid"
        rows = islice(self._run.query(sql), 0, None, self._stride)
        while chunk := list(islice(rows, _CHUNK_ROWS)):
            for reading in self._compute_readings(chunk) if self.columns else self._convert_stored_values(chunk):
                self.has_flux |= not math.isnan(reading.state.flux_w_cm2)
                self.has_wall |= not math.isnan(reading.state.wall_c)
                yield reading

    def _convert_stored_values(self, rows: list[tuple]) -> Iterator[StoredReading]:
        for time_s, _, flux, wall_c in rows:
            if flux is not None:
                yield StoredReading(time_s, HeaterState(time_s, flux, math.nan if wall_c is None else wall_c), None, ())

    def _compute_readings(self, rows: list[tuple]) -> Iterator[StoredReading]:
        names, offsets_c = self._run.info.temperature_columns, self._run.get_offsets_c()
        times_s, packed_rows, stored_fluxes, _ = zip(*rows, strict=True)
        if any(len(packed) != 8 * len(names) for packed in packed_rows):
            raise UserError(f"{self._run.path} is damaged: a row lacks temperatures. Copy or import it again.")
        raw_c = np.frombuffer(b"".join(packed_rows), "<f8").reshape(len(rows), -1)
        raw_c = raw_c[:, [names.index(column) for column in self.columns]]
        reference = self._rig.compute_reference(raw_c - [offsets_c.get(column, 0.0) for column in self.columns])
        self.has_changed_flux |= bool((np.abs(reference.flux_w_cm2 - np.array(stored_fluxes, float)) > 1).any())
        for time_s, celsius, flux, wall_c, residual_c in zip(
            times_s, raw_c.tolist(), *(values.tolist() for values in reference), strict=True
        ):
            error_message = None
            if math.isnan(flux):
                missing = [name for name, value in zip(self.columns, celsius, strict=True) if not math.isfinite(value)]
                if len(missing) == len(celsius) and not self.is_live:
                    continue  # an empty row is a gap in the log
                error_message = (
                    f"No reading from {', '.join(missing)}." if missing else format_off_line_error(residual_c)
                )
            yield StoredReading(
                time_s, HeaterState(time_s, flux, wall_c), error_message, celsius if self.is_live else ()
            )
