"""A run as one table of columns: what `hit2flux export` writes, and what notebooks read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.signal.hit import compute_amplitude_db
from edge.signal.interpolation import interpolate_series
from edge.status import Event

if TYPE_CHECKING:
    from edge.runs.reader import Run

Table = dict[str, NDArray[Any]]
RowType = Literal["hits", "temperatures"]

FEATURES = ("peak_v", "energy_v2_s", "rise_time_s", "duration_s", "counts", "clipped")
PREDICTIONS = ("flux_w_cm2", "low_w_cm2", "high_w_cm2")


def read_stored_predictions(run: "Run") -> Table:
    """Return the `PREDICTIONS` and the state that were stored with each hit of `run`. An unknown state is empty."""
    hit_count, state_count = next(run.query("SELECT count(*), count(state) FROM hits"))
    if not state_count:
        return {name: np.full(hit_count, np.nan) for name in PREDICTIONS} | {"state": np.full(hit_count, "", object)}
    distinct_states: dict[str, str] = {}  # one string object for each state, not for each hit
    rows = run.query("SELECT ifnull(state, '') FROM hits ORDER BY id")
    states = np.array([distinct_states.setdefault(state, state) for (state,) in rows], object)
    return dict(zip(PREDICTIONS, run.columns(*PREDICTIONS), strict=True)) | {"state": states}


def build_table(run: "Run", rows: RowType | None, predictions: Mapping[str, NDArray[Any]] | None) -> Table:
    """Return the columns of `run` by name. `predictions` has a row for each hit, and replaces the stored ones.

    With `rows` "temperatures", or if `run` has no hits, each temperature reading and each event has a row.
    """
    if rows not in ("hits", "temperatures", None):
        raise UserError(f'rows must be "hits" or "temperatures", not {rows!r}.')
    info, log, events, offsets_c = run.info, run.temperatures(), run.events(), run.get_offsets_c()
    predictions = predictions or read_stored_predictions(run)
    if len(predictions["state"]) != len(run):
        raise UserError(f"predictions has {len(predictions['state']):,} rows, but {run.path} has {len(run):,} hits.")
    predicted = {name: predictions[name] for name in (*PREDICTIONS, "state", "chf_risk") if name in predictions}
    logged_celsius = [
        log.wall_c,
        *(log.celsius[:, index] - offsets_c.get(name, 0) for index, name in enumerate(info.temperature_columns)),
    ]
    if rows != "temperatures" and len(run):
        time_s, *features = run.columns("time_s", *FEATURES)
        end_s = time_s + info.acquisition.label_delay_s
        celsius = [interpolate_series(end_s, log.time_s, column, info.label_gap_s) for column in logged_celsius]
        reference_w_cm2 = run.reference()
    else:
        time_s = np.union1d(log.time_s, [event.time_s for event in events])
        features = list(np.full((len(FEATURES), time_s.size), np.nan))
        resampled_columns, reading_indices = [], time_s.searchsorted(log.time_s)
        for column in (log.reference_w_cm2, *logged_celsius):
            resampled_columns.append(interpolate_series(time_s, log.time_s, column, info.label_gap_s))
            resampled_columns[-1][reading_indices] = column  # a reading beside an unknown one keeps its value
        reference_w_cm2, *celsius = resampled_columns
        predicted = _select_latest_hits(predicted, run.columns("time_s")[0], time_s, info.label_gap_s)

    table: Table = {
        "time_s": time_s,
        "reference_w_cm2": reference_w_cm2,
        "amplitude_db": compute_amplitude_db(features[0], info.acquisition.gain_db),
        **dict(zip(FEATURES, features, strict=True)),
    }
    for name, column in zip(("wall", *info.temperature_columns), celsius, strict=True):
        key = name if name.endswith("_c") else f"{name}_c"
        while key in table:
            key = f"{key[:-2]}_{len(table) + 1}_c"
        table[key] = column
    chf_risk = predicted.pop("chf_risk", None)
    table |= predicted | _build_event_columns(events, time_s)
    return table if chf_risk is None else table | {"chf_risk": chf_risk}


def _select_latest_hits(
    columns: Table, hit_s: NDArray[np.float64], time_s: NDArray[np.float64], max_age_s: float
) -> Table:
    """Return `columns` at the last hit since the previous one of `time_s`, if that is at most `max_age_s` old."""
    indices = hit_s.searchsorted(time_s, "right") - 1
    is_new = (np.diff(indices, prepend=-1) > 0) & (time_s - np.append(hit_s, np.nan)[indices] <= max_age_s)
    indices[~is_new] = -1
    return {name: np.append(values, "" if name == "state" else np.nan)[indices] for name, values in columns.items()}


def _build_event_columns(events: list[Event], time_s: NDArray[np.float64]) -> Table:
    """Return the marks, alarms and events columns. An event goes to the first row at or after it, or else the last.

    The events column has every event, with its own time.
    """
    columns = {name: np.full(time_s.size, "", object) for name in ("marks", "alarms", "events")}
    events_by_row = defaultdict(list)
    for event in events:
        events_by_row[min(int(time_s.searchsorted(event.time_s)), len(time_s) - 1)].append(event)
    for index, row_events in events_by_row.items():
        columns["marks"][index] = " | ".join(event.text for event in row_events if event.kind == "mark")
        columns["alarms"][index] = " | ".join(event.text for event in row_events if event.kind == "alarm")
        columns["events"][index] = " | ".join(
            f"{event.kind} at {event.time_s:z.3f} s: {event.text}" for event in row_events
        )
    return columns
