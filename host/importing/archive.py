"""Find the AE records and the temperature logs in an archive's directory trees."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from edge.errors import UserError
from host.readers.dta import group_by_test
from host.readers.recording import ReadOptions, Recording, disambiguate_test_names, select_recordings
from host.readers.registry import FileFormat, detect_format, find_formats_by_suffix, get_suffixes
from host.readers.sources import open_source

logger = logging.getLogger(__name__)

_SIGNATURE_BYTES = 1 << 16

FilesByFormat = dict[FileFormat, list[Path]]


@dataclass(frozen=True, eq=False)
class AeRecord:
    """The files of one test. It holds no index of their hits, so memory does not grow with the archive."""

    name: str
    file_format: FileFormat
    paths: list[Path]  # a file and its continuation files, or a directory of exports
    signature: str  # equal for unchanged copies of the files; empty if they cannot be read
    start: datetime | None = None
    error_message: str = ""  # set if the files cannot be read

    @property
    def directory(self) -> Path:
        """The directory that holds the record's file, or its directory of exports."""
        return self.paths[0].parent


def scan_tree(root: Path) -> Iterator[tuple[Path, FilesByFormat]]:
    """Yield each directory under `root` with its files by format, skipping hidden entries."""
    suffixes, visited = get_suffixes(), set()

    def report_error(error: OSError) -> None:
        logger.warning(f"Warning: the directory {error.filename} is not imported: {error.strerror}.")

    for directory_name, subdirectory_names, file_names in os.walk(root, onerror=report_error, followlinks=True):
        directory, files = Path(directory_name), defaultdict(list)
        if directory.resolve() in visited:  # through a symbolic link
            subdirectory_names.clear()
            continue
        visited.add(directory.resolve())
        for path in (directory / name for name in sorted(file_names) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in suffixes:
                try:
                    files[detect_format(path)].append(path)
                except (UserError, OSError):
                    # A damaged file with an unambiguous suffix is kept, so that its test reports the error.
                    if len(formats := find_formats_by_suffix(path)) == 1:
                        files[formats[0]].append(path)
        has_data_set = any(file_format.is_data_set for file_format in files)  # whose waveforms are in Data
        subdirectory_names[:] = sorted(
            name for name in subdirectory_names if not name.startswith(".") and not (has_data_set and name == "Data")
        )
        yield directory, files


class Archive:
    """The AE `records` under `ae_directory`, and the `log_paths` under `log_directory`. The two may be equal."""

    def __init__(self, ae_directory: Path, log_directory: Path, options: ReadOptions) -> None:
        self.ae_directory, self.log_directory, self._options = ae_directory, log_directory, options
        self._open_exports: tuple[Path, list[Recording]] | None = None
        self.records: list[AeRecord] = []
        series_files: list[tuple[FileFormat, Path]] = []
        for directory, files in scan_tree(ae_directory):
            for file_format, paths in files.items():
                self.records += self._find_records(directory, file_format, paths)
                if file_format.is_log:
                    series_files += [(file_format, path) for path in paths]
        self.log_paths = [
            path
            for _, files in scan_tree(log_directory)
            for file_format, paths in files.items()
            if file_format.is_log
            for path in paths
        ]
        # A fast log can also be read as a continuous AE signal. Beside other AE records it is only a log.
        resolved_log_paths = {path.resolve() for path in self.log_paths}
        has_records = bool(self.records)
        for file_format, path in series_files:
            if not (has_records and path.resolve() in resolved_log_paths):
                with suppress(UserError, OSError):
                    start = open_source(path, options).recordings[0].start
                    self.records.append(AeRecord(path.stem, file_format, [path], _compute_signature([path]), start))
        source_paths = {record.paths[0].resolve() for record in self.records}
        self.log_paths = [path for path in self.log_paths if path.resolve() not in source_paths]

    def open_record(self, record: AeRecord, channel: int | None) -> list[Recording]:
        """Return the recordings of `record` on `channel`, or on every channel if it is None."""
        if record.error_message:
            raise UserError(record.error_message)
        path = record.paths[0]
        if path.is_dir():
            return select_recordings(self._read_exports(path, record.file_format), path, record.name, channel)
        return select_recordings(open_source(path, self._options).recordings, path, None, channel)

    def _find_records(self, directory: Path, file_format: FileFormat, paths: list[Path]) -> Iterator[AeRecord]:
        if not file_format.open_recordings:
            return
        if file_format.open_recording_set and not (file_format.is_data_set or ".dta" in file_format.suffixes):
            yield from self._find_export_records(directory, file_format)
            return
        try:
            groups = group_by_test(paths) if ".dta" in file_format.suffixes else [[path] for path in paths]
        except OSError as error:
            yield AeRecord(directory.name, file_format, paths, "", error_message=str(error))
            return
        for parts in groups:
            try:
                start = file_format.read_start(parts[0], self._options.date_hint) if file_format.read_start else None
                yield AeRecord(parts[0].stem, file_format, parts, _compute_signature(parts), start)
            except (UserError, OSError) as error:
                yield AeRecord(parts[0].stem, file_format, parts, "", error_message=str(error))

    def _find_export_records(self, directory: Path, file_format: FileFormat) -> Iterator[AeRecord]:
        try:
            recordings_by_test = defaultdict(list)
            for recording in self._read_exports(directory, file_format):
                recordings_by_test[recording.test].append(recording)
            for name, recordings in recordings_by_test.items():
                first_hit, _ = next(recordings[0].iter_hits())
                description = repr([(recording.files, recording.start) for recording in recordings])
                signature = hashlib.sha256(description.encode() + first_hit.waveform.tobytes()).hexdigest()[:32]
                yield AeRecord(name, file_format, [directory], signature, recordings[0].start)
        except (UserError, OSError) as error:
            yield AeRecord(directory.resolve().name, file_format, [directory], "", error_message=str(error))

    def _read_exports(self, directory: Path, file_format: FileFormat) -> list[Recording]:
        """Return the recordings of the exports in `directory`. Only the latest directory's are cached."""
        if self._open_exports is None or self._open_exports[0] != directory:
            assert file_format.open_recording_set
            files = next(scan_tree(directory))[1]
            if sum(bool(entry.open_recording_set) for entry in files) == 1:
                recordings = open_source(directory, self._options).recordings  # takes the start from a hit table too
            else:
                recordings = disambiguate_test_names(file_format.open_recording_set(files[file_format], self._options))
            self._open_exports = directory, recordings
        return self._open_exports[1]


def _compute_signature(paths: list[Path]) -> str:
    """Return a digest of the sizes of `paths` and of the first and last _SIGNATURE_BYTES of each."""
    digest = hashlib.sha256()
    for path in paths:
        size_bytes = path.stat().st_size
        with path.open("rb") as file:
            digest.update(f"{size_bytes} ".encode() + file.read(_SIGNATURE_BYTES))
            file.seek(max(size_bytes - _SIGNATURE_BYTES, 0))
            digest.update(file.read())
    return digest.hexdigest()[:32]
