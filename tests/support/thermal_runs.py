"""Runs that are written directly from a heat flux and a wall temperature, for the analysis."""

import msgspec
import numpy as np

from edge.rig.settings import AnalysisSettings
from edge.runs import RunInfo, TemperatureRow, create_run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import Hit
from edge.simulation.load import SIMULATED_RIG, HeatLoadProfile

SETTINGS = AnalysisSettings(
    saturation_temperature_c=100.0,
    saturation_uncertainty_c=0.1,
    thermocouple_uncertainty_c=0.25,
    position_uncertainty_mm=0.05,
    conductivity_uncertainty_w_m_k=4.0,
)
RIG = msgspec.structs.replace(SIMULATED_RIG, analysis=SETTINGS)
COLUMNS = ("T1", "T2", "T3", "T4")
ACQUISITION = Acquisition(sample_rate_hz=1e6, samples_per_hit=8, gain_db=40)
RIG_TEXT = "[block]\nconductivity_w_m_k = 392\nsurface_position_mm = 13\n" + "".join(
    f"[[probes]]\nposition_mm = {position_mm}\n" for position_mm in RIG.positions_mm
)


def write_temperatures(path, time_s, celsius, rig=RIG, hit_s=(), events=(), origin="simulated", **info_fields):
    """Write a run of the thermocouple readings `celsius`, and return `path`."""
    info = RunInfo(
        acquisition=ACQUISITION,
        origin=origin,
        rig=msgspec.to_builtins(rig),
        temperature_columns=COLUMNS,
        probe_columns=COLUMNS,
        **info_fields,
    )
    flux, wall_c, _ = rig.compute_reference(celsius - np.array(info.notes.get("offsets_c", 0.0)))
    with create_run(path, info) as writer:
        writer.add_temperatures(map(TemperatureRow, time_s, celsius, flux, wall_c))
        for time_s in hit_s:
            writer.add_hit(Hit(time_s, np.full(8, 100, np.int16), 1e-3))
        for event in events:
            writer.add_event(event)
    return path


def write_load(path, load, rate_hz=5, noise_c=0.05, seed=0, **options):
    """Write a run of `load`, logged at `rate_hz` with `noise_c` of noise, and return `path`."""
    time_s = np.arange(0, load.duration_s, 1 / rate_hz)
    celsius = np.random.default_rng(seed).normal(load.get_probe_temperatures_at(time_s), noise_c)
    return write_temperatures(path, time_s, celsius, label_gap_s=max(2.0, 2.5 / rate_hz), **options)


def make_stepped_load(levels_w_cm2, hold_s, time_constant_s):
    """Return a load that approaches each of `levels_w_cm2` exponentially, for `hold_s` each."""
    time_s = np.arange(0, hold_s * len(levels_w_cm2), 0.1)
    flux = np.zeros(time_s.size)
    for index, step_w_cm2 in enumerate(np.diff(levels_w_cm2, prepend=0)):
        flux += step_w_cm2 * -np.expm1(-(time_s - index * hold_s).clip(0) / time_constant_s)
    return HeatLoadProfile(time_s, flux, 100 + 46 * (flux.clip(0) / 187) ** 0.6)


def write_thermocouple_log(path, time_s, wall_c, flux_w_cm2):
    """Write a CSV log of the four thermocouples that give `wall_c` and `flux_w_cm2`, and return `path`."""
    celsius = HeatLoadProfile(time_s, flux_w_cm2, wall_c).get_probe_temperatures_at(time_s)
    header = ",".join(["time_s", *(f"{name} (degC)" for name in COLUMNS)])
    np.savetxt(path, np.c_[time_s, celsius], "%.4f", ",", header=header, comments="")
    return path
