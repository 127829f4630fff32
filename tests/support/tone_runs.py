"""Small labelled runs of a tone whose amplitude is proportional to the heat flux."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.runs import RunInfo, TemperatureRow, create_run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import hit_from_volts

AE_ACQUISITION = Acquisition(sample_rate_hz=2e5, samples_per_hit=128, gain_db=40.0, threshold_db=20.0)
HYDROPHONE_ACQUISITION = Acquisition(sample_rate_hz=8000.0, samples_per_hit=400)


class ToneRuns(NamedTuple):
    """Three training runs followed by one test run, for each sensor."""

    ae_paths: list[Path]
    hydrophone_paths: list[Path]


def write_tone_run(
    path, *, seed, hydrophone=False, flux_range=None, clock_offset_s=0.0, dropped_indices=(), acquisition=None
):
    """Write a 10 s ramp over `flux_range`, in W/cm², as AE hits or `hydrophone` clips, and return `path`."""
    acquisition = acquisition or (HYDROPHONE_ACQUISITION if hydrophone else AE_ACQUISITION)
    rng = np.random.default_rng([seed, hydrophone])
    log_times_s = np.linspace(0, 10, 21)
    log_flux = np.interp(log_times_s, (0, 10), flux_range or (20 + 10 * seed, 150 - 10 * seed))
    hit_times_s = np.arange(0, 9.9, acquisition.duration_s) if hydrophone else np.linspace(0.03, 9.8, 80)
    tone = np.sin(2 * np.pi * np.arange(acquisition.samples_per_hit) / 8)
    with create_run(path, RunInfo(acquisition=acquisition, origin="imported")) as writer:
        for time_s in np.delete(hit_times_s, dropped_indices):
            volts = 1e-4 * (np.interp(time_s, log_times_s, log_flux) * tone + rng.normal(0, 5, tone.size))
            writer.add_hit(hit_from_volts(time_s + clock_offset_s, volts))
        writer.add_temperatures(
            TemperatureRow(time_s + clock_offset_s, (), flux, np.nan)
            for time_s, flux in zip(log_times_s, log_flux, strict=True)
        )
    return path


def write_tone_runs(directory):
    """Write four AE runs and their hydrophone recordings, each with its own clock offset, to `directory`."""
    return ToneRuns(
        ae_paths=[write_tone_run(directory / f"ae{seed}.run", seed=seed) for seed in range(4)],
        hydrophone_paths=[
            write_tone_run(directory / f"h{seed}.run", seed=seed, hydrophone=True, clock_offset_s=7.0 * seed)
            for seed in range(4)
        ],
    )
