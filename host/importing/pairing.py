"""Pair each AE record of an archive with its temperature log: by name, or else by time."""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.errors import UserError
from host.importing.archive import AeRecord, Archive
from host.importing.options import ImportOptions
from host.labelling.log import choose_series
from host.readers.dates import DateHint, compute_seconds_between
from host.readers.series import Series
from host.readers.sources import open_series

MIN_OVERLAP = 0.25  # of the shorter record
MAX_DURATION_S = 7 * 86400.0  # a record that starts earlier than this is not read to find its end
AUTO_MARGIN_S = 600.0  # with an unknown clock offset, a log within this margin of a record may be its own

_EPOCH = datetime(2000, 1, 1)
_HINT = "Give the right log the AE file's name, or import this test by itself."


class Span(NamedTuple):
    """The first and last times of a record, in seconds of local time since _EPOCH."""

    first_s: float
    last_s: float

    def overlaps(self, other: "Span", margin_s: float = 0.0) -> bool:
        """Return whether the two share MIN_OVERLAP of the shorter, after a shift of up to `margin_s`."""
        shared_s = min(self.last_s, other.last_s) - max(self.first_s, other.first_s) + margin_s
        return shared_s >= MIN_OVERLAP * min(self.last_s - self.first_s, other.last_s - other.first_s)


class Pairing(NamedTuple):
    """A record's log."""

    log_path: Path
    relies_on_clocks: bool = False  # with a clock error, another log could be the record's


class LogMatcher:
    """Finds the logs of `records`. Names are compared at once; a file is read only if its times are needed."""

    def __init__(self, archive: Archive, records: list[AeRecord], options: ImportOptions) -> None:
        self._archive, self._records, self._options = archive, records, options
        self._offset_s = 0.0 if options.clock_offset in (None, "auto") else float(options.clock_offset or 0)
        self._log_starts: dict[tuple[Path, date | None], datetime | None] = {}
        self._log_times_s: dict[Path, tuple[float, float]] = {}
        self._record_spans: dict[AeRecord, Span | None] = {}
        self._candidates = self._match_names()
        self._claim_counts = Counter(path for paths in self._candidates.values() for path in paths)

    def find_log(self, record: AeRecord) -> Pairing:
        """Return the log of `record`. Raise UserError if there is none, or more than one."""
        named_paths = self._candidates[record]
        # A file of notes can have a test's name too.
        readable_paths = [path for path in named_paths if self._is_readable(path, record.start)]
        if len(readable_paths) == 1 and self._claim_counts[readable_paths[0]] == 1:
            return Pairing(readable_paths[0])
        candidates = readable_paths or [path for path in self._archive.log_paths if not self._claim_counts[path]]
        matches = self._match_times(record, candidates)
        if len(matches) == 1:
            self._check_concurrent_records(record, matches[0])
            return Pairing(matches[0], len(self._match_times(record, candidates, AUTO_MARGIN_S)) > 1)
        if len(ambiguous_paths := matches or readable_paths) > 1:
            raise UserError(f"Several logs match: {', '.join(map(str, ambiguous_paths))}. {_HINT}")
        if readable_paths:
            raise UserError(f"Several tests have the name of {readable_paths[0]}, which covers another time. {_HINT}")
        if named_paths:
            return Pairing(named_paths[0])  # its import reports why it cannot be read
        time_clause = f"covers its start, {record.start:%F %T}" if record.start else "can be paired by time"
        raise UserError(f"No log has its name, and no unpaired log {time_clause}. {_HINT}")

    def _match_names(self) -> dict[AeRecord, list[Path]]:
        """Return the logs that have each record's name, or else the name of a directory that holds only that record.

        A log in a record's own directory, or at the same relative path, is not a candidate for other records.
        """
        archive, paths_by_stem = self._archive, defaultdict(list)
        for path in archive.log_paths:
            paths_by_stem[path.stem.casefold()].append(path)
        directories = {
            record: record.paths[0] if record.paths[0].is_dir() else record.directory for record in self._records
        }
        record_counts = Counter(directories.values())
        named_paths, adjacent_paths = {}, {}
        for record, directory in directories.items():
            paths = paths_by_stem[record.name.casefold()]
            if not paths and record_counts[directory] == 1:
                paths = paths_by_stem[directory.name.casefold()]
            own_directories = {directory.resolve(), record.directory.resolve()} | {
                (archive.log_directory / parent.relative_to(archive.ae_directory)).resolve()
                for parent in (directory, record.directory)
                if parent.is_relative_to(archive.ae_directory)
            }
            named_paths[record] = paths
            adjacent_paths[record] = [path for path in paths if path.parent.resolve() in own_directories]
        reserved_paths = {path for paths in adjacent_paths.values() for path in paths}
        return {
            record: adjacent_paths[record] or [path for path in paths if path not in reserved_paths]
            for record, paths in named_paths.items()
        }

    def _match_times(self, record: AeRecord, paths: list[Path], margin_s: float = 0.0) -> list[Path]:
        span, matches = self._read_record_span(record), []
        if span is None:
            return []
        for path in paths:
            with suppress(UserError, OSError):  # not a log
                if start := self._read_log_start(path, record.start):
                    start_s = compute_seconds_between(_EPOCH, start) - self._offset_s
                    if span.first_s - MAX_DURATION_S <= start_s <= span.last_s + margin_s:
                        first_s, last_s = self._read_log_times_s(path, record.start)
                        if span.overlaps(Span(start_s + first_s, start_s + last_s), margin_s):
                            matches.append(path)
        return matches

    def _check_concurrent_records(self, record: AeRecord, log_path: Path) -> None:
        """Raise UserError if another record that could own `log_path` was recorded at the same time as `record`."""
        span = self._read_record_span(record)
        assert span
        for other in self._records:
            if (
                other is record
                or not other.start
                or (self._candidates[other] and log_path not in self._candidates[other])
            ):
                continue
            if span.first_s - MAX_DURATION_S <= compute_seconds_between(_EPOCH, other.start) <= span.last_s:
                with suppress(UnreadableRecordError):
                    if (other_span := self._read_record_span(other)) and span.overlaps(other_span):
                        raise UserError(
                            f"{other.paths[0]} was recorded at the same time, and matches {log_path} too. {_HINT}"
                        )

    def _read_record_span(self, record: AeRecord) -> Span | None:
        """Return the span of `record`, or None if it has no start. Raise UnreadableRecordError if it is damaged."""
        if record not in self._record_spans:
            try:
                recordings = self._archive.open_record(record, self._options.channel)
                start = recordings[0].start if recordings else None
                last_s = max((hit.time_s for item in recordings if start for hit, _ in item.iter_hits()), default=0.0)
            except (UserError, OSError) as error:
                raise UnreadableRecordError(str(error)) from error
            start_s = compute_seconds_between(_EPOCH, start) if start else None
            self._record_spans[record] = None if start_s is None else Span(start_s, start_s + last_s)
        return self._record_spans[record]

    def _is_readable(self, path: Path, near: datetime | None) -> bool:
        try:
            self._read_log_start(path, near)
        except (UserError, OSError):
            return False
        return True

    def _read_log_start(self, path: Path, near: datetime | None) -> datetime | None:
        """Return the start of the log `path`. The AE start `near` is used only if the log's date is ambiguous."""
        if (path, None) not in self._log_starts:
            with suppress(UserError):
                self._log_starts[path, None] = self._open_log(path, None).start
        if (path, None) in self._log_starts:
            return self._log_starts[path, None]
        key = path, near.date() if near else None
        if key not in self._log_starts:
            self._log_starts[key] = self._open_log(path, near).start
        return self._log_starts[key]

    def _read_log_times_s(self, path: Path, near: datetime | None) -> tuple[float, float]:
        """Return the first and last times of the log `path`, from its start."""
        if path not in self._log_times_s:
            first_s = last_s = np.nan
            for rows in self._open_log(path, near).iter_blocks():
                first_s = np.fmin.reduce(rows.time_s, initial=first_s)
                last_s = np.fmax.reduce(rows.time_s, initial=last_s)
            self._log_times_s[path] = float(first_s), float(last_s)
        return self._log_times_s[path]

    def _open_log(self, path: Path, near: datetime | None) -> Series:
        return choose_series(open_series(path, DateHint(self._options.date_order, near)), near)


class UnreadableRecordError(UserError):
    """The hit times of an AE record cannot be read."""
