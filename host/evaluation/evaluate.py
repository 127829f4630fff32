"""Replays runs through a model, and summarises its errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.file import Model
from edge.model.replay import replay_run
from edge.runs import Run, RunInfo
from edge.runs.identity import compute_test_id
from edge.signal.interpolation import interpolate_series
from edge.status import State
from edge.system.progress import track_progress
from host.evaluation.chf_warnings import score_chf_warnings
from host.evaluation.runs import exclude_empty_runs
from host.evaluation.scores import Scores, compute_scores
from host.labelling.departure import get_departure_s

FLUX_BAND_COUNT = 5
STATES = list(State)
_FLOAT_FIELDS = ("flux", "low", "high", "chf_risk", "coupling_db", "reference", "wall_c")
_ROW_DTYPE = np.dtype([("time_s", "f8"), *((name, "f4") for name in _FLOAT_FIELDS), ("state", "u1")])
# The metrics that need no labels: the key, the field of the rows, and the aggregate of its known values.
_PREDICTION_METRICS: tuple[tuple[str, str, Callable[[NDArray[np.float32]], Any]], ...] = (
    ("median_flux_w_cm2", "flux", np.median),
    ("max_flux_w_cm2", "flux", np.max),
    ("median_coupling_db", "coupling_db", np.median),
    ("max_chf_risk", "chf_risk", np.max),
)


@dataclass(frozen=True)
class Trace:
    """One run's predictions. `rows` has the fields of `_ROW_DTYPE`; a state is stored as its index in `STATES`."""

    name: str
    info: RunInfo
    used_in_training: bool
    rows: NDArray[np.void]
    departure_s: float | None = None  # from nucleate boiling


def trace_runs(model: Model, paths: Sequence[Path]) -> list[Trace]:
    """Replay each run in `paths` through `model`, and return its trace. Raises UserError if no hit has a value."""
    training_run_ids, traces = {run_id for run in model.manifest.runs for run_id in (run.id, run.test_id)}, []
    paths = exclude_empty_runs(list(paths))
    state_indices = {state: index for index, state in enumerate(STATES)}
    with track_progress("Evaluating", len(paths)) as advance:
        for path in paths:
            with Run(path) as run:
                stream = (
                    (time_s, *output[:3], output.chf_risk, output.coupling_db, 0, 0, state_indices[output.state])
                    for time_s, output in replay_run(model, run)
                )
                rows, temperature_log = np.fromiter(stream, _ROW_DTYPE, len(run)), run.temperatures()
                rows["reference"] = run.reference()
                rows["wall_c"] = interpolate_series(
                    rows["time_s"], temperature_log.time_s, temperature_log.wall_c, run.info.label_gap_s
                )
                used_in_training = not training_run_ids.isdisjoint((run.info.id, compute_test_id(run)))
                traces.append(Trace(path.name, run.info, used_in_training, rows, get_departure_s(run)))
            advance(1)
    if not any(np.isfinite(trace.rows["flux"]).any() for trace in traces):
        raise UserError(
            f"No hit has a prediction, which needs {model.manifest.window} consecutive hits. Give longer runs."
        )
    return traces


def select_scored_rows(rows: NDArray[np.void]) -> NDArray[np.void]:
    """Return the `rows` that have both a prediction and a label, including flagged predictions."""
    return rows[_is_scored(rows)]


def _is_scored(rows: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.isfinite(rows["flux"] - rows["reference"])


def summarise_traces(model: Model, traces: Sequence[Trace]) -> dict[str, Any]:
    """Return JSON-serialisable metrics of `traces`: overall, per band of reference heat flux, and per run."""
    rows = np.concatenate([trace.rows for trace in traces])
    is_scored = _is_scored(rows)
    labels = rows["reference"][is_scored] if is_scored.any() else np.zeros(1)
    band_edges = np.linspace(labels.min(), labels.max(), FLUX_BAND_COUNT + 1)
    band_indices = np.where(is_scored, np.digitize(rows["reference"], band_edges[1:-1]), -1).astype(np.int8)
    return _compute_metrics(rows) | {
        "simulated": any(trace.info.origin == "simulated" for trace in traces),
        "used_in_training": any(trace.used_in_training for trace in traces),
        "model": model.checksum,
        "chf_risk_status": model.manifest.chf_risk.status if model.manifest.chf_risk else None,
        # A warning is true or false only where thermocouples or the user's departure time can show it.
        "chf_warnings": [
            msgspec.to_builtins(
                score_chf_warnings(trace.name, trace.rows["time_s"], trace.rows["chf_risk"], trace.departure_s)
            )
            for trace in traces
            if model.manifest.has_chf_risk and (trace.departure_s is not None or _is_scored(trace.rows).any())
        ],
        "bands": [
            {"from_w_cm2": low, "to_w_cm2": high} | _compute_metrics(rows[band_indices == index])
            for index, (low, high) in enumerate(pairwise(band_edges.tolist()))
            if (band_indices == index).any()
        ],
        "runs": [
            {
                "name": trace.name,
                "origin": trace.info.origin,
                "used_in_training": trace.used_in_training,
                "uncalibrated": trace.info.uncalibrated,
            }
            | _compute_metrics(trace.rows)
            for trace in traces
        ],
    }


def _compute_metrics(rows: NDArray[np.void]) -> dict[str, Any]:
    scored_rows = select_scored_rows(rows)
    metrics: dict[str, Any] = {"hits": rows.size, "scored": scored_rows.size}
    metrics["states"] = {
        STATES[state_index].value: int(hit_count)
        for state_index, hit_count in enumerate(np.bincount(rows["state"]))
        if hit_count
    }
    metrics |= dict.fromkeys((*Scores.__struct_fields__, "coverage", "median_width_w_cm2", "ok_above_interval"))
    for key, field, aggregate in _PREDICTION_METRICS:
        values = rows[field][np.isfinite(rows[field])]
        metrics[key] = float(aggregate(values)) if values.size else None
    if scored_rows.size:
        metrics |= msgspec.structs.asdict(compute_scores(scored_rows["flux"], scored_rows["reference"]))
        if np.isfinite(scored_rows["low"]).all():
            metrics["coverage"] = float(
                np.mean(
                    (scored_rows["low"] <= scored_rows["reference"]) & (scored_rows["reference"] <= scored_rows["high"])
                )
            )
            metrics["median_width_w_cm2"] = float(np.median(scored_rows["high"] - scored_rows["low"]))
            if (ok_rows := scored_rows[scored_rows["state"] == STATES.index(State.OK)]).size:
                metrics["ok_above_interval"] = float(np.mean(ok_rows["reference"] > ok_rows["high"]))
    return metrics
