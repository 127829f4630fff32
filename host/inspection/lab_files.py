"""Summarise lab files: AE sources, logs and hit tables."""

import logging
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from edge.errors import UserError
from host.importing.importer import build_read_options
from host.importing.options import ImportOptions
from host.readers.dates import DateHint
from host.readers.recording import HitTable, Recording, compute_peak_v, select_recordings
from host.readers.registry import FileFormat
from host.readers.sources import open_series, open_source

logger = logging.getLogger(__name__)

_OPTION_BY_KEY = {"start": "--start", "gain_db": "--gain-db", "sample_rate_hz": "--sample-rate"}
_DESCRIPTION_BY_KEY = {"start": "start time", "gain_db": "gain", "sample_rate_hz": "sample rate"}


def describe_lab_file(path: Path, file_format: FileFormat, options: ImportOptions) -> dict[str, Any]:
    """Return the summary of `path`, whose format is `file_format`, as JSON-compatible values."""
    hint = DateHint(options.date_order)
    if file_format.is_log:
        return {"kind": file_format.name, **_describe_log(path, hint)}
    if file_format.open_hit_table:
        return {
            "kind": file_format.name,
            **_describe_hit_table(path, file_format.open_hit_table(path, hint), options.channel),
        }
    source = open_source(path, build_read_options(options))
    recordings = select_recordings(source.recordings, path, options.test, options.channel)
    summaries = [
        _describe_recording(recording, options)
        for recording in sorted(recordings, key=lambda recording: (recording.test, recording.channel))
    ]
    required_keys = (
        _OPTION_BY_KEY if any(recording.expects_metadata for recording in recordings) else ["sample_rate_hz"]
    )
    missing = {key: _OPTION_BY_KEY[key] for key in required_keys if any(summary[key] is None for summary in summaries)}
    for key, option in missing.items():
        logger.info(f"{path.name} does not record its {_DESCRIPTION_BY_KEY[key]}. Give {option} when you import it.")

    def collect_values(key: str) -> list[Any]:
        return [summary[key] for summary in summaries if summary[key] is not None]

    return {
        "kind": source.file_format.name,
        "start": _get_common_value(collect_values("start")) if summaries else _format_iso_time(source.start),
        "hits": sum(collect_values("hits")),
        "channels": sorted(set(collect_values("channel"))),
        **{
            key: _get_common_value(collect_values(key))
            for key in ("sample_rate_hz", "samples_per_hit", "gain_db", "threshold_db")
        },
        "first_hit_s": min(collect_values("first_hit_s"), default=None),
        "last_hit_s": max(collect_values("last_hit_s"), default=None),
        "peak_v": max(collect_values("peak_v"), default=None),
        "labelled_hits": sum(collect_values("labelled_hits")),
        "tests": list(dict.fromkeys(collect_values("test"))),
        "missing": missing,
        "recordings": summaries,
    }


def _describe_recording(recording: Recording, options: ImportOptions) -> dict[str, Any]:
    hit_count = labelled_count = 0
    first_s = last_s = None
    peak_v = 0.0
    for hit, label in recording.iter_hits():
        hit_count, labelled_count = hit_count + 1, labelled_count + (label == label)
        first_s, last_s = hit.time_s if first_s is None else first_s, hit.time_s
        peak_v = max(peak_v, compute_peak_v(hit))
    return {
        "test": recording.test,
        "channel": recording.channel,
        "start": _format_iso_time(recording.start),
        "hits": hit_count,
        "labelled_hits": labelled_count,
        "sample_rate_hz": recording.sample_rate_hz or options.sample_rate,
        "samples_per_hit": recording.samples_per_hit,
        "gain_db": recording.gain_db,
        "threshold_db": recording.threshold_db,
        "first_hit_s": first_s,
        "last_hit_s": last_s,
        "peak_v": peak_v if hit_count else None,
    }


def _describe_log(path: Path, hint: DateHint) -> dict[str, Any]:
    series_list = open_series(path, hint)
    row_counts, ranges, time_ranges = [], [], []
    for series in series_list:
        row_count, minima, maxima = 0, *np.full((2, len(series.columns) + 1), np.nan)
        for rows in series.iter_blocks():
            table = np.column_stack(rows)
            row_count += len(table)
            minima = np.fmin(minima, np.fmin.reduce(table, initial=np.nan))
            maxima = np.fmax(maxima, np.fmax.reduce(table, initial=np.nan))
        series_ranges = [
            None if np.isnan(minimum) else [float(minimum), float(maximum)]
            for minimum, maximum in zip(minima, maxima, strict=True)
        ]
        row_counts.append(row_count)
        time_ranges.append(series_ranges[0])
        ranges += series_ranges[1:]
    columns = [column for series in series_list for column in series.columns]
    return {
        "start": _format_iso_time(series_list[0].start),
        "rows": max(row_counts),
        "columns": [column.name for column in columns],
        "time_range_s": time_ranges[0],
        "values": [
            {"column": column.name, "unit": column.unit, "range": value_range}
            for column, value_range in zip(columns, ranges, strict=True)
        ],
    }


def _describe_hit_table(path: Path, table: HitTable, channel: int | None) -> dict[str, Any]:
    is_selected = np.ones(len(table.time_s), bool) if channel is None else table.channel == channel
    if channel is not None and not is_selected.any():
        channels = ", ".join(f"{number:g}" for number in np.unique(table.channel))
        raise UserError(f"{path} has no hits on channel {channel}. Give --channel one of: {channels}.")
    time_s, amplitude_db = table.time_s[is_selected].tolist(), table.amplitude_db[is_selected]
    return {
        "start": _format_iso_time(table.start),
        "hits": len(time_s),
        "channels": np.unique(table.channel[is_selected]).astype(int).tolist(),
        **dict.fromkeys(("sample_rate_hz", "samples_per_hit", "peak_v")),
        "first_hit_s": min(time_s, default=None),
        "last_hit_s": max(time_s, default=None),
        "peak_db": max(amplitude_db[~np.isnan(amplitude_db)].tolist(), default=None),
        "columns": table.columns,
    }


def _get_common_value(values: Iterable[Any]) -> Any:
    """Return the value that all of `values` have, or None if they differ."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _format_iso_time(start: datetime | None) -> str | None:
    return start.isoformat() if start else None
