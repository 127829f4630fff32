"""Synthetic runs of log-power bands, independent of the acoustic simulator."""

import dataclasses

import numpy as np

from edge.model.manifest import TrainingRun
from edge.signal.spectrum import BAND_PER_DB, FeatureDefinition
from edge.simulation.recording import AEWIN
from host.training.dataset import DataSet, Segment

BAND_COUNT = 24
FEATURES = FeatureDefinition(
    duration_s=AEWIN.acquisition.duration_s,
    band_edges_hz=tuple(np.geomspace(1e3, 1e5, BAND_COUNT + 1).tolist()),
    floor_v2_hz=1e-20,
    at_sensor=True,
)
POSITIONS = np.linspace(0, 1, BAND_COUNT)
CYCLE = ((0, 20), (70, 180), (90, 60), (120, 140))  # (s, W/cm²)


def make_band_run(seed, points=CYCLE, *, response_db=0.0, precursor_db=0.0, hit_rate_hz=10):
    """Return a run whose spectrum changes with flux. `precursor_db` raises the low bands in its last 20 s."""
    times_s, fluxes = np.transpose(points)
    time_s = np.arange(0, times_s[-1], 1 / hit_rate_hz)
    flux, rng = np.interp(time_s, times_s, fluxes), np.random.default_rng(seed)
    fraction = flux[:, None] / 180
    level_db = -120 - 20 * POSITIONS + 6 * np.sqrt(fraction) + 5 * fraction * np.sin(20 * POSITIONS) + response_db
    level_db = level_db + precursor_db * (time_s[:, None] > times_s[-1] - 20) * (POSITIONS < 0.15)
    noise_db = rng.normal(0, 0.5) + rng.normal(0, 1.5, (flux.size, 1)) + rng.normal(0, 2, level_db.shape)
    bands = ((level_db + noise_db) * BAND_PER_DB).astype(np.float32)
    return Segment(0, time_s, bands, bands, flux)


def make_band_dataset(segments, departures_s=None):
    """Return a data set of `segments`, named 0.run, 1.run and so on. `departures_s` maps run indices to times."""
    runs = tuple(
        TrainingRun(
            id=str(index),
            name=f"{index}.run",
            origin="simulated",
            hits=len(segment),
            uncalibrated=False,
            departure_s=(departures_s or {}).get(index),
        )
        for index, segment in enumerate(segments)
    )
    segments = [dataclasses.replace(segment, run_index=index) for index, segment in enumerate(segments)]
    return DataSet(runs, segments, FEATURES, AEWIN.acquisition)
