"""The file of the active run, and the journals that earlier runtimes left."""

import logging
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from edge.errors import UserError
from edge.runs import SUFFIX, Run, RunWriter
from edge.runs.journal import checkpoint_journal, delete_journal, get_journal_path, read_run_ids
from edge.system.paths import is_same_file

logger = logging.getLogger(__name__)


class ActiveRunFile:
    """A `writer` for the run at `path`, which detects that its files have been deleted, renamed or replaced."""

    def __init__(self, path: Path) -> None:
        self.writer = RunWriter(path)
        self._path = path
        # It stays open, because closing a descriptor would release SQLite's POSIX locks.
        self._file = path.open("rb", buffering=0)
        paths = path, get_journal_path(path), get_journal_path(path, "-shm")
        self._stats_by_path = {file_path: file_path.stat() for file_path in paths}
        self._size_bytes = 0

    def find_loss(self) -> str | None:
        """Return a clause that says which file was lost and how, or None if all are intact."""
        for path, file_stat in self._stats_by_path.items():
            if not is_same_file(path, file_stat):
                return f"{path.name} was deleted, renamed or replaced"
        return f"{self._path.name} was overwritten" if self._is_overwritten() else None

    def close(self) -> None:
        """Commit and close the run."""
        with closing(self._file):
            self.writer.close()

    def close_after_loss(self) -> None:
        """Close the run. A renamed file receives every committed row, and a replacement is not modified."""
        journal_path = get_journal_path(self._path)
        owns_journal = is_same_file(journal_path, self._stats_by_path[journal_path])
        with suppress(OSError, sqlite3.Error):
            if not self._is_overwritten():
                self.writer.checkpoint()
            elif owns_journal:
                os.truncate(journal_path, 0)  # closing would otherwise copy its pages over the new content
        with suppress(OSError, sqlite3.Error), closing(self._file):
            if owns_journal or not journal_path.exists():
                self.writer.close()
            else:
                self.writer.abandon()
        if owns_journal:
            delete_journal(self._path)

    def _is_overwritten(self) -> bool:
        previous_bytes, size_bytes = self._size_bytes, os.fstat(self._file.fileno()).st_size
        self._size_bytes = max(previous_bytes, size_bytes)
        return size_bytes < previous_bytes or self.writer.info.id.encode() not in read_run_ids(self._file)


def recover_interrupted_runs(runs_directory: Path) -> None:
    """Make each run in `runs_directory` that has a journal a single file. Call it before recording starts."""
    for journal_path in sorted(runs_directory.glob(f"*{SUFFIX}-wal")):
        path = journal_path.with_suffix(SUFFIX)
        try:
            Run(path).close()  # rejects another run's journal
            if checkpoint_journal(path):
                logger.info(f"Merged the journal of the interrupted run {path.name} into it.")
        except (UserError, OSError, sqlite3.Error) as error:
            logger.warning(f"Warning: {journal_path.name} was not merged into its run. {error}")
