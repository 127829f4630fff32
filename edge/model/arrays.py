"""A whole run's predictions and spectra as arrays."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.file import Model
from edge.model.replay import replay_run
from edge.runs import Run
from edge.runs.table import PREDICTIONS, Table
from edge.signal.batch import HitBatch, iter_batches
from edge.signal.spectrum import FeatureDefinition, FeatureExtractor, Features
from edge.system.prefetch import prefetch_results
from edge.system.progress import track_progress

_NUMERIC_COLUMNS = ("time_s", *PREDICTIONS, "chf_risk", "coupling_db")


def predict_run(model: Model, run: Run) -> Table:
    """Return the time, flux, interval, CHF risk, coupling and state for each hit of `run`, as arrays by name."""
    numbers, states = np.empty((len(run), len(_NUMERIC_COLUMNS))), np.empty(len(run), object)
    with track_progress("Predicting", len(states)) as advance:
        for index, (time_s, prediction) in enumerate(replay_run(model, run)):
            numbers[index] = (time_s, *prediction[:3], prediction.chf_risk, prediction.coupling_db)
            states[index] = prediction.state.value
            advance(1)
    return dict(zip(_NUMERIC_COLUMNS, numbers.T, strict=True)) | {"state": states}


def compute_spectra(run: Run, max_frequency_hz: float | None = None) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return the frequencies in Hz below `max_frequency_hz`, and a row of 2/L x |FFT| for each hit of `run`.

    Magnitudes are in volts at the preamplifier's output, with the mean removed. A missing waveform is a row of NaN.
    """
    if not run.info.has_ae_input:
        raise UserError(f"{run.path} is a temperature log alone, with no hits to take spectra of.")
    acquisition = run.info.acquisition
    frequency_hz = np.arange(acquisition.samples_per_hit // 2) / acquisition.duration_s
    if max_frequency_hz is not None:
        frequency_hz = frequency_hz[frequency_hz < max_frequency_hz]
    if (bin_count := frequency_hz.size) < 2:
        raise UserError(
            f"max_frequency_hz={max_frequency_hz} leaves no bin: they are {1 / acquisition.duration_s:g} Hz apart."
        )
    definition = FeatureDefinition(
        duration_s=acquisition.duration_s,
        band_edges_hz=(0.0, float(frequency_hz[1])),
        floor_v2_hz=1.0,  # only the magnitudes are used
        at_sensor=False,
        magnitude_bins=bin_count,
    )
    magnitudes_v, row_count = np.empty((len(run), bin_count), np.float32), 0
    for _, (inputs, _) in iter_run_features(run, definition):
        magnitudes_v[row_count : row_count + len(inputs)] = inputs
        row_count += len(inputs)
    return frequency_hz, magnitudes_v


def iter_run_features(run: Run, definition: FeatureDefinition) -> Iterator[tuple[HitBatch, Features]]:
    """Return an iterator of each batch of `run` with its features. Raises `UserError` if `run` cannot provide them."""
    acquisition = run.info.acquisition
    batches = iter_batches(run.hits(), acquisition.samples_per_hit)
    return prefetch_results(FeatureExtractor(definition, acquisition), batches)
