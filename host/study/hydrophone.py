"""Builds a hydrophone's inputs, and aligns its predictions with the AE hits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_struct
from numpy.typing import NDArray

from edge.errors import UserError
from edge.runs import Run
from edge.signal.batch import iter_batches
from edge.signal.hit import hit_from_volts
from edge.signal.spectrum import FeatureDefinition, FeatureExtractor
from host.study.dataset import TrainTestSplit
from host.training.dataset import Segment

POOLED_BIN_COUNT = 37  # of the spectrum that the paper's network reads
LONG_SAMPLE_COUNT = 4000  # of the clips that the earlier Gaussian process reads


def build_hydrophone_split(input_type: str, spectra: TrainTestSplit, paths: Sequence[Path]) -> TrainTestSplit:
    """Return `spectra` with inputs of `input_type`.

    `paths` are the files of `spectra.runs`. The time of each row is that of its last clip.
    """
    if input_type == "bands":
        return spectra.convert_to_bands()
    if input_type == "spectrum":
        return spectra.replace_inputs([_pool_bins(run.inputs) for run in spectra.runs])
    features = spectra.training.features
    return spectra.replace_runs(
        [_compute_long_spectra(*pair, features) for pair in zip(spectra.runs, paths, strict=True)]
    )


def align_to_hits(
    predicted: NDArray[np.float64], clips: TrainTestSplit, hit_times_s: Sequence[NDArray[np.float64]]
) -> NDArray[np.float64]:
    """Return the latest of `predicted` that was complete at each hit time, or NaN if it is stale or absent.

    `hit_times_s` has one array for each test run of `clips`, on its hydrophone's clock.
    """
    runs, aligned = clips.test.run_segments, []
    for run, values, time_s in zip(
        runs, np.split(predicted, np.cumsum(list(map(len, runs[:-1])), dtype=int)), hit_times_s, strict=True
    ):
        end_s = run.time_s + clips.test.acquisition.duration_s
        latest_indices = end_s.searchsorted(time_s, "right") - 1
        is_recent = (latest_indices >= 0) & (time_s - end_s[latest_indices] < 2 * np.median(np.diff(end_s)))
        aligned.append(np.where(is_recent, values[latest_indices], np.nan))
    return np.concatenate(aligned)


def _pool_bins(magnitudes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the RMS of equal groups of adjacent bins of `magnitudes`."""
    groups = np.array_split(magnitudes**2, min(POOLED_BIN_COUNT, magnitudes.shape[1]), axis=1)
    return np.sqrt(np.column_stack([group.mean(axis=1) for group in groups]))


def _compute_long_spectra(clips: Segment, path: Path, features: FeatureDefinition) -> Segment:
    """Concatenate `clips`, and return spectra of 4000 samples with a hop of about 1000. None spans a gap."""
    with Run(path) as run:
        acquisition = run.info.acquisition
        hits = [hit for hit in run.hits() if hit.waveform.size]
    clip_sample_count = acquisition.samples_per_hit
    clips_per_spectrum = -(-LONG_SAMPLE_COUNT // clip_sample_count)
    last_indices = np.arange(clips_per_spectrum - 1, len(clips), max(LONG_SAMPLE_COUNT // 4 // clip_sample_count, 1))
    last_indices = last_indices[
        clips.time_s[last_indices] - clips.time_s[last_indices - clips_per_spectrum + 1]
        < (clips_per_spectrum - 0.5) * acquisition.duration_s
    ]
    if np.isfinite(clips.labels[last_indices]).sum() < 2:
        raise UserError(
            f"{path} has fewer than 2 contiguous, labelled clips of {LONG_SAMPLE_COUNT} samples. "
            "Give a longer recording."
        )
    long_acquisition = replace_struct(acquisition, samples_per_hit=LONG_SAMPLE_COUNT)
    extractor = FeatureExtractor(
        replace_struct(
            features,
            duration_s=long_acquisition.duration_s,
            band_edges_hz=(0, long_acquisition.sample_rate_hz / 4),
            magnitude_bins=LONG_SAMPLE_COUNT // 2,
        ),
        long_acquisition,
    )
    clip_groups = (hits[last_index - clips_per_spectrum + 1 : last_index + 1] for last_index in last_indices)
    long_hits = (
        hit_from_volts(0, np.concatenate([hit.waveform * hit.volts_per_count for hit in group])[-LONG_SAMPLE_COUNT:])
        for group in clip_groups
    )
    spectra = [extractor(batch).inputs for batch in iter_batches(long_hits, LONG_SAMPLE_COUNT)]
    return replace(
        clips,
        time_s=clips.time_s[last_indices],
        inputs=np.concatenate(spectra),
        bands=clips.bands[last_indices],
        labels=clips.labels[last_indices],
    )
