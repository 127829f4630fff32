"""Aggregates a run's hits and predictions over equal intervals of time."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.model.file import Model
from edge.model.replay import replay_run
from edge.runs import Run
from edge.signal.hit import compute_amplitude_db
from edge.status import State
from edge.system.progress import track_progress
from host.analysis.curve import Table
from host.analysis.filters import CHUNK_ROWS, Floats

MAX_INTERVAL_COUNT = 1000
MIN_INTERVAL_S = 1.0

_PREDICTED_COLUMNS = ("predicted_w_cm2", "low_w_cm2", "high_w_cm2", "flagged_fraction", "chf_risk")
_HIT_ROW: np.dtype[Any] = np.dtype((np.float64, (2 + len(_PREDICTED_COLUMNS),)))  # those follow time_s and peak_v


class _IntervalMeans:
    """Accumulates the mean of the finite values in each of `interval_count` intervals."""

    def __init__(self, interval_count: int) -> None:
        self._sums, self._counts = np.zeros(interval_count), np.zeros(interval_count, np.intp)

    def add_values(self, indices: NDArray[np.intp], values: Floats) -> None:
        is_finite = np.isfinite(values)
        np.add.at(self._sums, indices[is_finite], values[is_finite])
        self._counts += np.bincount(indices[is_finite], minlength=self._counts.size)

    def compute_means(self) -> Floats:
        return self._sums / np.where(self._counts, self._counts, np.nan)


def compute_timeline(curve: Table, run: Run, model: Model | None) -> Table:
    """Return a row for each interval, with the means of `curve`, of the hits of `run`, and of their predictions.

    `model` replaces the stored predictions. The hit rate is unknown before time zero and after the last hit, since a
    run does not store when recording ended.
    """
    hit_range_s = [
        time_s for time_s in next(run.query("SELECT min(time_s), max(time_s) FROM hits")) if time_s is not None
    ]
    all_s = np.concatenate([curve["time_s"], hit_range_s])
    start_s, end_s = (np.floor(all_s.min()), all_s.max()) if all_s.size else (0.0, -MIN_INTERVAL_S)
    interval_s = max(MIN_INTERVAL_S, np.ceil((end_s - start_s) / MAX_INTERVAL_COUNT))
    interval_count = int((end_s - start_s) // interval_s) + 1
    time_s = start_s + interval_s * (np.arange(interval_count) + 0.5)

    def find_intervals(times_s: Floats) -> NDArray[np.intp]:
        return np.asarray((times_s - start_s) // interval_s, np.intp)

    means = {
        name: _IntervalMeans(interval_count) for name in ("flux_w_cm2", "wall_c", "amplitude_db", *_PREDICTED_COLUMNS)
    }
    curve_indices = find_intervals(curve["time_s"])
    for name in ("flux_w_cm2", "wall_c"):
        means[name].add_values(curve_indices, curve[name])
    hit_counts = np.zeros(interval_count, np.intp)
    hit_rows = _iter_replayed_rows(run, model) if model else _iter_stored_rows(run)
    while (chunk := np.fromiter(islice(hit_rows, CHUNK_ROWS), _HIT_ROW)).size:
        hit_s, peak_v, *predicted = chunk.T
        indices = find_intervals(hit_s)
        hit_counts += np.bincount(indices, minlength=interval_count)
        means["amplitude_db"].add_values(indices, compute_amplitude_db(peak_v, run.info.acquisition.gain_db or 0.0))
        for name, values in zip(_PREDICTED_COLUMNS, predicted, strict=True):
            means[name].add_values(indices, values)

    is_recorded = (time_s > 0) & (time_s + interval_s / 2 <= max(hit_range_s, default=-np.inf))
    return {
        "time_s": time_s,
        **{name: means[name].compute_means() for name in ("flux_w_cm2", "wall_c", "amplitude_db")},
        "hit_rate_hz": np.where(is_recorded, hit_counts / interval_s, np.nan),
        **{name: means[name].compute_means() for name in _PREDICTED_COLUMNS},
    }


def _iter_stored_rows(run: Run) -> Iterator[tuple[float | None, ...]]:
    """Return an iterator of a `_HIT_ROW` for each hit of `run`, with its stored prediction. None is unknown."""
    return run.query(
        "SELECT time_s, peak_v, flux_w_cm2, low_w_cm2, high_w_cm2, "
        "CASE WHEN flux_w_cm2 IS NOT NULL THEN state IS NOT ? END, NULL FROM hits ORDER BY id",
        (State.OK.value,),
    )


def _iter_replayed_rows(run: Run, model: Model) -> Iterator[tuple[float | None, ...]]:
    """Yield a `_HIT_ROW` for each hit of `run`, with the prediction of `model`."""
    peak_rows = run.query("SELECT peak_v FROM hits ORDER BY id")
    with track_progress("Predicting", len(run)) as advance:
        for (time_s, prediction), (peak_v,) in zip(replay_run(model, run), peak_rows, strict=True):
            is_flagged = None if math.isnan(prediction.flux_w_cm2) else prediction.state is not State.OK
            yield time_s, peak_v, *prediction[:3], is_flagged, prediction.chf_risk
            advance(1)
