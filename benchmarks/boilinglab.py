"""Synthesizes AE hits from the measured spectra of UARK-NED3/BoilingLab, and imports them as labelled runs.

The spectral magnitudes and the heat flux are measured. The phases and the hit times are synthesized.
docs/figures.md describes the input files. Changing a constant here invalidates every recorded figure.
"""

import csv
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.report import run_command
from edge.runs import Run
from tests.support import lab_files

DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data" / "boilinglab"
CURVES_FILE = "curves.csv"

HIT_RATE_HZ = 10
SAMPLE_RATE_HZ = 1_000_000
SAMPLES_PER_HIT = 7168
HIT_DURATION_S = SAMPLES_PER_HIT / SAMPLE_RATE_HZ
LEVEL_OFFSET_DB = 20  # raises the measured stream to the level of an AEWin hit, well above one ADC step
PREAMPLIFIER_GAIN_DB = 40  # written to the .DTA header
LABEL_TOLERANCE_W_CM2 = 0.01


class BoilingRun(NamedTuple):
    """One experiment. Times are on the clock of CURVES_FILE."""

    number: int
    onset_s: float  # boiling starts
    crisis_s: float  # the wall temperature starts to run away

    @property
    def spectrogram_file(self) -> str:
        return f"Boiling-{self.number}_ae_spectrogram.npz"


RUN_416 = BoilingRun(416, onset_s=33.6, crisis_s=158.0)
RUN_417 = BoilingRun(417, onset_s=26.0, crisis_s=130.0)


class Curves(NamedTuple):
    time_s: NDArray[np.float64]
    wall_c: NDArray[np.float64]
    flux_w_cm2: NDArray[np.float64]


class ImportedRun(NamedTuple):
    path: Path
    time_s: NDArray[np.float64]  # of each hit
    flux_w_cm2: NDArray[np.float64]  # measured, at the end of each hit


def find_missing_files(data_directory: Path) -> list[str]:
    names = [CURVES_FILE, RUN_416.spectrogram_file, RUN_417.spectrogram_file]
    return [name for name in names if not (data_directory / name).is_file()]


def read_curves(data_directory: Path, boiling_run: BoilingRun) -> Curves:
    with (data_directory / CURVES_FILE).open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["test_id"] == f"Boiling-{boiling_run.number}"]
    columns = ("time_s", "surface_temperature_C", "heat_flux_W_cm2")
    return Curves(*(np.array([float(row[column]) for row in rows]) for column in columns))


def synthesize_hits(
    data_directory: Path, boiling_run: BoilingRun, span_s: tuple[float, float], seed: int
) -> Iterator[tuple[float, NDArray[np.int16]]]:
    """Yield (time in s, ADC counts) at each multiple of 1 / HIT_RATE_HZ in the half-open interval `span_s`.

    A hit is Gaussian noise with the power spectral density of the nearest spectrogram column. Its noise depends
    only on `seed`, the run and its time, so overlapping spans contain identical hits.
    """
    with np.load(data_directory / boiling_run.spectrogram_file) as spectrogram:
        psd_db, column_time_s, frequency_hz = (spectrogram[key] for key in ("psd_db", "time_s", "frequency_hz"))
    bin_hz = np.fft.rfftfreq(SAMPLES_PER_HIT, 1 / SAMPLE_RATE_HZ)
    for index in range(*(math.ceil(round(limit_s * HIT_RATE_HZ, 6)) for limit_s in span_s)):
        time_s = index / HIT_RATE_HZ
        column_db = psd_db[np.abs(column_time_s - time_s).argmin()].astype(np.float64)
        # Interpolating in dB instead would lose about 0.5 dB of band power.
        density = np.interp(bin_hz, frequency_hz, 10 ** ((column_db + LEVEL_OFFSET_DB) / 10), right=0)
        # White noise of unit variance has a one-sided density of 2 / SAMPLE_RATE_HZ.
        response = np.sqrt(density * SAMPLE_RATE_HZ / 2)
        response[0] = 0
        noise = np.random.default_rng([seed, boiling_run.number, index]).standard_normal(SAMPLES_PER_HIT)
        volts = np.fft.irfft(np.fft.rfft(noise) * response)
        yield time_s, np.clip(np.rint(volts / lab_files.STEP_V), -32768, 32767).astype("<i2")


def import_run(
    data_directory: Path, boiling_run: BoilingRun, span_s: tuple[float, float], seed: int, output_path: Path
) -> ImportedRun:
    """Write an AEWin .DTA file and a LabVIEW log beside `output_path`, and convert them with `hit2flux import`."""
    curves = read_curves(data_directory, boiling_run)
    dta_path = lab_files.write_dta(
        output_path.with_suffix(".DTA"),
        synthesize_hits(data_directory, boiling_run, span_s, seed),
        rate_khz=SAMPLE_RATE_HZ // 1000,
        gain_db=PREAMPLIFIER_GAIN_DB,
    )
    log_path = lab_files.write_lvm(
        output_path.with_suffix(".lvm"), lab_files.START, curves.time_s, curves.flux_w_cm2, ["Heat Flux"], "W/cm2"
    )
    label_options = ("--temperatures", log_path, "--flux-column", "Heat Flux", "--flux-unit", "W/cm2")
    run_command("host", "import", dta_path, "-o", output_path, *label_options)
    with Run(output_path) as imported:
        time_s, labels = imported.columns("time_s")[0], imported.reference()
    flux_w_cm2 = np.interp(time_s + HIT_DURATION_S, curves.time_s, curves.flux_w_cm2)
    if not (error := np.abs(labels - flux_w_cm2).max()) <= LABEL_TOLERANCE_W_CM2:
        sys.exit(f"The labels of {output_path.name} differ from {CURVES_FILE} by up to {error:.3f} W/cm².")
    return ImportedRun(output_path, time_s, flux_w_cm2)
