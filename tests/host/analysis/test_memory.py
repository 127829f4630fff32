import sqlite3
from contextlib import closing

import numpy as np

from edge.runs import Run
from edge.simulation.load import make_piecewise_load
from host.analysis import filters, timeline
from host.analysis.results import analyze_runs
from tests.support import thermal_runs
from tests.support.memory import measure_peak_bytes

LOAD = make_piecewise_load([(0, 0), (200, 180)], crisis=True)


def write_run(path, hit_count, rate_hz=5):
    """Write a run of `LOAD` with `hit_count` hits that have stored predictions, and return `path`."""
    thermal_runs.write_load(path, LOAD, rate_hz)
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            "INSERT INTO hits (time_s, volts_per_count, clipped, peak_v, flux_w_cm2, state) VALUES (?,1,0,1,?,?)",
            ((time_s, time_s, "ok" if time_s < 100 else "unfamiliar") for time_s in np.linspace(20, 200, hit_count)),
        )
    return path


def test_the_chunk_size_does_not_change_the_results(tmp_path, monkeypatch):
    path = write_run(tmp_path / "a.run", 1000)
    (expected,) = analyze_runs([path])
    for module in (filters, timeline):
        monkeypatch.setattr(module, "CHUNK_ROWS", 64)
    np.testing.assert_equal(vars(analyze_runs([path])[0]), vars(expected))


def test_peak_memory_is_under_50_bytes_per_stored_prediction(tmp_path):
    hit_count = 150_000
    assert measure_peak_bytes(analyze_runs, [write_run(tmp_path / "a.run", hit_count)]) < 50 * hit_count


def test_reading_the_temperatures_takes_little_more_than_their_size(tmp_path):
    with Run(write_run(tmp_path / "a.run", 0, rate_hz=100)) as run:
        assert measure_peak_bytes(run.temperatures) < 1.5 * sum(column.nbytes for column in run.temperatures())
