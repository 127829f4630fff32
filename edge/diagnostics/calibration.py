"""Measures thermocouple offsets on an isothermal heater block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge.drivers.board import Clock
from edge.drivers.max31855 import ACCURACY_C
from edge.drivers.probes import POLL_INTERVAL_S, ProbeReader, ProbeReading
from edge.errors import UserError
from edge.rig import Rig
from edge.system.progress import track_progress
from edge.thermal.offsets import MAX_OFFSET_C
from edge.thermal.readings import compute_max_gradient_error_c_mm, format_probe_name, make_probe_fault

MAX_DRIFT_C_MIN = 0.3
MAX_NOISE_RMS_C = 0.5
MAX_FAULTY_READING_FRACTION = 0.2
_HINT = "Switch the heater off, let the block settle at one temperature, and try again."


class Calibration(NamedTuple):
    offsets_c: list[float]  # each thermocouple's mean less the mean of all; only differences affect the flux
    block_c: float


def collect_readings(probes: ProbeReader, clock: Clock, duration_s: float) -> list[ProbeReading]:
    """Return the readings of `probes` over `duration_s` seconds of `clock`."""
    readings, reading_count = [], round(duration_s / POLL_INTERVAL_S)
    with track_progress("Reading the thermocouples", reading_count) as add_progress:
        for _ in range(reading_count):
            readings.append(probes.read())
            clock.sleep(readings[-1].time_s + POLL_INTERVAL_S - clock.get_time_s())
            add_progress(1)
    return readings


def fit_offsets(readings: Sequence[ProbeReading], rig: Rig) -> Calibration:
    """Return the offsets in `readings`. Raises `UserError` for a faulty probe, or a block that is not isothermal."""
    valid_readings = [reading for reading in readings if not reading.faults]
    if len(valid_readings) < (1 - MAX_FAULTY_READING_FRACTION) * len(readings):
        last_faults = next(reading.faults for reading in reversed(readings) if reading.faults)
        raise UserError(make_probe_fault(rig, *next(iter(last_faults.items()))).text)
    minutes = np.array([reading.time_s for reading in valid_readings]) / 60
    celsius = np.array([reading.celsius for reading in valid_readings])
    drift_c_min, intercept_c = np.polyfit(minutes, celsius, 1)
    noise_rms_c = (celsius - intercept_c - minutes[:, None] * drift_c_min).std(axis=0)
    if noise_rms_c.max() > MAX_NOISE_RMS_C:
        raise UserError(
            f"{format_probe_name(rig, int(noise_rms_c.argmax()))} is unsteady, by {noise_rms_c.max():.1f} C RMS "
            f"(limit {MAX_NOISE_RMS_C:g}). Check its shielding. {_HINT}"
        )
    # One probe's slope is uncertain in a short measurement, so it must exceed the limit by four standard errors.
    margin_c_min = 4 * noise_rms_c / (minutes.std() * np.sqrt(minutes.size))
    if abs(drift_c_min.mean()) > MAX_DRIFT_C_MIN or (np.abs(drift_c_min) > MAX_DRIFT_C_MIN + margin_c_min).any():
        raise UserError(
            f"The block is drifting, by {np.abs(drift_c_min).max():.2f} C a minute (limit {MAX_DRIFT_C_MIN:g}). {_HINT}"
        )
    means_c = celsius.mean(axis=0)
    offsets_c = means_c - means_c.mean()
    if np.abs(offsets_c).max() > MAX_OFFSET_C:
        raise UserError(
            f"The thermocouples differ by {np.ptp(means_c):.1f} C, which is more than offsets can explain "
            f"(limit {MAX_OFFSET_C:g} C from their mean). {_HINT}"
        )
    gradient_c_mm = -np.polyfit(rig.positions_mm, offsets_c, 1)[0]
    if gradient_c_mm > (limit_c_mm := compute_max_gradient_error_c_mm(rig, ACCURACY_C)):
        raise UserError(
            f"The block is cooler toward its surface by {gradient_c_mm:.2f} C/mm, and offsets can explain "
            f"{limit_c_mm:.2f}: heat is flowing. {_HINT}"
        )
    return Calibration(offsets_c.tolist(), float(means_c.mean()))
