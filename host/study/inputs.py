"""The paper's four input types. The waveform and the cepstrum cover the same frequencies as the spectrum."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edge.runs import Run
from edge.signal.acquisition import Acquisition
from edge.signal.batch import HitBatch, iter_batches
from edge.signal.hit import compute_amplitude_db
from edge.signal.hit_features import measure_hits
from edge.signal.spectrum import FeatureDefinition
from host.study.dataset import TrainTestSplit

FloatArray = NDArray[np.floating]


def build_ae_split(input_type: str, spectra: TrainTestSplit, paths: Sequence[Path]) -> TrainTestSplit:
    """Return `spectra` with inputs of `input_type`. `paths` are the files of `spectra.runs`."""
    features, training_count = spectra.training.features, len(spectra.training.run_segments)
    if input_type == "spectrum":
        return spectra
    if input_type == "bands":
        return spectra.convert_to_bands()
    if input_type == "waveform":
        return spectra.replace_inputs([_measure_run(path, partial(resample_waveforms, features)) for path in paths])
    if input_type == "cepstrum":
        # Centre the coefficients, since the first (the mean logarithm) would dominate. They keep a common scale.
        inputs = [compute_cepstrum(features, run.inputs) for run in spectra.runs]
        centre = np.concatenate(inputs[:training_count]).mean(axis=0)
        return spectra.replace_inputs([values - centre for values in inputs])
    inputs = [_measure_run(path, partial(compute_hit_features, features)) for path in paths]
    scaler = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    scaler.fit(np.concatenate(inputs[:training_count]))
    return spectra.replace_inputs([scaler.transform(values) for values in inputs])


def resample_waveforms(features: FeatureDefinition, batch: HitBatch, acquisition: Acquisition) -> FloatArray:
    """Return each hit of `batch` in volts without its mean, with two samples for each spectrum bin of `features`."""
    sample_count, bin_count = round(features.duration_s * acquisition.sample_rate_hz), features.magnitude_bins
    spectra = rfft(batch.waveforms[:, :sample_count].astype(np.float32), norm="forward")[:, :bin_count]
    spectra[:, 0] = 0
    volts_per_count = batch.volts_per_count[:, None] / 10 ** (_get_gain_db(features, acquisition) / 20)
    return irfft(spectra, 2 * bin_count, norm="forward") * volts_per_count.astype(np.float32)


def compute_cepstrum(features: FeatureDefinition, magnitudes: FloatArray) -> FloatArray:
    """Return the real cepstrum of each row of `magnitudes`, with the noise floor of `features`.

    The second half, which mirrors the first, is omitted.
    """
    floor = np.float32(np.sqrt(2 * features.floor_v2_hz / features.duration_s))
    return irfft(np.log(np.hypot(magnitudes, floor)))[:, : magnitudes.shape[1]]


def compute_hit_features(features: FeatureDefinition, batch: HitBatch, acquisition: Acquisition) -> FloatArray:
    """Return each hit's amplitude and energy in dB, rise time, duration and counts. NaN is unknown."""
    peak_v, energy, *timing = measure_hits(batch, acquisition)
    levels_db = compute_amplitude_db(np.array([peak_v, energy**0.5]), _get_gain_db(features, acquisition))
    return np.column_stack([*levels_db, *timing])


def _get_gain_db(features: FeatureDefinition, acquisition: Acquisition) -> float:
    return (acquisition.gain_db or 0.0) if features.at_sensor else 0.0


def _measure_run(path: Path, measure: Callable[[HitBatch, Acquisition], FloatArray]) -> FloatArray:
    """Return the rows of `measure` for the hits at `path` that have a waveform."""
    with Run(path) as run:
        acquisition = run.info.acquisition
        batches = iter_batches(run.hits(), acquisition.samples_per_hit)
        return np.concatenate([measure(batch, acquisition)[batch.has_waveform] for batch in batches])
