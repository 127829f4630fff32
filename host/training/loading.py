"""Loads runs as features and labels."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median_high

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.arrays import iter_run_features
from edge.model.manifest import TrainingRun
from edge.rig.settings import SensorSettings
from edge.runs import Run
from edge.runs.identity import compute_test_id
from edge.signal.acquisition import Acquisition
from edge.signal.batch import iter_batches
from edge.signal.spectrum import (
    FeatureDefinition,
    FeatureExtractor,
    compute_band_edges_hz,
    compute_quantization_noise_v2_hz,
)
from edge.system.progress import track_progress
from host.labelling.departure import get_departure_s
from host.training.dataset import DataSet, Segment
from host.training.target_input import limit_to_input, warn_if_threshold_differs

logger = logging.getLogger(__name__)

BAND_COUNT = 64
DEFAULT_MAX_FREQUENCY_HZ = 100e3
MAX_FEATURE_BYTES = 8e9
MIN_LABELLED_HITS = 30
MIN_RELATIVE_EXTENT = 0.9  # one run may reduce the hit duration or the bandwidth of the others to this fraction


def load_dataset(
    paths: Sequence[Path],
    max_frequency_hz: float | None = None,
    magnitudes: bool = False,
    features: FeatureDefinition | None = None,
    sensor: SensorSettings | None = None,
) -> DataSet:
    """Return the features and labels of the runs at `paths`.

    `features` defaults to the widest definition that all the runs support, up to `max_frequency_hz`. With `magnitudes`,
    its inputs are FFT magnitudes instead of log-power bands. With `sensor`, that input must support it too.
    """
    with ExitStack() as stack:
        runs = [stack.enter_context(Run(path)) for path in paths]
        labels = [run.reference() for run in runs]
        _check_runs(runs, labels)
        features = features or _define_features(runs, max_frequency_hz, magnitudes, sensor)
        if sensor:
            warn_if_threshold_differs(sensor, [run.info.acquisition for run in runs])
        hit_count = sum(map(len, labels))
        if 4 * hit_count * features.inputs > MAX_FEATURE_BYTES:
            raise UserError(
                f"{hit_count:,} hits of {features.inputs:,} inputs exceed the limit of {MAX_FEATURE_BYTES / 1e9:g} GB. "
                "Train on fewer runs."
            )
        with track_progress("Computing spectra", hit_count) as advance:
            run_segments = []
            for run_index, run in enumerate(runs):
                run_segments.append(_extract_segment(run_index, run, labels[run_index], features))
                advance(len(labels[run_index]))
        training_runs = tuple(
            TrainingRun(
                id=run.info.id,
                name=run.path.name,
                origin=run.info.origin,
                hits=len(segment),
                uncalibrated=run.info.uncalibrated,
                test_id=compute_test_id(run),
                departure_s=get_departure_s(run),
            )
            for run, segment in zip(runs, run_segments, strict=True)
        )
    labelled_count = sum(np.isfinite(run.labels).sum() for run in run_segments)
    if labelled_count < MIN_LABELLED_HITS:
        raise UserError(
            f"Training needs at least {MIN_LABELLED_HITS} labelled waveforms, and the runs have {labelled_count}. "
            "Give longer or more runs."
        )
    return DataSet(training_runs, run_segments, features, runs[0].info.acquisition)


def _check_runs(runs: list[Run], labels: list[NDArray[np.float64]]) -> None:
    runs_by_id: dict[str, Run] = {}
    for run, run_labels in zip(runs, labels, strict=True):
        if np.isnan(run_labels).all():
            raise UserError(
                f"{run.path} has no labelled hits. Omit it, or label it: "
                "hit2flux import RUN -o NEW_RUN --temperatures FILE --rig FILE"
            )
        if (first_run := runs_by_id.setdefault(compute_test_id(run), run)) is not run:
            raise UserError(
                f"{first_run.path} and {run.path} hold the same hits (data leakage in validation). Omit one."
            )
        if run.info.uncalibrated:
            logger.warning(
                f"Warning: {run.path} was labelled by uncalibrated thermocouples, with an error of up to 25 W/cm². "
                "Run `hit2flux-edge calibrate` before recording."
            )


def define_common_features(
    acquisitions: Sequence[Acquisition],
    max_frequency_hz: float | None,
    magnitudes: bool,
    sensor: SensorSettings | None = None,
) -> FeatureDefinition:
    """Return the widest feature definition that all `acquisitions` support, up to `max_frequency_hz`.

    With `magnitudes`, the inputs are FFT magnitudes. The noise floor masks the quantization noise of the Pi's ADC, so
    that the Pi can run a model that was trained on data of higher resolution. With `sensor`, the hit length, the band
    and the floor also suit that input.
    """
    gains_db = [acquisition.gain_db for acquisition in acquisitions if acquisition.gain_db is not None]
    duration_s = min(acquisition.duration_s for acquisition in acquisitions)
    sample_rate_hz = min(acquisition.sample_rate_hz for acquisition in acquisitions)
    if sensor:
        duration_s, max_frequency_hz = limit_to_input(
            sensor, duration_s, max_frequency_hz or (sample_rate_hz if magnitudes else DEFAULT_MAX_FREQUENCY_HZ)
        )
    common_acquisition = Acquisition(sample_rate_hz=sample_rate_hz, samples_per_hit=round(duration_s * sample_rate_hz))
    bin_count = min(common_acquisition.samples_per_hit // 2, round((max_frequency_hz or sample_rate_hz) * duration_s))
    pi_acquisition = SensorSettings().build_acquisition()
    noise_v2_hz = compute_quantization_noise_v2_hz(
        pi_acquisition.step_v / 10 ** (min(gains_db, default=0) / 20), pi_acquisition.sample_rate_hz
    )
    if sensor:
        target, gain = sensor.build_acquisition(), 10 ** (sensor.gain_db / 20) if gains_db else 1.0
        noise_v2_hz = max(noise_v2_hz, compute_quantization_noise_v2_hz(target.step_v / gain, target.sample_rate_hz))
    return FeatureDefinition(
        duration_s=duration_s,
        band_edges_hz=compute_band_edges_hz(
            common_acquisition, max_frequency_hz or DEFAULT_MAX_FREQUENCY_HZ, BAND_COUNT
        ),
        floor_v2_hz=2 * noise_v2_hz,
        at_sensor=bool(gains_db),
        magnitude_bins=bin_count if magnitudes else 0,
    )


def _check_acquisitions(runs: list[Run], max_frequency_hz: float) -> None:
    """Raise `UserError` if a minority of `runs` would truncate the others' hits, or their frequency band."""
    durations_s = [run.info.acquisition.duration_s for run in runs]
    bandwidths_hz = [min(run.info.acquisition.sample_rate_hz / 2, max_frequency_hz) for run in runs]
    usual_duration_s, usual_bandwidth_hz = median_high(durations_s), median_high(bandwidths_hz)
    for run, duration_s, bandwidth_hz in zip(runs, durations_s, bandwidths_hz, strict=True):
        if duration_s < MIN_RELATIVE_EXTENT * usual_duration_s:
            raise UserError(
                f"{run.path} has hits of {run.info.acquisition.samples_per_hit:,} samples ({duration_s * 1e3:.4g} ms), "
                f"which would truncate the other runs' hits of {usual_duration_s * 1e3:.4g} ms. Omit it."
            )
        if bandwidth_hz < MIN_RELATIVE_EXTENT * usual_bandwidth_hz:
            raise UserError(
                f"{run.path} reaches {bandwidth_hz / 1e3:.4g} kHz, which would narrow the other runs' band of "
                f"{usual_bandwidth_hz / 1e3:.4g} kHz. Omit it, or add --max-frequency {bandwidth_hz:.0f}."
            )


def _define_features(
    runs: list[Run], max_frequency_hz: float | None, magnitudes: bool, sensor: SensorSettings | None
) -> FeatureDefinition:
    requested_hz = max_frequency_hz or (np.inf if magnitudes else DEFAULT_MAX_FREQUENCY_HZ)
    _check_acquisitions(runs, min(requested_hz, sensor.bandwidth_hz if sensor else np.inf))
    features = define_common_features([run.info.acquisition for run in runs], max_frequency_hz, magnitudes, sensor)
    floorless_features, peak_band_levels = msgspec.structs.replace(features, floor_v2_hz=1e-30), []
    for run in runs:
        if features.at_sensor and run.info.acquisition.gain_db is None:
            raise UserError(f"The gain of {run.path} is unknown, unlike the other runs'. Import it with --gain-db.")
        extractor = FeatureExtractor(floorless_features, run.info.acquisition)
        hits = islice((hit for hit in run.hits() if hit.waveform.size), 100)
        for batch in iter_batches(hits, run.info.acquisition.samples_per_hit):
            peak_band_levels += list(extractor(batch).bands.max(axis=1))
    # For a signal below the resolution of the Pi's ADC, keep the floor 30 dB under the strongest band.
    max_floor_v2_hz = float(np.exp(np.median(peak_band_levels))) / 1000 if peak_band_levels else np.inf
    return msgspec.structs.replace(features, floor_v2_hz=min(features.floor_v2_hz, max_floor_v2_hz))


def _extract_segment(run_index: int, run: Run, labels: NDArray[np.float64], features: FeatureDefinition) -> Segment:
    try:
        batches = iter_run_features(run, features)
    except UserError as error:
        raise UserError(f"The model cannot use {run.path}: {error}") from error
    bands = np.empty((labels.size, len(features.band_edges_hz) - 1), np.float32)
    inputs = np.empty((labels.size, features.inputs), np.float32) if features.magnitude_bins else bands
    retained_indices: list[int] = []
    first_index = 0
    for batch, (batch_inputs, batch_bands) in batches:
        indices = np.flatnonzero(batch.has_waveform)
        rows = slice(len(retained_indices), len(retained_indices) + indices.size)
        inputs[rows], bands[rows] = batch_inputs[indices], batch_bands[indices]
        retained_indices += (first_index + indices).tolist()
        first_index += len(batch.hits)
    time_s, hit_count = run.columns("time_s")[0], len(retained_indices)
    return Segment(run_index, time_s[retained_indices], inputs[:hit_count], bands[:hit_count], labels[retained_indices])
