"""Analyzes runs: the function behind `hit2flux analyze` and `host.api.analyze_runs`."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge.model.file import Model
from edge.rig import Rig
from edge.runs import Run, find_runs
from edge.status import Event
from edge.system.progress import track_progress
from host.analysis.curve import Table, compute_curve, compute_quantities
from host.analysis.filters import Floats, fit_slope
from host.analysis.measurements import Measurements, read_measurements
from host.analysis.notes import collect_notes
from host.analysis.plateaus import find_plateaus
from host.analysis.timeline import compute_timeline
from host.analysis.transitions import find_ae_onset_s, find_chf_rows, find_knee_s
from host.analysis.uncertainty import COVERAGE_FACTOR, get_omitted_inputs

Record = dict[str, Any]


@dataclass(frozen=True)
class RunAnalysis:
    """One run's results. `summary` is its object in `analyze --json`; the tables map column names to arrays."""

    name: str
    summary: Record = field(repr=False)
    curve: Table = field(repr=False)
    plateaus: Table = field(repr=False)
    timeline: Table = field(repr=False)
    events: list[Event] = field(repr=False)
    max_gap_s: float = field(repr=False)

    @property
    def label(self) -> str:
        """The name, marked if the run is simulated."""
        return self.name + (" (simulated)" if self.summary["simulated"] else "")


def analyze_runs(
    paths: Sequence[Path],
    saturation_temperature_c: float | None = None,
    rig: Rig | None = None,
    model: Model | None = None,
) -> list[RunAnalysis]:
    """Return the analysis of each run in `paths`, which may include directories.

    The [analysis] keys of `rig` override those stored in a run. `model` replaces a run's stored predictions.
    """
    run_paths = list({path.resolve(): path for path in find_runs(paths)}.values())
    name_counts, analyses = Counter(path.name for path in run_paths), []
    with track_progress("Analyzing", len(run_paths)) as advance:
        for path in run_paths:
            with Run(path) as run:
                name = path.name if name_counts[path.name] == 1 else path.as_posix()
                name = name.encode(errors="backslashreplace").decode()  # a file name need not be valid UTF-8
                analyses.append(_analyze_run(run, name, read_measurements(run, rig, saturation_temperature_c), model))
            advance(1)
    return analyses


def _analyze_run(run: Run, name: str, measurements: Measurements, model: Model | None) -> RunAnalysis:
    info, time_s, flux = run.info, measurements.time_s, measurements.flux_w_cm2
    hit_count = len(run)
    model = model if hit_count else None
    chf_rows = find_chf_rows(measurements)
    onset_s, onset_method = _find_onset(measurements, run, chf_rows)  # reads the hit times before the curve is held
    curve = compute_curve(measurements, chf_rows)
    plateaus = _summarise_plateaus(measurements, curve)
    onset_rows = None
    if onset_s is not None and time_s.size:
        index = int(np.abs(time_s - onset_s).argmin())
        onset_rows = slice(index, index + 1) if abs(time_s[index] - onset_s) <= measurements.max_gap_s else None
    if chf_rows:
        chf_status = "reached"
    else:
        is_detectable = time_s.size >= 5 and np.isfinite(measurements.top_c).all() and not measurements.has_final_fault
        chf_status = "not_reached" if is_detectable and measurements.departure_s is None else "unknown"
    summary: Record = {
        "name": name,
        "origin": info.origin,
        "simulated": info.origin == "simulated",
        "hits": hit_count,
        "chf_status": chf_status,
        **_summarise_point("chf", measurements, curve, chf_rows),
        "departure_s": measurements.departure_s,
        **_summarise_point("onset", measurements, curve, onset_rows),
        "onset_time_s": onset_s,
        "onset_method": onset_method,
        "max_flux_w_cm2": _reduce_finite(np.max, flux),
        "max_wall_c": _reduce_finite(np.max, curve["wall_c"]),
        "median_residual_c": _reduce_finite(np.median, curve["residual_c"]),
        "max_residual_c": _reduce_finite(np.max, curve["residual_c"]),
        "transient_fraction": _reduce_finite(np.mean, curve["transient"]),
        "coverage_factor": COVERAGE_FACTOR,
        **msgspec.structs.asdict(measurements.rig.analysis),
        "gain_db": info.acquisition.gain_db if info.has_ae_input else None,
        "model": model.checksum if model else info.model,
        "model_simulated": model.manifest.simulated if model else None,
    }
    summary = {key: _convert_to_json_value(key, value) for key, value in summary.items()}
    summary["uncertainty_omits"] = get_omitted_inputs(measurements.rig)
    summary["plateaus"] = [
        {key: _convert_to_json_value(key, values[index]) for key, values in plateaus.items()}
        for index in range(plateaus["start_s"].size)
    ]
    summary["notes"] = collect_notes(info, measurements, summary)
    timeline = compute_timeline(curve, run, model)
    return RunAnalysis(name, summary, curve, plateaus, timeline, run.events(), measurements.max_gap_s)


def _find_onset(measurements: Measurements, run: Run, chf_rows: slice | None) -> tuple[float | None, str | None]:
    """Return the time of the onset of boiling and its source: the thermocouples, or else the hit rate."""
    if (knee_s := find_knee_s(measurements, chf_rows.stop if chf_rows else measurements.time_s.size)) is not None:
        return knee_s, "thermocouples"
    onset_s = find_ae_onset_s(run.columns("time_s")[0])
    if onset_s is None or (measurements.departure_s is not None and onset_s >= measurements.departure_s):
        return None, None
    return onset_s, "hit_rate"


def _average_rows(measurements: Measurements, intervals: Sequence[slice]) -> Table:
    """Return the quantities for the mean temperatures of each of `intervals`."""
    flux, wall_c, celsius = (
        np.reshape([values[rows].mean(axis=0) for rows in intervals], (len(intervals), *values.shape[1:]))
        for values in (measurements.flux_w_cm2, measurements.wall_c, measurements.celsius)
    )
    return compute_quantities(flux, wall_c, celsius, measurements.rig)


def _summarise_point(prefix: str, measurements: Measurements, curve: Table, rows: slice | None) -> Record:
    """Return the means over `rows`, with keys such as PREFIX_w_cm2 and PREFIX_wall_c. Without `rows` they are None."""
    table = _average_rows(measurements, [rows] if rows else [])
    point = {key.removeprefix("flux_"): values[0] if rows else None for key, values in table.items()}
    point["time_s"] = measurements.time_s[rows].mean() if rows else None
    point["transient"] = curve["transient"][rows].max() if rows else None
    return {f"{prefix}_{key}": value for key, value in point.items()}


def _summarise_plateaus(measurements: Measurements, curve: Table) -> Table:
    intervals = find_plateaus(measurements)
    time_s, flux = measurements.time_s, measurements.flux_w_cm2
    branches = [curve["branch"][rows] for rows in intervals]
    return {
        "start_s": np.array([time_s[rows][0] for rows in intervals]),
        "end_s": np.array([time_s[rows][-1] for rows in intervals]),
        **_average_rows(measurements, intervals),
        "flux_sd_w_cm2": np.array([flux[rows].std(ddof=1) for rows in intervals]),
        "wall_sd_c": np.array([measurements.wall_c[rows].std(ddof=1) for rows in intervals]),
        "drift_w_cm2": np.array([fit_slope(time_s[rows], flux[rows])[0] * np.ptp(time_s[rows]) for rows in intervals]),
        "branch": np.array([names[names.size // 2] for names in branches], str),
    }


def _reduce_finite(reduce: Any, values: Floats) -> float | None:
    return float(reduce(finite_values)) if (finite_values := values[np.isfinite(values)]).size else None


def _convert_to_json_value(key: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return None
    return bool(value) if key.endswith("_transient") else round(value, 4)
