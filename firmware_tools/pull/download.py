"""Downloads one run to a hidden partial file, which is renamed only after its checksum is verified."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from edge.errors import UserError
from edge.runs import Run, RunInfo, create_run
from edge.runs.journal import get_journal_path
from edge.runs.transfer import (
    APPEND_ONLY_TABLES,
    DataChunk,
    EndOfStream,
    ListingEntry,
    RunRequest,
    compute_file_sha256,
    compute_rows_sha256,
    read_extent,
    receive_frame,
    send_frame,
)
from edge.system.files import write_atomically
from edge.system.progress import AdvanceCallback, track_progress
from firmware_tools.pull.local_runs import LocalRun, find_unmodified_snapshot, find_unused_path, write_snapshot_record

_ATTEMPT_COUNT = 2


class PullResult(NamedTuple):
    """The result for one remote run."""

    name: str  # the file name on the Pi
    path: Path | None = None
    outcome: str = ""  # "fetched", or "snapshot" of a run that is not closed; empty if nothing was downloaded
    error_message: str | None = None
    is_deleted: bool = False  # from the Pi


class RunDownload:
    """The download of `remote_run`, entry `index` of the server's listing. `local_runs` have the same run id."""

    def __init__(
        self,
        requests: IO[bytes],
        replies: IO[bytes],
        index: int,
        remote_run: ListingEntry,
        output_directory: Path,
        local_runs: list[LocalRun],
    ) -> None:
        self._requests, self._replies, self._index, self._remote_run = requests, replies, index, remote_run
        self._output_directory, self._local_runs = output_directory, local_runs
        id_hash = hashlib.sha256(remote_run.id.encode()).hexdigest()[:12]
        self._partial_paths = [output_directory / f".{id_hash}.{mode}.partial" for mode in ("rows", "bytes")]
        self._partial_path = self._partial_paths[1 if remote_run.closed else 0]
        self._record_path = output_directory / f".{id_hash}.snapshot.json"

    def run(self) -> PullResult:
        """Download and verify the run, resuming from a partial file if there is one."""
        name, is_closed = self._remote_run.name, self._remote_run.closed
        if not is_closed and self._local_runs and not self._partial_path.exists():
            # Start from an earlier snapshot, so that only the later rows are transferred.
            base_run = find_unmodified_snapshot(self._record_path, self._local_runs) or self._local_runs[0]
            if not get_journal_path(base_run.path).exists():
                shutil.copyfile(base_run.path, self._partial_path)
        # The retry starts from an empty file, in case the resumed data was corrupt.
        for _ in range(_ATTEMPT_COUNT):
            with track_progress(f"Downloading {name}", self._remote_run.size_bytes) as advance:
                end_frame, sha256 = self._download_bytes(advance) if is_closed else self._download_rows(advance)
            if end_frame.error_message:
                return PullResult(name, error_message=end_frame.error_message)
            if sha256 == end_frame.sha256:
                return PullResult(name, self._commit_download(), "fetched" if is_closed else "snapshot")
            self._delete_partial_files()
        return PullResult(
            name, error_message=f"The checksum did not match in {_ATTEMPT_COUNT} downloads. Check both disks."
        )

    def _download_bytes(self, advance: AdvanceCallback) -> tuple[EndOfStream, str]:
        with self._partial_path.open("ab") as file:
            advance(file.tell())
            self._check_free_space(self._remote_run.size_bytes - file.tell())
            send_frame(self._requests, RunRequest(self._index, offset=file.tell()))
            while isinstance(frame := receive_frame(self._replies), DataChunk):
                advance(file.write(frame.data))
        assert isinstance(frame, EndOfStream)
        return frame, compute_file_sha256(self._partial_path)

    def _download_rows(self, advance: AdvanceCallback) -> tuple[EndOfStream, str]:
        last_row_ids = self._prepare_partial_run()
        advance(byte_count := self._partial_path.stat().st_size)
        self._check_free_space(self._remote_run.size_bytes - byte_count)
        send_frame(self._requests, RunRequest(self._index, after=last_row_ids))
        try:
            with closing(sqlite3.connect(self._partial_path)) as db:
                # No journal is needed: the checksum detects corruption from an interrupted write.
                db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
                while (
                    isinstance(frame := receive_frame(self._replies), DataChunk) and frame.table in APPEND_ONLY_TABLES
                ):
                    with db:
                        placeholders = ",".join("?" * len(frame.rows[0]))
                        db.executemany(f"INSERT INTO {frame.table} VALUES ({placeholders})", frame.rows)
                    advance(self._partial_path.stat().st_size - byte_count)
                    byte_count = self._partial_path.stat().st_size
                assert isinstance(frame, EndOfStream)
                if frame.error_message:
                    return frame, ""
                with db:
                    db.execute("UPDATE info SET json = ?", (frame.info,))
        except sqlite3.DatabaseError as error:
            self._delete_partial_files()
            raise UserError(f"Cannot write to {self._output_directory}: {error}. Check its free space.") from error
        with Run(self._partial_path) as run:
            return frame, compute_rows_sha256(run, read_extent(run).last_rows)

    def _prepare_partial_run(self) -> dict[str, int]:
        """Return each table's last rowid in the partial file. Create an empty run if the file is missing or corrupt."""
        try:
            with Run(self._partial_path) as run:
                if next(run.query("PRAGMA quick_check")) == ("ok",):
                    return read_extent(run).last_rows
        except UserError:
            pass
        self._partial_path.unlink(missing_ok=True)
        assert self._remote_run.extent
        with create_run(self._partial_path, msgspec.json.decode(self._remote_run.extent.info, type=RunInfo)):
            return {}

    def _check_free_space(self, required_bytes: int) -> None:
        free_bytes = shutil.disk_usage(self._output_directory).free
        if required_bytes > free_bytes:
            raise UserError(
                f"{self._remote_run.name} needs {required_bytes / 1e6:,.1f} MB, and {self._output_directory} has "
                f"{free_bytes / 1e6:,.1f} MB free. Free some space, or use --out."
            )

    def _commit_download(self) -> Path:
        """Rename the partial file, and return its new path.

        It replaces only a snapshot that `pull` wrote, that is unmodified, and whose rows are all in the download.
        """
        snapshot = find_unmodified_snapshot(self._record_path, self._local_runs)
        replaced_path = snapshot.path if snapshot and self._can_replace_snapshot(snapshot) else None
        path = replaced_path or find_unused_path(self._output_directory, self._remote_run.name)
        with write_atomically(path, overwrite=replaced_path is not None) as temp_path:
            self._partial_path.replace(temp_path)
        if self._remote_run.closed:
            self._record_path.unlink(missing_ok=True)
        else:
            write_snapshot_record(self._record_path, path)
        self._delete_partial_files()
        return path

    def _can_replace_snapshot(self, snapshot: LocalRun) -> bool:
        if get_journal_path(snapshot.path).exists():
            return False  # the journal may hold changes, and SQLite would apply it to the new file
        last_row_ids = snapshot.extent.last_rows
        try:
            with Run(snapshot.path) as old_run, Run(self._partial_path) as new_run:
                return compute_rows_sha256(old_run, last_row_ids) == compute_rows_sha256(new_run, last_row_ids)
        except UserError:
            return False

    def _delete_partial_files(self) -> None:
        for path in self._partial_paths:
            path.unlink(missing_ok=True)
