"""Matches each AE run to its hydrophone recording by their labels, since a wrong pair would leak test data."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.runs import Run
from edge.signal.acquisition import Acquisition
from edge.signal.interpolation import interpolate_series

logger = logging.getLogger(__name__)

MAX_LABEL_ERROR_FRACTION = 0.02  # maximum RMS difference between a pair's labels, as a fraction of the largest label
MIN_OVERLAP = 0.5  # the fraction of an AE run's labelled hits that its hydrophone recording must cover


class HydrophoneMatch(NamedTuple):
    """The hydrophone recording of one AE run."""

    path: Path
    clock_offset_s: float  # added to a hit's time, gives the end of its waveform on the hydrophone's clock


class _Labels(NamedTuple):
    path: Path
    acquisition: Acquisition
    end_s: NDArray[np.float64]
    flux: NDArray[np.float64]
    origins_s: tuple[float, ...]  # the run's origin, its log's start and the Unix epoch, on its clock; NaN is unknown


def pair_runs(ae_paths: Sequence[Path], hydrophone_paths: Sequence[Path]) -> list[HydrophoneMatch]:
    """Return a distinct match from `hydrophone_paths`, which may be in any order, for each of `ae_paths`."""
    runs, recordings = list(map(_read_labels, ae_paths)), list(map(_read_labels, dict.fromkeys(hydrophone_paths)))
    for recording in recordings:
        _check_clips(recording, recordings[0])
    matches = [_find_match(run, recordings) for run in runs]
    paths = [match.path for match in matches]
    for index, path in enumerate(paths):
        if paths.index(path) != index:
            raise UserError(
                f"{path} matches both {ae_paths[paths.index(path)]} and {ae_paths[index]}. Give each its own recording."
            )
    if unmatched_names := [recording.path.name for recording in recordings if recording.path not in paths]:
        logger.info(f"These hydrophone runs match none of the AE runs, and are ignored: {', '.join(unmatched_names)}")
    return matches


def _read_labels(path: Path) -> _Labels:
    with Run(path) as run:
        info, log_s = run.info, run.temperatures().time_s
        origins_s = (0.0, log_s[0] if log_s.size else np.nan, -info.start.timestamp() if info.start else np.nan)
        end_s = run.columns("time_s")[0] + info.acquisition.label_delay_s
        return _Labels(path, info.acquisition, end_s, run.reference(), origins_s)


def _check_clips(recording: _Labels, first_recording: _Labels) -> None:
    clip_s = recording.acquisition.duration_s
    if recording.end_s.size < 2 or abs(np.median(np.diff(recording.end_s)) / clip_s - 1) > 0.05:
        raise UserError(
            f"{recording.path} is not continuous audio. After --hydrophone, give runs that `hit2flux import` made from "
            "an audio file, or that `hit2flux simulate --hydrophone` put in DIR/hydrophone."
        )
    if (
        len({(run.acquisition.sample_rate_hz, run.acquisition.samples_per_hit) for run in (recording, first_recording)})
        > 1
    ):
        raise UserError(
            f"{first_recording.path} and {recording.path} differ in sample rate or clip length. Reimport one."
        )


def _find_match(run: _Labels, recordings: list[_Labels]) -> HydrophoneMatch:
    matches = []
    for recording in recordings:
        shifts_s = [shift for shift in np.subtract(recording.origins_s, run.origins_s) if np.isfinite(shift)]
        error, shift_s = min(
            ((_compute_label_error(run, recording, shift), shift) for shift in shifts_s), key=lambda pair: pair[0]
        )
        if error <= MAX_LABEL_ERROR_FRACTION * np.nanmax(np.abs(run.flux), initial=0):
            # Runs at the same constant heat flux have equal labels, so file names break the tie.
            rank = (round(error, 6), run.path.stem not in recording.path.stem)
            matches.append((rank, HydrophoneMatch(recording.path, shift_s + run.acquisition.label_delay_s)))
    if not matches:
        raise UserError(
            f"No hydrophone run has the labels of {run.path}. Give a recording for every training and test run, "
            "imported with the same temperature log as its AE run."
        )
    (rank, best_match), *other_matches = sorted(matches)
    if other_matches and other_matches[0][0] == rank:
        raise UserError(
            f"{best_match.path} and {other_matches[0][1].path} both have the labels of {run.path}. "
            f"Put {run.path.stem} in the name of the matching file only."
        )
    return best_match


def _compute_label_error(run: _Labels, recording: _Labels, shift_s: float) -> float:
    difference = (
        interpolate_series(run.end_s + shift_s, recording.end_s, recording.flux, 2 * recording.acquisition.duration_s)
        - run.flux
    )
    difference = difference[np.isfinite(difference)]
    if difference.size <= MIN_OVERLAP * np.isfinite(run.flux).sum():
        return np.inf
    return float(np.sqrt(np.mean(difference**2)))
