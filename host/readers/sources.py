"""Open a file or directory with the reader that the registry gives for its format."""

import logging
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from edge.errors import UserError
from host.readers import registry
from host.readers.audio import open_series_audio
from host.readers.dates import DateHint
from host.readers.merging import merge_concurrent_series
from host.readers.recording import ReadOptions, Recording, disambiguate_test_names
from host.readers.registry import DIRECTORY, FileFormat, detect_format, get_suffixes, join_format_names
from host.readers.series import Series
from host.readers.units import make_names_unique

logger = logging.getLogger(__name__)

MAX_LISTED_FILES = 3
DIRECTORY_HINT = "To import an archive, give --temperatures DIR. Logs with no AE record are imported one at a time."


class Source(NamedTuple):
    """The AE recordings of a file or directory."""

    file_format: FileFormat
    recordings: list[Recording]
    start: datetime | None = None  # from the file's header, which exists even without hits


def open_series(path: Path, hint: DateHint) -> list[Series]:
    """Return the columns of the log at `path`, with unique names. Concurrent thermal channels form one series."""
    file_format = detect_format(path)
    if file_format.open_series is None:
        raise UserError(
            f"{path} is not a temperature log ({file_format.name}). "
            f"Give --temperatures one of: {join_format_names(lambda entry: entry.is_log)}."
        )
    series_list = merge_concurrent_series(file_format.open_series(path, hint))
    return [replace(series, columns=make_names_unique(series.columns)) for series in series_list]


def open_source(path: Path, options: ReadOptions) -> Source:
    """Return the AE recordings in the file or directory `path`, with distinct test names."""
    file_format = detect_format(path)
    source = _open_directory(path, options) if file_format is DIRECTORY else _open_file(path, file_format, options)
    return source._replace(recordings=disambiguate_test_names(source.recordings))


def _open_file(path: Path, file_format: FileFormat, options: ReadOptions) -> Source:
    if file_format.open_recordings:
        recordings = file_format.open_recordings(path, options)
    elif file_format.open_series:
        recordings = open_series_audio(file_format.open_series(path, options.date_hint), options)
    else:
        hint = " Give this file with --start for its start time." if file_format.open_hit_table else ""
        raise UserError(
            f"{path} holds no waveforms ({file_format.name}). "
            f"Give one of: {join_format_names(lambda entry: entry.open_recordings)}.{hint}"
        )
    start = file_format.read_start(path, options.date_hint) if file_format.read_start else None
    return Source(file_format, [_fill_start_time(recording, [], options.date_hint) for recording in recordings], start)


def _open_directory(directory: Path, options: ReadOptions) -> Source:
    paths_by_format, skipped_names = _group_files_by_format(directory)
    table_paths = [path for entry, paths in paths_by_format.items() if entry.open_hit_table for path in paths]
    formats = [entry for entry in registry.FORMATS if entry.open_recording_set and entry in paths_by_format]
    formats = [entry for entry in formats if not entry.is_data_set] or formats
    if not formats:
        raise UserError(
            f"The directory {directory} holds none of: {join_format_names(lambda entry: entry.open_recording_set)}. "
            f"Give the directory that directly contains them, or one file. {DIRECTORY_HINT}"
        )
    recordings: list[Recording] = []
    for file_format in formats:
        assert file_format.open_recording_set
        existing_keys = {(recording.start, recording.channel) for recording in recordings if recording.start}
        candidates = file_format.open_recording_set(paths_by_format[file_format], options)
        is_single_test = len({recording.test for recording in candidates}) == 1
        recordings += [
            _fill_start_time(recording, table_paths if is_single_test else [], options.date_hint)
            for recording in candidates
            if (recording.start, recording.channel) not in existing_keys
        ]
    if skipped_names:
        unlisted_count = len(skipped_names) - MAX_LISTED_FILES
        remainder = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
        logger.info(f"Skipped, as not AE data: {', '.join(skipped_names[:MAX_LISTED_FILES])}{remainder}.")
    return Source(formats[0], recordings)


def _group_files_by_format(directory: Path) -> tuple[dict[FileFormat, list[Path]], list[str]]:
    """Return the paths of the AE files and hit tables by format, and the names of other files with their suffixes."""

    def is_ae_format(file_format: FileFormat) -> bool:
        return bool(file_format.open_recording_set or file_format.open_hit_table)

    paths_by_format, skipped_names, suffixes = defaultdict(list), [], get_suffixes(is_ae_format)
    for path in sorted(directory.iterdir()):
        if path.suffix.lower() not in suffixes or path.name.startswith((".", "~$")):
            continue
        try:
            file_format = detect_format(path)
        except UserError:
            if len(registry.find_formats_by_suffix(path)) == 1:  # the suffix is unambiguous: a damaged AE file
                raise
            skipped_names.append(path.name)
            continue
        if is_ae_format(file_format):
            paths_by_format[file_format].append(path)
        else:
            skipped_names.append(path.name)
    return paths_by_format, skipped_names


def _find_sidecar_tables(path: Path) -> list[Path]:
    """Return the hit table that has the same stem as `path`, as a list of at most one path."""
    suffixes = sorted(get_suffixes(lambda entry: entry.open_hit_table))
    candidates = [path.with_suffix(variant) for suffix in suffixes for variant in (suffix.upper(), suffix)]
    existing = [candidate for candidate in candidates if candidate.is_file()][:1]
    return [table for table in existing if table.stat().st_size and detect_format(table).open_hit_table]


def _fill_start_time(recording: Recording, table_paths: list[Path], hint: DateHint) -> Recording:
    """Take a missing start time from the recording's sidecar hit table, or else from the only one of `table_paths`."""
    if recording.start or not recording.expects_metadata:
        return recording
    if recording.primary_path:
        table_paths = _find_sidecar_tables(recording.primary_path)
    if len(table_paths) != 1:
        return recording
    read_start = detect_format(table_paths[0]).read_start
    if not (read_start and (start := read_start(table_paths[0], hint))):
        return recording
    logger.info(f"The start, {start:%F %T}, is taken from {table_paths[0].name}.")
    return replace(recording, start=start)
