"""The labelling step of an import."""

import logging
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np

from edge.errors import UserError
from edge.rig import load_rig
from edge.runs import RunWriter, TemperatureRow
from host.importing.clocks import align_log
from host.importing.options import ImportOptions
from host.labelling.activity import Activity, Floats
from host.labelling.alignment import compute_log_start_s
from host.labelling.log import choose_series, load_log
from host.labelling.reference import LabelOptions, Labels, label_log
from host.readers.dates import DateHint, parse_date
from host.readers.registry import find_formats_by_suffix
from host.readers.sources import open_series

logger = logging.getLogger(__name__)


def parse_start_option(options: ImportOptions) -> datetime | None:
    """Return the time that --start gives, directly or through a hit table, or None without that option."""
    if options.start is None:
        return None
    hint, table_path = DateHint(options.date_order), Path(options.start)
    table_format = next((entry for entry in find_formats_by_suffix(table_path) if entry.open_hit_table), None)
    if table_format is None:
        return parse_date(options.start, "--start", hint)
    if table_format.read_start and (start := table_format.read_start(table_path, hint)):
        return start
    raise UserError(f'{table_path} has no start time. Give it as --start "2024-03-05 14:02:51".')


def build_label_options(options: ImportOptions) -> LabelOptions:
    """Return the labelling options in `options`, with the rig file loaded."""
    rig = load_rig(options.rig) if options.rig else None
    return LabelOptions(
        rig, options.temperature_unit, options.flux_column, options.flux_unit, options.exclude_thermocouple
    )


def read_labels(path: Path, options: ImportOptions, ae_start: datetime | None) -> Labels:
    """Return the labels from the log at `path`. `ae_start` resolves ambiguous dates and selects the series."""
    label_options = build_label_options(options)  # report an invalid rig file before the slow read
    series = choose_series(open_series(path, DateHint(options.date_order, ae_start)), ae_start)
    return label_log(load_log(series), label_options)


def store_labels(writer: RunWriter, labels: Labels, start_s: float, frames: list[bytes | None] | None = None) -> None:
    """Store the whole log, starting at `start_s`, so that the run can be aligned and labelled again."""
    row_count = len(labels.flux_w_cm2)
    columns = (
        labels.log.time_s + start_s,
        labels.celsius,
        labels.flux_w_cm2,
        labels.wall_c,
        frames or [None] * row_count,
    )
    writer.add_temperatures(map(TemperatureRow, *columns))
    writer.update_info(
        rig=msgspec.to_builtins(labels.rig) if labels.rig else writer.info.rig,
        temperature_columns=labels.names,
        probe_columns=labels.probes,
        label_gap_s=labels.gap_s,
    )


def store_departure(
    writer: RunWriter,
    options: ImportOptions,
    labels: Labels | None = None,
    start_s: float = 0.0,
    hit_s: Sequence[float] | Floats = (),
) -> None:
    """Store `options.chf_time`, or else the departure found in `labels`, whose log starts at `start_s`."""
    departure_s, notes = options.chf_time, dict(writer.info.notes)
    if departure_s is not None:
        time_s = np.concatenate([hit_s, labels.log.time_s + start_s if labels else []])
        if time_s.size and not min(time_s.min(), 0) <= departure_s <= time_s.max():
            raise UserError(
                f"--chf-time {departure_s:g} is outside the run, which covers {time_s.min():.1f} to "
                f"{time_s.max():.1f} s. Give seconds on the run's clock, as `hit2flux inspect --plot` shows them."
            )
        notes["chf_time_given"] = True
    elif notes.get("chf_time_given"):  # the user's time is on the run's clock, so new labels do not move it
        return
    elif labels and (log_departure_s := labels.find_departure_s()) is not None:
        departure_s = round(log_departure_s + start_s, 2)
        logger.info(f"Departure from nucleate boiling at {departure_s:.1f} s. --chf-time S overrides it.")
    writer.update_info(departure_s=departure_s, notes=notes)


def label_hits(writer: RunWriter, activity: Activity, labels: Labels, options: ImportOptions) -> None:
    """Align `labels` with the hits of `activity`, and store them in place of the run's previous labels."""
    start_s = 0.0
    writer.update_info(notes={key: value for key, value in writer.info.notes.items() if key != "offsets_c"})
    if writer.info.has_ae_input:
        header_start_s = compute_log_start_s(
            writer.info.start, labels.log, None if options.clock_offset is None else 0.0
        )
        start_s = align_log(writer, activity, labels, header_start_s, options)
        side = "before" if start_s < 0 else "after"
        logger.info(f"{labels.log.path.name} starts {abs(start_s):.3f} s {side} the AE record.")
    elif not options.start:
        writer.update_info(start=labels.log.start)
    store_labels(writer, labels, start_s)
    writer.update_info(notes=writer.info.notes | {"log": labels.log.path.name}, uncalibrated=False)
    store_departure(writer, options, labels, start_s, activity.hit_s)
