"""Split a continuous AE signal into consecutive clips, which are then treated as hits."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from edge.errors import UserError
from edge.signal.acquisition import MAX_SAMPLES_PER_HIT
from edge.signal.hit import hit_from_volts
from host.readers.flux import convert_to_w_cm2, find_flux_index
from host.readers.recording import LabelledHit, ReadOptions, Recording, check_hit_count
from host.readers.series import Column, Rows, Series, estimate_step_s
from host.readers.units import is_flux, is_temperature

logger = logging.getLogger(__name__)

CLIP_S = 0.05
MIN_CLIP_SAMPLES = 64
MIN_RATE_HZ = 200

_VOLT_PREFIX = re.compile(r"(?i)(?<![a-z])(?:(mv|millivolts?)|[uµμ]v|microvolts?)(?![a-z])")


def open_series_audio(series_list: Sequence[Series], options: ReadOptions, labelled: bool = False) -> list[Recording]:
    """Return a recording for each channel of `series_list` sampled at MIN_RATE_HZ or more.

    Channels are numbered from 1 in file order. With `labelled`, a heat flux column supplies the labels.
    """
    path, recordings, channel = series_list[0].path, [], 0
    for series in series_list:
        step_s = estimate_step_s(series)
        rate_hz = options.sample_rate_hz or float(f"{1 / step_s:.5g}")
        has_labels = labelled and not options.ignores_labels
        flux_index = find_flux_index(series.columns, path, options.flux_column) if has_labels else None
        for index, column in enumerate(series.columns):
            channel += 1
            is_other_quantity = (
                is_flux(column) or is_temperature(column) or (labelled and "sound" not in column.name.lower())
            )
            if is_other_quantity or not MIN_RATE_HZ <= 1 / step_s <= 1e9:
                continue
            clip_length = get_clip_length(rate_hz, options.clip_samples)
            recordings.append(
                Recording(
                    test=path.stem,
                    files=path.name,
                    iter_hits=partial(
                        iter_clips,
                        path,
                        partial(_iter_signal_and_flux, series, index, flux_index, options.flux_unit),
                        clip_length,
                        step_s,
                        math.inf,
                    ),
                    samples_per_hit=clip_length,
                    channel=1 if labelled else channel,
                    channel_name=column.name,
                    start=series.start,
                    sample_rate_hz=rate_hz,
                )
            )
    if not recordings:
        raise UserError(
            f"{path} has no AE signal sampled at {MIN_RATE_HZ} Hz or more. "
            "If it is a temperature log, give it with --temperatures after the AE file, "
            "or import it alone with --rig FILE, or with --flux-column NAME if it has a heat flux column."
        )
    return recordings


def get_clip_length(rate_hz: float, clip_samples: int | None) -> int:
    """Return `clip_samples`, or else the number of samples in CLIP_S at `rate_hz`, within the limits of a hit."""
    return clip_samples or min(max(round(rate_hz * CLIP_S), MIN_CLIP_SAMPLES), MAX_SAMPLES_PER_HIT)


def _iter_signal_and_flux(
    series: Series, signal_index: int, flux_index: int | None, flux_unit: str | None
) -> Iterator[Rows]:
    volts_per_unit = _get_volts_per_unit(series.columns[signal_index])
    for time_s, values in series.iter_blocks():
        columns = [values[:, signal_index] * volts_per_unit]
        if flux_index is not None:
            columns.append(convert_to_w_cm2(values[:, flux_index], series.columns[flux_index], series.path, flux_unit))
        yield Rows(time_s, np.column_stack(columns))


def _get_volts_per_unit(column: Column) -> float:
    match = _VOLT_PREFIX.search(" ".join(column))
    return 1.0 if match is None else 1e-3 if match[1] else 1e-6


def iter_clips(
    path: Path, iter_blocks: Callable[[], Iterator[Rows]], clip_length: int, step_s: float, full_scale_v: float
) -> Iterator[LabelledHit]:
    """Yield clips of `clip_length` samples, `step_s` apart, skipping any with a gap or a missing sample.

    The rows hold the signal in volts and optionally a flux in W/cm². A clip that reaches `full_scale_v` is clipped.
    """
    remainder, skipped_count, clip_count, latest_s = None, 0, 0, -math.inf
    for rows in iter_blocks():
        table = np.column_stack(rows) if remainder is None else np.vstack([remainder, np.column_stack(rows)])
        complete_row_count = len(table) // clip_length * clip_length
        remainder = table[complete_row_count:]
        check_hit_count(clip_count := clip_count + complete_row_count // clip_length, path)
        for clip in table[:complete_row_count].reshape(-1, clip_length, table.shape[1]):
            first_s, last_s, signal = clip[0, 0], clip[-1, 0], clip[:, 1]
            if first_s < latest_s - clip_length * step_s:
                raise UserError(f"{path}: time goes back from {latest_s:g} s to {first_s:g} s. Split the file there.")
            if (
                np.isnan(signal).any()
                or not abs(last_s - first_s - (clip_length - 1) * step_s) <= (0.01 * clip_length + 2) * step_s
            ):
                skipped_count += 1
                continue
            latest_s = last_s
            label = clip[-1, 2] if table.shape[1] > 2 else math.nan
            yield hit_from_volts(float(first_s), signal, bool(np.abs(signal).max() >= full_scale_v)), float(label)
    if skipped_count:
        logger.info(f"{path.name}: clips with a gap or a missing sample are skipped ({skipped_count:,}).")
