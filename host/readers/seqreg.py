"""SeqReg data sets: one CSV file for each run, which names a text file for each hit or holds the signal itself."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from edge.errors import UserError
from edge.system.progress import track_progress
from host.readers.audio import open_series_audio
from host.readers.csv_layout import CsvTable, read_csv_layout
from host.readers.csv_table import build_series
from host.readers.dates import DateHint
from host.readers.flux import convert_to_w_cm2, find_flux_index
from host.readers.merging import merge_series
from host.readers.recording import LabelledHit, ReadOptions, Recording, check_hit_count, unwrap_aewin_time
from host.readers.time_units import TIME_NAME, get_seconds_per_unit
from host.readers.waveform_text import detect_aewin_step_v, read_columns, read_hit


def open_seqreg(path: Path, options: ReadOptions) -> list[Recording]:
    """Return the single recording that the CSV file at `path` describes."""
    return [_open_recording(path, options)]


def open_seqreg_set(paths: list[Path], options: ReadOptions) -> list[Recording]:
    """Return one recording for each CSV file in `paths`."""
    return [_open_recording(path, options) for path in paths]


def _open_recording(path: Path, options: ReadOptions) -> Recording:
    table = read_csv_layout(path)
    names = [column.name.lower() for column in table.columns]
    path_index = next((index for index, name in enumerate(names) if "path" in name), None)
    if path_index is None:
        series_list = build_series(table, DateHint())
        series_list.sort(key=lambda series: not any("sound" in column.name.lower() for column in series.columns))
        return open_series_audio([merge_series(series_list, use_first_axis=True)], options, labelled=True)[0]
    hits = sorted(_iter_rows(table, path_index, options))
    if not hits:
        raise UserError(f"{path} lists no hits. Check that it is the right file.")
    volts = read_columns(hits[0][1])[-1]
    return Recording(
        test=path.stem,
        files=path.name,
        iter_hits=partial(_iter_hits, hits, volts.size),
        samples_per_hit=volts.size,
        step_v=detect_aewin_step_v(volts),
    )


def _iter_rows(table: CsvTable, path_index: int, options: ReadOptions) -> Iterator[tuple[float, Path, float]]:
    """Yield each hit's time in seconds, waveform path and label in W/cm²."""
    table_path, parse_numbers = table.dialect.path, table.dialect.parse_numbers
    time_index = next((index for index, column in enumerate(table.columns) if TIME_NAME.search(column.name)), 0)
    flux_index = None if options.ignores_labels else find_flux_index(table.columns, table_path, options.flux_column)
    unit_s = get_seconds_per_unit(table.columns[time_index], table_path)
    row_count = 0
    for cells in table.iter_cells():
        check_hit_count(row_count := row_count + len(cells[time_index]), table_path)
        times_s = parse_numbers(cells[time_index]) * unit_s
        labels = np.full(times_s.size, np.nan)
        if flux_index is not None:
            flux = parse_numbers(cells[flux_index])
            labels = convert_to_w_cm2(flux, table.columns[flux_index], table_path, options.flux_unit)
        for time_s, name, label in zip(times_s, cells[path_index].to_pylist(), labels, strict=True):
            name = (name or "").strip()
            if not name or name == table.columns[path_index].name:
                if np.isnan(time_s):
                    continue
                raise UserError(
                    f"{table_path} names no waveform for the hit at {time_s:g} s. Correct or remove that row."
                )
            if not abs(time_s) < 1e10:
                raise UserError(f"{table_path} has no time for {name}. Correct or remove that row.")
            yield unwrap_aewin_time(float(time_s)), _resolve_waveform_path(table_path, name), float(label)


def _resolve_waveform_path(table_path: Path, name: str) -> Path:
    """Resolve `name` under the directory of `table_path`. A downloaded table must not read files outside it."""
    stored_path = PureWindowsPath(name.replace("\0", ""))
    parts = stored_path.parts[-2:] if stored_path.anchor else stored_path.parts
    path = table_path.parent.joinpath(*parts)
    if ".." in parts or PureWindowsPath(*parts).anchor or not path.is_file():
        raise UserError(
            f"{table_path} names {name[:200]}, which is not in its directory. Keep the Data directory beside the CSV."
        )
    return path


def _iter_hits(hits: list[tuple[float, Path, float]], sample_count: int) -> Iterator[LabelledHit]:
    with track_progress("Reading waveforms", len(hits)) as advance:
        for time_s, path, label in hits:
            yield read_hit(path, time_s, sample_count), label
            advance(1)
